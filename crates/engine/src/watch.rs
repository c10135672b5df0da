//! `WATCH`: noticing that a key has changed.
//!
//! A watcher is recorded in its key's shard, under the same lock as the key, so no change can
//! fall between the check that `EXEC` makes and the commands that it runs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Raised when any key that one client watches is changed.
#[derive(Debug, Clone, Default)]
pub(crate) struct Alarm(Arc<AtomicBool>);

impl Alarm {
    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// The watched keys of one shard, each with who watches it and in which database.
#[derive(Default)]
pub(crate) struct Watchers(HashMap<Box<[u8]>, Vec<(usize, Alarm)>>);

impl Watchers {
    /// Says whether the watch is new.
    pub(crate) fn add(&mut self, db: usize, key: &[u8], alarm: &Alarm) -> bool {
        let watchers = self.0.entry(key.into()).or_default();
        let is_new = !watchers.iter().any(|(in_db, other)| *in_db == db && other.is(alarm));
        if is_new {
            watchers.push((db, alarm.clone()));
        }
        is_new
    }

    /// Ends one client's watch on a key, in every database.
    pub(crate) fn remove(&mut self, key: &[u8], alarm: &Alarm) {
        let Some(watchers) = self.0.get_mut(key) else { return };
        watchers.retain(|(_, other)| !other.is(alarm));
        if watchers.is_empty() {
            self.0.remove(key);
        }
        if self.0.is_empty() {
            self.0.shrink_to(16);
        }
    }

    #[inline]
    pub(crate) fn key_changed(&self, db: usize, key: &[u8]) {
        if !self.0.is_empty() {
            raise(self.0.get(key).map_or(&[], Vec::as_slice), db);
        }
    }

    /// How many keys are watched, counting a name once for each database.
    pub(crate) fn key_count(&self) -> usize {
        let databases = |watchers: &Vec<_>| watchers.iter().map(|&(db, _)| db).collect();
        self.0.values().map(databases).map(|it: HashSet<usize>| it.len()).sum()
    }

    /// The keys that are watched, in any database.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.0.keys().map(AsRef::as_ref)
    }

    /// For a change to many keys at once: those that `is_changed` picks by database and name.
    pub(crate) fn keys_changed(&self, is_changed: impl Fn(usize, &[u8]) -> bool) {
        for (key, watchers) in &self.0 {
            watchers.iter().filter(|(db, _)| is_changed(*db, key)).for_each(|(_, it)| it.raise());
        }
    }
}

fn raise(watchers: &[(usize, Alarm)], db: usize) {
    watchers.iter().filter(|(in_db, _)| *in_db == db).for_each(|(_, alarm)| alarm.raise());
}
