//! The loads of one shard, within a budget.
//!
//! Invariant: forgetting a load never lets an old value in. Its token is then refused. Its nils
//! are remembered as one time for its whole table, until which an invalidation bars its key.

use std::collections::BTreeMap;
use std::hash::{BuildHasherDefault, Hash, Hasher};

use indexmap::{Equivalent, IndexMap};
use levee_store::{Key, TableId};

use super::load::{Load, Setting, Surroundings};
use crate::waiting::{OwnedKey, Waiters};

/// Few enough that growing the map, or going through it, takes well under a millisecond.
const MAX_LOADS: usize = 16 * 1024;

/// What each costs beyond its key, with the room that the map keeps spare.
const LOAD_BYTES: usize = (size_of::<Name>() + size_of::<Load>() + 16) * 3 / 2;

/// How many are compared when one must go.
const SAMPLES: usize = 8;

/// The store's total is told of a change once it has come to this much.
const DRIFT_BYTES: usize = 4096;

#[derive(Default)]
pub(crate) struct Loads {
    loads: IndexMap<Name, Load, BuildHasherDefault<Prehashed>>,
    bytes: usize,
    charged_bytes: usize,
    forgotten: BTreeMap<TableId, Forgotten>,
}

/// What is left of the loads of one table that have been forgotten.
#[derive(Default, Clone, Copy)]
struct Forgotten {
    nils_until_ms: i64,
    /// Until then any key may have been barred, so they all are.
    barred_until_ms: i64,
}

#[derive(PartialEq, Eq)]
struct Name(usize, OwnedKey);

struct BorrowedName<'a>(usize, Key<'a>);

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        BorrowedName(self.0, self.1.key()).hash(state);
    }
}

impl Hash for BorrowedName<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.1.hash.hash(state);
    }
}

impl Equivalent<Name> for BorrowedName<'_> {
    fn equivalent(&self, Name(db, key): &Name) -> bool {
        self.0 == *db && self.1.bytes == key.key().bytes
    }
}

/// Keys come with a hash that clients cannot predict.
#[derive(Default)]
struct Prehashed(u64);

impl Hasher for Prehashed {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.first_chunk().map_or(0, |bytes| u64::from_ne_bytes(*bytes));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

impl Loads {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.loads.is_empty()
    }

    /// Whether an invalidation could matter here.
    #[inline]
    pub(crate) fn is_active(&self) -> bool {
        !self.is_empty() || !self.forgotten.is_empty()
    }

    pub(crate) fn bars_every_key(&self, table: TableId, now_ms: i64) -> bool {
        self.forgotten.get(&table).is_some_and(|it| now_ms < it.barred_until_ms)
    }

    /// The keys that have a lease out, with their databases.
    pub(crate) fn leased(&self, now_ms: i64) -> impl Iterator<Item = (usize, &[u8])> {
        let leased = self.loads.iter().filter(move |(_, load)| load.has_lease(now_ms));
        leased.map(|(Name(db, key), _)| (*db, key.key().bytes))
    }

    /// Works on a key's load, which begins if there is none.
    pub(crate) fn with<T>(&mut self, at: &Setting, work: impl FnOnce(&mut Load) -> T) -> T {
        let position = self.position(at).unwrap_or_else(|| {
            self.bytes += LOAD_BYTES + at.key.bytes.len();
            self.loads.insert_full(Name(at.db, at.key.into()), Load::default()).0
        });
        self.work_on(position, at, work)
    }

    pub(crate) fn with_existing<T>(
        &mut self,
        at: &Setting,
        work: impl FnOnce(&mut Load) -> T,
    ) -> Option<T> {
        Some(self.work_on(self.position(at)?, at, work))
    }

    /// For a delete.
    pub(crate) fn invalidate(&mut self, at: &Setting) {
        let until_ms = self.forgotten.get(&at.table()).map_or(0, |it| it.nils_until_ms);
        if at.namespace.options.is_cache_aside && at.now_ms < until_ms {
            self.with(at, |load| load.invalidate(until_ms));
        } else {
            self.with_existing(at, |load| load.invalidate(0));
        }
    }

