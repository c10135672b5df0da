//! Lua 5.1's own libraries, as far as Redis offers them.

mod base;
mod coroutine;
mod format;
mod math;
mod pattern;
mod protected;
mod search;
mod sort;
mod string;
mod table;

use std::ffi::CStr;

use crate::raw;
use crate::{Lua, Native, Result, Slot};

type Functions = &'static [(&'static CStr, Native)];
type Install = fn(&mut Lua);

/// Lua 5.1's limit on the arguments and results of one native function.
const MAX_NATIVE_VALUES: i64 = 8000;

/// Adds everything to the table of globals, which is on top of the stack and stays there.
pub(crate) fn install(lua: &mut Lua) {
    let libraries: [(&CStr, Install); 5] = [
        (c"coroutine", coroutine::install),
        (c"table", table::install),
        (c"string", string::install),
        (c"math", math::install),
        (c"os", |lua| add(lua, &[(c"clock", clock)])),
    ];
    base::install(lua);
    for (name, install) in libraries {
        lua.push_table(0, 0);
        install(lua);
        lua.set_field(-2, name);
    }
}

/// Adds functions to the table on top of the stack.
fn add(lua: &mut Lua, functions: Functions) {
    for &(name, function) in functions {
        lua.push_function(name, function);
        lua.set_field(-2, name);
    }
}

/// Gives a field of the table on top of the stack a second name.
fn alias(lua: &mut Lua, name: &CStr, other: &CStr) {
    lua.get_field(-1, name);
    lua.set_field(-2, other);
}

fn has_room_for_results(lua: &Lua, count: i64) -> bool {
    i64::from(lua.argument_count()) + count <= MAX_NATIVE_VALUES
}

/// Pushes the arguments from `first` on, and counts them.
fn push_arguments(lua: &mut Lua, first: Slot) -> usize {
    let positions = first..lua.argument_count() + 1;
    positions.clone().for_each(|position| lua.push_copy(position));
    positions.len()
}

fn return_number(lua: &mut Lua, number: f64) -> Result<usize> {
    lua.push_number(number);
    Ok(1)
}

fn return_bytes(lua: &mut Lua, bytes: &[u8]) -> Result<usize> {
    lua.push_bytes(bytes);
    lua.step_over(bytes.len());
    Ok(1)
}

fn return_nil(lua: &mut Lua) -> Result<usize> {
    lua.push_nil();
    Ok(1)
}

/// Adds to a result that is being built, within the memory limit.
fn append(lua: &Lua, out: &mut Vec<u8>, bytes: &[u8]) -> Result<()> {
    if bytes.len() > out.capacity() - out.len() {
        lua.check_room(out.len() + bytes.len())?;
    }
    out.extend_from_slice(bytes);
    Ok(())
}

/// Like [`append`], for a string or a number on the stack. It returns whether it was either.
fn append_value(lua: &Lua, out: &mut Vec<u8>, slot: Slot) -> Result<bool> {
    if let Some(bytes) = lua.bytes(slot) {
        append(lua, out, bytes)?;
    } else if let Some(number) = lua.to_number(slot) {
        append(lua, out, &crate::NumberText::new(number))?;
    } else {
        return Ok(false);
    }
    Ok(true)
}

/// The processor time that the server has used, in seconds. POSIX counts it in microseconds.
fn clock(lua: &mut Lua) -> Result<usize> {
    return_number(lua, raw::clock() as f64 / 1e6)
}
