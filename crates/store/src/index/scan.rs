//! Walking the index with a cursor that survives splits and merges.
//!
//! Segments are visited in an order that no split or merge upsets, and the keys within one by tag,
//! which no resize changes.

use super::Index;
use crate::arena::Handle;
use crate::hash::SEGMENT_BITS;

const DEPTH_BITS: u32 = 5;

/// Zero, packed, is both the start and the end.
struct Cursor {
    segment_bits: usize,
    /// How many bits named the segment when its tags below `tag` were visited.
    depth: u32,
    tag: u8,
}

impl Cursor {
    fn unpack(packed: u64) -> Self {
        Self {
            segment_bits: (packed % (1 << SEGMENT_BITS)) as usize,
            depth: (packed >> SEGMENT_BITS) as u32 % (1 << DEPTH_BITS),
            tag: (packed >> (SEGMENT_BITS + DEPTH_BITS)) as u8,
        }
    }

    fn pack(&self) -> u64 {
        (u64::from(self.tag) << DEPTH_BITS | u64::from(self.depth)) << SEGMENT_BITS
            | self.segment_bits as u64
    }
}

impl Index {
    /// Visits about `count` entries of one segment, or the rest of it, and returns the next cursor.
    pub(crate) fn scan(&self, cursor: u64, count: usize, mut visit: impl FnMut(Handle)) -> u64 {
        let cursor = Cursor::unpack(cursor);
        let number = self.segment_number(cursor.segment_bits);
        let (segment, depth) = (&self.segments[number], self.layout.depth(number));

        // A merge has brought in keys whose low tags have not been visited.
        let first = if depth < cursor.depth { 1 } else { cursor.tag.max(1) };
        let tags = count.saturating_mul(255).div_ceil(segment.len.max(1) as usize);
        let last = first.saturating_add((tags.clamp(1, 255) - 1) as u8);
        for bucket in &segment.buckets {
            bucket.with_tags_within(first, last).for_each(|lane| visit(bucket.handles[lane]));
        }

        match last.checked_add(1) {
            Some(tag) => Cursor { segment_bits: number, depth, tag }.pack(),
            None => self.layout.after(number) as u64,
        }
    }
}
