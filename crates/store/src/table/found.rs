//! A key that has been found, and what can be done with it.

use smallvec::SmallVec;

use super::{Entry, NewValue, Table, Value, value_of};
use crate::entry::{self, Kind, Layout, Record};
use crate::hash::{Key, KeyHash};
use crate::index::Slot;
use crate::item::Item;
use crate::note::{Note, OwnedNote};
use crate::object::Object;
use crate::usage::{Moment, Usage};

/// A key in its table. It may have expired.
pub struct Found<'t> {
    pub(crate) table: &'t mut Table,
    pub(crate) at: Location,
}

/// Where an entry is, with as much of it as every user needs.
#[derive(Clone, Copy)]
pub(crate) struct Location {
    pub(super) slot: Slot,
    pub(crate) layout: Layout,
    pub(super) expiry_ms: Option<i64>,
}

impl Location {
    #[inline(always)]
    pub(crate) fn is_expired(&self, now_ms: i64) -> bool {
        self.expiry_ms.is_some_and(|at| at < now_ms)
    }
}

impl Table {
    #[inline(always)]
    pub fn find(&mut self, key: Key) -> Option<Found<'_>> {
        let at = self.locate(key)?;
        Some(Found { table: self, at })
    }

    #[inline(always)]
    pub(crate) fn locate(&self, key: Key) -> Option<Location> {
        self.locate_by_hint(key).or_else(|| self.search(key.bytes, key.hash))
    }

    #[inline(always)]
    pub(crate) fn locate_by_hint(&self, key: Key) -> Option<Location> {
        self.locate_in(self.index.confirm(key.hint?)?, key.bytes)
    }

    /// The key's entry, whether or not it has expired.
    pub fn get(&self, key: Key) -> Option<Entry<'_>> {
        self.search(key.bytes, key.hash).map(|at| self.entry(at.slot))
    }

    #[inline(never)]
    fn search(&self, key: &[u8], hash: KeyHash) -> Option<Location> {
        self.index.matching(hash).find_map(|slot| self.locate_in(slot, key))
    }

    #[inline(always)]
    fn locate_in(&self, slot: Slot, key: &[u8]) -> Option<Location> {
        let block = self.entries.arena.bytes(slot.handle);
        let layout = Layout::of(block);
        if !same_bytes(&block[layout.key()], key) {
            return None;
        }
        Some(Location { slot, layout, expiry_ms: layout.expiry_ms(block) })
    }
}

impl<'t> Found<'t> {
    #[inline]
    pub fn expiry_ms(&self) -> Option<i64> {
        self.at.expiry_ms
    }

    #[inline]
    pub fn is_expired(&self, now_ms: i64) -> bool {
        self.at.is_expired(now_ms)
    }

