//! Which clients have read which keys, since those last changed.
//!
//! Keys are recorded without their database, as clients expect: a change in any invalidates them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use indexmap::IndexMap;

use super::Route;
use crate::clients::{Audience, Profile};
use crate::engine::Engine;
use crate::inbox::Notice;

/// Roughly what a key costs beyond its name, and what each of its readers does.
const KEY_BYTES: usize = 96;
const READER_BYTES: usize = 16;

/// The read keys of one shard.
#[derive(Default)]
pub(crate) struct Readers(IndexMap<Box<[u8]>, Audience>);

/// The size of all the shards' [`Readers`].
#[derive(Default)]
pub(crate) struct ReadersTotal {
    keys: AtomicUsize,
    name_bytes: AtomicUsize,
    readers: AtomicUsize,
}

impl ReadersTotal {
    pub(crate) fn keys(&self) -> usize {
        self.keys.load(Ordering::Relaxed)
    }

    /// How many pairs of key and reader there are.
    pub(crate) fn readers(&self) -> usize {
        self.readers.load(Ordering::Relaxed)
    }

    pub(crate) fn bytes(&self) -> usize {
        let name_bytes = self.name_bytes.load(Ordering::Relaxed);
        name_bytes + self.keys() * KEY_BYTES + self.readers() * READER_BYTES
    }

    fn forget(&self, key: &[u8], readers: &Audience) {
        self.keys.fetch_sub(1, Ordering::Relaxed);
        self.name_bytes.fetch_sub(key.len(), Ordering::Relaxed);
        self.readers.fetch_sub(readers.len(), Ordering::Relaxed);
    }
}

impl Readers {
    pub(crate) fn add(&mut self, key: &[u8], client: &Arc<Profile>, total: &ReadersTotal) {
        let readers = match self.0.get_index_of(key) {
            Some(index) => &mut self.0[index],
            None => {
                total.keys.fetch_add(1, Ordering::Relaxed);
                total.name_bytes.fetch_add(key.len(), Ordering::Relaxed);
                self.0.entry(key.into()).or_default()
            }
        };
        let before = readers.len();
        // A key that never changes would otherwise gather every client that ever read it.
        readers.add_pruning(client, |reader| reader.route.lock().is_some());
        if readers.len() != before {
            total.readers.fetch_add(readers.len().wrapping_sub(before), Ordering::Relaxed);
        }
    }

    /// Tells the readers of a key that the client with id `by` has changed it, and forgets them.
    #[inline]
    pub(crate) fn key_changed(&mut self, key: &[u8], by: Option<u64>, engine: &Engine) {
        if !self.0.is_empty()
            && let Some(index) = self.0.get_index_of(key)
        {
            self.invalidate(index, by, engine);
        }
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.0.keys().map(AsRef::as_ref)
    }

    /// Invalidates some key, to make room, if there is one.
    pub(crate) fn evict_one(&mut self, engine: &Engine) {
        if !self.0.is_empty() {
            self.invalidate(fastrand::usize(..self.0.len()), None, engine);
        }
    }

    /// Forgets everything, and tells nobody.
    pub(crate) fn clear(&mut self, total: &ReadersTotal) {
        std::mem::take(&mut self.0).iter().for_each(|(key, readers)| total.forget(key, readers));
    }

    fn invalidate(&mut self, index: usize, by: Option<u64>, engine: &Engine) {
        let (key, readers) = self.0.swap_remove_index(index).expect("the index is of a key");
        engine.readers.forget(&key, &readers);
        if self.0.len() < self.0.capacity() / 8 {
            self.0.shrink_to(2 * self.0.len() + 16);
        }
        let notice = Notice::invalidation([&*key].into_iter());
        for reader in readers.iter() {
            let is_own = by == Some(reader.id);
            let applies = |it: &Route| !(it.is_broadcast || is_own && it.skips_own_changes);
            reader.invalidate(&notice, &*engine.host, applies);
        }
    }
}
