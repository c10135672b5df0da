//! One Bloom filter of a fixed size.
//!
//! Invariant: all of an item's bits are in one block, one bit in each of the block's slices. So a
//! lookup touches about one page of memory, an insert copies at most one block, and the error rate
//! of a block is exactly the product of how full its slices are.

use std::ops::Range;
use std::{iter, ptr};

use triomphe::Arc;

use super::Item;
use crate::heap::allocation_bytes;
use crate::prefetch::Prefetch;
use crate::types::paged::Paged;

const COUNT_BYTES: usize = size_of::<usize>();
const MAX_BLOCK_BITS: usize = 8 * (4096 - COUNT_BYTES);
const MAX_CAPACITY: u64 = 1 << 40;

/// The slices that are tested first, which turn away 15 in 16 of the items that are not there.
const FIRST_SLICES: u8 = 4;

/// `None` stands for zeroes, so that a large layer is made in little time.
type Block = Option<Arc<[u8]>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape {
    pub(super) capacity: u64,
    pub(super) blocks: u32,
    pub(super) slice_bits: u16,
    pub(super) slices: u8,
}

impl Shape {
    /// A shape that is within `error_rate` when it is full, unless that would be far too large.
    pub(super) fn holding(capacity: u64, error_rate: f64) -> Option<Self> {
        let slices = (-error_rate.log2()).round().max(1.0);
        // How many items may fall on a slice, for each of its bits, before it is too full.
        let load = -(-error_rate.powf(slices.recip())).ln_1p();
        // An item that seems to be there is not counted, so more than the capacity fall on it.
        let items = capacity as f64 * -(-error_rate).ln_1p() / error_rate;

        // Room for two standard deviations more covers both an unlucky block among many, and an
        // unlucky filter of one block.
        let slice_bits_for = |items: f64| ((items + 2.0 * items.sqrt()) / load).ceil() + 1.0;
        let max_slice_bits = (MAX_BLOCK_BITS as f64 / slices).floor();
        let max_block_items = (((max_slice_bits - 2.0) * load + 1.0).sqrt() - 1.0).powi(2);
        let blocks = (items / max_block_items).ceil();

        let shape = Self {
            capacity,
            blocks: u32::try_from(blocks as u64).ok()?,
            slice_bits: slice_bits_for(items / blocks) as u16,
            slices: slices as u8,
        };
        shape.is_valid().then_some(shape)
    }

    pub(super) fn is_valid(self) -> bool {
        // Millions of tiny blocks would need a table that takes seconds to make.
        let min_block_bytes = if self.blocks > 1 { MAX_BLOCK_BITS / 32 } else { 1 };
        (1..=MAX_CAPACITY).contains(&self.capacity)
            && self.blocks > 0
            && (min_block_bytes..=MAX_BLOCK_BITS / 8).contains(&self.block_bytes())
    }

    #[inline]
    pub(super) fn block_bytes(self) -> usize {
        (usize::from(self.slices) * usize::from(self.slice_bits)).div_ceil(8)
    }

    pub(super) fn heap_bytes(self) -> usize {
        let blocks = self.blocks as usize;
        allocation_bytes(blocks * size_of::<Block>())
            + blocks * allocation_bytes(COUNT_BYTES + self.block_bytes())
    }
}

#[derive(Debug, Clone)]
pub(super) struct Layer {
    pub(super) shape: Shape,
    pub(super) item_count: u64,
    /// The first of the draws that are this layer's own, so that layers err independently.
    first_draw: u64,
    pub(super) blocks: Paged<Block>,
}

impl Layer {
    pub(super) fn new(position: usize, shape: Shape, item_count: u64) -> Self {
        let blocks = iter::repeat_n(None, shape.blocks as usize).collect();
        Self { shape, item_count, first_draw: (position as u64) << 8, blocks }
    }

    pub(super) fn is_full(&self) -> bool {
        self.item_count >= self.shape.capacity
    }

    #[inline]
    pub(super) fn prefetch(&self, item: Item) {
        // A layer of one block is soon in the cache, if it is used enough to matter.
        if self.blocks.len() > 1
            && let Some(block) = &self.blocks[self.block_of(item)]
        {
            let bits = self.bits_of(item, 0..FIRST_SLICES.min(self.shape.slices));
            for byte in bits.map(|bit| ptr::from_ref(&block[bit / 8])) {
                Prefetch::of(byte, byte).start();
            }
        }
    }

    #[inline]
    pub(super) fn contains(&self, item: Item) -> bool {
        let Some(block) = &self.blocks[self.block_of(item)] else { return false };
        // With no branch between the loads, their cache misses overlap.
        let are_set = |slices| {
            self.bits_of(item, slices).fold(1, |all, bit| all & block[bit / 8] >> (bit % 8)) == 1
        };
        let first = FIRST_SLICES.min(self.shape.slices);
        are_set(0..first) && are_set(first..self.shape.slices)
    }

    #[inline]
    pub(super) fn insert(&mut self, item: Item) {
        let (position, bits) = (self.block_of(item), self.bits_of(item, 0..self.shape.slices));
        let block = self.blocks[position]
            .get_or_insert_with(|| iter::repeat_n(0, self.shape.block_bytes()).collect());
        if !block.is_unique() {
            *block = Arc::from(&block[..]);
        }
        let bytes = Arc::get_mut(block).expect("it has just been made unique");
        bits.for_each(|bit| bytes[bit / 8] |= 1 << (bit % 8));
        self.item_count += 1;
    }

    /// Frees the last block, and says whether any is left.
    pub(super) fn discard_block(&mut self) -> bool {
        self.blocks.pop();
        self.shape.blocks -= 1;
        !self.blocks.is_empty()
    }

    #[inline]
    fn block_of(&self, item: Item) -> usize {
        draw(item, self.first_draw, self.shape.blocks.into())
    }

    /// The item's bit in each of some slices, counted from the start of its block.
    #[inline]
    fn bits_of(&self, item: Item, slices: Range<u8>) -> impl Iterator<Item = usize> + use<> {
        let (first_draw, slice_bits) = (self.first_draw, self.shape.slice_bits);
        slices.map(move |slice| {
            let start = usize::from(slice) * usize::from(slice_bits);
            start + draw(item, first_draw + 1 + u64::from(slice), slice_bits.into())
        })
    }
}

/// One of an item's endless sequence of numbers, scaled to lie below `bound`.
///
/// Each goes through SplitMix64's finaliser. Plain double hashing would leave a small slice with
/// so few patterns that items would share them far more often than a low error rate allows.
#[inline]
fn draw(Item(hash): Item, number: u64, bound: u64) -> usize {
    let (start, stride) = (hash as u64, (hash >> 64) as u64 | 1);
    let mut mixed = start.wrapping_add(stride.wrapping_mul(number));
    mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((u128::from(mixed) * u128::from(bound)) >> 64) as usize
}
