//! A filter as a header and runs of blocks, which are numbered through all its layers.
//!
//! Invariant: whatever bytes are loaded, the result is a filter within the usual limits.
//!
//! The header is in little-endian order. It spells out each layer's shape, so that loading does
//! not depend on how a machine rounds logarithms.
//!
//! | Part | Fields, with their bytes |
//! | --- | --- |
//! | Once | `LVBF` 4, version 1, error rate 8, expansion or zero 2 |
//! | For each layer | capacity 8, blocks 4, bits in a slice 2, slices 1, items 8 |

use std::num::NonZeroU16;

use triomphe::Arc;

use super::layer::Shape;
use super::{Bloom, MAX_BYTES, MAX_LAYERS, MIN_ERROR_RATE, Spec};

const MAGIC_AND_VERSION: [u8; 5] = *b"LVBF\x01";

/// About a megabyte.
const MAX_RUN_BLOCKS: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BadDump;

/// A header that has been checked, and for which nothing large has been allocated yet.
#[derive(Debug)]
pub struct Header {
    spec: Spec,
    /// With the number of items in each.
    layers: Vec<(Shape, u64)>,
}

impl Header {
    pub fn parse(mut bytes: &[u8]) -> Result<Self, BadDump> {
        let input = &mut bytes;
        require(take(input)? == MAGIC_AND_VERSION)?;
        let error_rate = f64::from_le_bytes(take(input)?);
        require((MIN_ERROR_RATE..1.0).contains(&error_rate))?;
        let expansion = NonZeroU16::new(u16::from_le_bytes(take(input)?));

        let max_layers = if expansion.is_some() { MAX_LAYERS } else { 1 };
        let mut layers = Vec::new();
        while !input.is_empty() {
            let shape = Shape {
                capacity: u64::from_le_bytes(take(input)?),
                blocks: u32::from_le_bytes(take(input)?),
                slice_bits: u16::from_le_bytes(take(input)?),
                slices: u8::from_le_bytes(take(input)?),
            };
            let item_count = u64::from_le_bytes(take(input)?);
            require(shape.is_valid() && item_count <= shape.capacity && layers.len() < max_layers)?;
            layers.push((shape, item_count));
        }

        let capacity = layers.first().ok_or(BadDump)?.0.capacity;
        let header = Self { spec: Spec { error_rate, capacity, expansion }, layers };
        require(header.filter_bytes() <= MAX_BYTES)?;
        Ok(header)
    }

    /// The memory that its filter needs.
    pub fn filter_bytes(&self) -> usize {
        self.layers.iter().map(|(shape, _)| shape.heap_bytes()).sum()
    }

    /// The length of all its runs together.
    pub fn run_bytes(&self) -> usize {
        self.layers.iter().map(|(shape, _)| shape.blocks as usize * shape.block_bytes()).sum()
    }

    /// Its filter, with no bit set.
    pub fn into_filter(self) -> Bloom {
        let mut bloom = Bloom { spec: self.spec, ..Bloom::default() };
        self.layers.into_iter().for_each(|(shape, item_count)| bloom.push(shape, item_count));
        bloom
    }
}

fn take<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], BadDump> {
    let (taken, rest) = input.split_first_chunk().ok_or(BadDump)?;
    *input = rest;
    Ok(*taken)
}

fn require(condition: bool) -> Result<(), BadDump> {
    condition.then_some(()).ok_or(BadDump)
}

impl Bloom {
    pub fn dump_header(&self) -> Vec<u8> {
        let mut bytes = MAGIC_AND_VERSION.to_vec();
        bytes.extend(self.spec.error_rate.to_le_bytes());
        bytes.extend(self.spec.expansion.map_or(0, NonZeroU16::get).to_le_bytes());
        for layer in &self.layers {
            bytes.extend(layer.shape.capacity.to_le_bytes());
            bytes.extend(layer.shape.blocks.to_le_bytes());
            bytes.extend(layer.shape.slice_bits.to_le_bytes());
            bytes.extend(layer.shape.slices.to_le_bytes());
            bytes.extend(layer.item_count.to_le_bytes());
        }
        bytes
    }

    /// The run that starts at block `start`, if there is one, after the number at which it ends.
    pub fn dump_run(&self, start: usize) -> Option<(usize, Vec<u8>)> {
        let (layer, first) = self.locate(start)?;
        let (layer, block_bytes) = (&self.layers[layer], self.layers[layer].shape.block_bytes());
        let count = MAX_RUN_BLOCKS.min(layer.blocks.len() - first);
        let mut run = vec![0; count * block_bytes];
        for (bytes, position) in run.chunks_exact_mut(block_bytes).zip(first..) {
            if let Some(block) = &layer.blocks[position] {
                bytes.copy_from_slice(block);
            }
        }
        Some((start + count, run))
    }

    /// As [`dump_run`](Self::dump_run), and lets go of those blocks, which become zeroes.
    pub fn take_run(&mut self, start: usize) -> Option<(usize, Vec<u8>)> {
        let ((layer, first), (end, run)) = self.locate(start).zip(self.dump_run(start))?;
        (first..first + end - start).for_each(|at| self.layers[layer].blocks[at] = None);
        Some((end, run))
    }

    /// Puts back what [`dump_run`](Self::dump_run) gave. A failure changes nothing.
    pub fn load_run(&mut self, end: usize, run: &[u8]) -> Result<(), BadDump> {
        let (layer, last) = end.checked_sub(1).and_then(|it| self.locate(it)).ok_or(BadDump)?;
        let layer = &mut self.layers[layer];
        let loaded = run.chunks_exact(layer.shape.block_bytes());
        require(loaded.remainder().is_empty() && (1..=last + 1).contains(&loaded.len()))?;
        for (position, bytes) in (last + 1 - loaded.len()..).zip(loaded) {
            layer.blocks[position] = Some(Arc::from(bytes));
        }
        Ok(())
    }

    /// The layer that has a block, and the block's position there.
    fn locate(&self, mut block: usize) -> Option<(usize, usize)> {
        for (position, layer) in self.layers.iter().enumerate() {
            match block.checked_sub(layer.blocks.len()) {
                Some(beyond) => block = beyond,
                None => return Some((position, block)),
            }
        }
        None
    }
}
