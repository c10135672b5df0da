//! memcached's items: strings in a database of their own, each with an [`Item`] in its note.
//!
//! Invariant: an item's CAS changes with its value, and is higher than any that its key had before.
//!
//! Meta's *win* is a lease. An item is marked once some reader has been told to reload it, and while
//! that mark stands, each reader asks for the lease. So a winner that dies is replaced.

use bytes::Bytes;
use levee_protocol::RequestWriter;
use levee_store::{Entry, Item, Key, NewValue, OwnedNote, Shelf};

use super::{Event, Keyspace, Str, Ttl};
use crate::cache::{Admission, Annotation, Cached, Style, Tally, Verdict};
use crate::memcached::Stat;

/// A CAS that a client has chosen may be anything. One above this does not raise those that follow.
const MAX_OWN_CAS: u64 = 1 << 62;

/// An item, with a value that is borrowed or kept.
#[derive(Clone)]
pub(crate) struct Seen<V> {
    pub(crate) value: V,
    pub(crate) item: Item,
    pub(crate) expiry_ms: Option<i64>,
    pub(crate) idle_seconds: u64,
    /// Whether it has come to the last part of its life.
    pub(crate) is_due: bool,
}

impl Seen<Bytes> {
    /// For a value that is not in the store.
    pub(crate) fn unstored(value: Bytes) -> Self {
        Self { value, item: Item::default(), expiry_ms: None, idle_seconds: 0, is_due: false }
    }

    pub(crate) fn borrowed(&self) -> Seen<Str<'_>> {
        self.with_value(Str::of_shared(&self.value))
    }
}

impl<V> Seen<V> {
    fn with_value<T>(&self, value: T) -> Seen<T> {
        let Self { item, expiry_ms, idle_seconds, is_due, .. } = *self;
        Seen { value, item, expiry_ms, idle_seconds, is_due }
    }
}

impl Seen<Str<'_>> {
    pub(crate) fn kept(self) -> Seen<Bytes> {
        self.with_value(self.value.to_shared())
    }
}

/// Reading.
impl Keyspace<'_> {
    #[inline]
    pub(crate) fn count_stat(&self, stat: Stat) {
        self.worker.count_stat(stat);
    }

    /// Looks at an item, which counts as nothing.
    #[inline]
    pub(crate) fn item(&mut self, key: Key) -> Option<Seen<Str<'_>>> {
        self.item_on(Shelf::Values, key, false)
    }

    /// Looks an item up for a client. It counts as a hit or a miss, and perhaps as a use.
    #[inline]
    pub(crate) fn read_item(&mut self, key: Key, is_use: bool) -> Option<Seen<Str<'_>>> {
        let (worker, home) = (self.worker, self.home(key));
        let seen = self.item_on(Shelf::Values, key, is_use);
        worker.count_read(home, key, seen.is_some());
        seen
    }

    /// What a lease or an origin has answered with, as an item. It has been counted already.
    pub(crate) fn item_holding(&mut self, key: Key, value: Bytes) -> Seen<Bytes> {
        let mut shelves = [Shelf::Values, Shelf::Stale].into_iter();
        let stored = shelves.find_map(|it| Some(self.item_on(it, key, true)?.with_value(())));
        stored.map_or_else(|| Seen::unstored(value.clone()), |it| it.with_value(value.clone()))
    }

    /// One that has expired, and that its namespace would still serve.
    pub(crate) fn expired_item(&mut self, key: Key) -> Option<Seen<Bytes>> {
        self.item_on(Shelf::Stale, key, false).map(Seen::kept)
    }

    #[inline(always)]
    fn item_on(&mut self, shelf: Shelf, key: Key, is_use: bool) -> Option<Seen<Str<'_>>> {
        let (home, now_ms) = (self.home(key), self.now_ms());
        let moment = self.worker.moment().within(home.space);
        let mut found = self.find_in(home.on(shelf), key)?;
        let (is_due, idle_ms) =
            (super::leases::is_due(&found, now_ms), found.usage().idle_ms(moment));
        let (item, expiry_ms) = (found.note().item().unwrap_or_default(), found.expiry_ms());
        if is_use && !item.is_fetched {
            found.mark_item(Item { is_fetched: true, ..item });
        }
        let value = Str::of(found.into_value(is_use.then_some(moment))).ok()?;
        Some(Seen { value, item, expiry_ms, idle_seconds: idle_ms / 1000, is_due })
    }

    /// Asks for the lease to reload an item, and says whether this connection has got it.
    pub(crate) fn claim_item(&mut self, key: Key, item: Item) -> bool {
        let (worker, home) = (self.worker, self.home(key));
        if worker.is_replica() {
            return false;
        }
        let (reader, _) = self.reader(key, Style::WithToken, Some(0));
        let verdict = self.with_load(key, |load, at| {
            // It was for an earlier item, which has expired or been evicted.
            if !item.is_claimed {
                load.revoke_token();
            }
            load.ask(&reader, Cached::Old(&[]), at)
        });
        for shelf in [Shelf::Values, Shelf::Stale] {
            if let Some(mut found) = self.find_in(home.on(shelf), key) {
                let stored = found.note().item().unwrap_or_default();
                found.mark_item(Item { is_claimed: true, ..stored });
            }
        }
        let has_won = matches!(verdict, Verdict::Load(_));
        worker.tally(home.space, if has_won { Tally::Loads } else { Tally::LoadsSaved });
        has_won
    }
}

