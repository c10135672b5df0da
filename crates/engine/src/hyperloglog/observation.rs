//! What a sketch learns from one element.

use super::{INDEX_BITS, REGISTERS};

/// The highest rank that an element can have.
pub(super) const MAX_RANK: usize = (u64::BITS - INDEX_BITS + 1) as usize;

/// Redis's, which is part of the format.
const SEED: u64 = 0xadc8_3b19;

/// A register, and the least that it must hold.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Observation {
    pub(super) index: usize,
    /// Where the lowest set bit is in the rest of the element's hash, counting from 1.
    pub(super) rank: u8,
}

impl Observation {
    #[inline]
    pub(crate) fn of(element: &[u8]) -> Self {
        let hash = murmur_hash_64a(element);
        let rest = hash >> INDEX_BITS | 1 << (MAX_RANK - 1);
        Self { index: hash as usize % REGISTERS, rank: rest.trailing_zeros() as u8 + 1 }
    }
}

#[inline]
fn murmur_hash_64a(bytes: &[u8]) -> u64 {
    let multiply = |word: u64| word.wrapping_mul(0xc6a4_a793_5bd1_e995);
    let fold = |word: u64| word ^ word >> 47;

    let (words, rest) = bytes.as_chunks();
    let mut hash = SEED ^ multiply(bytes.len() as u64);
    for &word in words {
        hash = multiply(hash ^ multiply(fold(multiply(u64::from_le_bytes(word)))));
    }
    if !rest.is_empty() {
        hash = multiply(hash ^ rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
    }
    fold(multiply(fold(hash)))
}
