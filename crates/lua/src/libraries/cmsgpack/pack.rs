//! `cmsgpack.pack`.

use super::marker;
use crate::libraries::{MAX_SLOTS, array_index};
use crate::output::Output;
use crate::{Cursor, Error, Lua, Result, Slot, Type, truncate};

/// A table below this many others is packed as nil, which is also how a cycle ends.
const MAX_DEPTH: u8 = 16;

struct Packer<'a, 'call> {
    lua: &'a mut Lua<'call>,
    output: Output,
}

pub(super) fn pack(lua: &mut Lua) -> Result<usize> {
    let count = lua.argument_count();
    if count == 0 {
        return Err(Error::argument(0, "MessagePack pack needs input."));
    }
    if count > MAX_SLOTS / 2 {
        return Err(Error::argument(0, "Too many arguments for MessagePack pack."));
    }
    let mut packer = Packer { output: Output::new(lua), lua };
    for position in 1..=count {
        packer.value(position, 0)?;
    }
    packer.output.finish(lua);
    Ok(1)
}

impl Packer<'_, '_> {
    #[inline]
    fn write<const N: usize>(&mut self, marker: u8, body: [u8; N]) -> Result<()> {
        self.output.write(self.lua, &[marker])?;
        self.output.write(self.lua, &body)
    }

    /// The slot counts from the bottom.
    fn value(&mut self, slot: Slot, depth: u8) -> Result<()> {
        self.lua.step();
        match self.lua.type_of(slot) {
            Type::String => self.string(slot),
            Type::Number => self.number(self.lua.to_number(slot).unwrap_or_default()),
            Type::Boolean if self.lua.is_truthy(slot) => self.write(marker::TRUE, []),
            Type::Boolean => self.write(marker::FALSE, []),
            Type::Table if depth < MAX_DEPTH => self.table(slot, depth + 1),
            _ => self.write(marker::NIL, []),
        }
    }

    fn string(&mut self, slot: Slot) -> Result<()> {
        match self.lua.len(slot) {
            len @ ..32 => self.write(marker::SHORT_STRING + len as u8, [])?,
            len @ ..256 => self.write(marker::STRING8, [len as u8])?,
            len => self.long_length(len, marker::STRING16, marker::STRING32)?,
        }
        self.output.write(self.lua, self.lua.bytes(slot).unwrap_or_default())
    }

    fn long_length(&mut self, len: usize, marker16: u8, marker32: u8) -> Result<()> {
        match u16::try_from(len) {
            Ok(len) => self.write(marker16, len.to_be_bytes()),
            Err(_) => self.write(marker32, (len as u32).to_be_bytes()),
        }
    }

    /// Takes the shortest form that loses nothing.
    fn number(&mut self, number: f64) -> Result<()> {
        let whole = truncate(number);
        if whole as f64 == number {
            self.integer(whole)
        } else if f64::from(number as f32) == number {
            self.write(marker::F32, (number as f32).to_be_bytes())
        } else {
            self.write(marker::F64, number.to_be_bytes())
        }
    }

    fn integer(&mut self, whole: i64) -> Result<()> {
        match whole {
            ..-0x8000_0000 => self.write(marker::I64, whole.to_be_bytes()),
            -0x8000_0000..-0x8000 => self.write(marker::I32, (whole as i32).to_be_bytes()),
            -0x8000..-0x80 => self.write(marker::I16, (whole as i16).to_be_bytes()),
            -0x80..-0x20 => self.write(marker::I8, [whole as u8]),
            -0x20..0x80 => self.write(whole as u8, []),
            0x80..0x100 => self.write(marker::U8, [whole as u8]),
            0x100..0x1_0000 => self.write(marker::U16, (whole as u16).to_be_bytes()),
            0x1_0000..0x1_0000_0000 => self.write(marker::U32, (whole as u32).to_be_bytes()),
            0x1_0000_0000.. => self.write(marker::U64, whole.to_be_bytes()),
        }
    }

    /// A table is an array if its keys are just 1 to some number, or if it is empty.
    fn table(&mut self, table: Slot, depth: u8) -> Result<()> {
        let (mut cursor, mut count, mut last_index) = (Cursor::default(), 0, Some(0));
        while self.lua.next(table, &mut cursor) {
            count += 1;
            last_index = last_index.and_then(|last| Some(array_index(self.lua, -2)?.max(last)));
            self.lua.pop(2);
        }
        if last_index == Some(count) {
            self.array(table, count, depth)
        } else {
            self.map(table, count, depth)
        }
    }

    fn array(&mut self, table: Slot, count: i32, depth: u8) -> Result<()> {
        match count {
            ..16 => self.write(marker::SHORT_ARRAY + count as u8, [])?,
            _ => self.long_length(count as usize, marker::ARRAY16, marker::ARRAY32)?,
        }
        for index in 1..=count {
            self.lua.get_item(table, index);
            self.value(self.lua.top(), depth)?;
            self.lua.pop(1);
        }
        Ok(())
    }

    fn map(&mut self, table: Slot, count: i32, depth: u8) -> Result<()> {
        match count {
            ..16 => self.write(marker::SHORT_MAP + count as u8, [])?,
            _ => self.long_length(count as usize, marker::MAP16, marker::MAP32)?,
        }
        let mut cursor = Cursor::default();
        while self.lua.next(table, &mut cursor) {
            self.value(self.lua.top() - 1, depth)?;
            self.value(self.lua.top(), depth)?;
            self.lua.pop(2);
        }
        Ok(())
    }
}
