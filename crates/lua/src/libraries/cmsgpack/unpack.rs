//! `cmsgpack.unpack` and its two forms that read from an offset.
//!
//! Invariant: a table grows only as its values are read, whatever length it declares. That also
//! gives it the same history as in Redis, on which its order and its `#` with holes depend.

use super::marker;
use crate::libraries::MAX_SLOTS;
use crate::{Error, Lua, Result};

const MAX_ARRAY_DEPTH: usize = 3999;

/// A table that is on Lua's stack, waiting for `left` more values. A map's keys count among them.
struct Open {
    left: u64,
    /// How many items an array has so far. A map has no such count.
    items: Option<i32>,
}

struct Unpacker<'a, 'call> {
    lua: &'a mut Lua<'call>,
    rest: &'call [u8],
    open: Vec<Open>,
}

pub(super) fn unpack(lua: &mut Lua) -> Result<usize> {
    let rest = lua.check_bytes(1)?;
    Unpacker { lua, rest, open: Vec::new() }.values(usize::MAX)
}

pub(super) fn unpack_one(lua: &mut Lua) -> Result<usize> {
    let offset = lua.optional_integer(2)?;
    unpack_from(lua, offset.unwrap_or(0), 1)
}

pub(super) fn unpack_limit(lua: &mut Lua) -> Result<usize> {
    match (lua.check_integer(2)?, lua.optional_integer(3)?.unwrap_or(0)) {
        (0, 0) => unpack(lua),
        (limit, offset) => unpack_from(lua, offset, limit),
    }
}

/// Returns the offset to go on from, or -1 at the end, and then up to `limit` values.
fn unpack_from(lua: &mut Lua, offset: i64, limit: i64) -> Result<usize> {
    let input = lua.check_bytes(1)?;
    let (len, shown) = (input.len(), offset as i32);
    let (Ok(offset), Ok(limit)) = (usize::try_from(offset), usize::try_from(limit)) else {
        // Redis does show the length as the limit.
        let text = format!("Invalid request to unpack with offset of {shown} and limit of {len}.");
        return Err(Error::message(text));
    };
    let rest = input.get(offset..).ok_or_else(|| {
        Error::message(format!("Start offset {shown} greater than input length {len}."))
    })?;

    lua.push_nil();
    let offset_slot = lua.top();
    let mut unpacker = Unpacker { lua, rest, open: Vec::new() };
    let count = unpacker.values(limit)?;
    let left = unpacker.rest.len();
    check_slot(lua)?;
    lua.push_number(if left == 0 { -1.0 } else { (len - left) as f64 });
    lua.replace(offset_slot);
    Ok(count + 1)
}

impl Unpacker<'_, '_> {
    /// Pushes values until there are `limit` or the input ends, and counts them.
    fn values(&mut self, limit: usize) -> Result<usize> {
        let mut count = 0;
        while count < limit && !self.rest.is_empty() {
            self.whole_value()?;
            count += 1;
        }
        Ok(count)
    }

    fn whole_value(&mut self) -> Result<()> {
        loop {
            self.lua.step();
            if let Some(table) = self.begin_value()?.filter(|table| table.left > 0) {
                self.open.push(table);
            } else if self.store_value() {
                return Ok(());
            }
        }
    }

    /// Stores the value on top of the stack in its table, and so on for each table that this fills.
    /// It returns whether no table is left open.
    fn store_value(&mut self) -> bool {
        while let Some(Open { left, items }) = self.open.last_mut() {
            *left -= 1;
            match items {
                Some(items) => {
                    *items += 1;
                    self.lua.set_item(-2, *items);
                }
                None if left.is_multiple_of(2) => self.lua.set(-3),
                // A key stays on the stack until its value comes.
                None => {}
            }
            if *left > 0 {
                return false;
            }
            self.open.pop();
        }
        true
    }

