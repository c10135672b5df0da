//! The life of a session, and the limits on what it may hold.
//!
//! Invariant: a client's buffers are kept within bounds by slowing or closing that client, and
//! never by evicting keys.

use std::time::Duration;

use levee_config::{OutputLimit, OutputLimits};
use levee_protocol::{MAX_INPUT_BYTES, ProtocolError};

use super::Worker;
use crate::clients::{Buffers, ClientAddress, Door, Peer, Profile, Refusal};
use crate::memcached::Stat;
use crate::session::{Client, Session, Status};
use crate::stats::Counter;

/// A client with this much output unsent runs no more commands until it has read some.
pub(super) const SLOW_AT_BYTES: usize = 256 * 1024;

/// The most input, and the most output, that is held for a client before it authenticates.
const MAX_UNAUTHENTICATED_BYTES: usize = 1024 * 1024;

const OVER_OUTPUT_LIMIT: &str = "its unread replies are over client-output-buffer-limit";

impl Worker<'_> {
    /// Admits a new client.
    pub fn open(&mut self, peer: Peer, token: usize) -> Result<Session, Refusal> {
        self.catch_up();
        let (config, address) = (self.config(), ClientAddress { thread: self.number, token });
        let (engine, default) = (self.engine, self.engine.accounts.default.clone());
        let profile = if !peer.is_local && engine.is_protected() {
            Err(Refusal::ProtectedMode)
        } else if peer.door == Door::Console && config.console_port_in_use().is_none() {
            Err(Refusal::ConsoleOff)
        } else {
            engine.clients.register(peer, address, default, self.now_ms(), config.maxclients)
        };
        let profile = profile.inspect_err(|_| self.count(Counter::RejectedConnections, 1))?;
        self.count(Counter::Connections, usize::from(profile.peer.door != Door::Console));
        tracing::debug!("Accepted client {} at {}", profile.id, profile.peer.address);
        let mut client = Client::new(profile, engine.accounts.is_open());
        if client.profile.peer.door == Door::Memcached {
            client.db = self.items_db();
            self.count_stat(Stat::Connections);
        }
        client.profile.inbox.set_limit(self.max_output_bytes(&client));
        Ok(Session::new(client))
    }

    /// A session that only tells its client why it is not wanted. It is not one of the clients.
    pub fn open_refused(&self, peer: Peer, token: usize, refusal: Refusal) -> Session {
        let address = ClientAddress { thread: self.number, token };
        let default = self.engine.accounts.default.clone();
        let profile = Profile::new(0, peer, address, default, self.now_ms());
        let mut session = Session::new(Client::new(profile, false));
        session.client.status = Status::Finished;
        session.output.error(refusal.to_string().as_bytes());
        session
    }

    pub fn close(&mut self, mut session: Session) {
        if session.client.watches.is_some() || session.client.waiting.is_some() {
            self.through_gate(|worker| {
                worker.unwatch(&mut session.client);
                worker.end_wait(&mut session.client);
            });
        }
        self.retire(&mut session.client);
        if let Some(holder) = &session.client.holder {
            holder.close(self.engine.host.now_ms());
        }
        let profile = &session.client.profile;
        self.engine.clients.record_buffers(profile, Buffers::default());
        self.engine.clients.unregister(profile);
        tracing::debug!("Closed client {}", profile.id);
    }

    /// For a client that is to be sent nothing more.
    pub(crate) fn retire(&self, client: &mut Client) {
        self.stop_listening(client);
        if client.is_replica {
            self.forget_replica(client);
        }
        client.profile.inbox.close();
    }

    /// Accounts for what a session still holds at the end of its turn, and aborts it if that is
    /// too much.
    #[inline]
    pub fn account(&mut self, session: &mut Session) {
        self.release_invalidations(&mut session.client);
        if session.client.is_replica {
            self.end_replica_turn(&mut session.client);
        }
        let buffers = Buffers {
            input_bytes: session.input.pending_bytes() + session.encrypted_input_bytes,
            output_bytes: session.output.unsent_bytes() + session.encrypted_output_bytes,
            state_bytes: session.client.state_bytes(),
        };
        if buffers != session.buffers {
            session.buffers = buffers;
            self.enforce_limits(session);
        }
    }

    /// Whether a session has been silent, or over its soft limit, for longer than is allowed.
    pub fn has_timed_out(&self, session: &Session) -> bool {
        let has_lasted = |since_ms: i64, limit: Duration| {
            self.now_ms() - since_ms > i64::try_from(limit.as_millis()).unwrap_or(i64::MAX)
        };
        let config = self.config();
        let soft_for = self.output_limit(&session.client).soft_for;
        if session.over_soft_limit_since_ms.is_some_and(|since_ms| has_lasted(since_ms, soft_for)) {
            self.report_closing(session, Counter::OutputLimitDisconnections, OVER_OUTPUT_LIMIT);
            return true;
        }
        let is_waiting = matches!(
            session.status(),
            Status::Parked | Status::Throttled | Status::Blocked | Status::Loading
        );
        let client = &session.client;
        !(is_waiting || client.is_subscribed() || client.is_monitor || client.is_replica)
            && config.timeout.is_some_and(|limit| has_lasted(client.last_active_ms, limit))
    }

    /// Whether [`has_timed_out`](Self::has_timed_out) can be true of any session now.
    pub fn has_timeouts(&self) -> bool {
        let config = self.config();
        let OutputLimits { normal, pubsub, .. } = config.client_output_buffer_limit;
        let held = 1..self.engine.clients.buffer_bytes() as u64;
        config.timeout.is_some() || [normal, pubsub].iter().any(|it| held.contains(&it.soft_bytes))
    }

    /// Readies a session to have its requests run.
    #[inline]
    pub(super) fn resume(&self, session: &mut Session) {
        let Session { client, output, .. } = session;
        client.last_active_ms = self.now_ms();
        match client.status {
            _ if client.profile.is_killed() => client.status = Status::Aborted,
            Status::Finished | Status::Aborted => {}
            _ if client.profile.is_dismissed() => client.status = Status::Finished,
            Status::Blocked => self.resume_blocked(session),
            status => {
                if let Some(holder) = client.holder.as_ref().filter(|_| status == Status::Idle) {
                    holder.set_impatient(false);
                }
                client.status = Status::Ready;
                output.set_limit(self.max_output_bytes(client));
                self.write_notices(client, output);
                if client.is_replica {
                    self.write_stream(client, output);
                }
            }
        }
    }

    /// A reader that has just begun to wait may be in the way of requests that are here already.
    #[cold]
    pub(super) fn review_new_wait(&self, session: &mut Session) {
        let is_reader = session.client.waiting.as_ref().is_some_and(|(it, _)| it.reader.is_some());
        if is_reader && session.input.pending_bytes() > 0 {
            self.resume_blocked(session);
        }
    }

    fn resume_blocked(&self, session: &mut Session) {
        self.review_lease_wait(session);
        let Session { client, output, .. } = session;
        // An invalidation may concern the reply, which is then there already.
        self.write_notices_after(client, output, |client, out| self.try_unblock(client, out));
        if client.waiting.is_none() {
            client.profile.details.lock().blocked_on = None;
            client.status = Status::Ready;
            self.await_replicas(client);
        } else if output.overflowed() {
            self.abort_for_output(session);
        }
    }

    /// Whether to hold a client's requests back until it has read some replies.
    ///
    /// Some clients send a whole pipeline before they read, so its requests or its replies have
    /// to be held. Running only while the replies are the smaller keeps that near the minimum.
    #[inline]
    pub(super) fn must_slow(&self, session: &Session) -> bool {
        let unsent = session.output.unsent_bytes();
        unsent > SLOW_AT_BYTES && {
            // An operator who sets a limit wants such a client closed when it gets there.
            let limit = self.output_limit(&session.client);
            let configured = limit.hard_bytes.max(limit.soft_bytes) as usize;
            unsent > session.input.pending_bytes().max(configured)
        }
    }

    #[inline]
    pub(crate) fn max_bulk_bytes(&self) -> usize {
        (self.config().proto_max_bulk_len as usize).min(MAX_INPUT_BYTES)
    }

    pub(super) fn refuse_frame(&self, session: &mut Session, error: ProtocolError) {
        let address = &session.client.profile.peer.address;
        if error == ProtocolError::Http {
            tracing::warn!("Closing the client at {address}: it sent an HTTP request");
            session.client.status = Status::Aborted;
        } else if error == ProtocolError::NotMemcached {
            tracing::debug!("Closing the client at {address}: {error}");
            session.client.status = Status::Finished;
        } else {
            tracing::debug!("Closing the client at {address}: {error:?}");
            self.write_error(&error.message(), &mut session.output);
            session.client.status = Status::Finished;
        }
    }

    pub(super) fn abort_for_output(&self, session: &mut Session) {
        let hard_bytes = self.output_limit(&session.client).hard_bytes;
        if self.max_output_bytes(&session.client) as u64 == hard_bytes {
            self.report_closing(session, Counter::OutputLimitDisconnections, OVER_OUTPUT_LIMIT);
        } else {
            self.report_closing(
                session,
                Counter::EvictedClients,
                "its replies alone are over maxmemory-clients",
            );
        }
        session.client.status = Status::Aborted;
    }

    fn report_closing(&self, session: &Session, counter: Counter, reason: &str) {
        let (id, address) = (session.client.profile.id, &session.client.profile.peer.address);
        tracing::warn!("Closing client {id} at {address}: {reason}");
        self.count(counter, 1);
    }

    #[inline]
    fn output_limit(&self, client: &Client) -> OutputLimit {
        let limits = &self.config().client_output_buffer_limit;
        if client.is_subscribed() { limits.pubsub } else { limits.normal }
    }

    #[inline]
    pub(super) fn max_output_bytes(&self, client: &Client) -> usize {
        let hard = Some(self.output_limit(client).hard_bytes).filter(|&it| it > 0);
        let budget = self.config().client_budget_bytes().filter(|_| !client.no_evict);
        hard.unwrap_or(u64::MAX).min(budget.unwrap_or(u64::MAX)) as usize
    }

    fn enforce_limits(&self, session: &mut Session) {
        let (config, clients, buffers) = (self.config(), &self.engine.clients, session.buffers);
        clients.record_buffers(&session.client.profile, buffers);

        let soft_bytes = self.output_limit(&session.client).soft_bytes as usize;
        let over_since_ms = session.over_soft_limit_since_ms.unwrap_or(self.now_ms());
        let is_over = (1..buffers.output_bytes).contains(&soft_bytes);
        session.over_soft_limit_since_ms = is_over.then_some(over_since_ms);

        let (held_bytes, max_bytes) = if self.is_authenticated(&session.client) {
            let limit = (config.client_query_buffer_limit as usize).min(MAX_INPUT_BYTES);
            (buffers.input_bytes + buffers.state_bytes, limit)
        } else {
            (buffers.total_bytes(), MAX_UNAUTHENTICATED_BYTES)
        };
        if held_bytes > max_bytes {
            let reason =
                "its requests are over client-query-buffer-limit, or it has not authenticated";
            self.report_closing(session, Counter::InputLimitDisconnections, reason);
            session.client.status = Status::Aborted;
        } else {
            self.enforce_client_budget();
        }
    }

    pub(super) fn enforce_client_budget(&self) {
        let clients = &self.engine.clients;
        if let Some(budget) = self.config().client_budget_bytes().map(|bytes| bytes as usize)
            && clients.buffer_bytes() > budget
        {
            self.count(Counter::EvictedClients, clients.evict_down_to(budget, &*self.engine.host));
        }
    }

    /// Ends all of a client's watches. No shard may be locked.
    pub(crate) fn unwatch(&self, client: &mut Client) {
        let (Some(watches), store) = (client.watches.take(), &self.engine.store) else { return };
        for (_, key) in watches.keys() {
            store.lock(store.shard_of(key.hash)).annex.watchers.remove(key.bytes, &watches.alarm);
        }
    }
}
