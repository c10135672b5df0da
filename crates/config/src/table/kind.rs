//! The light check on a value that levee keeps but does not act on.

use std::time::Duration;

use crate::error::ValueError;
use crate::quantity::{self, items, within};
use crate::syntax::{Syntax, YesNo, shown};

pub(super) enum Kind {
    Switch,
    OneOf(&'static [&'static str]),
    Count,
    Signed,
    Size,
    /// A length of time, of which a bare number counts this unit.
    Time(Duration),
    Word,
    List,
}

impl Kind {
    pub(super) fn is_list(&self) -> bool {
        matches!(self, Self::List)
    }

    /// Checks `text`, and spells it as Redis would give it back.
    pub(super) fn normalise(&self, text: &[u8]) -> Result<Vec<u8>, ValueError> {
        let count = |number: i128| within::<i64>(number, 0, i64::MAX).map(shown);
        Ok(match *self {
            Self::Switch => YesNo.show(&quantity::yes_or_no(text)?),
            Self::OneOf(names) => shown(names[quantity::choice(text, names)?]),
            Self::Count => count(quantity::integer(text)?.into())?,
            Self::Signed => shown(quantity::integer(text)?),
            Self::Size => shown(quantity::size(text)?),
            Self::Time(unit) => count(quantity::time(text, unit, unit)?)?,
            Self::Word => text.to_vec(),
            Self::List => items(text).collect::<Vec<_>>().join(&b' '),
        })
    }
}
