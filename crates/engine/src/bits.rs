//! Strings as rows of bits. Bit 0 is the highest of the first byte, and zeros follow the last.

mod field;

use std::cmp::Reverse;
use std::ops::Range;

pub(crate) use self::field::{Field, Overflow};
use crate::simd::vectorised;

/// How much a search tests with one branch.
const SEARCH_BLOCK_BYTES: usize = 256;

/// How much of a combination is finished at a time, so that it stays in the fastest cache.
const COMBINE_BLOCK_BYTES: usize = 4096;

/// The byte that holds a bit, and the bit's mask within it.
#[inline]
pub(crate) fn locate(bit: u64) -> (usize, u8) {
    ((bit / 8) as usize, 0x80 >> (bit % 8))
}

/// Some bits, as the whole bytes among them and the bytes at either end.
struct Span<'a> {
    /// The position of each end's byte, and which of its bits are included.
    ends: [(usize, u8); 2],
    middle: &'a [u8],
}

impl<'a> Span<'a> {
    /// `None` if the range is empty. It must lie within `bytes`.
    #[inline]
    fn of(bytes: &'a [u8], range: Range<u64>) -> Option<Self> {
        if range.is_empty() {
            return None;
        }
        let ((first, first_bit), (last, last_bit)) = (locate(range.start), locate(range.end - 1));
        let (head, tail) = (first_bit | (first_bit - 1), !(last_bit - 1));
        Some(if first == last {
            Self { ends: [(first, head & tail), (last, 0)], middle: &[] }
        } else {
            Self { ends: [(first, head), (last, tail)], middle: &bytes[first + 1..last] }
        })
    }
}

/// How many bits are set in a range that lies within `bytes`.
pub(crate) fn count(bytes: &[u8], range: Range<u64>) -> u64 {
    let Some(Span { ends, middle }) = Span::of(bytes, range) else { return 0 };
    // Loads that straddle cache lines would halve the speed on a long string.
    let unaligned_len =
        if middle.len() < 1024 { 0 } else { middle.as_ptr().addr().wrapping_neg() % 64 };
    let (unaligned, aligned) = middle.split_at(unaligned_len);
    let ends = ends.map(|(at, mask)| bytes[at] & mask);
    vectorised(
        #[inline(always)]
        || ones(&ends) + ones(unaligned) + ones(aligned),
    )
}

#[inline(always)]
fn ones(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let mut ones =
        rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)).count_ones().into();
    for &word in words {
        ones += u64::from(u64::from_ne_bytes(word).count_ones());
    }
    ones
}

/// The first bit equal to `wanted`, in a range that lies within `bytes`.
pub(crate) fn position(bytes: &[u8], range: Range<u64>, wanted: bool) -> Option<u64> {
    let Span { ends: [head, tail], middle } = Span::of(bytes, range)?;
    let unwanted = if wanted { 0 } else { u8::MAX };
    let within = |(at, mask): (usize, u8)| {
        let hits = (bytes[at] ^ unwanted) & mask;
        (hits != 0).then(|| at as u64 * 8 + u64::from(hits.leading_zeros()))
    };
    within(head)
        .or_else(|| within((head.0 + 1 + first_other_than(unwanted, middle)?, u8::MAX)))
        .or_else(|| within(tail))
}

/// The position of the first byte that is not `unwanted`.
pub(crate) fn first_other_than(unwanted: u8, bytes: &[u8]) -> Option<usize> {
    let skipped = vectorised(
        #[inline(always)]
        || {
            let skipped = uniform_blocks::<SEARCH_BLOCK_BYTES>(unwanted, bytes);
            skipped + uniform_blocks::<16>(unwanted, &bytes[skipped..])
        },
    );
    Some(skipped + bytes[skipped..].iter().position(|&byte| byte != unwanted)?)
}

