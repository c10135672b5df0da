//! The keys that a command may use, with their shards locked.
//!
//! Invariant: every change to a key ends in [`Annex::key_changed`], which tells whoever is
//! interested. Handlers have no other way to write, so none can forget.
//!
//! Invariant: no handler sees a key that has expired. Finding one removes it.

use bytes::Bytes;
use levee_config::Config;
use levee_protocol::Reply;
use levee_store::{
    Entry, Key, KeyHash, Kind, Moment, NewValue, Object, Removal, Shard, ShardGuard, Slot, Store,
    Table, Value,
};

use crate::error::Result;
use crate::stats::{Counter, Counters};
use crate::watch::Watchers;

/// What the engine keeps about a shard's keys, under the shard's lock.
#[derive(Default)]
pub(crate) struct Annex {
    pub(crate) watchers: Watchers,
}

impl Annex {
    #[inline]
    fn key_changed(&mut self, db: usize, key: &[u8]) {
        self.watchers.key_changed(db, key);
    }

    /// For a key that is being expired or evicted.
    #[inline]
    pub(crate) fn key_dropped(&mut self, removal: Removal, counters: &Counters) {
        counters.add(if removal.expired { Counter::ExpiredKeys } else { Counter::EvictedKeys }, 1);
        self.key_changed(removal.db, removal.key);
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
    #[inline]
    pub(crate) fn reply(string: Option<Self>, out: &mut Reply) {
        match string {
            Some(Self::Inline(bytes)) => out.bulk(bytes),
            Some(Self::Shared(bytes)) => out.shared_bulk(bytes.clone()),
            None => out.null(),
        }
    }
}

/// Locked shards.
pub(crate) enum Locks<'a> {
    One(usize, ShardGuard<'a, Annex>),
    /// In order of number.
    Many(Vec<(usize, ShardGuard<'a, Annex>)>),
}

impl<'a> Locks<'a> {
    #[inline]
    pub(crate) fn on_shard(store: &'a Store<Annex>, number: usize) -> Self {
        Self::One(number, store.lock(number))
    }

    /// Locks the shards of some keys, in the order that rules out deadlock.
    pub(crate) fn on_keys(store: &'a Store<Annex>, keys: impl Iterator<Item = KeyHash>) -> Self {
        let mut wanted = [0_u64; levee_store::MAX_SHARDS / 64];
        let wanted = &mut wanted[..store.shard_count().div_ceil(64)];
        for number in keys.map(|hash| store.shard_of(hash)) {
            wanted[number / 64] |= 1 << (number % 64);
        }
        let count = wanted.iter().map(|word| word.count_ones() as usize).sum();
        let mut guards = Vec::with_capacity(count);
        for (position, word) in wanted.iter_mut().enumerate() {
            while *word != 0 {
                let number = position * 64 + word.trailing_zeros() as usize;
                guards.push((number, store.lock(number)));
                *word &= *word - 1;
            }
        }
        Self::Many(guards)
    }

    #[inline]
    fn shard(&mut self, number: usize) -> &mut Shard<Annex> {
        match self {
            Self::One(held, guard) if *held == number => guard,
            Self::One(..) => unreachable!("commands declare their keys"),
            Self::Many(guards) => {
                let found = guards.binary_search_by_key(&number, |(held, _)| *held);
                &mut guards[found.expect("commands declare their keys")].1
            }
        }
    }
}

/// One client's view of some locked shards.
pub(crate) struct Keyspace<'a> {
    pub(crate) locks: Locks<'a>,
    pub(crate) store: &'a Store<Annex>,
    pub(crate) counters: &'a Counters,
    pub(crate) config: &'a Config,
    pub(crate) moment: Moment,
    /// The database that keys are looked for in.
    pub(crate) db: usize,
    /// Whether using a key counts towards keeping it.
    pub(crate) touches: bool,
}

/// Reading.
impl Keyspace<'_> {
    #[inline]
    pub(crate) fn now_ms(&self) -> i64 {
        self.moment.now_ms
    }

    /// Looks a key up for a client to see. It counts as a use, and as a hit or a miss.
    #[inline(always)]
    pub(crate) fn read(&mut self, key: Key) -> Option<Entry<'_>> {
        counted(self.counters, self.read_for_write(key))
    }

    /// Looks up a fact about a key. It counts as a hit or a miss, but not as a use.
    pub(crate) fn inspect(&mut self, key: Key) -> Option<Entry<'_>> {
        counted(self.counters, self.find(key, false).map(|(table, slot)| table.entry(slot)))
    }

    /// Looks a key up in order to change it. It counts only as a use.
    #[inline(always)]
    pub(crate) fn read_for_write(&mut self, key: Key) -> Option<Entry<'_>> {
        self.find(key, self.touches).map(|(table, slot)| table.entry(slot))
    }

    #[inline(always)]
    pub(crate) fn string(&mut self, key: Key) -> Result<Option<Str<'_>>> {
        self.read(key).map(|entry| Str::of(entry.value)).transpose()
    }

    #[inline]
    pub(crate) fn string_for_write(&mut self, key: Key) -> Result<Option<Str<'_>>> {
        self.read_for_write(key).map(|entry| Str::of(entry.value)).transpose()
    }

    /// Whether a key exists. It counts as nothing.
    #[inline]
    pub(crate) fn contains(&mut self, key: Key) -> bool {
        self.find(key, false).is_some()
    }

    /// The memory that a key accounts for.
    pub(crate) fn key_bytes(&mut self, key: Key) -> Option<usize> {
        self.find(key, false).map(|(table, slot)| table.key_bytes(slot))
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
    fn shard(&mut self, key: Key) -> &mut Shard<Annex> {
        self.locks.shard(self.store.shard_of(key.hash))
    }

    #[inline(always)]
    fn find(&mut self, key: Key, touch: bool) -> Option<(&mut Table, Slot)> {
        let (db, moment, counters) = (self.db, self.moment, self.counters);
        let (table, annex) = self.shard(key).table_and_annex(db);
        let table = table?;
        let slot = table.find(key)?;
        if table.entry(slot).is_expired(moment.now_ms) {
            expire(table, slot, annex, Removal { db, key: key.bytes, expired: true }, counters);
            return None;
        }
        if touch {
            table.touch(slot, moment);
        }
        Some((table, slot))
    }
}

