//! A run of a few dozen members, in an allocation that is copied on write.

use std::iter;
use std::ops::Range;

use triomphe::Arc;

use super::branch::Parent;
use super::run::{self, Record, Run};
use crate::heap::allocation_bytes;
use crate::prefetch::{LINE_BYTES, Prefetch};

/// A leaf that has reached either of these is split before it takes more.
const MAX_MEMBERS: usize = 64;
const MAX_BYTES: usize = 2048;

/// What an `Arc` allocates for its count.
pub(super) const ARC_BYTES: usize = size_of::<usize>();

#[derive(Debug, Clone)]
pub(super) struct Leaf {
    bytes: Arc<[u8]>,
    pub(super) parent: Parent,
}

/// The memory that all the leaves of a tree hold. Whatever changes that updates it.
pub(super) type Meter = usize;

impl Leaf {
    pub(super) fn new(meter: &mut Meter) -> Self {
        Self { bytes: allocate(Run::new(&[]).used_bytes(), meter), parent: Parent::default() }
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn heap_bytes(&self) -> usize {
        ARC_BYTES + self.bytes.len()
    }

    /// Starts loading all of it, where a search would miss the cache at one step after another.
    #[inline]
    pub(super) fn prefetch(&self) {
        self.prefetch_front(usize::MAX);
    }

    /// Starts loading its tags and marks.
    #[inline]
    pub(super) fn prefetch_slots(&self) {
        self.prefetch_front(MAX_MEMBERS * run::SLOT_BYTES);
    }

    #[inline]
    fn prefetch_front(&self, bytes: usize) {
        Prefetch::start_all(&self.bytes[..bytes.min(self.bytes.len())]);
    }

    /// Zero if it is empty.
    #[inline]
    pub(super) fn first_score(&self) -> f64 {
        let run = Run::new(&self.bytes);
        if run.len() == 0 { 0.0 } else { run.score(0) }
    }

    /// Whether no other tree has it.
    #[inline]
    pub(super) fn is_orphan(&self) -> bool {
        self.bytes.is_unique()
    }

    /// How many of `records` it would take, one by one, before it was full.
    pub(super) fn room_for(&self, records: &[Record]) -> usize {
        let run = Run::new(&self.bytes);
        let mut used = run.used_bytes();
        let fits = |record: &&Record| {
            used += record.bytes();
            used - record.bytes() < MAX_BYTES
        };
        records.iter().take(MAX_MEMBERS.saturating_sub(run.len())).take_while(fits).count()
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        let run = Run::new(&self.bytes);
        run.len() >= MAX_MEMBERS || run.used_bytes() >= MAX_BYTES
    }

    /// Whether it is worth merging into a neighbour.
    #[inline]
    pub(super) fn is_sparse(&self) -> bool {
        let run = Run::new(&self.bytes);
        run.len() < MAX_MEMBERS / 4 && run.used_bytes() < MAX_BYTES / 4
    }

    /// Whether it could take another leaf's members and still be well short of a split.
    pub(super) fn has_room_for(&self, other: &Self) -> bool {
        let (own, other) = (Run::new(&self.bytes), Run::new(&other.bytes));
        own.len() + other.len() <= MAX_MEMBERS * 3 / 4
            && own.used_bytes() + other.used_bytes() <= MAX_BYTES * 3 / 4
    }

    pub(super) fn insert(&mut self, index: usize, record: &Record, meter: &mut Meter) {
        run::insert(self.with_gap(record.bytes(), meter), index, record);
    }

    pub(super) fn insert_from(
        &mut self,
        index: usize,
        from: Run,
        indexes: Range<usize>,
        meter: &mut Meter,
    ) {
        let bytes = self.with_gap(from.bytes_of(indexes.clone()), meter);
        run::insert_from(bytes, index, from, indexes);
    }

    pub(super) fn remove(&mut self, indexes: Range<usize>, meter: &mut Meter) {
        run::remove(self.with_gap(0, meter), indexes);
        let used = Run::new(&self.bytes).used_bytes();
        if used + LINE_BYTES < self.bytes.len() * 5 / 8 {
            self.reallocate(used, meter);
        }
    }

    /// Its own copy of its bytes, with at least so many to spare.
    #[inline]
    fn with_gap(&mut self, gap: usize, meter: &mut Meter) -> &mut [u8] {
        let needed = Run::new(&self.bytes).used_bytes() + gap;
        if needed > self.bytes.len() || !self.bytes.is_unique() {
            self.reallocate(needed, meter);
        }
        Arc::get_mut(&mut self.bytes).expect("it was just made unique")
    }

    #[cold]
    fn reallocate(&mut self, needed: usize, meter: &mut Meter) {
        let mut new = allocate(needed, meter);
        let bytes = Arc::get_mut(&mut new).expect("it is new");
        let run = Run::new(&self.bytes);
        let (front, back) = (run.front_bytes(), run.back_bytes());
        let back_start = bytes.len() - back;
        bytes[..front].copy_from_slice(&self.bytes[..front]);
        bytes[back_start..].copy_from_slice(&self.bytes[self.bytes.len() - back..]);
        *meter -= self.heap_bytes();
        self.bytes = new;
    }
}

fn allocate(needed: usize, meter: &mut Meter) -> Arc<[u8]> {
    let size = allocation_bytes(ARC_BYTES + needed);
    *meter += size;
    iter::repeat_n(0, size - ARC_BYTES).collect()
}
