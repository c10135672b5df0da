//! Scores and integers in as few bytes as they need.
//!
//! | First byte | Score |
//! | --- | --- |
//! | `0x00..=0xbf` | That whole number |
//! | `0xc0..=0xdf` | A whole number below 8192, whose low byte follows |
//! | `0xe0..=0xfe` | A signed integer over a power of ten. Three bits give its width, and two the power |
//! | `0xff` | The double in the eight bytes that follow |

const MEDIUM: u8 = 0xc0;
const DECIMAL: u8 = 0xe0;
const DOUBLE: u8 = 0xff;

const SCALES: [f64; 4] = [1.0, 10.0, 100.0, 1000.0];

/// Every integer up to this is a double, and fits seven bytes.
const MAX_EXACT: u64 = 1 << 53;

/// An encoded number.
#[derive(Debug, Clone, Copy)]
pub(super) struct Number {
    bytes: [u8; 9],
    len: u8,
}

impl Number {
    #[inline]
    pub(super) fn score(score: f64) -> Self {
        match as_decimal(score) {
            Some((whole @ 0..0xc0, 0)) => Self::of(whole as u8, 0, 0),
            Some((whole @ 0..0x2000, 0)) => Self::of(MEDIUM + (whole >> 8) as u8, whole, 1),
            Some((digits, places)) => {
                Self::of(DECIMAL + places * 8 + width(digits) - 1, digits, width(digits))
            }
            None => Self::of(DOUBLE, score.to_bits().cast_signed(), 8),
        }
    }

    /// An integer that does not record its own length.
    #[inline]
    pub(super) fn integer(value: i64) -> Self {
        Self::of(value as u8, value >> 8, width(value) - 1)
    }

    #[inline]
    fn of(first: u8, rest: i64, rest_bytes: u8) -> Self {
        let mut bytes = [first; 9];
        bytes[1..].copy_from_slice(&rest.to_le_bytes());
        Self { bytes, len: 1 + rest_bytes }
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

/// The digits of a score that has no more than three decimal places, and how many it has.
#[inline]
fn as_decimal(score: f64) -> Option<(i64, u8)> {
    let scaled = |scale: f64| {
        let digits = (score * scale + 0.5_f64.copysign(score)) as i64;
        // Bits are compared so as to leave out minus zero.
        let is_exact = (digits as f64 / scale).to_bits() == score.to_bits();
        (is_exact && digits.unsigned_abs() <= MAX_EXACT).then_some(digits)
    };
    if let Some(whole) = scaled(1.0) {
        return Some((whole, 0));
    }
    let (mut digits, mut places) = (scaled(1000.0)?, 3);
    while places > 0 && digits % 10 == 0 {
        (digits, places) = (digits / 10, places - 1);
    }
    Some((digits, places))
}

#[inline]
fn width(value: i64) -> u8 {
    (64 - (value ^ value >> 63).leading_zeros() as u8) / 8 + 1
}

/// The signed integer in the first `width` of `bytes`.
#[inline]
pub(super) fn read_integer(bytes: &[u8], width: usize) -> i64 {
    let word = match bytes.first_chunk() {
        Some(word) => i64::from_le_bytes(*word),
        None => bytes.iter().rfold(0, |word, &byte| word << 8 | i64::from(byte)),
    };
    let spare_bits = 64 - 8 * width;
    word << spare_bits >> spare_bits
}

/// The score that `bytes` begins with.
#[inline(always)]
pub(super) fn read_score(bytes: &[u8]) -> f64 {
    match bytes[0] {
        first @ ..MEDIUM => first.into(),
        first @ MEDIUM..DECIMAL => u16::from_be_bytes([first - MEDIUM, bytes[1]]).into(),
        DOUBLE => f64::from_bits(read_integer(&bytes[1..], 8).cast_unsigned()),
        first => {
            let digits = read_integer(&bytes[1..], score_bytes(first) - 1) as f64;
            let places = usize::from(first - DECIMAL) / 8;
            if places == 0 { digits } else { digits / SCALES[places] }
        }
    }
}

/// The length of the score that begins with `first`.
#[inline]
pub(super) fn score_bytes(first: u8) -> usize {
    if first < DECIMAL { 1 + usize::from(first >= MEDIUM) } else { 2 + usize::from(first % 8) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn plain_scores_are_short() {
        for (score, len) in [(7.0, 1), (8191.0, 2), (-1.5, 2), (19.99, 3), (1.8e12, 7), (-0.0, 9)] {
            assert_eq!(Number::score(score).bytes().len(), len, "{score}");
        }
    }

    proptest! {
        #[test]
        fn numbers_read_back(bits: i64, shift in 0..64_u32, places in 0..5_i32) {
            let integer = bits >> shift;
            let number = Number::integer(integer);
            prop_assert_eq!(read_integer(number.bytes(), number.bytes().len()), integer);
            for score in [integer as f64 / 10_f64.powi(places), f64::from_bits(bits as u64)] {
                let number = Number::score(score);
                prop_assert_eq!(read_score(number.bytes()).to_bits(), score.to_bits());
                prop_assert_eq!(score_bytes(number.bytes()[0]), number.bytes().len());
            }
        }
    }
}
