//! The buffer in which a library builds a string.
//!
//! Invariant: it grows only if the script's memory limit has room for all of its new capacity.

use std::mem;

use crate::{Error, Lua, Result};

/// A buffer up to this size is kept for the next call, which then allocates nothing.
const MAX_SPARE_BYTES: usize = 64 << 10;

const MIN_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Output(Vec<u8>);

impl Output {
    /// An empty buffer.
    pub fn new(lua: &mut Lua) -> Self {
        mem::take(lua.vm_state())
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
