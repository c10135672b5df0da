//! Holding replies back until the log is on disk.
//!
//! Invariant: under `appendfsync always`, no reply reveals a change before it is on disk.

use std::mem;

use levee_protocol::{Mark, Reply};
use levee_store::KeyHash;

use super::Worker;
use super::group::is_unconfirmed;
use super::logging::log_error;
use crate::args::Request;
use crate::command::{Flag, Flags};
use crate::keyspace::{Annex, Keyspace};
use crate::persistence::ChangeLog;
use crate::session::{Client, Held, Session, Status};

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
        let needed = self.journal.borrow_mut().number(log, self.logged_db(db)) + 1;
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
        self.review_log();
        let Some(log) = self.awaited_log().filter(|log| needed > log.synced()) else { return };
        if let Some(reason) = log.fault() {
            out.rewind(start);
            self.write_error(&log_error(&reason).into_message(), out);
        } else {
            let held = client.held.get_or_insert(Held { start, until_synced: needed });
            held.until_synced = held.until_synced.max(needed);
        }
    }

    /// Whether a session's output must wait for the log or for replicas, and the session with it. If the log has
    /// failed meanwhile, what was held is replaced by one error, and the session ends.
    #[inline]
    pub fn must_hold(&self, session: &mut Session) -> bool {
        self.is_holding(session)
            && (self.must_still_hold(session) | is_unconfirmed(&mut session.client))
    }

    /// What [`must_hold`](Self::must_hold) said last, if nothing has been served since.
    #[inline]
    pub fn is_holding(&self, session: &Session) -> bool {
        session.client.held.is_some() || session.client.unconfirmed.is_some()
    }

    fn must_still_hold(&self, Session { client, output, .. }: &mut Session) -> bool {
        let (Some(held), Some(log)) = (client.held.take(), self.awaited_log()) else {
            return false;
        };
        if held.until_synced <= log.synced() {
            self.review_log();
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
