//! The chunks of a large list, in order.
//!
//! Invariant: no chunk is empty, and each knows the position of its first element. Positions count
//! from an arbitrary origin and wrap, so a change at one end renumbers nothing else. Any change of
//! length in the middle is made by taking chunks off one end and putting them back.

use std::collections::{VecDeque, vec_deque};
use std::ops::Range;

use super::chunk::{Buffer, Chunk};
use super::run::{MAX_RUN_BYTES, Record, Run};
use super::{End, Item};
use crate::heap::allocation_bytes;

/// A chunk at an end may have this fraction of the list's size to spare, to be copied less often.
const SPARE_DIVISOR: usize = 32;

#[derive(Debug, Clone, Default)]
pub(super) struct Chain {
    links: VecDeque<Link>,
    totals: Totals,
}

#[derive(Debug, Clone)]
pub(super) struct Link {
    position: usize,
    pub(super) chunk: Chunk,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct Totals {
    len: usize,
    used_bytes: usize,
    heap_bytes: usize,
}

impl Totals {
    #[inline]
    fn add(&mut self, chunk: &Chunk) {
        self.len += chunk.len();
        self.used_bytes += chunk.used_bytes();
        self.heap_bytes += chunk.heap_bytes();
    }

    #[inline]
    fn subtract(&mut self, chunk: &Chunk) {
        self.len -= chunk.len();
        self.used_bytes -= chunk.used_bytes();
        self.heap_bytes -= chunk.heap_bytes();
    }
}

/// Reading.
impl Chain {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.totals.len
    }

    #[inline]
    pub(super) fn used_bytes(&self) -> usize {
        self.totals.used_bytes
    }

    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        self.totals.heap_bytes + allocation_bytes(self.links.capacity() * size_of::<Link>())
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = Run<'_>> {
        self.links.iter().map(|link| link.chunk.run())
    }

    #[inline]
    pub(super) fn peek(&self, end: End) -> Option<Item<'_>> {
        let chunk = &self.links.get(self.number_at(end))?.chunk;
        chunk.run().pop(end).or_else(|| chunk.huge())
    }

    /// The elements from `index` on, as the rest of a run and then whole chunks.
    #[inline]
    pub(super) fn starting_at(&self, index: usize) -> (Run<'_>, vec_deque::Iter<'_, Link>) {
        if index >= self.len() {
            return Default::default();
        }
        let (number, index) = self.locate(index);
        match &self.links[number].chunk {
            Chunk::Run(buffer) => (buffer.run().split_at(index).1, self.links.range(number + 1..)),
            Chunk::Huge(_) => (Run::default(), self.links.range(number..)),
        }
    }

    /// Which chunk has the element at `index`, and where. Just past the end is in the last.
    #[inline]
    fn locate(&self, index: usize) -> (usize, usize) {
        let origin = self.links[0].position;
        let first_index = |link: &Link| link.position.wrapping_sub(origin);
        if index < self.links[0].chunk.len() {
            return (0, index);
        }
        let number = self.links.partition_point(|link| first_index(link) <= index) - 1;
        (number, index - first_index(&self.links[number]))
    }

    /// Out of bounds if there are no chunks.
    #[inline]
    fn number_at(&self, end: End) -> usize {
        if end == End::Front { 0 } else { self.links.len().wrapping_sub(1) }
    }
}

/// Changing the ends.
impl Chain {
    #[inline]
    pub(super) fn push(&mut self, end: End, item: Item) {
        let is_pushed = Record::of(item).is_some_and(|record| {
            self.push_in_place(end, record)
                || self.make_room(end, record.bytes()) && self.push_in_place(end, record)
        });
        if !is_pushed {
            self.push_chunk(end, item);
        }
    }

