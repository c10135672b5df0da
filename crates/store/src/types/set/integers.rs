//! A packed set of integers: a byte for their width, and then each in ascending order.
//!
//! The width is 2, 4 or 8 bytes, and never narrows. An empty set has no bytes at all, and counts
//! as one of integers.

use super::Member;
use crate::entry::MAX_INLINE_BYTES;

const HEADER_BYTES: usize = 1;

#[derive(Debug, Clone, Copy)]
pub(super) enum Integers<'a> {
    Short(&'a [[u8; 2]]),
    Medium(&'a [[u8; 4]]),
    Long(&'a [[u8; 8]]),
}

impl<'a> Integers<'a> {
    /// `None` if the set is in the other packed form.
    #[inline]
    pub(super) fn of(packed: &'a [u8]) -> Option<Self> {
        match packed {
            [] => Some(Self::Short(&[])),
            [2, values @ ..] => Some(Self::Short(values.as_chunks().0)),
            [4, values @ ..] => Some(Self::Medium(values.as_chunks().0)),
            [8, values @ ..] => Some(Self::Long(values.as_chunks().0)),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn len(self) -> usize {
        match self {
            Self::Short(values) => values.len(),
            Self::Medium(values) => values.len(),
            Self::Long(values) => values.len(),
        }
    }

    #[inline]
    fn width(self) -> usize {
        match self {
            Self::Short(_) => 2,
            Self::Medium(_) => 4,
            Self::Long(_) => 8,
        }
    }

    #[inline]
    pub(super) fn get(self, index: usize) -> i64 {
        match self {
            Self::Short(values) => widen(values[index]),
            Self::Medium(values) => widen(values[index]),
            Self::Long(values) => widen(values[index]),
        }
    }

    /// The index of `value`, or else the one that it would have.
    #[inline]
    pub(super) fn find(self, value: i64) -> Result<usize, usize> {
        match self {
            Self::Short(values) => values.binary_search_by_key(&value, |it| widen(*it)),
            Self::Medium(values) => values.binary_search_by_key(&value, |it| widen(*it)),
            Self::Long(values) => values.binary_search_by_key(&value, |it| widen(*it)),
        }
    }

    #[inline]
    pub(super) fn iter(self) -> impl ExactSizeIterator<Item = i64> + Clone + use<'a> {
        (0..self.len()).map(move |index| self.get(index))
    }
}

#[inline]
fn widen<const WIDTH: usize>(bytes: [u8; WIDTH]) -> i64 {
    let mut high = [0; 8];
    high[8 - WIDTH..].copy_from_slice(&bytes);
    i64::from_le_bytes(high) >> (64 - 8 * WIDTH)
}

#[inline]
fn width_of(value: i64) -> usize {
    match (i16::try_from(value), i32::try_from(value)) {
        (Ok(_), _) => 2,
        (_, Ok(_)) => 4,
        _ => 8,
    }
}

#[inline]
fn fits(len: usize, width: usize, max_len: usize) -> bool {
    len <= max_len && HEADER_BYTES + len * width <= MAX_INLINE_BYTES
}

fn encode(values: impl ExactSizeIterator<Item = i64>, width: usize) -> Vec<u8> {
    let mut packed = Vec::with_capacity(HEADER_BYTES + values.len() * width + size_of::<i64>());
    packed.push(width as u8);
    for value in values {
        // A copy of a fixed size is one store.
        packed.extend_from_slice(&value.to_le_bytes());
        packed.truncate(packed.len() - (size_of::<i64>() - width));
    }
    packed
}

/// `None` if they are too many, or not all integers.
pub(super) fn from_distinct<'a>(
    members: impl ExactSizeIterator<Item = Member<'a>>,
    max_len: usize,
) -> Option<Vec<u8>> {
    if !fits(members.len(), 2, max_len) {
        return None;
    }
    let mut values: Vec<i64> = members.map(Member::integer).collect::<Option<_>>()?;
    values.sort_unstable();
    let Some((&least, &greatest)) = values.first().zip(values.last()) else {
        return Some(Vec::new());
    };
    let width = width_of(least).max(width_of(greatest));
    fits(values.len(), width, max_len).then(|| encode(values.into_iter(), width))
}

/// Says whether the value is new, unless there is no room for it.
#[inline]
pub(super) fn insert(packed: &mut Vec<u8>, value: i64, max_len: usize) -> Option<bool> {
    let integers = Integers::of(packed)?;
    let Err(index) = integers.find(value) else { return Some(false) };
    let width = integers.width().max(width_of(value));
    if !fits(integers.len() + 1, width, max_len) {
        return None;
    }
    if packed.is_empty() {
        packed.push(width as u8);
    } else if width > integers.width() {
        *packed = encode(integers.iter(), width);
    }
    let (at, end, bytes) = (HEADER_BYTES + index * width, packed.len(), value.to_le_bytes());
    packed.resize(end + width, 0);
    packed.copy_within(at..end, at + width);
    packed[at..at + width].copy_from_slice(&bytes[..width]);
    Some(true)
}

/// Removes the value at an index, and returns it.
#[inline]
pub(super) fn take(packed: &mut Vec<u8>, index: usize) -> Option<i64> {
    let integers = Integers::of(packed)?;
    let (value, at) = (integers.get(index), HEADER_BYTES + index * integers.width());
    packed.drain(if integers.len() == 1 { 0 } else { at }..at + integers.width());
    Some(value)
}
