//! Calls in both directions, and the context that a host lends to a run.
//!
//! Invariant: whoever uses a lent context first takes the loan out of [`Shared`], so there is
//! never a second `&mut` to it.

use std::any::TypeId;
use std::ffi::{CStr, c_int, c_void};
use std::{mem, process, thread};

use mlua_sys as ffi;

use super::interrupt::STEPS_PER_POLL;
use super::shared::{Loan, Shared};
use super::{Frame, Lua, Reserved, Slot, Type};
use crate::error::OUT_OF_MEMORY;
use crate::{Error, Failure, FailureKind, Result, wording};

/// A run that grows the heap by this much, and doubles it, ends with a collection. Otherwise that
/// garbage would stay until later scripts had allocated as much again.
const LARGE_GROWTH_BYTES: usize = 4 << 20;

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
pub(super) struct Swapped<'a> {
    shared: &'a Shared,
    pub previous: Option<Loan>,
}

impl<'a> Swapped<'a> {
    #[inline]
    pub fn new(shared: &'a Shared, loan: Option<Loan>) -> Self {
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
pub(super) struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if thread::panicking() {
            process::abort();
        }
    }
}

impl<'call> Lua<'call> {
    /// Pushes a function. `name` is for debuggers: as in Lua 5.1, errors name it as its caller did.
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
            self.guarded(|state| ffi::lua_pushlightuserdata(state, function));
            ffi::lua_insert(self.state, -1 - upvalues);
            self.guarded(|state| {
                ffi::lua_pushcclosured(state, wrapper, name.as_ptr(), upvalues + 1)
            });
        }
        self.top += 1 - upvalues;
    }

    /// Pushes one of the running function's upvalues, counted from 1, or nil.
    #[inline]
    pub fn push_upvalue(&mut self, index: u8) {
        // SAFETY: Luau checks the index.
        unsafe { self.guarded(|state| ffi::lua_pushvalue(state, upvalue_slot(index))) };
        self.top += 1;
    }

    /// Pushes an upvalue as if it were one more argument, so that its bytes can be borrowed.
    pub(crate) fn pin_upvalue(&mut self, index: u8) -> Option<&'call [u8]> {
        self.push_upvalue(index);
        self.arguments = self.top;
        self.argument_bytes(-1)
    }

    /// Pops a value into one of the running function's upvalues.
    pub(crate) fn set_upvalue(&mut self, index: u8) {
        // SAFETY: Luau checks the index.
        if unsafe { ffi::lua_type(self.state, upvalue_slot(index)) } == ffi::LUA_TNONE {
            self.misuse(c"no such upvalue");
        }
        self.top -= self.spare(1);
        // SAFETY: the upvalue exists, and the value may be popped.
        unsafe { ffi::lua_replace(self.state, upvalue_slot(index)) };
    }

    /// Pops `arguments` values and the function below them, calls it, and pushes `results` values.
    /// An error unwinds through the caller.
    #[inline]
    pub fn call(&mut self, arguments: usize, results: u8) {
        let popped = self.spare(arguments.saturating_add(1));
        // SAFETY: the function and its arguments may be popped.
        unsafe { self.guarded(|state| ffi::lua_call(state, popped - 1, results.into())) };
        self.top += Slot::from(results) - popped;
    }

    /// Like [`Self::call`], but an error is caught, and its value pushed in place of the results.
    pub fn try_call(&mut self, arguments: usize, results: u8) -> Result<()> {
        let status = self.call_under(Reserved::Handler, arguments, results);
        if status == ffi::LUA_OK { Ok(()) } else { Err(Error::Top) }
    }

    /// Calls the function above `handler` with the values above that, and leaves all of its results
    /// in their place. After an error it leaves what the handler made of it, and returns false.
    pub(crate) fn try_call_above(&mut self, handler: Slot) -> bool {
        let handler = self.existing(handler);
        self.protected_call(handler, ffi::LUA_MULTRET) == ffi::LUA_OK
    }

    #[inline]
    fn call_under(&mut self, handler: Reserved, arguments: usize, results: u8) -> c_int {
        let slot = self.top + 1 - self.spare(arguments.saturating_add(1));
        self.push_reserved(handler);
        self.insert(slot);
        let status = self.protected_call(slot, results.into());
        self.remove(slot);
        status
    }

    #[inline]
    fn protected_call(&mut self, handler: Slot, results: c_int) -> c_int {
        let arguments = self.top - handler - 1;
        self.spare(arguments.max(0) as usize + 1);
        if arguments < 0 {
            self.misuse(c"there is no function above the handler");
        }
        // SAFETY: the function and its arguments may be popped, and the handler is below them.
        unsafe {
            let status = self.guarded(|state| ffi::lua_pcall(state, arguments, results, handler));
            self.top = ffi::lua_gettop(self.state);
            status
        }
    }

    /// Runs a script: a [`Self::try_call`] under the memory limit, during which host functions and
    /// [`Host::should_stop`] get `context`. Lua code that is run any other way cannot be stopped.
    pub fn run<H: Host>(
        &mut self,
        mut context: &mut H::Context<'_>,
        arguments: usize,
        results: u8,
    ) -> std::result::Result<(), Failure> {
        let slot = self.top + 1 - self.spare(arguments.saturating_add(1));
        let shared = self.shared();
        let bytes_before = shared.used_bytes.get();
        shared.steps_until_poll.set(if shared.is_collection_due() { 0 } else { STEPS_PER_POLL });

        let context = (&raw mut context).cast();
        let loan = Loan { host: TypeId::of::<H>(), context, should_stop: should_stop::<H> };
        let lent = Swapped::new(shared, Some(loan));
        let status = self.call_under(Reserved::RunHandler, arguments, results);
        drop(lent);

        self.owned().for_run.clear();
        if shared.used_bytes.get() > bytes_before + bytes_before.max(LARGE_GROWTH_BYTES) {
            self.shrink();
        }
        if status == ffi::LUA_OK && !shared.stopping.get() {
            return Ok(());
        }
        Err(self.failure(status, slot))
    }

    /// Collects until little more is freed, since one collection only halves a stack that has grown.
    #[cold]
    fn shrink(&mut self) {
        let used_bytes = &self.shared().used_bytes;
        let mut before = usize::MAX;
        while used_bytes.get() < before - before / 8 {
            before = used_bytes.get();
            self.collect_garbage();
        }
    }

    /// Leaves just the error's value, in `slot`.
    #[cold]
    fn failure(&mut self, status: c_int, slot: Slot) -> Failure {
        let kind = if self.shared().stopping.replace(false) {
            self.pop_to(slot - 1);
            self.push_bytes(b"stopped");
            FailureKind::Stopped
        } else if status == ffi::LUA_ERRMEM || self.bytes(slot) == Some(OUT_OF_MEMORY) {
            self.shrink();
            FailureKind::OutOfMemory
        } else {
            FailureKind::Raised
        };
        Failure { kind, position: self.owned().error_position.take() }
    }

    /// Lua 5.1 takes a function's name from the call, and does not count a method's object.
    fn describe_bad_argument(&mut self, position: i32, problem: &str) -> String {
        let naming = self.push_operand(Frame::Level(1), 0).unwrap_or_default();
        let naming = String::from_utf8_lossy(&naming);
        match naming.split_once(' ').unwrap_or(("", "'?'")) {
            ("method", name) if position == 1 => format!("calling {name} on bad self ({problem})"),
            ("method", name) => format!("bad argument #{} to {name} ({problem})", position - 1),
            (_, name) => format!("bad argument #{position} to {name} ({problem})"),
        }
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
                let text = self.describe_bad_argument(position, &problem);
                self.raise(Error::message(text))
            }
        }
        // SAFETY: the error's value is on top, and the call is protected.
        unsafe { self.guarded(|state| ffi::lua_error(state)) }
    }
}

/// The first upvalue is the function pointer, which this never names.
#[inline]
fn upvalue_slot(index: u8) -> c_int {
    ffi::lua_upvalueindex(c_int::from(index.max(1)) + 1)
}

pub(super) fn install(lua: &mut Lua) {
    lua.push_function(c"handler", handle_fatal_error);
    lua.set_reserved(Reserved::RunHandler);
    lua.push_function(c"handler", wording::handle_error);
    lua.set_reserved(Reserved::Handler);
}

/// Runs where an error that will end the run was raised, before the call stack unwinds.
fn handle_fatal_error(lua: &mut Lua) -> Result<usize> {
    lua.owned().error_position = lua.position(1).or_else(|| lua.position(2));
    wording::handle_error(lua)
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
