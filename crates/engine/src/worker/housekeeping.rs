//! Work that no client asks for: freeing, evicting, expiring and compacting.

use levee_store::{Expired, Removal};

use super::{Access, Worker};
use crate::keyspace::Elements;
use crate::latency::Event;

impl Worker<'_> {
    /// Takes the readings that rates and peaks are made of. Call it several times a second.
    pub fn tick(&mut self) {
        self.catch_up();
        if self.number == 0 {
            self.engine.stats.sample(self.now_ms());
            self.engine.memory.peak_bytes(self.used_bytes());
            self.enforce_client_budget();
            self.start_due_job();
        }
    }

    /// Whether there is housekeeping that should not wait for the next tick.
    #[inline]
    pub fn is_behind(&self) -> bool {
        self.wants_capturing()
            || self.engine.store.garbage_bytes() > 0
            || self.policy.is_some() && !self.has_room(0)
    }

    /// Takes a step of well under a millisecond, and says whether there is more to do.
    pub fn housekeep(&mut self) -> bool {
        let freed = self.engine.store.collect_garbage();
        let tended = self.through_gate(|worker| {
            // A pause promises that the data will not change.
            let may_change = worker.pause().is_none() && !worker.is_loading();
            worker.access == Access::Shared
                && (worker.capture_some() | (may_change && worker.tend()))
        });
        freed || tended
    }

    fn tend(&mut self) -> bool {
        self.timed(Event::EvictionCycle, Self::reclaim_in_background)
            | self.trim_read_keys()
            | self.timed(Event::ExpireCycle, Self::tend_shards)
    }

    /// Goes through this worker's share of the shards, stopping at the first that needs more.
    fn tend_shards(&mut self) -> bool {
        let (store, now_ms) = (&self.engine.store, self.now_ms());
        let mut names = Elements::for_log_of(self);
        while self.tending < store.shard_count() {
            let mut shard = store.lock(self.tending);
            shard.drop_empty_tables();
            let (mut tables, annex) = shard.tables_mut();
            let progress = tables.find_map(|(db, table)| {
                let expired = |key: &[u8], what: Expired| match what {
                    Expired::Key => annex.key_dropped(Removal { db, key, expired: true }, self),
                    Expired::Element(name) => names.note(name),
                    Expired::Elements { count, is_spent } => {
                        annex.elements_expired(db, key, (count, is_spent), &names, self);
                        names.clear();
                    }
                };
                let worked =
                    table.sweep(now_ms, expired) || table.is_fragmented() && table.compact();
                worked.then_some(())
            });
            self.end_step();
            if progress.is_some() {
                return true;
            }
            self.tending += self.engine.gates.len();
        }
        self.tending = self.number;
        false
    }
}