    /// Drops `count` elements from one end, or all that there are.
    #[inline]
    pub(super) fn shorten(&mut self, end: End, mut count: usize) {
        while count > 0
            && let Some(link) = self.links.get_mut(self.number_at(end))
        {
            let len = link.chunk.len();
            if let Chunk::Run(buffer) = &mut link.chunk
                && count < len
            {
                let old_bytes = buffer.used_bytes();
                buffer.shorten(end, count);
                let (used, spare) = (buffer.used_bytes(), buffer.capacity() - buffer.used_bytes());
                self.totals.len -= count;
                self.totals.used_bytes -= old_bytes - used;
                if end == End::Front {
                    link.position = link.position.wrapping_add(count);
                }
                if spare > used.max(4 * self.spare_bytes()).max(64) {
                    self.lay_out(end, used + used / 2);
                }
                return;
            }
            self.detach(end);
            self.release_links();
            count -= len;
        }
    }

    /// Frees about `bytes`.
    pub(super) fn discard(&mut self, bytes: usize) {
        let target = self.totals.heap_bytes.saturating_sub(bytes);
        while self.totals.heap_bytes > target && self.detach(End::Back).is_some() {}
        self.release_links();
    }

    #[inline(always)]
    fn push_in_place(&mut self, end: End, record: Record) -> bool {
        let Some(Link { position, chunk: Chunk::Run(buffer) }) =
            self.links.get_mut(self.number_at(end))
        else {
            return false;
        };
        let is_pushed = buffer.push(end, record);
        if is_pushed {
            *position = position.wrapping_sub(usize::from(end == End::Front));
            self.totals.len += 1;
            self.totals.used_bytes += record.bytes();
        }
        is_pushed
    }

    /// Makes room in the chunk at one end if that is worth a copy of it, and says whether it is.
    #[cold]
    fn make_room(&mut self, end: End, bytes: usize) -> bool {
        let Some(buffer) = self.buffer_at(end) else { return false };
        let needed = buffer.used_bytes() + bytes;
        // A queue creeps through its buffer, and would be copied for each push if it fitted tightly.
        let wanted = if needed <= buffer.capacity() { needed + needed / 8 } else { needed };
        if wanted <= MAX_RUN_BYTES {
            self.lay_out(end, wanted.max(needed + self.spare_bytes()));
        }
        wanted <= MAX_RUN_BYTES
    }

    #[cold]
    fn push_chunk(&mut self, end: End, item: Item) {
        // The chunk that was at the end will grow no more.
        if let Some(buffer) = self.buffer_at(end)
            && allocation_bytes(buffer.used_bytes() + size_of::<usize>()) < buffer.capacity()
        {
            self.lay_out(end, 0);
        }
        self.attach(end, Chunk::of_item(item, self.spare_bytes(), end));
    }

    /// Moves the run at one end to a new buffer, with any room at that end.
    #[cold]
    fn lay_out(&mut self, end: End, capacity: usize) {
        let number = self.number_at(end);
        let buffer = Buffer::new(&[self.links[number].chunk.run()], capacity, end);
        self.replace(number, Chunk::Run(buffer));
    }

    fn buffer_at(&self, end: End) -> Option<&Buffer> {
        match &self.links.get(self.number_at(end))?.chunk {
            Chunk::Run(buffer) => Some(buffer),
            Chunk::Huge(_) => None,
        }
    }

    #[inline]
    fn spare_bytes(&self) -> usize {
        self.totals.used_bytes / SPARE_DIVISOR
    }
}

