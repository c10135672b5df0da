//! Telling the next start-up whether the files may be trusted with cache entries.
//!
//! Invariant: while files are vouched for, they have every invalidation that has been acknowledged.
//! So that is only from a clean stop to the next start, and under `appendfsync always`.

use levee_config::{AppendFsync, Config};
use levee_protocol::Reply;
use levee_store::{NamespaceId, TableId};

use super::Worker;
use super::dispatch::transaction_run_by;
use crate::args::Request;
use crate::cache::Annotation;
use crate::command::{Flag, KeyFlag, KeySpec};
use crate::keyspace::{Annex, Cause};
use crate::persistence::{ChangeLog, Job};
use crate::session::Client;

/// Whether a request's changes go to the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum DiskUse {
    Usual,
    Bypassed,
}

impl Worker<'_> {
    /// Whether there is anything for a restart to be careful of.
    pub(crate) fn is_caching(&self) -> bool {
        self.has_namespaces || self.engine.cache.is_used.is_set()
    }

    /// Marks the files as falling behind. A server with no cache leaves no new file to say so.
    pub(crate) fn withdraw(&self, must_mark: bool) -> Result<(), String> {
        let mut jobs = [Job::Save, Job::Rewrite].into_iter();
        jobs.try_for_each(|job| self.disk().withdraw(job, self.config(), must_mark))
    }

    pub(super) fn withdraw_log(&self) -> Result<(), String> {
        let persistence = &self.engine.persistence;
        let _turn = persistence.vouching.lock();
        if persistence.is_log_vouched.is_set() {
            self.disk().withdraw(Job::Rewrite, self.config(), true)?;
            persistence.is_log_vouched.clear();
        }
        Ok(())
    }

    /// For settings that are taking effect.
    pub(crate) fn withdraw_unless_kept_by(&self, new: &Config) -> Result<(), String> {
        let is_kept = new.appendonly && new.appendfsync == AppendFsync::Always;
        if is_kept { Ok(()) } else { self.withdraw_log() }
    }

    /// Vouches for a log that has come to deserve it. No reply that it has held may be sent first.
    #[inline]
    pub(super) fn review_log(&self) {
        if let Some(log) = self.awaited_log()
            && self.is_caching()
            && !self.engine.persistence.is_log_vouched.is_set()
        {
            self.vouch_if_sound(log);
        }
    }

    #[cold]
    fn vouch_if_sound(&self, log: &ChangeLog) {
        let persistence = &self.engine.persistence;
        let _turn = persistence.vouching.lock();
        // What was written under another policy is below the floor.
        if self.engine.is_current(&self.rules)
            && !self.rules.is_stopped
            && !log.has_fault()
            && log.synced() >= log.floor()
            && self.disk().log_sizes().is_some()
            && !self.has_gap()
        {
            self.vouch(Job::Rewrite);
            // Even a failure may have left its mark.
            persistence.is_log_vouched.set();
        }
    }

    /// For a stop after which nothing more is acknowledged. The worker must be alone.
    pub(super) fn vouch_at_stop(&self) {
        let persistence = &self.engine.persistence;
        if !self.is_caching() {
            return;
        }
        let is_saved = self.with_schedule(|it| it.has_saved(persistence.change_count()));
        if is_saved && !persistence.has_unsaved_drops.is_set() {
            self.vouch(Job::Save);
        }
        if self.config().appendonly && !self.has_gap() && self.sync_sound_log().is_ok() {
            self.vouch(Job::Rewrite);
        }
    }

    fn vouch(&self, job: Job) {
        if let Err(reason) = self.disk().vouch(job, self.config()) {
            tracing::warn!("A restart will drop the cache entries: {reason}");
        }
    }
}

