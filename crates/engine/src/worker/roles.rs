//! Being a primary or a replica, and changing from one to the other, for which the worker must be
//! alone.
//!
//! Invariant: only a primary expires, evicts, grants leases, loads and invalidates. A replica's data
//! changes by the stream, and by nothing else unless it is writable.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use levee_config::Config;
use levee_store::Shelf;

use super::Worker;
use crate::command::{Command, Flag};
use crate::error::{CommandError, Result};
use crate::replication::{Failover, Following, GET_ACK, Replica, Upstream, random_id};

/// A writable replica removes a key this long after it has expired.
const OWN_EXPIRY_DELAY_MS: i64 = 60_000;

const READ_ONLY: CommandError =
    CommandError::Fixed("READONLY You can't write against a read only replica.");
const NO_REPLICAS: CommandError =
    CommandError::Fixed("NOREPLICAS Not enough good replicas to write.");
const STALE: CommandError = CommandError::Fixed(
    "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
);
const NOT_JOINED: CommandError =
    CommandError::Fixed("MASTERDOWN This member has yet to get its group's data from a primary.");
const DEMOTED: &[u8] = b"UNBLOCKED force unblock from blocking operation, instance state changed \
    (master -> replica?)";

impl Worker<'_> {
    #[inline]
    pub(crate) fn is_replica(&self) -> bool {
        self.rules.upstream.is_some()
    }

    pub(crate) fn upstream(&self) -> Option<&Upstream> {
        self.rules.upstream.as_deref()
    }

    pub(crate) fn is_failing_over(&self) -> bool {
        self.rules.failover.is_some()
    }

    /// Whether what has expired is only hidden. The primary may have extended its life just before.
    #[inline]
    pub(crate) fn keeps_expired(&self) -> bool {
        self.is_replica() && !self.is_writing.get()
    }

    /// What has expired by this time is removed in the background, if anything is.
    pub(super) fn sweeping_ms(&self, shelf: Shelf) -> Option<i64> {
        let Some(upstream) = self.upstream().filter(|_| shelf == Shelf::Values) else {
            return Some(self.now_ms());
        };
        // Its own keys cannot be told from its primary's, of which it has heard all by then.
        let long_ago_ms = self.now_ms() - OWN_EXPIRY_DELAY_MS;
        (!self.config().replica_read_only && upstream.was_up_at(long_ago_ms)).then_some(long_ago_ms)
    }

    /// For each command that a replica runs for a client of its own.
    #[inline]
    pub(super) fn note_own_command(&self, command: &Command) {
        if self.is_replica() && !self.is_replaying() && command.has(Flag::Write) {
            self.is_writing.set(true);
            self.engine.replication.has_own_writes.set();
        }
    }

    /// Refuses a client's write on a replica, or on a primary that has too few.
    #[inline]
    pub(crate) fn check_writable(&self) -> Result {
        let config = self.config();
        let good_replicas = || self.engine.replication.good_replicas.load(Ordering::Relaxed);
        match config.min_replicas_to_write {
            _ if self.is_replaying() => Ok(()),
            _ if self.is_replica() && config.replica_read_only => Err(READ_ONLY),
            wanted @ 1..
                if !self.is_replica()
                    && config.min_replicas_max_lag > 0
                    && good_replicas() < wanted =>
            {
                Err(NO_REPLICAS)
            }
            _ => Ok(()),
        }
    }

    /// Refuses to show a replica's data while its link is down, if the settings say so.
    #[inline]
    pub(crate) fn check_fresh(&self) -> Result {
        // Clients may take it for the primary, as it or the last server at its address was.
        let may_mislead = || {
            let stream = self.engine.replication.lock();
            stream.backlog.is_none() || stream.is_deposed
        };
        match self.config() {
            _ if self.upstream().is_none_or(Upstream::is_up) || self.is_replaying() => Ok(()),
            config if !config.replica_serve_stale_data => Err(STALE),
            config if config.group.is_some() && may_mislead() => Err(NOT_JOINED),
            _ => Ok(()),
        }
    }

    /// For the end of start-up.
    pub(super) fn begin_replication(&self, written_ms: i64) {
        let is_empty =
            self.engine.store.each_shard().all(|it| it.tables().all(|it| it.1.is_empty()));
        let mut stream = self.engine.replication.lock();
        (stream.began_empty, stream.fresh_ms) = (is_empty, if is_empty { 0 } else { written_ms });
        drop(stream);
        self.reconfigure_group();
        self.start_link();
    }

    fn start_link(&self) {
        if let Some(upstream) = self.rules.upstream.clone().filter(|it| !it.is_over()) {
            tracing::info!("This server is a replica of {}", upstream.primary);
            self.engine.replication.lock().link = Arc::downgrade(&upstream);
            let (handle, host) = (self.engine.handle(), self.engine.host.clone());
            self.engine.host.follow(Following { handle, host, upstream });
        }
    }

    fn set_upstream(&mut self, upstream: Option<Arc<Upstream>>) {
        if let Some(old) = self.upstream() {
            old.end();
            old.status.lock().client.iter().for_each(|it| self.engine.clients.unregister(it));
        }
        let mut config = Config::clone(self.config());
        config.replicaof =
            upstream.as_ref().filter(|_| config.group.is_none()).map(|it| it.primary.clone());
        self.change_rules(|rules| (rules.config, rules.upstream) = (Arc::new(config), upstream));
        self.start_link();
    }

    pub(crate) fn become_replica(&mut self, upstream: Arc<Upstream>) {
        let was_primary = !self.is_replica();
        self.close_feed();
        self.set_upstream(Some(upstream));
        if was_primary {
            for mut shard in self.engine.store.each_shard() {
                shard.annex.loads.invalidate_where(|_, _| true);
                // The new primary lacks them, and so would pass on no deletion of one.
                shard.drop_tables(|id, _| id.space.shelf() == Shelf::Stale);
            }
            self.unblock_everyone();
        }
    }

    /// A pop that was waiting would otherwise take what the new primary still has.
    fn unblock_everyone(&self) {
        for client in self.engine.clients.all() {
            let Some(waiter) = client.details.lock().waiter.clone() else { continue };
            waiter.answer(|_, out| {
                self.write_error(DEMOTED, out);
                true
            });
            self.engine.host.wake(client.address);
        }
    }

    pub(crate) fn become_primary(&mut self) {
        if !self.is_replica() {
            return;
        }
        tracing::info!("This server is now a primary");
        self.set_upstream(None);
        let replication = &self.engine.replication;
        let mut stream = replication.lock();
        self.drop_replicas(&mut stream, "it must learn this server's new id", |_| true);
        stream.branch(random_id());
        if replication.has_own_writes.is_set() {
            stream.former = None;
        }
        // Other servers are still waiting for the deletions of those keys.
        if replication.has_swept_purged.is_set() {
            stream.foreign_floor = Some(stream.offset);
        }
        [&replication.has_own_writes, &replication.has_swept_purged]
            .iter()
            .for_each(|it| it.clear());
        let has_history = stream.backlog.is_some();
        drop(stream);
        if has_history {
            self.open_feed();
        }
        self.engine.memory.restart_from(self.used_bytes());

        // The old primary may not have passed on the last changes to their tables.
        let namespaces = self.shared_namespaces();
        let followed =
            Vec::from_iter(namespaces.iter().filter(|it| !it.options.supply.follows.is_empty()));
        if !followed.is_empty() {
            self.renew_namespaces(&followed);
        }
    }
}

