//! Members in order, in one buffer: a whole small set, or a leaf of a large one.
//!
//! ```text
//! | count | a tag for each | a mark for each | gap | a record for each |
//! ```
//!
//! A tag is a byte of the member's hash, so a member is found without reading the others. The hash
//! has a secret, and so the bytes mean nothing to another process. A mark is two bytes: how far
//! from the end of the buffer the record starts, and the form of its member. A record is a score
//! and then the member.
//!
//! Invariant: the records take less than 16 kB, so that a mark can reach them all.

use std::ops::Range;

use triomphe::Arc;

use super::number::{Number, read_integer, read_score, score_bytes};
use super::{Cut, Scored};
use crate::types::dict::Field;
use crate::types::pack::{Element, as_integer};
use crate::types::paged::Numbered;

const COUNT_BYTES: usize = 2;
const MARK_BYTES: usize = 2;
pub(super) const SLOT_BYTES: usize = 1 + MARK_BYTES;

/// The low bits of a mark.
const FORM_BITS: u32 = 2;
const FORM_MASK: u16 = (1 << FORM_BITS) - 1;
const TEXT: u16 = 0;
const INTEGER: u16 = 1;
const APART: u16 = 2;

/// The members that are too long to be moved about with their records.
pub(super) type LongMembers = Numbered<Arc<[u8]>>;

static NO_LONG_MEMBERS: LongMembers = Numbered::new();

/// What a record holds for its member.
#[derive(Debug, Clone, Copy)]
pub(super) enum Stored<'a> {
    Text(&'a [u8]),
    Integer(i64),
    /// Its place among the [`LongMembers`].
    Apart(u32),
}

impl<'a> Stored<'a> {
    #[inline]
    pub(super) fn of(member: &'a [u8]) -> Self {
        as_integer(member).map_or(Self::Text(member), Self::Integer)
    }
}

/// A member and its score, ready to be inserted.
pub(super) struct Record<'a> {
    tag: u8,
    form: u16,
    score: Number,
    member: MemberBytes<'a>,
}

enum MemberBytes<'a> {
    Text(&'a [u8]),
    Number(Number),
}

impl<'a> Record<'a> {
    #[inline]
    pub(super) fn new(member: Field, stored: Stored<'a>, score: f64) -> Self {
        let tag = tag(member.short_hash());
        let (form, member) = match stored {
            Stored::Text(text) => (TEXT, MemberBytes::Text(text)),
            Stored::Integer(value) => (INTEGER, MemberBytes::Number(Number::integer(value))),
            Stored::Apart(number) => (APART, MemberBytes::Number(Number::integer(number.into()))),
        };
        Self { tag, form, score: Number::score(score), member }
    }

    /// The room that it needs in a run.
    #[inline]
    pub(super) fn bytes(&self) -> usize {
        SLOT_BYTES + self.score.bytes().len() + self.member().len()
    }

    /// Fills a slot, and `room`, which starts `distance` from the end of the buffer.
    #[inline]
    fn write(&self, tag: &mut u8, mark: &mut [u8; MARK_BYTES], distance: usize, room: &mut [u8]) {
        *tag = self.tag;
        *mark = ((distance as u16) << FORM_BITS | self.form).to_le_bytes();
        let (score, member) = room.split_at_mut(self.score.bytes().len());
        score.copy_from_slice(self.score.bytes());
        member.copy_from_slice(self.member());
    }

    #[inline]
    fn member(&self) -> &[u8] {
        match &self.member {
            MemberBytes::Text(text) => text,
            MemberBytes::Number(number) => number.bytes(),
        }
    }
}

#[inline]
fn tag(hash: u32) -> u8 {
    (hash >> 16) as u8
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Run<'a> {
    bytes: &'a [u8],
    marks: &'a [[u8; MARK_BYTES]],
    long: &'a LongMembers,
}

