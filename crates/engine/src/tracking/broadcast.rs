//! Invalidation by prefix, which remembers nothing about what clients have read.
//!
//! A worker gathers the keys that it changes, and sends one notice for each prefix before any
//! reply acknowledges those changes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use levee_protocol::Span;
use parking_lot::RwLock;

use super::Route;
use crate::clients::{Audience, Profile};
use crate::host::Host;
use crate::inbox::Notice;

/// A worker sends what it has gathered once there is about this much.
const MAX_GATHERED_BYTES: usize = 64 * 1024;

/// Every prefix, with the clients that want it.
#[derive(Default)]
pub(crate) struct Broadcasts {
    is_used: AtomicBool,
    /// By length, so that a key takes one lookup for each length and none for each prefix.
    prefixes: RwLock<BTreeMap<usize, Audiences>>,
}

type Audiences = HashMap<Box<[u8]>, Audience>;

/// Keys that have changed, each with the id of the client that changed it, if that matters.
#[derive(Default)]
pub(crate) struct Changes {
    names: Vec<u8>,
    keys: Vec<(Span, Option<u64>)>,
}

impl Changes {
    pub(crate) fn push(&mut self, key: &[u8], by: Option<u64>) {
        self.keys.push(((self.names.len()..self.names.len() + key.len()).into(), by));
        self.names.extend_from_slice(key);
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.names.len() + size_of_val(&*self.keys) > MAX_GATHERED_BYTES
    }
}

impl Broadcasts {
    #[inline]
    pub(crate) fn is_used(&self) -> bool {
        self.is_used.load(Ordering::Relaxed)
    }

    pub(crate) fn prefix_count(&self) -> usize {
        self.prefixes.read().values().map(HashMap::len).sum()
    }

    pub(crate) fn add(&self, prefix: &[u8], client: &Arc<Profile>) {
        let mut prefixes = self.prefixes.write();
        prefixes.entry(prefix.len()).or_default().entry(prefix.into()).or_default().add(client);
        self.is_used.store(true, Ordering::Relaxed);
    }

    pub(crate) fn remove(&self, prefix: &[u8], client: &Profile) {
        let mut prefixes = self.prefixes.write();
        let Some(of_length) = prefixes.get_mut(&prefix.len()) else { return };
        let Some(audience) = of_length.get_mut(prefix) else { return };
        audience.remove(client);
        if audience.is_empty() {
            of_length.remove(prefix);
        }
        if of_length.is_empty() {
            prefixes.remove(&prefix.len());
        }
        self.is_used.store(!prefixes.is_empty(), Ordering::Relaxed);
    }

    pub(crate) fn send(&self, changes: Changes, host: &dyn Host) {
        let mut keys: Vec<Change> =
            changes.keys.iter().map(|&(name, by)| (name.of(&changes.names), by)).collect();
        keys.sort_unstable();
        for (&len, of_length) in &*self.prefixes.read() {
            for run in keys.chunk_by(|(a, _), (b, _)| a.get(..len) == b.get(..len)) {
                if let Some(audience) = run[0].0.get(..len).and_then(|it| of_length.get(it)) {
                    tell(audience, run, host);
                }
            }
        }
    }
}

type Change<'a> = (&'a [u8], Option<u64>);

fn tell(audience: &Audience, changes: &[Change], host: &dyn Host) {
    let whole = notice(changes.iter());
    for client in audience.iter() {
        let skips = client.route.lock().as_ref().is_some_and(|route| route.skips_own_changes);
        let is_skipped = |(_, by): &Change| skips && *by == Some(client.id);
        // The name of a key is itself something to be read.
        let user = client.account().user();
        let own = if user.may_read_every_key() && !(skips && changes.iter().any(is_skipped)) {
            whole.clone()
        } else {
            notice(changes.iter().filter(|change| !is_skipped(change) && user.may_read(change.0)))
        };
        if let Some(notice) = own {
            client.invalidate(&notice, host, |route: &Route| route.is_broadcast);
        }
    }
}

fn notice<'a>(changes: impl Iterator<Item = &'a Change<'a>>) -> Option<Arc<Notice>> {
    let mut keys: Vec<&[u8]> = changes.map(|(key, _)| *key).collect();
    keys.dedup();
    (!keys.is_empty()).then(|| Notice::invalidation(keys.into_iter()))
}
