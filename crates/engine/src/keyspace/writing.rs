//! Storing, moving and deleting keys.
//!
//! A write's event is `None` only where Redis has none.

use levee_store::{Found, Key, NewValue, Note, OwnedNote, TableId};

use super::{Event, Keyspace, Ttl};
use crate::cache::Annotation;

impl Keyspace<'_> {
    /// Stores a value under a key, whatever was there. With a time that has passed, the key then
    /// expires as any other does.
    #[inline(always)]
    pub(crate) fn put(
        &mut self,
        key: Key,
        value: NewValue,
        ttl: Ttl,
        event: impl Into<Option<Event>>,
    ) {
        self.store(key, value, ttl);
        self.stored(key, ttl, event.into());
    }

    /// A key's table, if a `SET` without a lifetime needs nothing of its namespace.
    #[inline(always)]
    pub(crate) fn plain_home(&self, key: Key) -> Option<TableId> {
        Some(self.home(key)).filter(|&home| self.worker.stores_plainly(home))
    }

    /// Such a `SET`.
    #[inline(always)]
    pub(crate) fn set_plainly(&mut self, home: TableId, key: Key, value: NewValue) {
        self.store_exactly(home, key, value, Ttl::Never, Note::NONE);
        self.changed(key, Some(Event::Set));
    }

    /// Stores a string that has been worked out from the one before, and keeps its expiry and tags.
    #[inline(always)]
    pub(crate) fn revise(&mut self, key: Key, value: NewValue, event: Event) {
        match self.find(key, self.touches) {
            Some(found) => found.revise(key, value),
            None => self.store(key, value, Ttl::Never),
        }
        self.changed(key, Some(event));
    }

    /// For when that is logged as a `SET`, which would clear the tags.
    pub(crate) fn log_note_again(&mut self, key: Key) {
        let note = if self.is_logging() { self.note_of(key) } else { OwnedNote::default() };
        let (refresh_ms, tags) = (note.as_note().refresh_ms(), note.as_note().tags());
        if !note.as_note().is_none() {
            self.annotate_afterwards(&Annotation::Note { key: key.bytes, refresh_ms, tags });
        }
    }

    /// What [`put_copy`](Self::put_copy) needs of its original besides the value.
    pub(crate) fn original(&mut self, key: Key) -> (TableId, OwnedNote) {
        (self.home(key), self.note_of(key))
    }

    pub(super) fn note_of(&mut self, key: Key) -> OwnedNote {
        self.find(key, false).map(|found| found.note().into()).unwrap_or_default()
    }

    /// Stores a copy of a key from elsewhere, which counts as new even if it replaces another. One
    /// that has expired only deletes that other.
    pub(crate) fn put_copy(
        &mut self,
        key: Key,
        value: NewValue,
        ttl: Ttl,
        original: Option<(TableId, OwnedNote)>,
        event: Event,
    ) {
        if matches!(ttl, Ttl::Until(at) if at < self.expiry_clock_ms()) {
            self.remove(key);
        } else {
            self.store_anew(key, value, ttl, original);
            self.changed(key, Some(event));
        }
    }

    /// Moves a value and its expiry over any other, and says whether there was one to move.
    pub(crate) fn transfer(
        &mut self,
        from: Key,
        (to_db, to): (usize, Key),
        [departure, arrival]: [Event; 2],
    ) -> bool {
        let (mut buffer, home) = (Vec::new(), self.home(from));
        let Some(found) = self.find(from, false) else { return false };
        let (ttl, original) = (found.expiry_ms().into(), (home, found.note().into()));
        let value = found.take(&mut buffer);
        self.in_db(to_db, |db| db.store_anew(to, value, ttl, Some(original)));
        self.invalidate(from);
        self.changed(from, Some(departure));
        self.in_db(to_db, |db| db.changed(to, Some(arrival)));
        true
    }

    /// Gives a key that has just been stored the idle time or the frequency that it had elsewhere.
    pub(crate) fn recall_usage(&mut self, key: Key, idle_s: Option<u64>, frequency: Option<u8>) {
        let moment = self.worker.moment();
        if let Some(mut found) = self.find(key, false) {
            found.recall_usage(moment, idle_s, frequency);
        }
    }

    /// Changes when a key expires, and says whether there was such a key. A time that has come
    /// deletes it.
    pub(crate) fn set_expiry(&mut self, key: Key, expiry_ms: Option<i64>) -> bool {
        let event = match expiry_ms {
            Some(at) if at <= self.expiry_clock_ms() => return self.remove(key),
            Some(_) => Event::Expire,
            None => Event::Persist,
        };
        let (expiry_ms, note) = match self.worker.is_caching() {
            true => self.reshaped(key, expiry_ms),
            false => (expiry_ms, OwnedNote::default()),
        };
        self.change(key, event, |found| found.relabel(key, expiry_ms, note.as_note()))
    }

    /// Pads a string with zeros to at least `min_len`, creating it if need be, and lets `edit`
    /// change it. The key must hold no other type.
    pub(crate) fn edit_string<T>(
        &mut self,
        key: Key,
        min_len: usize,
        event: impl Into<Option<Event>>,
        edit: impl FnOnce(&mut [u8]) -> T,
    ) -> T {
        let result = loop {
            match self.find(key, false) {
                Some(found) => break found.edit_string(key, min_len, edit),
                None => self.store(key, NewValue::string(b""), Ttl::Never),
            }
        };
        self.changed(key, event.into());
        result
    }

    /// Lets `edit` work on a string that exists, and say whether it has changed it.
    pub(crate) fn edit_string_if(
        &mut self,
        key: Key,
        event: Event,
        edit: impl FnOnce(&mut [u8]) -> bool,
    ) {
        if self.find(key, false).is_some_and(|found| found.edit_string(key, 0, edit)) {
            self.changed(key, Some(event));
        }
    }

    /// Deletes a key, and says whether there was one. Even if not, it is invalidated.
    #[inline]
    pub(crate) fn remove(&mut self, key: Key) -> bool {
        let was_there = self.change(key, Event::Del, |found| found.remove());
        self.invalidate(key);
        was_there
    }

    /// Publishes a further event, for a write that has more than one.
    #[inline(always)]
    pub(crate) fn announce(&self, key: Key, event: Event) {
        self.worker.announce(self.db, key.bytes, event);
    }

    #[inline(always)]
    fn store(&mut self, key: Key, value: NewValue, ttl: Ttl) {
        let home = self.home(key);
        if home.space.is_cache() {
            self.store_shaped(home, key, value, ttl);
        } else {
            self.store_exactly(home, key, value, ttl, Note::NONE);
        }
    }

    #[inline(always)]
    pub(super) fn store_exactly(
        &mut self,
        home: TableId,
        key: Key,
        value: NewValue,
        ttl: Ttl,
        note: Note,
    ) {
        let (moment, touches) = (self.worker.moment(), self.touches);
        let expiry_ms = if let Ttl::Until(at) = ttl { Some(at) } else { None };
        match self.find_in(home, key) {
            Some(mut found) => {
                if touches {
                    found.touch(moment);
                }
                let expiry_ms = if ttl == Ttl::Keep { found.expiry_ms() } else { expiry_ms };
                found.replace(key, value, expiry_ms, note);
            }
            None => {
                if self.shard(key).has_caches() {
                    self.clear_shelves(home, key);
                }
                let table = self.shard(key).table_or_new(home, moment.now_ms);
                table.insert(key, value, expiry_ms, note, moment);
                self.announce(key, Event::New);
            }
        }
    }

    /// It keeps any expiry that it brings.
    fn store_anew(
        &mut self,
        key: Key,
        value: NewValue,
        ttl: Ttl,
        original: Option<(TableId, OwnedNote)>,
    ) {
        if let Some(found) = self.find(key, false) {
            found.remove();
        }
        let home = self.home(key);
        let ttl = if ttl == Ttl::Never { self.shaped(home, key, ttl).into() } else { ttl };
        let note = original.map(|(from, note)| self.worker.carried(note.as_note(), from, home));
        self.store_exactly(home, key, value, ttl, note.unwrap_or_default().as_note());
    }

    /// The end of any write of a whole value.
    #[inline(always)]
    pub(super) fn stored(&mut self, key: Key, ttl: Ttl, event: Option<Event>) {
        self.changed(key, event);
        if let Ttl::Until(_) = ttl {
            self.announce(key, Event::Expire);
        }
    }

    /// Says whether there was such a key.
    #[inline]
    pub(super) fn change(&mut self, key: Key, event: Event, change: impl FnOnce(Found)) -> bool {
        let Some(found) = self.find(key, false) else { return false };
        change(found);
        self.changed(key, Some(event));
        true
    }

    /// For a change that only the disk need know of.
    #[inline(always)]
    pub(super) fn changed_quietly(&mut self, key: Key) {
        let (db, worker) = (self.db, self.worker);
        worker.count_change();
        if let Some(log) = worker.awaited_log() {
            worker.note_unsynced(self.annex(key), db, key.hash, log);
        }
    }

    #[inline(always)]
    pub(super) fn changed(&mut self, key: Key, event: Option<Event>) {
        let (db, worker) = (self.db, self.worker);
        self.changed_quietly(key);
        self.revoke_lease(key);
        self.annex(key).key_changed(db, key.bytes, worker.actor.get(), worker);
        if event == Some(Event::Set) {
            worker.engine.adviser.stored(db, key.hash, worker.now_ms());
        }
        if let Some(event) = event {
            self.announce(key, event);
        }
    }
}