/// Writing.
impl Keyspace<'_> {
    /// Each shard gives out its own, and no two give the same.
    #[inline]
    pub(crate) fn next_cas(&mut self, key: Key) -> u64 {
        let store = &self.worker.engine.store;
        let (shards, shard) = (store.shard_count() as u64, store.shard_of(key.hash) as u64);
        let last = &mut self.annex(key).last_cas;
        *last = (*last | (shards - 1)) + 1 + shard;
        *last
    }

    /// Stores an item as a write that has been admitted, and returns when it will expire.
    #[inline]
    pub(crate) fn put_item(
        &mut self,
        key: Key,
        value: NewValue,
        ttl: Ttl,
        item: Item,
        admission: Admission,
    ) -> Option<i64> {
        let (worker, home) = (self.worker, self.home(key));
        let namespace = worker.namespace(home);
        match admission {
            // A stopgap would be shown without its flags.
            Admission::Dropped | Admission::Stopgap => {
                self.drop_as_stale(key);
                self.log_as(|_| {});
                return None;
            }
            Admission::Fill | Admission::Refresh => worker.tally(home.space, Tally::Fills),
            Admission::Write => {}
        }
        let expiry_ms = self.shaped(home, key, ttl);
        let note = match ttl {
            Ttl::Keep => self.note_of(key),
            _ if admission != Admission::Write
                || namespace.refreshes_any_string() && expiry_ms.is_some() =>
            {
                OwnedNote::new(namespace.refresh_ms(expiry_ms, self.now_ms()), 0, &[])
            }
            _ => OwnedNote::default(),
        };
        self.store_exactly(
            home,
            key,
            value,
            expiry_ms.into(),
            note.with_item(Some(item)).as_note(),
        );
        self.item_changed(key, item, Event::Set);
        self.log_item(key, true);
        expiry_ms
    }

    /// Changes all but an item's value, and returns when it will expire.
    pub(crate) fn relabel_item(&mut self, key: Key, ttl: Ttl, item: Item) -> Option<i64> {
        let (expiry_ms, note) = match ttl {
            Ttl::Keep => (self.find(key, false)?.expiry_ms(), self.note_of(key)),
            Ttl::Never => self.reshaped(key, None),
            Ttl::Until(at_ms) => self.reshaped(key, Some(at_ms)),
        };
        self.find(key, false)?.relabel(key, expiry_ms, note.with_item(Some(item)).as_note());
        self.item_changed(key, item, Event::Expire);
        self.log_item(key, false);
        expiry_ms
    }

    #[inline]
    fn item_changed(&mut self, key: Key, item: Item, event: Event) {
        if item.is_claimed {
            // Whoever is reloading it is still the one to do that.
            self.changed_quietly(key);
        } else {
            self.changed(key, Some(event));
        }
    }

    /// Deletes an item, and says whether there was one.
    pub(crate) fn remove_item(&mut self, key: Key) -> bool {
        let was_there = self.remove(key);
        self.log_as_deletion(key);
        was_there
    }

    /// Drops the `SET`s of readers that missed before now, as a deletion would.
    pub(crate) fn invalidate_item(&mut self, key: Key) {
        self.invalidate(key);
    }

    #[inline]
    fn log_item(&mut self, key: Key, has_new_value: bool) {
        let (worker, db, home) = (self.worker, self.db, self.home(key));
        if self.is_logging() {
            let entry = self.shard(key).table(home).and_then(|table| table.get(key));
            worker.log_changes(db, |log| {
                entry
                    .iter()
                    .for_each(|entry| describe_item(entry, has_new_value, |it| log.encoded(it)))
            });
        }
    }

    /// For one that is being loaded.
    pub(crate) fn restore_item(&mut self, key: Key, item: Item) {
        let note = self.note_of(key).with_item(Some(item));
        if let Some(found) = self.find(key, false) {
            let expiry_ms = found.expiry_ms();
            found.relabel(key, expiry_ms, note.as_note());
        }
        let last = &mut self.annex(key).last_cas;
        *last = if item.cas > MAX_OWN_CAS { *last } else { item.cas.max(*last) };
    }
}

/// Gives, one at a time, the encoded commands that make an item what it is.
pub(crate) fn describe_item(entry: &Entry, has_new_value: bool, mut add: impl FnMut(&[u8])) {
    let (Entry { key, note, .. }, mut bytes) = (*entry, Vec::new());
    let mut command = |name, write: &dyn Fn(&mut RequestWriter)| {
        bytes.clear();
        write(&mut RequestWriter::new(&mut bytes, name));
        add(&bytes);
    };
    match Str::of(entry.value) {
        Ok(value) if has_new_value => command("SET", &|it| _ = it.arg(key).arg(value.bytes())),
        _ => command("PERSIST", &|it| _ = it.arg(key)),
    }
    if let Some(at_ms) = entry.expiry_ms {
        command("PEXPIREAT", &|it| _ = it.arg(key).number(at_ms));
    }
    let (refresh_ms, tags) = (note.refresh_ms(), note.tags());
    let rest =
        (refresh_ms > 0 || !tags.is_empty()).then_some(Annotation::Note { key, refresh_ms, tags });
    for annotation in rest.into_iter().chain(note.item().map(|item| Annotation::Item { key, item }))
    {
        command("PING", &|it| _ = it.arg(annotation.as_argument()));
    }
}