    /// Pushes a value. If it is a table, it is still empty, and what it waits for is returned.
    fn begin_value(&mut self) -> Result<Option<Open>> {
        let [first] = self.take()?;
        check_slot(self.lua)?;
        match first {
            marker::SHORT_MAP..marker::SHORT_ARRAY => {
                return Ok(Some(self.map((first - marker::SHORT_MAP).into())));
            }
            marker::MAP16 => return self.unsigned::<2>().map(|len| Some(self.map(len))),
            marker::MAP32 => return self.unsigned::<4>().map(|len| Some(self.map(len))),
            marker::SHORT_ARRAY..marker::SHORT_STRING => {
                return self.array((first - marker::SHORT_ARRAY).into()).map(Some);
            }
            marker::ARRAY16 => return self.unsigned::<2>().and_then(|n| self.array(n)).map(Some),
            marker::ARRAY32 => return self.unsigned::<4>().and_then(|n| self.array(n)).map(Some),
            marker::SHORT_STRING..marker::NIL => {
                self.string((first - marker::SHORT_STRING).into())?
            }
            marker::STRING8 => self.unsigned::<1>().and_then(|len| self.string(len))?,
            marker::STRING16 => self.unsigned::<2>().and_then(|len| self.string(len))?,
            marker::STRING32 => self.unsigned::<4>().and_then(|len| self.string(len))?,
            marker::NIL => self.lua.push_nil(),
            marker::FALSE | marker::TRUE => self.lua.push_boolean(first == marker::TRUE),
            _ => self.number(first).map(|number| self.lua.push_number(number))?,
        }
        Ok(None)
    }

    fn number(&mut self, first: u8) -> Result<f64> {
        Ok(match first {
            ..marker::SHORT_MAP | marker::NEGATIVE.. => first.cast_signed().into(),
            marker::F32 => f32::from_be_bytes(self.take()?).into(),
            marker::F64 => f64::from_be_bytes(self.take()?),
            marker::U8 => u8::from_be_bytes(self.take()?).into(),
            marker::U16 => u16::from_be_bytes(self.take()?).into(),
            marker::U32 => u32::from_be_bytes(self.take()?).into(),
            marker::I8 => i8::from_be_bytes(self.take()?).into(),
            marker::I16 => i16::from_be_bytes(self.take()?).into(),
            marker::I32 => i32::from_be_bytes(self.take()?).into(),
            // Redis reads both as signed.
            marker::U64 | marker::I64 => i64::from_be_bytes(self.take()?) as f64,
            _ => return Err(Error::message("Bad data format in input.")),
        })
    }

    fn string(&mut self, len: u64) -> Result<()> {
        let text = self.rest.split_off(..len as usize).ok_or_else(missing_bytes)?;
        self.lua.push_bytes(text);
        self.lua.step_over(text.len());
        Ok(())
    }

    fn array(&mut self, len: u64) -> Result<Open> {
        if self.open.len() >= MAX_ARRAY_DEPTH {
            return Err(Error::message("stack overflow (in function mp_decode_to_lua_array)"));
        }
        self.lua.push_table(0, 0);
        Ok(Open { left: len, items: Some(0) })
    }

    fn map(&mut self, len: u64) -> Open {
        self.lua.push_table(0, 0);
        Open { left: 2 * len, items: None }
    }

    fn unsigned<const N: usize>(&mut self) -> Result<u64> {
        Ok(self.take::<N>()?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    #[inline]
    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (&bytes, rest) = self.rest.split_first_chunk().ok_or_else(missing_bytes)?;
        self.rest = rest;
        Ok(bytes)
    }
}

/// Checks that the stack can take one more value.
fn check_slot(lua: &Lua) -> Result<()> {
    if lua.top() >= MAX_SLOTS {
        return Err(Error::message(
            "stack overflow (too many return values at once; use unpack_one or unpack_limit instead.)",
        ));
    }
    Ok(())
}

fn missing_bytes() -> Error {
    Error::message("Missing bytes in input.")
}
