//! Registers of six bits each, lowest bits first, so that three bytes hold a group of four.

use super::{Observation, REGISTERS};
use crate::simd::vectorised;

pub(super) const BYTES: usize = REGISTERS / 4 * 3;

pub(super) type Packed = [u8; BYTES];

#[inline(always)]
fn unpack_group([a, b, c]: [u8; 3]) -> [u8; 4] {
    [a & 63, a >> 6 | (b & 15) << 2, b >> 4 | (c & 3) << 4, c >> 2]
}

#[inline(always)]
fn pack_group([a, b, c, d]: [u8; 4]) -> [u8; 3] {
    [a | b << 6, b >> 2 | c << 4, c >> 4 | d << 2]
}

#[inline]
pub(super) fn get(packed: &Packed, index: usize) -> u8 {
    unpack_group(packed.as_chunks().0[index / 4])[index % 4]
}

/// Says whether the register was lower.
#[inline]
pub(super) fn raise(packed: &mut Packed, Observation { index, rank }: Observation) -> bool {
    let group = &mut packed.as_chunks_mut().0[index / 4];
    let mut ranks = unpack_group(*group);
    let is_lower = ranks[index % 4] < rank;
    if is_lower {
        ranks[index % 4] = rank;
        *group = pack_group(ranks);
    }
    is_lower
}

#[inline(always)]
pub(super) fn groups(packed: &Packed) -> impl Iterator<Item = [u8; 4]> {
    packed.as_chunks().0.iter().map(|&group| unpack_group(group))
}

/// Raises each of `ranks` to its register.
pub(super) fn merge_into(packed: &Packed, ranks: &mut [u8; REGISTERS]) {
    vectorised(
        #[inline(always)]
        || {
            for (own, other) in ranks.as_chunks_mut::<4>().0.iter_mut().zip(groups(packed)) {
                *own = std::array::from_fn(|at| own[at].max(other[at]));
            }
        },
    );
}

pub(super) fn pack(ranks: &[u8; REGISTERS], packed: &mut Packed) {
    vectorised(
        #[inline(always)]
        || {
            for (group, &ranks) in packed.as_chunks_mut().0.iter_mut().zip(ranks.as_chunks().0) {
                *group = pack_group(ranks);
            }
        },
    );
}
