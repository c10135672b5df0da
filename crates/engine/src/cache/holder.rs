//! A connection, as its leases and its waits know it. They outlive it, and any thread may end them.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize};

use levee_store::KeyHash;
use parking_lot::Mutex;

/// Enough for a pipeline of `SET NX`.
const MAX_SPURNED: usize = 64;

pub(crate) struct Holder {
    pub(super) id: u64,
    leases: AtomicUsize,
    closed_ms: AtomicI64,
    is_impatient: AtomicBool,
    /// The keys for which a `SET NX` has been dropped.
    spurned: Mutex<VecDeque<KeyHash>>,
}

impl Default for Holder {
    fn default() -> Self {
        Self {
            id: fastrand::u64(1..),
            leases: AtomicUsize::new(0),
            closed_ms: AtomicI64::new(i64::MAX),
            is_impatient: AtomicBool::new(false),
            spurned: Mutex::default(),
        }
    }
}

impl Holder {
    pub(crate) fn has_leases(&self) -> bool {
        self.leases.load(Relaxed) > 0
    }

    pub(crate) fn close(&self, now_ms: i64) {
        self.closed_ms.store(now_ms, Relaxed);
    }

    pub(super) fn was_closed_by(&self, at_ms: i64) -> bool {
        self.closed_ms.load(Relaxed) <= at_ms
    }

    /// Whether its requests are to be answered without any more waiting.
    pub(crate) fn is_impatient(&self) -> bool {
        self.is_impatient.load(Relaxed)
    }

    pub(crate) fn set_impatient(&self, is_impatient: bool) {
        self.is_impatient.store(is_impatient, Relaxed);
    }

    /// A client whose `SET NX` fails reads the key again to see who won, and will not load it.
    pub(crate) fn spurn(&self, key: KeyHash) {
        let mut spurned = self.spurned.lock();
        spurned.truncate(MAX_SPURNED - 1);
        spurned.push_front(key);
    }

    /// Whether this read of a key is that one.
    pub(crate) fn take_spurned(&self, key: KeyHash) -> bool {
        let mut spurned = self.spurned.lock();
        spurned.iter().position(|&it| it == key).and_then(|at| spurned.remove(at)).is_some()
    }
}

/// Counts as one of a holder's leases until it is dropped.
pub(super) struct Hold(Arc<Holder>);

impl Hold {
    pub(super) fn new(holder: &Arc<Holder>) -> Self {
        holder.leases.fetch_add(1, Relaxed);
        Self(holder.clone())
    }
}

impl Deref for Hold {
    type Target = Holder;

    fn deref(&self) -> &Holder {
        &self.0
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.leases.fetch_sub(1, Relaxed);
    }
}
