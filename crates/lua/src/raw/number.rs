//! Numbers to and from text, which Lua 5.1 leaves to C: `%.14g` one way, and `strtod` the other.

use std::ffi::{CString, c_char, c_int, c_long, c_longlong};
use std::ops::Deref;
use std::ptr;

unsafe extern "C" {
    fn snprintf(buffer: *mut c_char, size: usize, format: *const c_char, ...) -> c_int;
    fn strtod(text: *const c_char, end: *mut *mut c_char) -> f64;
    pub(crate) safe fn clock() -> c_long;
    pub(crate) safe fn frexp(number: f64, exponent: &mut c_int) -> f64;
    pub(crate) safe fn ldexp(number: f64, exponent: c_int) -> f64;
}

/// The text that `tostring` gives a number.
pub struct NumberText {
    bytes: [u8; 24],
    len: usize,
}

impl NumberText {
    pub fn new(number: f64) -> Self {
        let mut bytes = [0; 24];
        let whole = number as i64;
        // Comparing bits leaves negative zero to C.
        let len = if (whole as f64).to_bits() == number.to_bits() && number.abs() < 1e14 {
            let mut buffer = itoa::Buffer::new();
            let digits = buffer.format(whole).as_bytes();
            bytes[..digits.len()].copy_from_slice(digits);
            digits.len()
        } else if let Some(len) = write_short_decimal(&mut bytes, number) {
            len
        } else {
            // SAFETY: the format takes one double, and no more than the buffer's size is written.
            unsafe {
                snprintf(bytes.as_mut_ptr().cast(), bytes.len(), c"%.14g".as_ptr(), number) as usize
            }
        };
        Self { bytes, len }
    }
}

/// Writes a fraction of up to six decimals, such as a price, many times faster than C does.
fn write_short_decimal(bytes: &mut [u8; 24], number: f64) -> Option<usize> {
    const MILLION: u64 = 1_000_000;
    let size = number.abs();
    let millionths = (size * MILLION as f64 + 0.5) as u64;
    // In this range there is no exponent, and six decimals make at most 14 digits.
    if !(1e-4..1e8).contains(&size) || millionths as f64 / MILLION as f64 != size {
        return None;
    }
    let (mut whole, mut fraction) = (itoa::Buffer::new(), itoa::Buffer::new());
    let sign = if number < 0.0 { "-" } else { "" };
    let decimals = fraction.format(MILLION + millionths % MILLION)[1..].trim_end_matches('0');
    let mut len = 0;
    for part in [sign, whole.format(millionths / MILLION), ".", decimals] {
        bytes[len..][..part.len()].copy_from_slice(part.as_bytes());
        len += part.len();
    }
    Some(len)
}

impl Deref for NumberText {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// Most numbers are counts or times, which are exact and need no help from C.
#[inline]
pub(super) fn parse_digits(text: &[u8]) -> Option<f64> {
    let is_plain = (1..=15).contains(&text.len()) && text.iter().all(u8::is_ascii_digit);
    is_plain.then(|| text.iter().fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0')) as f64)
}

/// The number that all of `text` spells.
pub(crate) fn parse_number(text: &[u8]) -> Option<f64> {
    if let Some(number) = parse_digits(text) {
        return Some(number);
    }
    let (terminated, mut end) = (CString::new(text).ok()?, ptr::null_mut());
    // SAFETY: the text is terminated.
    let number = unsafe { strtod(terminated.as_ptr(), &mut end) };
    (!text.is_empty() && end.addr() - terminated.as_ptr().addr() == text.len()).then_some(number)
}

#[derive(Clone, Copy)]
pub(crate) enum Printed {
    Integer(i64),
    Float(f64),
}

/// Returns what `printf` makes of `%`, then `options`, then `conversion`. The options are flags, a
/// width and a precision, of which the last two have at most two digits. The longest result
/// is 309 digits, with a sign, a point and 99 decimals.
pub(crate) fn print_number<'a>(
    text: &'a mut [u8; 512],
    options: &[u8],
    conversion: u8,
    number: Printed,
) -> &'a [u8] {
    let (size, conversions): (&[u8], &[u8]) = match number {
        Printed::Integer(_) => (b"ll", b"diouxX"),
        Printed::Float(_) => (b"", b"eEfgG"),
    };
    let is_plain = options.iter().all(|byte| b"-+ #.0123456789".contains(byte));
    assert!(is_plain && conversions.contains(&conversion), "the format was checked");
    let mut format = [0; 16];
    let parts = [b"%", options, size, &[conversion]];
    for (place, byte) in format[..15].iter_mut().zip(parts.into_iter().flatten()) {
        *place = *byte;
    }
    let (buffer, format) = (text.as_mut_ptr().cast(), format.as_ptr().cast());
    // SAFETY: the format is terminated, and takes at most this one argument, of the right type.
    let len = unsafe {
        match number {
            Printed::Integer(integer) => {
                snprintf(buffer, text.len(), format, integer as c_longlong)
            }
            Printed::Float(float) => snprintf(buffer, text.len(), format, float),
        }
    };
    &text[..usize::try_from(len).unwrap_or(0).min(text.len())]
}

/// Takes the place of `char* luai_num2str(char*, double)`, through which Luau writes every number.
/// Luau's own is alone in its object file, which the linker then has no reason to load.
///
/// # Safety
/// `buffer` has room for 24 bytes. Luau's callers give it 48.
#[unsafe(export_name = "_Z12luai_num2strPcd")]
pub(super) unsafe extern "C" fn write_number(buffer: *mut u8, number: f64) -> *mut u8 {
    let text = NumberText::new(number);
    // SAFETY: the text is shorter than 24 bytes.
    unsafe {
        buffer.copy_from_nonoverlapping(text.as_ptr(), text.len());
        buffer.add(text.len())
    }
}
