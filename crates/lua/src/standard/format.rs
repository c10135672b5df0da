//! `string.format`.

use crate::output::Output;
use crate::raw::{Printed, print_number};
use crate::text::until_nul;
use crate::{Error, Lua, Result, Slot, truncate};

const FLAGS: &[u8] = b"-+ #0";

/// `%s` copies a string of this length whole, zero bytes and all, unless it has a precision.
const LONG_STRING_BYTES: usize = 100;

/// What follows a `%`.
struct Directive<'a> {
    /// The flags, width and precision as they were written.
    options: &'a [u8],
    pads_on_the_right: bool,
    width: usize,
    precision: Option<usize>,
    conversion: u8,
}

impl<'a> Directive<'a> {
    fn take(rest: &mut &'a [u8]) -> Result<Self> {
        let all = *rest;
        let flags = take_while(rest, |byte| FLAGS.contains(byte));
        if flags.len() > FLAGS.len() {
            return Err(Error::message("invalid format (repeated flags)"));
        }
        let width = take_size(rest)?;
        let mut precision = None;
        if let [b'.', after @ ..] = *rest {
            *rest = after;
            precision = Some(take_size(rest)?);
        }
        let options = &all[..all.len() - rest.len()];
        let conversion = rest.split_off_first().copied().unwrap_or(0);
        Ok(Self { options, pads_on_the_right: flags.contains(&b'-'), width, precision, conversion })
    }

    fn write(&self, lua: &mut Lua, position: Slot, out: &mut Output) -> Result<()> {
        let number = match self.conversion {
            b'd' | b'i' => Printed::Integer(lua.check_integer(position)?),
            b'o' | b'u' | b'x' | b'X' => {
                Printed::Integer(unsigned_bits(lua.check_number(position)?))
            }
            b'e' | b'E' | b'f' | b'g' | b'G' => Printed::Float(lua.check_number(position)?),
            b'c' => {
                let code = i32::try_from(lua.check_integer(position)?).unwrap_or(i32::MIN);
                return self.pad(lua, &[code as u8], out);
            }
            b'q' => return lua.check_bytes(position).and_then(|text| quote(lua, text, out)),
            b's' => {
                let text = lua.check_bytes(position)?;
                if self.precision.is_none() && text.len() >= LONG_STRING_BYTES {
                    return out.write(lua, text);
                }
                let shown = &text[..text.len().min(self.precision.unwrap_or(usize::MAX))];
                return self.pad(lua, until_nul(shown), out);
            }
            other => {
                let text = [b"invalid option '%", until_nul(&[other]), b"' to 'format'"].concat();
                return Err(Error::message(text));
            }
        };
        match number {
            Printed::Integer(integer) if self.options.is_empty() && self.conversion == b'd' => {
                out.write(lua, itoa::Buffer::new().format(integer).as_bytes())
            }
            _ => out.write(lua, print_number(&mut [0; 512], self.options, self.conversion, number)),
        }
    }

    fn pad(&self, lua: &Lua, text: &[u8], out: &mut Output) -> Result<()> {
        let padding = &[b' '; 99][..self.width.saturating_sub(text.len())];
        let [before, after]: [&[u8]; 2] =
            if self.pads_on_the_right { [b"", padding] } else { [padding, b""] };
        out.write(lua, before)?;
        // The zero byte that `%c` can make ends the field.
        if text == [0] { Ok(()) } else { out.write(lua, text).and_then(|()| out.write(lua, after)) }
    }
}

pub fn format(lua: &mut Lua) -> Result<usize> {
    let mut rest = lua.check_bytes(1)?;
    let (mut out, mut position) = (Output::new(lua), 1);
    loop {
        lua.step();
        out.write(lua, take_while(&mut rest, |&byte| byte != b'%'))?;
        match rest {
            [] => {
                out.finish(lua);
                return Ok(1);
            }
            [_, b'%', after @ ..] => {
                out.write(lua, b"%")?;
                rest = after;
            }
            [_, after @ ..] => {
                (rest, position) = (after, position + 1);
                if position > lua.argument_count() {
                    return Err(Error::argument(position, "no value"));
                }
                Directive::take(&mut rest)?.write(lua, position, &mut out)?;
            }
        }
    }
}

fn take_while<'a>(rest: &mut &'a [u8], wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
    let (taken, after) = rest.split_at(rest.iter().take_while(|byte| wanted(byte)).count());
    *rest = after;
    taken
}

fn take_size(rest: &mut &[u8]) -> Result<usize> {
    let digits = take_while(rest, u8::is_ascii_digit);
    if digits.len() > 2 {
        return Err(Error::message("invalid format (width or precision too long)"));
    }
    Ok(digits.iter().fold(0, |size, digit| size * 10 + usize::from(digit - b'0')))
}

/// A C cast to `unsigned long` on x86-64, where negative numbers wrap around.
fn unsigned_bits(number: f64) -> i64 {
    const HALF: f64 = -(i64::MIN as f64);
    if number >= HALF { truncate(number - HALF) ^ i64::MIN } else { truncate(number) }
}

/// Writes a string as Lua source.
fn quote(lua: &Lua, text: &[u8], out: &mut Output) -> Result<()> {
    out.write(lua, b"\"")?;
    for &byte in text {
        match byte {
            b'"' | b'\\' | b'\n' => out.write(lua, &[b'\\', byte]),
            b'\r' => out.write(lua, b"\\r"),
            0 => out.write(lua, b"\\000"),
            _ => out.write(lua, &[byte]),
        }?;
    }
    out.write(lua, b"\"")
}
