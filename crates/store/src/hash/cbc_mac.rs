//! CBC-MAC over AES-128, for short keys on processors that have the instructions.
#![allow(unsafe_code)]

use std::arch::x86_64::{
    __m128i, _mm_aesenc_si128, _mm_aesenclast_si128, _mm_cvtsi128_si64, _mm_set_epi64x,
    _mm_xor_si128,
};
use std::array;

/// Beyond this, a chain of AES blocks is no faster than SipHash.
const MAX_BYTES: usize = 64;

/// One exists only if the processor has AES.
pub(super) struct CbcMac {
    round_keys: [__m128i; 11],
    /// CBC-MAC is sound for messages of different lengths only if each begins with its length.
    /// The state after that first block is as good as random, so here it simply is.
    after_length: [__m128i; MAX_BYTES + 1],
}

impl CbcMac {
    pub(super) fn new(mut secret: impl FnMut() -> u64) -> Option<Self> {
        // SAFETY: every x86-64 processor has SSE2.
        let mut random = |_| unsafe { block(secret(), secret()) };
        let (round_keys, after_length) = (array::from_fn(&mut random), array::from_fn(random));
        is_x86_feature_detected!("aes").then_some(Self { round_keys, after_length })
    }

    /// `None` if the key is too long.
    #[inline(always)]
    pub(super) fn hash(&self, key: &[u8]) -> Option<u64> {
        // SAFETY: `new` has checked for the instructions.
        (key.len() <= MAX_BYTES).then(|| unsafe { self.mac(key) })
    }

    #[target_feature(enable = "aes")]
    fn mac(&self, key: &[u8]) -> u64 {
        let whole = |bytes: &[u8; 16]| {
            let bits = u128::from_le_bytes(*bytes);
            block((bits >> 64) as u64, bits as u64)
        };
        let (mut state, mut rest) = (self.after_length[key.len()], key);
        while let Some((bytes, tail @ [_, ..])) = rest.split_first_chunk() {
            (state, rest) = (self.absorb(state, whole(bytes)), tail);
        }
        // With the length known, it does no harm that reads overlap, which saves padding.
        let last = if let Some(bytes) = key.last_chunk() {
            whole(bytes)
        } else if let (Some(head), Some(tail)) = (key.first_chunk(), key.last_chunk()) {
            block(u64::from_le_bytes(*head), u64::from_le_bytes(*tail))
        } else {
            block(0, key.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)))
        };
        _mm_cvtsi128_si64(self.absorb(state, last)).cast_unsigned()
    }

    #[inline]
    #[target_feature(enable = "aes")]
    fn absorb(&self, state: __m128i, block: __m128i) -> __m128i {
        let [first, middle @ .., last] = &self.round_keys;
        let whitened = _mm_xor_si128(_mm_xor_si128(state, block), *first);
        let rounds = middle.iter().fold(whitened, |state, key| _mm_aesenc_si128(state, *key));
        _mm_aesenclast_si128(rounds, *last)
    }
}

#[inline]
#[target_feature(enable = "sse2")]
fn block(high: u64, low: u64) -> __m128i {
    _mm_set_epi64x(high.cast_signed(), low.cast_signed())
}
