//! A few dozen entries of a dictionary, in one allocation.
//!
//! Slots of two bytes, a tag and a record's length, grow from the front. Records grow from the
//! back, in the same order, so the sum of the lengths before a slot says where its record is.
//! A record is the field's length if there are values, the field, and the value. One that is too
//! long for its slot lives apart.

use std::iter;
use std::ops::Range;

use triomphe::Arc;
use wide::u8x16;

use crate::heap::allocation_bytes;
use crate::prefetch::Prefetch;

const SLOT_BYTES: usize = 2;

/// In place of a length: the record lives apart, and takes no room here.
const APART: u8 = u8::MAX;

/// What an `Arc` allocates for its count.
const COUNT_BYTES: usize = size_of::<usize>();

/// A record that lives apart has four bytes for its field's length.
type LongRecord = Arc<[u8]>;

#[derive(Debug, Clone)]
pub(super) struct Chunk<const VALUES: bool> {
    bytes: Arc<[u8]>,
    /// In the order of their slots.
    long: Option<Arc<Vec<LongRecord>>>,
    len: u32,
    record_bytes: u32,
}

/// Which entry of a chunk.
#[derive(Debug, Clone, Copy)]
pub(super) struct Position {
    slot: usize,
    /// The records before it take this much room, and this many of them live apart.
    bytes_before: usize,
    long_before: usize,
}

/// The memory that all the chunks of a dictionary hold. Whatever changes that updates it.
pub(super) type Meter = usize;

impl<const VALUES: bool> Chunk<VALUES> {
    /// With room for `entries`, whose short records take `record_bytes`.
    pub(super) fn with_room(entries: usize, record_bytes: usize, meter: &mut Meter) -> Self {
        // The vector loads of a search read whole groups of slots.
        let wanted = (entries * SLOT_BYTES + record_bytes).max(size_of::<u8x16>());
        let size = allocation_bytes(COUNT_BYTES + wanted.next_multiple_of(size_of::<u8x16>()));
        *meter += size;
        let bytes = iter::repeat_n(0, size - COUNT_BYTES).collect();
        Self { bytes, long: None, len: 0, record_bytes: 0 }
    }

    /// The room that an entry takes in a chunk, beyond its slot.
    pub(super) fn record_bytes(field: &[u8], value: &[u8]) -> usize {
        Self::short_len(field, value).map_or(0, usize::from)
    }

    fn short_len(field: &[u8], value: &[u8]) -> Option<u8> {
        u8::try_from(usize::from(VALUES) + field.len() + value.len())
            .ok()
            .filter(|&len| len != APART)
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len as usize
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let long = self.long.iter().flat_map(|records| records.iter());
        COUNT_BYTES + self.bytes.len() + long.map(long_heap_bytes).sum::<usize>()
    }

    /// The room that its records take, but for those that live apart.
    pub(super) fn short_bytes(&self) -> usize {
        self.record_bytes as usize
    }

    /// Whether no other dictionary has it.
    #[inline]
    pub(super) fn is_orphan(&self) -> bool {
        self.bytes.is_unique()
    }

    #[inline]
    pub(super) fn prefetch(&self) {
        Prefetch::start_all(&self.bytes);
    }

    #[inline]
    pub(super) fn slot_lines(&self) -> Prefetch {
        let start = self.bytes[..].as_ptr();
        Prefetch::of(start, start.wrapping_add((self.len() * SLOT_BYTES).min(127)))
    }

    /// Where the record of the first entry with `tag` is, or where a new one would go.
    #[inline]
    pub(super) fn record_lines(&self, tag: u8) -> Prefetch {
        let position = self.with_tag(tag).next();
        let before = position.map_or(self.record_bytes as usize, |position| position.bytes_before);
        let end = self.bytes[..].as_ptr().wrapping_add(self.bytes.len() - before);
        Prefetch::of(end.wrapping_sub(1), end.wrapping_sub(40))
    }

    #[inline]
    pub(super) fn find(&self, tag: u8, field: &[u8]) -> Option<(Position, &[u8])> {
        self.with_tag(tag).find_map(|position| {
            let (found, value) = self.entry(position);
            (found == field).then_some((position, value))
        })
    }

    #[inline]
    fn with_tag(&self, tag: u8) -> impl Iterator<Item = Position> {
        let (groups, _) = self.bytes.as_chunks::<16>();
        let (mut group, mut matches) = (0, 0_u32);
        iter::from_fn(move || {
            while matches == 0 {
                let bytes = groups.get(group).filter(|_| group * 8 < self.len())?;
                matches =
                    u8x16::from_array(*bytes).simd_eq(u8x16::splat(tag)).to_bitmask() & 0x5555;
                group += 1;
            }
            let slot = (group - 1) * 8 + matches.trailing_zeros() as usize / SLOT_BYTES;
            matches &= matches - 1;
            (slot < self.len()).then(|| self.position(slot))
        })
    }

    #[inline]
    pub(super) fn position(&self, slot: usize) -> Position {
        let (slots, _) = self.bytes[..slot * SLOT_BYTES].as_chunks::<SLOT_BYTES>();
        let lengths = slots.iter().map(|slot| u16::from_le_bytes(*slot) >> 8);
        let long_before = match self.long {
            Some(_) => lengths.clone().filter(|&len| len == u16::from(APART)).count(),
            None => 0,
        };
        let sum: u32 = lengths.map(u32::from).sum();
        Position {
            slot,
            bytes_before: sum as usize - long_before * usize::from(APART),
            long_before,
        }
    }

