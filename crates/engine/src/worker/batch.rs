//! Running the requests of several connections together.
//!
//! With millions of keys, a lookup is two cache misses and little else. So requests go through
//! three passes, a window at a time: parse them and prefetch their buckets, prefetch their
//! entries, and run them. By then, what each one needs has arrived.

use std::ops::Range;

use levee_protocol::{Args, ArgsTable, Frame, Limits, ProtocolError, SharedInput};
use levee_store::{KeyHash, Table};

use super::Worker;
use super::dispatch::Outcome;
use crate::args::{KeyArg, Request, nearly_fills};
use crate::command::{Flag, Target};
use crate::session::{Session, Status};

/// How many requests are parsed ahead: enough to hide memory's latency, and few enough that what
/// they prefetch stays in the nearest cache.
const WINDOW_REQUESTS: usize = 64;
const MAX_PREFETCHED_KEYS: usize = 256;

/// The most windows in one call, so that a long pipeline holds nobody else up.
const MAX_WINDOWS: usize = 32;

/// The requests of one window.
#[derive(Default)]
pub(super) struct Batch {
    args: ArgsTable,
    requests: Vec<Parsed>,
    keys: Vec<KeyArg>,
    /// The database and hash of each key worth prefetching.
    lookups: Vec<(usize, KeyHash)>,
    runs: Vec<Run>,
}

struct Parsed {
    frame: Frame,
    target: Option<Target>,
    keys: Range<usize>,
}

/// One session's part of a window.
struct Run {
    session: usize,
    requests: Range<usize>,
    then: Then,
}

/// What follows a run in its session's input.
#[derive(Clone, Copy)]
enum Then {
    Nothing,
    Unparsed,
    Broken(ProtocolError),
}

impl Batch {
    fn clear(&mut self) {
        self.args.clear();
        self.requests.clear();
        self.keys.clear();
        self.keys.shrink_to(4096);
        self.lookups.clear();
        self.runs.clear();
    }
}

impl Worker<'_> {
    /// Runs the requests in each session's input, and writes the replies to its output.
    /// Each session's [`status`](Session::status) then says why it stopped.
    pub fn serve(&mut self, sessions: &mut [impl AsMut<Session>]) {
        let mut batch = self.batch.take().unwrap_or_default();
        self.through_gate(|worker| {
            sessions.iter_mut().for_each(|session| worker.resume(session.as_mut()));
            for _ in 0..MAX_WINDOWS {
                worker.parse_window(&mut batch, sessions);
                if batch.runs.is_empty() {
                    break;
                }
                if batch.lookups.len() > 1 {
                    worker.prefetch(&batch.lookups, Table::prefetch_buckets);
                    worker.prefetch(&batch.lookups, Table::prefetch_entry);
                }
                for run in &batch.runs {
                    worker.run(&batch, run, sessions[run.session].as_mut());
                }
                batch.clear();
            }
        });
        self.batch = Some(batch);
    }

    fn parse_window(&self, batch: &mut Batch, sessions: &mut [impl AsMut<Session>]) {
        for (number, session) in sessions.iter_mut().map(AsMut::as_mut).enumerate() {
            if session.status() == Status::Ready && batch.requests.len() < WINDOW_REQUESTS {
                let first = batch.requests.len();
                let then = self.parse_run(batch, session);
                batch.runs.push(Run {
                    session: number,
                    requests: first..batch.requests.len(),
                    then,
                });
            }
        }
    }

    #[inline]
    fn parse_run(&self, batch: &mut Batch, session: &mut Session) -> Then {
        let limits = Limits {
            max_bulk_bytes: self.max_bulk_bytes(),
            authenticated: self.is_authenticated(&session.client),
        };
        let first = batch.requests.len();
        while batch.requests.len() < WINDOW_REQUESTS {
            let frame = match session.input.parse_next(limits, &mut batch.args) {
                Ok(Some(frame)) => frame,
                Ok(None) => return Then::Nothing,
                Err(error) if batch.requests.len() == first => return Then::Broken(error),
                // A request before it, such as `CONFIG SET`, may yet change the limits.
                Err(_) => return Then::Unparsed,
            };
            let args = batch.args.args(&frame, session.input.bytes());
            let target = self.engine.commands.target(args);
            let first_key = batch.keys.len();
            if let Some(Target { command, .. }) = target
                && command.accepts(args.len())
            {
                for spec in command.keys {
                    spec.for_each(args, |position| {
                        let key = args.get(position).expect("the arity covers the keys");
                        let hash = self.engine.store.key(key).hash;
                        batch.keys.push(KeyArg { position, hash });
                        if batch.lookups.len() < MAX_PREFETCHED_KEYS {
                            batch.lookups.push((session.client.db, hash));
                        }
                    });
                }
            }
            // Nothing is parsed past a request that may keep its buffer, or change the limits.
            let is_last = nearly_fills(frame.bytes.len(), session.input.capacity())
                || target.is_some_and(|target| target.command.has(Flag::NoAuth));
            batch.requests.push(Parsed { frame, target, keys: first_key..batch.keys.len() });
            if is_last {
                break;
            }
        }
        if session.input.is_all_parsed() { Then::Nothing } else { Then::Unparsed }
    }

    #[inline]
    fn prefetch(&self, lookups: &[(usize, KeyHash)], step: impl Fn(&Table, KeyHash)) {
        let store = &self.engine.store;
        for &(db, hash) in lookups {
            // It is only a hint, so it is not worth waiting for.
            if let Some(shard) = store.try_lock(store.shard_of(hash))
                && let Some(table) = shard.table(db)
            {
                step(table, hash);
            }
        }
    }

    fn run(&mut self, batch: &Batch, run: &Run, session: &mut Session) {
        if session.client.profile.is_killed() {
            session.client.status = Status::Aborted;
        }
        for parsed in &batch.requests[run.requests.clone()] {
            if session.status() == Status::Ready {
                self.run_one(batch, parsed, session);
            }
        }
        match run.then {
            _ if session.status() != Status::Ready => session.input.rewind(),
            Then::Nothing => session.client.status = Status::Idle,
            Then::Unparsed => {}
            Then::Broken(error) => self.refuse_frame(session, error),
        }
        if session.output.overflowed() {
            self.abort_for_output(session);
        }
        session.client.publish(session.output.resp);
    }

    #[inline]
    fn run_one(&mut self, batch: &Batch, parsed: &Parsed, session: &mut Session) {
        if self.must_slow(session) {
            session.client.status = Status::Slowed;
            return;
        }
        let (Session { input, output, client, .. }, frame) = (session, &parsed.frame);
        let keeps_buffer = nearly_fills(frame.bytes.len(), input.capacity()) && !frame.is_inline();
        let mut dispatch = |args: Args, buffer: Option<&SharedInput>| match parsed.target {
            Some(target) => {
                let (keys, len_bytes) = (&batch.keys[parsed.keys.clone()], frame.bytes.len());
                self.dispatch(client, &Request { target, args, keys, len_bytes, buffer }, output)
            }
            None => self.dispatch_unknown(client, args, output),
        };
        let outcome = if keeps_buffer {
            input.share(|shared| dispatch(batch.args.args(frame, &shared.bytes), Some(shared)))
        } else {
            dispatch(batch.args.args(frame, input.bytes()), None)
        };
        match outcome {
            Outcome::Done => input.consume(frame),
            Outcome::Parked => client.status = Status::Parked,
        }
    }
}
