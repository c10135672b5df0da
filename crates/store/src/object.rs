//! Values too large to pack into their entries.

use std::mem;

use bytes::Bytes;

use crate::heap::allocation_bytes;
use crate::types::{Collection, Type};

/// A value that lives apart from its entry.
#[derive(Debug)]
pub enum Object {
    String(Blob),
    Collection(Type, Box<dyn Collection>),
}

impl Clone for Object {
    fn clone(&self) -> Self {
        match self {
            Self::String(blob) => Self::String(blob.clone()),
            Self::Collection(tag, collection) => Self::Collection(*tag, collection.duplicate()),
        }
    }
}

impl Default for Object {
    fn default() -> Self {
        Self::String(Blob::default())
    }
}

impl Object {
    /// The memory that it holds.
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::String(blob) => blob.heap_bytes,
            Self::Collection(_, collection) => collection.heap_bytes(),
        }
    }

    /// When the first of its elements expires, if any does.
    #[inline]
    pub(crate) fn next_expiry_ms(&self) -> Option<i64> {
        match self {
            Self::String(_) => None,
            Self::Collection(_, collection) => collection.next_expiry_ms(),
        }
    }
}

/// A long string. Replies share it, and it is copied only if it is changed while they do.
#[derive(Debug, Clone, Default)]
pub struct Blob {
    bytes: Bytes,
    heap_bytes: usize,
}

/// What `Bytes` allocates to count its references.
const SHARING_BYTES: usize = 32;

impl Blob {
    /// Keeps `bytes` without a copy. They are part of an allocation of `capacity` bytes.
    pub fn adopt(bytes: Bytes, capacity: usize) -> Self {
        Self { bytes, heap_bytes: allocation_bytes(capacity) + SHARING_BYTES }
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    /// Pads the string with zeros to at least `min_len`, and lets `edit` change it.
    pub(crate) fn edit<T>(&mut self, min_len: usize, edit: impl FnOnce(&mut [u8]) -> T) -> T {
        let mut bytes = Vec::from(mem::take(&mut self.bytes));
        if min_len > bytes.capacity() {
            // Room to spare keeps a run of appends linear.
            bytes.reserve_exact(min_len.max(bytes.len() + bytes.len() / 4) - bytes.len());
        }
        bytes.resize(min_len.max(bytes.len()), 0);
        let result = edit(&mut bytes);
        *self = bytes.into();
        result
    }

    /// The allocation, emptied, unless something else still shares it.
    pub(crate) fn into_allocation(self) -> Option<Vec<u8>> {
        let mut bytes = self.bytes.try_into_mut().ok()?;
        bytes.clear();
        Some(bytes.into())
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        let capacity = bytes.capacity();
        Self::adopt(bytes.into(), capacity)
    }
}