/// Changing the middle.
impl Chain {
    /// Puts `item` in the place of `old`, which is one element or none. The chain must have some.
    pub(super) fn splice(&mut self, old: Range<usize>, item: Item) {
        let (number, index) = self.locate(old.start);
        let chunk = &mut self.links[number].chunk;
        if let (Chunk::Run(buffer), Some(record), 1) = (&mut *chunk, Record::of(item), old.len())
            && buffer.overwrite(index, record)
        {
            return;
        }
        let new = Chunk::of_item(item, 0, End::Back);
        let mut pieces = match chunk {
            Chunk::Huge(_) if old.is_empty() => {
                let mut pieces = vec![chunk.clone()];
                pieces.insert(index, new);
                pieces
            }
            Chunk::Huge(_) => vec![new],
            Chunk::Run(buffer) => match buffer.run().around(index..index + old.len()) {
                (before, after)
                    if new.huge().is_none()
                        && before.bytes() + new.used_bytes() + after.bytes() <= MAX_RUN_BYTES =>
                {
                    vec![Chunk::of_runs(&[before, new.run(), after])]
                }
                (before, after) => vec![Chunk::of_runs(&[before]), new, Chunk::of_runs(&[after])],
            },
        };
        if pieces.len() == 1 && old.len() == 1 {
            return self.replace(number, pieces.remove(0));
        }
        let (end, beyond) = match self.links.len() - 1 - number {
            later if later < number => (End::Back, later),
            _ => (End::Front, number),
        };
        let mut detached: Vec<Chunk> = (0..beyond).filter_map(|_| self.detach(end)).collect();
        self.detach(end);
        if end == End::Back {
            pieces.reverse();
        }
        detached.extend(pieces);
        self.restore(end, detached);
    }

    /// Removes up to `limit` elements that equal `unwanted`, nearest to `end` first, and returns
    /// how many.
    pub(super) fn remove_equal(&mut self, unwanted: Item, end: End, limit: usize) -> usize {
        let (mut left, mut detached) = (limit, Vec::new());
        while left > 0
            && let Some(chunk) = self.detach(end)
        {
            let pieces = chunk.run().without(unwanted, end, left);
            if chunk.huge() == Some(unwanted) {
                left -= 1;
            } else if pieces.is_empty() {
                detached.push(chunk);
            } else {
                left -= pieces.len() - 1;
                detached.push(Chunk::of_runs(&pieces));
            }
        }
        self.restore(end, detached);
        limit - left
    }

    /// Puts back chunks that were taken from one end in this order, merging those that fit together.
    fn restore(&mut self, end: End, detached: Vec<Chunk>) {
        for chunk in detached.into_iter().rev().filter(|chunk| chunk.len() > 0) {
            let merged = self.links.get(self.number_at(end)).and_then(|link| match end {
                End::Front => Chunk::merged(&chunk, &link.chunk),
                End::Back => Chunk::merged(&link.chunk, &chunk),
            });
            if merged.is_some() {
                self.detach(end);
            }
            self.attach(end, merged.unwrap_or(chunk));
        }
        self.release_links();
    }
}

/// Whole chunks.
impl Chain {
    pub(super) fn attach(&mut self, end: End, chunk: Chunk) {
        if self.links.len() == self.links.capacity() {
            self.links.reserve_exact(self.links.len() / 4 + 1);
        }
        let (origin, len) = (self.links.front().map_or(0, |link| link.position), self.len());
        self.totals.add(&chunk);
        match end {
            End::Front => {
                self.links.push_front(Link { position: origin.wrapping_sub(chunk.len()), chunk });
            }
            End::Back => self.links.push_back(Link { position: origin.wrapping_add(len), chunk }),
        }
    }

    fn detach(&mut self, end: End) -> Option<Chunk> {
        let link = if end == End::Front { self.links.pop_front() } else { self.links.pop_back() }?;
        self.totals.subtract(&link.chunk);
        Some(link.chunk)
    }

    /// The new chunk must have as many elements as the old.
    fn replace(&mut self, number: usize, chunk: Chunk) {
        self.totals.subtract(&self.links[number].chunk);
        self.totals.add(&chunk);
        self.links[number].chunk = chunk;
    }

    fn release_links(&mut self) {
        if self.links.len() < self.links.capacity() / 3 {
            self.links.shrink_to(self.links.len() + self.links.len() / 4);
        }
    }

    #[cfg(test)]
    pub(super) fn check_invariants(&self) {
        let mut totals = Totals::default();
        for Link { position, chunk } in &self.links {
            assert!(chunk.len() > 0 && chunk.run().bytes() <= MAX_RUN_BYTES);
            assert_eq!(position.wrapping_sub(self.links[0].position), totals.len);
            totals.add(chunk);
        }
        assert_eq!(self.totals, totals);
    }
}
