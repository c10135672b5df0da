//! A run of entries in one allocation, which is copied on write.
//!
//! Entries are laid from the front, and the two-byte offset of each from the back, so they are
//! found by bisection and read in either direction. An entry is:
//!
//! 1. A byte with two flags, and the widths of the next two numbers.
//! 2. How far its id is past the node's first: in milliseconds, and in sequence.
//! 3. Unless its names are those of the node's first entry: how many there are, how many bytes they
//!    take, and the names.
//! 4. Its values. These and the names are [packed](pack).
//!
//! Invariant: ids rise from slot to slot. A deleted entry keeps its slot until the node goes.

use std::ops::Range;

use triomphe::Arc;

use super::tree::Item;
use super::{ARC_COUNT_BYTES, Id};
use crate::heap::allocation_bytes;
use crate::types::pack::{self, Element, Encoded};
use crate::types::set::Member;

const DELETED: u8 = 0x80;
const OWN_NAMES: u8 = 0x40;

/// The bytes in a number, by its three-bit code.
const WIDTHS: [usize; 8] = [0, 1, 2, 3, 4, 5, 6, 8];
const OFFSET_BYTES: usize = size_of::<u16>();

/// The largest node of more than one entry, since each must start at an offset that fits.
pub(super) const MAX_NODE_BYTES: usize = 1 << u16::BITS;

/// The names and values of a new entry.
pub trait Fields<'a>: ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone {}

impl<'a, I: ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone> Fields<'a> for I {}

#[derive(Debug, Clone, Copy)]
pub struct Entry<'a> {
    pub id: Id,
    names: Names<'a>,
    /// It may run on past the last of them.
    values: &'a [u8],
}

impl<'a> Entry<'a> {
    #[inline]
    pub fn fields(&self) -> impl ExactSizeIterator<Item = (Element<'a>, Element<'a>)> + use<'a> {
        let (mut names, mut values) = (self.names.packed, self.values);
        (0..self.names.count).map(move |_| (take_element(&mut names), take_element(&mut values)))
    }

    /// Its values, without the cost of reading its names or of spelling integers.
    #[inline]
    pub fn values(&self) -> impl ExactSizeIterator<Item = Member<'a>> + use<'a> {
        let mut values = self.values;
        (0..self.names.count).map(move |_| {
            let value = pack::first_integer(values).map_or_else(Member::Text, Member::Integer);
            values = &values[pack::first_bytes(values)..];
            value
        })
    }

    #[inline]
    pub fn has_names_of(&self, other: &Self) -> bool {
        self.names.packed == other.names.packed
    }
}

#[derive(Debug, Clone, Copy)]
struct Names<'a> {
    count: usize,
    packed: &'a [u8],
}

impl<'a> Names<'a> {
    #[inline]
    fn take(bytes: &mut &'a [u8]) -> Self {
        let mut take_length = || {
            let length = pack::first_integer(bytes).expect("lengths are written as integers");
            *bytes = &bytes[pack::first_bytes(bytes)..];
            length as usize
        };
        let (count, packed_bytes) = (take_length(), take_length());
        Self { count, packed: bytes.split_off(..packed_bytes).expect("the names follow") }
    }

    #[inline]
    fn are_those_of<'f>(mut self, mut fields: impl Fields<'f>) -> bool {
        self.count == fields.len()
            && fields.all(|(name, _)| *take_element(&mut self.packed) == *name)
    }
}

#[inline]
fn take_element<'a>(packed: &mut &'a [u8]) -> Element<'a> {
    let element = pack::first(packed);
    *packed = &packed[pack::first_bytes(packed)..];
    element
}

/// An entry that is about to be written, and whose size is known.
struct Draft<F> {
    fields: F,
    /// The milliseconds and the sequence, as they are stored.
    deltas: [u64; 2],
    /// The size of the names, unless they are shared.
    names_bytes: Option<usize>,
    len_bytes: usize,
}

impl<'f, F: Fields<'f>> Draft<F> {
    #[inline]
    fn new(id: Id, base: Id, fields: F, shares_names: bool) -> Self {
        let packed_bytes = |text| Encoded::new(text).packed_bytes();
        let ms = id.ms - base.ms;
        let deltas = [ms, id.sequence - if ms == 0 { base.sequence } else { 0 }];
        let mut len_bytes = 1 + WIDTHS[width_code(deltas[0])] + WIDTHS[width_code(deltas[1])];
        len_bytes += fields.clone().map(|(_, value)| packed_bytes(value)).sum::<usize>();
        let names_bytes =
            (!shares_names).then(|| fields.clone().map(|(name, _)| packed_bytes(name)).sum());
        if let Some(names_bytes) = names_bytes {
            let [count, size] = lengths(fields.len(), names_bytes);
            len_bytes += count.packed_bytes() + size.packed_bytes() + names_bytes;
        }
        Self { fields, deltas, names_bytes, len_bytes }
    }

