//! A table's entries, by handle.

use slab::Slab;

use super::object_number;
use crate::arena::{Arena, Handle};
use crate::entry::{self, Generation, Layout, Record};
use crate::hash::Hasher;
use crate::index::{Due, Resident, Residents};
use crate::object::Object;

/// The unit of [`Due`]. The count stops rising after eight years, and from then on the keys of a
/// table that old are all looked at by every sweep.
const DUE_TICK_MS: i64 = 64;

/// Its fields stay in this order, for the sake of [`Table`](super::Table)'s.
#[repr(C)]
pub(crate) struct Entries {
    pub(crate) arena: Arena,
    /// The values that live apart. An entry names its object by a number, which is its whole value.
    pub(super) objects: Slab<Object>,
    pub(crate) hasher: Hasher,
    /// What new entries are given.
    pub(super) generation: Generation,
    /// How many have tags.
    pub(super) tagged: usize,
    /// The time that [`Due`] counts from.
    epoch_ms: i64,
}

impl Entries {
    pub(super) fn new(hasher: Hasher, now_ms: i64) -> Self {
        let (arena, generation) = (Arena::default(), Generation::default());
        Self { arena, objects: Slab::new(), hasher, generation, tagged: 0, epoch_ms: now_ms }
    }

    #[inline(always)]
    pub(crate) fn record(&self, handle: Handle) -> Record<'_> {
        Record::read(self.arena.bytes(handle))
    }

    #[inline]
    pub(super) fn layout(&self, handle: Handle) -> Layout {
        Layout::of(self.arena.bytes(handle))
    }

    #[inline]
    pub(super) fn add(&mut self, record: Record) -> Handle {
        let layout = record.layout();
        let handle = self.arena.allocate(layout.block_bytes());
        let block = self.arena.bytes_mut(handle);
        record.write(layout, block);
        entry::write_generation(block, self.generation);
        self.tagged += usize::from(layout.is_tagged());
        handle
    }

    /// Overwrites an entry, where it lies if the size is the same.
    #[inline]
    pub(super) fn replace(&mut self, handle: Handle, record: Record) -> Handle {
        let (layout, old) = (record.layout(), self.layout(handle));
        if layout.block_bytes() == old.block_bytes() && layout.is_tagged() == old.is_tagged() {
            record.write(layout, self.arena.bytes_mut(handle));
            return handle;
        }
        self.remove(handle);
        self.add(record)
    }

    #[inline]
    pub(super) fn remove(&mut self, handle: Handle) {
        let layout = self.layout(handle);
        self.tagged -= usize::from(layout.is_tagged());
        self.arena.free(handle, layout.block_bytes());
    }

    /// When an entry, or one of its elements, is first to be swept.
    #[inline]
    pub(crate) fn due_of(&self, record: &Record) -> Due {
        let elements = match record.kind {
            Some(_) => None,
            None => self.objects[object_number(record.value)].next_expiry_ms(),
        };
        self.due(record.expiry_ms).min(self.due(elements))
    }

    /// The first tick by which a key with this expiry has expired.
    #[inline]
    pub(super) fn due(&self, expiry_ms: Option<i64>) -> Due {
        expiry_ms.map_or(Due::NEVER, |at| self.tick(at.saturating_add(DUE_TICK_MS)))
    }

    #[inline]
    pub(super) fn tick(&self, at_ms: i64) -> Due {
        let ticks = at_ms.saturating_sub(self.epoch_ms) / DUE_TICK_MS;
        Due(ticks.clamp(0, Due::LATEST.0.into()) as u32)
    }
}

impl Residents for Entries {
    #[inline]
    fn prefetch(&self, handle: Handle) {
        self.arena.prefetch(handle);
    }

    #[inline]
    fn describe(&self, handle: Handle) -> Resident {
        let record = self.record(handle);
        Resident { hash: self.hasher.hash(record.key), handle, due: self.due_of(&record) }
    }
}
