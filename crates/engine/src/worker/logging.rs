//! A worker's part in the change log, and holding replies back until the log is on disk.
//!
//! Invariant: every change is logged. A request that has changed anything is logged as it came,
//! unless its handler has said what to log instead.
//!
//! Invariant: under `appendfsync always`, no reply reveals a change before it is on disk.

use std::mem;

use levee_config::AppendFsync;
use levee_protocol::{Mark, Reply};
use levee_store::KeyHash;

use super::{Access, Worker};
use crate::args::Request;
use crate::command::{Flag, Flags};
use crate::error::{CommandError, Result};
use crate::keyspace::{Annex, Keyspace};
use crate::persistence::{ChangeLog, Effects};
use crate::session::{Client, Held, Session, Status};

/// Writers wait while more than this share of `maxmemory` is yet to be written, within bounds.
const BACKLOG_SHARE: u64 = 32;
const MIN_BACKLOG_BYTES: u64 = 4 * 1024 * 1024;
const MAX_BACKLOG_BYTES: u64 = 64 * 1024 * 1024;

const CANNOT_SAVE: CommandError = CommandError::Fixed(
    "MISCONF levee is set to save snapshots, and the last one failed. Writes are refused until \
     one succeeds, because stop-writes-on-bgsave-error is on. The server's log has the reason.",
);

impl Worker<'_> {
    #[inline(always)]
    pub(crate) fn log(&self) -> Option<&ChangeLog> {
        self.rules.log.as_deref()
    }

    /// The log, if replies wait for it.
    #[inline(always)]
    pub(crate) fn awaited_log(&self) -> Option<&ChangeLog> {
        self.log().filter(|_| self.config().appendfsync == AppendFsync::Always)
    }

    /// Counts a change that a command has made, which is then logged with its request.
    #[inline(always)]
    pub(crate) fn count_change(&self) {
        self.change_count.add(1);
    }

    /// Logs commands that stand for the changes since the last that were logged. If there have
    /// been none, or there is no log, `describe` is not called.
    #[inline(always)]
    pub(crate) fn log_changes(&self, db: usize, describe: impl FnOnce(&mut Effects)) {
        if self.log().is_some() && self.has_unlogged_changes() {
            self.logged_count.set(self.change_count.get());
            self.log_effects(db, describe);
        }
    }

    #[inline(always)]
    pub(crate) fn has_unlogged_changes(&self) -> bool {
        self.log().is_some() && self.change_count.get() != self.logged_count.get()
    }

    /// Logs commands that stand for something that no client asked for, such as an expiry.
    #[inline]
    pub(crate) fn log_effects(&self, db: usize, describe: impl FnOnce(&mut Effects)) {
        if let Some(log) = self.log() {
            describe(&mut Effects::new(&mut self.journal.borrow_mut(), log, db));
        }
    }

    /// Logs a request that has just run, if it has changes that are yet to be logged. It may be
    /// `encoded` already.
    #[inline(never)]
    pub(super) fn log_request(&self, db: usize, request: &Request, encoded: Option<&[u8]>) {
        self.log_changes(db, |log| match encoded {
            Some(bytes) => log.encoded(bytes),
            None => {
                _ = log.command(request.target.command.container_name()).args(request.args.skip(1))
            }
        });
    }

    /// Ends the record of what was done under some locks, which are still held. The steps of a
    /// worker that is alone may be parts of one thing, and [`seal`](Self::seal) ends that.
    #[inline(always)]
    pub(crate) fn seal_step(&self) {
        if self.log().is_some() && self.access != Access::Alone {
            self.seal();
        }
    }

    #[inline]
    pub(super) fn seal(&self) {
        if let Some(log) = self.log() {
            let journal = &mut *self.journal.borrow_mut();
            journal.seal();
            if journal.is_full() {
                log.post(self.number, journal);
            }
        }
    }

    /// Hands what this worker has done to the log. It must be between commands.
    #[inline]
    pub fn post_records(&self) {
        if let Some(log) = self.log() {
            let journal = &mut *self.journal.borrow_mut();
            journal.seal();
            log.post(self.number, journal);
        }
    }

    /// Readies a worker to stand in for its thread's own, whose changes are not for it to log.
    pub fn begin_standing_in(&mut self) {
        self.catch_up();
        self.logged_count.set(self.change_count.get());
    }

    /// Whether writers must wait for the disk to catch up with a snapshot or the log.
    #[inline]
    pub(super) fn is_disk_behind(&self) -> bool {
        let is_long = |log: &ChangeLog| {
            let share = self.config().maxmemory.checked_sub(1).unwrap_or(u64::MAX) / BACKLOG_SHARE;
            log.backlog_bytes() as u64 > share.clamp(MIN_BACKLOG_BYTES, MAX_BACKLOG_BYTES)
        };
        self.rules.snapshot.as_ref().is_some_and(|queue| queue.is_full())
            || self.log().is_some_and(|log| is_long(log) && !log.has_fault())
    }

    #[inline]
    pub(super) fn has_disk_failed(&self) -> bool {
        self.is_saving_required_and_failing() || self.log().is_some_and(ChangeLog::has_fault)
    }

    /// Refuses a write while what it would change cannot be kept.
    pub(crate) fn check_disk(&self) -> Result {
        match self.log().filter(|log| log.has_fault()).and_then(ChangeLog::fault) {
            Some(reason) => Err(log_error(&reason)),
            None if self.is_saving_required_and_failing() => Err(CANNOT_SAVE),
            None => Ok(()),
        }
    }

    #[inline]
    fn is_saving_required_and_failing(&self) -> bool {
        self.engine.persistence.has_failed_to_save()
            && self.config().stop_writes_on_bgsave_error
            && !self.config().save.is_empty()
    }
}