/// The length of the leading blocks of `N` bytes that hold nothing but `filler`.
#[inline(always)]
fn uniform_blocks<const N: usize>(filler: u8, bytes: &[u8]) -> usize {
    let mut len = 0;
    for block in bytes.as_chunks::<N>().0 {
        if block.iter().fold(0, |others, byte| others | byte ^ filler) != 0 {
            break;
        }
        len += N;
    }
    len
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operator {
    And,
    Or,
    Xor,
    /// Of a single source.
    Not,
}

impl Operator {
    /// Combines strings bit by bit, into one as long as the longest.
    pub(crate) fn apply(self, mut sources: Vec<&[u8]>) -> Vec<u8> {
        // Longest first, so that each block need look no further than the sources that reach it.
        sources.sort_unstable_by_key(|source| Reverse(source.len()));
        let [len, shortest_len] =
            [sources.first(), sources.last()].map(|it| it.map_or(0, |it| it.len()));
        let mut result = Vec::with_capacity(len);
        vectorised(
            #[inline(always)]
            || match self {
                Self::And => fold(&sources, shortest_len, &mut result, |a, b| a & b),
                Self::Or => fold(&sources, len, &mut result, |a, b| a | b),
                Self::Xor => fold(&sources, len, &mut result, |a, b| a ^ b),
                Self::Not => result.extend(sources[0].iter().map(|byte| !byte)),
            },
        );
        result.resize(len, 0);
        result
    }
}

/// Appends the first `len` bytes of a combination of `sources`, the longest of which come first.
#[inline(always)]
fn fold(sources: &[&[u8]], len: usize, result: &mut Vec<u8>, combine: impl Fn(u8, u8) -> u8) {
    for start in (0..len).step_by(COMBINE_BLOCK_BYTES) {
        result.extend_from_slice(&sources[0][start..len.min(start + COMBINE_BLOCK_BYTES)]);
        for source in sources[1..].iter().map_while(|source| source.get(start..)) {
            for (byte, &other) in result[start..].iter_mut().zip(source) {
                *byte = combine(*byte, other);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn bit(bytes: &[u8], at: u64) -> bool {
        let (at, mask) = locate(at);
        bytes[at] & mask != 0
    }

    /// Mostly one byte repeated, so that a search has far to go.
    fn string(rng: &mut Rng) -> Vec<u8> {
        let max_len = *rng.choice(&[2, 40, 1500, 9000]).unwrap();
        let mut bytes = vec![*rng.choice(&[0, 0xff, 0x5a]).unwrap(); rng.usize(..=max_len)];
        for _ in 0..rng.usize(..4).min(bytes.len()) {
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
        }
        bytes
    }

    #[test]
    fn counts_and_positions_agree_with_reading_each_bit() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..1000 {
            let bytes = string(&mut rng);
            let end = rng.u64(..=bytes.len() as u64 * 8);
            let range = rng.u64(..=end)..end;
            let ones = range.clone().filter(|&at| bit(&bytes, at)).count();
            assert_eq!(count(&bytes, range.clone()), ones as u64);
            for wanted in [false, true] {
                let expected = range.clone().find(|&at| bit(&bytes, at) == wanted);
                assert_eq!(position(&bytes, range.clone(), wanted), expected);
            }
        }
    }

    #[test]
    fn short_sources_are_combined_as_if_padded_with_zeros() {
        let mut rng = Rng::with_seed(2);
        for _ in 0..100 {
            let strings = Vec::from_iter((0..rng.usize(1..5)).map(|_| string(&mut rng)));
            let sources = Vec::from_iter(strings.iter().map(Vec::as_slice));
            let expected = |combine: fn(u8, u8) -> u8| {
                let column = |at| strings.iter().map(move |it| it.get(at).copied().unwrap_or(0));
                let len = strings.iter().map(Vec::len).max().unwrap();
                Vec::from_iter((0..len).map(|at: usize| column(at).reduce(combine).unwrap()))
            };
            assert_eq!(Operator::And.apply(sources.clone()), expected(|a, b| a & b));
            assert_eq!(Operator::Or.apply(sources.clone()), expected(|a, b| a | b));
            assert_eq!(Operator::Xor.apply(sources.clone()), expected(|a, b| a ^ b));
        }
    }
}
