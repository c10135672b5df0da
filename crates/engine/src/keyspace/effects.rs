//! What is logged in place of a request.
//!
//! Invariant: the log's commands do the same at any later time, under any settings, and on Redis
//! 7.4 and Valkey as well. A request that might not is replaced by commands that state its result.

use levee_protocol::RequestWriter;
use levee_store::Key;

use super::{Keyspace, Ttl};
use crate::cache::Annotation;
use crate::persistence::{self, Effects};
use crate::worker::Worker;

/// The most elements that one command of our own making names.
pub(crate) const MAX_LOGGED_ELEMENTS: usize = 1024;

/// Copies of the elements that a change turns out to concern. It keeps none if there is no log.
pub(crate) struct Elements(Option<Vec<Box<[u8]>>>);

impl Elements {
    #[inline]
    pub(crate) fn for_log_of(worker: &Worker) -> Self {
        Self(worker.is_logging().then(Vec::new))
    }

    #[inline]
    pub(crate) fn note(&mut self, element: &[u8]) {
        if let Some(elements) = &mut self.0 {
            elements.push(element.into());
        }
    }

    pub(crate) fn clear(&mut self) {
        self.0.iter_mut().for_each(Vec::clear);
    }

    /// As many at a time as one command may name.
    pub(crate) fn batches(&self) -> impl Iterator<Item = &[Box<[u8]>]> {
        self.0.as_deref().unwrap_or_default().chunks(MAX_LOGGED_ELEMENTS)
    }

    /// Logs `command key element ...`, unless there are none.
    pub(crate) fn log(&self, log: &mut Effects, command: &str, key: &[u8]) {
        for batch in self.batches() {
            batch.iter().fold(log.command(command).arg(key), |it, element| it.arg(element));
        }
    }
}

impl Keyspace<'_> {
    /// Says what to log for the changes that have just been made, in place of the request, which
    /// would do something else at another time or on another server.
    #[inline(always)]
    pub(crate) fn log_as(&self, describe: impl FnOnce(&mut Effects)) {
        self.worker.log_changes(self.db, describe);
    }

    /// Has a command logged after whatever stands for the change that is being made.
    pub(super) fn log_afterwards(&self, name: &str, describe: impl FnOnce(&mut RequestWriter)) {
        self.worker.log_afterwards(self.db, |bytes| describe(&mut RequestWriter::new(bytes, name)));
    }

    pub(super) fn annotate_afterwards(&self, annotation: &Annotation) {
        self.log_afterwards("PING", |command| _ = command.arg(annotation.as_argument()));
    }

    #[inline]
    pub(crate) fn is_logging(&self) -> bool {
        self.worker.is_logging()
    }

    #[inline]
    pub(crate) fn elements_to_log(&self) -> Elements {
        Elements::for_log_of(self.worker)
    }

    #[inline]
    pub(crate) fn log_as_deletion(&self, key: Key) {
        self.log_as(|log| _ = log.command("DEL").arg(key.bytes));
    }

    #[inline(always)]
    pub(crate) fn log_as_string(&self, key: Key, string: &[u8], ttl: Ttl) {
        self.log_as(|log| {
            let mut set = log.command("SET");
            set.arg(key.bytes).arg(string);
            match ttl {
                Ttl::Until(at_ms) => _ = set.arg("PXAT").number(at_ms),
                Ttl::Keep => _ = set.arg("KEEPTTL"),
                Ttl::Never => {}
            }
        });
    }

    /// Logs whatever has just been stored under a key, or its deletion if nothing has.
    pub(crate) fn log_as_value(&self, key: Key, ttl: Ttl) {
        if self.worker.has_unlogged_changes() {
            match self.reread(key).map(|value| persistence::payload(value, self.config())) {
                Some(Ok(payload)) => self.log_as_payload(key, &payload, ttl),
                // The request is the only form that such a value has.
                Some(Err(_)) => {}
                None => self.log_as_deletion(key),
            }
        }
    }

    /// The same, given what `DUMP` would say of it.
    pub(crate) fn log_as_payload(&self, key: Key, payload: &[u8], ttl: Ttl) {
        self.log_as(|log| {
            let at_ms = if let Ttl::Until(at_ms) = ttl { at_ms } else { 0 };
            let mut restore = log.command("RESTORE");
            restore.arg(key.bytes).number(at_ms).arg(payload).arg("REPLACE").arg("ABSTTL");
        });
    }
}
