//! Making room: which keys go when memory is short.

mod s3fifo;
mod sampled;
#[cfg(test)]
mod tests;

pub(crate) use self::s3fifo::S3Fifo;
use self::sampled::Shortlist;
use crate::shard::Shard;
use crate::store::Store;
use crate::table::Table;
use crate::usage::{Moment, Order};

/// Which keys may be evicted, and in what order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Policy {
    pub order: Order,
    /// Spare the keys that have no expiry.
    pub expiring_only: bool,
    /// How many keys are looked at for each that is evicted. S3-FIFO does not sample.
    pub samples: usize,
}

impl Policy {
    fn evictable_keys(self, table: &Table) -> usize {
        if self.expiring_only { table.expiring().0 } else { table.len() }
    }

    fn evictable_keys_in<A>(self, shard: &Shard<A>) -> usize {
        shard.tables().map(|(_, table)| self.evictable_keys(table)).sum()
    }

    /// The database of an evictable key chosen at random.
    fn choose_db<A>(self, shard: &Shard<A>) -> Option<usize> {
        let mut position = fastrand::usize(..self.evictable_keys_in(shard).max(1));
        let mut tables = shard.tables();
        tables.find_map(|(db, table)| match position.checked_sub(self.evictable_keys(table)) {
            Some(rest) => {
                position = rest;
                None
            }
            None => Some(db),
        })
    }
}

/// A key that is about to be removed to make room.
#[derive(Debug, Clone, Copy)]
pub struct Removal<'a> {
    pub db: usize,
    pub key: &'a [u8],
    /// Its time was up in any case.
    pub expired: bool,
}

/// One thread's place in the search for room. Its methods lock shards, so hold none.
#[derive(Default)]
pub struct Evictor {
    hand: ShardHand,
    shortlist: Shortlist,
}

#[derive(Default)]
struct ShardHand(usize);

impl ShardHand {
    /// Every shard once, starting after the last that was taken.
    fn lap(&mut self, shards: usize) -> impl Iterator<Item = usize> {
        (0..shards).map(move |_| {
            self.0 = (self.0 + 1) % shards;
            self.0
        })
    }
}

/// What is left to do in one call of [`Evictor::evict`].
struct Quota {
    bytes: usize,
    keys: usize,
}

impl Quota {
    fn is_met(&self) -> bool {
        self.bytes == 0 || self.keys == 0
    }

    fn count(&mut self, bytes: usize) {
        self.bytes = self.bytes.saturating_sub(bytes);
        self.keys = self.keys.saturating_sub(1);
    }
}

/// The most keys that one call evicts.
const STEP_KEYS: usize = 512;

impl Evictor {
    /// Takes a step towards freeing `wanted_bytes`, and says whether anything can be evicted.
    pub fn evict<A>(
        &mut self,
        store: &Store<A>,
        policy: Policy,
        now_ms: i64,
        wanted_bytes: usize,
        mut removing: impl FnMut(&mut A, Removal),
    ) -> bool {
        // Going a little further lets the next few writes share the cost of this step.
        let ahead_bytes = (store.memory_use().charged_bytes / 4096).min(16 * 1024);
        let mut quota = Quota { bytes: wanted_bytes + ahead_bytes, keys: STEP_KEYS };
        let moment = Moment { now_ms, order: policy.order };
        if policy.order != Order::S3Fifo {
            return self.shortlist.evict(store, &mut self.hand, policy, moment, quota, removing);
        }

        // Each table runs S3-FIFO by itself. Taking from the larger of two keeps them level.
        let sizes = self.hand.lap(store.shard_count());
        let sizes = sizes.map(|number| (policy.evictable_keys_in(&store.lock(number)), number));
        let Some((_, number)) = sizes.filter(|&(keys, _)| keys > 0).take(3).max() else {
            return false;
        };
        let mut shard = store.lock(number);
        if let Some(db) = policy.choose_db(&shard)
            && let (Some(table), annex) = shard.table_and_annex(db)
        {
            quota.keys = (table.len() / 64).clamp(1, STEP_KEYS);
            s3fifo::evict(table, quota, |entry| {
                removing(annex, Removal { db, key: entry.key, expired: entry.is_expired(now_ms) });
            });
            if table.is_empty() {
                shard.flush(db);
            }
        }
        true
    }

    /// Gives back one page whose holes exceed their allowance, and says whether there was one.
    pub fn compact<A>(&mut self, store: &Store<A>) -> bool {
        let mut shards = self.hand.lap(store.shard_count());
        shards.any(|number| store.lock(number).tables_mut().0.any(|(_, table)| table.compact()))
    }
}
