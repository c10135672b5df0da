//! Registers of six bits each, lowest bits first, so that three bytes hold a group of four.

use super::{Observation, REGISTERS};
use crate::simd::vectorised;

pub(super) const BYTES: usize = REGISTERS / 4 * 3;

/// How many groups a merge unpacks at a time.
const BLOCK_GROUPS: usize = 256;

pub(super) type Packed = [u8; BYTES];

/// Gives each register of a group its own byte. Whole words and constant shifts let the compiler
/// do many groups at once.
#[inline(always)]
fn spread([a, b, c]: [u8; 3]) -> [u8; 4] {
    let bits = u32::from_le_bytes([a, b, c, 0]);
    (bits & 0x3f | bits << 2 & 0x3f00 | bits << 4 & 0x3f_0000 | bits << 6 & 0x3f00_0000)
        .to_le_bytes()
}

#[inline(always)]
fn gather(ranks: [u8; 4]) -> [u8; 3] {
    let bytes = u32::from_le_bytes(ranks);
    let bits = bytes & 0x3f
        | (bytes & 0x3f00) >> 2
        | (bytes & 0x3f_0000) >> 4
        | (bytes & 0x3f00_0000) >> 6;
    let [a, b, c, _] = bits.to_le_bytes();
    [a, b, c]
}

#[inline]
pub(super) fn get(packed: &Packed, index: usize) -> u8 {
    spread(packed.as_chunks().0[index / 4])[index % 4]
}

/// Says whether the register was lower.
#[inline]
pub(super) fn raise(packed: &mut Packed, Observation { index, rank }: Observation) -> bool {
    let group = &mut packed.as_chunks_mut().0[index / 4];
    let mut ranks = spread(*group);
    let is_lower = ranks[index % 4] < rank;
    if is_lower {
        ranks[index % 4] = rank;
        *group = gather(ranks);
    }
    is_lower
}

/// Raises each of `ranks` to its register.
pub(super) fn merge_into(packed: &Packed, ranks: &mut [u8; REGISTERS]) {
    vectorised(
        #[inline(always)]
        || {
            // As one loop, the two steps would not be vectorised.
            let mut block = [[0; 4]; BLOCK_GROUPS];
            let packed_blocks = packed.as_chunks::<3>().0.chunks_exact(BLOCK_GROUPS);
            for (ranks, groups) in ranks.chunks_exact_mut(4 * BLOCK_GROUPS).zip(packed_blocks) {
                for (spread_group, &[a, b, c]) in block.iter_mut().zip(groups) {
                    *spread_group = spread([a, b, c]);
                }
                for (own, &other) in ranks.iter_mut().zip(block.as_flattened()) {
                    *own = other.max(*own);
                }
            }
        },
    );
}

pub(super) fn pack(ranks: &[u8; REGISTERS], packed: &mut Packed) {
    vectorised(
        #[inline(always)]
        || {
            for (group, &ranks) in packed.as_chunks_mut::<3>().0.iter_mut().zip(ranks.as_chunks().0)
            {
                [group[0], group[1], group[2]] = gather(ranks);
            }
        },
    );
}
