//! One thread's connections, and the order in which it does things.

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use std::{io, mem, slice};

use levee_config::{Config, Stop};
use levee_engine::{Door, Engine, Status, Worker};
use mio::event::Event;
use mio::{Events, Poll, Token};
use slab::Slab;

use crate::buffers::Buffers;
use crate::connection::{Connection, Next, turn_away};
use crate::disk::Loader;
use crate::heap::Trimmer;
use crate::host::Shared;
use crate::listeners::Accepted;
use crate::mailbox::{Letter, MAIL, Mailbox};
use crate::tls::Channel;

/// Connections are read until there are this many, or this much input, and then served together.
/// Writes that follow each other closely find their clients awake, and waking one is costly.
const GROUP_CONNECTIONS: usize = 64;
const GROUP_BYTES: usize = 128 * 1024;

/// Housekeeping and TLS handshakes, while there are any, each get this much after each turn, or a
/// quarter as long as the turn took if that is more. So they neither starve the clients that are
/// being served nor are starved by them.
const MIN_SHARE: Duration = Duration::from_micros(200);
const MAX_SHARE: Duration = Duration::from_millis(2);

/// How many TLS clients may be in a handshake just to be told why they are refused.
const MAX_REFUSED: usize = 32;

/// How soon a loop that is stopping sees that another's replica has everything.
const FAREWELL_DELAY: Duration = Duration::from_millis(5);

/// When to stop the lesser work that follows a turn which `started` then.
fn end_of_share(started: Instant) -> Instant {
    let now = Instant::now();
    now + ((now - started) / 4).clamp(MIN_SHARE, MAX_SHARE)
}

/// Serves one thread's connections until it is told to stop. One thread also has the `loader`.
pub(crate) fn run(
    poll: Poll,
    shared: &Shared,
    engine: &Engine,
    number: usize,
    mut loader: Option<Loader>,
) {
    let this = RefCell::new(EventLoop::new(poll, &shared.mailboxes[number]));
    // A long script calls this, so that the thread's other clients get `BUSY` and can kill it.
    let deputy = RefCell::new(Worker::new(engine, number, None));
    let stand_in = || {
        let deputy = &mut *deputy.borrow_mut();
        deputy.begin_standing_in();
        this.borrow_mut().finish_group(deputy);
        this.borrow_mut().wait(deputy, Some(Duration::ZERO));
        take_turns(&this, deputy);
        !this.borrow().is_stopping
    };
    let worker = &mut Worker::new(engine, number, Some(&stand_in));

    while !this.borrow().is_stopping {
        if loader.is_some() {
            worker.alone(|worker| _ = loader.take_if(|loader| !shared.load_some(loader, worker)));
        }
        let timeout = if loader.is_some() { Some(Duration::ZERO) } else { this.borrow().timeout() };
        this.borrow_mut().wait(worker, timeout);
        let started = this.borrow().has_housekeeping.then(Instant::now);
        take_turns(&this, worker);
        let this = &mut *this.borrow_mut();
        if let Some(started) = started {
            this.housekeep(worker, end_of_share(started));
        }
        if let Some(bytes) = this.trimmer.take_waste_bytes() {
            worker.report_heap_waste(bytes);
        }
    }
    while worker.owes_replicas() {
        this.borrow_mut().wait(worker, Some(FAREWELL_DELAY));
        take_turns(&this, worker);
    }
    let connections = &mut this.borrow_mut().connections;
    connections.iter_mut().flat_map(|(_, it)| it).for_each(|it| it.say_goodbye());
}

/// Gives one turn to each connection that is now in the queue, and to some that are in a handshake.
fn take_turns(this: &RefCell<EventLoop>, worker: &mut Worker) {
    let started = (!this.borrow().handshakes.is_empty()).then(Instant::now);
    let turns = this.borrow().queue.len();
    serve_queue(this, worker, turns);
    if let Some(deadline) = started.map(end_of_share) {
        while this.borrow_mut().promote_handshake() {
            serve_queue(this, worker, 1);
            if Instant::now() >= deadline {
                break;
            }
        }
    }
}

#[inline]
fn serve_queue(this: &RefCell<EventLoop>, worker: &mut Worker, mut turns: usize) {
    while this.borrow_mut().read_group(worker, &mut turns) {
        worker.serve(&mut this.borrow_mut().group);
        if this.borrow().group.iter().any(Member::is_exclusive) {
            worker.alone(|worker| serve_exclusive(this, worker));
        }
        this.borrow_mut().finish_group(worker);
    }
}

/// Only the connection that is being served is borrowed, so a stand-in can reach the others.
fn serve_exclusive(this: &RefCell<EventLoop>, worker: &mut Worker) {
    let take_next = || {
        let group = &mut this.borrow_mut().group;
        Some(group.swap_remove(group.iter().rposition(Member::is_exclusive)?))
    };
    while let Some(mut member) = take_next() {
        worker.serve(slice::from_mut(&mut member));
        // A stand-in may send its replies, and the next one's script may never end.
        worker.post_records();
        this.borrow_mut().group.push(member);
    }
}

