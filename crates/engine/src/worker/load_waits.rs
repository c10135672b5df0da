//! Requests that wait for an origin, and starting the loads of those behind them.

use std::mem;

use levee_store::Key;

use super::dispatch::Outcome;
use super::{Access, Worker};
use crate::args::Request;
use crate::cache::Carried;
use crate::command::{Flag, Handler};
use crate::keyspace::Keyspace;
use crate::session::{Client, Status};

impl Worker<'_> {
    /// Has `dispatch` run a client's next request, with what it has waited for, once that has come.
    #[cold]
    pub(super) fn dispatch_after_loads(
        &mut self,
        client: &mut Client,
        mut dispatch: impl FnMut(&mut Self, &mut Client) -> Outcome,
    ) -> Outcome {
        loop {
            let awaited = client.awaited.get_or_insert_default();
            if awaited.must_wait(client.profile.address, self.now_ms()) {
                return Outcome::Later(Status::Loading);
            }
            *self.carried.get_mut() = awaited.requests.pop_front().unwrap_or_default();
            let outcome = dispatch(self, client);
            match outcome {
                Outcome::Later(Status::Loading) => self.keep_carried(client),
                Outcome::Later(_) => {
                    self.keep_carried(client);
                    return outcome;
                }
                Outcome::Done => {
                    self.carried.take();
                    client.awaited.take_if(|awaited| awaited.requests.is_empty());
                    return outcome;
                }
            }
        }
    }

    pub(super) fn keep_carried(&self, client: &mut Client) {
        client.awaited.get_or_insert_default().requests.push_front(self.carried.take());
    }

    /// For a request that has found keys missing, which are still locked.
    #[cold]
    pub(super) fn start_loads(&self, db: &mut Keyspace, request: &Request, wait_ms: Option<i64>) {
        let mut carried = self.carried.take();
        request.declared_keys().for_each(|key| carry(&mut carried, db, key));
        let deadline_ms = wait_ms.map(|wait_ms| self.now_ms().saturating_add(wait_ms));
        carried.deadline_ms = carried.deadline_ms.or(deadline_ms);
        self.carried.replace(carried);
    }

    /// Starts the loads of the `requests` behind one that is waiting, as far as they only read.
    #[cold]
    pub(super) fn load_ahead<'r>(
        &self,
        client: &mut Client,
        requests: impl Iterator<Item = Request<'r>>,
    ) {
        let Some(mut awaited) = client.awaited.take() else { return };
        let only_reads = |request: &Request| {
            let command = request.target.command;
            !matches!(self.access, Access::ShutOut(_))
                && matches!(command.run, Handler::Keys(_))
                && command.has(Flag::ReadOnly)
                && command.has(Flag::Fast)
        };
        for request in requests.take_while(only_reads).skip(awaited.requests.len() - 1) {
            let (mut carried, Request { target, args, .. }) = (Carried::default(), request);
            // One that may set a limit on its wait has its loads started, and finds them again.
            let sets_limit = args.len() > request.keys.len() + 1;
            if target.command.has(Flag::ReadsThrough)
                && target.command.accepts(args.len())
                && client.login.user.check(target, args).is_ok()
            {
                for key in request.declared_keys() {
                    carry(&mut carried, &mut Keyspace::lock_one(self, client.db, key), key);
                }
            }
            awaited.requests.push_back(if sets_limit { Carried::default() } else { carried });
        }
        client.awaited = Some(awaited);
    }

    /// Tells client-side caches not to keep what the request took from flights.
    pub(super) fn disown_unstored(&self, db: &mut Keyspace) {
        for key in mem::take(&mut self.carried.borrow_mut().unstored) {
            db.invalidate_copies(key.key());
        }
    }
}

fn carry(carried: &mut Carried, db: &mut Keyspace, key: Key) {
    if !carried.flights.contains_key(key.bytes) && db.lacks(key) {
        carried.flights.insert(key.bytes.into(), db.join_flight(key, false));
    }
}
