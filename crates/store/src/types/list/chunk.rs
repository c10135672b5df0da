//! A piece of a large list: a run with room to grow, or one huge element.

use std::iter;
use std::ops::Range;

use triomphe::Arc;

use super::run::{self, MAX_RUN_BYTES, Record, Run};
use super::{End, Item};
use crate::heap::allocation_bytes;
use crate::object::Blob;

/// What an `Arc` allocates for its count.
const COUNT_BYTES: usize = size_of::<usize>();

#[derive(Debug, Clone)]
pub(super) enum Chunk {
    Run(Buffer),
    Huge(Arc<Blob>),
}

/// The two rows of a run, in one allocation. With the slots first, the gap between them is at the
/// back of the run, and with the bodies first it is at the front.
#[derive(Debug, Clone)]
pub(super) struct Buffer {
    bytes: Arc<[u8]>,
    slots: Range<u16>,
    bodies: Range<u16>,
}

impl Chunk {
    pub(super) fn of_runs(runs: &[Run]) -> Self {
        Self::Run(Buffer::new(runs, 0, End::Back))
    }

    /// A chunk of one element. If more can follow it at `end`, it has at least `capacity`.
    pub(super) fn of_item(item: Item, capacity: usize, end: End) -> Self {
        let Some(record) = Record::of(item) else {
            return Self::Huge(Arc::new(match item {
                Item::Huge(blob) => blob.clone(),
                _ => item.text().to_vec().into(),
            }));
        };
        let mut buffer = Buffer::new(&[], capacity.max(record.bytes()), end);
        let is_pushed = buffer.push(end, record);
        debug_assert!(is_pushed);
        Self::Run(buffer)
    }

    /// The elements of both in one chunk, if they fit.
    pub(super) fn merged(front: &Self, back: &Self) -> Option<Self> {
        let fits = front.used_bytes() + back.used_bytes() <= MAX_RUN_BYTES;
        fits.then(|| Self::of_runs(&[front.run(), back.run()]))
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Run(buffer) => buffer.slots.len(),
            Self::Huge(_) => 1,
        }
    }

    /// What its elements take. For a huge one, that is more than fits beside any other.
    #[inline]
    pub(super) fn used_bytes(&self) -> usize {
        match self {
            Self::Run(buffer) => buffer.used_bytes(),
            Self::Huge(blob) => blob.bytes().len().max(MAX_RUN_BYTES),
        }
    }

    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        match self {
            Self::Run(buffer) => COUNT_BYTES + buffer.capacity(),
            Self::Huge(blob) => {
                allocation_bytes(COUNT_BYTES + size_of::<Blob>()) + blob.heap_bytes()
            }
        }
    }

    /// Empty for a huge element.
    #[inline]
    pub(super) fn run(&self) -> Run<'_> {
        match self {
            Self::Run(buffer) => buffer.run(),
            Self::Huge(_) => Run::default(),
        }
    }

    #[inline]
    pub(super) fn huge(&self) -> Option<Item<'_>> {
        match self {
            Self::Run(_) => None,
            Self::Huge(blob) => Some(Item::Huge(blob)),
        }
    }

    #[inline]
    pub(super) fn items(&self) -> impl DoubleEndedIterator<Item = Item<'_>> + Clone {
        self.run().chain(self.huge())
    }
}

impl Buffer {
    /// Joins runs, with at least `capacity` if a run may be so large, and any room at `end`.
    pub(super) fn new(runs: &[Run], capacity: usize, end: End) -> Self {
        let (len, used) = run::measure(runs);
        let wanted = capacity.min(MAX_RUN_BYTES).max(used);
        let capacity = allocation_bytes(COUNT_BYTES + wanted) - COUNT_BYTES;
        let mut bytes: Arc<[u8]> = iter::repeat_n(0, capacity).collect();
        let (slots, bodies) = match end {
            End::Front => (capacity - len..capacity, 0..used - len),
            End::Back => (0..len, capacity - (used - len)..capacity),
        };
        let rows = unshared(&mut bytes).get_disjoint_mut([slots.clone(), bodies.clone()]);
        let [slot_row, body_row] = rows.expect("there is room for both rows");
        run::join(runs, slot_row, body_row);
        Self { bytes, slots: narrow(slots), bodies: narrow(bodies) }
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub(super) fn used_bytes(&self) -> usize {
        self.slots.len() + self.bodies.len()
    }

    #[inline]
    pub(super) fn run(&self) -> Run<'_> {
        Run { slots: &self.bytes[widen(&self.slots)], bodies: &self.bytes[widen(&self.bodies)] }
    }

    /// Adds an element if there is room for it at that end, and says whether there was.
    #[inline]
    pub(super) fn push(&mut self, end: End, record: Record) -> bool {
        let (mut slots, mut bodies) = (widen(&self.slots), widen(&self.bodies));
        let (slot, body) = match end {
            End::Front if slots.start > 0 => {
                (slots.start, bodies.end) = (slots.start - 1, bodies.end + record.body_bytes);
                (slots.start, bodies.end - record.body_bytes)
            }
            End::Back if bodies.start >= record.body_bytes => {
                (slots.end, bodies.start) = (slots.end + 1, bodies.start - record.body_bytes);
                (slots.end - 1, bodies.start)
            }
            _ => return false,
        };
        let are_apart = slots.end <= bodies.start || bodies.end <= slots.start;
        let fits = are_apart && slots.end.max(bodies.end) <= self.capacity();
        if fits {
            self.write(slot, body, record);
            (self.slots, self.bodies) = (narrow(slots), narrow(bodies));
        }
        fits
    }

    /// Replaces an element if the new one is the same size, and says whether it is.
    #[inline]
    pub(super) fn overwrite(&mut self, index: usize, record: Record) -> bool {
        let (before, after) = self.run().around(index..index + 1);
        let fits = before.bytes() + record.bytes() + after.bytes() == self.used_bytes();
        if fits {
            let body = usize::from(self.bodies.start) + after.bodies.len();
            self.write(usize::from(self.slots.start) + index, body, record);
        }
        fits
    }

    /// Drops some elements from one end. No byte changes, so the allocation may stay shared.
    #[inline]
    pub(super) fn shorten(&mut self, end: End, count: usize) {
        let index = if end == End::Front { count } else { self.slots.len() - count };
        let (dropped, _) = end.near_and_far(self.run().split_at(index));
        let (slots, bodies) = (count as u16, dropped.bodies.len() as u16);
        match end {
            End::Front => {
                self.slots.start += slots;
                self.bodies.end -= bodies;
            }
            End::Back => {
                self.slots.end -= slots;
                self.bodies.start += bodies;
            }
        }
    }

    #[inline]
    fn write(&mut self, slot: usize, body: usize, record: Record) {
        let bytes = unshared(&mut self.bytes);
        bytes[slot] = record.slot;
        record.write_body(&mut bytes[body..][..record.body_bytes]);
    }
}

#[inline]
fn unshared(bytes: &mut Arc<[u8]>) -> &mut [u8] {
    if !bytes.is_unique() {
        *bytes = Arc::from(&bytes[..]);
    }
    Arc::get_mut(bytes).expect("it has just been copied if it was shared")
}

#[inline]
fn widen(range: &Range<u16>) -> Range<usize> {
    range.start.into()..range.end.into()
}

#[inline]
fn narrow(range: Range<usize>) -> Range<u16> {
    range.start as u16..range.end as u16
}
