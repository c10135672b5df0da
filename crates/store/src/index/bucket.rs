//! One cache line of the index.

use wide::u8x16;

use super::Due;
use crate::arena::Handle;

pub(super) const LANES: usize = 12;

#[derive(Debug, Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct Bucket {
    /// A tag for each lane, zero if it is empty, and then the bucket's [`Due`]. They share an
    /// array so that one vector load takes all the tags.
    head: [u8; 16],
    pub(super) handles: [Handle; LANES],
}

impl Default for Bucket {
    fn default() -> Self {
        let mut bucket = Self { head: [0; 16], handles: [Handle::default(); LANES] };
        bucket.set_due(Due::NEVER);
        bucket
    }
}

impl Bucket {
    #[inline]
    pub(super) fn tag(&self, lane: usize) -> u8 {
        self.head[lane]
    }

    #[inline]
    pub(super) fn with_tag(&self, tag: u8) -> Lanes {
        Lanes::of(u8x16::from_array(self.head).simd_eq(u8x16::splat(tag)))
    }

    /// The lanes whose tags are from `first` to `last`.
    pub(super) fn with_tags_within(&self, first: u8, last: u8) -> Lanes {
        let tags = u8x16::from_array(self.head);
        Lanes::of(tags.max(u8x16::splat(first)).min(u8x16::splat(last)).simd_eq(tags))
    }

    #[inline]
    pub(super) fn occupied(&self) -> Lanes {
        Lanes(self.with_tag(0).0 ^ Lanes::ALL)
    }

    #[inline]
    pub(super) fn free_lane(&self) -> Option<usize> {
        self.with_tag(0).next()
    }

    #[inline]
    pub(super) fn fill(&mut self, lane: usize, tag: u8, handle: Handle, due: Due) {
        self.head[lane] = tag;
        self.handles[lane] = handle;
        self.set_due(self.due().min(due));
    }

    #[inline]
    pub(super) fn clear(&mut self, lane: usize) {
        self.head[lane] = 0;
    }

    /// No entry of the bucket expires before this.
    #[inline]
    pub(super) fn due(&self) -> Due {
        let [.., a, b, c, d] = self.head;
        Due(u32::from_le_bytes([a, b, c, d]))
    }

    #[inline]
    pub(super) fn set_due(&mut self, due: Due) {
        self.head[LANES..].copy_from_slice(&due.0.to_le_bytes());
    }
}

/// A set of a bucket's lanes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Lanes(u32);

impl Lanes {
    const ALL: u32 = (1 << LANES) - 1;

    #[inline]
    fn of(comparison: u8x16) -> Self {
        Self(comparison.to_bitmask() & Self::ALL)
    }

    /// These lanes, each paired with 0, and then the `other` bucket's, each paired with 1.
    #[inline]
    pub(super) fn chain_lanes(self, other: Self) -> impl Iterator<Item = (usize, usize)> {
        Self(self.0 | other.0 << 16).map(|bit| (bit / 16, bit % 16))
    }
}

impl Iterator for Lanes {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let lane = (self.0 != 0).then(|| self.0.trailing_zeros() as usize)?;
        self.0 &= self.0 - 1;
        Some(lane)
    }
}
