//! Doubles as text, read and printed as Redis does.
//!
//! Invariant: what is printed reads back as the same double.

mod digits;

use std::ops::Deref;

use levee_protocol::{Reply, parse_i64};
use rustc_apfloat::{Float, Round, ieee};

use crate::error::{CommandError, Result};
use crate::long_double::with_exponent;

/// Whole numbers up to this size are printed in full.
const MAX_PLAIN_INTEGER: u64 = 1 << 62;

/// Reads decimal or hexadecimal notation, or infinity. NaN is refused, and so is a number too
/// large or too small to be represented.
#[inline]
pub(crate) fn parse(text: &[u8]) -> Option<f64> {
    match parse_i64(text) {
        Some(whole) => Some(whole as f64),
        None => nearest(text).filter(|&value| !is_lost(value, text)),
    }
}

/// [`parse`], with the usual error.
#[inline]
pub(crate) fn argument(text: &[u8]) -> Result<f64> {
    match parse(text) {
        Some(value) => Ok(value),
        None => Err(CommandError::NotAFloat),
    }
}

/// Reads what C's `strtod` would leave nothing of. So space may come first, the text ends at a NUL,
/// no text at all is zero, and a number out of range is infinity or zero.
#[inline]
pub(crate) fn parse_leniently(text: &[u8]) -> Option<f64> {
    parse(text).or_else(|| {
        let text = text.split(|&byte| byte == 0).next()?;
        let spaces = text.iter().take_while(|byte| matches!(byte, b' ' | b'\t'..=b'\r')).count();
        if text.is_empty() { Some(0.0) } else { nearest(&text[spaces..]) }
    })
}

/// [`parse_leniently`], but refusing what `strtod` reports as out of range.
#[inline]
pub(crate) fn parse_in_range(text: &[u8]) -> Option<f64> {
    parse_leniently(text)
        .filter(|&value| value.is_normal() || !value.is_subnormal() && !is_lost(value, text))
}

fn nearest(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text).ok()?;
    text.parse().ok().or_else(|| hexadecimal(text)).filter(|value: &f64| !value.is_nan())
}

#[cold]
fn hexadecimal(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text).to_ascii_lowercase();
    let spelled = with_exponent(&unsigned).filter(|spelled| spelled.starts_with("0x"))?;
    let parsed = ieee::Double::from_str_r(&spelled, Round::NearestTiesToEven).ok()?;
    let magnitude = f64::from_bits(parsed.value.to_bits() as u64);
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

/// Whether `value` is zero or infinite although its text is not.
fn is_lost(value: f64, text: &[u8]) -> bool {
    if value != 0.0 {
        return value.is_infinite() && text.iter().any(u8::is_ascii_digit);
    }
    let letters = || text.iter().map(u8::to_ascii_lowercase);
    let marker = if letters().any(|byte| byte == b'x') { b'p' } else { b'e' };
    letters().take_while(|&byte| byte != marker).any(|it| it != b'0' && it.is_ascii_hexdigit())
}

/// Replies with a double, which in RESP2 is a string.
#[inline]
pub(crate) fn write(value: f64, out: &mut Reply) {
    match as_integer(value) {
        Some(whole) => out.double(itoa::Buffer::new().format(whole)),
        None => out.double(Text::new(value)),
    }
}

#[inline]
fn as_integer(value: f64) -> Option<i64> {
    let whole = value as i64;
    // Bits are compared so as to leave out minus zero.
    let is_exact = (whole as f64).to_bits() == value.to_bits();
    (is_exact && whole.unsigned_abs() <= MAX_PLAIN_INTEGER).then_some(whole)
}

/// A double in print.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Text {
    bytes: [u8; 31],
    len: u8,
}

impl Text {
    pub(crate) fn new(value: f64) -> Self {
        let mut text = Self::default();
        if value.is_sign_negative() && !value.is_nan() {
            text.push("-");
        }
        match as_integer(value.abs()) {
            Some(whole) => text.push(itoa::Buffer::new().format(whole)),
            None if value.is_finite() => text.push_decimal(value.abs()),
            None => text.push(if value.is_nan() { "nan" } else { "inf" }),
        }
        text
    }

