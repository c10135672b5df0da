//! Calls in both directions, and the context that a host lends to a run.
//!
//! Invariant: whoever uses a lent context first takes the loan out of [`Shared`], so there is
//! never a second `&mut` to it.

use std::any::TypeId;
use std::ffi::{CStr, c_int, c_void};
use std::{mem, process, thread};

use mlua_sys as ffi;

use super::shared::{Loan, Shared};
use super::{Lua, Reserved, Slot, Type};
use crate::{Error, Failure, FailureKind, Position, Result};

/// Loop turns, calls and returns between two questions to the host: some tens of microseconds.
const STEPS_PER_POLL: u32 = 1000;

const OUT_OF_MEMORY: &[u8] = b"not enough memory";

/// A function for scripts to call. It returns how many values on top of the stack are results.
pub type Native = fn(&mut Lua) -> Result<usize>;

/// A [`Native`] that also gets the context which [`Lua::run`] was lent.
pub type HostFunction<H> = for<'c> fn(&mut Lua, &mut <H as Host>::Context<'c>) -> Result<usize>;

/// Names the type of context that a program lends to its scripts.
pub trait Host: 'static {
    type Context<'c>: ?Sized;

    /// Asked now and then during a run. After one `true`, the script fails whatever it catches.
    fn should_stop(context: &mut Self::Context<'_>) -> bool;
}

/// Puts the previous loan back, even when an error unwinds.
struct Swapped<'a> {
    shared: &'a Shared,
    previous: Option<Loan>,
}

impl<'a> Swapped<'a> {
    #[inline]
    fn new(shared: &'a Shared, loan: Option<Loan>) -> Self {
        Self { shared, previous: shared.loan.replace(loan) }
    }
}

impl Drop for Swapped<'_> {
    #[inline]
    fn drop(&mut self) {
        self.shared.loan.set(self.previous);
    }
}

/// Luau lets a panic through without unwinding its own stack, so none may be caught beyond it.
struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if thread::panicking() {
            process::abort();
        }
    }
}

