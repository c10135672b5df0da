//! How far a group has read, and how much it has left.
//!
//! Entries are not numbered, so both are worked out from the log's counters. A deletion in the
//! wrong place makes them unknown, in the same cases as in Redis.

use super::{Id, Log};

#[derive(Debug, Clone, Copy, Default)]
pub struct Progress {
    pub last_delivered_id: Id,
    /// How many entries the log had been given by then, if that is known.
    pub entries_read: Option<i64>,
}

impl Progress {
    /// How many entries have yet to be delivered, if that is known.
    pub fn lag(&self, log: &Log) -> Option<i64> {
        let first_id = log.first_id();
        if log.is_empty() || self.last_delivered_id.max(log.max_deleted_id) < first_id {
            return Some(log.len() as i64);
        }
        let read = self.entries_read.filter(|_| !has_gap_from(log, self.last_delivered_id));
        let read = read.or_else(|| number_of(log, self.last_delivered_id, first_id))?;
        Some(log.entries_added.wrapping_sub(read))
    }

    /// Moves on to the next entry, which is `id`.
    #[inline]
    pub(super) fn advance(&mut self, id: Id, log: &Log, first_id: Id) {
        let from = std::mem::replace(&mut self.last_delivered_id, id);
        self.entries_read = match self.entries_read {
            Some(read) if from >= first_id && !has_gap_from(log, from) => {
                Some(read.wrapping_add(1))
            }
            _ => number_of(log, id, first_id),
        };
    }
}

/// Whether an entry may have been deleted at or after `id`.
#[inline]
fn has_gap_from(log: &Log, id: Id) -> bool {
    log.max_deleted_id != Id::ZERO && id <= log.max_deleted_id
}

/// How many entries had been added up to `id`, which is known only at the ends of a log. The log
/// must not be empty.
fn number_of(log: &Log, id: Id, first_id: Id) -> Option<i64> {
    if id != Id::ZERO && id < log.max_deleted_id {
        None
    } else if id == log.last_id {
        Some(log.entries_added)
    } else if id <= first_id && log.max_deleted_id < first_id {
        let gone = log.entries_added.wrapping_sub(log.len() as i64);
        Some(gone.wrapping_add((id == first_id).into()))
    } else {
        None
    }
}