/// Replies that wait for the log.
impl Worker<'_> {
    /// Remembers that a locked key has a change that is not on disk.
    #[cold]
    pub(crate) fn note_unsynced(
        &self,
        annex: &mut Annex,
        db: usize,
        key: KeyHash,
        log: &ChangeLog,
    ) {
        let needed = self.journal.borrow_mut().number(log, db) + 1;
        annex.unsynced.add(key, needed, log.synced());
    }

    /// Has a client's replies wait for whatever a command on keys may have revealed.
    #[inline]
    pub(super) fn await_keys(&self, db: &mut Keyspace, client: &mut Client, request: &Request) {
        let Some(log) = self.awaited_log() else { return };
        let needed = if request.target.command.has(Flag::AllShards) {
            log.end()
        } else {
            let of_keys =
                request.declared_keys().map(|key| db.annex(key).unsynced.needed_for(key.hash));
            of_keys.fold(log.floor(), u64::max)
        };
        client.needs_synced = client.needs_synced.max(needed);
    }

    /// Likewise for a command that locks for itself. One that has changed anything may have
    /// changed everything.
    pub(super) fn await_server(&self, client: &mut Client, flags: Flags, has_changed: bool) {
        let Some(log) = self.awaited_log() else { return };
        if has_changed {
            log.raise_floor();
        }
        if has_changed || flags.has(Flag::Write) || flags.has(Flag::ReadOnly) {
            client.needs_synced = log.end();
        }
    }

    /// Likewise for what comes from other clients' commands. While the log is failing a notice goes
    /// at once, since it could not be refused without closing every subscriber.
    #[inline]
    pub(crate) fn await_everything(&self, client: &mut Client) {
        let is_unblocked = || client.status == Status::Blocked && client.waiting.is_none();
        if let Some(log) = self.awaited_log().filter(|log| !log.has_fault() || is_unblocked()) {
            client.needs_synced = log.end();
        }
    }

    /// Holds back the output from `start` on, if it has anything to wait for. While the log is
    /// failing it would wait for ever, and is replaced by an error.
    #[inline]
    pub(super) fn hold_from(&self, start: Mark, client: &mut Client, out: &mut Reply) {
        let needed = mem::take(&mut client.needs_synced);
        let Some(log) = self.awaited_log().filter(|log| needed > log.synced()) else { return };
        if let Some(reason) = log.fault() {
            out.rewind(start);
            self.write_error(&log_error(&reason).into_message(), out);
        } else {
            let held = client.held.get_or_insert(Held { start, until_synced: needed });
            held.until_synced = held.until_synced.max(needed);
        }
    }

    /// Whether a session's output must wait for the log, and the session with it. If the log has
    /// failed meanwhile, what was held is replaced by one error, and the session ends.
    #[inline]
    pub fn must_hold(&self, session: &mut Session) -> bool {
        self.is_holding(session) && self.must_still_hold(session)
    }

    /// What [`must_hold`](Self::must_hold) said last, if nothing has been served since.
    #[inline]
    pub fn is_holding(&self, session: &Session) -> bool {
        session.client.held.is_some()
    }

    fn must_still_hold(&self, Session { client, output, .. }: &mut Session) -> bool {
        let (Some(held), Some(log)) = (client.held.take(), self.awaited_log()) else {
            return false;
        };
        if held.until_synced <= log.synced() {
            return false;
        }
        match log.fault() {
            None => client.held = Some(held),
            Some(reason) => {
                output.rewind(held.start);
                self.write_error(&log_error(&reason).into_message(), output);
                self.retire(client);
                client.status = Status::Finished;
            }
        }
        client.held.is_some()
    }
}

fn log_error(reason: &str) -> CommandError {
    let message = format!("MISCONF Errors writing to the AOF file: {reason}");
    CommandError::Composed(message.into_bytes().into())
}
