//! Which leaf each member of a large sorted set is in, at about ten bytes a member.
//!
//! It holds no members, only pairs of a hash and a leaf, so what it answers must be checked against
//! the leaf. Linear hashing deals the pairs among segments by the low bits of their hashes. Within
//! a segment, the high bits say where linear probing starts.
//!
//! Invariant: every segment has a vacant slot, and none lies between a pair and its start.

use std::iter;

use triomphe::Arc;

use super::leaf::{ARC_BYTES, Meter};
use crate::heap::allocation_bytes;
use crate::linear::Linear;
use crate::prefetch::Prefetch;
use crate::types::paged::Paged;

/// The average number of pairs in a segment above which one is split, and below which two merge.
const SPLIT_AT: usize = 256;
const MERGE_AT: usize = 64;

/// A scan takes a segment in about this many steps.
const SCAN_STEPS: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Pair {
    pub(super) hash: u32,
    pub(super) leaf: u32,
}

impl Pair {
    const VACANT: Self = Self { hash: 0, leaf: u32::MAX };

    #[inline]
    fn is_vacant(self) -> bool {
        self.leaf == Self::VACANT.leaf
    }
}

#[derive(Debug, Clone)]
pub(super) struct Locator {
    segments: Paged<Segment>,
    layout: Linear,
    len: usize,
    segment_bytes: Meter,
}

impl Default for Locator {
    fn default() -> Self {
        let mut segment_bytes = 0;
        let segments = Paged::from_iter([Segment::of(0, iter::empty(), &mut segment_bytes)]);
        Self { segments, layout: Linear::new(1), len: 0, segment_bytes }
    }
}

impl Locator {
    pub(super) fn heap_bytes(&self) -> usize {
        self.segment_bytes + self.segments.heap_bytes()
    }

    /// Rebuilds it with the segments for `len` pairs.
    pub(super) fn reserve(&mut self, len: usize) {
        // These are all of one size, and need no split on the way.
        let count = len.div_ceil(SPLIT_AT).next_power_of_two();
        if count > self.segments.len() {
            let mut segment_bytes = 0;
            let empty = |_| Segment::of(len / count, iter::empty(), &mut segment_bytes);
            let segments = (0..count).map(empty).collect();
            let mut new = Self { segments, layout: Linear::new(count), len: 0, segment_bytes };
            self.segments.iter().flat_map(Segment::pairs).for_each(|pair| new.insert(pair));
            *self = new;
        }
    }

    /// The leaves that have a member with this hash.
    #[inline]
    pub(super) fn leaves(&self, hash: u32) -> impl Iterator<Item = u32> {
        let pairs = self.segment(hash).probe(hash).map(|(_, pair)| pair);
        pairs.filter(move |pair| pair.hash == hash).map(|pair| pair.leaf)
    }

    pub(super) fn insert(&mut self, pair: Pair) {
        let segment = &mut self.segments[self.layout.part_of(pair.hash as usize)];
        if Segment::slots_for(segment.len + 1) > segment.slots.len() {
            segment.resize(segment.len + 1, &mut self.segment_bytes);
        }
        put(segment.slots_mut(), pair);
        segment.len += 1;
        self.len += 1;
        if self.len > self.segments.len() * SPLIT_AT {
            self.split();
        }
    }

    pub(super) fn remove(&mut self, pair: Pair) {
        let segment = &mut self.segments[self.layout.part_of(pair.hash as usize)];
        segment.remove(pair);
        if Segment::slots_for(segment.len) + 8 < segment.slots.len() / 2 {
            segment.resize(segment.len, &mut self.segment_bytes);
        }
        self.len -= 1;
        if self.len < (self.segments.len() - 1) * MERGE_AT {
            self.merge();
        }
    }

    pub(super) fn relocate(&mut self, pair: Pair, to: u32) {
        let segment = &mut self.segments[self.layout.part_of(pair.hash as usize)];
        let slot = segment.slot_of(pair);
        segment.slots_mut()[slot].leaf = to;
    }

    pub(super) fn relocate_all(&mut self, hashes: impl Iterator<Item = u32>, from: u32, to: u32) {
        self.in_bursts(hashes, |this, hash| this.relocate(Pair { hash, leaf: from }, to));
    }

    pub(super) fn remove_all(&mut self, hashes: impl Iterator<Item = u32>, leaf: u32) {
        self.in_bursts(hashes, |this, hash| this.remove(Pair { hash, leaf }));
    }

    /// Calls `change` for each hash, having prefetched several so that their cache misses overlap.
    #[inline]
    fn in_bursts(
        &mut self,
        mut hashes: impl Iterator<Item = u32>,
        change: impl Fn(&mut Self, u32),
    ) {
        let mut burst = [0; 16];
        loop {
            let len = burst.iter_mut().zip(&mut hashes).map(|(slot, hash)| *slot = hash).count();
            burst[..len].iter().for_each(|&hash| self.lines(hash).start());
            burst[..len].iter().for_each(|&hash| change(self, hash));
            if len < burst.len() {
                return;
            }
        }
    }

    /// Visits a few pairs, and returns the cursor for the next few.
    pub(super) fn scan(&self, cursor: usize, visit: impl FnMut(Pair)) -> usize {
        // A finer layout has the same order, and each of its parts lies within one segment.
        let steps = Linear::new(self.segments.len() * SCAN_STEPS);
        let step = steps.part_of(cursor);
        let pairs = self.segments[self.layout.part_of(step)].pairs();
        pairs.filter(|pair| steps.part_of(pair.hash as usize) == step).for_each(visit);
        steps.after(step)
    }

