//! Reading, pushing and moving the values of one frame.

use std::any::Any;
use std::ffi::{CStr, c_int};
use std::marker::PhantomData;
use std::{mem, process, ptr, slice};

use mlua_sys as ffi;

use super::shared::{Held, Owned, Shared};
use crate::{Error, Result};

/// Luau's limit.
const MAX_STRING_BYTES: usize = 1 << 30;

/// A place on the stack: 1 is the bottom and -1 the top.
pub type Slot = i32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// There is no such slot.
    None,
    Nil,
    Boolean,
    /// `cjson.null`, the only userdata that there is.
    Null,
    Number,
    String,
    Table,
    Function,
    Thread,
}

impl Type {
    #[inline]
    pub(super) fn from_tag(tag: c_int) -> Self {
        match tag {
            ffi::LUA_TNIL => Self::Nil,
            ffi::LUA_TBOOLEAN => Self::Boolean,
            ffi::LUA_TLIGHTUSERDATA => Self::Null,
            ffi::LUA_TNUMBER => Self::Number,
            ffi::LUA_TSTRING => Self::String,
            ffi::LUA_TTABLE => Self::Table,
            ffi::LUA_TFUNCTION => Self::Function,
            ffi::LUA_TTHREAD => Self::Thread,
            _ => Self::None,
        }
    }

    /// As Lua's messages spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "no value",
            Self::Nil => "nil",
            Self::Boolean => "boolean",
            Self::Null => "userdata",
            Self::Number => "number",
            Self::String => "string",
            Self::Table => "table",
            Self::Function => "function",
            Self::Thread => "thread",
        }
    }
}

/// The stack of one call.
pub struct Lua<'call> {
    pub(super) state: *mut ffi::lua_State,
    /// How many slots at the bottom hold arguments, which stay until the call ends.
    pub(super) arguments: Slot,
    pub(super) top: Slot,
    /// Invariant in `'call`, so that two frames cannot be swapped.
    call: PhantomData<*mut &'call ()>,
}

impl<'call> Lua<'call> {
    /// # Safety
    /// `state` belongs to a `Vm` and is running the caller, in a protected call that lasts for
    /// `'call`. Nothing else uses the frame meanwhile.
    #[inline]
    pub(super) unsafe fn of_frame(state: *mut ffi::lua_State) -> Self {
        // SAFETY: the state is live.
        let top = unsafe { ffi::lua_gettop(state) };
        Self { state, arguments: top, top, call: PhantomData }
    }

