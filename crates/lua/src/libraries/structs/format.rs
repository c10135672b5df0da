//! The format strings of `struct`.

use crate::text::until_nul;
use crate::{Error, Lua, Result};

pub(super) const MAX_INTEGER_BYTES: usize = 32;

/// What `!` without a number aligns to.
const NATIVE_ALIGNMENT: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Signed,
    Unsigned,
    Float,
    Double,
    /// `cn`.
    Characters,
    /// `c0`.
    CountedCharacters,
    /// `s`.
    Terminated,
    /// `x`, or an option such as `<` that takes no bytes.
    Padding,
    Unknown(u8),
}

pub(super) struct Field {
    pub kind: Kind,
    /// It is 0 if it depends on the value.
    pub size: usize,
    /// How many bytes go before it, to align it.
    pub gap: usize,
}

pub(super) struct Format<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
    max_alignment: usize,
}

impl<'a> Format<'a> {
    /// The format in the first argument.
    pub fn new(lua: &mut Lua<'a>) -> Result<Self> {
        let rest = until_nul(lua.check_bytes(1)?);
        Ok(Self { rest, is_big_endian: cfg!(target_endian = "big"), max_alignment: 1 })
    }

    /// Reads the next option, for a field that would begin at `offset` if it were not aligned.
    pub fn next(&mut self, lua: &mut Lua, offset: usize) -> Result<Option<Field>> {
        let Some(&option) = self.rest.split_off_first() else { return Ok(None) };
        lua.step();
        let integer = if option.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
        let (kind, size) = match option {
            b'b' | b'B' => (integer, 1),
            b'h' | b'H' => (integer, 2),
            b'l' | b'L' | b'T' => (integer, 8),
            b'i' | b'I' => (integer, self.integer_size()?),
            b'f' => (Kind::Float, 4),
            b'd' => (Kind::Double, 8),
            b'c' => match self.number(1)? {
                0 => (Kind::CountedCharacters, 0),
                size => (Kind::Characters, size),
            },
            b's' => (Kind::Terminated, 0),
            b'x' => (Kind::Padding, 1),
            _ => (self.apply_mode(option)?, 0),
        };
        let alignment =
            if kind == Kind::Characters { 1 } else { size.clamp(1, self.max_alignment) };
        // Redis uses this mask even for a size such as 3, for which it aligns nothing.
        let mask = alignment - 1;
        Ok(Some(Field { kind, size, gap: (alignment - (offset & mask)) & mask }))
    }

    /// Turns a number's bytes from little-endian to the format's order, or back.
    pub fn reorder(&self, bytes: &mut [u8]) {
        if self.is_big_endian {
            bytes.reverse();
        }
    }

    fn apply_mode(&mut self, option: u8) -> Result<Kind> {
        match option {
            b' ' => {}
            b'<' | b'>' => self.is_big_endian = option == b'>',
            b'!' => match self.number(NATIVE_ALIGNMENT)? {
                bytes if bytes.is_power_of_two() => self.max_alignment = bytes,
                bytes => {
                    return Err(Error::message(format!("alignment {bytes} is not a power of 2")));
                }
            },
            _ => return Ok(Kind::Unknown(option)),
        }
        Ok(Kind::Padding)
    }

    fn integer_size(&mut self) -> Result<usize> {
        match self.number(4)? {
            size @ ..=MAX_INTEGER_BYTES => Ok(size),
            size => Err(Error::message(format!(
                "integral size {size} is larger than limit of {MAX_INTEGER_BYTES}"
            ))),
        }
    }

    fn number(&mut self, default: usize) -> Result<usize> {
        let mut number: Option<i32> = None;
        while let [digit @ b'0'..=b'9', rest @ ..] = self.rest {
            let tens = number.unwrap_or(0).checked_mul(10);
            let sum = tens.and_then(|tens| tens.checked_add((digit - b'0').into()));
            number = Some(sum.ok_or_else(|| Error::message("integral size overflow"))?);
            self.rest = rest;
        }
        Ok(number.map_or(default, |number| number as usize))
    }
}

pub(super) fn unknown_option(option: u8) -> Error {
    Error::argument(1, format!("invalid format option '{}'", char::from(option)))
}
