//! `cjson.encode`.
//!
//! Invariant: every table that has been opened and not closed is on Lua's stack, innermost on top.

use super::check_one_argument;
use super::settings::{FULL_PRECISION, OFF, ON, Setting, Settings};
use crate::libraries::{MAX_SLOTS, array_index};
use crate::output::Output;
use crate::raw::{Printed, print_number};
use crate::{Cursor, Error, Lua, NumberText, Result, Slot, Type};

/// A table that is being written.
struct Open {
    written: i32,
    shape: Shape,
}

enum Shape {
    Array { len: i32 },
    Object(Cursor),
}

struct Encoder<'a, 'call> {
    lua: &'a mut Lua<'call>,
    settings: Settings,
    output: Output,
    open: Vec<Open>,
}

pub(super) fn encode(lua: &mut Lua) -> Result<usize> {
    check_one_argument(lua)?;
    let (settings, output) = (Settings::of_library(lua), Output::new(lua));
    lua.push_copy(1);
    let mut encoder = Encoder { lua, settings, output, open: Vec::new() };
    encoder.begin_value()?;
    while encoder.push_next_value()? {
        encoder.lua.step();
        encoder.begin_value()?;
    }
    encoder.output.finish(lua);
    Ok(1)
}

impl Encoder<'_, '_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.output.write(self.lua, bytes)
    }

    /// Writes and pops the value on top of the stack or, if it is a table, opens it.
    fn begin_value(&mut self) -> Result<()> {
        match self.lua.type_of(-1) {
            Type::Table => return self.open_table(),
            Type::String => self.write_string(-1)?,
            Type::Number => self.write_number(-1)?,
            Type::Boolean if self.lua.is_truthy(-1) => self.write(b"true")?,
            Type::Boolean => self.write(b"false")?,
            Type::Nil | Type::Null => self.write(b"null")?,
            other => return Err(refusal(other, "type not supported")),
        }
        self.lua.pop(1);
        Ok(())
    }

    fn open_table(&mut self) -> Result<()> {
        let depth = self.open.len() as i32 + 1;
        if depth > self.settings.get(Setting::EncodeMaxDepth) || self.lua.top() + 2 > MAX_SLOTS {
            return Err(Error::message(format!("Cannot serialise, excessive nesting ({depth})")));
        }
        let (shape, bracket) = match self.array_len()? {
            Some(len) => (Shape::Array { len }, b"["),
            None => (Shape::Object(Cursor::default()), b"{"),
        };
        self.open.push(Open { written: 0, shape });
        self.write(bracket)
    }

    /// The largest key of the table on top of the stack, if it is to be written as an array.
    fn array_len(&mut self) -> Result<Option<i32>> {
        let (mut cursor, mut count, mut len) = (Cursor::default(), 0_i64, 0);
        while self.lua.next(-1, &mut cursor) {
            let index = array_index(self.lua, -2);
            self.lua.pop(2);
            let Some(index) = index else { return Ok(None) };
            (count, len) = (count + 1, len.max(index));
        }
        let ratio = i64::from(self.settings.get(Setting::SparseRatio));
        let is_sparse = ratio > 0
            && i64::from(len) > count * ratio
            && len > self.settings.get(Setting::SparseSafe);
        if is_sparse && self.settings.get(Setting::SparseConvert) == OFF {
            return Err(refusal(Type::Table, "excessively sparse array"));
        }
        Ok((len > 0 && !is_sparse).then_some(len))
    }

    /// Closes the tables that are done, and writes what precedes the next value, if there is one.
    fn push_next_value(&mut self) -> Result<bool> {
        while let Some(Open { written, shape }) = self.open.last_mut() {
            let is_object = matches!(shape, Shape::Object(_));
            let has_more = match shape {
                Shape::Array { len } => written < len,
                Shape::Object(cursor) => self.lua.next(-1, cursor),
            };
            if !has_more {
                self.open.pop();
                self.lua.pop(1);
                self.write(if is_object { b"}" } else { b"]" })?;
                continue;
            }
            *written += 1;
            let index = *written;
            if index > 1 {
                self.write(b",")?;
            }
            if is_object {
                self.write_key(-2)?;
                self.lua.remove(-2);
            } else {
                self.lua.get_item(-1, index);
            }
            return Ok(true);
        }
        Ok(false)
    }

    fn write_key(&mut self, key: Slot) -> Result<()> {
        match self.lua.type_of(key) {
            Type::String => self.write_string(key)?,
            Type::Number => {
                self.write(b"\"")?;
                self.write_number(key)?;
                self.write(b"\"")?;
            }
            other => return Err(refusal(other, "table key must be a number or string")),
        }
        self.write(b":")
    }

    fn write_number(&mut self, slot: Slot) -> Result<()> {
        let number = self.lua.to_number(slot).unwrap_or_default();
        if number.is_finite() {
            return match self.settings.get(Setting::NumberPrecision) {
                FULL_PRECISION => self.write(&NumberText::new(number)),
                digits => self.write(&rounded_text(number, digits)),
            };
        }
        match self.settings.get(Setting::EncodeInvalidNumbers) {
            OFF => Err(refusal(Type::Number, "must not be NaN or Inf")),
            ON if number.is_nan() => self.write(b"nan"),
            ON => self.write(&NumberText::new(number)),
            _ => self.write(b"null"),
        }
    }

    fn write_string(&mut self, slot: Slot) -> Result<()> {
        let (lua, output) = (&*self.lua, &mut self.output);
        let mut text = lua.bytes(slot).unwrap_or_default();
        output.write(lua, b"\"")?;
        loop {
            let (plain, rest) = text.split_at(plain_len(text));
            output.write(lua, plain)?;
            let Some((&byte, rest)) = rest.split_first() else { return output.write(lua, b"\"") };
            match escape_letter(byte) {
                Some(letter) => output.write(lua, &[b'\\', letter])?,
                None => {
                    let [high, low] =
                        [byte / 16, byte % 16].map(|digit| b"0123456789abcdef"[usize::from(digit)]);
                    output.write(lua, &[b'\\', b'u', b'0', b'0', high, low])?;
                }
            }
            text = rest;
        }
    }
}

#[cold]
fn refusal(value: Type, reason: &str) -> Error {
    Error::message(format!("Cannot serialise {}: {reason}", value.name()))
}

/// How many bytes at the start need no escape.
fn plain_len(text: &[u8]) -> usize {
    const BLOCK: usize = 16;
    // With no early exit, a block is tested in a few vector instructions.
    let is_plain = |block: &&[u8; BLOCK]| !block.iter().fold(false, |any, &b| any | is_special(b));
    let skipped = BLOCK * text.as_chunks().0.iter().take_while(is_plain).count();
    skipped + text[skipped..].iter().take_while(|&&byte| !is_special(byte)).count()
}

#[inline]
fn is_special(byte: u8) -> bool {
    (byte < b' ') | (byte == b'"') | (byte == b'/') | (byte == b'\\') | (byte == 0x7f)
}

fn escape_letter(byte: u8) -> Option<u8> {
    match byte {
        b'"' | b'/' | b'\\' => Some(byte),
        0x08 => Some(b'b'),
        b'\t' => Some(b't'),
        b'\n' => Some(b'n'),
        0x0c => Some(b'f'),
        b'\r' => Some(b'r'),
        _ => None,
    }
}

fn rounded_text(number: f64, digits: i32) -> Vec<u8> {
    print_number(&mut [0; 512], format!(".{digits}").as_bytes(), b'g', Printed::Float(number))
        .to_vec()
}
