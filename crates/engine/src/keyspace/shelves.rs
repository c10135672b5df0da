//! Keeping stale values, absences and leases in step with the keys that they stand in for.
//!
//! Invariant: a key is on at most one shelf. So only a key that has no value need be looked for on
//! the others.

use levee_store::{Entry, Key, OwnedEntry, Shard, Shelf, TableId, Type};

use super::{Annex, Keyspace};
use crate::worker::Worker;

/// A copy of an entry that has just expired, if its namespace would serve that for a while longer.
#[inline]
pub(crate) fn stale_copy(table: TableId, entry: Entry, worker: &Worker) -> Option<OwnedEntry> {
    let stale_ms = Some(worker.namespace(table).stale_ms()).filter(|&ms| ms > 0)?;
    let expiry_ms = entry.expiry_ms?.saturating_add(stale_ms);
    let is_wanted = table.space.shelf() == Shelf::Values
        && expiry_ms >= worker.now_ms()
        && entry.value.type_of() == Type::String
        && !worker.engine.cache.tags.hide(entry.note);
    let note = is_wanted.then(|| worker.restamped(entry.note))?;
    Some(Entry { expiry_ms: Some(expiry_ms), note: note.as_note(), ..entry }.into())
}

/// Keeps such a copy, once the original has been removed from `table`.
pub(crate) fn shelve(shard: &mut Shard<Annex>, table: TableId, copy: OwnedEntry, worker: &Worker) {
    shard.table_or_new(table.on(Shelf::Stale), worker.now_ms()).adopt(copy, worker.moment());
}

impl Keyspace<'_> {
    /// Removes any stale value or absence of a key that has no value, and says whether it has.
    #[inline]
    pub(super) fn clear_shelves(&mut self, home: TableId, key: Key) -> bool {
        let shard = self.shard(key);
        let mut clear = |shelf| {
            let sighting = shard.locate(home.on(shelf), key);
            sighting.map(|sighting| shard.revisit(sighting).0.remove()).is_some()
        };
        clear(Shelf::Stale) || clear(Shelf::Absences)
    }

    /// Whether there could be anything for a deletion of a key to do.
    pub(crate) fn may_know_of(&mut self, home: TableId, key: Key) -> bool {
        let shard = self.shard(key);
        shard.annex.loads.is_active()
            || Shelf::ALL.iter().any(|&it| shard.table(home.on(it)).is_some())
    }

    /// Tells the client-side caches that may hold a key, though nothing has changed here.
    pub(crate) fn invalidate_copies(&mut self, key: Key) {
        let worker = self.worker;
        self.annex(key).invalidate_copies(key.bytes, None, worker);
    }

    /// For a key that has been written.
    #[inline(always)]
    pub(super) fn revoke_lease(&mut self, key: Key) {
        if !self.annex(key).loads.is_empty() {
            self.with_existing_load(key, |load, _| load.revoke());
        }
    }

    /// For a key that has been deleted, whether or not it was there.
    #[inline(always)]
    pub(super) fn invalidate(&mut self, key: Key) {
        let shard = self.shard(key);
        if shard.has_caches() || shard.annex.loads.is_active() {
            self.invalidate_in_cache(key);
        }
    }

    #[inline(never)]
    fn invalidate_in_cache(&mut self, key: Key) {
        let worker = self.worker;
        if self.clear_shelves(self.home(key), key) {
            self.changed_quietly(key);
            self.annex(key).invalidate_copies(key.bytes, worker.actor.get(), worker);
        }
        let (at, annex) = (worker.surroundings().of(self.db, key), self.annex(key));
        annex.loads.invalidate(&at);
        annex.account_for_loads(worker);
        self.wake(key);
    }
}