impl Lua<'_> {
    /// Pushes a function. Errors about its arguments call it `name`.
    pub fn push_function(&mut self, name: &CStr, function: Native) {
        self.push_closure(name, function, 0);
    }

    /// Pops `upvalues` values, at most 16, and pushes a function that holds them.
    pub fn push_closure(&mut self, name: &CStr, function: Native, upvalues: usize) {
        // SAFETY: `call_native` expects a `Native`.
        unsafe { self.push_wrapped(name, call_native, function as *mut c_void, upvalues) }
    }

    /// Pushes a function that fails unless it is called within a [`Self::run`] for the same host.
    pub fn push_host_function<H: Host>(&mut self, name: &CStr, function: HostFunction<H>) {
        // SAFETY: `call_host::<H>` expects a `HostFunction<H>`.
        unsafe { self.push_wrapped(name, call_host::<H>, function as *mut c_void, 0) }
    }

    /// # Safety
    /// `function` is what `wrapper` expects in its first upvalue.
    unsafe fn push_wrapped(
        &mut self,
        name: &CStr,
        wrapper: ffi::lua_CFunction,
        function: *mut c_void,
        upvalues: usize,
    ) {
        if upvalues > 16 {
            self.misuse(c"too many upvalues");
        }
        let upvalues = self.spare(upvalues);
        // SAFETY: the upvalues may be popped, and Luau copies the name.
        unsafe {
            ffi::lua_pushlightuserdata(self.state, function);
            ffi::lua_insert(self.state, -1 - upvalues);
            ffi::lua_pushcclosured(self.state, wrapper, name.as_ptr(), upvalues + 1);
        }
        self.top += 1 - upvalues;
    }

    /// Pushes one of the running function's upvalues, counted from 1, or nil.
    #[inline]
    pub fn push_upvalue(&mut self, index: u8) {
        // SAFETY: Luau checks the index. The first upvalue is the function pointer, which is skipped.
        unsafe {
            ffi::lua_pushvalue(self.state, ffi::lua_upvalueindex(i32::from(index.max(1)) + 1))
        };
        self.top += 1;
    }

    /// Pops `arguments` values and the function below them, calls it, and pushes `results` values.
    /// An error unwinds through the caller.
    #[inline]
    pub fn call(&mut self, arguments: usize, results: u8) {
        let popped = self.spare(arguments.saturating_add(1));
        // SAFETY: the function and its arguments may be popped.
        unsafe { ffi::lua_call(self.state, popped - 1, results.into()) };
        self.top += Slot::from(results) - popped;
    }

    /// Like [`Self::call`], but an error is caught, and its value pushed in place of the results.
    pub fn try_call(&mut self, arguments: usize, results: u8) -> Result<()> {
        if self.protected_call(arguments, results, 0) == ffi::LUA_OK {
            Ok(())
        } else {
            Err(Error::Top)
        }
    }

    #[inline]
    fn protected_call(&mut self, arguments: usize, results: u8, handler: Slot) -> c_int {
        let popped = self.spare(arguments.saturating_add(1));
        // SAFETY: the function and its arguments may be popped, and the handler is below them.
        let status = unsafe { ffi::lua_pcall(self.state, popped - 1, results.into(), handler) };
        self.top += if status == ffi::LUA_OK { results.into() } else { 1 } - popped;
        status
    }

    /// Runs a script: a [`Self::try_call`] under the memory limit, during which host functions and
    /// [`Host::should_stop`] get `context`. Lua code that is run any other way cannot be stopped.
    pub fn run<H: Host>(
        &mut self,
        mut context: &mut H::Context<'_>,
        arguments: usize,
        results: u8,
    ) -> std::result::Result<(), Failure> {
        let handler = self.top + 1 - self.spare(arguments.saturating_add(1));
        self.push_reserved(Reserved::ErrorHandler);
        self.insert(handler);

        let shared = self.shared();
        shared.steps_until_poll.set(STEPS_PER_POLL);
        let context = (&raw mut context).cast();
        let loan = Loan { host: TypeId::of::<H>(), context, should_stop: should_stop::<H> };
        let lent = Swapped::new(shared, Some(loan));
        let status = self.protected_call(arguments, results, handler);
        drop(lent);

        self.remove(handler);
        self.owned().for_run.clear();
        if status == ffi::LUA_OK && !shared.stopping.get() {
            return Ok(());
        }
        Err(self.failure(status, handler))
    }

    /// Leaves just the error's value, in `slot`.
    #[cold]
    fn failure(&mut self, status: c_int, slot: Slot) -> Failure {
        let kind = if self.shared().stopping.replace(false) {
            self.pop_to(slot - 1);
            self.push_bytes(b"stopped");
            FailureKind::Stopped
        } else if status == ffi::LUA_ERRMEM || self.bytes(slot) == Some(OUT_OF_MEMORY) {
            self.collect_garbage();
            FailureKind::OutOfMemory
        } else {
            FailureKind::Raised
        };
        Failure { kind, position: self.owned().error_position.take() }
    }

    /// Counts as a turn of a loop. A native function that may run for long calls it as it goes, and
    /// is unwound if the host wants the script stopped.
    #[inline]
    pub fn step(&mut self) {
        // SAFETY: the state is running this frame.
        unsafe { interrupt(self.state, -1) }
    }

    /// Where a function on the call stack is, if it is written in Lua. Level 1 called this one.
    pub fn position(&self, level: i32) -> Option<Position> {
        let frame = self.frame(level, c"sl").filter(|frame| frame.currentline >= 0)?;
        // SAFETY: `s` fills in the source, which lives as long as its function.
        let source = unsafe { CStr::from_ptr(frame.source) }.to_bytes().to_vec();
        Some(Position { source, line: frame.currentline })
    }

    /// `user_script:1: ` for a function written in Lua, and nothing for another.
    pub fn position_prefix(&mut self, level: i32) -> Vec<u8> {
        // SAFETY: it pushes one string, for any level that is not negative.
        unsafe { ffi::luaL_where(self.state, level.max(0)) };
        self.top += 1;
        let prefix = self.bytes(-1).unwrap_or_default().to_vec();
        self.pop(1);
        prefix
    }

    fn frame(&self, level: i32, fields: &CStr) -> Option<ffi::lua_Debug> {
        // SAFETY: zeroes are a valid `lua_Debug`, and no caller asks for `f`, which would push.
        unsafe {
            let mut frame = mem::zeroed();
            (level >= 0 && ffi::lua_getinfo(self.state, level, fields.as_ptr(), &mut frame) != 0)
                .then_some(frame)
        }
    }

    /// Lua 5.1 takes a function's name from the call, so one that native code calls has none.
    fn own_name(&self) -> String {
        let name = self
            .position(1)
            .and(self.frame(0, c"n"))
            .map(|frame| frame.name)
            .filter(|name| !name.is_null());
        // SAFETY: the name lives as long as the running function.
        name.map_or("?".into(), |name| unsafe { CStr::from_ptr(name) }.to_string_lossy().into())
    }

    /// Hands a native function's outcome to Luau.
    #[inline]
    fn finish(&mut self, outcome: Result<usize>) -> c_int {
        match outcome {
            Ok(results) if results <= self.top as usize => results as c_int,
            Ok(_) => self.misuse(c"more results than values"),
            Err(error) => self.raise(error),
        }
    }

    #[cold]
    fn raise(&mut self, error: Error) -> ! {
        match error {
            Error::Top if self.type_of(-1) == Type::None => self.push_nil(),
            Error::Top => {}
            Error::OutOfMemory => self.push_bytes(OUT_OF_MEMORY),
            Error::Message(text) => {
                let prefix = self.position_prefix(1);
                self.push_bytes(&[&prefix, &*text].concat());
            }
            Error::Argument { position, problem } => {
                let name = self.own_name();
                self.raise(Error::message(format!(
                    "bad argument #{position} to '{name}' ({problem})"
                )))
            }
        }
        // SAFETY: the error's value is on top, and the call is protected.
        unsafe { ffi::lua_error(self.state) }
    }
}

