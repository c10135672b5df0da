//! When the fields of a large hash expire.
//!
//! Nothing is sorted. The times are a dictionary, and a tree holds the earliest of each of its
//! chunks. So a field that is due is found by descending the tree and reading one chunk, and the
//! tree costs a fraction of a byte for each field.
//!
//! Invariant: `by_chunk` has exactly the earliest time of each chunk, and `earliest_ms` of all.

use super::minima::Minima;
use crate::heap::allocation_bytes;
use crate::types::dict::{Dict, Field, spiral};

/// Enough for [`MAX_EXPIRY_MS`](super::MAX_EXPIRY_MS).
const TIME_BYTES: usize = 6;

const NEVER: i64 = i64::MAX;

#[derive(Debug, Clone)]
pub(super) struct Expiries {
    times: Dict<true>,
    by_chunk: Minima,
    earliest_ms: i64,
    /// No field expires later than this, though perhaps none so late.
    horizon_ms: i64,
    /// Whether the whole hash has expired. Its fields are left in place, to be freed in steps.
    pub(super) has_lapsed: bool,
}

impl Default for Expiries {
    fn default() -> Self {
        let (times, by_chunk) = (Dict::default(), Minima::of(NEVER));
        Self { times, by_chunk, earliest_ms: NEVER, horizon_ms: 0, has_lapsed: false }
    }
}

impl Expiries {
    pub(super) fn len(&self) -> usize {
        self.times.len()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        allocation_bytes(size_of::<Self>()) + self.times.heap_bytes() + self.by_chunk.heap_bytes()
    }

    #[inline]
    pub(super) fn earliest_ms(&self) -> i64 {
        self.earliest_ms
    }

    /// It may say no when they are.
    pub(super) fn are_all_due(&self, now_ms: i64) -> bool {
        self.horizon_ms < now_ms
    }

    pub(super) fn get(&self, field: Field) -> Option<i64> {
        self.times.get(field).map(decode)
    }

    pub(super) fn set(&mut self, field: Field, expiry_ms: Option<i64>) {
        let (old_ms, chunk) = (self.get(field), self.times.chunk_of(field));
        match expiry_ms {
            _ if expiry_ms == old_ms => return,
            Some(at_ms) => {
                self.times.insert(field, &at_ms.to_le_bytes()[..TIME_BYTES]);
                self.horizon_ms = self.horizon_ms.max(at_ms);
            }
            None => _ = self.times.remove(field),
        }
        let first_ms = self.by_chunk.get(chunk);
        if old_ms == Some(first_ms) || expiry_ms.is_some_and(|at_ms| at_ms < first_ms) {
            self.refresh(chunk);
        }
        self.follow_chunks();
    }

    /// Removes up to `limit` fields that have expired, telling `removed` of each, and counts them.
    pub(super) fn remove_due(
        &mut self,
        now_ms: i64,
        limit: usize,
        mut removed: impl FnMut(&[u8], Field),
    ) -> usize {
        let (mut count, mut names, mut ends) = (0, Vec::new(), vec![0]);
        while count < limit && self.earliest_ms < now_ms {
            let (chunk, _) = self.by_chunk.least();
            let due = self.times.chunk(chunk).filter(|(_, time)| decode(time) < now_ms);
            for (name, _) in due.take(limit - count) {
                names.extend_from_slice(name);
                ends.push(names.len());
            }
            for &[start, end] in ends.array_windows() {
                let field = Field::from(&names[start..end]);
                self.times.remove(field);
                self.follow_chunks();
                removed(&names[start..end], field);
                count += 1;
            }
            // If the chunk was merged meanwhile, the rest of those fields left its heir.
            self.refresh(self.times.chunk_of(Field::from(&names[..ends[1]])));
            names.clear();
            ends.truncate(1);
        }
        count
    }

    /// Frees about `bytes`. It is good for nothing else afterwards.
    pub(super) fn discard(&mut self, bytes: usize) {
        self.by_chunk = Minima::of(NEVER);
        self.times.discard(bytes);
    }

    /// Catches up with the one split or merge that a change to the dictionary may cause.
    fn follow_chunks(&mut self) {
        let (known, actual) = (self.by_chunk.len(), self.times.chunk_count());
        if actual > known {
            self.by_chunk.push(NEVER);
            self.refresh(known);
            self.refresh(spiral::twin(known));
        } else if actual < known {
            self.by_chunk.pop();
            self.refresh(spiral::twin(actual));
        }
    }

    /// Reads a chunk for its earliest time, unless it has just been merged into another.
    fn refresh(&mut self, chunk: usize) {
        if chunk < self.times.chunk_count() {
            let times = self.times.chunk(chunk).map(|(_, time)| decode(time));
            self.by_chunk.set(chunk, times.min().unwrap_or(NEVER));
            (_, self.earliest_ms) = self.by_chunk.least();
        }
    }
}

#[inline]
fn decode(time: &[u8]) -> i64 {
    let mut bytes = [0; size_of::<i64>()];
    bytes[..TIME_BYTES].copy_from_slice(time);
    i64::from_le_bytes(bytes)
}
