//! Adding a snapshot's keys to the store, a few dozen at a time.
//!
//! Each lands in a random bucket, which is a cache miss. So keys wait until there are enough
//! for their buckets to be fetched together.

use std::mem;
use std::ops::Range;

use levee_rdb::Metadata;
use levee_store::{Key, KeyHash, Kind, NewValue, Object, OwnedNote, Space, TableId};
use smallvec::SmallVec;

use super::{Load, LoadError, shown};
use crate::worker::Worker;

const MAX_WAITING_KEYS: usize = 32;

/// No key takes less of a file than this, whatever its hint says of their number.
const MIN_RECORD_BYTES: u64 = 4;

/// Keys that have been read and not yet added.
#[derive(Default)]
pub(super) struct Arrivals {
    keys: Vec<Arrival>,
    /// Their names and short values.
    bytes: Vec<u8>,
    /// How many keys room has been made for.
    reserved_keys: u64,
    /// That of the key which comes next.
    pub(super) next_note: OwnedNote,
}

struct Arrival {
    home: TableId,
    note: OwnedNote,
    name: Range<usize>,
    hash: KeyHash,
    value: Held,
    metadata: Metadata,
}

enum Held {
    Inline(Kind, Range<usize>),
    Object(Object),
}

impl Arrivals {
    #[inline]
    fn keep(&mut self, bytes: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()..self.bytes.len()
    }
}

impl Worker<'_> {
    /// Makes room for the keys that a database is said to have, which saves growing into them.
    pub(super) fn expect_keys(&self, load: &mut Load, db: u64, keys: u64) {
        let (store, reserved) = (&self.engine.store, &mut load.arrivals.reserved_keys);
        let most = load.progress.total_bytes.min(self.engine.machine.memory_bytes / 8);
        // There is no telling how they are divided among namespaces.
        if db < self.config().databases as u64
            && !self.has_namespaces
            && keys <= most / MIN_RECORD_BYTES - *reserved
        {
            *reserved += keys;
            let each = keys as usize / store.shard_count();
            for mut shard in store.each_shard().filter(|_| each > 0) {
                shard.table_or_new(Space::PLAIN.in_db(db as usize), self.now_ms()).reserve(each);
            }
        }
    }

    #[inline]
    pub(super) fn existing_database(&self, db: u64) -> Result<usize, LoadError> {
        let is_there = db < self.config().databases as u64;
        if is_there { Ok(db as usize) } else { Err(LoadError::NoSuchDatabase(db)) }
    }

    #[inline]
    pub(super) fn load_key(
        &self,
        load: &mut Load,
        db: u64,
        key: &[u8],
        value: NewValue,
        metadata: Metadata,
    ) -> Result<(), LoadError> {
        let (store, arrivals) = (&self.engine.store, &mut load.arrivals);
        let home = self.route(self.existing_database(db)?, key).table();
        let note = mem::take(&mut arrivals.next_note);
        if (home.space.is_cache() || !note.as_note().is_none())
            && !load.has_log
            && self.doubts(load.trust)
        {
            load.progress.skipped_keys += 1;
            return Ok(());
        } else if metadata.expiry_ms.is_some_and(|at| at < self.now_ms()) && !load.keeps_expired {
            load.progress.expired_keys += 1;
            return Ok(());
        }
        let hash = store.key(key).hash;
        let name = arrivals.keep(key);
        let value = match value {
            NewValue::Inline(kind, bytes) => Held::Inline(kind, arrivals.keep(bytes)),
            NewValue::Object(object) => Held::Object(object),
        };
        arrivals.keys.push(Arrival { home, note, name, hash, value, metadata });
        if arrivals.keys.len() == MAX_WAITING_KEYS { self.add_arrivals(load) } else { Ok(()) }
    }

    pub(super) fn add_arrivals(&self, load: &mut Load) -> Result<(), LoadError> {
        let (store, moment) = (&self.engine.store, self.moment());
        let Arrivals { keys, bytes, .. } = &mut load.arrivals;
        let buckets = |key: &Arrival| {
            Some(store.lock(store.shard_of(key.hash)).table(key.home)?.buckets(key.hash))
        };
        let burst: SmallVec<[_; MAX_WAITING_KEYS]> = keys.iter().filter_map(buckets).collect();
        burst.iter().for_each(|prefetch| prefetch.start());
        for Arrival { home, note, name, hash, value, metadata } in keys.drain(..) {
            let (key, mut shard) = (Key::new(&bytes[name], hash), store.lock(store.shard_of(hash)));
            let table = shard.table_or_new(home, moment.now_ms);
            if table.find(key).is_some() {
                return Err(LoadError::Duplicate(shown(key.bytes)));
            }
            let value = match value {
                Held::Inline(kind, at) => NewValue::Inline(kind, &bytes[at]),
                Held::Object(object) => NewValue::Object(object),
            };
            let Metadata { expiry_ms, idle_s, frequency } = metadata;
            table.insert(key, value, expiry_ms, note.as_note(), moment);
            if (idle_s.is_some() || frequency.is_some())
                && let Some(mut found) = table.find(key)
            {
                found.recall_usage(moment, idle_s, frequency);
            }
            load.progress.loaded_keys += 1;
        }
        bytes.clear();
        Ok(())
    }
}
