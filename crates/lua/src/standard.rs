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

pub(crate) type Functions = &'static [(&'static CStr, Native)];
type Install = fn(&mut Lua);

/// Lua 5.1's limit on the values that one native function holds, arguments included.
pub(crate) const MAX_SLOTS: Slot = 8000;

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
pub(crate) fn add(lua: &mut Lua, functions: Functions) {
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
    i64::from(lua.argument_count()) + count <= i64::from(MAX_SLOTS)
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

/// The processor time that the server has used, in seconds. POSIX counts it in microseconds.
fn clock(lua: &mut Lua) -> Result<usize> {
    return_number(lua, raw::clock() as f64 / 1e6)
}