    /// As C's `%.17g` prints it.
    pub(crate) fn with_17_digits(value: f64) -> Self {
        if !value.is_finite() || value.fract() == 0.0 && value.abs() < 1e17 {
            return Self::new(value);
        }
        let scientific = format!("{value:.16e}");
        let (mantissa, exponent) = scientific.split_once('e').expect("it has an exponent");
        let exponent: i32 = exponent.parse().expect("an exponent is an integer");
        let mut text = Self::default();
        if (-4..17).contains(&exponent) {
            text.push(format!("{value:.*}", (16 - exponent) as usize).trim_end_matches('0'));
        } else {
            text.push(mantissa.trim_end_matches('0').trim_end_matches('.'));
            text.push(&format!("e{exponent:+03}"));
        }
        text
    }

    fn push_decimal(&mut self, value: f64) {
        const ZEROS: &str = "00000000";
        let (significand, scale) = digits::shortest(value);
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(significand);
        let whole_digits = digits.len() as i32 + scale;
        let exponent = whole_digits - 1;
        if (0..8).contains(&scale) {
            self.push(digits);
            self.push(&ZEROS[..scale as usize]);
        } else if scale >= 0 || scale < -6 && exponent.abs() > 3 {
            self.push_with_point(digits, 1);
            self.push(if exponent < 0 { "e" } else { "e+" });
            self.push(itoa::Buffer::new().format(exponent));
        } else if whole_digits > 0 {
            self.push_with_point(digits, whole_digits as usize);
        } else {
            self.push("0.");
            self.push(&ZEROS[..-whole_digits as usize]);
            self.push(digits);
        }
    }

    #[inline]
    fn push_with_point(&mut self, digits: &str, whole_digits: usize) {
        let (whole, fraction) = digits.split_at(whole_digits);
        self.push(whole);
        if !fraction.is_empty() {
            self.push(".");
            self.push(fraction);
        }
    }

    #[inline]
    fn push(&mut self, text: &str) {
        self.bytes[self.len.into()..][..text.len()].copy_from_slice(text.as_bytes());
        self.len += text.len() as u8;
    }
}

impl Deref for Text {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

impl AsRef<[u8]> for Text {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_print_as_in_redis() {
        for text in [
            "0",
            "-0",
            "-inf",
            "4611686018427387904",
            "9223372036854776000",
            "1e+19",
            "1.5e+300",
            "0.30000000000000004",
            "0.000001",
            "1e-7",
            "1234.1234567",
            "1.23451234567e+4",
            "-2.2250738585072014e-308",
            "5e-324",
            "99999999999999990000000",
        ] {
            assert_eq!(str::from_utf8(&Text::new(text.parse().unwrap())), Ok(text));
        }
    }

    #[test]
    fn what_is_printed_reads_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let values = std::iter::repeat_with(|| f64::from_bits(random.u64(..)));
        for value in values.filter(|value| !value.is_nan()).take(50_000) {
            assert_eq!(parse(&Text::new(value)), Some(value));
        }
    }

    #[test]
    fn only_lenient_parsing_takes_space_nothing_and_numbers_out_of_range() {
        for (text, strict, lenient) in [
            ("+.5E1", Some(5.0), Some(5.0)),
            ("-0X.8p-1", Some(-0.25), Some(-0.25)),
            ("0e999", Some(0.0), Some(0.0)),
            ("Infinity", Some(f64::INFINITY), Some(f64::INFINITY)),
            ("1e999", None, Some(f64::INFINITY)),
            ("0xep-9999", None, Some(0.0)),
            ("", None, Some(0.0)),
            (" 1\0x", None, Some(1.0)),
            (" ", None, None),
            ("1 ", None, None),
            ("nan", None, None),
        ] {
            let bytes = text.as_bytes();
            assert_eq!((parse(bytes), parse_leniently(bytes)), (strict, lenient), "{text:?}");
        }
    }
}
