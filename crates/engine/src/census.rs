//! A count of everything in the store, for `INFO` and `MEMORY`.

use std::collections::BTreeMap;

use levee_store::{NamespaceId, Shard, Shelf};

use crate::engine::Engine;
use crate::keyspace::Annex;
use crate::memory::STARTUP_BYTES;

pub(crate) struct Census {
    /// Those that have keys, by number.
    pub(crate) databases: BTreeMap<usize, Database>,
    /// How many keys have clients blocked on them.
    pub(crate) awaited_keys: usize,
    pub(crate) watched_keys: usize,
    pub(crate) used_bytes: usize,
    pub(crate) peak_bytes: usize,
}

#[derive(Default)]
pub(crate) struct Database {
    pub(crate) keys: usize,
    pub(crate) expiring_keys: usize,
    /// Those with elements that expire.
    pub(crate) partly_expiring_keys: usize,
    expiry_sum_ms: i128,
    data_bytes: usize,
    pub(crate) overhead_bytes: usize,
}

impl Database {
    pub(crate) fn bytes(&self) -> usize {
        self.data_bytes + self.overhead_bytes
    }

    pub(crate) fn mean_ttl_ms(&self, now_ms: i64) -> i128 {
        let mean_ms = self.expiry_sum_ms.checked_div(self.expiring_keys as i128);
        mean_ms.map_or(0, |at_ms| (at_ms - i128::from(now_ms)).max(0))
    }
}

/// What some namespaces hold.
#[derive(Default)]
pub(crate) struct Holdings {
    /// In the order of [`Shelf::ALL`].
    pub(crate) lens: [usize; Shelf::ALL.len()],
    pub(crate) bytes: usize,
    /// Leases that are out.
    pub(crate) loading: usize,
}

impl Holdings {
    /// Of the keys that are in no namespace, only absences and leases count.
    pub(crate) fn add(&mut self, shard: &Shard<Annex>, namespace: NamespaceId) {
        let spaces = Shelf::ALL.map(|shelf| namespace.space(shelf));
        for space in spaces.into_iter().filter(|space| space.is_cache()) {
            for (_, table) in shard.tables_in(space).filter(|(_, table)| !table.is_empty()) {
                self.lens[space.shelf() as usize] += table.len();
                self.bytes += table.footprint().data_bytes + table.footprint().overhead_bytes;
            }
        }
        self.loading += shard.annex.loads.leases_of(namespace);
    }
}

impl Census {
    /// It takes time for each table, and none for each key. No shard may be locked.
    pub(crate) fn take(engine: &Engine) -> Self {
        let mut databases = BTreeMap::<usize, Database>::new();
        let (mut awaited_keys, mut watched_keys) = (0, 0);
        for shard in engine.store.each_shard() {
            awaited_keys += shard.annex.waiters.key_count();
            watched_keys += shard.annex.watchers.key_count();
            let visible = shard.tables().filter(|(id, _)| id.space.shelf() == Shelf::Values);
            for (id, table) in visible.filter(|(_, table)| !table.is_empty()) {
                let database = databases.entry(id.db).or_default();
                let ((expiring_keys, expiry_sum_ms), footprint) =
                    (table.expiring(), table.footprint());
                database.keys += table.len();
                database.expiring_keys += expiring_keys;
                database.partly_expiring_keys += table.partly_expiring();
                database.expiry_sum_ms += expiry_sum_ms;
                database.data_bytes += footprint.data_bytes;
                database.overhead_bytes += footprint.overhead_bytes;
            }
        }
        let used_bytes = engine.used_bytes(engine.store.settle());
        Self {
            databases,
            awaited_keys,
            watched_keys,
            used_bytes,
            peak_bytes: engine.memory.peak_bytes(used_bytes),
        }
    }

    pub(crate) fn keys(&self) -> usize {
        self.databases.values().map(|database| database.keys).sum()
    }

    pub(crate) fn data_bytes(&self) -> usize {
        self.databases.values().map(|database| database.data_bytes).sum()
    }

    pub(crate) fn overhead_bytes(&self) -> usize {
        self.used_bytes.saturating_sub(self.data_bytes())
    }

    /// The data, out of all that has been used since start-up.
    pub(crate) fn data_percent(&self) -> f64 {
        100.0 * self.data_bytes() as f64 / (self.used_bytes - STARTUP_BYTES).max(1) as f64
    }

    pub(crate) fn peak_percent(&self) -> f64 {
        100.0 * self.used_bytes as f64 / self.peak_bytes as f64
    }
}
