//! What a script returns or raises, as a reply. No Lua code runs meanwhile: metatables are ignored.
//!
//! Tables may share parts or hold themselves, so a small value can stand for an endless reply.
//! Depth and size are bounded, and writing can be stopped as the script could.

use std::ffi::CStr;

use levee_lua::{Cursor, Lua, Slot, Type, truncate};
use levee_protocol::{Reply, Resp};

use super::api;
use super::to_lua::COUNTED;
use crate::double;
use crate::error::excerpt;

const MAX_DEPTH: usize = 1000;

const VALUES_PER_POLL: usize = 4096;

/// Whoever a reply is being written for.
pub(super) trait Recipient {
    /// The version that the script has asked for.
    fn resp(&self) -> Resp;

    /// Hears of an error in the reply, and whether the statistics have it already.
    fn note_error(&mut self, message: &[u8], is_counted: bool);

    fn should_stop(&mut self) -> bool;
}

/// Why only part of a reply has been written.
pub(super) enum Unfinished {
    TooDeep,
    TooLarge,
    Stopped,
}

type Written<T = ()> = Result<T, Unfinished>;

/// Writes the value on top of the stack, in at most `max_bytes`.
#[inline]
pub(super) fn write(
    lua: &mut Lua,
    recipient: &mut impl Recipient,
    max_bytes: usize,
    out: &mut Reply,
) -> Written {
    let max_unsent_bytes = out.unsent_bytes().saturating_add(max_bytes);
    Writer { lua, recipient, out, max_unsent_bytes, values: 0 }.value(0)
}

struct Writer<'a, 'call, R> {
    lua: &'a mut Lua<'call>,
    recipient: &'a mut R,
    out: &'a mut Reply,
    max_unsent_bytes: usize,
    values: usize,
}

impl<R: Recipient> Writer<'_, '_, R> {
    /// Writes the top value, and pops it.
    fn value(&mut self, depth: usize) -> Written {
        let (lua, out, slot) = (&*self.lua, &mut *self.out, self.lua.top());
        match lua.type_of(slot) {
            Type::String => out.bulk(lua.bytes(slot).unwrap_or_default()),
            Type::Number => out.integer(lua.to_number(slot).map_or(0, truncate)),
            Type::Boolean if self.recipient.resp() == Resp::Three => {
                out.boolean(lua.is_truthy(slot));
            }
            Type::Boolean if lua.is_truthy(slot) => out.flag(true),
            Type::Table if depth == MAX_DEPTH => return Err(Unfinished::TooDeep),
            Type::Table => self.table(slot, depth + 1)?,
            _ => out.null(),
        }
        self.lua.pop_to(slot - 1);
        self.values += 1;
        if self.out.overflowed() || self.out.unsent_bytes() > self.max_unsent_bytes {
            Err(Unfinished::TooLarge)
        } else if self.values.is_multiple_of(VALUES_PER_POLL) && self.recipient.should_stop() {
            Err(Unfinished::Stopped)
        } else {
            Ok(())
        }
    }

    fn table(&mut self, table: Slot, depth: usize) -> Written {
        let start = self.out.mark();
        if self.write_single(table) {
            return Ok(());
        } else if self.push_field(table, c"map", Type::Table) {
            let len = self.entries(depth, true)?;
            self.out.insert_header(start, |out| out.map(len));
        } else if self.push_field(table, c"set", Type::Table) {
            let len = self.entries(depth, false)?;
            self.out.insert_header(start, |out| out.set(len));
        } else {
            let len = self.len_to_first_nil(table);
            self.out.array(len as usize);
            for index in 1..=len {
                self.lua.get_item(table, index);
                self.value(depth)?;
            }
        }
        Ok(())
    }

    /// Writes a table that stands for a single value, if this is one.
    fn write_single(&mut self, table: Slot) -> bool {
        if self.push_field(table, c"err", Type::String) {
            let is_counted = is_counted(self.lua, table);
            let message = without_line_ends(up_to_nul(self.lua, -1));
            self.recipient.note_error(message, is_counted);
            self.out.error(message);
        } else if self.push_field(table, c"ok", Type::String) {
            self.out.status(up_to_nul(self.lua, -1));
        } else if self.push_field(table, c"double", Type::Number) {
            double::write(self.lua.to_number(-1).unwrap_or_default(), self.out);
        } else if self.push_field(table, c"big_number", Type::String) {
            self.out.big_number(self.lua.bytes(-1).unwrap_or_default());
        } else if self.push_field(table, c"verbatim_string", Type::Table)
            && self.push_field(-1, c"format", Type::String)
            && self.push_field(-2, c"string", Type::String)
        {
            self.out.verbatim_in(up_to_nul(self.lua, -2), self.lua.bytes(-1).unwrap_or_default());
        } else {
            self.lua.pop_to(table);
            return false;
        }
        true
    }

    /// Pushes a field, but only if it has the wanted type.
    #[inline]
    fn push_field(&mut self, table: Slot, name: &CStr, wanted: Type) -> bool {
        let is_wanted = self.lua.get_field(table, name) == wanted;
        if !is_wanted {
            self.lua.pop(1);
        }
        is_wanted
    }

    fn len_to_first_nil(&mut self, table: Slot) -> i32 {
        let mut len = 0;
        while self.lua.get_item(table, len + 1) != Type::Nil {
            self.lua.pop(1);
            len += 1;
        }
        self.lua.pop(1);
        len
    }

    /// Writes the keys of the table on top, with or without their values, and counts them.
    fn entries(&mut self, depth: usize, with_values: bool) -> Written<usize> {
        let (table, mut cursor, mut len) = (self.lua.top(), Cursor::default(), 0);
        while self.lua.next(table, &mut cursor) {
            self.lua.insert(-2);
            self.value(depth)?;
            if with_values {
                self.value(depth)?;
            }
            self.lua.pop_to(table);
            len += 1;
        }
        Ok(len)
    }
}

/// The message for the value on top of the stack, which a script has raised.
pub(super) fn raised_message(lua: &mut Lua) -> Vec<u8> {
    let mut message = match lua.type_of(-1) {
        Type::Table => {
            lua.get_field(-1, c"err");
            let message = api::text(lua, -1);
            lua.pop(1);
            message.unwrap_or_else(|| b"ERR unknown error".into())
        }
        Type::String | Type::Number => {
            [&b"ERR "[..], &api::text(lua, -1).unwrap_or_default()].concat()
        }
        Type::Boolean => format!("ERR {}", lua.is_truthy(-1)).into(),
        other => format!("ERR {}", other.name()).into(),
    };
    message.truncate(excerpt(&message, usize::MAX).len());
    message
}

/// Whether a value is the error of a command, which the statistics have counted.
pub(super) fn is_counted(lua: &mut Lua, slot: Slot) -> bool {
    lua.type_of(slot) == Type::Table && {
        let is_counted = lua.get_field(slot, COUNTED) == Type::Boolean && lua.is_truthy(-1);
        lua.pop(1);
        is_counted
    }
}

pub(super) fn without_line_ends(mut text: &[u8]) -> &[u8] {
    while let [rest @ .., b'\r' | b'\n'] = text {
        text = rest;
    }
    text
}

fn up_to_nul<'a>(lua: &'a Lua, slot: Slot) -> &'a [u8] {
    excerpt(lua.bytes(slot).unwrap_or_default(), usize::MAX)
}