    /// For a purge of the keys that `is_purged` picks, from the tables that it `touches`.
    pub(crate) fn invalidate_where(
        &mut self,
        mut touches: impl FnMut(TableId) -> bool,
        is_purged: impl Fn(usize, &[u8]) -> bool,
    ) {
        for (_, it) in self.forgotten.iter_mut().filter(|(table, _)| touches(**table)) {
            it.barred_until_ms = it.barred_until_ms.max(it.nils_until_ms);
        }
        for (Name(db, key), load) in &mut self.loads {
            if is_purged(*db, key.key().bytes) {
                self.bytes -= load.heap_bytes();
                load.invalidate(0);
                self.bytes += load.heap_bytes();
            }
        }
    }

    /// Lets time pass for every load, and tells `wake` of each whose `waiters` could now be served.
    pub(crate) fn tend(
        &mut self,
        common: Surroundings,
        waiters: &Waiters,
        wake: impl Fn(usize, &[u8]),
    ) {
        self.forgotten.retain(|_, it| common.now_ms < it.nils_until_ms.max(it.barred_until_ms));
        self.bytes = 0;
        self.loads.retain(|Name(db, key), load| {
            let (db, key) = (*db, key.key());
            load.catch_up(&common.of(db, key));
            match waiters.on(db, key.bytes) {
                Some(_) if load.is_open(common.now_ms) => wake(db, key.bytes),
                Some(_) => {}
                None => load.leave_line(),
            }
            let is_kept = load.worth(common.now_ms).is_some();
            self.bytes +=
                if is_kept { LOAD_BYTES + key.bytes.len() + load.heap_bytes() } else { 0 };
            is_kept
        });
        if self.loads.len() < self.loads.capacity() / 4 {
            self.loads.shrink_to(2 * self.loads.len());
        }
    }

    /// For when keys may have changed namespace. Their waiters join the right line at the next tick.
    pub(crate) fn leave_lines(&mut self) {
        self.loads.values_mut().for_each(Load::leave_line);
    }

    /// Forgets loads until it is within `max_bytes`, and tells `forgotten` of each.
    pub(crate) fn trim(
        &mut self,
        max_bytes: usize,
        common: Surroundings,
        forgotten: impl Fn(usize, Key),
    ) {
        while self.loads.len() > 1 && (self.bytes > max_bytes || self.loads.len() > MAX_LOADS) {
            let samples = (0..SAMPLES).map(|_| fastrand::usize(..self.loads.len()));
            let position =
                samples.min_by_key(|&at| self.loads[at].worth(common.now_ms)).unwrap_or(0);
            let (Name(db, key), load) = self.remove(position);
            let rest = self.forgotten.entry(common.of(db, key.key()).table()).or_default();
            rest.nils_until_ms = rest.nils_until_ms.max(load.nils_end_ms());
            rest.barred_until_ms = rest.barred_until_ms.max(load.bar_end_ms());
            forgotten(db, key.key());
        }
    }

    /// What the store has been charged and what it should be, if those are far enough apart.
    pub(crate) fn take_drift(&mut self) -> Option<(usize, usize)> {
        let is_due = self.bytes.abs_diff(self.charged_bytes) > DRIFT_BYTES
            || self.bytes == 0 && self.charged_bytes > 0;
        is_due.then(|| (std::mem::replace(&mut self.charged_bytes, self.bytes), self.bytes))
    }

    fn position(&self, at: &Setting) -> Option<usize> {
        self.loads.get_index_of(&BorrowedName(at.db, at.key))
    }

    fn work_on<T>(
        &mut self,
        position: usize,
        at: &Setting,
        work: impl FnOnce(&mut Load) -> T,
    ) -> T {
        let load = &mut self.loads[position];
        self.bytes -= load.heap_bytes();
        load.catch_up(at);
        let result = work(load);
        self.bytes += load.heap_bytes();
        if load.worth(at.now_ms).is_none() {
            self.remove(position);
        }
        result
    }

    fn remove(&mut self, position: usize) -> (Name, Load) {
        let (name, load) = self.loads.swap_remove_index(position).expect("it was just found");
        self.bytes -= LOAD_BYTES + name.1.key().bytes.len() + load.heap_bytes();
        (name, load)
    }
}