/// Handing over to a replica.
impl Worker<'_> {
    pub(crate) fn begin_failover(&mut self, failover: Failover) {
        self.change_rules(|rules| rules.failover = Some(Arc::new(failover)));
        self.engine.handle.assign(true, |worker| worker.review_failover());
    }

    pub(crate) fn abort_failover(&mut self) {
        self.change_rules(|rules| rules.failover = None);
        self.become_primary();
    }

    /// Hands over if a replica has everything, or gives up if it is time to.
    pub(crate) fn review_failover(&mut self) {
        let Some(failover) = self.rules.failover.clone().filter(|_| !self.is_replica()) else {
            return;
        };
        self.post_records();
        let mut stream = self.engine.replication.lock();
        // Redis's answer to a request for its offset does not count the request.
        let needed = stream.written_offset.max(stream.offset.saturating_sub(GET_ACK.len() as u64));
        let is_ready = |it: &&Replica| {
            it.applied >= Some(needed)
                && failover.target.as_ref().is_none_or(|to| *to == it.address)
        };
        let ready = stream.replicas.iter().find(is_ready).map(|replica| replica.address.clone());
        if ready.is_none() {
            stream.ask_for_acks();
        }
        drop(stream);
        let is_late = failover.deadline_ms.is_some_and(|at_ms| at_ms <= self.now_ms());
        match ready.or(failover.target.clone().filter(|_| is_late && failover.is_forced)) {
            Some(successor) => self.become_replica(Upstream::new(successor, None, true)),
            None if is_late => {
                tracing::warn!("Giving up the failover: no replica has caught up in time");
                self.abort_failover();
            }
            None => {}
        }
    }
}
