//! The libraries that Redis adds to Lua.
//!
//! Invariant: only `cmsgpack.pack`, which stops at 16 levels, recurses on what a script gives it.
//! The others keep their place on the heap, so no input can overflow the thread's stack.

mod bit;
mod cjson;
mod cmsgpack;
mod structs;

use crate::standard::{self, Functions, MAX_SLOTS};
use crate::{Lua, Slot, Type};

/// Adds each library to the table of globals, which is on top of the stack and stays there.
pub(crate) fn install(lua: &mut Lua) {
    push_library(lua, bit::FUNCTIONS);
    lua.set_field(-2, c"bit");
    cjson::push_shared(lua);
    lua.set_field(-2, c"cjson");
    push_library(lua, cmsgpack::FUNCTIONS);
    label(lua, b"cmsgpack", b"lua-cmsgpack 0.4.0");
    lua.set_field(-2, c"cmsgpack");
    push_library(lua, structs::FUNCTIONS);
    lua.set_field(-2, c"struct");
}

fn push_library(lua: &mut Lua, functions: Functions) {
    lua.push_table(0, functions.len());
    standard::add(lua, functions);
}

/// Names the library on top of the stack, and the version whose behaviour it has.
fn label(lua: &mut Lua, name: &[u8], version: &[u8]) {
    for (field, text) in [(c"_NAME", name), (c"_VERSION", version)] {
        lua.push_bytes(text);
        lua.set_field(-2, field);
    }
}

/// A key that could be a place in an array: a whole number from 1 to `i32::MAX`.
fn array_index(lua: &Lua, key: Slot) -> Option<i32> {
    if lua.type_of(key) != Type::Number {
        return None;
    }
    let number = lua.to_number(key)?;
    Some(number as i32).filter(|&index| index > 0 && f64::from(index) == number)
}
