//! Lists: a run of elements in the entry, or a chain of runs of up to 8 kB.
//!
//! An element costs one byte beyond its own, or three if it is long. Both ends of a run are read
//! without a scan, and an index is found by a binary search of the chain and a sum of slots.
//!
//! Invariant: the form is chosen for speed and memory alone. The name that Redis would give its
//! encoding is kept beside it, and only a large list is ever a `quicklist`.

mod chain;
mod chunk;
mod item;
mod packed;
mod run;
#[cfg(test)]
mod tests;

use std::ops::Range;

use self::chain::Chain;
use self::chunk::Chunk;
pub use self::item::{Holder, Item};
use self::run::{MAX_RUN_BYTES, Record};
use super::pack::Element;
use super::{Body, Collection, Type, View};
use crate::heap::allocation_bytes;

/// A packed list is copied whole for each change, which beyond this costs more than chunks do.
const MAX_PACKED_BYTES: usize = 2048;

/// The large form of a list.
#[derive(Debug, Clone, Default)]
pub struct List {
    chain: Chain,
    is_quicklist: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

impl End {
    /// Takes two things in their order from the front, and gives them in their order from here.
    #[inline]
    fn near_and_far<T>(self, (front, back): (T, T)) -> (T, T) {
        if self == Self::Front { (front, back) } else { (back, front) }
    }
}

/// The value of `list-max-listpack-size`: a number of elements, or if negative a class of size.
#[derive(Debug, Clone, Copy)]
pub struct ListpackLimit(pub i64);

impl ListpackLimit {
    /// Whether a list is within one of `parts` equal parts of the limit.
    #[inline]
    fn allows(self, len: usize, used_bytes: usize, parts: usize) -> bool {
        // A listpack spends seven bytes on itself, and about one more than a run on each element.
        let bytes = 7 + len + used_bytes;
        match self.0 {
            class @ ..0 => bytes * parts <= 2048 << class.unsigned_abs().min(5),
            max_len => len * parts <= max_len.max(1) as usize && bytes <= 8192,
        }
    }
}

impl Collection for List {
    fn type_tag() -> Type {
        Type::List
    }

    fn from_packed(packed: &[u8]) -> Self {
        let mut list = Self::default();
        if !packed.is_empty() {
            list.chain.attach(End::Back, Chunk::of_runs(&[packed::run(packed)]));
        }
        list
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        allocation_bytes(size_of::<Self>()) + self.chain.heap_bytes()
    }

    #[inline]
    fn is_spent(&self) -> bool {
        self.chain.len() == 0
    }

    fn discard(&mut self, bytes: usize) {
        self.chain.discard(bytes);
    }

    fn encoding(&self) -> &'static str {
        if self.is_quicklist { "quicklist" } else { "listpack" }
    }
}

impl<'a> View<'a, List> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Packed(bytes) => packed::run(bytes).len(),
            Self::Large(list) => list.chain.len(),
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The text of each element.
    pub fn iter(self) -> impl DoubleEndedIterator<Item = Element<'a>> + Clone {
        self.items_from(0).map(Item::text)
    }

    /// The elements from `index` on, of which there may be none.
    #[inline]
    pub fn items_from(self, index: usize) -> impl DoubleEndedIterator<Item = Item<'a>> + Clone {
        let (run, links) = match self {
            Self::Packed(bytes) => {
                let run = packed::run(bytes);
                (run.split_at(index.min(run.len())).1, Default::default())
            }
            Self::Large(list) => list.chain.starting_at(index),
        };
        run.chain(links.flat_map(|link| link.chunk.items()))
    }

    #[inline]
    pub fn peek(self, end: End) -> Option<Item<'a>> {
        match self {
            Self::Packed(bytes) => packed::run(bytes).pop(end),
            Self::Large(list) => list.chain.peek(end),
        }
    }
}

