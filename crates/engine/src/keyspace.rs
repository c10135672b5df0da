//! The keys that a command may use, with their shards locked.
//!
//! Invariant: every change to a key ends in [`Annex::key_changed`], which tells whoever is
//! interested. Handlers have no other way to write, and each write names its [`Event`], so none
//! can forget. The events that follow from a write, such as `new` and `del`, are added here.
//!
//! Invariant: no handler sees a key that has expired. Finding one removes it.

mod collections;
mod effects;
mod locking;
mod writing;

use bytes::Bytes;
use levee_config::Config;
use levee_protocol::Reply;
use levee_store::{
    Entry, Found, Key, Kind, Moment, Object, Removal, Shard, ShardGuard, Store, Value,
};

pub(crate) use self::collections::{Change, view_as};
pub(crate) use self::effects::{Elements, MAX_LOGGED_ELEMENTS};
use crate::error::{CommandError, Result};
use crate::events::Event;
use crate::memory;
use crate::persistence::Unsynced;
use crate::session::Context;
use crate::stats::Counter;
use crate::tracking::Readers;
use crate::waiting::Waiters;
use crate::watch::Watchers;
use crate::worker::Worker;

/// How long a log's commands may make a string, whatever the setting is now.
const MAX_LOADED_STRING_BYTES: u64 = u32::MAX as u64;

/// What the engine keeps about a shard's keys, under the shard's lock.
#[derive(Default)]
pub(crate) struct Annex {
    pub(crate) watchers: Watchers,
    pub(crate) waiters: Waiters,
    pub(crate) readers: Readers,
    pub(crate) unsynced: Unsynced,
    /// The time at which the last command ran here.
    last_ms: i64,
}

impl Annex {
    /// For a key that is being expired or evicted.
    pub(crate) fn key_dropped(&mut self, Removal { db, key, expired }: Removal, worker: &Worker) {
        worker.count(if expired { Counter::ExpiredKeys } else { Counter::EvictedKeys }, 1);
        worker.announce(db, key, if expired { Event::Expired } else { Event::Evicted });
        self.key_changed(db, key, None, worker);
        worker.log_effects(db, |log| _ = log.command("DEL").arg(key));
    }

    /// For a key that has lost elements to expiry. It `is_spent` if they were its last.
    pub(crate) fn elements_expired(
        &mut self,
        db: usize,
        key: &[u8],
        (count, is_spent): (usize, bool),
        names: &Elements,
        worker: &Worker,
    ) {
        worker.count(Counter::ExpiredElements, count);
        worker.announce(db, key, Event::HExpired);
        if is_spent {
            worker.announce(db, key, Event::Del);
        }
        self.key_changed(db, key, None, worker);
        worker.log_effects(db, |log| match is_spent {
            true => _ = log.command("DEL").arg(key),
            false => names.log(log, "HDEL", key),
        });
    }

    /// Removes a key's expired elements, and says whether they were its last.
    #[cold]
    fn expire_elements(&mut self, db: usize, key: Key, found: &mut Found, worker: &Worker) -> bool {
        let mut names = Elements::for_log_of(worker);
        let (count, is_spent) =
            found.expire_elements(worker.expiry_clock_ms(), &mut |name| names.note(name));
        if count > 0 {
            self.elements_expired(db, key.bytes, (count, is_spent), &names, worker);
        }
        is_spent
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
    /// In Unix milliseconds.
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
    pub(crate) context: Context,
}

impl Drop for Keyspace<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.worker.end_step();
    }
}

enum Shards<'a> {
    One(&'a mut Shard<Annex>),
    /// In order of number.
    Many(Vec<(usize, ShardGuard<'a, Annex>)>),
}

impl<'a> Keyspace<'a> {
    #[inline]
    pub(crate) fn now_ms(&self) -> i64 {
        self.worker.now_ms()
    }

    /// The time to compare with an expiry, to tell whether it has come.
    #[inline]
    pub(crate) fn expiry_clock_ms(&self) -> i64 {
        self.worker.expiry_clock_ms()
    }

    pub(crate) fn moment(&self) -> Moment {
        self.worker.moment()
    }

    /// Refuses to let a value grow by more than there is room for, given its size before and after.
    pub(crate) fn check_growth(&self, old_bytes: usize, new_bytes: usize) -> Result {
        self.worker.check_growth(old_bytes, new_bytes)
    }

    /// Whether the command comes from a log. It then succeeded once, perhaps under other limits.
    #[inline]
    pub(crate) fn is_loading(&self) -> bool {
        self.worker.is_loading()
    }

    /// Says whether a value of some size could be kept even if it were the only one.
    pub(crate) fn fits_alone(&self) -> impl Fn(usize) -> bool + Copy + use<'a> {
        let (config, is_loading) = (self.config(), self.is_loading());
        move |bytes| is_loading || memory::check_fits_alone(bytes, config).is_ok()
    }

    pub(crate) fn check_fits_alone(&self, bytes: usize) -> Result {
        if self.fits_alone()(bytes) { Ok(()) } else { Err(CommandError::OutOfMemory) }
    }

    #[inline]
    pub(crate) fn max_string_bytes(&self) -> u64 {
        let limit = self.config().proto_max_bulk_len;
        if self.is_loading() { limit.max(MAX_LOADED_STRING_BYTES) } else { limit }
    }

    pub(crate) fn config(&self) -> &'a Config {
        self.worker.config()
    }

    /// Looks a key up for a client to see. It counts as a use, and as a hit or a miss.
    #[inline(always)]
    pub(crate) fn read(&mut self, key: Key) -> Option<Value<'_>> {
        let (db, worker) = (self.db, self.worker);
        reported(worker, db, key, self.read_for_write(key))
    }

    /// Looks up the facts about a key. It counts as a hit or a miss, but not as a use.
    pub(crate) fn read_entry(&mut self, key: Key) -> Option<Entry<'_>> {
        let (db, worker) = (self.db, self.worker);
        reported(worker, db, key, self.find(key, false).map(Found::into_entry))
    }

    /// The same for someone who is examining the server, whose miss is no event.
    pub(crate) fn inspect(&mut self, key: Key) -> Option<Entry<'_>> {
        let counters = self.worker.counters;
        let found = self.find(key, false);
        counters.add(if found.is_some() { Counter::Hits } else { Counter::Misses }, 1);
        found.map(Found::into_entry)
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
        if found.is_expired(worker.expiry_clock_ms()) {
            annex.key_dropped(Removal { db, key: key.bytes, expired: true }, worker);
            found.remove();
            return None;
        }
        if found.is_object()
            && found.has_expired_elements(worker.expiry_clock_ms())
            && annex.expire_elements(db, key, &mut found, worker)
        {
            found.remove();
            return None;
        }
        if touch {
            found.touch(worker.moment());
        }
        Some(found)
    }
}

/// Counts a hit, or counts and announces a miss.
#[inline(always)]
fn reported<T>(worker: &Worker, db: usize, key: Key, found: Option<T>) -> Option<T> {
    if found.is_some() {
        worker.counters.add(Counter::Hits, 1);
    } else {
        worker.counters.add(Counter::Misses, 1);
        worker.announce(db, key.bytes, Event::KeyMiss);
    }
    found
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
    worker.count_change();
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
    worker.count_change();
    worker.invalidate_everything();
}

fn holds(store: &Store<Annex>, shard: &Shard<Annex>, db: usize, key: &[u8]) -> bool {
    shard.table(db).is_some_and(|table| table.get(store.key(key)).is_some())
}
