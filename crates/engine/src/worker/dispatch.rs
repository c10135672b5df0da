//! One request, from its checks to its reply.

use levee_protocol::Reply;

use super::{Call, Worker};
use crate::args::{Args, Request};
use crate::command::{Flag, Flags, Handler};
use crate::error::{CommandError, Result};
use crate::keyspace::{Keyspace, Locks};
use crate::session::Client;
use crate::stats::Counter;

/// Reading the clock twice would cost a `GET` a third of its time. So a command that is quick for
/// its size is timed only if it is larger than this, or the slow log's threshold is lower.
const MAX_UNTIMED_BYTES: usize = 16 * 1024;
const MIN_UNTIMED_THRESHOLD_US: i64 = 1000;

pub(super) enum Outcome {
    Done,
    /// Nothing has happened, and the request is to be tried again later.
    Parked,
}

impl Worker<'_> {
    #[inline]
    pub(super) fn dispatch(
        &mut self,
        client: &mut Client,
        request: &Request,
        out: &mut Reply,
    ) -> Outcome {
        let command = request.target.command;
        client.last_command = Some(command.name);
        if self.pause().is_some_and(|pause| pause.reads_too || writes(client, request)) {
            return Outcome::Parked;
        }
        let start = out.mark();
        if let Err(error) = self.admit(client, request) {
            self.refuse(client, command.name, error, out);
        } else if let Some(transaction) = &mut client.transaction
            && !command.has(Flag::Unqueued)
        {
            transaction.push(request);
            out.simple("QUEUED");
        } else {
            self.execute(client, request, out);
        }
        client.replies.filter(start, out);
        Outcome::Done
    }

    #[cold]
    pub(super) fn dispatch_unknown(
        &mut self,
        client: &mut Client,
        args: levee_protocol::Args,
        out: &mut Reply,
    ) -> Outcome {
        let start = out.mark();
        if !args.is_empty() {
            client.last_command = None;
            self.refuse(client, "", self.engine.commands.unknown(args), out);
        }
        client.replies.filter(start, out);
        Outcome::Done
    }

    /// Runs a command that has been admitted.
    #[inline]
    pub(crate) fn execute(&mut self, client: &mut Client, request: &Request, out: &mut Reply) {
        let command = request.target.command;
        match command.run {
            Handler::Keys(_) => {
                let store = &self.engine.store;
                let locks = match request.keys {
                    [key] => Locks::on_shard(store, store.shard_of(key.hash)),
                    keys => Locks::on_keys(store, keys.iter().map(|key| key.hash)),
                };
                self.execute_locked(&mut self.keyspace(client, locks), client, request, out);
            }
            Handler::Server(handler) => {
                let mut run = |worker: &mut Self| {
                    let (start, started_us) = (out.mark(), worker.start_timing(request));
                    let result =
                        handler(&mut Call { worker, client }, &mut Args::new(request), out);
                    worker.conclude(client, request, started_us, result, start, out);
                };
                if command.has(Flag::Alone) { self.alone(run) } else { run(self) }
            }
            Handler::Container => unreachable!("a container accepts no request of its own"),
        }
    }

    /// Runs a command on keys whose shards are already locked.
    #[inline]
    pub(crate) fn execute_locked(
        &self,
        keyspace: &mut Keyspace,
        client: &Client,
        request: &Request,
        out: &mut Reply,
    ) {
        let Handler::Keys(handler) = request.target.command.run else {
            unreachable!("only a command on keys runs with shards locked")
        };
        let (start, started_us) = (out.mark(), self.start_timing(request));
        let result = handler(keyspace, &mut Args::new(request), out);
        self.conclude(client, request, started_us, result, start, out);
    }

    #[inline]
    pub(crate) fn is_authenticated(&self, client: &Client) -> bool {
        client.authenticated || self.config().requirepass.is_none()
    }

    /// The checks that come before a command is run or queued.
    #[inline]
    fn admit(&mut self, client: &Client, request: &Request) -> Result {
        let command = request.target.command;
        if !command.accepts(request.args.len()) {
            return Err(CommandError::WrongArity(command.name));
        }
        if !self.is_authenticated(client) && !command.has(Flag::NoAuth) {
            return Err(CommandError::NotAuthenticated);
        }
        match &client.transaction {
            Some(_) if command.has(Flag::NoMulti) => Err(CommandError::NotInTransaction),
            Some(queued) if flags(client, request).has(Flag::DenyOom) => {
                self.make_room(queued.argument_bytes() + request.len_bytes)
            }
            None if command.has(Flag::DenyOom) => self.make_room(request.len_bytes),
            _ => Ok(()),
        }
    }

    /// Answers a command that was not admitted, which dooms any transaction.
    #[cold]
    fn refuse(&self, client: &mut Client, name: &str, mut error: CommandError, out: &mut Reply) {
        if name == "exec" {
            client.transaction = None;
            self.unwatch(client);
            error = CommandError::ExecRefused(Box::new(error));
        } else if let Some(transaction) = &mut client.transaction {
            transaction.spoiled = true;
        }
        self.count(Counter::ErrorReplies, 1);
        error.write_to(out);
    }

    #[inline]
    fn start_timing(&self, request: &Request) -> Option<i64> {
        let (command, threshold_us) =
            (request.target.command, self.config().slowlog_log_slower_than);
        let is_quick = (command.has(Flag::Fast) || command.has(Flag::Brief))
            && request.len_bytes <= MAX_UNTIMED_BYTES
            && threshold_us >= MIN_UNTIMED_THRESHOLD_US;
        (!is_quick && !command.has(Flag::SkipSlowLog)).then(|| self.engine.host.now_us())
    }

    #[inline]
    fn conclude(
        &self,
        client: &Client,
        request: &Request,
        started_us: Option<i64>,
        result: Result,
        start: levee_protocol::Mark,
        out: &mut Reply,
    ) {
        self.count(Counter::Commands, 1);
        if let Err(error) = result {
            self.count(Counter::ErrorReplies, 1);
            out.rewind(start);
            error.write_to(out);
        }
        if let Some(started_us) = started_us {
            self.log_if_slow(client, request, started_us);
        }
    }

    fn log_if_slow(&self, client: &Client, request: &Request, started_us: i64) {
        let (config, now_us) = (self.config(), self.engine.host.now_us());
        let duration_us = (now_us - started_us).max(0);
        if (0..=duration_us).contains(&config.slowlog_log_slower_than) {
            let mut slowlog = self.engine.slowlog.lock();
            slowlog.record(request, &client.profile, now_us / 1000, duration_us);
            slowlog.entries.truncate(config.slowlog_max_len);
        }
    }
}

/// A command's flags, which for `EXEC` are those of everything that it will run.
fn flags(client: &Client, request: &Request) -> Flags {
    match &client.transaction {
        Some(transaction) if request.target.command.name == "exec" => transaction.flags,
        _ => request.target.command.flags,
    }
}

fn writes(client: &Client, request: &Request) -> bool {
    flags(client, request).has(Flag::Write)
}
