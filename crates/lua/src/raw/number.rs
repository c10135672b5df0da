//! Numbers as text, which in Lua 5.1 is C's `%.14g`.

use std::ffi::{c_char, c_int};
use std::ops::Deref;

unsafe extern "C" {
    fn snprintf(buffer: *mut c_char, size: usize, format: *const c_char, ...) -> c_int;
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
        } else {
            // SAFETY: the format takes one double, and no more than the buffer's size is written.
            unsafe {
                snprintf(bytes.as_mut_ptr().cast(), bytes.len(), c"%.14g".as_ptr(), number) as usize
            }
        };
        Self { bytes, len }
    }
}

impl Deref for NumberText {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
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