    /// Makes a call that may raise an error. If it does, the stack is no longer this frame's, yet a
    /// destructor could still reach it. That finds no slots, and ends the process if it pushes.
    #[inline]
    pub(super) fn guarded<T>(&mut self, call: impl FnOnce(*mut ffi::lua_State) -> T) -> T {
        struct Abandon<'a>(&'a mut Slot);
        impl Drop for Abandon<'_> {
            fn drop(&mut self) {
                *self.0 = -1;
            }
        }

        if self.top < 0 {
            process::abort();
        }
        let abandon = Abandon(&mut self.top);
        let result = call(self.state);
        mem::forget(abandon);
        result
    }

    #[inline]
    pub fn top(&self) -> Slot {
        self.top
    }

    #[inline]
    pub fn argument_count(&self) -> Slot {
        self.arguments
    }

    /// The same slot counted from the bottom, so that it stays right as values are pushed.
    #[inline]
    pub fn absolute(&self, slot: Slot) -> Slot {
        if slot < 0 { (self.top + 1 + slot).max(0) } else { slot }
    }

    #[inline]
    pub(super) fn find(&self, slot: Slot) -> Option<Slot> {
        Some(self.absolute(slot)).filter(|slot| (1..=self.top).contains(slot))
    }

    #[inline]
    pub(super) fn existing(&mut self, slot: Slot) -> Slot {
        self.find(slot).unwrap_or_else(|| self.misuse(c"no such stack slot"))
    }

    /// A slot that may be changed or removed.
    #[inline]
    fn movable(&mut self, slot: Slot) -> Slot {
        let slot = self.find(slot).filter(|&slot| slot > self.arguments);
        slot.unwrap_or_else(|| self.misuse(c"no such stack slot above the arguments"))
    }

    /// Checks that the top `count` values may be removed.
    #[inline]
    pub(super) fn spare(&mut self, count: usize) -> Slot {
        if !usize::try_from(self.top - self.arguments).is_ok_and(|spare| count <= spare) {
            self.misuse(c"too few values on the stack");
        }
        count as Slot
    }

    #[cold]
    pub(super) fn misuse(&mut self, problem: &CStr) -> ! {
        self.push_bytes(problem.to_bytes());
        // SAFETY: the error's value is on top, and the call is protected.
        unsafe { self.guarded(|state| ffi::lua_error(state)) }
    }

    #[inline]
    pub(super) fn shared(&self) -> &'call Shared {
        // SAFETY: the `Vm` outlives every call.
        unsafe { Shared::of(self.state) }
    }

    #[inline]
    pub(super) fn owned(&mut self) -> &mut Owned {
        // SAFETY: only the innermost frame can be used, and it is borrowed for as long as this.
        unsafe { &mut *self.shared().owned.get() }
    }

    /// The interpreter's one value of a type, made on first use.
    pub fn vm_state<T: Any + Default + Send>(&mut self) -> &mut T {
        self.owned().for_vm.get()
    }

    /// Like [`Self::vm_state`], but dropped when the run ends: for whatever a script can set.
    pub fn run_state<T: Any + Default + Send>(&mut self) -> &mut T {
        self.owned().for_run.get()
    }

    /// Fails if the memory limit has no room for this much more. A native function asks as its own
    /// buffers grow, because the limit cannot see them.
    #[inline]
    pub fn check_room(&self, bytes: usize) -> Result<()> {
        let fits = bytes <= MAX_STRING_BYTES && self.shared().has_room(bytes);
        if fits { Ok(()) } else { Err(Error::OutOfMemory) }
    }

    /// Counts a native function's buffers while it calls Lua code, which may call it again.
    pub(crate) fn hold(&self, bytes: usize) -> Held<'call> {
        Held::new(self.shared(), bytes)
    }

    /// Frees all garbage now. Otherwise it is freed in small steps as scripts allocate.
    pub fn collect_garbage(&mut self) {
        // SAFETY: the state is live, and borrowed strings are on its stack.
        unsafe { self.guarded(|state| Shared::of(state).collect(state)) };
    }

    /// Collects as much as allocating `kilobytes` would, and says whether that ended a cycle.
    pub(crate) fn collect_some_garbage(&mut self, kilobytes: u16) -> bool {
        // SAFETY: the state is live, and borrowed strings are on its stack.
        unsafe { self.guarded(|state| ffi::lua_gc(state, ffi::LUA_GCSTEP, kilobytes.into())) != 0 }
    }

    /// The size of every value that has not been freed.
    pub(crate) fn heap_bytes(&self) -> usize {
        // SAFETY: the state is live.
        unsafe { ffi::lua_totalbytes(self.state, -1) }
    }

    #[inline]
    pub fn type_of(&self, slot: Slot) -> Type {
        // SAFETY: the slot exists.
        self.find(slot)
            .map_or(Type::None, |slot| Type::from_tag(unsafe { ffi::lua_type(self.state, slot) }))
    }

    /// Whether a value is neither nil nor false.
    #[inline]
    pub fn is_truthy(&self, slot: Slot) -> bool {
        // SAFETY: the slot exists.
        self.find(slot).is_some_and(|slot| unsafe { ffi::lua_toboolean(self.state, slot) != 0 })
    }

    /// A number, or a string that spells one.
    #[inline]
    pub fn to_number(&self, slot: Slot) -> Option<f64> {
        if let Some(number) = self.bytes(slot).and_then(super::number::parse_digits) {
            return Some(number);
        }
        let mut is_number = 0;
        // SAFETY: the slot exists.
        let number = unsafe { ffi::lua_tonumberx(self.state, self.find(slot)?, &mut is_number) };
        (is_number != 0).then_some(number)
    }

    /// A string, and nothing else.
    #[inline]
    pub fn bytes(&self, slot: Slot) -> Option<&[u8]> {
        // SAFETY: the slot cannot change while `self` is borrowed.
        unsafe { self.string_at(self.find(slot)?) }
    }

    /// An argument that is a string, and nothing else.
    #[inline]
    pub fn argument_bytes(&self, position: Slot) -> Option<&'call [u8]> {
        // SAFETY: an argument that is a string stays in its slot until the call ends.
        unsafe { self.string_at(self.find(position).filter(|&slot| slot <= self.arguments)?) }
    }

    /// An argument that is a string, or a number, which becomes a string.
    #[inline]
    pub fn argument_text(&mut self, position: Slot) -> Option<&'call [u8]> {
        let slot = self.find(position).filter(|&slot| slot <= self.arguments)?;
        let mut len = 0;
        // SAFETY: the slot exists, and once it holds a string it keeps it until the call ends.
        unsafe {
            let start = self.guarded(|state| ffi::lua_tolstring(state, slot, &mut len));
            (!start.is_null()).then(|| slice::from_raw_parts(start.cast(), len))
        }
    }

    /// # Safety
    /// The slot exists, and keeps its value for `'a`.
    #[inline]
    unsafe fn string_at<'a>(&self, slot: Slot) -> Option<&'a [u8]> {
        let mut len = 0;
        // SAFETY: strings neither move nor change, and one on the stack is not collected.
        unsafe {
            let start = ffi::lua_tolstringatom(self.state, slot, &mut len, ptr::null_mut());
            (!start.is_null()).then(|| slice::from_raw_parts(start.cast(), len))
        }
    }

    /// `==` without metamethods.
    pub(crate) fn are_same(&self, a: Slot, b: Slot) -> bool {
        // SAFETY: both slots exist.
        self.find(a)
            .zip(self.find(b))
            .is_some_and(|(a, b)| unsafe { ffi::lua_rawequal(self.state, a, b) != 0 })
    }

    /// `<`, which may run a metamethod or raise an error.
    #[inline]
    pub(crate) fn is_less(&mut self, a: Slot, b: Slot) -> bool {
        let (a, b) = (self.existing(a), self.existing(b));
        // SAFETY: both slots exist.
        unsafe { self.guarded(|state| ffi::lua_lessthan(state, a, b)) != 0 }
    }

    /// Tells tables, functions and threads apart. It is 0 for other values.
    pub fn identity(&self, slot: Slot) -> usize {
        // SAFETY: the slot exists.
        self.find(slot).map_or(0, |slot| unsafe { ffi::lua_topointer(self.state, slot).addr() })
    }

    #[inline]
    pub fn push_nil(&mut self) {
        // SAFETY: a push needs only a live state.
        unsafe { self.guarded(|state| ffi::lua_pushnil(state)) };
        self.top += 1;
    }

    /// Pushes the value of [`Type::Null`].
    #[inline]
    pub fn push_null(&mut self) {
        // SAFETY: a push needs only a live state.
        unsafe { self.guarded(|state| ffi::lua_pushlightuserdata(state, ptr::null_mut())) };
        self.top += 1;
    }

    #[inline]
    pub fn push_boolean(&mut self, value: bool) {
        // SAFETY: a push needs only a live state.
        unsafe { self.guarded(|state| ffi::lua_pushboolean(state, value.into())) };
        self.top += 1;
    }

    #[inline]
    pub fn push_number(&mut self, value: f64) {
        // SAFETY: a push needs only a live state.
        unsafe { self.guarded(|state| ffi::lua_pushnumber(state, value)) };
        self.top += 1;
    }

    #[inline]
    pub fn push_bytes(&mut self, value: &[u8]) {
        // SAFETY: Luau copies that many bytes.
        unsafe {
            self.guarded(|state| ffi::lua_pushlstring_(state, value.as_ptr().cast(), value.len()))
        };
        self.top += 1;
    }

    #[inline]
    pub fn push_copy(&mut self, slot: Slot) {
        let slot = self.existing(slot);
        // SAFETY: the slot exists.
        unsafe { self.guarded(|state| ffi::lua_pushvalue(state, slot)) };
        self.top += 1;
    }

    #[inline]
    pub fn pop(&mut self, count: usize) {
        self.top -= self.spare(count);
        // SAFETY: the new height is between the arguments and the old height.
        unsafe { ffi::lua_settop(self.state, self.top) };
    }

    /// Pops until `top` values are left.
    #[inline]
    pub fn pop_to(&mut self, top: Slot) {
        self.pop(self.top.saturating_sub(top) as usize);
    }

    /// Moves the top value down to a slot, shifting the others up.
    #[inline]
    pub fn insert(&mut self, slot: Slot) {
        let slot = self.movable(slot);
        // SAFETY: the slot exists and is not an argument.
        unsafe { ffi::lua_insert(self.state, slot) };
    }

    /// Removes a slot, shifting the others down.
    #[inline]
    pub fn remove(&mut self, slot: Slot) {
        let slot = self.movable(slot);
        // SAFETY: the slot exists and is not an argument.
        unsafe { ffi::lua_remove(self.state, slot) };
        self.top -= 1;
    }

    /// Pops the top value into a slot.
    #[inline]
    pub fn replace(&mut self, slot: Slot) {
        let slot = self.movable(slot);
        // SAFETY: the slot exists and is not an argument, so neither is the top.
        unsafe { ffi::lua_replace(self.state, slot) };
        self.top -= 1;
    }
}
