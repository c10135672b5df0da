//! Linear hashing: a list of parts that grows by splitting one at a time, in a fixed order.

/// How hashes are dealt among some number of parts.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Linear {
    parts: usize,
    /// Covers the highest part's number.
    mask: usize,
}

impl Linear {
    pub(crate) fn new(parts: usize) -> Self {
        Self { parts, mask: parts.next_power_of_two() - 1 }
    }

    #[inline]
    pub(crate) fn part_of(self, hash: usize) -> usize {
        let part = hash & self.mask;
        if part < self.parts { part } else { part & (self.mask >> 1) }
    }

    /// The part that any but the first was split from, and merges back into.
    pub(crate) fn twin(part: usize) -> usize {
        part - (1 << part.ilog2())
    }

    /// How many bits of a hash choose this part.
    pub(crate) fn depth(self, part: usize) -> u32 {
        let top_bit = self.mask ^ (self.mask >> 1);
        self.mask.count_ones() - u32::from(part | top_bit >= self.parts)
    }

    /// The part to visit after this one in a scan, or 0 after the last.
    ///
    /// The order is that of the numbers with their bits reversed. The two halves of a split are
    /// neighbours in it, so nothing ever moves from ahead of a scan to behind it.
    pub(crate) fn after(self, part: usize) -> usize {
        (part | !0 << self.depth(part)).reverse_bits().wrapping_add(1).reverse_bits()
    }
}