/// What the log is not told, or is told in a way that only levee understands.
impl Worker<'_> {
    /// Whether changes have been left out of the log since it was last rewritten.
    #[inline]
    pub(super) fn has_gap(&self) -> bool {
        self.log().is_some() && self.engine.persistence.has_gap()
    }

    #[cold]
    pub(super) fn crosses_namespaces(&self, db: usize, request: &Request) -> bool {
        let command = request.target.command;
        let are_cached = || request.declared_keys().map(|key| self.home(db, key).space.is_cache());
        let (has_cached, has_plain) = (are_cached().any(|it| it), are_cached().any(|it| !it));
        let reads_keys = |spec: &KeySpec| spec.flags.contains(&KeyFlag::Access);
        command.has(Flag::MovesKeys) && (has_cached || command.keys.is_empty())
            || has_cached
                && has_plain
                && command.has(Flag::Write)
                && command.keys.iter().any(reads_keys)
    }

    /// Whether Redis could load from the log what has been purged.
    pub(super) fn has_logged_purges(&self) -> bool {
        let purges = self.engine.persistence.arrears().purges;
        self.with_schedule(|schedule| schedule.cleared.purges != purges)
    }

    pub(super) fn log_purge<'a>(&self, db: usize, annotation: impl FnOnce() -> Annotation<'a>) {
        if self.log().is_some() {
            self.engine.persistence.count_logged_purge();
        }
        self.log_effects(db, |log| log.annotate(&annotation()));
    }

    /// For a key that no command has named.
    pub(crate) fn log_drop(&self, annex: &mut Annex, table: TableId, key: &[u8], cause: Cause) {
        let persistence = &self.engine.persistence;
        if cause != Cause::Expired {
            persistence.has_unsaved_drops.set();
        }
        if cause == Cause::Purged && self.is_replica() {
            self.engine.replication.has_swept_purged.set();
        }
        // A cache goes on changing while the log is failing, and its backlog must not.
        if table.space.is_cache()
            && self.log().is_some_and(ChangeLog::has_fault)
            && !persistence.is_log_vouched.is_set()
        {
            persistence.count_unlogged();
            self.feed_effects(table.db, |log| _ = log.command("DEL").arg(key));
        } else {
            self.log_effects(table.db, |log| _ = log.command("DEL").arg(key));
            // A `DEL` that now finds nothing must not be answered while a restart would find the key.
            if let Some(log) = self.awaited_log().filter(|_| cause == Cause::Evicted) {
                self.note_unsynced(annex, table.db, self.engine.store.key(key).hash, log);
            }
        }
    }

    /// How a write may go ahead though the disk is failing, if it changes only a cache.
    pub(super) fn bypass_disk(&self, client: &Client, request: &Request) -> Option<DiskUse> {
        let is_on_cache = |request: Request| {
            let command = request.target.command;
            let homes = request.written_keys().map(|key| self.home(client.db, key));
            command.has(Flag::OnlyPurges)
                || !command.has(Flag::AllShards)
                    && !command.has(Flag::MovesKeys)
                    && self.writer_of(homes) != NamespaceId::NONE
        };
        let is_allowed = match transaction_run_by(client, request) {
            Some(transaction) => transaction.requests().all(is_on_cache),
            None => is_on_cache(*request),
        };
        match self.log() {
            _ if !is_allowed => None,
            Some(log) if log.has_fault() => {
                self.engine.persistence.count_unlogged();
                self.withdraw_log().ok().map(|()| DiskUse::Bypassed)
            }
            _ => Some(DiskUse::Usual),
        }
    }

    /// Runs such a write without the log, which is rewritten once it can be.
    #[cold]
    pub(super) fn execute_unlogged(
        &mut self,
        client: &mut Client,
        request: &Request,
        out: &mut Reply,
    ) {
        self.unlogged(|worker| worker.execute(client, request, out));
    }

    /// Does some work that changes only caches, and goes ahead even if the log is failing.
    pub(super) fn change_cache(&mut self, work: impl FnOnce(&mut Self)) {
        if self.log().is_some_and(ChangeLog::has_fault) && self.withdraw_log().is_ok() {
            self.engine.persistence.count_unlogged();
            self.unlogged(work);
        } else {
            work(self);
        }
    }

    fn unlogged(&mut self, work: impl FnOnce(&mut Self)) {
        self.seal();
        let log = self.rules.log.take();
        work(self);
        self.rules.log = log;
        self.logged_count.set(self.change_count.get());
        self.engine.persistence.count_unlogged();
    }
}
