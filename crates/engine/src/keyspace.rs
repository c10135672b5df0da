//! The keys that a command may use, with their shards locked.
//!
//! Invariant: every change to a key ends in [`Annex::key_changed`], which tells whoever is
//! interested. Handlers have no other way to write, so none can forget.
//!
//! Invariant: no handler sees a key that has expired. Finding one removes it.

mod collections;
mod locking;

use bytes::Bytes;
use levee_config::Config;
use levee_protocol::Reply;
use levee_store::{
    Entry, Found, Key, Kind, Moment, NewValue, Object, Removal, Shard, ShardGuard, Store, Value,
};

pub(crate) use self::collections::{Change, view_as};
use crate::error::{CommandError, Result};
use crate::stats::{Counter, Counters};
use crate::tracking::Readers;
use crate::waiting::Waiters;
use crate::watch::Watchers;
use crate::worker::Worker;

/// What the engine keeps about a shard's keys, under the shard's lock.
#[derive(Default)]
pub(crate) struct Annex {
    pub(crate) watchers: Watchers,
    pub(crate) waiters: Waiters,
    pub(crate) readers: Readers,
    /// The time at which the last command ran here.
    last_ms: i64,
}

impl Annex {
    /// For a key that is being expired or evicted.
    pub(crate) fn key_dropped(&mut self, Removal { db, key, expired }: Removal, worker: &Worker) {
        worker.count(if expired { Counter::ExpiredKeys } else { Counter::EvictedKeys }, 1);
        self.key_changed(db, key, None, worker);
    }

    /// For a key that has lost elements to expiry.
    pub(crate) fn elements_expired(
        &mut self,
        db: usize,
        key: &[u8],
        count: usize,
        worker: &Worker,
    ) {
        worker.count(Counter::ExpiredElements, count);
        self.key_changed(db, key, None, worker);
    }

    /// `by` is the id of the client that has changed it, if that client is tracking.
    #[inline(always)]
    fn key_changed(&mut self, db: usize, key: &[u8], by: Option<u64>, worker: &Worker) {
        self.watchers.key_changed(db, key);
        self.readers.key_changed(key, by, worker.engine);
        if worker.engine.broadcasts.is_used() {
            worker.gather_change(key, by);
        }
        if self.waiters.on(db, key).is_some() {
            worker.note_changed(db, key);
        }
    }

    /// For a change to a whole database.
    fn wake_all(&self, db: usize, worker: &Worker) {
        self.waiters.keys(db).for_each(|key| worker.note_changed(db, key));
    }
}

/// What becomes of a key's expiry when its value is replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ttl {
    Keep,
    Never,
    /// In Unix milliseconds. A time that has come deletes the key.
    Until(i64),
}

impl From<Option<i64>> for Ttl {
    fn from(expiry_ms: Option<i64>) -> Self {
        expiry_ms.map_or(Self::Never, Self::Until)
    }
}

/// A string value.
#[derive(Clone, Copy)]
pub(crate) enum Str<'a> {
    Inline(&'a [u8]),
    Shared(&'a Bytes),
}

impl<'a> Str<'a> {
    #[inline]
    pub(crate) fn of(value: Value<'a>) -> Result<Self> {
        Ok(match value {
            Value::Inline(Kind::String | Kind::EditedString, bytes) => Self::Inline(bytes),
            Value::Object(Object::String(blob)) => Self::Shared(blob.bytes()),
            _ => return Err(CommandError::WrongType),
        })
    }

    #[inline]
    pub(crate) fn bytes(self) -> &'a [u8] {
        match self {
            Self::Inline(bytes) => bytes,
            Self::Shared(bytes) => bytes,
        }
    }

    /// A copy that outlives the lookup, which for a long string is only a reference.
    pub(crate) fn to_shared(self) -> Bytes {
        match self {
            Self::Inline(bytes) => Bytes::copy_from_slice(bytes),
            Self::Shared(bytes) => bytes.clone(),
        }
    }

    /// Answers with the string, or with nil if there is none.
    #[inline(always)]
    pub(crate) fn reply(string: Option<Self>, out: &mut Reply) {
        match string {
            Some(Self::Inline(bytes)) => out.bulk(bytes),
            Some(Self::Shared(bytes)) => out.shared_bulk(bytes.clone()),
            None => out.null(),
        }
    }
}

/// One client's view of some locked shards.
pub(crate) struct Keyspace<'a> {
    shards: Shards<'a>,
    worker: &'a Worker<'a>,
    /// The database that keys are looked for in.
    pub(crate) db: usize,
    /// Whether using a key counts towards keeping it.
    pub(crate) touches: bool,
}

