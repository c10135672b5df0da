//! What a script is given: its arguments, and the replies of the commands that it calls.

use std::ffi::CStr;

use levee_lua::Lua;
use levee_protocol::{Args, Item, Items};

/// The field that marks an error as having been counted in the statistics already.
pub(super) const COUNTED: &CStr = c"ignore_error_stats_update";

/// Pushes an array of strings.
#[inline]
pub(super) fn push_strings(lua: &mut Lua, strings: Args) {
    lua.push_table(strings.len(), 0);
    for (index, string) in (1..).zip(strings.iter()) {
        lua.push_bytes(string);
        lua.set_item(-2, index);
    }
}

/// Pushes `{err = message}`.
pub(super) fn push_error(lua: &mut Lua, message: &[u8]) {
    push_wrapped(lua, c"err", |lua| lua.push_bytes(message));
}

/// Pushes the next whole reply.
pub(super) fn push_reply(lua: &mut Lua, items: &mut Items) {
    match items.next().unwrap_or(Item::Null) {
        Item::Integer(number) => lua.push_number(number as f64),
        Item::Bulk(bytes) => lua.push_bytes(bytes),
        Item::Missing => lua.push_boolean(false),
        Item::Null => lua.push_nil(),
        Item::Boolean(value) => lua.push_boolean(value),
        Item::Status(text) => push_wrapped(lua, c"ok", |lua| lua.push_bytes(text)),
        Item::Error(message) => {
            push_error(lua, message);
            lua.push_boolean(true);
            lua.set_field(-2, COUNTED);
        }
        Item::Double(text) => {
            let number = crate::double::parse_leniently(text).unwrap_or(f64::NAN);
            push_wrapped(lua, c"double", |lua| lua.push_number(number));
        }
        Item::BigNumber(digits) => push_wrapped(lua, c"big_number", |lua| lua.push_bytes(digits)),
        Item::Verbatim { format, text } => push_wrapped(lua, c"verbatim_string", |lua| {
            push_wrapped(lua, c"string", |lua| lua.push_bytes(text));
            lua.push_bytes(format);
            lua.set_field(-2, c"format");
        }),
        Item::Array(len) => {
            lua.push_table(len, 0);
            for index in (1..).take(len) {
                push_reply(lua, items);
                lua.set_item(-2, index);
            }
        }
        Item::Set(len) => push_entries(lua, c"set", len, |lua| {
            push_reply(lua, items);
            lua.push_boolean(true);
        }),
        Item::Map(len) => push_entries(lua, c"map", len, |lua| {
            push_reply(lua, items);
            push_reply(lua, items);
        }),
    }
}

/// Pushes a table whose one field is what `push_value` pushes.
#[inline]
fn push_wrapped(lua: &mut Lua, field: &CStr, push_value: impl FnOnce(&mut Lua)) {
    lua.push_table(0, 1);
    push_value(lua);
    lua.set_field(-2, field);
}

fn push_entries(lua: &mut Lua, field: &CStr, len: usize, mut push_entry: impl FnMut(&mut Lua)) {
    push_wrapped(lua, field, |lua| {
        lua.push_table(0, len);
        for _ in 0..len {
            push_entry(lua);
            lua.set(-3);
        }
    });
}
