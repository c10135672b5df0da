//! Chunks on their way in, and what the call stack can say about them.

use std::ffi::{CStr, c_char};
use std::mem;

use mlua_sys as ffi;

use super::{Lua, Slot};
use crate::Position;
use crate::compiler::Bytecode;

/// A function that has been called and has not returned.
#[derive(Clone, Copy)]
pub(crate) enum Frame {
    /// 0 is the running function, and 1 the one that called it.
    Level(i32),
    /// The innermost one of the coroutine in a slot.
    OfThread(Slot),
}

/// # Safety
/// `text` is null or a C string.
unsafe fn copy(text: *const c_char) -> Vec<u8> {
    // SAFETY: the caller promises it.
    if text.is_null() { Vec::new() } else { unsafe { CStr::from_ptr(text) }.to_bytes().to_vec() }
}

impl Lua<'_> {
    pub(crate) fn load_bytecode(
        &mut self,
        name: &CStr,
        code: &Bytecode,
        environment: Slot,
    ) -> Result<(), Vec<u8>> {
        let (environment, code) = (self.table(environment), code.as_bytes());
        // SAFETY: the environment is a table, and only the compiler makes `Bytecode`. A safe
        // environment turns on Luau's inline builtins, which the compiler relies on.
        let status = unsafe {
            ffi::lua_setsafeenv(self.state, environment, 1);
            self.guarded(|state| {
                ffi::luau_load(state, name.as_ptr(), code.as_ptr().cast(), code.len(), environment)
            })
        };
        self.top += 1;
        if status == ffi::LUA_OK {
            return Ok(());
        }
        let message = self.bytes(-1).unwrap_or_default().to_vec();
        self.pop(1);
        Err(message)
    }

    /// Pushes the globals of the nearest caller that is written in Lua, or nothing.
    pub(crate) fn push_callers_environment(&mut self) -> bool {
        // SAFETY: the state is live.
        let depth = unsafe { ffi::lua_stackdepth(self.state) };
        let Some(level) = (1..depth).find(|&level| self.line_of(Frame::Level(level)).is_some())
        else {
            return false;
        };
        // SAFETY: there is room for the function that `f` pushes, since the level exists, and its
        // environment then takes its place.
        unsafe {
            self.guarded(|state| ffi::lua_rawcheckstack(state, 2));
            ffi::lua_getinfo(self.state, level, c"f".as_ptr(), &mut mem::zeroed());
            self.guarded(|state| ffi::lua_getfenv(state, -1));
            ffi::lua_remove(self.state, -2);
        }
        self.top += 1;
        true
    }

    /// Where a function on the call stack is, if it is written in Lua. Level 1 called this one.
    pub fn position(&self, level: i32) -> Option<Position> {
        // The compiler gives every function its chunk's whole name.
        let (source, line) = self.describe(Frame::Level(level), c"ln", |info| info.name)?;
        Some(Position { source, line })
    }

    /// `user_script:1: ` for a function written in Lua, and nothing for another.
    pub fn position_prefix(&self, level: i32) -> Vec<u8> {
        self.prefix_of(Frame::Level(level))
    }

    pub(crate) fn prefix_of(&self, frame: Frame) -> Vec<u8> {
        let found = self.describe(frame, c"ls", |info| info.short_src);
        found.map_or_else(Vec::new, |(name, line)| [name, format!(":{line}: ").into()].concat())
    }

    fn line_of(&self, frame: Frame) -> Option<i32> {
        self.describe(frame, c"l", |info| info.name).map(|(_, line)| line)
    }

    /// One of a Lua function's texts, and its current line.
    fn describe(
        &self,
        frame: Frame,
        fields: &CStr,
        text: fn(&ffi::lua_Debug) -> *const c_char,
    ) -> Option<(Vec<u8>, i32)> {
        let (thread, level) = self.locate(frame)?;
        // SAFETY: zeroes are a valid `lua_Debug`. No caller asks for `f`, which would push, and
        // each text is null, or lives as long as `info` and the function do.
        unsafe {
            let mut info = mem::zeroed();
            let found = ffi::lua_getinfo(thread, level, fields.as_ptr(), &mut info) != 0;
            (found && info.currentline >= 0).then(|| (copy(text(&info)), info.currentline))
        }
    }

    fn locate(&self, frame: Frame) -> Option<(*mut ffi::lua_State, i32)> {
        match frame {
            Frame::Level(level) => (level >= 0).then_some((self.state, level)),
            Frame::OfThread(slot) => Some((self.thread(slot)?, 0)),
        }
    }

    /// Pushes an operand of the instruction that a frame has reached, and returns what the compiler
    /// called it. A lone operand that has no name is not noted.
    pub(crate) fn push_operand(&mut self, frame: Frame, index: usize) -> Option<Vec<u8>> {
        let (thread, level) = self.locate(frame)?;
        // SAFETY: both stacks have room. A name comes with a value on `thread`, and lives as long
        // as its function.
        let naming = unsafe {
            if ffi::lua_checkstack(thread, 1) == 0 || ffi::lua_checkstack(self.state, 1) == 0 {
                return None;
            }
            let naming = ffi::lua_getlocal(thread, level, i32::from(u8::try_from(index).ok()?) + 1);
            if naming.is_null() {
                return None;
            }
            ffi::lua_xmove(thread, self.state, 1);
            copy(naming)
        };
        self.top += 1;
        Some(naming)
    }
}
