//! A small hash table that is always resized whole.
//!
//! A key lives in one of two buckets. Each can be worked out from the other and the key's tag, so
//! a resident can be moved aside without reading its key. That lets a segment fill to 94% while
//! a lookup never reads more than two cache lines.

use super::bucket::{Bucket, LANES};
use super::{Due, Resident};
use crate::hash::KeyHash;
use crate::heap::allocation_bytes;

/// Percentages of lanes in use: a segment grows past the first, shrinks below the last, and is
/// built with no more than the second.
const MAX_LOAD: usize = 94;
const NEW_LOAD: usize = 80;
const MIN_LOAD: usize = 35;

pub(super) struct Segment {
    pub(super) buckets: Box<[Bucket]>,
    pub(super) len: u32,
    /// No bucket is due before this.
    pub(super) due: Due,
}

impl Segment {
    pub(super) fn with_room(keys: usize) -> Self {
        Self::with_buckets((keys * 100).div_ceil(LANES * NEW_LOAD).max(1))
    }

    fn with_buckets(at_least: usize) -> Self {
        let count = allocation_bytes(at_least * size_of::<Bucket>()) / size_of::<Bucket>();
        Self { buckets: vec![Bucket::default(); count].into(), len: 0, due: Due::NEVER }
    }

    pub(super) fn holding(residents: &[Resident]) -> Self {
        let mut segment = Self::with_room(residents.len());
        while !residents.iter().all(|&resident| segment.insert(resident)) {
            segment = Self::with_buckets(segment.buckets.len() + 1);
        }
        segment
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of_val(&*self.buckets)
    }

    pub(super) fn is_sparse(&self) -> bool {
        self.buckets.len() > 2 && self.len as usize * 100 < self.buckets.len() * LANES * MIN_LOAD
    }

    /// The two buckets that a key may be in, the likelier first.
    #[inline]
    pub(super) fn homes(&self, hash: KeyHash) -> [usize; 2] {
        let first = self.scale(hash.bucket_bits());
        [first, self.other_home(first, hash.tag())]
    }

    /// Adds a resident, unless the segment is too full.
    #[inline]
    pub(super) fn insert(&mut self, Resident { hash, handle, due }: Resident) -> bool {
        if self.len as usize * 100 >= self.buckets.len() * LANES * MAX_LOAD {
            return false;
        }
        let homes = self.homes(hash);
        let free = homes.iter().find_map(|&home| Some((home, self.buckets[home].free_lane()?)));
        let Some((bucket, lane)) = free.or_else(|| self.make_way(homes)) else { return false };
        self.buckets[bucket].fill(lane, hash.tag(), handle, due);
        self.len += 1;
        self.due = self.due.min(due);
        true
    }

    /// Moves a resident of one of two full buckets to its other home, and returns its place.
    fn make_way(&mut self, homes: [usize; 2]) -> Option<(usize, usize)> {
        for home in homes {
            let full = self.buckets[home];
            for lane in 0..LANES {
                let other = &mut self.buckets[self.other_home(home, full.tag(lane))];
                if let Some(free) = other.free_lane() {
                    other.fill(free, full.tag(lane), full.handles[lane], full.due());
                    return Some((home, lane));
                }
            }
        }
        None
    }

    /// The two homes add up to a sum that depends only on the tag, so this is its own inverse.
    #[inline]
    fn other_home(&self, home: usize, tag: u8) -> usize {
        let sum = self.scale(u16::from(tag).wrapping_mul(0x9e37));
        if sum >= home { sum - home } else { sum + self.buckets.len() - home }
    }

    #[inline]
    fn scale(&self, fraction: u16) -> usize {
        (usize::from(fraction) * self.buckets.len()) >> 16
    }
}
