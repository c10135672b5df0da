//! One load from an origin, which is to levee what a lease is to a client.
//!
//! Readers join the flight that their key has when they ask, and get its result even if that is
//! not stored. An invalidation parts a key from a flight that has started.
//!
//! Invariant: no reader is given the result of a query that began before an invalidation which
//! came before that reader's request.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use std::time::Duration;

use bytes::Bytes;
use levee_config::Namespace as Options;
use levee_store::Key;
use parking_lot::Mutex;

use crate::clients::ClientAddress;
use crate::host::Host;
use crate::waiting::OwnedKey;

/// Why a load has no result.
#[derive(Debug, Clone)]
pub struct Failure {
    /// For clients.
    pub message: Arc<str>,
    /// Whether the origin was not even asked, to spare it.
    pub is_shed: bool,
}

/// A value, an absence or a failure.
pub(crate) type Outcome = Result<Option<Bytes>, Failure>;

#[derive(Default)]
pub(crate) struct Flight {
    has_started: AtomicBool,
    outcome: OnceLock<Outcome>,
    watchers: Mutex<Vec<ClientAddress>>,
}

impl Flight {
    pub(super) fn has_started(&self) -> bool {
        self.has_started.load(Ordering::SeqCst)
    }

    pub(crate) fn outcome(&self) -> Option<&Outcome> {
        self.outcome.get()
    }

    /// Has a client woken when it lands, and says whether that is still to come.
    pub(crate) fn watch(&self, client: ClientAddress) -> bool {
        let mut watchers = self.watchers.lock();
        self.outcome().is_none().then(|| watchers.push(client)).is_some()
    }
}

/// The duty to land a flight. Dropping it fails the load.
pub struct Order {
    pub(crate) flight: Arc<Flight>,
    pub(crate) db: usize,
    pub(crate) key: OwnedKey,
    prefix_bytes: usize,
    max_wait: Duration,
    thread: usize,
    host: Arc<dyn Host>,
}

impl Order {
    pub(crate) fn new(
        (db, key): (usize, Key),
        options: &Options,
        thread: usize,
        host: Arc<dyn Host>,
    ) -> Self {
        let (prefix_bytes, max_wait) = (options.scope.prefix.len(), options.wait);
        Self { flight: Arc::default(), db, key: key.into(), prefix_bytes, max_wait, thread, host }
    }

    pub fn id(&self) -> &[u8] {
        &self.key.key().bytes[self.prefix_bytes..]
    }

    /// How long it may wait for its turn.
    pub fn max_wait(&self) -> Duration {
        self.max_wait
    }

    /// The loop that asked, which is the best one to store the result.
    pub fn thread(&self) -> usize {
        self.thread
    }

    /// Call it before the origin is asked. Until then an invalidation need not spoil the load.
    pub fn start(&self) {
        self.flight.has_started.store(true, Ordering::SeqCst);
    }

    pub fn fail(self, failure: Failure) {
        self.land(Err(failure));
    }

    pub(crate) fn land(&self, outcome: Outcome) {
        _ = self.flight.outcome.set(outcome);
        let watchers = std::mem::take(&mut *self.flight.watchers.lock());
        watchers.into_iter().for_each(|client| self.host.wake(client));
    }
}

impl Drop for Order {
    fn drop(&mut self) {
        if self.flight.outcome().is_none() {
            self.land(Err(Failure { message: "the load was abandoned".into(), is_shed: false }));
        }
    }
}