    #[inline]
    fn write(self, room: &mut [u8]) {
        let codes = self.deltas.map(width_code);
        let flags = if self.names_bytes.is_some() { OWN_NAMES } else { 0 };
        room[0] = flags | (codes[0] << 3 | codes[1]) as u8;
        let mut at = 1;
        for (delta, code) in self.deltas.into_iter().zip(codes) {
            for place in 0..WIDTHS[code] {
                room[at] = (delta >> (8 * place)) as u8;
                at += 1;
            }
        }
        let mut put = |element: Encoded| {
            element.write(&mut room[at..at + element.packed_bytes()]);
            at += element.packed_bytes();
        };
        if let Some(names_bytes) = self.names_bytes {
            lengths(self.fields.len(), names_bytes).into_iter().for_each(&mut put);
            self.fields.clone().for_each(|(name, _)| put(Encoded::new(name)));
        }
        self.fields.for_each(|(_, value)| put(Encoded::new(value)));
    }
}

fn lengths(count: usize, names_bytes: usize) -> [Encoded<'static>; 2] {
    [count, names_bytes].map(|length| Encoded::integer(length as i64))
}

#[inline]
fn width_code(number: u64) -> usize {
    (u64::BITS - number.leading_zeros()).div_ceil(8).min(7) as usize
}

#[inline]
fn take_number(bytes: &mut &[u8], code: u8) -> u64 {
    let (number, rest) = bytes.split_at(WIDTHS[usize::from(code & 7)]);
    *bytes = rest;
    number.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

#[derive(Debug, Clone)]
pub(super) struct Node {
    /// The id in the first slot.
    base: Id,
    bytes: Arc<[u8]>,
    /// Where the next entry would start. `u16::MAX` means that there is no room for one.
    end: u16,
    slots: u16,
    /// Every slot before this one is deleted, whatever its flag says.
    start_slot: u16,
    live: u16,
}

/// Reading.
impl Node {
    /// How many entries it has been given, deleted ones included.
    pub(super) fn slots(&self) -> usize {
        self.slots.into()
    }

    pub(super) fn live(&self) -> usize {
        self.live.into()
    }

    /// The size of an allocation that would just hold it.
    pub(super) fn needed_bytes(&self) -> usize {
        match self.end {
            u16::MAX => self.heap_bytes(),
            end => ARC_COUNT_BYTES + usize::from(end) + self.slots() * OFFSET_BYTES,
        }
    }

    /// The id in the last slot, which may be deleted.
    #[inline]
    pub(super) fn last_id(&self) -> Id {
        self.parse(self.slots() - 1).0
    }

    /// The entries from `first` to `last`.
    #[inline]
    pub(super) fn range(&self, first: Id, last: Id) -> impl DoubleEndedIterator<Item = Entry<'_>> {
        let start = if first <= self.base { 0 } else { self.count(|id| id < first) };
        let end = if last == Id::MAX { self.slots() } else { self.count(|id| id <= last) };
        self.entries(start.max(self.start_slot.into())..end)
    }

    #[inline]
    pub(super) fn get(&self, id: Id) -> Option<Entry<'_>> {
        self.find(id).and_then(|slot| self.entries(slot..slot + 1).next())
    }

    #[inline]
    fn entries(&self, slots: Range<usize>) -> impl DoubleEndedIterator<Item = Entry<'_>> {
        let shared = self.shared_names();
        slots.filter_map(move |slot| {
            let (id, flags, mut values) = self.parse(slot);
            let names = if flags & OWN_NAMES == 0 { shared } else { Names::take(&mut values) };
            (flags & DELETED == 0).then_some(Entry { id, names, values })
        })
    }

    #[inline]
    fn shared_names(&self) -> Names<'_> {
        // The first entry's id takes no bytes.
        Names::take(&mut &self.bytes[1..])
    }

    /// The slot of an entry that has not been deleted.
    #[inline]
    fn find(&self, wanted: Id) -> Option<usize> {
        let slot = self.count(|id| id <= wanted).checked_sub(1)?;
        let (id, flags, _) = self.parse(slot);
        (id == wanted && flags & DELETED == 0 && slot >= self.start_slot.into()).then_some(slot)
    }

    /// How many slots have ids that are early.
    #[inline]
    fn count(&self, is_early: impl Fn(Id) -> bool) -> usize {
        let (mut low, mut high) = (0, self.slots());
        while low < high {
            let middle = low.midpoint(high);
            if is_early(self.parse(middle).0) { low = middle + 1 } else { high = middle }
        }
        low
    }

    #[inline]
    fn offset(&self, slot: usize) -> usize {
        let at = self.bytes.len() - (slot + 1) * OFFSET_BYTES;
        u16::from_le_bytes([self.bytes[at], self.bytes[at + 1]]).into()
    }

    /// A slot's id, its flags, and the bytes after those.
    #[inline]
    fn parse(&self, slot: usize) -> (Id, u8, &[u8]) {
        let offset = self.offset(slot);
        let (head, mut rest) = (self.bytes[offset], &self.bytes[offset + 1..]);
        let (ms, sequence) = (take_number(&mut rest, head >> 3), take_number(&mut rest, head));
        let sequence = sequence + if ms == 0 { self.base.sequence } else { 0 };
        (Id { ms: self.base.ms + ms, sequence }, head, rest)
    }
}

