//! Integers of any width up to 64 bits, at any bit of a string, highest bit first.

use std::ops::RangeInclusive;

/// What becomes of a number that its field cannot hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Field {
    pub(crate) offset_bits: u64,
    /// From 1 to 64, or to 63 if it is unsigned, so that every value is an `i64`.
    pub(crate) width_bits: u32,
    pub(crate) is_signed: bool,
}

impl Field {
    /// How long a string must be to hold it.
    pub(crate) fn end_bytes(self) -> usize {
        (self.offset_bits + u64::from(self.width_bits)).div_ceil(8) as usize
    }

    pub(crate) fn read(self, bytes: &[u8]) -> i64 {
        self.wrap((self.window(bytes) >> self.shift()) as i64)
    }

    /// The string must reach [`end_bytes`](Self::end_bytes).
    pub(crate) fn write(self, bytes: &mut [u8], value: i64) {
        let mask = ((1 << self.width_bits) - 1) << self.shift();
        let window = self.window(bytes) & !mask | (value as u128) << self.shift() & mask;
        let own = &mut bytes[self.start_bytes()..self.end_bytes()];
        own.iter_mut().zip(window.to_be_bytes()).for_each(|(byte, new)| *byte = new);
    }

    /// What the field would hold if it were given `value`.
    pub(crate) fn fit(self, value: i128, overflow: Overflow) -> Option<i64> {
        let range = self.range();
        match overflow {
            Overflow::Wrap => Some(self.wrap(value as i64)),
            Overflow::Saturate => Some(value.clamp(*range.start(), *range.end()) as i64),
            Overflow::Fail => range.contains(&value).then_some(value as i64),
        }
    }

    fn range(self) -> RangeInclusive<i128> {
        let count = 1 << self.width_bits;
        if self.is_signed { -count / 2..=count / 2 - 1 } else { 0..=count - 1 }
    }

    /// The number that the lowest bits of `value` stand for.
    fn wrap(self, value: i64) -> i64 {
        let spare_bits = i64::BITS - self.width_bits;
        let raised = value << spare_bits;
        if self.is_signed {
            raised >> spare_bits
        } else {
            (raised.cast_unsigned() >> spare_bits).cast_signed()
        }
    }

    fn start_bytes(self) -> usize {
        (self.offset_bits / 8) as usize
    }

    /// Sixteen bytes, from the one in which the field starts.
    fn window(self, bytes: &[u8]) -> u128 {
        let rest = bytes.get(self.start_bytes()..).unwrap_or_default();
        u128::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 16];
            padded[..rest.len()].copy_from_slice(rest);
            padded
        }))
    }

    /// How many bits of its window follow the field.
    fn shift(self) -> u32 {
        u128::BITS - (self.offset_bits % 8) as u32 - self.width_bits
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bits::locate;

    #[test]
    fn a_write_changes_its_own_bits_and_no_others() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let is_signed = rng.bool();
            let width_bits = rng.u32(1..=63 + u32::from(is_signed));
            let field = Field { offset_bits: rng.u64(..40), width_bits, is_signed };
            let value = field.fit(rng.i64(..).into(), Overflow::Wrap).unwrap();
            let mut bytes = vec![0; field.end_bytes() + rng.usize(..20)];
            rng.fill(&mut bytes);

            let mut expected = bytes.clone();
            for (bit, weight) in (field.offset_bits..).zip((0..width_bits).rev()) {
                let (at, mask) = locate(bit);
                expected[at] = expected[at] & !mask | (mask * (value >> weight & 1) as u8);
            }
            field.write(&mut bytes, value);
            assert_eq!(bytes, expected, "{field:?}");
            assert_eq!(field.read(&bytes), value, "{field:?}");
        }
    }
}
