//! `bit`: operations on numbers as signed 32-bit integers.

use super::Functions;
use crate::{Lua, Result, Slot};

pub(super) const FUNCTIONS: Functions = &[
    (c"tobit", |lua| unary(lua, |bits| bits)),
    (c"bnot", |lua| unary(lua, |bits| !bits)),
    (c"bswap", |lua| unary(lua, u32::swap_bytes)),
    (c"band", |lua| fold(lua, |left, right| left & right)),
    (c"bor", |lua| fold(lua, |left, right| left | right)),
    (c"bxor", |lua| fold(lua, |left, right| left ^ right)),
    (c"lshift", |lua| shift(lua, u32::wrapping_shl)),
    (c"rshift", |lua| shift(lua, u32::wrapping_shr)),
    (c"arshift", |lua| shift(lua, |bits, by| bits.cast_signed().wrapping_shr(by).cast_unsigned())),
    (c"rol", |lua| shift(lua, u32::rotate_left)),
    (c"ror", |lua| shift(lua, u32::rotate_right)),
    (c"tohex", tohex),
];

/// Adding this rounds a number to the nearest integer, and leaves that in the sum's lowest bits.
const ROUNDER: f64 = (3_u64 << 51) as f64;

fn check_bits(lua: &Lua, position: Slot) -> Result<u32> {
    Ok((lua.check_number(position)? + ROUNDER).to_bits() as u32)
}

fn answer(lua: &mut Lua, bits: u32) -> Result<usize> {
    lua.push_number(bits.cast_signed().into());
    Ok(1)
}

fn unary(lua: &mut Lua, operation: impl Fn(u32) -> u32) -> Result<usize> {
    answer(lua, operation(check_bits(lua, 1)?))
}

fn shift(lua: &mut Lua, operation: impl Fn(u32, u32) -> u32) -> Result<usize> {
    answer(lua, operation(check_bits(lua, 1)?, check_bits(lua, 2)?))
}

fn fold(lua: &mut Lua, operation: impl Fn(u32, u32) -> u32) -> Result<usize> {
    let mut bits = check_bits(lua, 1)?;
    // Of several bad arguments, Redis reports the last.
    for position in (2..=lua.argument_count()).rev() {
        bits = operation(bits, check_bits(lua, position)?);
    }
    answer(lua, bits)
}

/// A negative count of digits asks for capitals.
fn tohex(lua: &mut Lua) -> Result<usize> {
    let bits = check_bits(lua, 1)?;
    let count = if lua.argument_count() < 2 { 8 } else { check_bits(lua, 2)?.cast_signed() };
    let alphabet = if count < 0 { b"0123456789ABCDEF" } else { b"0123456789abcdef" };
    let digits = [28, 24, 20, 16, 12, 8, 4, 0].map(|shift| alphabet[(bits >> shift) as usize % 16]);
    lua.push_bytes(&digits[digits.len().saturating_sub(count.unsigned_abs() as usize)..]);
    Ok(1)
}
