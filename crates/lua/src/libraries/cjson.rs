//! `cjson`: JSON to and from Lua's values.

mod decode;
mod encode;
mod lexer;
mod settings;

use super::{Functions, label};
use crate::{Error, Lua, Result};

/// Each has one upvalue, which says where its [`settings`] are.
const FUNCTIONS: Functions = &[
    (c"encode", encode::encode),
    (c"decode", decode::decode),
    (c"encode_sparse_array", settings::encode_sparse_array),
    (c"encode_max_depth", settings::encode_max_depth),
    (c"decode_max_depth", settings::decode_max_depth),
    (c"encode_number_precision", settings::encode_number_precision),
    (c"encode_keep_buffer", settings::encode_keep_buffer),
    (c"encode_invalid_numbers", settings::encode_invalid_numbers),
    (c"decode_invalid_numbers", settings::decode_invalid_numbers),
    (c"new", new),
];

/// Pushes the library that every script sees.
pub(super) fn push_shared(lua: &mut Lua) {
    lua.push_nil();
    wrap_in_library(lua);
}

/// Makes a copy of the library that has settings of its own.
fn new(lua: &mut Lua) -> Result<usize> {
    lua.push_table(0, 0);
    wrap_in_library(lua);
    Ok(1)
}

/// Replaces the value on top of the stack with a library whose functions have it as their upvalue.
fn wrap_in_library(lua: &mut Lua) {
    lua.push_table(0, 0);
    for &(name, function) in FUNCTIONS {
        lua.push_copy(-2);
        lua.push_closure(name, function, 1);
        lua.set_field(-2, name);
    }
    lua.push_null();
    lua.set_field(-2, c"null");
    label(lua, b"cjson", b"2.1.0");
    lua.remove(-2);
}

fn check_one_argument(lua: &Lua) -> Result<()> {
    if lua.argument_count() != 1 {
        return Err(Error::argument(1, "expected 1 argument"));
    }
    Ok(())
}
