//! Spiral storage: like linear hashing, but the chunk that is split next is always the fullest.
//!
//! Under linear hashing all chunks pass through each size together, and leave that size's slabs in
//! the allocator nearly empty behind them. Here the spread of sizes is the same at every length.
//!
//! A hash becomes a *point* from 1 to 2, twice as likely near 1 as near 2. Its leading bits name a
//! node of a binary tree, in which node `n` splits into `2n` and `2n + 1`. With `n` chunks, the
//! leaves are the nodes from `n` to `2n - 1`. A left child keeps its parent's chunk.

/// A point is held as the bits after its binary point.
pub(super) type Point = u32;

#[inline]
pub(super) fn point_of(hash: u32) -> Point {
    // For `h` from 0 to 1, `h (2 + h) / 3` is near enough to `2^h - 1`.
    let hash = u64::from(hash);
    ((2 * hash + ((hash * hash) >> Point::BITS)) / 3) as Point
}

/// Which of `chunks` holds a point.
#[inline]
pub(super) fn chunk_at(point: Point, chunks: usize) -> usize {
    chunk_of_node(leaf_at(point, chunks).0 as usize)
}

/// The first point of the next chunk, or 0 after the last. No split or merge moves a point, so a
/// scan in this order misses nothing.
pub(super) fn after(point: Point, chunks: usize) -> Point {
    let (node, shift) = leaf_at(point, chunks);
    ((node + 1) << shift) as Point
}

/// The chunk that any but the first was split from, and merges back into.
pub(in crate::types) fn twin(chunk: usize) -> usize {
    chunk_of_node(chunk)
}

/// About what share of all hashes a chunk holds.
pub(super) fn share(chunk: usize, chunks: usize) -> f64 {
    let mut node = 2 * chunk + 1;
    while node < chunks {
        node *= 2;
    }
    (1.0 + 1.0 / node as f64).log2()
}

/// The node, and how many bits of a point do not count towards it.
#[inline]
fn leaf_at(point: Point, chunks: usize) -> (u64, u32) {
    let (whole, shift) = (1 << Point::BITS | u64::from(point), Point::BITS - chunks.ilog2());
    let shift = shift - u32::from(whole >> shift < chunks as u64);
    (whole >> shift, shift)
}

/// The right child of node `n` is given chunk `n`.
#[inline]
fn chunk_of_node(node: usize) -> usize {
    node >> (node.trailing_zeros() + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_chunk_is_much_over_twice_as_full_as_another() {
        for chunks in [1, 2, 3, 64, 100, 127] {
            let mut loads = vec![0; chunks];
            for hash in (0..=u32::MAX).step_by(1 << 16) {
                loads[chunk_at(point_of(hash), chunks)] += 1;
            }
            let (least, most) = (loads.iter().min().unwrap(), loads.iter().max().unwrap());
            assert!(most * 10 < least * 21, "{chunks}: {least} to {most}");
        }
    }
}
