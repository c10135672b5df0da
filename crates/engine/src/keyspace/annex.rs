//! What the engine keeps about a shard's keys, under the shard's lock, and how it hears of changes.

use levee_store::{Found, Key, Removal, Shelf, TableId};

use super::Elements;
use crate::cache::{Audit, Loads, Tally};
use crate::events::Event;
use crate::memcached::Stat;
use crate::persistence::Unsynced;
use crate::stats::Counter;
use crate::tracking::Readers;
use crate::waiting::Waiters;
use crate::watch::Watchers;
use crate::worker::Worker;

#[derive(Default)]
pub(crate) struct Annex {
    pub(crate) watchers: Watchers,
    pub(crate) waiters: Waiters,
    pub(crate) readers: Readers,
    pub(crate) unsynced: Unsynced,
    pub(crate) loads: Loads,
    pub(crate) audit: Audit,
    /// The latest that a memcached item here has been given.
    pub(super) last_cas: u64,
    /// The time at which the last command ran here.
    pub(super) last_ms: i64,
}

/// Why a key goes that no command has named.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    Expired,
    Evicted,
    Purged,
}

impl Annex {
    /// For a key that is about to be removed. Its lease, if it has one, is as good as before.
    pub(crate) fn key_dropped(
        &mut self,
        table: TableId,
        key: &[u8],
        cause: Cause,
        worker: &Worker,
    ) {
        let shelf = table.space.shelf();
        if shelf == Shelf::Values {
            let event = match cause {
                Cause::Expired => {
                    worker.count(Counter::ExpiredKeys, 1);
                    Event::Expired
                }
                Cause::Evicted => {
                    worker.count(Counter::EvictedKeys, 1);
                    worker.tally_within(table.space, Tally::Evictions);
                    Event::Evicted
                }
                Cause::Purged => Event::Del,
            };
            match cause {
                _ if table.db != worker.items_db() => {}
                Cause::Expired => worker.count_stat(Stat::Expirations),
                Cause::Evicted => worker.count_stat(Stat::Evictions),
                Cause::Purged => {}
            }
            worker.announce(table.db, key, event);
            self.key_changed(table.db, key, None, worker);
        } else {
            self.invalidate_copies(key, None, worker);
        }
        // Stale values are never saved, and an absence is saved with its expiry.
        if shelf == Shelf::Values || shelf == Shelf::Absences && cause != Cause::Expired {
            worker.log_drop(self, table, key, cause);
        }
    }

    /// The same, for one that is going to make room.
    pub(crate) fn key_evicted(
        &mut self,
        Removal { table, key, expired }: Removal,
        worker: &Worker,
    ) {
        self.key_dropped(table, key, if expired { Cause::Expired } else { Cause::Evicted }, worker);
        worker.end_step();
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
    pub(super) fn expire_elements(
        &mut self,
        db: usize,
        key: Key,
        found: &mut Found,
        worker: &Worker,
    ) -> bool {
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
    pub(super) fn key_changed(&mut self, db: usize, key: &[u8], by: Option<u64>, worker: &Worker) {
        self.watchers.key_changed(db, key);
        self.invalidate_copies(key, by, worker);
        if self.waiters.on(db, key).is_some() {
            worker.note_changed(db, key);
        }
    }

    /// Tells the client-side caches that may hold a key.
    #[inline(always)]
    pub(super) fn invalidate_copies(&mut self, key: &[u8], by: Option<u64>, worker: &Worker) {
        self.readers.key_changed(key, by, worker.engine);
        if worker.engine.broadcasts.is_used() {
            worker.gather_change(key, by);
        }
    }

    /// For a change to all the keys that `is_changed` picks, whether or not they exist, in the
    /// tables that it `touches`. Their loads must be told apart.
    pub(crate) fn spoil(
        &mut self,
        touches: impl FnMut(TableId) -> bool,
        is_changed: impl Fn(usize, &[u8]) -> bool,
        worker: &Worker,
    ) {
        self.loads.bar_forgotten(touches);
        let awaited = self.waiters.keys().filter(|&(db, key)| is_changed(db, key));
        awaited.for_each(|(db, key)| worker.note_changed(db, key));
    }

    /// For a change to whole databases.
    pub(super) fn spoil_databases(&mut self, is_changed: impl Fn(usize) -> bool, worker: &Worker) {
        self.loads.invalidate_where(|db, _| is_changed(db));
        self.spoil(|id| is_changed(id.db), |db, _| is_changed(db), worker);
    }

    /// Keeps the loads within their budget, and has the store count them.
    pub(crate) fn account_for_loads(&mut self, worker: &Worker) {
        self.loads.trim(worker.load_budget_bytes(), worker.surroundings(), |db, key| {
            if self.waiters.on(db, key.bytes).is_some() {
                worker.note_changed(db, key.bytes);
            }
        });
        if let Some((before_bytes, after_bytes)) = self.loads.take_drift() {
            worker.engine.store.recharge(before_bytes, after_bytes);
        }
    }
}
