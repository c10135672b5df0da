//! One request, from its checks to its reply.

use levee_protocol::Reply;

use super::{Call, Worker};
use crate::args::{Args, Request};
use crate::command::{Flag, Flags, Handler};
use crate::error::{CommandError, Result};
use crate::keyspace::Keyspace;
use crate::session::{Client, Replies};

pub(super) enum Outcome {
    Done,
    /// Nothing has happened, and the request is to be tried again later.
    Parked,
}

impl Worker<'_> {
    /// Whether [`dispatch`](Self::dispatch) would simply run any command on keys that the client
    /// sent, given the right number of arguments and room in memory.
    #[inline]
    pub(super) fn is_plain(&self, client: &Client) -> bool {
        self.pause().is_none()
            && self.is_authenticated(client)
            && client.transaction.is_none()
            && client.replies == Replies::On
    }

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
            self.calls(request).rejected.add(1);
            self.refuse(client, command.name, error, out);
        } else if let Some(transaction) = &mut client.transaction
            && !command.has(Flag::Unqueued)
        {
            transaction.push(request);
            out.simple("QUEUED");
        } else {
            let grows = flags(client, request).has(Flag::DenyOom);
            self.execute(client, request, out);
            if grows && self.policy.is_some() {
                _ = self.make_room(0);
            }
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
    pub(crate) fn execute(&mut self, client: &mut Client, request: &Request, out: &mut Reply) {
        let command = request.target.command;
        match command.run {
            Handler::Keys(_) => {
                let mut keyspace =
                    Keyspace::lock_for(self, client, command.flags, request.declared_keys());
                self.execute_locked(&mut keyspace, client, request, out);
                if !client.is_in_exec {
                    self.serve_waiters(&mut keyspace);
                }
            }
            _ if command.has(Flag::Alone) => self.alone(|worker| {
                worker.execute_unlocked(client, request, out);
                if !client.is_in_exec {
                    worker.serve_any_waiters();
                }
            }),
            _ => self.execute_unlocked(client, request, out),
        }
    }

    fn execute_unlocked(&mut self, client: &mut Client, request: &Request, out: &mut Reply) {
        let Handler::Server(handler) = request.target.command.run else {
            unreachable!("a container accepts no request of its own")
        };
        let start = self.begin(request, out);
        let result = handler(&mut Call { worker: self, client }, &mut Args::new(request), out);
        self.conclude(client, request, start, result, out);
    }

    /// Runs a command on keys whose shards are already locked.
    pub(crate) fn execute_locked(
        &self,
        keyspace: &mut Keyspace,
        client: &mut Client,
        request: &Request,
        out: &mut Reply,
    ) {
        let Handler::Keys(handler) = request.target.command.run else {
            unreachable!("only a command on keys runs with shards locked")
        };
        let start = self.begin(request, out);
        let grows = request.target.command.has(Flag::DenyOom);
        let result = if client.is_in_exec && grows && self.has_run_away() {
            Err(CommandError::OutOfMemory)
        } else {
            handler(keyspace, &mut Args::new(request), out)
        };
        let result = match result {
            Err(CommandError::MustWait(wait)) => {
                self.block(keyspace, client, request.target.number, *wait, out);
                Ok(())
            }
            result => result,
        };
        self.conclude(client, request, start, result, out);
    }

    #[inline]
    pub(crate) fn is_authenticated(&self, client: &Client) -> bool {
        client.authenticated || self.config().requirepass.is_none()
    }

    /// The checks that come before a command is run or queued.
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
            // What is only being queued may yet be discarded.
            Some(_) if command.has(Flag::DenyOom) => self.make_room(0),
            Some(queued) if flags(client, request).has(Flag::DenyOom) => {
                self.make_room(queued.argument_bytes())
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
        self.write_error(&error.into_message(), out);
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
