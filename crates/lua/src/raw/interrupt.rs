//! What happens between the steps of a script: it is stopped, or its garbage is collected.
//!
//! Invariant: once the host has said stop, every step raises an error until the run ends, so no
//! `pcall`, error handler or coroutine can carry on.

use std::ffi::c_int;

use mlua_sys as ffi;

use super::Lua;
use super::calls::{AbortOnPanic, Swapped};
use super::shared::Shared;
use crate::error::OUT_OF_MEMORY;

/// Loop turns, calls and returns between two questions to the host: some tens of microseconds.
pub(super) const STEPS_PER_POLL: u32 = 1000;

impl Lua<'_> {
    /// Counts as a turn of a loop. A native function that may run for long calls it as it goes, and
    /// is unwound if the host wants the script stopped.
    #[inline]
    pub fn step(&mut self) {
        // SAFETY: the state is running this frame.
        self.guarded(|state| unsafe { interrupt(state, -1) });
    }

    /// Counts as the steps that it takes to read or write so many bytes.
    #[inline]
    pub fn step_over(&mut self, bytes: usize) {
        self.shared().count_bytes(bytes);
        self.step();
    }
}

/// Luau calls this at every loop turn, call and return, and from the collector with `phase >= 0`.
///
/// # Safety
/// `state` is the running thread of a `Vm`.
pub(super) unsafe extern "C-unwind" fn interrupt(state: *mut ffi::lua_State, phase: c_int) {
    // SAFETY: the caller promises it.
    let shared = unsafe { Shared::of(state) };
    let steps = shared.steps_until_poll.get();
    if steps > 0 {
        shared.steps_until_poll.set(steps - 1);
    } else if phase < 0 {
        // SAFETY: this is not the collector.
        unsafe { poll(state, shared) }
    }
}

/// # Safety
/// `state` is the running thread, at a point where Luau allows errors and collection.
#[cold]
unsafe fn poll(state: *mut ffi::lua_State, shared: &Shared) {
    let is_limited = shared.loan.get().is_some();
    if is_limited && shared.is_collection_due() {
        // SAFETY: the caller promises it.
        unsafe { shared.collect(state) };
    }
    let error: &[u8] = if should_stop(shared) {
        b"stopped"
    } else if is_limited && !shared.has_room(0) {
        // Only a host function can have gone past the limit.
        OUT_OF_MEMORY
    } else {
        return shared.steps_until_poll.set(STEPS_PER_POLL);
    };
    // SAFETY: the caller promises it, and there is room for the error.
    unsafe {
        ffi::lua_rawcheckstack(state, 1);
        ffi::lua_pushlstring_(state, error.as_ptr().cast(), error.len());
        ffi::lua_error(state);
    }
}

fn should_stop(shared: &Shared) -> bool {
    let taken = Swapped::new(shared, None);
    if let Some(loan) = taken.previous.filter(|_| !shared.stopping.get()) {
        let _guard = AbortOnPanic;
        // SAFETY: the loan has been taken, and it came with this function.
        shared.stopping.set(unsafe { (loan.should_stop)(loan.context) });
    }
    shared.stopping.get()
}
