//! Things too large to free in one go.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use crate::object::Object;
use crate::types::Collection;

/// Roughly how much one step gives back. The system takes about 0.1 ms for it.
pub(crate) const STEP_BYTES: usize = 2 * 1024 * 1024;

/// Small chunks take longer to free than whole pages do.
const COLLECTION_STEP_BYTES: usize = STEP_BYTES / 4;

/// Something that can be freed a little at a time.
pub(crate) trait Discard: Send {
    /// Frees a step's worth, and returns about how much is left, or 0 if the rest can be dropped.
    fn free_some(&mut self) -> usize;
}

impl Discard for Vec<u8> {
    fn free_some(&mut self) -> usize {
        self.shrink_to(self.capacity().saturating_sub(STEP_BYTES));
        if self.capacity() > STEP_BYTES { self.capacity() } else { 0 }
    }
}

impl Discard for Box<dyn Collection> {
    fn free_some(&mut self) -> usize {
        let before = self.heap_bytes();
        self.discard(COLLECTION_STEP_BYTES);
        let left = self.heap_bytes();
        if (COLLECTION_STEP_BYTES..before).contains(&left) { left } else { 0 }
    }
}

/// What is waiting to be freed, each with its size.
#[derive(Default)]
pub(crate) struct Garbage {
    queue: Mutex<VecDeque<(Box<dyn Discard>, usize)>>,
    bytes: AtomicUsize,
}

impl Garbage {
    pub(crate) fn len(&self) -> usize {
        self.queue.lock().len()
    }

    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn push(&self, item: Box<dyn Discard>, bytes: usize) {
        self.bytes.fetch_add(bytes, Ordering::Relaxed);
        self.queue.lock().push_back((item, bytes));
    }

    /// Frees an object now if that is quick, and otherwise later.
    pub(crate) fn dispose(&self, object: Object) {
        let bytes = object.heap_bytes();
        match object {
            Object::String(blob) if bytes > 2 * STEP_BYTES => {
                if let Some(allocation) = blob.into_allocation() {
                    self.push(Box::new(allocation), bytes);
                }
            }
            Object::Collection(_, collection) if bytes > 2 * COLLECTION_STEP_BYTES => {
                self.push(Box::new(collection), bytes);
            }
            _ => {}
        }
    }

    /// Frees a little, and says whether there was anything to free.
    pub(crate) fn collect(&self) -> bool {
        if self.bytes() == 0 {
            return false;
        }
        let Some((mut item, before)) = self.queue.lock().pop_front() else { return false };
        let left = item.free_some().min(before);
        self.bytes.fetch_sub(before - left, Ordering::Relaxed);
        if left > 0 {
            self.queue.lock().push_front((item, left));
        }
        true
    }

    /// Frees everything at once, for good.
    pub(crate) fn clear(&self) {
        let queue = std::mem::take(&mut *self.queue.lock());
        drop(queue);
    }
}
