//! An entry on its way from one table to another.

use super::{Entry, NewValue, Table, Value};
use crate::entry::Kind;
use crate::hash::Key;
use crate::note::OwnedNote;
use crate::object::Object;
use crate::usage::Moment;

pub struct OwnedEntry {
    pub key: Box<[u8]>,
    value: OwnedValue,
    pub expiry_ms: Option<i64>,
    pub note: OwnedNote,
}

enum OwnedValue {
    Inline(Kind, Box<[u8]>),
    /// It shares the original's memory.
    Object(Object),
}

impl From<Entry<'_>> for OwnedEntry {
    fn from(Entry { key, value, expiry_ms, note, .. }: Entry) -> Self {
        let value = match value {
            Value::Inline(kind, bytes) => OwnedValue::Inline(kind, bytes.into()),
            Value::Object(object) => OwnedValue::Object(object.clone()),
        };
        Self { key: key.into(), value, expiry_ms, note: note.into() }
    }
}

impl Table {
    /// Adds an entry whose key is not there.
    pub fn adopt(&mut self, OwnedEntry { key, value, expiry_ms, note }: OwnedEntry, at: Moment) {
        let key = Key::new(&key, self.entries.hasher.hash(&key));
        let mut insert = |value: NewValue| self.insert(key, value, expiry_ms, note.as_note(), at);
        match value {
            OwnedValue::Inline(kind, bytes) => insert(NewValue::Inline(kind, &bytes)),
            OwnedValue::Object(object) => insert(NewValue::Object(object)),
        }
    }
}