/// Writing.
impl Node {
    /// A node of one entry, with room to grow to `expected_bytes`.
    pub(super) fn new<'f>(id: Id, fields: impl Fields<'f>, expected_bytes: usize) -> Self {
        let draft = Draft::new(id, id, fields, false);
        let bytes = zeroed(expected_bytes.max(ARC_COUNT_BYTES + draft.len_bytes + OFFSET_BYTES));
        let mut node = Self { base: id, bytes, end: 0, slots: 0, start_slot: 0, live: 0 };
        node.write(draft);
        node
    }

    /// Adds an entry, unless that would take it past `max_bytes`. Says whether it has.
    #[inline]
    pub(super) fn push<'f>(&mut self, id: Id, fields: impl Fields<'f>, max_bytes: usize) -> bool {
        let shares_names = self.shared_names().are_those_of(fields.clone());
        let draft = Draft::new(id, self.base, fields, shares_names);
        let needed_bytes = self.needed_bytes() + draft.len_bytes + OFFSET_BYTES;
        if needed_bytes > max_bytes {
            return false;
        }
        if needed_bytes > self.heap_bytes() {
            self.reallocate((needed_bytes + needed_bytes / 2).min(max_bytes));
        }
        self.write(draft);
        true
    }

    #[inline]
    fn write<'f>(&mut self, draft: Draft<impl Fields<'f>>) {
        let (start, at) = (self.end as usize, self.bytes.len() - (self.slots() + 1) * OFFSET_BYTES);
        self.end = (start + draft.len_bytes).try_into().unwrap_or(u16::MAX);
        (self.slots, self.live) = (self.slots + 1, self.live + 1);
        let bytes = self.bytes_mut();
        bytes[at..at + OFFSET_BYTES].copy_from_slice(&(start as u16).to_le_bytes());
        draft.write(&mut bytes[start..at]);
    }

    /// Says whether there was such an entry.
    pub(super) fn delete(&mut self, id: Id) -> bool {
        let Some(slot) = self.find(id) else { return false };
        if slot == self.start_slot.into() {
            self.trim(1, None);
        } else {
            let offset = self.offset(slot);
            self.bytes_mut()[offset] |= DELETED;
            self.live -= 1;
        }
        true
    }

    /// Deletes up to `limit` entries from the front, short of `kept`, and returns how many.
    #[inline]
    pub(super) fn trim(&mut self, limit: usize, kept: Option<Id>) -> usize {
        let mut count = 0;
        while self.start_slot < self.slots {
            let (id, flags, _) = self.parse(self.start_slot.into());
            if flags & DELETED == 0 {
                if count == limit || kept.is_some_and(|kept| id >= kept) {
                    break;
                }
                (count, self.live) = (count + 1, self.live - 1);
            }
            self.start_slot += 1;
        }
        count
    }

    /// Gives up the slots from `first` on. They must all be deleted, and an earlier one must not.
    pub(super) fn forget_from(&mut self, first: Id) {
        let slot = self.count(|id| id < first);
        if slot < self.slots() {
            (self.end, self.slots) = (self.offset(slot) as u16, slot as u16);
        }
    }

    pub(super) fn shrink_to_fit(&mut self) {
        if allocation_bytes(self.needed_bytes()) < self.heap_bytes() {
            self.reallocate(self.needed_bytes());
        }
    }

    fn reallocate(&mut self, wanted_bytes: usize) {
        let old = std::mem::replace(&mut self.bytes, zeroed(wanted_bytes));
        let (end, offsets_bytes) = (self.end as usize, self.slots() * OFFSET_BYTES);
        let new = self.bytes_mut();
        let offsets_at = new.len() - offsets_bytes;
        new[..end].copy_from_slice(&old[..end]);
        new[offsets_at..].copy_from_slice(&old[old.len() - offsets_bytes..]);
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        if !self.bytes.is_unique() {
            self.bytes = Arc::from(&*self.bytes);
        }
        Arc::get_mut(&mut self.bytes).expect("it was just made unique")
    }
}

/// All of the allocation that a request for `wanted_bytes`, the count included, would get.
fn zeroed(wanted_bytes: usize) -> Arc<[u8]> {
    std::iter::repeat_n(0, allocation_bytes(wanted_bytes) - ARC_COUNT_BYTES).collect()
}

impl Item for Node {
    type Key = Id;

    fn key(&self) -> &Id {
        &self.base
    }

    fn heap_bytes(&self) -> usize {
        ARC_COUNT_BYTES + self.bytes.len()
    }
}