struct EventLoop<'a> {
    poll: Poll,
    events: Events,
    mailbox: &'a Mailbox,
    /// By token. A connection is out of its place while it is in the group.
    connections: Slab<Option<Box<Connection>>>,
    queue: VecDeque<usize>,
    /// Those that are due a turn of their handshake, which costs as much as a hundred others.
    handshakes: VecDeque<usize>,
    refused_count: usize,
    group: Vec<Member>,
    /// Those whose replies wait for the log. A turn that is due to one is put off until then.
    held: Vec<usize>,
    /// The tokens of events that came for a connection while it could not have a turn.
    missed: Vec<(usize, Option<Event>)>,
    timers: BTreeSet<(Instant, usize)>,
    buffers: Buffers,
    trimmer: Trimmer,
    has_housekeeping: bool,
    /// A signal to stop that is waiting for a script.
    signal: Option<fn(&Config) -> Stop>,
    is_stopping: bool,
}

struct Member(Box<Connection>);

impl Member {
    #[inline]
    fn is_exclusive(&self) -> bool {
        self.0.session.status() == Status::Exclusive
    }
}

impl AsMut<levee_engine::Session> for Member {
    #[inline]
    fn as_mut(&mut self) -> &mut levee_engine::Session {
        &mut self.0.session
    }
}

impl<'a> EventLoop<'a> {
    fn new(poll: Poll, mailbox: &'a Mailbox) -> Self {
        Self {
            poll,
            mailbox,
            events: Events::with_capacity(1024),
            connections: Slab::new(),
            queue: VecDeque::new(),
            handshakes: VecDeque::new(),
            refused_count: 0,
            group: Vec::new(),
            held: Vec::new(),
            missed: Vec::new(),
            timers: BTreeSet::new(),
            buffers: Buffers::default(),
            trimmer: Trimmer::for_this_thread(),
            has_housekeeping: false,
            signal: None,
            is_stopping: false,
        }
    }

    /// How long there will be nothing to do, if no event comes.
    fn timeout(&self) -> Option<Duration> {
        let has_turns = !(self.queue.is_empty() && self.handshakes.is_empty());
        if self.has_housekeeping || has_turns || !self.missed.is_empty() {
            return Some(Duration::ZERO);
        }
        self.timers.first().map(|(at, _)| at.saturating_duration_since(Instant::now()))
    }

    /// Waits for events, and queues the connections that have something to do.
    fn wait(&mut self, worker: &mut Worker, timeout: Option<Duration>) {
        let mut events = mem::replace(&mut self.events, Events::with_capacity(0));
        if let Err(error) = self.poll.poll(&mut events, timeout) {
            assert_eq!(error.kind(), io::ErrorKind::Interrupted, "cannot wait for events: {error}");
        }
        for (token, event) in mem::take(&mut self.missed) {
            self.alert(token, event.as_ref());
        }
        let mut has_mail = false;
        for event in &events {
            match event.token() {
                MAIL => has_mail = true,
                Token(token) => self.alert(token, Some(event)),
            }
        }
        // Subscribers then come after the publishers, and one write carries all their messages.
        if has_mail {
            self.read_mail(worker);
        }
        self.events = events;
        while let Some(&(at, token)) = self.timers.first()
            && at <= Instant::now()
        {
            self.timers.pop_first();
            self.enqueue(token);
        }
    }

    /// A token may have outlived its connection, and then costs its successor an idle turn.
    #[inline]
    fn alert(&mut self, token: usize, event: Option<&Event>) {
        match self.connections.get_mut(token) {
            Some(Some(connection)) => {
                event.into_iter().for_each(|event| connection.note(event));
                if !mem::replace(&mut connection.is_queued, true) {
                    let is_costly = connection.is_handshaking();
                    if is_costly { &mut self.handshakes } else { &mut self.queue }.push_back(token);
                }
            }
            Some(None) => self.missed.push((token, event.cloned())),
            None => {}
        }
    }

    fn enqueue(&mut self, token: usize) {
        self.alert(token, None);
    }

    /// Puts the next handshake at the front of the queue, if there is one.
    fn promote_handshake(&mut self) -> bool {
        self.handshakes.pop_front().map(|token| self.queue.push_front(token)).is_some()
    }

    /// Fills the group from the queue, using up `turns`, and says whether it has any members.
    fn read_group(&mut self, worker: &Worker, turns: &mut usize) -> bool {
        let mut group_bytes = 0;
        while *turns > 0
            && self.group.len() < GROUP_CONNECTIONS
            && group_bytes < GROUP_BYTES
            && let Some(token) = self.queue.pop_front()
        {
            *turns -= 1;
            let place = self.connections.get_mut(token);
            let Some(mut connection) =
                place.and_then(|place| place.take_if(|it| !worker.is_holding(&it.session)))
            else {
                continue;
            };
            connection.is_queued = false;
            if let Some(at) = connection.wake_at.take() {
                self.timers.remove(&(at, token));
            }
            self.buffers.lend(&mut connection.session);
            connection.read(worker, &mut self.buffers.scratch);
            group_bytes += connection.session.input.pending_bytes();
            self.group.push(Member(connection));
        }
        !self.group.is_empty()
    }

