//! Sets.

use std::io::{self, BufRead, Write};

use levee_store::types::set::Set;
use levee_store::{Body, View};

use super::Source;
use crate::compact::listpack::Listpack;
use crate::compact::{Form, intset};
use crate::error::{Problem, Result, ensure};
use crate::format::tag;
use crate::output::Output;

const REPEATED: &str = "a set with a member twice";

impl<R: BufRead> Source<'_, R> {
    pub fn set(&mut self) -> Result<Body<Set>> {
        let (count, limits) = (self.input.length()?, self.limits.set);
        let mut set = Body::<Set>::default();
        if count > limits.max_integers.max(limits.texts.max_elements) as u64 {
            set.large();
        }
        self.batch.fill(
            &mut set,
            self.input,
            count,
            |input, slot| input.string(&mut slot.name),
            |set, slots| {
                let added = set.insert(slots.iter().map(|slot| &*slot.name), limits);
                ensure(added == slots.len(), REPEATED)
            },
        )?;
        Ok(set)
    }

    pub fn intset(&mut self) -> Result<Body<Set>> {
        let members =
            intset::cells(self.string()?).ok_or(Problem::Malformed("a damaged intset"))?;
        Ok(Body::from_distinct(&members, self.limits.set))
    }

    pub fn compact_set(&mut self) -> Result<Body<Set>> {
        let limits = self.limits.set.texts;
        let members = Form::Listpack.cells(self.string()?)?;
        let set = Body::from_texts(&members, limits);
        ensure(set.view().len() == members.len(), REPEATED)?;
        Ok(set)
    }
}

pub fn drain(set: Set, out: &mut Output<impl Write>) -> io::Result<()> {
    out.begin(tag::SET)?;
    out.count(View::Large(&set).len())?;
    set.drain(|member| out.string(member))
}

pub fn write(
    set: View<Set>,
    out: &mut Output<impl Write>,
    scratch: &mut Vec<u8>,
) -> io::Result<()> {
    if let View::Large(_) = set {
        out.begin(tag::SET)?;
        out.count(set.len())?;
        set.iter().try_for_each(|member| out.string(&member))
    } else if let Some(integers) = set.integers() {
        intset::write(integers, scratch);
        out.begin(tag::SET_INTSET)?;
        out.string(scratch)
    } else {
        let mut listpack = Listpack::new(scratch);
        set.members().for_each(|member| listpack.push(member));
        out.begin(tag::SET_LISTPACK)?;
        out.string(listpack.finish()?)
    }
}
