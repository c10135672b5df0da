//! The owner of a state.

use std::ffi::c_int;
use std::hint::black_box;
use std::ptr::NonNull;

use mlua_sys as ffi;

use super::shared::{self, Shared};
use super::{Lua, calls, interrupt, number};
use crate::{Failure, FailureKind, sandbox};

/// An interpreter, with everything that has been loaded into it.
pub struct Vm {
    /// Between calls its stack holds just [`entry`].
    state: NonNull<ffi::lua_State>,
    shared: NonNull<Shared>,
    /// Stays set if a panic leaves the state in the middle of a call.
    entered: bool,
}

// SAFETY: Luau keeps nothing per thread, both pointers are owned, values in `Shared` are `Send`,
// and a loan ends before `enter` returns.
unsafe impl Send for Vm {}

type Task<'a> = &'a mut dyn FnMut(&mut Lua);

impl Vm {
    /// An interpreter with the standard globals and no memory limit.
    pub fn new() -> Self {
        // A linker that reads each archive once must meet a use of this before it reaches Luau.
        black_box(number::write_number as unsafe extern "C" fn(_, _) -> _);

        let shared = NonNull::from(Box::leak(Box::<Shared>::default()));
        // SAFETY: `shared` outlives the state, as `drop` shows. Nothing here raises an error
        // unless the system is out of memory, which ends the process.
        let state = unsafe {
            let state = ffi::lua_newstate(shared::reallocate, shared.as_ptr().cast());
            let state = NonNull::new(state).expect("there is memory for an empty state");
            let callbacks = ffi::lua_callbacks(state.as_ptr());
            (*callbacks).userdata = shared.as_ptr().cast();
            (*callbacks).interrupt = Some(interrupt::interrupt);
            ffi::lua_pushcfunction(state.as_ptr(), entry);
            state
        };
        let mut vm = Self { state, shared, entered: false };
        vm.set_memory_limit(usize::MAX);
        vm.enter(|lua| {
            calls::install(lua);
            sandbox::install(lua);
        })
        .expect("the standard globals can be built");
        vm
    }

    /// Runs `task` on an empty stack, which is dropped afterwards. It fails only if an error is
    /// raised outside [`Lua::run`], which takes a misuse of the stack or a failed [`Lua::call`].
    #[inline]
    pub fn enter<T>(&mut self, task: impl FnOnce(&mut Lua) -> T) -> Result<T, Failure> {
        let (mut task, mut outcome) = (Some(task), None);
        self.protect(&mut |lua| outcome = task.take().map(|task| task(lua)));
        outcome.ok_or(Failure { kind: FailureKind::Raised, position: None })
    }

    fn protect(&mut self, mut task: Task) {
        assert!(!self.entered, "the interpreter was left by a panic");
        self.entered = true;
        let state = self.state.as_ptr();
        // SAFETY: slot 1 holds `entry`, a new stack has room for two more, and `task` outlives
        // the call.
        unsafe {
            ffi::lua_pushvalue(state, 1);
            ffi::lua_pushlightuserdata(state, (&raw mut task).cast());
            if ffi::lua_pcall(state, 1, 0, 0) != ffi::LUA_OK {
                ffi::lua_settop(state, 1);
            }
        }
        self.entered = false;
    }

    /// The memory that the interpreter holds, including garbage that it has yet to collect.
    pub fn used_bytes(&self) -> usize {
        self.shared().used_bytes.get()
    }

    /// A script that would take [`Self::used_bytes`] past this gets `not enough memory`.
    pub fn set_memory_limit(&mut self, limit_bytes: usize) {
        self.shared().limit_bytes.set(limit_bytes);
    }

    fn shared(&self) -> &Shared {
        // SAFETY: it is freed only by `drop`.
        unsafe { self.shared.as_ref() }
    }
}

impl Default for Vm {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        // SAFETY: both are owned, and the state's allocator is done with `shared` once it closes.
        unsafe {
            ffi::lua_close(self.state.as_ptr());
            drop(Box::from_raw(self.shared.as_ptr()));
        }
    }
}

/// # Safety
/// Only `protect` calls it, with a pointer to a `Task`.
unsafe extern "C-unwind" fn entry(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: the one argument is that pointer, and this frame is ours.
    unsafe {
        let task = &mut *ffi::lua_tolightuserdata(state, 1).cast::<Task>();
        ffi::lua_settop(state, 0);
        task(&mut Lua::of_frame(state));
    }
    0
}
