//! The `coroutine` library.

use super::protected::prefix_position;
use super::{add, push_arguments, return_bytes};
use crate::{Error, Lua, Result};

pub fn install(lua: &mut Lua) {
    add(
        lua,
        &[
            (c"create", create),
            (c"resume", resume),
            (c"running", running),
            (c"status", status),
            (c"wrap", wrap),
        ],
    );
    lua.push_yield_function();
    lua.set_field(-2, c"yield");
}

fn create(lua: &mut Lua) -> Result<usize> {
    if !lua.is_lua_function(1) {
        return Err(Error::argument(1, "Lua function expected"));
    }
    lua.push_thread(1);
    Ok(1)
}

fn check_status(lua: &Lua) -> Result<&'static str> {
    let status = lua.thread_status(1).ok_or_else(|| Error::argument(1, "coroutine expected"))?;
    Ok(status.name())
}

fn resume(lua: &mut Lua) -> Result<usize> {
    check_status(lua)?;
    let arguments = push_arguments(lua, 2);
    let (succeeded, results) = match lua.resume(1, arguments) {
        Ok(results) => (true, results),
        Err(Error::Top) => (false, 1),
        Err(other) => return Err(other),
    };
    lua.push_boolean(succeeded);
    lua.insert(-1 - results as i32);
    Ok(results + 1)
}

fn running(lua: &mut Lua) -> Result<usize> {
    lua.push_running_thread();
    Ok(1)
}

fn status(lua: &mut Lua) -> Result<usize> {
    return_bytes(lua, check_status(lua)?.as_bytes())
}

fn wrap(lua: &mut Lua) -> Result<usize> {
    create(lua)?;
    lua.push_closure(c"wrapped", resume_wrapped, 1);
    Ok(1)
}

fn resume_wrapped(lua: &mut Lua) -> Result<usize> {
    lua.push_upvalue(1);
    let (thread, arguments) = (lua.top(), push_arguments(lua, 1));
    let outcome = lua.resume(thread, arguments);
    if matches!(outcome, Err(Error::Top)) {
        prefix_position(lua, 1)?;
    }
    outcome
}