impl<'a> Run<'a> {
    /// No bytes at all are an empty run too.
    #[inline]
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self::with_long_members(bytes, &NO_LONG_MEMBERS)
    }

    #[inline]
    pub(super) fn with_long_members(bytes: &'a [u8], long: &'a LongMembers) -> Self {
        let marks = bytes.split_first_chunk().map_or(&[][..], |(count, slots)| {
            let len = usize::from(u16::from_le_bytes(*count));
            slots[len..len * SLOT_BYTES].as_chunks().0
        });
        Self { bytes, marks, long }
    }

    #[inline]
    pub(super) fn len(self) -> usize {
        self.marks.len()
    }

    /// The bytes before the gap.
    #[inline]
    pub(super) fn front_bytes(self) -> usize {
        COUNT_BYTES + self.len() * SLOT_BYTES
    }

    /// The bytes after the gap.
    #[inline]
    pub(super) fn back_bytes(self) -> usize {
        self.distance(0)
    }

    #[inline]
    pub(super) fn used_bytes(self) -> usize {
        self.front_bytes() + self.back_bytes()
    }

    /// The room that some of its members would need in another run.
    pub(super) fn bytes_of(self, indexes: Range<usize>) -> usize {
        indexes.len() * SLOT_BYTES + self.records(indexes).len()
    }

    #[inline(always)]
    pub(super) fn get(self, index: usize) -> Scored<'a> {
        (self.member(index), self.score(index))
    }

    #[inline(always)]
    pub(super) fn score(self, index: usize) -> f64 {
        read_score(&self.bytes[self.start(index)..])
    }

    #[inline(always)]
    pub(super) fn member(self, index: usize) -> Element<'a> {
        match self.stored(index) {
            Stored::Text(text) => Element::Borrowed(text),
            Stored::Integer(value) => Element::integer(value),
            Stored::Apart(number) => Element::Borrowed(&self.long[number]),
        }
    }

    #[inline(always)]
    pub(super) fn stored(self, index: usize) -> Stored<'a> {
        let Range { start, end } = self.records(index..index + 1);
        let start = start + score_bytes(self.bytes[start]);
        let number = || read_integer(&self.bytes[start..], end - start);
        match u16::from_le_bytes(self.marks[index]) & FORM_MASK {
            TEXT => Stored::Text(&self.bytes[start..end]),
            INTEGER => Stored::Integer(number()),
            _ => Stored::Apart(number() as u32),
        }
    }

    #[inline]
    pub(super) fn hash(self, index: usize) -> u32 {
        Field::from(&*self.member(index)).short_hash()
    }

    /// A member's index and score.
    #[inline]
    pub(super) fn find(self, member: Field) -> Option<(usize, f64)> {
        let mut candidates = self.candidates(member.short_hash());
        let index = candidates.find(|&index| *self.member(index) == *member.bytes)?;
        Some((index, self.score(index)))
    }

    /// The indexes of the members that may have this hash.
    #[inline]
    pub(super) fn candidates(self, hash: u32) -> impl Iterator<Item = usize> {
        memchr::memchr_iter(tag(hash), self.tags())
    }

    #[inline]
    pub(super) fn count_before(self, cut: Cut) -> usize {
        cut.count_before(self.len(), |index| self.score(index), |index| self.member(index))
    }

    #[inline]
    fn tags(self) -> &'a [u8] {
        self.bytes.get(COUNT_BYTES..COUNT_BYTES + self.len()).unwrap_or_default()
    }

    #[inline]
    fn records(self, indexes: Range<usize>) -> Range<usize> {
        self.start(indexes.start)..self.start(indexes.end)
    }

    #[inline]
    fn start(self, index: usize) -> usize {
        self.bytes.len() - self.distance(index)
    }

    #[inline]
    fn distance(self, index: usize) -> usize {
        self.marks.get(index).map_or(0, |&mark| (u16::from_le_bytes(mark) >> FORM_BITS).into())
    }
}

/// A run of `records`, which are in order and take `bytes` with their slots and their count.
pub(super) fn of(records: &[Record], bytes: usize) -> Vec<u8> {
    let mut run = vec![0; bytes];
    let (tags, rest) = set_count(&mut run, records.len()).split_at_mut(records.len());
    let (marks, mut rest) = rest.split_at_mut(records.len() * MARK_BYTES);
    for ((tag, mark), record) in tags.iter_mut().zip(marks.as_chunks_mut().0).zip(records) {
        let distance = rest.len();
        let (room, later) = rest.split_at_mut(record.bytes() - SLOT_BYTES);
        record.write(tag, mark, distance, room);
        rest = later;
    }
    run
}

