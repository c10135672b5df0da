//! The namespaces of a running server.
//!
//! Invariant: a key is in the table of the namespace that [`Namespaces::find`] gives for it.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use levee_config::{MAX_NAMESPACES, Namespace as Options};
use levee_store::{NamespaceId, Shelf, Store};

use super::Cache;
use super::routes::Routes;
use super::slots::Slots;
use super::tally::Tallies;
use crate::origin::Source;

const _: () = assert!(MAX_NAMESPACES < NamespaceId::COUNT);

/// One namespace, or what stands for one for the keys that are in none.
pub(crate) struct Namespace {
    pub(crate) id: NamespaceId,
    pub(crate) options: Options,
    pub(crate) tallies: Tallies,
    pub(crate) slots: Arc<Slots>,
    pub(crate) source: Option<Arc<dyn Source>>,
    purges: Arc<AtomicU64>,
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis() as i64
}

impl Namespace {
    fn new(id: NamespaceId, options: &Options, threads: usize, cache: &Cache) -> Self {
        let slots = Arc::new(Slots::new(cache.has_free_slots.clone()));
        Self {
            id,
            options: options.clone(),
            tallies: Tallies::new(threads),
            slots,
            source: cache.sources.get(&options.name).cloned(),
            purges: Arc::default(),
        }
    }

    /// Its origin, if that does its loading.
    #[inline]
    pub(crate) fn loader(&self) -> Option<&dyn Source> {
        self.source.as_deref().filter(|_| self.options.supply.query.is_some())
    }

    /// Whether plain readers of a missing key share one load.
    pub(crate) fn stops_stampedes(&self) -> bool {
        self.options.is_cache_aside || self.loader().is_some()
    }

    /// How many times it has been purged, by which its loads notice that they have been.
    pub(super) fn purges(&self) -> u64 {
        self.purges.load(Ordering::Relaxed)
    }

    /// The worker must be alone.
    pub(crate) fn count_purge(&self) {
        self.purges.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn lease_ms(&self) -> i64 {
        millis(self.options.lease)
    }

    pub(crate) fn wait_ms(&self) -> i64 {
        millis(self.options.wait)
    }

    pub(crate) fn stale_ms(&self) -> i64 {
        millis(self.options.stale)
    }

    pub(crate) fn absent_ttl_ms(&self) -> i64 {
        millis(self.options.absent_ttl)
    }

    /// When a key expires that is stored now without being told.
    pub(crate) fn default_expiry_ms(&self, now_ms: i64) -> Option<i64> {
        self.options.ttl.map(|ttl| now_ms + millis(ttl))
    }

    pub(crate) fn jittered(&self, expiry_ms: i64, now_ms: i64) -> i64 {
        match percent_of(expiry_ms.saturating_sub(now_ms), self.options.jitter_percent) {
            0 => expiry_ms,
            most_ms => expiry_ms - fastrand::i64(0..most_ms),
        }
    }

    /// What the note of a value that may be refreshed early records. It is never 0, which is for
    /// those that may not be.
    pub(crate) fn refresh_ms(&self, expiry_ms: Option<i64>, now_ms: i64) -> u32 {
        let lifetime_ms = expiry_ms.map_or(0, |at_ms| at_ms.saturating_sub(now_ms));
        let early_ms = percent_of(lifetime_ms, self.options.refresh_early_percent);
        u32::try_from(early_ms).unwrap_or(u32::MAX).saturating_add(1)
    }

    /// The same, but at least `lead_ms` ahead if that leaves it half its life.
    pub(crate) fn refresh_ms_with_lead(
        &self,
        expiry_ms: Option<i64>,
        now_ms: i64,
        lead_ms: i64,
    ) -> u32 {
        let usual_ms = self.refresh_ms(expiry_ms, now_ms);
        let lead_ms = lead_ms.min(expiry_ms.map_or(0, |at_ms| at_ms.saturating_sub(now_ms) / 2));
        if usual_ms > 1 { usual_ms.max(lead_ms.try_into().unwrap_or(0)) } else { usual_ms }
    }

    /// Whether strings are refreshed early even if they were not stored as fills.
    pub(crate) fn refreshes_any_string(&self) -> bool {
        let Options { is_cache_aside, refresh_early_percent, .. } = self.options;
        self.id != NamespaceId::NONE && !is_cache_aside && refresh_early_percent > 0
    }

    /// What it holds that may be evicted.
    #[inline]
    pub(crate) fn held_bytes<A>(&self, store: &Store<A>) -> usize {
        Shelf::ALL.map(|shelf| store.cache_bytes_in(self.id.space(shelf))).iter().sum()
    }
}

fn percent_of(ms: i64, percent: u8) -> i64 {
    let (ms, percent) = (ms.max(0), i64::from(percent));
    ms / 100 * percent + ms % 100 * percent / 100
}

/// It never changes: a new one takes its place.
pub(crate) struct Namespaces {
    /// The first is for keys in no namespace.
    by_id: Vec<Option<Namespace>>,
    routes: Routes,
    /// Tells it from those before it, for keys that were routed then.
    pub(crate) epoch: u16,
}

impl Namespaces {
    pub(crate) fn new(all: &[Options], threads: usize, cache: &Cache) -> Self {
        let none = Namespace::new(NamespaceId::NONE, &Options::default(), threads, cache);
        Self { by_id: vec![Some(none)], routes: Routes::default(), epoch: 0 }
            .changed_to(all, threads, cache)
    }

