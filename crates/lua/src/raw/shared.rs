//! What Rust keeps for one state, and the allocator that counts its memory.

use std::alloc::{self, Layout};
use std::any::{Any, TypeId};
use std::cell::{Cell, UnsafeCell};
use std::ffi::c_void;
use std::ptr;

use mlua_sys as ffi;

use crate::Position;

/// Every Luau value fits this alignment.
const ALIGNMENT: usize = 16;

/// About as much memory as can be copied in the time of one step of a script.
const BYTES_PER_STEP: usize = 256;

/// A host's context, for as long as it is lent and no host function holds it.
#[derive(Clone, Copy)]
pub(super) struct Loan {
    pub host: TypeId,
    /// Points to a `&mut Host::Context`, which may be a wide pointer.
    pub context: *mut c_void,
    pub should_stop: unsafe fn(*mut c_void) -> bool,
}

/// At most one value of each type.
#[derive(Default)]
pub(super) struct ByType(Vec<Box<dyn Any + Send>>);

impl ByType {
    pub fn get<T: Any + Default + Send>(&mut self) -> &mut T {
        let index = self.0.iter().position(|value| value.is::<T>()).unwrap_or_else(|| {
            self.0.push(Box::<T>::default());
            self.0.len() - 1
        });
        self.0[index].downcast_mut().expect("it was found by its type")
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

/// The parts that are reached only through a `&mut Lua`.
#[derive(Default)]
pub(super) struct Owned {
    pub for_vm: ByType,
    pub for_run: ByType,
    pub kept_count: i32,
    pub free_kept: Vec<i32>,
    pub error_position: Option<Position>,
}

#[derive(Default)]
pub(super) struct Shared {
    pub used_bytes: Cell<usize>,
    pub limit_bytes: Cell<usize>,
    /// The least that `used_bytes` has been since the last full collection.
    pub low_bytes: Cell<usize>,
    /// The memory limit applies just while there is a loan.
    pub loan: Cell<Option<Loan>>,
    pub steps_until_poll: Cell<u32>,
    pub stopping: Cell<bool>,
    pub owned: UnsafeCell<Owned>,
}

impl Shared {
    /// # Safety
    /// `state` belongs to a `Vm` that outlives `'a`.
    #[inline]
    pub unsafe fn of<'a>(state: *mut ffi::lua_State) -> &'a Self {
        // SAFETY: `Vm::new` put this pointer there, and frees it only after closing the state.
        unsafe { &*(*ffi::lua_callbacks(state)).userdata.cast() }
    }

    #[inline]
    pub fn has_room(&self, bytes: usize) -> bool {
        self.used_bytes.get().saturating_add(bytes) <= self.limit_bytes.get()
    }

    /// Brings the next poll closer, so that a loop over huge strings is stopped as soon as any other.
    #[inline]
    pub fn count_bytes(&self, bytes: usize) {
        let steps = u32::try_from(bytes / BYTES_PER_STEP).unwrap_or(u32::MAX);
        self.steps_until_poll.set(self.steps_until_poll.get().saturating_sub(steps));
    }

    /// Luau cannot collect when an allocation fails, so garbage must not get near the limit. It is
    /// collected once it may fill half of the room that there was.
    pub fn is_collection_due(&self) -> bool {
        self.used_bytes.get() > self.low_bytes.get().midpoint(self.limit_bytes.get())
    }

    /// # Safety
    /// `state` is the running thread, and every value in use can be reached from a stack.
    pub unsafe fn collect(&self, state: *mut ffi::lua_State) {
        // SAFETY: the caller promises it.
        unsafe { ffi::lua_gc(state, ffi::LUA_GCCOLLECT, 0) };
        self.low_bytes.set(self.used_bytes.get());
        self.count_bytes(self.used_bytes.get());
    }
}

/// Memory outside the state that counts as its own until this is dropped.
pub(crate) struct Held<'a> {
    used_bytes: &'a Cell<usize>,
    bytes: usize,
}

impl<'a> Held<'a> {
    pub(super) fn new(Shared { used_bytes, .. }: &'a Shared, bytes: usize) -> Self {
        used_bytes.set(used_bytes.get() + bytes);
        Self { used_bytes, bytes }
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.used_bytes.set(self.used_bytes.get() - self.bytes);
    }
}

/// Luau's allocator. It asks for pages and large objects, so this is off the common path.
///
/// # Safety
/// `shared` is a live `Shared`, and `block` is null or `old_size` bytes that came from here.
pub(super) unsafe extern "C" fn reallocate(
    shared: *mut c_void,
    block: *mut c_void,
    old_size: usize,
    new_size: usize,
) -> *mut c_void {
    // SAFETY: the caller promises it.
    let shared = unsafe { &*shared.cast::<Shared>() };
    let old_size = if block.is_null() { 0 } else { old_size };
    let layout = |size| Layout::from_size_align(size, ALIGNMENT);
    let (Ok(old), Ok(new)) = (layout(old_size), layout(new_size)) else {
        return ptr::null_mut();
    };
    if new_size > old_size && shared.loan.get().is_some() && !shared.has_room(new_size - old_size) {
        return ptr::null_mut();
    }
    // SAFETY: `old` is the layout that `block` was given, and no size of zero is allocated.
    let moved = unsafe {
        match (old_size, new_size) {
            (0, 0) => ptr::null_mut(),
            (0, _) => alloc::alloc(new),
            (_, 0) => {
                alloc::dealloc(block.cast(), old);
                ptr::null_mut()
            }
            _ => alloc::realloc(block.cast(), old, new_size),
        }
    };
    if new_size == 0 || !moved.is_null() {
        let used_bytes = shared.used_bytes.get() - old_size + new_size;
        shared.used_bytes.set(used_bytes);
        shared.low_bytes.set(shared.low_bytes.get().min(used_bytes));
    }
    if new_size > old_size {
        shared.count_bytes(if shared.is_collection_due() { usize::MAX } else { new_size });
    }
    moved.cast()
}
