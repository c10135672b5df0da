//! Which cache gives up its keys, and how much of the memory each kind of record may take.
//!
//! Invariant: a namespace that floods the server takes room only from itself and from lower
//! priorities, once it has the little that lets it get started.

use std::cmp::Reverse;

use levee_store::{NamespaceId, Shelf, Space};

use super::limit_bytes;
use crate::cache::Namespace;
use crate::worker::Worker;

/// Of `maxmemory`, or of a quota, one part in this many.
const ABSENCES_SHARE: usize = 20;
const LOADS_SHARE: usize = 33;

/// An empty table takes half of this.
const MIN_ABSENCE_BYTES_PER_SHARD: usize = 4096;

/// One purged tag is remembered for every so many bytes of `maxmemory`, up to a limit.
const BYTES_PER_PURGED_TAG: usize = 4352;
const MAX_PURGED_TAGS: usize = 65_536;

/// A namespace takes from an equal that holds more than this many times as much.
const MAX_IMBALANCE: usize = 8;

/// Stale values go first only while they are more than one part in this many of their namespace.
/// Otherwise a namespace that is full would never have any.
const STALE_SHARE: usize = 8;

/// What one write evicts for a quota that has been lowered, beyond twice its own size.
const MAX_EXTRA_BYTES: usize = 256 * 1024;

fn bounded_limit_bytes(worker: &Worker) -> usize {
    limit_bytes(worker.config()).min(worker.engine.machine.memory_bytes as usize)
}

pub(crate) fn max_purged_tags(worker: &Worker) -> usize {
    (bounded_limit_bytes(worker) / BYTES_PER_PURGED_TAG).clamp(64, MAX_PURGED_TAGS)
}

impl Worker<'_> {
    /// For each shard.
    pub(crate) fn load_budget_bytes(&self) -> usize {
        bounded_limit_bytes(self) / LOADS_SHARE / self.engine.store.shard_count()
    }

    #[inline]
    pub(crate) fn fits_quota(&self, id: NamespaceId, incoming_bytes: usize) -> bool {
        let namespace = self.namespaces().get(id);
        let held_bytes = || namespace.held_bytes(&self.engine.store) + incoming_bytes;
        namespace.options.maxmemory.is_none_or(|quota| held_bytes() as u64 <= quota)
    }

    /// Evicts what a writer's namespace, or the absences, have beyond their shares.
    #[inline(never)]
    pub(super) fn keep_to_shares(&mut self, writer: NamespaceId, incoming_bytes: usize) {
        let store = &self.engine.store;
        let least_bytes = store.cache_bytes().saturating_sub(2 * incoming_bytes + MAX_EXTRA_BYTES);
        let ahead_bytes = incoming_bytes.min(super::MAX_EVICTED_AHEAD_BYTES);
        while store.cache_bytes() > least_bytes
            && (self.trim_absences() || self.trim(writer, ahead_bytes))
        {}
    }

    /// The same for every namespace, one step at a time. It says whether it took one.
    pub(super) fn trim_caches(&mut self) -> bool {
        let is_over = |it: &&Namespace| self.excess_of(it, 0).is_some();
        let over = self.namespaces().iter().filter(is_over).map(|it| it.id).collect::<Vec<_>>();
        self.trim_absences() || over.into_iter().any(|id| self.trim(id, 0))
    }

    fn trim(&mut self, id: NamespaceId, incoming_bytes: usize) -> bool {
        match self.excess_of(self.namespaces().get(id), incoming_bytes) {
            Some((Some(shelf), over_bytes)) => self.evict_from(id.space(shelf), over_bytes),
            Some((None, over_bytes)) => self.evict_from_namespace(id, over_bytes),
            None => false,
        }
    }

    /// By how much a namespace is over its quota, or one of its shelves over its share of that.
    fn excess_of(
        &self,
        namespace: &Namespace,
        incoming_bytes: usize,
    ) -> Option<(Option<Shelf>, usize)> {
        let (store, quota) = (&self.engine.store, namespace.options.maxmemory? as usize);
        let absence_bytes = store.cache_bytes_in(namespace.id.space(Shelf::Absences));
        let absences =
            (Some(Shelf::Absences), absence_bytes.saturating_sub(self.absence_share(quota)));
        [absences, (None, (namespace.held_bytes(store) + incoming_bytes).saturating_sub(quota))]
            .into_iter()
            .find(|&(_, over)| over > 0)
    }

    fn absence_share(&self, bytes: usize) -> usize {
        (bytes / ABSENCES_SHARE).max(self.engine.store.shard_count() * MIN_ABSENCE_BYTES_PER_SHARD)
    }

    fn trim_absences(&mut self) -> bool {
        let store = &self.engine.store;
        let over_bytes =
            store.absence_bytes().saturating_sub(self.absence_share(bounded_limit_bytes(self)));
        over_bytes > 0 && {
            let spaces = self.namespaces().with_none().map(|it| it.id.space(Shelf::Absences));
            let largest = spaces.max_by_key(|&space| store.cache_bytes_in(space));
            largest.is_some_and(|space| self.evict_from(space, over_bytes))
        }
    }

    /// Takes a step towards freeing `wanted_bytes` for a `writer`, unless no cache owes it any.
    pub(super) fn evict_from_caches(&mut self, writer: NamespaceId, wanted_bytes: usize) -> bool {
        // An empty table counts until housekeeping drops it, though it has no keys to give.
        let mut spent = Vec::new();
        while let Some(victim) = self.victim(writer, &spent) {
            if self.evict_from_namespace(victim, wanted_bytes) {
                return true;
            }
            spent.push(victim);
        }
        false
    }

    fn victim(&self, writer: NamespaceId, spent: &[NamespaceId]) -> Option<NamespaceId> {
        let (store, own) = (&self.engine.store, self.namespaces().get(writer));
        let (priority, own_bytes) = (own.options.priority, own.held_bytes(store));
        let owes = |&(other, bytes): &(&Namespace, usize)| {
            writer == NamespaceId::NONE
                || other.id == writer
                || other.options.priority < priority
                || other.options.priority == priority && bytes / MAX_IMBALANCE > own_bytes
        };
        let held = self.namespaces().with_none().map(|it| (it, it.held_bytes(store)));
        let candidates =
            held.filter(|(it, bytes)| *bytes > 0 && !spent.contains(&it.id)).filter(owes);
        candidates
            .min_by_key(|(it, bytes)| (it.options.priority, Reverse(*bytes)))
            .map(|(it, _)| it.id)
    }

    fn evict_from_namespace(&mut self, id: NamespaceId, wanted_bytes: usize) -> bool {
        let store = &self.engine.store;
        let [values, stale, absences] = Shelf::ALL.map(|shelf| id.space(shelf));
        let is_mostly_fresh =
            store.cache_bytes_in(stale) < store.cache_bytes_in(values) / (STALE_SHARE - 1);
        let order =
            if is_mostly_fresh { [values, stale, absences] } else { [stale, values, absences] };
        order
            .into_iter()
            .any(|space| store.cache_bytes_in(space) > 0 && self.evict_from(space, wanted_bytes))
    }

    fn evict_from(&mut self, space: Space, wanted_bytes: usize) -> bool {
        self.with_evictor(|worker, evictor| {
            let (store, now_ms) = (&worker.engine.store, worker.now_ms());
            evictor.evict_from_cache(store, space, now_ms, wanted_bytes, |annex, removal| {
                annex.key_evicted(removal, worker);
            })
        })
    }
}
