//! The loads from origins that a connection's next requests are waiting for.
//!
//! A request that misses is left in its connection's input, and is run again once its flights have
//! landed. It then finds the values in the store, or else takes them from the flights.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::flight::{Flight, Outcome};
use crate::clients::ClientAddress;
use crate::waiting::OwnedKey;

/// What one request has waited for.
#[derive(Default)]
pub(crate) struct Carried {
    /// By key.
    pub(crate) flights: HashMap<Box<[u8]>, Arc<Flight>>,
    /// When it stops waiting, if that is sooner than its loads' own limits.
    pub(crate) deadline_ms: Option<i64>,
    /// The keys that it has been answered for from a flight, which no invalidation will follow.
    pub(crate) unstored: Vec<OwnedKey>,
}

impl Carried {
    pub(crate) fn outcome(&self, key: &[u8]) -> Option<&Outcome> {
        self.flights.get(key)?.outcome()
    }

    pub(crate) fn is_late(&self, now_ms: i64) -> bool {
        self.deadline_ms.is_some_and(|at_ms| at_ms <= now_ms)
    }
}

#[derive(Default)]
pub(crate) struct Awaited {
    /// One for each request, from the next on.
    pub(crate) requests: VecDeque<Carried>,
    /// The flight that is to wake the client.
    watched: Option<Arc<Flight>>,
}

impl Awaited {
    /// Whether the next request must wait. If so, its client is woken to ask again.
    pub(crate) fn must_wait(&mut self, client: ClientAddress, now_ms: i64) -> bool {
        let Some(next) = self.requests.front().filter(|next| !next.is_late(now_ms)) else {
            self.watched = None;
            return false;
        };
        if self.watched.as_ref().is_none_or(|flight| flight.outcome().is_some()) {
            self.watched = next.flights.values().find(|flight| flight.watch(client)).cloned();
        }
        self.watched.is_some()
    }

    pub(crate) fn deadline_ms(&self) -> Option<i64> {
        self.requests.front()?.deadline_ms
    }
}
