//! `max-loads`: a lease needs a slot, and keys that want one wait in line.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use levee_store::Key;
use parking_lot::Mutex;

use crate::waiting::OwnedKey;

pub(crate) struct Slots {
    state: Mutex<State>,
    /// Raised when the line can move. Whoever frees a slot holds a shard, and cannot see to that.
    alarm: Arc<AtomicBool>,
}

#[derive(Default)]
struct State {
    limit: Option<usize>,
    taken: usize,
    /// Keys with their databases, by ticket.
    line: BTreeMap<u64, (usize, OwnedKey)>,
    last_ticket: u64,
}

impl State {
    fn has_room(&self) -> bool {
        self.limit.is_none_or(|limit| self.taken < limit)
    }
}

/// The right to have one lease out.
pub(crate) struct Slot(Arc<Slots>);

/// A key's place in line, which it leaves when this is dropped.
pub(super) struct Place(Arc<Slots>, u64);

impl Slots {
    pub(super) fn new(alarm: Arc<AtomicBool>) -> Self {
        Self { state: Mutex::default(), alarm }
    }

    pub(super) fn set_limit(&self, limit: Option<usize>) {
        self.change(|state| state.limit = limit);
    }

    /// A slot, if one is free and nobody is ahead. Otherwise a place in line for `joining`.
    pub(super) fn take(
        self: &Arc<Self>,
        joining: Option<(usize, Key)>,
    ) -> Result<Slot, Option<Place>> {
        let mut state = self.state.lock();
        if state.has_room() && state.line.is_empty() {
            state.taken += 1;
            return Ok(Slot(self.clone()));
        }
        Err(joining.map(|(db, key)| {
            state.last_ticket += 1;
            let ticket = state.last_ticket;
            state.line.insert(ticket, (db, key.into()));
            Place(self.clone(), ticket)
        }))
    }

    /// The key whose turn has come, with its database and its slot.
    pub(crate) fn next(self: &Arc<Self>) -> Option<(usize, OwnedKey, Slot)> {
        let mut state = self.state.lock();
        let (_, (db, key)) = state.has_room().then(|| state.line.pop_first())??;
        state.taken += 1;
        Some((db, key, Slot(self.clone())))
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        if state.has_room() && !state.line.is_empty() {
            self.alarm.store(true, Ordering::Release);
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.change(|state| state.taken -= 1);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.state.lock().line.remove(&self.1);
    }
}
