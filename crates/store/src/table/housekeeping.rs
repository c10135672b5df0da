//! Work on a table that no command asks for, in steps of well under a millisecond.

use std::mem;

use super::{Entry, Table};
use crate::entry::{Layout, Record};
use crate::index::{Due, Place, Slot};

/// How many entries and buckets one step of a sweep reads, give or take a segment.
const SWEEP_STEP_READS: usize = 1024;

/// What a sweep has removed.
#[derive(Debug, Clone, Copy)]
pub enum Expired<'a> {
    Key(Entry<'a>),
    /// The name of one of the elements that are counted next. Those of a spent key may go unnamed.
    Element(&'a [u8]),
    /// This many of a key's elements, and the key too if that leaves it spent.
    Elements {
        count: usize,
        is_spent: bool,
    },
}

impl Table {
    /// Removes some expired keys and elements, telling `expired` of each, and says whether more may be due.
    pub fn sweep(&mut self, now_ms: i64, mut expired: impl FnMut(&[u8], Expired)) -> bool {
        let now = self.entries.tick(now_ms);
        let (mut reads, mut places) = (0, Vec::new());
        while reads < SWEEP_STEP_READS {
            // A sweep that left elements behind is followed by another at once.
            let Some(segment) = self.index.next_due_segment(now) else {
                return mem::take(&mut self.is_behind);
            };
            places.clear();
            places.extend(self.index.due_buckets(segment, now));
            for slot in places.iter().flat_map(|&place| self.index.slots(place)) {
                self.entries.arena.prefetch(slot.handle);
                reads += 1;
            }
            for &place in &places {
                reads += self.sweep_bucket(place, now_ms, &mut expired);
            }
            self.index.refresh_due(segment);
            self.shrink(segment);
            reads += 32;
        }
        true
    }

    /// Returns how many elements it removed.
    fn sweep_bucket(
        &mut self,
        place: Place,
        now_ms: i64,
        expired: &mut impl FnMut(&[u8], Expired),
    ) -> usize {
        let mut elements = 0;
        for slot in self.index.slots(place) {
            let entry = self.entry(slot);
            if entry.is_expired(now_ms) {
                expired(entry.key, Expired::Key(entry));
                self.remove_leaving_slots(slot);
            } else if entry.value.has_expired_elements(now_ms) {
                let key = entry.key.to_vec();
                let removed = &mut |name: &[u8]| expired(&key, Expired::Element(name));
                let (count, is_spent) =
                    self.expire_elements(slot, now_ms, SWEEP_STEP_READS, removed);
                expired(&key, Expired::Elements { count, is_spent });
                self.is_behind |= count == SWEEP_STEP_READS;
                elements += count;
                if is_spent {
                    self.remove_leaving_slots(slot);
                }
            }
        }
        self.refresh_due(place);
        elements
    }

    /// Takes a step of a [`scan`](Self::scan), and removes the entries that `is_doomed` picks.
    pub fn prune(&mut self, cursor: u64, mut is_doomed: impl FnMut(Entry) -> bool) -> u64 {
        let (handles, next) = self.scan_handles(cursor, SWEEP_STEP_READS);
        let mut doomed = Vec::new();
        for handle in handles {
            let entry = self.entry_at(handle);
            if is_doomed(entry) {
                let hash = self.entries.hasher.hash(entry.key);
                doomed.push((hash, handle));
            }
        }
        for (hash, handle) in doomed {
            let slot = self.index.matching(hash).find(|slot| slot.handle == handle);
            self.remove(slot.expect("entries are indexed"));
        }
        next
    }

    /// Replaces a bucket's bound with the true time at which it is due.
    pub(crate) fn refresh_due(&mut self, place: Place) {
        let due_of = |slot: Slot| self.entries.due_of(&self.entries.record(slot.handle));
        self.index.set_due(place, self.index.slots(place).map(due_of).min().unwrap_or(Due::NEVER));
    }

    /// Whether holes are worth closing even though memory is not short.
    pub fn is_fragmented(&self) -> bool {
        self.entries.arena.excess_bytes() > self.entries.arena.charged_bytes() / 8
    }

    /// Gives back a page if holes exceed their allowance, and says whether it did.
    pub fn compact(&mut self) -> bool {
        if self.entries.arena.excess_bytes() == 0 {
            return false;
        }
        let (hasher, mut moves) = (&self.entries.hasher, Vec::new());
        let compacted = self.entries.arena.compact(
            |block| Layout::of(block).block_bytes(),
            |block, old, new| {
                let hash = hasher.hash(Record::read(block).key);
                self.index.buckets(hash).start();
                moves.push((hash, old, new));
            },
        );
        for (hash, old, new) in moves {
            let slot = self
                .index
                .matching(hash)
                .find(|slot| slot.handle == old)
                .expect("entries are indexed");
            self.index.update(slot, new, Due::NEVER);
        }
        self.settle();
        compacted
    }
}