enum Shards<'a> {
    One(&'a mut Shard<Annex>),
    /// In order of number.
    Many(Vec<(usize, ShardGuard<'a, Annex>)>),
}

/// Reading.
impl<'a> Keyspace<'a> {
    #[inline]
    pub(crate) fn now_ms(&self) -> i64 {
        self.worker.now_ms()
    }

    pub(crate) fn moment(&self) -> Moment {
        self.worker.moment()
    }

    /// Refuses to let a value grow by more than there is room for, given its size before and after.
    pub(crate) fn check_growth(&self, old_bytes: usize, new_bytes: usize) -> Result {
        self.worker.check_growth(old_bytes, new_bytes)
    }

    pub(crate) fn config(&self) -> &'a Config {
        self.worker.config()
    }

    /// Looks a key up for a client to see. It counts as a use, and as a hit or a miss.
    #[inline(always)]
    pub(crate) fn read(&mut self, key: Key) -> Option<Value<'_>> {
        counted(self.worker.counters, self.read_for_write(key))
    }

    /// Looks up the facts about a key. It counts as a hit or a miss, but not as a use.
    pub(crate) fn inspect(&mut self, key: Key) -> Option<Entry<'_>> {
        counted(self.worker.counters, self.find(key, false).map(Found::into_entry))
    }

    /// Looks a key up in order to change it. It counts only as a use.
    #[inline(always)]
    pub(crate) fn read_for_write(&mut self, key: Key) -> Option<Value<'_>> {
        let touch = self.touches.then_some(self.worker.moment());
        Some(self.find(key, false)?.into_value(touch))
    }

    /// When a key expires, if there is such a key. It counts as a use.
    pub(crate) fn ttl(&mut self, key: Key) -> Option<Ttl> {
        self.find(key, self.touches).map(|found| found.expiry_ms().into())
    }

    #[inline(always)]
    pub(crate) fn string(&mut self, key: Key) -> Result<Option<Str<'_>>> {
        self.read(key).map(Str::of).transpose()
    }

    #[inline]
    pub(crate) fn string_for_write(&mut self, key: Key) -> Result<Option<Str<'_>>> {
        self.read_for_write(key).map(Str::of).transpose()
    }

    /// Whether a key exists. It counts as nothing.
    #[inline]
    pub(crate) fn contains(&mut self, key: Key) -> bool {
        self.find(key, false).is_some()
    }

    /// The memory that a key accounts for.
    pub(crate) fn key_bytes(&mut self, key: Key) -> Option<usize> {
        self.find(key, false).map(|found| found.memory_bytes())
    }

    /// Does something in another database.
    pub(crate) fn in_db<T>(&mut self, db: usize, act: impl FnOnce(&mut Self) -> T) -> T {
        let own = std::mem::replace(&mut self.db, db);
        let result = act(self);
        self.db = own;
        result
    }

    pub(crate) fn annex(&mut self, key: Key) -> &mut Annex {
        &mut self.shard(key).annex
    }

    #[inline(always)]
    fn find(&mut self, key: Key, touch: bool) -> Option<Found<'_>> {
        let (db, worker) = (self.db, self.worker);
        let (table, annex) = self.shard(key).table_and_annex(db);
        let mut found = table?.find(key)?;
        if found.is_expired(worker.now_ms()) {
            annex.key_dropped(Removal { db, key: key.bytes, expired: true }, worker);
            found.remove();
            return None;
        }
        if found.is_object()
            && let (expired @ 1.., is_spent) = found.expire_elements(worker.now_ms())
        {
            annex.elements_expired(db, key.bytes, expired, worker);
            if is_spent {
                found.remove();
                return None;
            }
        }
        if touch {
            found.touch(worker.moment());
        }
        Some(found)
    }
}

#[inline(always)]
fn counted<T>(counters: &Counters, found: Option<T>) -> Option<T> {
    counters.add(if found.is_some() { Counter::Hits } else { Counter::Misses }, 1);
    found
}

