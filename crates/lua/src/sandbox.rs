//! What a script can see.
//!
//! Invariant: every table that two scripts can both reach is read-only. None of Luau's libraries
//! is opened, so a script has only what [`standard`], [`libraries`] and its host provide.

use crate::raw::Reserved;
use crate::text::until_nul;
use crate::{Cursor, Error, Lua, Result, Slot, Type, libraries, standard};

/// Builds the globals that every environment starts from.
pub(crate) fn install(lua: &mut Lua) {
    lua.push_table(0, 0);
    let globals = lua.top();
    lua.push_copy(globals);
    lua.set_field(globals, c"_G");
    standard::install(lua);
    libraries::install(lua);

    lua.push_table(0, 1);
    lua.get_field(globals, c"string");
    lua.set_field(-2, c"__index");
    lua.freeze(-1);
    lua.set_string_metatable();

    lua.push_table(0, 1);
    lua.push_function(c"__index", refuse_global);
    lua.set_field(-2, c"__index");
    lua.set_metatable(globals);
    lua.freeze(globals);
    lua.set_reserved(Reserved::Globals);
}

fn refuse_global(lua: &mut Lua) -> Result<usize> {
    let name = until_nul(lua.check_bytes(2)?);
    let text = [b"Script attempted to access nonexistent global variable '", name, b"'"];
    Err(Error::message(text.concat()))
}

impl Lua<'_> {
    /// Pushes a new table of globals that holds the standard ones. Add to it, [`Self::freeze`] it,
    /// and [`Self::load`] chunks into it. Later changes go through [`Self::force_field`].
    pub fn push_environment(&mut self) {
        self.push_reserved(Reserved::Globals);
        self.push_table_copy(-1);
        self.remove(-2);
        self.push_copy(-1);
        self.set_field(-2, c"_G");
    }

    /// Makes a table read-only, with its metatable and every table that those hold.
    pub fn freeze(&mut self, table: Slot) {
        let table = self.absolute(table);
        if self.type_of(table) != Type::Table || self.is_read_only(table) {
            return;
        }
        self.set_read_only(table, true);
        if self.push_metatable(table) {
            self.freeze(-1);
            self.pop(1);
        }
        let mut cursor = Cursor::default();
        while self.next(table, &mut cursor) {
            self.freeze(-1);
            self.pop(2);
        }
    }
}