/// Each change, or series of them, should end with [`settle`](Self::settle).
impl Body<List> {
    #[inline]
    pub fn push<'i>(&mut self, end: End, item: impl Into<Item<'i>>) {
        let (item, index) = (item.into(), if end == End::Front { 0 } else { self.view().len() });
        if !self.splice_packed(index..index, item) {
            self.large().chain.push(end, item);
        }
    }

    /// Pushes each of `items` to the back, a whole run at a time where there are enough.
    pub fn append(&mut self, mut items: &[Item]) {
        while !items.is_empty() {
            let (records, mut bytes) = (items.iter().map_while(|&item| Record::of(item)), 0);
            let fitting = records.clone().take_while(|record| {
                let fits = bytes + record.bytes() <= MAX_RUN_BYTES;
                bytes += if fits { record.bytes() } else { 0 };
                fits
            });
            let (len, is_first) = (fitting.count(), self.view().is_empty());
            let (taken, rest) = items.split_at(len.max(1));
            if len == 0 || (!is_first && bytes < MAX_RUN_BYTES / 4) {
                taken.iter().for_each(|&item| self.push(End::Back, item));
            } else {
                let run = packed::of(records, len, bytes);
                if is_first && run.len() <= MAX_PACKED_BYTES {
                    *self = Self::Packed(run);
                } else {
                    self.large().chain.attach(End::Back, Chunk::of_runs(&[packed::run(&run)]));
                }
            }
            items = rest;
        }
    }

    /// Puts `item` before the element at `index`, or at the end if that is the length.
    pub fn insert(&mut self, index: usize, item: Item) {
        if index == self.view().len() {
            self.push(End::Back, item);
        } else if !self.splice_packed(index..index, item) {
            self.large().chain.splice(index..index, item);
        }
    }

    /// Replaces the element at `index`, which must exist.
    #[inline]
    pub fn set(&mut self, index: usize, item: Item) {
        if !self.splice_packed(index..index + 1, item) {
            self.large().chain.splice(index..index + 1, item);
        }
    }

    /// Drops `count` elements from one end. There must be so many.
    #[inline]
    pub fn shorten(&mut self, end: End, count: usize) {
        match self {
            _ if count == 0 => {}
            Self::Packed(bytes) => {
                let start = if end == End::Front { 0 } else { packed::run(bytes).len() - count };
                packed::splice(bytes, start..start + count, None);
            }
            Self::Large(list) => list.chain.shorten(end, count),
        }
    }

    /// Removes up to `limit` elements that equal `unwanted`, nearest to `end` first, and returns
    /// how many.
    pub fn remove_equal(&mut self, unwanted: Item, end: End, limit: usize) -> usize {
        match self {
            Self::Packed(bytes) => {
                let pieces = packed::run(bytes).without(unwanted, end, limit);
                let removed = pieces.len().saturating_sub(1);
                if removed > 0 {
                    *bytes = packed::join(&pieces);
                }
                removed
            }
            Self::Large(list) => list.chain.remove_equal(unwanted, end, limit),
        }
    }

    /// Brings the name of the encoding up to date, and packs a list that has become small. Each
    /// goes back only at half of its limit, so that a list near one does not change at every step.
    #[inline]
    pub fn settle(&mut self, limit: ListpackLimit) {
        match self {
            Self::Packed(bytes) => {
                let run = packed::run(bytes);
                if !limit.allows(run.len(), run.bytes(), 1) {
                    self.large().is_quicklist = true;
                }
            }
            Self::Large(list) => {
                let (len, used_bytes) = (list.chain.len(), list.chain.used_bytes());
                let parts = if list.is_quicklist { 2 } else { 1 };
                list.is_quicklist = !limit.allows(len, used_bytes, parts);
                if !list.is_quicklist && used_bytes <= MAX_PACKED_BYTES / 2 {
                    *self = Self::Packed(packed::join(&Vec::from_iter(list.chain.runs())));
                }
            }
        }
    }

    /// Puts `item` in the place of `old` if the list is packed and can stay so, and says whether.
    #[inline]
    fn splice_packed(&mut self, old: Range<usize>, item: Item) -> bool {
        if let Self::Packed(bytes) = self
            && let Some(record) = Record::of(item)
            && bytes.len() + record.bytes() <= MAX_PACKED_BYTES
        {
            packed::splice(bytes, old, Some(record));
            return true;
        }
        false
    }
}