/// Writing.
impl Keyspace<'_> {
    /// Stores a value under a key, whatever was there.
    #[inline(always)]
    pub(crate) fn put(&mut self, key: Key, value: NewValue, ttl: Ttl) {
        let (db, moment) = (self.db, self.worker.moment());
        let expiry_ms = match ttl {
            Ttl::Until(at) if at <= moment.now_ms => {
                self.remove(key);
                return;
            }
            Ttl::Until(at) => Some(at),
            Ttl::Keep | Ttl::Never => None,
        };
        match self.find(key, self.touches) {
            Some(found) => {
                let expiry_ms = if ttl == Ttl::Keep { found.expiry_ms() } else { expiry_ms };
                found.replace(key, value, expiry_ms);
            }
            None => {
                self.shard(key)
                    .table_or_new(db, moment.now_ms)
                    .insert(key, value, expiry_ms, moment);
            }
        }
        self.changed(key);
    }

    /// Gives a key that has just been stored the idle time or the frequency that it had elsewhere.
    pub(crate) fn recall_usage(&mut self, key: Key, idle_s: Option<u64>, frequency: Option<u8>) {
        let moment = self.moment();
        if let Some(mut found) = self.find(key, false) {
            found.recall_usage(moment, idle_s, frequency);
        }
    }

    /// Changes when a key expires, and says whether there was such a key.
    pub(crate) fn set_expiry(&mut self, key: Key, expiry_ms: Option<i64>) -> bool {
        if expiry_ms.is_some_and(|at| at <= self.now_ms()) {
            return self.remove(key);
        }
        self.change(key, |found| found.set_expiry(key, expiry_ms)).is_some()
    }

    /// Pads a string with zeros to at least `min_len`, creating it if need be, and lets `edit`
    /// change it. The key must hold no other type.
    pub(crate) fn edit_string<T>(
        &mut self,
        key: Key,
        min_len: usize,
        edit: impl FnOnce(&mut [u8]) -> T,
    ) -> T {
        let result = self.edit_string_unannounced(key, min_len, edit);
        self.changed(key);
        result
    }

    /// Likewise, for an `edit` that says whether the string has changed, by padding or otherwise.
    pub(crate) fn edit_string_if(
        &mut self,
        key: Key,
        min_len: usize,
        edit: impl FnOnce(&mut [u8]) -> bool,
    ) {
        if self.edit_string_unannounced(key, min_len, edit) {
            self.changed(key);
        }
    }

    #[inline]
    fn edit_string_unannounced<T>(
        &mut self,
        key: Key,
        min_len: usize,
        edit: impl FnOnce(&mut [u8]) -> T,
    ) -> T {
        loop {
            match self.find(key, false) {
                Some(found) => return found.edit_string(key, min_len, edit),
                None => self.put(key, NewValue::string(b""), Ttl::Never),
            }
        }
    }

    /// Deletes a key, and says whether there was one.
    #[inline]
    pub(crate) fn remove(&mut self, key: Key) -> bool {
        self.change(key, |found| found.remove()).is_some()
    }

    /// Deletes a key and returns its value and expiry. A short value is copied to `buffer`.
    pub(crate) fn take<'b>(
        &mut self,
        key: Key,
        buffer: &'b mut Vec<u8>,
    ) -> Option<(NewValue<'b>, Ttl)> {
        self.change(key, |found| {
            let ttl = found.expiry_ms().into();
            (found.take(buffer), ttl)
        })
    }

    #[inline]
    fn change<T>(&mut self, key: Key, change: impl FnOnce(Found) -> T) -> Option<T> {
        let result = self.find(key, false).map(change)?;
        self.changed(key);
        Some(result)
    }

    #[inline(always)]
    fn changed(&mut self, key: Key) {
        let (db, worker) = (self.db, self.worker);
        self.annex(key).key_changed(db, key.bytes, worker.actor.get(), worker);
    }
}

/// Empties one database, or all of them. The caller must be running alone.
pub(crate) fn flush(worker: &Worker, only: Option<usize>) {
    let store = &worker.engine.store;
    for mut shard in store.each_shard() {
        let in_use: Vec<usize> = shard.tables().map(|(db, _)| db).collect();
        for db in in_use.into_iter().filter(|&db| only.is_none_or(|only| only == db)) {
            shard.annex.watchers.keys_changed(db, |key| holds(store, &shard, db, key));
            shard.annex.wake_all(db, worker);
            shard.flush(db);
        }
    }
    worker.invalidate_everything();
}

/// Exchanges two databases. The caller must be running alone.
pub(crate) fn swap(worker: &Worker, a: usize, b: usize) {
    let store = &worker.engine.store;
    // A watched key that has expired goes first, so that its arrival is not taken for a change.
    let mut watched = Vec::new();
    for shard in store.each_shard() {
        watched.extend(shard.annex.watchers.keys().map(<[u8]>::to_vec));
    }
    for db in [a, b] {
        let mut keyspace = Keyspace::lock_all(worker, db, false);
        for key in &watched {
            keyspace.contains(store.key(key));
        }
    }
    for mut shard in store.each_shard() {
        let in_either = |key: &[u8]| holds(store, &shard, a, key) || holds(store, &shard, b, key);
        for db in [a, b] {
            shard.annex.watchers.keys_changed(db, in_either);
            shard.annex.wake_all(db, worker);
        }
        shard.swap(a, b);
    }
    worker.invalidate_everything();
}

fn holds(store: &Store<Annex>, shard: &Shard<Annex>, db: usize, key: &[u8]) -> bool {
    shard.table(db).is_some_and(|table| table.get(store.key(key)).is_some())
}
