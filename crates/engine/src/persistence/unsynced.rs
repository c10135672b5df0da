//! The keys of one shard whose last change may not be on disk yet.

use std::collections::HashMap;

use levee_store::KeyHash;

/// Each with the number that the log must be synced to. Keys are known by their hashes alone, so
/// a collision costs a needless wait and nothing else.
#[derive(Default)]
pub(crate) struct Unsynced(HashMap<KeyHash, u64>);

impl Unsynced {
    /// Adds a key, and before growing forgets those that are below `synced`.
    pub(crate) fn add(&mut self, key: KeyHash, needed: u64, synced: u64) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, needed| *needed > synced);
            self.0.shrink_to(2 * self.0.len() + 16);
            self.0.reserve(self.0.len());
        }
        self.0.insert(key, needed);
    }

    pub(crate) fn needed_for(&self, key: KeyHash) -> u64 {
        self.0.get(&key).copied().unwrap_or(0)
    }
}
