//! What becomes of a table that has been dropped.

use std::mem;

use super::Table;
use crate::garbage::{Discard, STEP_BYTES};
use crate::ledger::MemoryUse;

/// A flush may drop a thousand tables at once, so only those up to this size are freed on the spot.
const TINY_BYTES: usize = 16 * 1024;

impl Table {
    /// Takes the table out of the store's total. It is freed in steps, once it has been captured.
    pub(crate) fn retire(mut self: Box<Self>) -> Option<Departed> {
        let MemoryUse { charged_bytes, excess_bytes } = self.memory_use();
        let bytes = charged_bytes + excess_bytes;
        self.account.settle(MemoryUse::default());
        if self.is_capturing() {
            self.account.ledger.recount_departed(0, bytes);
            return Some(Departed { table: self, bytes });
        }
        if bytes > TINY_BYTES {
            let (ledger, objects) =
                (self.account.ledger.clone(), mem::take(&mut self.entries.objects).into_iter());
            ledger.garbage.push(Box::new(Discarded { table: self, objects, bytes }), bytes);
        }
        None
    }
}

/// A table that is kept only for its capture.
pub(crate) struct Departed {
    table: Box<Table>,
    bytes: usize,
}

impl Departed {
    /// Takes a step of the capture, and returns itself unless that was the last.
    pub(crate) fn capture_some(mut self) -> Option<Self> {
        self.table.capture_some();
        if self.table.is_capturing() {
            return Some(self);
        }
        self.table.account.ledger.recount_departed(self.bytes, 0);
        self.table.retire()
    }
}

struct Discarded {
    table: Box<Table>,
    objects: slab::IntoIter<crate::Object>,
    bytes: usize,
}

impl Discard for Discarded {
    fn free_some(&mut self) -> usize {
        let mut freed_bytes = 0;
        while freed_bytes < STEP_BYTES / 4
            && let Some((_, object)) = self.objects.next()
        {
            freed_bytes += object.heap_bytes();
            self.table.dispose(Some(object));
        }
        if freed_bytes == 0 {
            let table = &mut self.table;
            if !table.entries.arena.discard_pages(STEP_BYTES) && !table.index.discard_segments(128)
            {
                return 0;
            }
            freed_bytes = STEP_BYTES;
        }
        self.bytes = self.bytes.saturating_sub(freed_bytes).max(1);
        self.bytes
    }
}
