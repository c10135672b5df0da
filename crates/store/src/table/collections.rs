//! Changing a collection, in whichever form it is.

use std::any::Any;
use std::cell::Cell;
use std::{mem, ptr};

use super::{Found, Table, Value};
use crate::entry::Kind;
use crate::hash::Key;
use crate::index::{Hint, Slot};
use crate::object::Object;
use crate::prefetch::Prefetch;
use crate::types::dict::Field;
use crate::types::{Body, Collection, Step, Type};

thread_local! {
    /// A packed collection is changed in a copy, which this saves allocating.
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

impl Found<'_> {
    pub fn type_of(&self) -> Type {
        match self.at.layout.kind() {
            Some(Kind::Packed(tag)) => tag,
            _ => self.table.entry(self.at.slot).value.type_of(),
        }
    }

    /// Lets `edit` change a collection, which must be a `T`. If it is left empty, its key goes.
    ///
    /// `edit` says whether it has changed anything. If not, a packed value is not written back.
    #[inline]
    pub fn edit<T: Collection>(self, key: Key, edit: impl FnOnce(&mut Body<T>) -> bool) {
        let slot = self.at.slot;
        let (mut body, mut scratch) = (Body::default(), Vec::new());
        let needs_storing = if self.at.layout.kind().is_some() {
            let mut packed = SCRATCH.take();
            self.table.entries.arena.bytes(slot.handle)[self.at.layout.value()]
                .clone_into(&mut packed);
            body = Body::Packed(packed);
            edit(&mut body)
        } else {
            self.table.edit_object(slot, |object| edit_large(object, &mut body, edit))
        };
        match body.into_value(&mut scratch) {
            _ if !needs_storing => {}
            Some(value) => self.revise(key, value),
            None => self.remove(),
        }
        if scratch.capacity() > 0 {
            SCRATCH.set(scratch);
        }
    }

    /// Whether the value lives apart, as any whose elements expire does.
    #[inline(always)]
    pub fn is_object(&self) -> bool {
        self.at.layout.is_object()
    }

    #[inline(never)]
    pub fn has_expired_elements(&self, now_ms: i64) -> bool {
        self.table.entry(self.at.slot).value.has_expired_elements(now_ms)
    }

    /// Removes the elements that have expired. Returns how many, and whether the key should go too.
    /// Unless it should, `removed` has been told the name of each.
    pub fn expire_elements(
        &mut self,
        now_ms: i64,
        removed: &mut dyn FnMut(&[u8]),
    ) -> (usize, bool) {
        self.table.expire_elements(self.at.slot, now_ms, usize::MAX, removed)
    }
}

/// Lends a large collection to `edit` through `body`, and takes it back unless it has become
/// packed or empty. Says whether it has, in which case it is still in `body`.
#[inline]
fn edit_large<T: Collection>(
    object: &mut Object,
    body: &mut Body<T>,
    edit: impl FnOnce(&mut Body<T>) -> bool,
) -> bool {
    let Object::Collection(tag, any) = mem::take(object) else {
        unreachable!("the caller has checked the type")
    };
    *body = Body::Large((any as Box<dyn Any>).downcast().expect("the caller has checked the type"));
    edit(body);
    match mem::take(body) {
        Body::Large(large) if !large.is_spent() => {
            *object = Object::Collection(tag, large);
            false
        }
        other => {
            *body = other;
            true
        }
    }
}

/// The processor follows a longer packed value by itself.
const MAX_PREFETCHED_BYTES: usize = 640;

impl Table {
    /// Starts loading the collection that a hint points to, whose entry should have arrived.
    /// Says whether it is a large one, whose elements take further steps to reach.
    #[inline]
    pub fn prefetch_collection(&self, hint: Hint) -> bool {
        match self.hinted(hint) {
            Some(Value::Inline(_, packed)) => {
                for lines in packed[..packed.len().min(MAX_PREFETCHED_BYTES)].chunks(128) {
                    Prefetch::of(&lines[lines.len() / 2], &lines[lines.len() - 1]).start();
                }
                false
            }
            Some(Value::Object(Object::Collection(_, collection))) => {
                let start = ptr::from_ref(&**collection).cast::<u8>();
                Prefetch::of(start, start.wrapping_add(64)).start();
                true
            }
            _ => false,
        }
    }

    /// One of those steps.
    #[inline]
    pub fn element_lines(&self, hint: Hint, element: Field, step: Step) -> Prefetch {
        match self.hinted(hint) {
            Some(Value::Object(Object::Collection(_, large))) => large.lines(element, step),
            _ => Prefetch::nothing(),
        }
    }

    #[inline]
    fn hinted(&self, hint: Hint) -> Option<Value<'_>> {
        self.index.confirm(hint).map(|slot| self.entry(slot).value)
    }

    /// Returns how many elements it removed, and whether the key should go too.
    pub(super) fn expire_elements(
        &mut self,
        slot: Slot,
        now_ms: i64,
        limit: usize,
        removed: &mut dyn FnMut(&[u8]),
    ) -> (usize, bool) {
        self.edit_object(slot, |object| match object {
            Object::String(_) => (0, false),
            Object::Collection(_, it) => {
                (it.expire_elements(now_ms, limit, removed), it.is_spent())
            }
        })
    }
}
