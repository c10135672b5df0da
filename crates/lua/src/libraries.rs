//! The libraries that Redis adds to Lua.

use crate::Lua;

/// Adds each library to the table of globals, which is on top of the stack and stays there.
pub(crate) fn install(_lua: &mut Lua) {}