#[inline(always)]
fn counted<'a>(counters: &Counters, entry: Option<Entry<'a>>) -> Option<Entry<'a>> {
    counters.add(if entry.is_some() { Counter::Hits } else { Counter::Misses }, 1);
    entry
}

#[cold]
fn expire(table: &mut Table, slot: Slot, annex: &mut Annex, key: Removal, counters: &Counters) {
    annex.key_dropped(key, counters);
    table.remove(slot);
}

/// Writing.
impl Keyspace<'_> {
    /// Stores a value under a key, whatever was there.
    #[inline]
    pub(crate) fn put(&mut self, key: Key, value: NewValue, ttl: Ttl) {
        let (db, moment) = (self.db, self.moment);
        let expiry_ms = match ttl {
            Ttl::Until(at) if at <= moment.now_ms => {
                self.remove(key);
                return;
            }
            Ttl::Until(at) => Some(at),
            Ttl::Keep | Ttl::Never => None,
        };
        match self.find(key, self.touches) {
            Some((table, slot)) => {
                let expiry_ms =
                    if ttl == Ttl::Keep { table.entry(slot).expiry_ms } else { expiry_ms };
                table.replace(slot, key, value, expiry_ms);
            }
            None => {
                self.shard(key)
                    .table_or_new(db, moment.now_ms)
                    .insert(key, value, expiry_ms, moment);
            }
        }
        self.changed(key);
    }

    /// Changes when a key expires, and says whether there was such a key.
    pub(crate) fn set_expiry(&mut self, key: Key, expiry_ms: Option<i64>) -> bool {
        if expiry_ms.is_some_and(|at| at <= self.now_ms()) {
            return self.remove(key);
        }
        self.change(key, |table, slot| table.set_expiry(slot, key, expiry_ms)).is_some()
    }

    /// Pads a string with zeros to at least `min_len`, creating it if need be, and lets `edit`
    /// change it. The key must hold no other type.
    pub(crate) fn edit_string<T>(
        &mut self,
        key: Key,
        min_len: usize,
        edit: impl FnOnce(&mut [u8]) -> T,
    ) -> T {
        if !self.contains(key) {
            self.put(key, NewValue::string(b""), Ttl::Never);
        }
        let edit = |table: &mut Table, slot| table.edit_string(slot, key, min_len, edit);
        self.change(key, edit).expect("the key was just found or made")
    }

    /// Deletes a key, and says whether there was one.
    #[inline]
    pub(crate) fn remove(&mut self, key: Key) -> bool {
        self.change(key, Table::remove).is_some()
    }

    /// Deletes a key and returns its value and expiry. A short value is copied to `buffer`.
    pub(crate) fn take<'b>(
        &mut self,
        key: Key,
        buffer: &'b mut Vec<u8>,
    ) -> Option<(NewValue<'b>, Ttl)> {
        self.change(key, |table, slot| {
            let ttl = table.entry(slot).expiry_ms.into();
            (table.take(slot, buffer), ttl)
        })
    }

    #[inline]
    fn change<T>(&mut self, key: Key, change: impl FnOnce(&mut Table, Slot) -> T) -> Option<T> {
        let result = self.find(key, false).map(|(table, slot)| change(table, slot))?;
        self.changed(key);
        Some(result)
    }

    #[inline]
    fn changed(&mut self, key: Key) {
        let db = self.db;
        self.annex(key).key_changed(db, key.bytes);
    }
}

/// Empties one database, or all of them. The caller must be running alone.
pub(crate) fn flush(store: &Store<Annex>, only: Option<usize>) {
    for mut shard in store.each_shard() {
        let in_use: Vec<usize> = shard.tables().map(|(db, _)| db).collect();
        for db in in_use.into_iter().filter(|&db| only.is_none_or(|only| only == db)) {
            shard.annex.watchers.keys_changed(db, |key| holds(store, &shard, db, key));
            shard.flush(db);
        }
    }
}

/// Exchanges two databases. The caller must be running alone.
pub(crate) fn swap(store: &Store<Annex>, a: usize, b: usize) {
    for mut shard in store.each_shard() {
        let in_either = |key: &[u8]| holds(store, &shard, a, key) || holds(store, &shard, b, key);
        [a, b].into_iter().for_each(|db| shard.annex.watchers.keys_changed(db, in_either));
        shard.swap(a, b);
    }
}

fn holds(store: &Store<Annex>, shard: &Shard<Annex>, db: usize, key: &[u8]) -> bool {
    shard.table(db).is_some_and(|table| table.find(store.key(key)).is_some())
}

/// The name that `TYPE` gives a value.
pub(crate) fn type_name(value: Value) -> &'static str {
    match value {
        Value::Inline(Kind::String | Kind::EditedString, _) | Value::Object(Object::String(_)) => {
            "string"
        }
    }
}
