//! A worker's part in the memcached port, beyond running its requests.

use std::sync::atomic::Ordering;

use levee_protocol::Reply;
use levee_protocol::memcached::Fault;

use super::dispatch::Outcome;
use super::{Access, Worker};
use crate::args::Request;
use crate::cache::Annotation;
use crate::clients::Door;
use crate::error::{CommandError, Result};
use crate::keyspace;
use crate::memcached::{NO_FLUSH, Stat};
use crate::session::{Client, Status};

/// The writes that a Redis client may make to items. None stores a value.
const GUEST_WRITES: [&str; 11] = [
    "del",
    "unlink",
    "expire",
    "pexpire",
    "expireat",
    "pexpireat",
    "persist",
    "flushdb",
    "flushall",
    "cache.purge",
    "cache.tag",
];

const ONLY_MEMCACHED: CommandError = CommandError::Fixed(
    "ERR this database has memcached's items, which Redis commands may only read, tag, expire or delete",
);

impl Worker<'_> {
    /// The number of the database that items are in.
    #[inline(always)]
    pub(crate) fn items_db(&self) -> usize {
        self.config().databases
    }

    #[inline]
    pub(crate) fn count_stat(&self, stat: Stat) {
        self.engine.memcached.stats.add(self.number, stat);
    }

    /// Whether a Redis client has selected that database.
    #[inline]
    pub(super) fn is_guest(&self, client: &Client) -> bool {
        client.db == self.items_db() && client.profile.peer.door != Door::Memcached
    }

    /// For one that has, and whose request may write.
    pub(super) fn check_guest_write(&self, request: &Request) -> Result {
        let name = request.target.command.container_name();
        if name == "exec" || GUEST_WRITES.contains(&name) { Ok(()) } else { Err(ONLY_MEMCACHED) }
    }

    #[cold]
    pub(super) fn answer_fault(
        &self,
        client: &mut Client,
        fault: Fault,
        out: &mut Reply,
    ) -> Outcome {
        match fault {
            Fault::Shape => client.status = Status::Finished,
            Fault::TooLarge { .. } => self.count_stat(Stat::TooLarge),
            _ => {}
        }
        out.fault(fault);
        Outcome::Done
    }

    /// Drops every item now, in place of any flush that was to come. The worker must be alone.
    pub(crate) fn flush_items(&self) {
        keyspace::flush(self, Some(self.items_db()));
        self.log_changes(self.items_db(), |log| _ = log.command("FLUSHDB"));
        self.flush_items_at(NO_FLUSH);
    }

    /// The same, at a time to come.
    pub(crate) fn flush_items_at(&self, at_ms: i64) {
        if self.engine.memcached.flush_at_ms.swap(at_ms, Ordering::Relaxed) != at_ms {
            self.log_sweeping_change(|log| log.annotate(&Annotation::Flush { at_ms }));
        }
    }

    #[inline]
    pub(super) fn is_flush_due(&self) -> bool {
        self.engine.memcached.flush_at_ms.load(Ordering::Relaxed) <= self.expiry_clock_ms()
            && !self.is_replica()
    }

    #[inline]
    pub(super) fn flush_items_if_due(&mut self) {
        if self.access == Access::Alone && self.is_flush_due() && !self.rules.is_stopped {
            self.change_cache(|worker| worker.flush_items());
            self.seal();
        }
    }
}
