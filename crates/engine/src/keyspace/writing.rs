//! Storing, moving and deleting keys.
//!
//! A write's event is `None` only where Redis has none.

use levee_store::{Found, Key, NewValue};

use super::{Event, Keyspace, Ttl};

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
        self.changed(key, event.into());
        if let Ttl::Until(_) = ttl {
            self.announce(key, Event::Expire);
        }
    }

    /// Stores a copy of a key from elsewhere, which counts as new even if it replaces another. One
    /// that has expired only deletes that other.
    pub(crate) fn put_copy(&mut self, key: Key, value: NewValue, ttl: Ttl, event: Event) {
        if matches!(ttl, Ttl::Until(at) if at < self.expiry_clock_ms()) {
            self.remove(key);
        } else {
            self.store_anew(key, value, ttl);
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
        let (mut buffer, Some(found)) = (Vec::new(), self.find(from, false)) else { return false };
        let ttl = found.expiry_ms().into();
        let value = found.take(&mut buffer);
        self.in_db(to_db, |db| db.store_anew(to, value, ttl));
        self.changed(from, Some(departure));
        self.in_db(to_db, |db| db.changed(to, Some(arrival)));
        true
    }

    /// Gives a key that has just been stored the idle time or the frequency that it had elsewhere.
    pub(crate) fn recall_usage(&mut self, key: Key, idle_s: Option<u64>, frequency: Option<u8>) {
        let moment = self.moment();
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
        self.change(key, event, |found| found.set_expiry(key, expiry_ms))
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

    /// Deletes a key, and says whether there was one.
    #[inline]
    pub(crate) fn remove(&mut self, key: Key) -> bool {
        self.change(key, Event::Del, |found| found.remove())
    }

    /// Publishes a further event, for a write that has more than one.
    #[inline(always)]
    pub(crate) fn announce(&self, key: Key, event: Event) {
        self.worker.announce(self.db, key.bytes, event);
    }

    #[inline(always)]
    fn store(&mut self, key: Key, value: NewValue, ttl: Ttl) {
        let (db, moment) = (self.db, self.worker.moment());
        let expiry_ms = if let Ttl::Until(at) = ttl { Some(at) } else { None };
        match self.find(key, self.touches) {
            Some(found) => {
                let expiry_ms = if ttl == Ttl::Keep { found.expiry_ms() } else { expiry_ms };
                found.replace(key, value, expiry_ms);
            }
            None => {
                self.shard(key)
                    .table_or_new(db, moment.now_ms)
                    .insert(key, value, expiry_ms, moment);
                self.announce(key, Event::New);
            }
        }
    }

    fn store_anew(&mut self, key: Key, value: NewValue, ttl: Ttl) {
        if let Some(found) = self.find(key, false) {
            found.remove();
        }
        self.store(key, value, ttl);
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
        self.annex(key).key_changed(db, key.bytes, worker.actor.get(), worker);
        if let Some(event) = event {
            self.announce(key, event);
        }
    }
}
