//! Bloom filters that scale: a stack of layers, of which only the newest takes items.
//!
//! Invariant: the layers' error rates add up to less than the one that was asked for. Layer `n`,
//! counting from 1, gets `1 / (n (n + 1))` of it. Those shares sum to 1 and shrink slowly, so the
//! thousandth layer needs only 19 more hashes than the first.
//!
//! Filters are saved, so which bits an item sets must never change.

mod dump;
mod layer;
#[cfg(test)]
mod tests;

use std::num::NonZeroU16;

pub use self::dump::{BadDump, Header};
use self::layer::{Layer, Shape};
use super::{Collection, Type};
use crate::heap::allocation_bytes;

/// Below this, the uneven loads of a layer's blocks would outgrow the margin left for them.
pub const MIN_ERROR_RATE: f64 = 1e-18;

/// A lookup may visit every layer.
const MAX_LAYERS: usize = 1024;
const MAX_BYTES: usize = 8 << 30;

/// How many of the newest layers are prefetched. When layers double, these hold nearly all bits.
const PREFETCHED_LAYERS: usize = 6;

/// An item, as its XXH3 hash of 128 bits.
#[derive(Debug, Clone, Copy, Default)]
pub struct Item(u128);

impl Item {
    #[inline]
    pub fn of(bytes: &[u8]) -> Self {
        Self(twox_hash::XxHash3_128::oneshot(bytes))
    }
}

/// What a filter is asked to be.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Spec {
    /// From [`MIN_ERROR_RATE`] up to, but not including, 1.
    pub error_rate: f64,
    /// Of the first layer. At least 1.
    pub capacity: u64,
    /// How many times more each layer holds than the last, unless there is to be only one.
    pub expansion: Option<NonZeroU16>,
}

/// Why a filter cannot have another layer, or its first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoRoom {
    NotScaling,
    /// It would pass the limits of any filter.
    TooLarge,
    /// The caller does not allow the memory.
    Refused,
}

#[derive(Debug, Clone, Default)]
pub struct Bloom {
    spec: Spec,
    /// Oldest first.
    layers: Vec<Layer>,
    layer_bytes: usize,
}

impl Bloom {
    /// An empty filter, if `fits` allows its size in bytes.
    pub fn new(spec: Spec, fits: impl Fn(usize) -> bool) -> Result<Self, NoRoom> {
        let mut bloom = Self { spec, ..Self::default() };
        bloom.grow(fits)?;
        Ok(bloom)
    }

    pub fn spec(&self) -> Spec {
        self.spec
    }

    pub fn layer_count(&self) -> usize {
        self.layers.len()
    }

    /// How many items it can hold before it needs another layer.
    pub fn capacity(&self) -> u64 {
        self.layers.iter().map(|layer| layer.shape.capacity).sum()
    }

    /// How many items were taken as new.
    pub fn item_count(&self) -> u64 {
        self.layers.iter().map(|layer| layer.item_count).sum()
    }

    /// Starts loading the bits that settle most lookups, so that the misses of several layers, or
    /// of several items, overlap.
    #[inline]
    pub fn prefetch(&self, item: Item) {
        self.layers.iter().rev().take(PREFETCHED_LAYERS).for_each(|layer| layer.prefetch(item));
    }

    #[inline]
    pub fn contains(&self, item: Item) -> bool {
        self.layers.iter().rev().any(|layer| layer.contains(item))
    }

    /// Adds an item unless it seems to be there, and says whether it did. If that takes another
    /// layer, `fits` is asked about the size in bytes that the filter would have.
    #[inline]
    pub fn insert(&mut self, item: Item, fits: impl Fn(usize) -> bool) -> Result<bool, NoRoom> {
        if self.contains(item) {
            return Ok(false);
        }
        if self.layers.last().is_none_or(Layer::is_full) {
            self.grow(fits)?;
        }
        self.layers.last_mut().expect("a layer has room").insert(item);
        Ok(true)
    }

    #[cold]
    fn grow(&mut self, fits: impl Fn(usize) -> bool) -> Result<(), NoRoom> {
        let Spec { error_rate, capacity, expansion } = self.spec;
        let capacity = match (self.layers.last(), expansion) {
            (None, _) => capacity,
            (Some(last), Some(times)) => last.shape.capacity.saturating_mul(times.get().into()),
            (Some(_), None) => return Err(NoRoom::NotScaling),
        };
        let number = self.layers.len() + 1;
        let shares = if expansion.is_some() { number * (number + 1) } else { 1 };
        let shape = Shape::holding(capacity, error_rate / shares as f64).ok_or(NoRoom::TooLarge)?;

        let bytes = self.layer_bytes + shape.heap_bytes();
        if number > MAX_LAYERS || bytes > MAX_BYTES {
            return Err(NoRoom::TooLarge);
        }
        if !fits(bytes) {
            return Err(NoRoom::Refused);
        }
        self.push(shape, 0);
        Ok(())
    }

    fn push(&mut self, shape: Shape, item_count: u64) {
        self.layer_bytes += shape.heap_bytes();
        self.layers.reserve_exact(1);
        self.layers.push(Layer::new(self.layers.len(), shape, item_count));
    }
}

impl Collection for Bloom {
    fn type_tag() -> Type {
        Type::Bloom
    }

    /// No filter is packed, so this is the lack of one.
    fn from_packed(_: &[u8]) -> Self {
        Self::default()
    }

    /// Blocks count from the start, though they are allocated when first written to. Otherwise a
    /// few items could take a server far past its limit.
    fn heap_bytes(&self) -> usize {
        allocation_bytes(size_of::<Self>())
            + allocation_bytes(self.layers.capacity() * size_of::<Layer>())
            + self.layer_bytes
    }

    fn is_spent(&self) -> bool {
        self.layers.is_empty()
    }

    fn discard(&mut self, bytes: usize) {
        let target_bytes = self.layer_bytes.saturating_sub(bytes);
        while self.layer_bytes > target_bytes
            && let Some(layer) = self.layers.last_mut()
        {
            self.layer_bytes -= layer.shape.heap_bytes();
            if layer.discard_block() {
                self.layer_bytes += layer.shape.heap_bytes();
            } else {
                self.layers.pop();
            }
        }
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }
}
