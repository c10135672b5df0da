//! From source text to a function.

use std::ffi::CStr;

use mlua_sys as ffi;

use super::{Lua, Slot};

impl Lua<'_> {
    /// Compiles text and pushes it as a function whose globals are the table `environment`.
    /// With the name `@user_script`, an error reads `user_script:1: ...`.
    pub fn load(&mut self, name: &CStr, source: &[u8], environment: Slot) -> Result<(), Vec<u8>> {
        let environment = self.table(environment);
        // SAFETY: the environment is a table, and the bytecode is the compiler's own.
        let status = unsafe {
            let code = ffi::luau_compile(source, ffi::lua_CompileOptions::default());
            ffi::luau_load(self.state, name.as_ptr(), code.as_ptr().cast(), code.len(), environment)
        };
        self.top += 1;
        if status == ffi::LUA_OK {
            return Ok(());
        }
        let message = self.bytes(-1).unwrap_or_default().to_vec();
        self.pop(1);
        Err(message)
    }

    /// Opens Luau's own libraries, and pushes the table that holds them.
    pub(crate) fn push_luau_globals(&mut self) {
        for open in [
            ffi::luaopen_base,
            ffi::luaopen_coroutine,
            ffi::luaopen_table,
            ffi::luaopen_string,
            ffi::luaopen_math,
        ] {
            // SAFETY: each of these is a C function that takes no argument.
            unsafe {
                ffi::lua_pushcfunction(self.state, open);
                ffi::lua_call(self.state, 0, 0);
            }
        }
        // SAFETY: a push needs only a live state.
        unsafe { ffi::lua_pushvalue(self.state, ffi::LUA_GLOBALSINDEX) };
        self.top += 1;
    }
}
