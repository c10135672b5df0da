//! The patterns by which an element names a string, or a field of a hash.

use levee_store::types::hash::Hash;
use levee_store::types::pack::Element;
use levee_store::{Value, View};

use crate::commands::prelude::*;

#[derive(Clone, Copy, Default)]
pub(super) enum Pattern<'a> {
    /// `#`
    #[default]
    Itself,
    /// `prefix*suffix` or `prefix*suffix->field`
    Key { prefix: &'a [u8], suffix: &'a [u8], field: Option<&'a [u8]> },
    /// Any other without a `*`.
    Nothing,
}

impl<'a> Pattern<'a> {
    pub(super) fn parse(text: &'a [u8]) -> Self {
        let Some(star) = text.iter().position(|&byte| byte == b'*') else {
            return if text == b"#" { Self::Itself } else { Self::Nothing };
        };
        let (prefix, rest) = (&text[..star], &text[star + 1..]);
        // An arrow with nothing after it is part of the key.
        match rest.array_windows().position(|window| matches!(window, [b'-', b'>', _])) {
            Some(arrow) => {
                Self::Key { prefix, suffix: &rest[..arrow], field: Some(&rest[arrow + 2..]) }
            }
            None => Self::Key { prefix, suffix: rest, field: None },
        }
    }
}

/// Follows patterns. A key of the wrong type counts as missing.
#[derive(Default)]
pub(super) struct Lookup {
    name: Vec<u8>,
}

impl Lookup {
    pub(super) fn read<'v>(
        &mut self,
        pattern: &Pattern,
        element: &'v [u8],
        db: &'v mut Keyspace,
    ) -> Option<Element<'v>> {
        self.follow(pattern, element, move |name| db.read(db.undeclared(name)))
    }

    /// For what has been [`read`](Self::read) already, when many values are needed together.
    pub(super) fn reread<'v>(
        &mut self,
        pattern: &Pattern,
        element: &'v [u8],
        db: &'v Keyspace,
    ) -> Option<Element<'v>> {
        self.follow(pattern, element, |name| db.reread(db.undeclared(name)))
    }

    fn follow<'v>(
        &mut self,
        pattern: &Pattern,
        element: &'v [u8],
        find: impl FnOnce(&[u8]) -> Option<Value<'v>>,
    ) -> Option<Element<'v>> {
        match *pattern {
            Pattern::Itself => Some(Element::Borrowed(element)),
            Pattern::Nothing => None,
            Pattern::Key { prefix, suffix, field } => {
                self.name.clear();
                [prefix, element, suffix].iter().for_each(|part| self.name.extend_from_slice(part));
                let value = find(&self.name)?;
                match field {
                    Some(field) => View::<Hash>::of(value)?.get(field),
                    None => Some(Element::Borrowed(Str::of(value).ok()?.bytes())),
                }
            }
        }
    }
}