    /// Those that keep their names keep their numbers, counts and loads.
    pub(crate) fn changed_to(&self, all: &[Options], threads: usize, cache: &Cache) -> Self {
        let keep = |old: &Namespace| {
            let options = match all.binary_search_by(|it| it.name.cmp(&old.options.name)) {
                Ok(position) => all[position].clone(),
                Err(_) => (old.id == NamespaceId::NONE).then(Options::default)?,
            };
            Some(Namespace {
                options,
                tallies: old.tallies.clone(),
                slots: old.slots.clone(),
                source: old.source.clone(),
                purges: old.purges.clone(),
                ..*old
            })
        };
        let mut by_id: Vec<_> = self.by_id.iter().map(|old| keep(old.as_ref()?)).collect();
        let old_names: HashSet<_> = self.iter().map(|it| &it.options.name).collect();
        for options in all.iter().filter(|options| !old_names.contains(&options.name)) {
            let number = by_id.iter().position(Option::is_none).unwrap_or(by_id.len());
            by_id.resize_with(by_id.len().max(number + 1), || None);
            by_id[number] = Some(Namespace::new(NamespaceId::new(number), options, threads, cache));
        }
        by_id.iter().flatten().for_each(|it| it.slots.set_limit(it.options.max_loads));
        let routes = Routes::new(by_id[1..].iter().flatten().map(|it| (&it.options.scope, it.id)));
        Self { by_id, routes, epoch: self.epoch.wrapping_add(1).max(1) }
    }

    #[inline(always)]
    pub(crate) fn find(&self, db: usize, key: &[u8]) -> NamespaceId {
        self.routes.find(db, key)
    }

    /// One that has been deleted is taken for none.
    #[inline(always)]
    pub(crate) fn get(&self, id: NamespaceId) -> &Namespace {
        match self.by_id.get(id.number()) {
            Some(Some(namespace)) => namespace,
            _ => self.by_id[0].as_ref().expect("the first is never deleted"),
        }
    }

    pub(crate) fn named(&self, name: &[u8]) -> Option<&Namespace> {
        self.iter().find(|namespace| namespace.options.name.as_bytes() == name)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Namespace> {
        self.with_none().skip(1)
    }

    /// Those, after what stands for one for the keys in none.
    pub(crate) fn with_none(&self) -> impl Iterator<Item = &Namespace> {
        self.by_id.iter().flatten()
    }
}