/// Makes a run's buffer exactly `gap` bytes longer than it needs to be.
pub(super) fn set_gap(bytes: &mut Vec<u8>, gap: usize) {
    let run = Run::new(bytes);
    let (records, new_len) = (run.records(0..run.len()), run.used_bytes() + gap);
    if new_len != bytes.len() {
        bytes.resize(new_len.max(bytes.len()), 0);
        bytes.copy_within(records.clone(), new_len - records.len());
        bytes.truncate(new_len);
    }
}

/// The gap must have room for the record.
pub(super) fn insert(bytes: &mut [u8], index: usize, record: &Record) {
    let room = open(bytes, index, 1, record.bytes() - SLOT_BYTES);
    record.write(&mut room.tags[0], &mut room.marks[0], room.distance, room.records);
}

/// Inserts some members of another run, which the gap must have room for.
pub(super) fn insert_from(bytes: &mut [u8], index: usize, from: Run, indexes: Range<usize>) {
    let records = &from.bytes[from.records(indexes.clone())];
    let room = open(bytes, index, indexes.len(), records.len());
    room.records.copy_from_slice(records);
    room.tags.copy_from_slice(&from.tags()[indexes.clone()]);
    room.marks.copy_from_slice(&from.marks[indexes.clone()]);
    shift_marks(room.marks, room.distance as isize - from.distance(indexes.start) as isize);
}

/// The places for some new members.
struct Room<'a> {
    tags: &'a mut [u8],
    marks: &'a mut [[u8; MARK_BYTES]],
    records: &'a mut [u8],
    /// How far from the end of the buffer `records` starts.
    distance: usize,
}

#[inline]
fn open(bytes: &mut [u8], index: usize, count: usize, record_bytes: usize) -> Room<'_> {
    let run = Run::new(bytes);
    let (len, earlier) = (run.len(), run.records(0..index));
    let distance = run.distance(index) + record_bytes;
    bytes.copy_within(earlier.clone(), earlier.start - record_bytes);

    let (front, back) = bytes.split_at_mut(earlier.end - record_bytes);
    let slots = set_count(front, len + count);
    let mark = len + index * MARK_BYTES;
    slots.copy_within(mark..len * SLOT_BYTES, mark + count * SLOT_BYTES);
    slots.copy_within(index..mark, index + count);
    let (tags, marks) = slots.split_at_mut(len + count);
    let (earlier_marks, marks) = marks.as_chunks_mut().0.split_at_mut(index);
    shift_marks(earlier_marks, record_bytes as isize);
    Room {
        tags: &mut tags[index..index + count],
        marks: &mut marks[..count],
        records: &mut back[..record_bytes],
        distance,
    }
}

/// Removes some members, whose room goes to the gap.
pub(super) fn remove(bytes: &mut [u8], indexes: Range<usize>) {
    let run = Run::new(bytes);
    let (len, earlier) = (run.len(), run.records(0..indexes.start));
    let (count, record_bytes) = (indexes.len(), run.records(indexes.clone()).len());
    bytes.copy_within(earlier.clone(), earlier.start + record_bytes);

    let slots = set_count(bytes, len - count);
    let marks = len + indexes.start * MARK_BYTES..len + indexes.end * MARK_BYTES;
    shift_marks(slots[len..marks.start].as_chunks_mut().0, -(record_bytes as isize));
    slots.copy_within(indexes.end..marks.start, indexes.start);
    slots.copy_within(marks.end..len * SLOT_BYTES, marks.start - count);
}

/// Returns what follows the count.
#[inline]
fn set_count(bytes: &mut [u8], len: usize) -> &mut [u8] {
    let (count, rest) = bytes.split_at_mut(COUNT_BYTES);
    count.copy_from_slice(&(len as u16).to_le_bytes());
    rest
}

#[inline]
fn shift_marks(marks: &mut [[u8; MARK_BYTES]], distance: isize) {
    let shift = (distance << FORM_BITS) as u16;
    for mark in marks {
        *mark = u16::from_le_bytes(*mark).wrapping_add(shift).to_le_bytes();
    }
}
