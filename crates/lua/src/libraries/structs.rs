//! `struct`: numbers and strings to and from C's binary layouts.

mod format;

use super::{Functions, MAX_SLOTS};
use crate::output::Output;
use crate::{Error, Lua, Result, Slot, Type, truncate};
use format::{Field, Format, Kind, MAX_INTEGER_BYTES, unknown_option};

pub(super) const FUNCTIONS: Functions = &[(c"pack", pack), (c"unpack", unpack), (c"size", size)];

fn size(lua: &mut Lua) -> Result<usize> {
    let mut format = Format::new(lua)?;
    let mut total = 0;
    while let Some(Field { kind, size, gap }) = format.next(lua, total)? {
        match kind {
            Kind::Terminated => return Err(Error::argument(1, "option 's' has no fixed size")),
            Kind::CountedCharacters => {
                return Err(Error::argument(1, "option 'c0' has no fixed size"));
            }
            // Redis lets an unknown letter or digit pass here, though nowhere else.
            Kind::Unknown(option) if !option.is_ascii_alphanumeric() => {
                return Err(unknown_option(option));
            }
            _ => total += gap + size,
        }
    }
    lua.push_number(total as f64);
    Ok(1)
}

fn pack(lua: &mut Lua) -> Result<usize> {
    let mut format = Format::new(lua)?;
    let mut output = Output::new(lua);
    let mut position = 2;
    while let Some(Field { kind, size, gap }) = format.next(lua, output.len())? {
        output.write_zeros(lua, gap)?;
        match kind {
            Kind::Unknown(option) => return Err(unknown_option(option)),
            Kind::Padding => {
                output.write_zeros(lua, size)?;
                continue;
            }
            Kind::Signed | Kind::Unsigned | Kind::Float | Kind::Double => {
                check_given(lua, position, Type::Number)?;
                let bytes = &mut number_bytes(kind, lua.check_number(position)?)[..size];
                format.reorder(bytes);
                output.write(lua, bytes)?;
            }
            Kind::Characters | Kind::CountedCharacters | Kind::Terminated => {
                check_given(lua, position, Type::String)?;
                let text = lua.check_bytes(position)?;
                let text = if kind == Kind::Characters { text.get(..size) } else { Some(text) };
                // Redis blames the argument after it.
                let text = text.ok_or_else(|| Error::argument(position + 1, "string too short"))?;
                output.write(lua, text)?;
                output.write_zeros(lua, (kind == Kind::Terminated).into())?;
            }
        }
        position += 1;
    }
    output.finish(lua);
    Ok(1)
}

/// Here a missing argument is called nil, not "no value".
fn check_given(lua: &Lua, position: Slot, expected: Type) -> Result<()> {
    if position > lua.argument_count() {
        return Err(Error::argument(position, format!("{} expected, got nil", expected.name())));
    }
    Ok(())
}

fn unpack(lua: &mut Lua) -> Result<usize> {
    let mut format = Format::new(lua)?;
    let data = lua.check_bytes(2)?;
    let start = lua.optional_integer(3)?.unwrap_or(1) as usize;
    let mut offset =
        start.checked_sub(1).ok_or_else(|| Error::argument(3, "offset must be 1 or greater"))?;
    let too_short = || Error::argument(2, "data string too short");

    while let Some(Field { kind, mut size, gap }) = format.next(lua, offset)? {
        offset = offset.saturating_add(gap);
        let rest = data.get(offset..).filter(|rest| rest.len() >= size).ok_or_else(too_short)?;
        if lua.top() + 2 > MAX_SLOTS {
            return Err(Error::message("stack overflow (too many results)"));
        }
        match kind {
            Kind::Unknown(option) => return Err(unknown_option(option)),
            Kind::Padding => {}
            Kind::Signed | Kind::Unsigned | Kind::Float | Kind::Double => {
                let mut bytes = [0; MAX_INTEGER_BYTES];
                bytes[..size].copy_from_slice(&rest[..size]);
                format.reorder(&mut bytes[..size]);
                lua.push_number(number_from(kind, size, bytes));
            }
            Kind::Characters => lua.push_bytes(&rest[..size]),
            Kind::CountedCharacters => {
                size = pop_size(lua)?;
                lua.push_bytes(rest.get(..size).ok_or_else(too_short)?);
            }
            Kind::Terminated => {
                let len = memchr::memchr(0, rest)
                    .ok_or_else(|| Error::message("unfinished string in data"))?;
                lua.push_bytes(&rest[..len]);
                size = len + 1;
            }
        }
        offset += size;
        lua.step_over(size);
    }
    lua.push_number((offset + 1) as i64 as f64);
    Ok((lua.top() - lua.argument_count()) as usize)
}

/// Takes back the last value that was unpacked, as the size of a `c0`.
fn pop_size(lua: &mut Lua) -> Result<usize> {
    let size = lua.to_number(-1).filter(|_| lua.top() > lua.argument_count());
    let size = size.ok_or_else(|| Error::message("format 'c0' needs a previous size"))?;
    lua.pop(1);
    Ok(truncate_unsigned(size) as usize)
}

/// A number in little-endian order, followed by zeros.
fn number_bytes(kind: Kind, number: f64) -> [u8; MAX_INTEGER_BYTES] {
    let bits = match kind {
        Kind::Float => (number as f32).to_bits().into(),
        Kind::Double => number.to_bits(),
        _ => truncate_unsigned(number),
    };
    let mut bytes = [0; MAX_INTEGER_BYTES];
    bytes[..8].copy_from_slice(&bits.to_le_bytes());
    bytes
}

/// The reverse of [`number_bytes`]. Only the lowest 8 bytes of an integer count.
fn number_from(kind: Kind, size: usize, bytes: [u8; MAX_INTEGER_BYTES]) -> f64 {
    let bits = u64::from_le_bytes(bytes.as_chunks().0[0]);
    match kind {
        Kind::Float => f32::from_bits(bits as u32).into(),
        Kind::Double => f64::from_bits(bits),
        Kind::Signed => {
            // Past 8 bytes the shift wraps around, as it does in Redis on x86-64.
            let sign = u64::MAX.wrapping_shl((8 * size as u32).wrapping_sub(1));
            (if bits & sign == 0 { bits } else { bits | sign }).cast_signed() as f64
        }
        _ => bits as f64,
    }
}

/// Drops the fraction as a C cast to an unsigned type does on x86-64.
fn truncate_unsigned(number: f64) -> u64 {
    const TOP_BIT: u64 = 1 << 63;
    if number >= TOP_BIT as f64 {
        truncate(number - TOP_BIT as f64).cast_unsigned() ^ TOP_BIT
    } else {
        truncate(number).cast_unsigned()
    }
}
