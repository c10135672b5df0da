//! Looking at every key, in steps that hold nobody up.

use std::collections::{BTreeMap, BTreeSet};

use levee_store::{Entry, NamespaceId, Shelf, Space, Store, Table, TableId};

/// How many keys a step reads, which takes a few hundred microseconds.
const STEP_KEYS: usize = 16 * 1024;

pub(crate) struct Survey {
    pub(crate) findings: Findings,
    shard: usize,
    table: TableId,
    cursor: u64,
}

impl Survey {
    /// It will keep the names of so many of the largest keys.
    pub(crate) fn new(max_named: usize) -> Self {
        let findings = Findings { sizes: BTreeMap::new(), max_named, largest: BTreeSet::new() };
        Self { findings, shard: 0, table: Space::PLAIN.in_db(0), cursor: 0 }
    }

    /// Visits some keys of the tables that it `enters`, and says whether there are more.
    pub(crate) fn step<A>(
        &mut self,
        store: &Store<A>,
        enters: impl Fn(TableId, &Table) -> bool,
        mut visit: impl FnMut(&mut Findings, TableId, &Entry),
    ) -> bool {
        let mut left = STEP_KEYS;
        while left > 0 && self.shard < store.shard_count() {
            let shard = store.lock(self.shard);
            let mut tables = shard.tables_from(self.table);
            let Some((id, table)) =
                tables.find(|&(id, table)| id.space.shelf() == Shelf::Values && enters(id, table))
            else {
                (self.shard, self.table, self.cursor) = (self.shard + 1, Space::PLAIN.in_db(0), 0);
                continue;
            };
            let cursor = if id == self.table { self.cursor } else { 0 };
            self.cursor = table.scan(cursor, left.min(1024), |entry| {
                left = left.saturating_sub(1);
                visit(&mut self.findings, id, &entry);
            });
            self.table = TableId { db: id.db + usize::from(self.cursor == 0), ..id };
        }
        self.shard < store.shard_count()
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    pub(crate) keys: usize,
    pub(crate) bytes: usize,
}

pub(crate) struct Findings {
    /// Of the keys that have been counted.
    pub(crate) sizes: BTreeMap<NamespaceId, Size>,
    max_named: usize,
    /// Sizes in bytes, with their keys. A key that is seen twice is here once.
    largest: BTreeSet<(usize, Box<[u8]>)>,
}

impl Findings {
    pub(crate) fn count(&mut self, table: TableId, entry: &Entry) {
        let size = self.sizes.entry(table.space.namespace()).or_default();
        size.keys += 1;
        size.bytes += entry.memory_bytes();
        self.rank_if(entry, || true);
    }

    /// `is_wanted` is asked only about a key that is large enough to matter.
    pub(crate) fn rank_if(&mut self, entry: &Entry, is_wanted: impl FnOnce() -> bool) {
        let (bytes, is_full) = (entry.memory_bytes(), self.largest.len() == self.max_named);
        let is_larger = !is_full || self.largest.first().is_some_and(|(least, _)| bytes > *least);
        if is_larger && is_wanted() && self.largest.insert((bytes, entry.key.into())) && is_full {
            self.largest.pop_first();
        }
    }

    /// Keys with their sizes, largest first.
    pub(crate) fn into_ranking(self) -> impl ExactSizeIterator<Item = (Box<[u8]>, u64)> {
        self.largest.into_iter().rev().map(|(bytes, key)| (key, bytes as u64))
    }
}
