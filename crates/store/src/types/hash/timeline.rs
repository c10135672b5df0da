//! A small hash whose fields may expire.
//!
//! Invariant: the pairs that expire come first, in order of time, so those that are due are a
//! prefix. Ties, and pairs that lose their expiry, go where Redis puts them, which clients can see.

use super::OldExpiry;
use super::pairs::{self, Pairs};
use crate::heap::allocation_bytes;
use crate::types::PackLimits;

#[derive(Debug, Clone, Default)]
pub(super) struct Timeline {
    packed: Vec<u8>,
    /// One for each of the first so many pairs.
    expiries_ms: Vec<i64>,
}

impl Timeline {
    pub(super) fn of(packed: &[u8]) -> Self {
        Self { packed: packed.to_vec(), expiries_ms: Vec::new() }
    }

    #[inline]
    pub(super) fn pairs(&self) -> Pairs<'_> {
        Pairs(&self.packed)
    }

    #[inline]
    pub(super) fn expiries_ms(&self) -> &[i64] {
        &self.expiries_ms
    }

    pub(super) fn heap_bytes(&self) -> usize {
        allocation_bytes(self.packed.capacity())
            + allocation_bytes(self.expiries_ms.capacity() * size_of::<i64>())
    }

    pub(super) fn expiry_ms(&self, field: &[u8]) -> Option<i64> {
        self.expiries_ms.get(self.pairs().find(field)?.rank).copied()
    }

    /// As [`pairs::set`].
    pub(super) fn set(
        &mut self,
        field: &[u8],
        value: &[u8],
        old: OldExpiry,
        limits: PackLimits,
    ) -> Option<bool> {
        let is_new = pairs::set(&mut self.packed, field, value, limits)?;
        if !is_new && old == OldExpiry::Remove {
            self.set_expiry(field, None);
        }
        trim(&mut self.packed);
        Some(is_new)
    }

    pub(super) fn set_expiry(&mut self, field: &[u8], expiry_ms: Option<i64>) {
        let Some(place) = self.pairs().find(field) else { return };
        let had_expiry = self.forget_expiry(place.rank);
        let rank = match expiry_ms {
            Some(at_ms) => {
                let rank = self.expiries_ms.partition_point(|&other_ms| other_ms < at_ms);
                self.expiries_ms.insert(rank, at_ms);
                rank
            }
            None if had_expiry => self.pairs().len() - 1,
            None => return,
        };
        pairs::relocate(&mut self.packed, &place, rank);
        trim(&mut self.expiries_ms);
    }

    pub(super) fn remove(&mut self, field: &[u8]) -> bool {
        let Some(place) = self.pairs().find(field) else { return false };
        self.forget_expiry(place.rank);
        pairs::remove(&mut self.packed, &place);
        self.trim();
        true
    }

    pub(super) fn expire(
        &mut self,
        now_ms: i64,
        limit: usize,
        removed: &mut dyn FnMut(&[u8]),
    ) -> usize {
        let count = self.expiries_ms.partition_point(|&at_ms| at_ms < now_ms).min(limit);
        if count > 0 {
            self.pairs().iter().take(count).for_each(|(field, _)| removed(&field));
            self.expiries_ms.drain(..count);
            pairs::remove_first(&mut self.packed, count);
            self.trim();
        }
        count
    }

    /// Says whether the pair had one.
    fn forget_expiry(&mut self, rank: usize) -> bool {
        (rank < self.expiries_ms.len()).then(|| self.expiries_ms.remove(rank)).is_some()
    }

    fn trim(&mut self) {
        trim(&mut self.packed);
        trim(&mut self.expiries_ms);
    }
}

/// Keeps only the spare room that the allocator would set aside anyway.
fn trim<T>(items: &mut Vec<T>) {
    items.shrink_to(allocation_bytes(size_of_val(items.as_slice())) / size_of::<T>());
}
