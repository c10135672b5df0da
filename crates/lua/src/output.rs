//! The buffer in which a library builds a string.
//!
//! Invariant: it grows only if the script's memory limit has room for all of its new capacity.

use std::mem;

use crate::{Error, Lua, NumberText, Result, Slot};

/// A buffer up to this size is kept for the next call, which then allocates nothing.
const MAX_SPARE_BYTES: usize = 64 << 10;

const MIN_BYTES: usize = 256;

#[derive(Default)]
pub(crate) struct Output(Vec<u8>);

impl Output {
    /// An empty buffer.
    pub fn new(lua: &mut Lua) -> Self {
        mem::take(lua.vm_state())
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn write(&mut self, lua: &Lua, bytes: &[u8]) -> Result<()> {
        self.reserve(lua, bytes.len())?;
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    /// Writes a string or a number from the stack, and returns whether it was either.
    pub fn write_value(&mut self, lua: &Lua, slot: Slot) -> Result<bool> {
        if let Some(bytes) = lua.bytes(slot) {
            self.write(lua, bytes)?;
        } else if let Some(number) = lua.to_number(slot) {
            self.write(lua, &NumberText::new(number))?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    pub fn write_zeros(&mut self, lua: &Lua, count: usize) -> Result<()> {
        self.reserve(lua, count)?;
        self.0.resize(self.len() + count, 0);
        Ok(())
    }

    /// Pushes what has been written as a string.
    pub fn finish(mut self, lua: &mut Lua) {
        lua.push_bytes(&self.0);
        lua.step_over(self.len());
        if self.0.capacity() <= MAX_SPARE_BYTES {
            self.0.clear();
            *lua.vm_state() = self;
        }
    }

    #[inline]
    fn reserve(&mut self, lua: &Lua, more: usize) -> Result<()> {
        if more <= self.0.capacity() - self.len() { Ok(()) } else { self.grow(lua, more) }
    }

    #[cold]
    fn grow(&mut self, lua: &Lua, more: usize) -> Result<()> {
        let needed = self.len() + more;
        // Less than double, so that a string can take most of the room that there is.
        let capacity = (needed + needed / 4).max(MIN_BYTES);
        lua.check_room(capacity)?;
        self.0.try_reserve_exact(capacity - self.len()).map_err(|_| Error::OutOfMemory)
    }
}