    /// Writes to each member of the group, and puts it back in its place.
    fn finish_group(&mut self, worker: &mut Worker) {
        let mut group = mem::take(&mut self.group);
        for Member(mut connection) in group.drain(..) {
            let is_held = worker.must_hold(&mut connection.session);
            if connection.session.status() != Status::Aborted {
                if !is_held {
                    connection.write(worker, self.poll.registry(), &mut self.buffers.scratch);
                }
                self.buffers.reclaim(&mut connection.session);
                worker.account(&mut connection.session);
            }
            if is_held {
                let token = connection.token;
                self.connections[token] = Some(connection);
                self.held.push(token);
                continue;
            }
            let (token, next) = (connection.token, connection.next(worker));
            if let Next::Timer(delay) = next {
                // A wait too long to represent is never over.
                connection.wake_at = Instant::now().checked_add(delay);
                self.timers.extend(connection.wake_at.map(|at| (at, token)));
            }
            self.connections[token] = Some(connection);
            match next {
                Next::Event | Next::Timer(_) => {}
                Next::Turn => self.enqueue(token),
                Next::Close => self.close(worker, token),
            }
        }
        self.group = group;
        self.has_housekeeping |= worker.is_behind();
        self.trimmer.after_turn(worker.config().maxmemory);
    }

    /// Sends the replies that need wait for the log no longer.
    fn release_held(&mut self, worker: &mut Worker) {
        self.held.retain(|&token| {
            let place = &mut self.connections[token];
            let Some(mut free) = place.take_if(|it| !worker.must_hold(&mut it.session)) else {
                return true;
            };
            if mem::take(&mut free.is_queued) {
                self.missed.push((token, None));
            }
            self.group.push(Member(free));
            false
        });
        self.finish_group(worker);
    }

    fn housekeep(&mut self, worker: &mut Worker, deadline: Instant) {
        while self.has_housekeeping && Instant::now() < deadline {
            let before = self.trimmer.freed_bytes();
            self.has_housekeeping = worker.housekeep();
            self.trimmer.after_housekeeping(before);
        }
    }

    fn read_mail(&mut self, worker: &mut Worker) {
        for letter in self.mailbox.collect() {
            match letter {
                Letter::Accepted(accepted) => self.open(worker, accepted),
                Letter::Wake(token) => self.enqueue(token),
                Letter::Tick => self.tick(worker),
                Letter::Rouse => {
                    self.has_housekeeping |= worker.has_capturing_to_do();
                    self.release_held(worker);
                }
                Letter::Errands => {
                    worker.run_errands();
                    self.has_housekeeping |= worker.is_behind();
                }
                Letter::Signal(how) => {
                    self.signal = Some(how).filter(|&how| !worker.stop_for_signal(how))
                }
                Letter::Stop => self.is_stopping = true,
            }
        }
    }

    fn tick(&mut self, worker: &mut Worker) {
        worker.tick();
        worker.run_errands();
        self.signal.take_if(|&mut how| worker.stop_for_signal(how));
        self.release_held(worker);
        self.trimmer.tick();
        self.has_housekeeping = true;
        if worker.has_timeouts() {
            let connections = self.connections.iter().filter_map(|(_, it)| it.as_deref());
            let timed_out = connections
                .filter(|it| !it.is_queued && !worker.is_holding(&it.session))
                .filter(|it| worker.has_timed_out(&it.session));
            let tokens: Vec<usize> = timed_out.map(|connection| connection.token).collect();
            tokens.into_iter().for_each(|token| self.close(worker, token));
        }
    }

    fn open(&mut self, worker: &mut Worker, Accepted { socket, peer, offer }: Accepted) {
        let (token, door) = (self.connections.vacant_key(), peer.door);
        let tls_peer = offer.as_ref().map(|_| peer.clone());
        let (session, is_refused) = match (worker.open(peer, token), tls_peer) {
            (Ok(session), _) => (session, false),
            (Err(refusal), Some(peer)) if self.refused_count < MAX_REFUSED => {
                (worker.open_refused(peer, token, refusal), true)
            }
            (Err(refusal), tls_peer) => {
                self.mailbox.connections.fetch_sub(1, Ordering::Relaxed);
                if tls_peer.is_none() {
                    turn_away(socket, door, refusal);
                }
                return;
            }
        };
        let tls = offer.map(Channel::new);
        let mut connection = Connection::new(socket, tls, session, token, self.poll.registry());
        connection.is_refused = is_refused;
        self.refused_count += usize::from(is_refused);
        if let Some(idle) =
            worker.config().tcp_keepalive.filter(|_| matches!(door, Door::Tcp | Door::Memcached))
        {
            connection.keep_alive(idle);
        }
        self.connections.insert(Some(Box::new(connection)));
        self.enqueue(token);
    }

    fn close(&mut self, worker: &mut Worker, token: usize) {
        let mut connection = self.connections.remove(token).expect("it is not in the group");
        connection.say_goodbye();
        self.refused_count -= usize::from(connection.is_refused);
        self.mailbox.connections.fetch_sub(1, Ordering::Relaxed);
        worker.close(connection.session);
    }
}
