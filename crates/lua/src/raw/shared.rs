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
        shared.used_bytes.set(shared.used_bytes.get() - old_size + new_size);
    }
    moved.cast()
}
