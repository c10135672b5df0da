//! Finding the largest keys, in steps that hold nobody up.

use std::collections::BTreeSet;

use levee_store::{Entry, Shelf, Space, Store, TableId};

/// How many keys a step reads, which takes a few hundred microseconds.
const STEP_KEYS: usize = 16 * 1024;

pub(crate) struct Survey {
    count: usize,
    /// Sizes in bytes, with their keys. A key that is seen twice is here once.
    largest: BTreeSet<(usize, Box<[u8]>)>,
    shard: usize,
    table: TableId,
    cursor: u64,
}

impl Survey {
    pub(crate) fn new(count: usize) -> Self {
        Self { count, largest: BTreeSet::new(), shard: 0, table: Space::PLAIN.in_db(0), cursor: 0 }
    }

    /// Looks at some of the keys that are `wanted`, and says whether there are more.
    pub(crate) fn step<A>(&mut self, store: &Store<A>, wanted: impl Fn(&Entry) -> bool) -> bool {
        let mut left = STEP_KEYS;
        while left > 0 && self.shard < store.shard_count() {
            let shard = store.lock(self.shard);
            let mut tables = shard.tables_from(self.table);
            let Some((id, table)) = tables.find(|(id, _)| id.space.shelf() == Shelf::Values) else {
                (self.shard, self.table, self.cursor) = (self.shard + 1, Space::PLAIN.in_db(0), 0);
                continue;
            };
            let cursor = if id == self.table { self.cursor } else { 0 };
            self.cursor = table.scan(cursor, left.min(1024), |entry| {
                left = left.saturating_sub(1);
                self.consider(&entry, &wanted);
            });
            self.table = TableId { db: id.db + usize::from(self.cursor == 0), ..id };
        }
        self.shard < store.shard_count()
    }

    fn consider(&mut self, entry: &Entry, wanted: impl Fn(&Entry) -> bool) {
        let (bytes, is_full) = (entry.memory_bytes(), self.largest.len() == self.count);
        let is_larger = !is_full || self.largest.first().is_some_and(|(least, _)| bytes > *least);
        if is_larger && wanted(entry) && self.largest.insert((bytes, entry.key.into())) && is_full {
            self.largest.pop_first();
        }
    }

    /// Keys with their sizes, largest first.
    pub(crate) fn into_ranking(self) -> impl ExactSizeIterator<Item = (Box<[u8]>, u64)> {
        self.largest.into_iter().rev().map(|(bytes, key)| (key, bytes as u64))
    }
}
