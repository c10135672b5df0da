//! Tables, without their metamethods unless it says so, and values kept between calls.

use std::ffi::CStr;

use mlua_sys as ffi;

use super::{Lua, Slot, Type};

/// Luau refuses to size either part of a table beyond this.
const MAX_TABLE_PART: usize = 1 << 26;

/// Where a table keeps its `readonly` flag, and one of that flag's values.
const READ_ONLY_OFFSET: usize = 4;
const READ_ONLY_WITHOUT_METAMETHODS: u8 = 1;

/// How far a walk over a table has come.
#[derive(Default)]
pub struct Cursor(i32);

/// A value that lives until it is given to [`Lua::release`], or its `Vm` is dropped.
#[derive(Debug)]
pub struct Kept(i32);

/// The registry's first entries. Those of [`Kept`] values follow.
#[derive(Clone, Copy)]
pub(crate) enum Reserved {
    /// The error handler of a run.
    RunHandler = 1,
    /// The error handler of any other protected call.
    Handler,
    Globals,
}

const LAST_RESERVED: i32 = Reserved::Globals as i32;

impl Lua<'_> {
    #[inline]
    pub(super) fn table(&mut self, slot: Slot) -> Slot {
        if self.type_of(slot) != Type::Table {
            self.misuse(c"the stack slot does not hold a table");
        }
        self.absolute(slot)
    }

    /// Accounts for a value that Luau has pushed.
    #[inline]
    pub(super) fn pushed(&mut self, tag: i32) -> Type {
        self.top += 1;
        Type::from_tag(tag)
    }

    /// Pushes an empty table with room for so many array items and other fields.
    #[inline]
    pub fn push_table(&mut self, items: usize, fields: usize) {
        let [items, fields] = [items, fields].map(|count| count.min(MAX_TABLE_PART) as i32);
        // SAFETY: neither size is negative.
        unsafe { self.guarded(|state| ffi::lua_createtable(state, items, fields)) };
        self.top += 1;
    }

    /// Pushes a writable table with the same contents and metatable.
    pub fn push_table_copy(&mut self, table: Slot) {
        let table = self.table(table);
        // SAFETY: it is a table.
        unsafe { self.guarded(|state| ffi::lua_clonetable(state, table)) };
        self.top += 1;
    }

    /// The length of a table or a string, as `#` gives it, and 0 for anything else.
    #[inline]
    pub fn len(&self, slot: Slot) -> usize {
        // SAFETY: the slot exists.
        self.find(slot).map_or(0, |slot| unsafe { ffi::lua_objlen(self.state, slot) })
    }

    /// Pushes `table[index]`.
    #[inline]
    pub fn get_item(&mut self, table: Slot, index: i32) -> Type {
        let table = self.table(table);
        // SAFETY: it is a table.
        let tag = unsafe { self.guarded(|state| ffi::lua_rawgeti_(state, table, index)) };
        self.pushed(tag)
    }

    /// Pushes `table[name]`.
    #[inline]
    pub fn get_field(&mut self, table: Slot, name: &CStr) -> Type {
        let table = self.table(table);
        // SAFETY: it is a table.
        let tag =
            unsafe { self.guarded(|state| ffi::lua_rawgetfield(state, table, name.as_ptr())) };
        self.pushed(tag)
    }

    /// Pops a key and pushes `table[key]`.
    #[inline]
    pub fn get(&mut self, table: Slot) -> Type {
        let table = self.table(table);
        self.spare(1);
        // SAFETY: it is a table, and the key may be replaced.
        Type::from_tag(unsafe { ffi::lua_rawget(self.state, table) })
    }

    /// Pops a key and pushes `value[key]`, heeding `__index`, which may run Lua code.
    pub fn get_with_metamethods(&mut self, value: Slot) -> Type {
        let value = self.existing(value);
        self.spare(1);
        // SAFETY: the slot exists, and the key may be replaced.
        Type::from_tag(unsafe { self.guarded(|state| ffi::lua_gettable(state, value)) })
    }

    /// Pops a value into `table[index]`.
    #[inline]
    pub fn set_item(&mut self, table: Slot, index: i32) {
        let table = self.table(table);
        self.top -= self.spare(1);
        // SAFETY: it is a table, and the value may be popped.
        unsafe { self.guarded(|state| ffi::lua_rawseti_(state, table, index)) };
    }

    /// Pops a value into `table[name]`.
    #[inline]
    pub fn set_field(&mut self, table: Slot, name: &CStr) {
        let table = self.table(table);
        self.top -= self.spare(1);
        // SAFETY: it is a table, and the value may be popped.
        unsafe { self.guarded(|state| ffi::lua_rawsetfield(state, table, name.as_ptr())) };
    }

    /// Pops a value, then a key, into `table[key]`. A key of nil or NaN raises an error.
    #[inline]
    pub fn set(&mut self, table: Slot) {
        let table = self.table(table);
        self.top -= self.spare(2);
        // SAFETY: it is a table, and both may be popped.
        unsafe { self.guarded(|state| ffi::lua_rawset(state, table)) };
    }

    /// Pops a value into a field of a read-only table, such as `KEYS` in an environment. Chunks
    /// that are already loaded see the change, unless it is to one of Lua's standard globals.
    #[inline]
    pub fn force_field(&mut self, table: Slot, name: &CStr) {
        let table = self.table(table);
        // Freezing a table looks up every metamethod in it, which takes as long as a short script.
        // So where that found none, Luau's own flag is lowered and raised again directly.
        // SAFETY: the byte is within the table's header, and nothing runs while it is changed unless
        // Luau confirms that it is the flag. The table stays on the stack, or is the value stored.
        unsafe {
            let flag =
                ffi::lua_topointer(self.state, table).cast_mut().cast::<u8>().add(READ_ONLY_OFFSET);
            if flag.read() == READ_ONLY_WITHOUT_METAMETHODS && self.is_read_only(table) {
                flag.write(0);
                let is_lowered = !self.is_read_only(table);
                if is_lowered {
                    self.set_field(table, name);
                }
                flag.write(READ_ONLY_WITHOUT_METAMETHODS);
                if is_lowered {
                    return;
                }
            }
        }
        self.set_read_only(table, false);
        self.set_field(table, name);
        self.set_read_only(table, true);
    }

    /// Pushes the table's next key and then its value, or nothing once there are no more.
    #[inline]
    pub fn next(&mut self, table: Slot, cursor: &mut Cursor) -> bool {
        let table = self.table(table);
        // SAFETY: it is a table, and Luau checks a cursor that is not negative against its size.
        let next = unsafe { self.guarded(|state| ffi::lua_rawiter(state, table, cursor.0)) };
        if next >= 0 {
            cursor.0 = next;
            self.top += 2;
        }
        next >= 0
    }

    /// Pops a key, and pushes the one after it and its value, or nothing once there are no more.
    /// The first comes after nil. A key that the table lacks raises an error.
    #[inline]
    pub(crate) fn next_after(&mut self, table: Slot) -> bool {
        let table = self.table(table);
        self.spare(1);
        // SAFETY: it is a table, and the key may be replaced.
        let found = unsafe { self.guarded(|state| ffi::lua_next(state, table)) != 0 };
        self.top += if found { 1 } else { -1 };
        found
    }

    /// Pops a table, and makes it the metatable of every string.
    pub(crate) fn set_string_metatable(&mut self) {
        self.table(-1);
        self.push_bytes(b"");
        self.insert(-2);
        // SAFETY: a table that may be popped is above the string.
        unsafe { self.guarded(|state| ffi::lua_setmetatable(state, -2)) };
        self.top -= 1;
        self.pop(1);
    }

    /// Pushes a value's metatable, or nothing if it has none.
    #[inline]
    pub fn push_metatable(&mut self, slot: Slot) -> bool {
        let slot = self.existing(slot);
        // SAFETY: the slot exists.
        let found = unsafe { self.guarded(|state| ffi::lua_getmetatable(state, slot)) != 0 };
        // Not `Slot::from(found)`, which rustc 1.95 miscompiles if the caller branches on `found`.
        if found {
            self.top += 1;
        }
        found
    }

    /// Pops a table, or nil, and makes it the metatable of `table`.
    pub fn set_metatable(&mut self, table: Slot) {
        let table = self.table(table);
        if self.type_of(-1) != Type::Nil {
            self.table(-1);
        }
        self.top -= self.spare(1);
        // SAFETY: the types are right, and the metatable may be popped.
        unsafe { self.guarded(|state| ffi::lua_setmetatable(state, table)) };
    }

    pub fn is_read_only(&mut self, table: Slot) -> bool {
        let table = self.table(table);
        // SAFETY: it is a table.
        unsafe { ffi::lua_getreadonly(self.state, table) != 0 }
    }

    /// Affects just this table. See also [`Self::freeze`].
    pub fn set_read_only(&mut self, table: Slot, read_only: bool) {
        let table = self.table(table);
        // SAFETY: it is a table, and the registry is never on the stack.
        unsafe { ffi::lua_setreadonly(self.state, table, read_only.into()) };
    }

    /// Pops a value and keeps it.
    pub fn keep(&mut self) -> Kept {
        let owned = self.owned();
        let index = owned.free_kept.pop().unwrap_or_else(|| {
            owned.kept_count += 1;
            LAST_RESERVED + owned.kept_count
        });
        self.set_registry(index);
        Kept(index)
    }

    #[inline]
    pub fn push_kept(&mut self, kept: &Kept) -> Type {
        self.push_registry(kept.0)
    }

    pub fn release(&mut self, kept: Kept) {
        // Unlike nil, this leaves the registry an array.
        self.push_boolean(false);
        self.set_registry(kept.0);
        self.owned().free_kept.push(kept.0);
    }

    #[inline]
    pub(crate) fn push_reserved(&mut self, entry: Reserved) {
        self.push_registry(entry as i32);
    }

    pub(crate) fn set_reserved(&mut self, entry: Reserved) {
        self.set_registry(entry as i32);
    }

    #[inline]
    fn push_registry(&mut self, index: i32) -> Type {
        // SAFETY: the registry is a table.
        let tag = unsafe {
            self.guarded(|state| ffi::lua_rawgeti_(state, ffi::LUA_REGISTRYINDEX, index))
        };
        self.pushed(tag)
    }

    fn set_registry(&mut self, index: i32) {
        self.top -= self.spare(1);
        // SAFETY: the registry is a table, and the value may be popped.
        unsafe { self.guarded(|state| ffi::lua_rawseti_(state, ffi::LUA_REGISTRYINDEX, index)) };
    }
}
