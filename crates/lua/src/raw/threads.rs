//! Coroutines.

use std::ffi::c_int;

use mlua_sys as ffi;

use super::{Frame, Lua, Slot, Type};
use crate::{Error, Result, wording};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ThreadStatus {
    Running,
    Suspended,
    Normal,
    Dead,
}

impl ThreadStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Suspended => "suspended",
            Self::Normal => "normal",
            Self::Dead => "dead",
        }
    }
}

impl Lua<'_> {
    pub(super) fn thread(&self, slot: Slot) -> Option<*mut ffi::lua_State> {
        // SAFETY: the slot exists.
        Some(unsafe { ffi::lua_tothread(self.state, self.find(slot)?) })
            .filter(|thread| !thread.is_null())
    }

    pub(crate) fn is_lua_function(&self, slot: Slot) -> bool {
        // SAFETY: the slot exists.
        self.find(slot).is_some_and(|slot| unsafe { ffi::lua_isLfunction(self.state, slot) != 0 })
    }

    /// Pushes a coroutine that will call the value in a slot.
    pub(crate) fn push_thread(&mut self, body: Slot) {
        let body = self.existing(body);
        // SAFETY: the slot exists, and a new thread has room for a value.
        unsafe { self.guarded(|state| ffi::lua_xpush(state, ffi::lua_newthread(state), body)) };
        self.top += 1;
    }

    /// Pushes the running coroutine, or nil outside one.
    pub(crate) fn push_running_thread(&mut self) {
        // SAFETY: a push needs only a live state.
        let is_main = unsafe { self.guarded(|state| ffi::lua_pushthread(state)) != 0 };
        self.top += 1;
        if is_main {
            self.pop(1);
            self.push_nil();
        }
    }

    pub(crate) fn push_yield_function(&mut self) {
        // SAFETY: a push needs only a live state.
        unsafe { self.guarded(|state| ffi::lua_pushcfunction(state, yield_arguments)) };
        self.top += 1;
    }

    pub(crate) fn thread_status(&self, slot: Slot) -> Option<ThreadStatus> {
        // SAFETY: a thread on the stack is live, and belongs to the same state.
        Some(match unsafe { ffi::lua_costatus(self.state, self.thread(slot)?) } {
            ffi::LUA_CORUN => ThreadStatus::Running,
            ffi::LUA_COSUS => ThreadStatus::Suspended,
            ffi::LUA_CONOR => ThreadStatus::Normal,
            _ => ThreadStatus::Dead,
        })
    }

    /// Pops `arguments` values and resumes the coroutine in a slot below them. It pushes and counts
    /// what that yields or returns, or else pushes the error.
    pub(crate) fn resume(&mut self, slot: Slot, arguments: usize) -> Result<usize> {
        let (slot, arguments) = (self.absolute(slot), self.spare(arguments));
        if self.type_of(slot) != Type::Thread || slot > self.top - arguments {
            self.misuse(c"there is no coroutine below the arguments");
        }
        let (thread, status) =
            self.thread(slot).zip(self.thread_status(slot)).expect("it is a thread");
        if status != ThreadStatus::Suspended {
            self.push_bytes(format!("cannot resume {} coroutine", status.name()).as_bytes());
            return Err(Error::Top);
        }
        // SAFETY: the thread is suspended, and its slot keeps it alive. Each stack has room for what
        // is moved to it, and a thread that failed has its error on top.
        let (failed, results) = unsafe {
            if ffi::lua_checkstack(thread, arguments) == 0 {
                return Err(Error::message("too many arguments to resume"));
            }
            ffi::lua_xmove(self.state, thread, arguments);
            self.top -= arguments;
            let failed = ffi::lua_resume_(thread, self.state, arguments) > ffi::LUA_YIELD;
            let results = if failed { 1 } else { ffi::lua_gettop(thread) };
            if ffi::lua_checkstack(self.state, results) == 0 {
                ffi::lua_pop(thread, results);
                return Err(Error::message("too many results to resume"));
            }
            ffi::lua_xmove(thread, self.state, results);
            (failed, results)
        };
        self.top += results;
        if failed {
            wording::reword(self, Frame::OfThread(slot));
            return Err(Error::Top);
        }
        Ok(results as usize)
    }
}

/// # Safety
/// Luau calls it.
unsafe extern "C-unwind" fn yield_arguments(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: the values exist. Luau refuses to yield across any other native function.
    unsafe { ffi::lua_yield(state, ffi::lua_gettop(state)) }
}
