//! Things too large to free in one go.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use crate::object::Object;
use crate::types::Collection;

/// Roughly how much one step gives back. The system takes about 0.1 ms for it.
pub(crate) const STEP_BYTES: usize = 2 * 1024 * 1024;

/// An object that holds no more than this is freed on the spot.
const MAX_IMMEDIATE_BYTES: usize = 2 * STEP_BYTES;

/// Something that can be freed a little at a time.
pub(crate) trait Discard: Send {
    /// Frees about `STEP_BYTES`, and says whether so much is left that another step is needed.
    fn free_some(&mut self) -> bool;
}

impl Discard for Vec<u8> {
    fn free_some(&mut self) -> bool {
        self.shrink_to(self.capacity().saturating_sub(STEP_BYTES));
        self.capacity() > MAX_IMMEDIATE_BYTES
    }
}

impl Discard for Box<dyn Collection> {
    fn free_some(&mut self) -> bool {
        // Small chunks take longer to free than whole pages do.
        self.discard(STEP_BYTES / 4);
        self.heap_bytes() > STEP_BYTES / 4
    }
}

/// What is waiting to be freed. None of it counts against `maxmemory`.
#[derive(Default)]
pub(crate) struct Garbage {
    queue: Mutex<VecDeque<Box<dyn Discard>>>,
    /// The queue's length, for those who would rather not take its lock to find it empty.
    len: AtomicUsize,
}

impl Garbage {
    pub(crate) fn len(&self) -> usize {
        self.len.load(Ordering::Relaxed)
    }

    pub(crate) fn push(&self, item: Box<dyn Discard>) {
        self.len.fetch_add(1, Ordering::Relaxed);
        self.queue.lock().push_back(item);
    }

    /// Frees an object now if that is quick, and otherwise later.
    pub(crate) fn dispose(&self, object: Object) {
        if object.heap_bytes() <= MAX_IMMEDIATE_BYTES {
            return;
        }
        match object {
            Object::String(blob) => {
                if let Some(allocation) = blob.into_allocation() {
                    self.push(Box::new(allocation));
                }
            }
            Object::Collection(_, collection) => self.push(Box::new(collection)),
        }
    }

    /// Frees a little, and says whether there was anything to free.
    pub(crate) fn collect(&self) -> bool {
        if self.len() == 0 {
            return false;
        }
        let Some(mut item) = self.queue.lock().pop_front() else { return false };
        if item.free_some() {
            self.queue.lock().push_front(item);
        } else {
            self.len.fetch_sub(1, Ordering::Relaxed);
        }
        true
    }

    /// Frees everything at once.
    pub(crate) fn clear(&self) {
        let queue = std::mem::take(&mut *self.queue.lock());
        self.len.fetch_sub(queue.len(), Ordering::Relaxed);
    }
}
