//! The packed form: two bytes that count the pairs, and then each field followed by its value.
//!
//! Invariant: with no pairs there are no bytes at all, not even the count.

use std::ops::Range;

use super::Pair;
use crate::types::PackLimits;
use crate::types::pack::{self, Element, Encoded};
use crate::types::sieve::are_distinct;

const COUNT_BYTES: usize = size_of::<u16>();

#[derive(Clone, Copy)]
pub(super) struct Pairs<'a>(pub(super) &'a [u8]);

/// Where a pair lies.
pub(super) struct Place {
    /// How many pairs come before it.
    pub(super) rank: usize,
    start: usize,
    value: Range<usize>,
}

impl Place {
    fn span(&self) -> Range<usize> {
        self.start..self.value.end
    }
}

impl<'a> Pairs<'a> {
    #[inline]
    pub(super) fn len(self) -> usize {
        self.0.first_chunk().map_or(0, |count| u16::from_le_bytes(*count).into())
    }

    #[inline]
    pub(super) fn find(self, field: &[u8]) -> Option<Place> {
        let wanted = Encoded::new(field);
        self.places().find(|place| {
            place.value.start - place.start == wanted.packed_bytes()
                && wanted.starts(&self.0[place.start..])
        })
    }

    #[inline]
    pub(super) fn value(self, place: &Place) -> Element<'a> {
        pack::first(&self.0[place.value.start..])
    }

    pub(super) fn nth(self, rank: usize) -> Option<Pair<'a>> {
        self.places().nth(rank).map(|place| self.pair(&place))
    }

    #[inline]
    pub(super) fn iter(self) -> impl Iterator<Item = Pair<'a>> {
        self.places().map(move |place| self.pair(&place))
    }

    #[inline]
    fn pair(self, place: &Place) -> Pair<'a> {
        (pack::first(&self.0[place.start..]), self.value(place))
    }

    #[inline]
    fn places(self) -> impl Iterator<Item = Place> {
        let mut at = COUNT_BYTES;
        (0..self.len()).map(move |rank| {
            let start = at;
            let middle = start + pack::first_bytes(&self.0[start..]);
            at = middle + pack::first_bytes(&self.0[middle..]);
            Place { rank, start, value: middle..at }
        })
    }

    /// Where the first `count` pairs end.
    fn end_of(self, count: usize) -> usize {
        self.places().take(count).last().map_or(COUNT_BYTES, |place| place.value.end)
    }
}

/// `None` if a field comes twice, or if they would pass `limits`.
pub(super) fn from_distinct(pairs: &[Pair], limits: PackLimits) -> Option<Vec<u8>> {
    let texts = pairs.iter().flat_map(|(field, value)| [field, value]);
    let (longest_bytes, text_bytes) =
        texts.clone().fold((0, 0), |(most, sum), text| (most.max(text.len()), sum + text.len()));
    if !limits.allow(pairs.len(), longest_bytes, 0) {
        return None;
    }
    let mut packed = Vec::with_capacity(COUNT_BYTES + text_bytes + 2 * pairs.len());
    packed.resize(COUNT_BYTES, 0);
    texts.for_each(|text| pack::push(&mut packed, &Encoded::new(text)));
    (limits.allow(0, 0, packed.len()) && are_distinct(pairs, |(field, _)| field)).then(|| {
        set_len(&mut packed, pairs.len());
        packed
    })
}

/// Says whether the field is new. If the result would pass `limits`, it does nothing.
#[inline]
pub(super) fn set(
    packed: &mut Vec<u8>,
    field: &[u8],
    value: &[u8],
    limits: PackLimits,
) -> Option<bool> {
    let (len, longest_bytes) = (Pairs(packed).len(), field.len().max(value.len()));
    let value = Encoded::new(value);
    if let Some(Place { value: old, .. }) = Pairs(packed).find(field) {
        let bytes = packed.len() - old.len() + value.packed_bytes();
        return limits.allow(len, longest_bytes, bytes).then(|| {
            pack::splice(packed, old, &[value]);
            false
        });
    }
    let field = Encoded::new(field);
    let bytes = packed.len().max(COUNT_BYTES) + field.packed_bytes() + value.packed_bytes();
    limits.allow(len + 1, longest_bytes, bytes).then(|| {
        packed.reserve(bytes - packed.len());
        set_len(packed, len + 1);
        pack::push(packed, &field);
        pack::push(packed, &value);
        true
    })
}

pub(super) fn remove(packed: &mut Vec<u8>, place: &Place) {
    cut(packed, place.span(), 1);
}

pub(super) fn remove_first(packed: &mut Vec<u8>, count: usize) {
    let end = Pairs(packed).end_of(count);
    cut(packed, COUNT_BYTES..end, count);
}

/// Moves a pair so that `rank` others come before it.
pub(super) fn relocate(packed: &mut [u8], place: &Place, rank: usize) {
    let span = place.span();
    if rank < place.rank {
        let start = Pairs(packed).end_of(rank);
        packed[start..span.end].rotate_right(span.len());
    } else {
        let end = Pairs(packed).end_of(rank + 1);
        packed[span.start..end].rotate_left(span.len());
    }
}

fn cut(packed: &mut Vec<u8>, span: Range<usize>, pairs: usize) {
    let len = Pairs(packed).len() - pairs;
    packed.drain(span);
    set_len(packed, len);
}

#[inline]
fn set_len(packed: &mut Vec<u8>, len: usize) {
    let count = u16::try_from(len).expect("a packed value is only a few kilobytes").to_le_bytes();
    match packed.first_chunk_mut() {
        _ if len == 0 => packed.clear(),
        Some(old) => *old = count,
        None => packed.extend(count),
    }
}
