//! Reading a key that levee loads for itself, and storing what has been loaded.

use std::sync::Arc;

use bytes::Bytes;
use levee_store::{Key, NewValue, Shelf};

use super::{Answer, Event, Keyspace, Ttl};
use crate::cache::{Failure, Flight, Order, Tally};
use crate::error::{CommandError, Result};
use crate::origin::Source;
use crate::session::Context;

const CANNOT_WAIT: CommandError = CommandError::Fixed(
    "ORIGIN the key is being loaded, and a script or a transaction cannot wait for that",
);

const ONLY_ON_A_PRIMARY: CommandError =
    CommandError::Fixed("ORIGIN the key is missing, and only a primary loads from an origin");

/// Far above any primary key. It bounds what a queue of loads can hold.
const MAX_ID_BYTES: usize = 4096;
const ID_TOO_LONG: CommandError =
    CommandError::Fixed("ORIGIN a key that is loaded may have at most 4096 bytes after its prefix");

impl<'a> Keyspace<'a> {
    #[inline(always)]
    pub(crate) fn is_read_through(&self, key: Key) -> bool {
        self.worker.has_queries && self.loader(key).is_some()
    }

    /// What loads a key, and its id there.
    fn loader<'k>(&self, key: Key<'k>) -> Option<(&'a dyn Source, &'k [u8])> {
        let namespace = self.worker.namespace(self.home(key));
        Some((namespace.loader()?, &key.bytes[namespace.options.scope.prefix.len()..]))
    }

    /// Whether only its origin can answer for a key.
    pub(crate) fn lacks(&mut self, key: Key) -> bool {
        let (home, Some((source, id))) = (self.home(key), self.loader(key)) else { return false };
        id.len() <= MAX_ID_BYTES
            && !Shelf::ALL.into_iter().any(|shelf| self.find_in(home.on(shelf), key).is_some())
            && !source.rules_out(id)
    }

    /// Has the request wait, and be run again, unless it can be answered for all these keys. It says
    /// whether it can, which is false only once a `wait_ms` has passed.
    #[inline]
    pub(crate) fn await_loads<'k>(
        &mut self,
        keys: impl Iterator<Item = Key<'k>>,
        wait_ms: Option<i64>,
    ) -> Result<bool> {
        let worker = self.worker;
        if !worker.has_queries {
            return Ok(true);
        }
        let is_late = wait_ms == Some(0) || worker.carried.borrow().is_late(self.now_ms());
        let mut result = Ok(true);
        for key in keys {
            if worker.carried.borrow().outcome(key.bytes).is_some() || !self.lacks(key) {
                continue;
            } else if worker.is_replica() {
                return Err(ONLY_ON_A_PRIMARY);
            } else if self.context == Context::Request && !is_late {
                return Err(CommandError::MustLoad { wait_ms });
            }
            self.join_flight(key, false);
            result = if is_late { Ok(false) } else { Err(CANNOT_WAIT) };
        }
        result
    }

    /// For a key that has been [awaited](Self::await_loads). It never gives a token.
    pub(crate) fn read_through(&mut self, key: Key) -> Result<Answer> {
        let (worker, home) = (self.worker, self.home(key));
        let outcome = worker.carried.borrow().outcome(key.bytes).cloned();
        let has_waited = outcome.is_some();
        let answer = match (self.held(key)?, outcome) {
            (Some(held), _) if held.shelf == Shelf::Absences => Ok(Answer::Absent),
            (Some(held), _) => {
                let is_stale = held.shelf == Shelf::Stale;
                if (is_stale || held.is_due) && !worker.is_replica() {
                    self.join_flight(key, true);
                }
                Ok(if is_stale { Answer::Stale(held.value) } else { Answer::Hit(held.value) })
            }
            (None, Some(Ok(value))) => {
                worker.carried.borrow_mut().unstored.push(key.into());
                Ok(value.map_or(Answer::Absent, Answer::Hit))
            }
            (None, Some(Err(Failure { message, is_shed }))) => {
                if is_shed {
                    worker.tally(home.space, Tally::Shed);
                }
                Err(CommandError::Composed(format!("ORIGIN {message}").into_bytes().into()))
            }
            (None, None) if self.loader(key).is_some_and(|(_, id)| id.len() > MAX_ID_BYTES) => {
                Err(ID_TOO_LONG)
            }
            // The guard has ruled it out.
            (None, None) => Ok(Answer::Absent),
        };
        if !has_waited && matches!(answer, Ok(Answer::Absent)) {
            worker.tally(home.space, Tally::LoadsSaved);
        }
        let is_hit = !has_waited && matches!(answer, Ok(Answer::Hit(_) | Answer::Stale(_)));
        worker.count_read(home, key, is_hit);
        answer
    }

    /// The flight of a key that is read through, which is ordered if there is none.
    pub(crate) fn join_flight(&mut self, key: Key, is_refresh: bool) -> Arc<Flight> {
        let (worker, space) = (self.worker, self.home(key).space);
        if let Some(flight) = self.with_existing_load(key, |load, _| load.flight()).flatten() {
            worker.tally(space, Tally::LoadsSaved);
            return flight;
        }
        let order = self.order(key);
        let flight = order.flight.clone();
        if self.loader(key).expect("the key is read through").0.load(order) {
            worker.tally(space, Tally::Loads);
            is_refresh.then(|| worker.tally(space, Tally::Refreshes));
        }
        flight
    }

    /// An order to warm a key, unless it is being loaded, or is there and need not be `reloaded`.
    pub(crate) fn order_warming(&mut self, key: Key, is_reloaded: bool) -> Option<Order> {
        let is_wanted = self.loader(key)?.1.len() <= MAX_ID_BYTES
            && (is_reloaded || self.lacks(key))
            && self.with_existing_load(key, |load, _| load.flight()).flatten().is_none();
        is_wanted.then(|| {
            self.worker.tally(self.home(key).space, Tally::Loads);
            self.order(key)
        })
    }

    fn order(&mut self, key: Key) -> Order {
        let (worker, home) = (self.worker, self.home(key));
        let options = &worker.namespace(home).options;
        let order =
            Order::new((self.db, key), options, worker.number(), worker.engine.host.clone());
        self.with_load(key, |load, at| load.launch(order.flight.clone(), at));
        order
    }

    /// Stores what an order has found, if nothing has spoilt it. A value that does not `fit` only
    /// takes the old one away. It is refreshed at least `lead_ms` before it expires.
    pub(crate) fn land(&mut self, order: &Order, value: Option<&Bytes>, fits: bool, lead_ms: i64) {
        let key = order.key.key();
        let is_current = self.with_existing_load(key, |load, _| load.land(&order.flight));
        match value {
            _ if is_current != Some(true)
                || !self.loader(key).is_some_and(|(source, _)| source.is_trusted()) =>
            {
                self.count_refused_fill(key);
            }
            Some(value) if fits => {
                let string = NewValue::string(value);
                self.fill(key, string, Ttl::Never, &[], Some(Event::Set), lead_ms);
                self.log_as_string(key, value, Ttl::Never);
            }
            Some(_) => self.discard(key),
            None => self.fill_absence(key, None, &[]),
        }
    }

    /// Deletes a key whose row has changed.
    pub(crate) fn discard(&mut self, key: Key) {
        if !self.remove(key) {
            // A client may have cached a nil that the guard gave.
            self.invalidate_copies(key);
        }
        self.log_as_deletion(key);
    }
}
