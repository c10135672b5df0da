//! The free space within pages.
//!
//! A hole begins and ends with its size, as a `u16` with the `HOLE` bit set. If it has room, it
//! is linked into the list for its size by two handles that follow the first of those.
//!
//! Invariant: no two holes touch, and a block has `AFTER_HOLE` set exactly when one precedes it.

use super::bins::Bins;
use super::{AFTER_HOLE, Arena, HOLE, Handle};

const NEXT_AT: usize = 2;
const PREVIOUS_AT: usize = 6;
const MIN_LISTED_BYTES: usize = 12;

/// The size of the hole that `bytes` begins with, unless it begins with a block or is empty.
#[inline]
pub(super) fn hole_size(bytes: &[u8]) -> Option<usize> {
    let marker = u16::from_le_bytes(*bytes.first_chunk()?);
    (marker & u16::from(HOLE) != 0).then_some(usize::from(marker & !u16::from(HOLE)))
}

impl Arena {
    /// Takes `size` bytes from the front of a hole that fits them closely.
    #[inline]
    pub(super) fn fill_hole(&mut self, size: usize) -> Option<Handle> {
        // A bin holds a range of sizes, but entries tend to repeat, so its first hole often fits.
        let bin = Bins::of(size);
        let hole = Some(self.bins.first(bin))
            .filter(|&hole| hole != Handle::NONE && hole_size(self.bytes(hole)) >= Some(size))
            .or_else(|| self.bins.first_above(bin))?;
        let whole = hole_size(self.bytes(hole)).expect("only holes are listed");
        self.unlist(hole, whole);
        if whole > size {
            self.mark_hole(hole.forward(size), whole - size);
        } else if let Some(next) = self.bytes_mut(hole).get_mut(size) {
            *next &= !AFTER_HOLE;
        }
        Some(hole)
    }

    /// Unlists the holes on either side of a block, and returns the extent of all three.
    #[inline]
    pub(super) fn absorb_neighbours(&mut self, block: Handle, size: usize) -> (Handle, usize) {
        let (mut start, mut extent) = (block, size);
        if let Some(after) = hole_size(&self.bytes(block)[size..]) {
            self.unlist(block.forward(size), after);
            extent += after;
        }
        if self.bytes(block)[0] & AFTER_HOLE != 0 {
            let before = hole_size(self.bytes(block.back(2))).expect("a hole ends with its size");
            start = block.back(before);
            self.unlist(start, before);
            extent += before;
        }
        (start, extent)
    }

    /// Turns space that touches no other hole into one.
    #[inline]
    pub(super) fn open_hole(&mut self, hole: Handle, size: usize) {
        self.mark_hole(hole, size);
        if let Some(next) = self.bytes_mut(hole).get_mut(size) {
            *next |= AFTER_HOLE;
        }
    }

    #[inline]
    fn mark_hole(&mut self, hole: Handle, size: usize) {
        let marker = (size as u16 | u16::from(HOLE)).to_le_bytes();
        let bytes = self.bytes_mut(hole);
        bytes[..2].copy_from_slice(&marker);
        bytes[size - 2..size].copy_from_slice(&marker);
        if size >= MIN_LISTED_BYTES {
            let bin = Bins::of(size);
            let next = self.bins.first(bin);
            self.set_link(hole, PREVIOUS_AT, Handle::NONE);
            self.set_link(hole, NEXT_AT, next);
            self.set_link(next, PREVIOUS_AT, hole);
            self.bins.set_first(bin, hole);
        }
    }

    #[inline]
    pub(super) fn unlist(&mut self, hole: Handle, size: usize) {
        if size < MIN_LISTED_BYTES {
            return;
        }
        let (previous, next) = (self.link(hole, PREVIOUS_AT), self.link(hole, NEXT_AT));
        self.set_link(next, PREVIOUS_AT, previous);
        self.set_link(previous, NEXT_AT, next);
        if previous == Handle::NONE {
            self.bins.set_first(Bins::of(size), next);
        }
    }

    #[inline]
    fn link(&self, hole: Handle, at: usize) -> Handle {
        let link = self.bytes(hole)[at..].first_chunk().expect("a listed hole has links");
        Handle::from_bits(u32::from_le_bytes(*link))
    }

    #[inline]
    fn set_link(&mut self, hole: Handle, at: usize, to: Handle) {
        if hole != Handle::NONE {
            self.bytes_mut(hole)[at..at + 4].copy_from_slice(&to.to_bits().to_le_bytes());
        }
    }
}
