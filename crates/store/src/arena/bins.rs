//! The first hole of each size, and a bitmap that finds the smallest size with one.

use super::Handle;

const BINS: usize = 256;

/// Below this, each size has a bin of its own. Above it, each doubling has sixteen.
const EXACT_BYTES: usize = 256;

pub(super) struct Bins {
    first: [Handle; BINS],
    occupied: [u64; BINS / 64],
}

impl Default for Bins {
    fn default() -> Self {
        Self { first: [Handle::NONE; BINS], occupied: [0; BINS / 64] }
    }
}

impl Bins {
    /// The bin for holes of `size` bytes.
    #[inline]
    pub(super) fn of(size: usize) -> usize {
        if size < EXACT_BYTES {
            return size / 2;
        }
        let doubling = (size.ilog2() - EXACT_BYTES.ilog2()) as usize;
        EXACT_BYTES / 2 + doubling * 16 + (size >> (size.ilog2() - 4)) % 16
    }

    #[inline]
    pub(super) fn first(&self, bin: usize) -> Handle {
        self.first[bin]
    }

    #[inline]
    pub(super) fn set_first(&mut self, bin: usize, hole: Handle) {
        self.first[bin] = hole;
        let word = &mut self.occupied[bin / 64];
        *word = *word & !(1 << (bin % 64)) | u64::from(hole != Handle::NONE) << (bin % 64);
    }

    /// The first hole of the lowest bin above `bin` that has any.
    #[inline]
    pub(super) fn first_above(&self, bin: usize) -> Option<Handle> {
        let mut wanted = !1 << (bin % 64);
        for word in bin / 64..self.occupied.len() {
            let found = self.occupied[word] & wanted;
            if found != 0 {
                return Some(self.first[word * 64 + found.trailing_zeros() as usize]);
            }
            wanted = !0;
        }
        None
    }
}