pub(super) fn install(lua: &mut Lua) {
    lua.push_function(c"handler", note_error_position);
    lua.set_reserved(Reserved::ErrorHandler);
}

/// Runs where an error that will end the run was raised, before the call stack unwinds.
fn note_error_position(lua: &mut Lua) -> Result<usize> {
    lua.owned().error_position = lua.position(1).or_else(|| lua.position(2));
    Ok(1)
}

/// # Safety
/// Luau calls it, as a closure whose first upvalue is a `Native`.
unsafe extern "C-unwind" fn call_native(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: the caller promises it, and nothing can change that upvalue.
    let (mut lua, function) = unsafe {
        let function = ffi::lua_tolightuserdata(state, ffi::lua_upvalueindex(1));
        (Lua::of_frame(state), mem::transmute::<*mut c_void, Native>(function))
    };
    let guard = AbortOnPanic;
    let outcome = function(&mut lua);
    mem::forget(guard);
    lua.finish(outcome)
}

/// # Safety
/// Luau calls it, as a closure whose first upvalue is a `HostFunction<H>`.
unsafe extern "C-unwind" fn call_host<H: Host>(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: the caller promises it, and nothing can change that upvalue.
    let (mut lua, function) = unsafe {
        let function = ffi::lua_tolightuserdata(state, ffi::lua_upvalueindex(1));
        (Lua::of_frame(state), mem::transmute::<*mut c_void, HostFunction<H>>(function))
    };
    // One command can take as long as many turns of a loop, and none may start after a stop.
    lua.step();
    let taken = Swapped::new(lua.shared(), None);
    let Some(loan) = taken.previous.filter(|loan| loan.host == TypeId::of::<H>()) else {
        lua.misuse(c"this function cannot be called here");
    };
    let guard = AbortOnPanic;
    // SAFETY: the loan is from a `run::<H>` that has not returned, and it has been taken. The
    // function works for any lifetime, so it cannot tell that this one was lost.
    let outcome = function(&mut lua, unsafe { *loan.context.cast::<&mut H::Context<'_>>() });
    mem::forget(guard);
    drop(taken);
    lua.finish(outcome)
}

/// # Safety
/// `context` is from a loan that `run::<H>` made, and which the caller has taken.
unsafe fn should_stop<H: Host>(context: *mut c_void) -> bool {
    // SAFETY: the caller promises it.
    H::should_stop(unsafe { *context.cast::<&mut H::Context<'_>>() })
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
    } else if phase < 0 && poll(shared) {
        // SAFETY: Luau allows an error here, except from the collector.
        unsafe {
            ffi::lua_rawcheckstack(state, 1);
            ffi::lua_pushnil(state);
            ffi::lua_error(state);
        }
    }
}

/// Whether to stop. Once it is so, the count stays at zero and every step raises again.
#[cold]
fn poll(shared: &Shared) -> bool {
    let taken = Swapped::new(shared, None);
    if let Some(loan) = taken.previous.filter(|_| !shared.stopping.get()) {
        let _guard = AbortOnPanic;
        // SAFETY: the loan has been taken, and it came with this function.
        shared.stopping.set(unsafe { (loan.should_stop)(loan.context) });
    }
    if !shared.stopping.get() {
        shared.steps_until_poll.set(STEPS_PER_POLL);
    }
    shared.stopping.get()
}
