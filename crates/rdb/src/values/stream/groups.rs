//! A stream's group: its name and progress, its pending entries, and then its consumers, each with
//! the ids of those that it owns.
//!
//! Invariant: a group is built only if each pending entry has exactly one owner.

use std::io::{self, BufRead, Write};

use levee_store::types::stream::{ConsumerNumber, Group, Id, Pending, Progress, Stream};

use super::{Source, id_from_bytes, id_to_bytes, write_id};
use crate::error::{Problem, Result, ensure, unsupported};
use crate::format::tag;
use crate::output::Output;

/// In place of a count of entries read, or of the time at which a consumer was last active.
const UNKNOWN: i64 = -1;

const STRAY: Problem = Problem::Malformed("a pending entry that has not exactly one consumer");

/// A pending entry whose consumer may be yet to come.
struct Delivery {
    id: Id,
    at_ms: i64,
    count: i64,
    owner: Option<ConsumerNumber>,
}

impl<R: BufRead> Source<'_, R> {
    /// Adds the next group to `stream`.
    pub(super) fn group(&mut self, tag: u8, stream: &mut Stream) -> Result<()> {
        let (name, log) = (self.string()?.to_vec(), &stream.log);
        let mut progress = Progress { last_delivered_id: self.id()?, entries_read: None };
        progress.entries_read = match tag {
            tag::STREAM_1 => progress.lag(log).map(|lag| log.entries_added - lag),
            _ => Some(self.input.length()?.cast_signed()).filter(|&read| read != UNKNOWN),
        };
        ensure(stream.create_group(&name, progress), "a stream with a group twice")?;
        let filled = stream.edit_group(&name, |group, _| self.fill_group(tag, group));
        filled.expect("the group was just created")
    }

    fn fill_group(&mut self, tag: u8, group: &mut Group) -> Result<()> {
        let mut deliveries = Vec::new();
        for _ in 0..self.input.length()? {
            let (id, at_ms) = (id_from_bytes(self.input.array()?), checked(self.input.time_ms()?)?);
            let count = self.input.length()?.cast_signed();
            deliveries.push(Delivery { id, at_ms, count, owner: None });
        }
        ensure(deliveries.is_sorted_by(|a, b| a.id < b.id), "pending entries out of order")?;

        let mut consumers = Vec::new();
        for _ in 0..self.input.length()? {
            consumers.push(self.consumer(tag, group, &mut deliveries)?);
        }
        ensure(group.consumer_count() == consumers.len(), "a group with a consumer twice")?;
        if tag >= tag::STREAM_5 && self.input.length()? > 0 {
            return Err(unsupported("a stream with entries released by XNACK"));
        }

        for Delivery { id, at_ms, count, owner } in deliveries {
            let owner = owner.ok_or(STRAY)?;
            group.assign(Pending { id, owner, delivered_ms: at_ms, deliveries: count }, at_ms);
        }
        consumers.into_iter().for_each(|(number, active_ms)| group.set_active(number, active_ms));
        Ok(())
    }

    /// Adds the next consumer, marks its deliveries, and returns when it was last active.
    fn consumer(
        &mut self,
        tag: u8,
        group: &mut Group,
        deliveries: &mut [Delivery],
    ) -> Result<(ConsumerNumber, Option<i64>)> {
        let name = self.batch.spare();
        self.input.string(name)?;
        let seen_ms = checked(self.input.time_ms()?)?;
        let active_ms = match if tag >= tag::STREAM_3 { self.input.time_ms()? } else { seen_ms } {
            UNKNOWN => None,
            active_ms => Some(checked(active_ms)?),
        };
        let number = group.see_consumer(name, seen_ms);
        for _ in 0..self.input.length()? {
            let id = id_from_bytes(self.input.array()?);
            let at = deliveries.binary_search_by_key(&id, |delivery| delivery.id).or(Err(STRAY))?;
            if deliveries[at].owner.replace(number).is_some() {
                return Err(STRAY);
            }
        }
        Ok((number, active_ms))
    }
}

/// Commands subtract these from the time of day.
fn checked(time_ms: i64) -> Result<i64> {
    ensure(time_ms >= 0, "a group with a time before 1970")?;
    Ok(time_ms)
}

pub fn write(group: &Group, out: &mut Output<impl Write>) -> io::Result<()> {
    out.string(group.name())?;
    write_id(group.progress.last_delivered_id, out)?;
    out.length(group.progress.entries_read.unwrap_or(UNKNOWN).cast_unsigned())?;
    out.count(group.pending_count())?;
    for pending in group.pending_from(Id::ZERO) {
        out.bytes(&id_to_bytes(pending.id))?;
        out.time_ms(pending.delivered_ms)?;
        out.length(pending.deliveries.cast_unsigned())?;
    }
    out.count(group.consumer_count())?;
    for consumer in group.consumers() {
        out.string(consumer.name())?;
        out.time_ms(consumer.seen_ms)?;
        out.time_ms(consumer.active_ms.unwrap_or(UNKNOWN))?;
        out.count(consumer.pending_count())?;
        consumer.pending_ids().try_for_each(|id| out.bytes(&id_to_bytes(id)))?;
    }
    Ok(())
}
