//! The `string` library, apart from patterns and `format`.

use super::{add, alias, format, has_room_for_results, return_bytes, return_number, search};
use crate::{Error, Lua, Result, Type};

pub fn install(lua: &mut Lua) {
    add(
        lua,
        &[
            (c"byte", byte),
            (c"char", from_codes),
            (c"dump", dump),
            (c"find", search::find),
            (c"format", format::format),
            (c"gmatch", search::each_match),
            (c"gsub", search::substitute),
            (c"len", |lua| {
                lua.check_bytes(1).and_then(|text| return_number(lua, text.len() as f64))
            }),
            (c"lower", |lua| transform(lua, <[u8]>::make_ascii_lowercase)),
            (c"match", search::first_match),
            (c"rep", repeat),
            (c"reverse", |lua| transform(lua, <[u8]>::reverse)),
            (c"sub", substring),
            (c"upper", |lua| transform(lua, <[u8]>::make_ascii_uppercase)),
        ],
    );
    alias(lua, c"gmatch", c"gfind");
}

/// A position from 1, given one that may count back from the end. Before the start it is 0.
pub fn from_start(position: i64, text: &[u8]) -> i64 {
    if position < 0 { (position + text.len() as i64 + 1).max(0) } else { position }
}

/// Both positions count from 1, and are included.
fn slice(text: &[u8], first: i64, last: i64) -> &[u8] {
    let start = from_start(first, text).max(1) - 1;
    let end = from_start(last, text).min(text.len() as i64);
    if start < end { &text[start as usize..end as usize] } else { b"" }
}

fn byte(lua: &mut Lua) -> Result<usize> {
    let text = lua.check_bytes(1)?;
    let first = from_start(lua.optional_integer(2)?.unwrap_or(1), text);
    let bytes = slice(text, first, lua.optional_integer(3)?.unwrap_or(first));
    if !has_room_for_results(lua, bytes.len() as i64) {
        return Err(Error::message("stack overflow (string slice too long)"));
    }
    bytes.iter().for_each(|&byte| lua.push_number(byte.into()));
    Ok(bytes.len())
}

fn from_codes(lua: &mut Lua) -> Result<usize> {
    let code = |position| {
        u8::try_from(lua.check_int(position)?)
            .map_err(|_| Error::argument(position, "invalid value"))
    };
    let bytes = (1..=lua.argument_count()).map(code).collect::<Result<Vec<_>>>()?;
    return_bytes(lua, &bytes)
}

/// Scripts can load no bytecode, here or in Redis, so they are shown none: only its signature.
fn dump(lua: &mut Lua) -> Result<usize> {
    lua.check_type(1, Type::Function)?;
    if !lua.is_lua_function(1) {
        return Err(Error::message("unable to dump given function"));
    }
    return_bytes(lua, b"\x1bLuaQ")
}

fn transform(lua: &mut Lua, change: fn(&mut [u8])) -> Result<usize> {
    let mut text = lua.check_bytes(1)?.to_vec();
    change(&mut text);
    return_bytes(lua, &text)
}

fn repeat(lua: &mut Lua) -> Result<usize> {
    let text = lua.check_bytes(1)?;
    let count = usize::try_from(lua.check_int(2)?).unwrap_or(0);
    lua.check_room(text.len().saturating_mul(count))?;
    return_bytes(lua, &text.repeat(count))
}

fn substring(lua: &mut Lua) -> Result<usize> {
    let text = lua.check_bytes(1)?;
    let part = slice(text, lua.check_integer(2)?, lua.optional_integer(3)?.unwrap_or(-1));
    return_bytes(lua, part)
}
