//! Raising and catching errors.

use super::push_arguments;
use crate::output::Output;
use crate::raw::Reserved;
use crate::text::until_nul;
use crate::{Error, Lua, Result, Slot, Type, wording};

pub fn assert(lua: &mut Lua) -> Result<usize> {
    lua.check_any(1)?;
    if lua.is_truthy(1) {
        return Ok(lua.argument_count() as usize);
    }
    Err(Error::message(until_nul(lua.optional_bytes(2)?.unwrap_or(b"assertion failed!"))))
}

pub fn error(lua: &mut Lua) -> Result<usize> {
    let level = lua.optional_int(2)?.unwrap_or(1);
    if lua.argument_count() > 0 {
        lua.push_copy(1);
    }
    if level > 0 {
        prefix_position(lua, level)?;
    }
    Err(Error::Top)
}

/// If a string or a number is on top of the stack, pushes it again after a function's position.
pub fn prefix_position(lua: &mut Lua, level: i32) -> Result<()> {
    let mut text = Output::new(lua);
    text.write(lua, &lua.position_prefix(level))?;
    if text.write_value(lua, -1)? {
        text.finish(lua);
    }
    Ok(())
}

pub fn pcall(lua: &mut Lua) -> Result<usize> {
    lua.check_any(1)?;
    lua.push_reserved(Reserved::Handler);
    let handler = lua.top();
    push_arguments(lua, 1);
    let succeeded = lua.try_call_above(handler);
    // Redis's errors are tables, but scripts from before that expect `pcall` to give them text.
    // Any other `err` field is left as a third result, as it is in Redis.
    if !succeeded && lua.type_of(-1) == Type::Table {
        lua.push_bytes(b"err");
        if matches!(lua.get_with_metamethods(-2), Type::String | Type::Number) {
            lua.replace(-2);
        }
    }
    outcome(lua, handler, succeeded)
}

pub fn xpcall(lua: &mut Lua) -> Result<usize> {
    lua.check_any(2)?;
    lua.push_copy(2);
    lua.push_closure(c"handler", call_handler, 1);
    let handler = lua.top();
    lua.push_copy(1);
    let succeeded = lua.try_call_above(handler);
    outcome(lua, handler, succeeded)
}

fn call_handler(lua: &mut Lua) -> Result<usize> {
    lua.push_upvalue(1);
    wording::handle_error(lua)?;
    lua.call(1, 1);
    Ok(1)
}

/// Returns whether a call succeeded in place of its handler, and then what it left above that.
fn outcome(lua: &mut Lua, handler: Slot, succeeded: bool) -> Result<usize> {
    lua.push_boolean(succeeded);
    lua.replace(handler);
    Ok((lua.top() - handler + 1) as usize)
}