    #[inline(always)]
    pub fn note(&self) -> Note<'_> {
        match self.at.layout.note() {
            range if range.is_empty() => Note::NONE,
            range => Note(&self.table.entries.arena.bytes(self.at.slot.handle)[range]),
        }
    }

    #[inline]
    pub fn usage(&self) -> Usage {
        entry::read_usage(self.table.entries.arena.bytes(self.at.slot.handle))
    }

    /// Gives the entry's item the marks of this one. Like its usage, they are no part of its value,
    /// so a snapshot need not keep the old ones.
    #[inline]
    pub fn mark_item(&mut self, item: Item) {
        let note =
            &mut self.table.entries.arena.bytes_mut(self.at.slot.handle)[self.at.layout.note()];
        if !note.len().is_multiple_of(2)
            && let Some(last) = note.last_mut()
        {
            *last = item.marked(*last);
        }
    }

    pub fn entry(&self) -> Entry<'_> {
        self.table.entry(self.at.slot)
    }

    /// The memory that the key accounts for, with its share of the index.
    pub fn memory_bytes(&self) -> usize {
        self.table.key_bytes(self.at.slot)
    }

    /// Records a use of the key.
    #[inline(always)]
    pub fn touch(&mut self, moment: Moment) {
        let moment = moment.within(self.table.space);
        entry::touch(self.table.entries.arena.bytes_mut(self.at.slot.handle), moment);
    }

    /// Gives a key that has just been loaded the idle time or the frequency that it was saved with.
    pub fn recall_usage(&mut self, moment: Moment, idle_s: Option<u64>, frequency: Option<u8>) {
        let moment = moment.within(self.table.space);
        let block = self.table.entries.arena.bytes_mut(self.at.slot.handle);
        entry::write_usage(block, entry::read_usage(block).recalled(moment, idle_s, frequency));
    }

    /// The value, after a [`touch`](Self::touch) if a moment is given.
    #[inline(always)]
    pub fn into_value(self, touch: Option<Moment>) -> Value<'t> {
        let block = self.table.entries.arena.bytes_mut(self.at.slot.handle);
        if let Some(moment) = touch {
            entry::touch(block, moment.within(self.table.space));
        }
        value_of(self.at.layout.kind(), &block[self.at.layout.value()], &self.table.entries.objects)
    }

    pub fn into_entry(self) -> Entry<'t> {
        self.table.entry(self.at.slot)
    }

    /// Whether the value is a string that is in its entry.
    #[inline(always)]
    pub fn is_short_string(&self) -> bool {
        self.at.layout.is_string()
    }

    /// The bytes of such a string, after a [`touch`](Self::touch) if a moment is given.
    #[inline(always)]
    pub fn into_short_string(self, touch: Option<Moment>) -> &'t [u8] {
        let block = self.table.entries.arena.bytes_mut(self.at.slot.handle);
        if let Some(moment) = touch {
            entry::touch(block, moment.within(self.table.space));
        }
        &block[self.at.layout.value()]
    }

    /// Gives the key a new value, and keeps the rest.
    #[inline(always)]
    pub fn revise(self, key: Key, value: NewValue) {
        let (expiry_ms, note) = (self.at.expiry_ms, OwnedNote::from(self.note()));
        self.replace(key, value, expiry_ms, note.as_note());
    }

    /// Gives the key a new value, expiry and note.
    #[inline(always)]
    pub fn replace(self, key: Key, value: NewValue, expiry_ms: Option<i64>, note: Note) {
        let (Some(_), NewValue::Inline(kind, bytes)) = (self.at.layout.kind(), &value) else {
            return self.replace_with_objects(key, value, expiry_ms, note);
        };
        self.rewrite(key, Some(*kind), bytes, expiry_ms, note);
    }

    /// Gives the key a new expiry and note, and keeps its value.
    pub fn relabel(self, key: Key, expiry_ms: Option<i64>, note: Note) {
        let Record { kind, value, .. } = self.table.entries.record(self.at.slot.handle);
        let value = SmallVec::<[u8; 128]>::from_slice(value);
        self.rewrite(key, kind, &value, expiry_ms, note);
    }

    /// Pads a string with zeros to at least `min_len`, and lets `edit` change it.
    pub fn edit_string<T>(self, key: Key, min_len: usize, edit: impl FnOnce(&mut [u8]) -> T) -> T {
        let Location { slot, layout, .. } = self.at;
        self.table.preserve(slot.handle);
        let block = self.table.entries.arena.bytes_mut(slot.handle);
        match layout.kind() {
            None => {
                return self.table.edit_object(slot, |object| match object {
                    Object::String(blob) => blob.edit(min_len, edit),
                    Object::Collection(..) => unreachable!("the caller has checked the type"),
                });
            }
            Some(_) if min_len <= layout.value().len() => {
                entry::write_kind(block, Kind::EditedString);
                return edit(&mut block[layout.value()]);
            }
            Some(_) => {}
        }
        let value = &block[layout.value()];
        let mut bytes = vec![0; min_len.max(value.len())];
        bytes[..value.len()].copy_from_slice(value);
        let result = edit(&mut bytes);
        self.revise(key, NewValue::edited_string(&mut bytes));
        result
    }

    pub fn remove(self) {
        self.table.remove(self.at.slot);
    }

    /// Removes the key and returns its value, using `buffer` if that is packed into the entry.
    pub fn take(self, buffer: &mut Vec<u8>) -> NewValue<'_> {
        let Self { table, at: Location { slot, .. } } = self;
        let value = match table.take_object(slot.handle) {
            Some(object) => NewValue::Object(object),
            None => table.entry(slot).value.copy_into(buffer),
        };
        table.unlink(slot);
        table.shrink(slot.place.segment);
        value
    }

    #[inline(never)]
    fn replace_with_objects(self, key: Key, value: NewValue, expiry_ms: Option<i64>, note: Note) {
        let old_object = self.table.take_object(self.at.slot.handle);
        self.table.dispose(old_object);
        let mut number = [0; 4];
        let (kind, value) = self.table.keep(value, &mut number);
        Found { table: self.table, at: self.at }.rewrite(key, kind, value, expiry_ms, note);
        self.table.report();
    }

    #[inline(always)]
    fn rewrite(
        self,
        key: Key,
        kind: Option<Kind>,
        value: &[u8],
        expiry_ms: Option<i64>,
        note: Note,
    ) {
        let Self { table, at: Location { slot, layout, expiry_ms: old_expiry_ms } } = self;
        table.preserve(slot.handle);
        let block = table.entries.arena.bytes_mut(slot.handle);
        let record = Record {
            key: key.bytes,
            kind,
            value,
            expiry_ms,
            usage: entry::read_usage(block),
            note,
        };
        let mut handle = slot.handle;
        if record.layout() == layout {
            record.write_over_its_like(layout, block);
        } else {
            handle = table.entries.replace(handle, record);
            table.report();
        }
        if handle != slot.handle || expiry_ms != old_expiry_ms || kind.is_none() {
            table.index.update(slot, handle, table.entries.due_of(&record));
            table.recount_expiry(old_expiry_ms, expiry_ms);
        }
    }
}

/// Compares keys of the usual lengths without a call, which would also spill every register.
#[inline(always)]
fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    a.len() == b.len()
        && match a.len() {
            16..=32 => same_ends::<16>(a, b),
            8..16 => same_ends::<8>(a, b),
            4..8 => same_ends::<4>(a, b),
            _ => a == b,
        }
}