    #[inline]
    pub(super) fn entry(&self, position: Position) -> (&[u8], &[u8]) {
        match self.record(position) {
            Some(range) if VALUES => {
                let (field_len, rest) = self.bytes[range].split_first().expect("it has a length");
                rest.split_at(usize::from(*field_len))
            }
            Some(range) => (&self.bytes[range], &[]),
            None => {
                let record = &self.long.as_ref().expect("a slot says so")[position.long_before];
                let (field_len, rest) = record.split_first_chunk().expect("it has a length");
                rest.split_at(u32::from_le_bytes(*field_len) as usize)
            }
        }
    }

    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> + Clone {
        self.positions().map(|position| self.entry(position))
    }

    #[inline]
    pub(super) fn positions(&self) -> impl Iterator<Item = Position> + Clone {
        let mut next = Position { slot: 0, bytes_before: 0, long_before: 0 };
        (0..self.len()).map(move |_| {
            let position = next;
            match self.record(position) {
                Some(range) => next.bytes_before += range.len(),
                None => next.long_before += 1,
            }
            next.slot += 1;
            position
        })
    }

    /// Where a record lies, unless it lives apart.
    #[inline]
    fn record(&self, position: Position) -> Option<Range<usize>> {
        let len = Some(self.bytes[position.slot * SLOT_BYTES + 1]).filter(|&len| len != APART)?;
        let end = self.bytes.len() - position.bytes_before;
        Some(end - usize::from(len)..end)
    }

    pub(super) fn push(&mut self, tag: u8, field: &[u8], value: &[u8], meter: &mut Meter) {
        let Some(len) = Self::short_len(field, value) else {
            let parts = [&(field.len() as u32).to_le_bytes(), field, value];
            return self.push_long(tag, Arc::from(parts.concat()), meter);
        };
        let record = self.add_slot([tag, len], len.into(), meter);
        let (field_len, rest) = record.split_at_mut(usize::from(VALUES));
        field_len.fill(field.len() as u8);
        rest[..field.len()].copy_from_slice(field);
        rest[field.len()..].copy_from_slice(value);
    }

    /// Adds an entry of another chunk, without copying a long one.
    pub(super) fn push_from(&mut self, other: &Self, position: Position, meter: &mut Meter) {
        let tag = other.bytes[position.slot * SLOT_BYTES];
        match (other.record(position), &other.long) {
            (None, Some(long)) => self.push_long(tag, long[position.long_before].clone(), meter),
            _ => {
                let (field, value) = other.entry(position);
                self.push(tag, field, value, meter);
            }
        }
    }

    fn push_long(&mut self, tag: u8, record: LongRecord, meter: &mut Meter) {
        *meter += long_heap_bytes(&record);
        self.add_slot([tag, APART], 0, meter);
        Arc::make_mut(self.long.get_or_insert_with(Arc::default)).push(record);
    }

    /// Returns the room for its record.
    fn add_slot(&mut self, slot: [u8; 2], record_bytes: usize, meter: &mut Meter) -> &mut [u8] {
        let (entries, used) = (self.len() + 1, self.record_bytes as usize + record_bytes);
        // The last group of slots must be whole, though records may share it.
        if entries * SLOT_BYTES + used > self.bytes.len() / 16 * 16 {
            self.reallocate(entries, used, meter);
        }
        (self.len, self.record_bytes) = (entries as u32, used as u32);
        let bytes = self.bytes_mut();
        bytes[(entries - 1) * SLOT_BYTES..][..SLOT_BYTES].copy_from_slice(&slot);
        let start = bytes.len() - used;
        &mut bytes[start..start + record_bytes]
    }

    /// Overwrites a short value with one of the same length, and says whether it could.
    pub(super) fn overwrite(&mut self, position: Position, value: &[u8]) -> bool {
        let record = self.record(position).filter(|_| self.entry(position).1.len() == value.len());
        record
            .map(|it| self.bytes_mut()[it.end - value.len()..it.end].copy_from_slice(value))
            .is_some()
    }

    pub(super) fn remove(&mut self, position: Position, meter: &mut Meter) {
        let (record, slots_end, used) =
            (self.record(position), self.len() * SLOT_BYTES, self.record_bytes as usize);
        let bytes = self.bytes_mut();
        let slot = position.slot * SLOT_BYTES;
        bytes.copy_within(slot + SLOT_BYTES..slots_end, slot);
        if let Some(record) = record {
            let first = bytes.len() - used;
            bytes.copy_within(first..record.start, first + record.len());
            self.record_bytes -= record.len() as u32;
        } else if let Some(long) = &mut self.long {
            *meter -= long_heap_bytes(&Arc::make_mut(long).remove(position.long_before));
            self.long.take_if(|long| long.is_empty());
        }
        self.len -= 1;
        let needed = self.len() * SLOT_BYTES + self.record_bytes as usize;
        if needed + 64 < self.bytes.len() * 5 / 8 {
            self.reallocate(self.len(), self.record_bytes as usize, meter);
        }
    }

    fn reallocate(&mut self, entries: usize, record_bytes: usize, meter: &mut Meter) {
        let mut new = Self::with_room(entries, record_bytes, meter);
        let (slots, used) = (self.len() * SLOT_BYTES, self.record_bytes as usize);
        let bytes = new.bytes_mut();
        let first = bytes.len() - used;
        bytes[..slots].copy_from_slice(&self.bytes[..slots]);
        bytes[first..].copy_from_slice(&self.bytes[self.bytes.len() - used..]);
        *meter -= COUNT_BYTES + self.bytes.len();
        self.bytes = new.bytes;
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        if !self.bytes.is_unique() {
            self.bytes = Arc::from(&*self.bytes);
        }
        Arc::get_mut(&mut self.bytes).expect("it was just made unique")
    }
}

fn long_heap_bytes(record: &LongRecord) -> usize {
    allocation_bytes(COUNT_BYTES + record.len()) + 2 * size_of::<LongRecord>()
}
