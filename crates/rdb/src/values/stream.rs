//! Streams: their nodes, their counters, and their groups.
//!
//! | Version | Server | Adds |
//! | --- | --- | --- |
//! | 2 | Redis 7.0 | The first id, the greatest deleted id, and the counts of entries added and read |
//! | 3 | Redis 7.2 | When each consumer was last active |
//! | 4 | Redis 8.6 | What makes `XADD` idempotent |
//! | 5 | Redis 8.8 | Each group's entries that were released by `XNACK` |

mod groups;
mod nodes;

use std::io::{self, BufRead, Write};

use levee_store::Body;
use levee_store::types::stream::{Id, Stream};

use super::Source;
use crate::error::{Result, ensure, unsupported};
use crate::format::tag;
use crate::output::Output;

impl<R: BufRead> Source<'_, R> {
    pub fn stream(&mut self, tag: u8) -> Result<Body<Stream>> {
        let mut stream = Box::<Stream>::default();
        let log = &mut stream.log;
        for _ in 0..self.input.length()? {
            self.node(log)?;
        }
        ensure(self.input.length()? == log.len() as u64, "a stream of the wrong length")?;
        let last_id = self.id()?;
        ensure(last_id >= log.last_id, "a stream with an entry after its last id")?;
        log.last_id = last_id;
        if tag >= tag::STREAM_2 {
            let _first_id = self.id()?;
            log.max_deleted_id = self.id()?;
            log.entries_added = self.input.length()?.cast_signed();
        }
        for _ in 0..self.input.length()? {
            self.group(tag, &mut stream)?;
        }
        if tag >= tag::STREAM_4 {
            self.skip_idempotence()?;
        }
        Ok(Body::Large(stream))
    }

    /// Every stream has these settings and counters, whether or not it has used them.
    fn skip_idempotence(&mut self) -> Result<()> {
        let (_duration_s, _max_ids) = (self.input.length()?, self.input.length()?);
        if self.input.length()? > 0 {
            return Err(unsupported("a stream with idempotent producers"));
        }
        let (_added, _duplicates) = (self.input.length()?, self.input.length()?);
        Ok(())
    }

    /// An id as two lengths.
    fn id(&mut self) -> Result<Id> {
        Ok(Id { ms: self.input.length()?, sequence: self.input.length()? })
    }
}

fn write_id(id: Id, out: &mut Output<impl Write>) -> io::Result<()> {
    out.length(id.ms)?;
    out.length(id.sequence)
}

/// The other form of an id, which sorts as ids do.
#[inline]
fn id_to_bytes(id: Id) -> [u8; 16] {
    (u128::from(id.ms) << 64 | u128::from(id.sequence)).to_be_bytes()
}

#[inline]
fn id_from_bytes(bytes: [u8; 16]) -> Id {
    let both = u128::from_be_bytes(bytes);
    Id { ms: (both >> 64) as u64, sequence: both as u64 }
}

pub fn write(
    mut stream: Stream,
    out: &mut Output<impl Write>,
    scratch: &mut Vec<u8>,
) -> io::Result<()> {
    let log = &mut stream.log;
    let (len, first_id) = (log.len(), log.first_id());
    out.begin(tag::STREAM_3)?;
    nodes::drain(log, out, scratch)?;
    out.count(len)?;
    for id in [log.last_id, first_id, log.max_deleted_id] {
        write_id(id, out)?;
    }
    out.length(log.entries_added.cast_unsigned())?;
    out.count(stream.group_count())?;
    stream.groups().try_for_each(|group| groups::write(group, out))
}