    /// Frees about `bytes`. The locator is good for nothing else afterwards.
    pub(super) fn discard(&mut self, bytes: usize) {
        let mut freed = 0;
        while freed < bytes
            && let Some(segment) = self.segments.pop()
        {
            freed += segment.heap_bytes();
        }
        self.segment_bytes -= freed;
    }

    #[inline]
    fn segment(&self, hash: u32) -> &Segment {
        &self.segments[self.layout.part_of(hash as usize)]
    }

    /// What a change to this hash's pair will touch: its slot, and the `Arc`'s count.
    #[inline]
    pub(super) fn lines(&self, hash: u32) -> Prefetch {
        let slots = &self.segment(hash).slots[..];
        Prefetch::of(slots.as_ptr(), &slots[start(hash, slots.len())])
    }

    #[cold]
    fn split(&mut self) {
        let new = self.segments.len();
        self.layout = Linear::new(new + 1);
        let old = &self.segments[Linear::twin(new)];
        let [staying, leaving] = [Linear::twin(new), new].map(|part| {
            let pairs = old.pairs().filter(|pair| self.layout.part_of(pair.hash as usize) == part);
            Segment::of(pairs.clone().count(), pairs, &mut self.segment_bytes)
        });
        self.segment_bytes -= old.heap_bytes();
        self.segments[Linear::twin(new)] = staying;
        self.segments.push(leaving);
    }

    #[cold]
    fn merge(&mut self) {
        let last = self.segments.pop().expect("there are at least two segments");
        let count = self.segments.len();
        self.layout = Linear::new(count);
        let twin = &mut self.segments[Linear::twin(count)];
        self.segment_bytes -= twin.heap_bytes() + last.heap_bytes();
        let pairs = twin.pairs().chain(last.pairs());
        *twin = Segment::of(twin.len + last.len, pairs, &mut self.segment_bytes);
    }
}

#[derive(Debug, Clone)]
struct Segment {
    slots: Arc<[Pair]>,
    len: usize,
}

impl Segment {
    /// With room for `room` pairs, which must be at least as many as are given.
    fn of(room: usize, pairs: impl Iterator<Item = Pair>, meter: &mut Meter) -> Self {
        let size = allocation_bytes(ARC_BYTES + Self::slots_for(room) * size_of::<Pair>());
        *meter += size;
        let slots = iter::repeat_n(Pair::VACANT, (size - ARC_BYTES) / size_of::<Pair>()).collect();
        let mut segment = Self { slots, len: 0 };
        let slots = segment.slots_mut();
        segment.len = pairs.map(|pair| put(slots, pair)).count();
        segment
    }

    /// One slot in seven is kept vacant, which keeps probes to a cache line or two.
    #[inline]
    fn slots_for(len: usize) -> usize {
        len + len / 6 + 1
    }

    fn heap_bytes(&self) -> usize {
        ARC_BYTES + size_of_val(&self.slots[..])
    }

    #[cold]
    fn resize(&mut self, room: usize, meter: &mut Meter) {
        *meter -= self.heap_bytes();
        *self = Self::of(room, self.pairs(), meter);
    }

    fn pairs(&self) -> impl Iterator<Item = Pair> + Clone {
        self.slots.iter().copied().filter(|pair| !pair.is_vacant())
    }

    /// The slots that a pair with this hash may be in, and what is in them.
    #[inline]
    fn probe(&self, hash: u32) -> impl Iterator<Item = (usize, Pair)> {
        let slots = &self.slots[..];
        let mut next = start(hash, slots.len());
        iter::from_fn(move || {
            let slot = next;
            next = following(slot, slots.len());
            (!slots[slot].is_vacant()).then_some((slot, slots[slot]))
        })
    }

    #[inline]
    fn slot_of(&self, wanted: Pair) -> usize {
        let found = self.probe(wanted.hash).find(|&(_, pair)| pair == wanted);
        found.expect("every member has a pair").0
    }

    fn remove(&mut self, pair: Pair) {
        let mut hole = self.slot_of(pair);
        self.len -= 1;
        let slots = self.slots_mut();
        let len = slots.len();
        let steps = |from: usize, to: usize| if from <= to { to - from } else { to + len - from };
        let mut slot = following(hole, len);
        while !slots[slot].is_vacant() {
            // The hole would hide a pair whose probe passes over it.
            if steps(start(slots[slot].hash, len), slot) >= steps(hole, slot) {
                (slots[hole], hole) = (slots[slot], slot);
            }
            slot = following(slot, len);
        }
        slots[hole] = Pair::VACANT;
    }

    #[inline]
    fn slots_mut(&mut self) -> &mut [Pair] {
        if !self.slots.is_unique() {
            self.slots = Arc::from(&*self.slots);
        }
        Arc::get_mut(&mut self.slots).expect("it was just made unique")
    }
}

#[inline]
fn put(slots: &mut [Pair], pair: Pair) {
    let mut slot = start(pair.hash, slots.len());
    while !slots[slot].is_vacant() {
        slot = following(slot, slots.len());
    }
    slots[slot] = pair;
}

#[inline]
fn start(hash: u32, slots: usize) -> usize {
    ((u64::from(hash) * slots as u64) >> 32) as usize
}

#[inline]
fn following(slot: usize, slots: usize) -> usize {
    if slot + 1 == slots { 0 } else { slot + 1 }
}
