//! A worker's everyday use of namespaces, tags and hot keys.

use std::sync::Arc;

use levee_store::{Entry, Key, NamespaceId, Note, OwnedNote, Route, Shelf, Space, TableId, Tag};

use super::Worker;
use crate::cache::{Holder, Namespace, Namespaces, Surroundings, Tally};
use crate::events::Event;
use crate::pubsub::Topic;
use crate::stats::Counter;

const HOT_CHANNEL: &[u8] = b"__levee__:hot";

/// Only a pattern that begins with this hears it, so that one such as `*` gets no surprises.
const OWN_CHANNELS: &[u8] = b"__levee__";

impl Worker<'_> {
    #[inline(always)]
    pub(crate) fn namespaces(&self) -> &Namespaces {
        &self.rules.namespaces
    }

    pub(crate) fn shared_namespaces(&self) -> Arc<Namespaces> {
        self.rules.namespaces.clone()
    }

    #[inline(always)]
    pub(crate) fn namespace(&self, table: TableId) -> &Namespace {
        self.namespaces().get(table.space.namespace())
    }

    /// Works out a key's namespace, for [`home`](Self::home) to use while that is still right.
    #[inline(always)]
    pub(crate) fn route(&self, db: usize, key: &[u8]) -> Route {
        let mut route = Route { db: db as u32, ..Route::default() };
        if self.has_namespaces {
            route.epoch = self.namespaces().epoch;
            route.space = self.namespaces().find(db, key).space(Shelf::Values);
        }
        route
    }

    /// The table that a key's value belongs in.
    #[inline(always)]
    pub(crate) fn home(&self, db: usize, key: Key) -> TableId {
        self.known_home(db, key).unwrap_or_else(|| self.find_home(db, key.bytes))
    }

    /// The same, if that need not be worked out.
    #[inline(always)]
    pub(crate) fn known_home(&self, db: usize, Key { route, .. }: Key) -> Option<TableId> {
        if !self.has_namespaces {
            return Some(Space::PLAIN.in_db(db));
        }
        let is_current = route.db as usize == db && route.epoch == self.namespaces().epoch;
        is_current.then(|| route.space.in_db(db))
    }

    #[inline(never)]
    pub(crate) fn find_home(&self, db: usize, key: &[u8]) -> TableId {
        self.namespaces().find(db, key).space(Shelf::Values).in_db(db)
    }

    /// Whether a command could see an entry that it came across.
    pub(crate) fn is_alive(&self, entry: &Entry) -> bool {
        !entry.is_expired(self.now_ms()) && !self.engine.cache.tags.hide(entry.note)
    }

    #[inline(always)]
    pub(crate) fn tally(&self, space: Space, tally: Tally) {
        self.namespaces().get(space.namespace()).tallies.add(self.number, tally);
    }

    /// The same, for something that is counted only in namespaces.
    #[inline(always)]
    pub(crate) fn tally_within(&self, space: Space, tally: Tally) {
        if space != Space::PLAIN {
            self.tally(space, tally);
        }
    }

    /// Counts a hit, or counts and announces a miss.
    #[inline(always)]
    pub(crate) fn count_read(&self, home: TableId, key: Key, is_hit: bool) {
        if is_hit {
            self.count(Counter::Hits, 1);
        } else {
            self.count(Counter::Misses, 1);
            self.announce(home.db, key.bytes, Event::KeyMiss);
        }
        self.tally_within(home.space, if is_hit { Tally::Hits } else { Tally::Misses });
        if self.sampler.is_due() {
            self.sample_read(home, key.bytes, is_hit);
        }
    }

    /// Counts a hit, unless it is one that [`count_read`](Self::count_read) must sample.
    #[inline(always)]
    pub(crate) fn count_usual_hit(&self, home: TableId) -> bool {
        let is_usual = self.sampler.skip();
        if is_usual {
            self.count(Counter::Hits, 1);
            self.tally_within(home.space, Tally::Hits);
        }
        is_usual
    }

    #[cold]
    fn sample_read(&self, home: TableId, key: &[u8], is_hit: bool) {
        let (key, weight) = (self.engine.store.key(key), self.sampler.take());
        if !self.is_loading() {
            self.engine.cache.hot_keys.add(self.number, key, weight, self.now_ms());
            let namespace = self.namespace(home);
            if !is_hit {
                self.engine.adviser.missed(namespace, home.db, key, weight, self.now_ms());
            }
            if let Some(source) = namespace.loader() {
                source.note_read(
                    home.db,
                    &key.bytes[namespace.options.scope.prefix.len()..],
                    weight,
                );
            }
        }
    }

    #[inline]
    pub(crate) fn sample_expiry(&self, table: TableId, entry: &Entry) {
        if table.space.shelf() == Shelf::Values && self.expiry_sampler.is_due() {
            let (namespace, weight) = (self.namespace(table), self.expiry_sampler.take());
            self.engine.adviser.expired(namespace, table.db, entry, weight, self.now_ms());
        }
    }

    /// Publishes the keys that have become hot, each to the subscribers who may read it.
    pub(super) fn announce_hot_keys(&self) {
        let (hub, host) = (&self.engine.hub, &*self.engine.host);
        let is_wanted = hub.inspect(Topic::Channel, |names| names.contains_key(HOT_CHANNEL))
            || hub.inspect(Topic::Pattern, |all| all.keys().any(|it| it.starts_with(OWN_CHANNELS)));
        if is_wanted {
            for key in self.engine.cache.hot_keys.news(self.now_ms()) {
                hub.publish_to_some(HOT_CHANNEL, &key, host, |name, client| {
                    name.starts_with(OWN_CHANNELS) && client.account().user().may_read(&key)
                });
            }
        }
    }

    pub(crate) fn surroundings(&self) -> Surroundings<'_> {
        let (namespaces, tags) = (self.namespaces(), &self.engine.cache.tags);
        Surroundings { namespaces, tags, thread: self.number, now_ms: self.now_ms() }
    }

    /// The connection whose requests are being run.
    pub(crate) fn holder(&self) -> Arc<Holder> {
        self.holder.borrow_mut().get_or_insert_default().clone()
    }

    /// A note for a cache entry whose tags are good as of now.
    pub(crate) fn note(&self, refresh_ms: u32, tags: &[Tag]) -> OwnedNote {
        let cache = &self.engine.cache;
        cache.is_used.set();
        if !tags.is_empty() {
            cache.has_tags.set();
        }
        OwnedNote::new(refresh_ms, cache.tags.clock(), tags)
    }

    /// For an entry that no purge hides and that is changing tables, where an audit could miss it.
    #[inline]
    pub(crate) fn restamped(&self, note: Note) -> OwnedNote {
        if note.tags().is_empty() {
            note.into()
        } else {
            self.note(note.refresh_ms(), note.tags()).with_item(note.item())
        }
    }

    /// The same for one that may be changing namespaces, which only tags and an item survive.
    pub(crate) fn carried(&self, note: Note, from: TableId, to: TableId) -> OwnedNote {
        let is_kept = from.space == to.space || !note.tags().is_empty();
        if is_kept { self.restamped(note) } else { OwnedNote::default().with_item(note.item()) }
    }

    /// Whether a value that is stored without a lifetime needs nothing of its namespace.
    #[inline(always)]
    pub(crate) fn stores_plainly(&self, home: TableId) -> bool {
        let options = || &self.namespace(home).options;
        !home.space.is_cache() || options().ttl.is_none() && !options().is_cache_aside
    }

    /// The namespace that a write to some keys is charged to. If they are not all in one, it is
    /// that of lowest priority, and if any is in none, none.
    pub(crate) fn writer_of(&self, homes: impl Iterator<Item = TableId>) -> NamespaceId {
        if !self.has_namespaces {
            return NamespaceId::NONE;
        }
        let namespaces = homes.map(|home| self.namespace(home));
        let least = namespaces.min_by_key(|it| (it.id != NamespaceId::NONE, it.options.priority));
        least.map_or(NamespaceId::NONE, |namespace| namespace.id)
    }
}
