//! One thread's connections, and the order in which it does things.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use std::{io, mem};

use levee_engine::{Peer, Status, Worker};
use mio::{Events, Poll};
use slab::Slab;
use socket2::Socket;

use crate::buffers::Buffers;
use crate::connection::{Connection, Next, turn_away};
use crate::heap::Trimmer;
use crate::mailbox::{Letter, MAIL, Mailbox};

/// Connections are read until there are this many, or this much input, and then served together.
/// Writes that follow each other closely find their clients awake, and waking one is costly.
const GROUP_CONNECTIONS: usize = 64;
const GROUP_BYTES: usize = 128 * 1024;

/// While there is housekeeping to do, it gets this much after each turn, or a quarter as long as
/// the turn took if that is more. Otherwise a busy loop could make work faster than it clears it.
const MIN_HOUSEKEEPING: Duration = Duration::from_micros(200);
const MAX_HOUSEKEEPING: Duration = Duration::from_millis(2);

pub(crate) struct EventLoop<'a> {
    poll: Poll,
    mailbox: &'a Mailbox,
    worker: Worker<'a>,
    /// By token. A connection is out of its place while it is in the group.
    connections: Slab<Option<Box<Connection>>>,
    queue: VecDeque<usize>,
    group: Vec<Member>,
    timers: BTreeSet<(Instant, usize)>,
    buffers: Buffers,
    trimmer: Trimmer,
    has_housekeeping: bool,
    is_stopping: bool,
}

struct Member(Box<Connection>);

impl AsMut<levee_engine::Session> for Member {
    #[inline]
    fn as_mut(&mut self) -> &mut levee_engine::Session {
        &mut self.0.session
    }
}

impl<'a> EventLoop<'a> {
    pub(crate) fn new(poll: Poll, mailbox: &'a Mailbox, worker: Worker<'a>) -> Self {
        Self {
            poll,
            mailbox,
            worker,
            connections: Slab::new(),
            queue: VecDeque::new(),
            group: Vec::new(),
            timers: BTreeSet::new(),
            buffers: Buffers::default(),
            trimmer: Trimmer::for_this_thread(),
            has_housekeeping: false,
            is_stopping: false,
        }
    }

    pub(crate) fn run(mut self) {
        let mut events = Events::with_capacity(1024);
        while !self.is_stopping {
            self.wait(&mut events);
            let started = self.has_housekeeping.then(Instant::now);
            self.take_turns();
            if let Some(started) = started {
                self.housekeep(started.elapsed() / 4);
            }
            if let Some(bytes) = self.trimmer.take_waste_bytes() {
                self.worker.report_heap_waste(bytes);
            }
        }
    }

    /// Waits until there is something to do, and queues the connections that it concerns.
    fn wait(&mut self, events: &mut Events) {
        let timeout = match self.timers.first() {
            _ if self.has_housekeeping || !self.queue.is_empty() => Some(Duration::ZERO),
            first => first.map(|(at, _)| at.saturating_duration_since(Instant::now())),
        };
        if let Err(error) = self.poll.poll(events, timeout) {
            assert_eq!(error.kind(), io::ErrorKind::Interrupted, "cannot wait for events: {error}");
        }
        for event in &*events {
            if event.token() == MAIL {
                self.read_mail();
            } else if let Some(connection) = self.enqueue(event.token().0) {
                connection.note(event);
            }
        }
        while let Some(&(at, token)) = self.timers.first()
            && at <= Instant::now()
        {
            self.timers.pop_first();
            self.enqueue(token);
        }
    }

    /// A token may have outlived its connection, and then costs its successor an idle turn.
    #[inline]
    fn enqueue(&mut self, token: usize) -> Option<&mut Connection> {
        let connection = self.connections.get_mut(token)?.as_deref_mut()?;
        if !mem::replace(&mut connection.is_queued, true) {
            self.queue.push_back(token);
        }
        Some(connection)
    }

    /// Gives one turn to each connection that is now in the queue.
    fn take_turns(&mut self) {
        let mut group_bytes = 0;
        for _ in 0..self.queue.len() {
            let token = self.queue.pop_front().expect("only this loop takes from the queue");
            let Some(mut connection) = self.connections.get_mut(token).and_then(Option::take)
            else {
                continue;
            };
            connection.is_queued = false;
            if let Some(at) = connection.wake_at.take() {
                self.timers.remove(&(at, token));
            }
            self.buffers.lend(&mut connection.session);
            connection.read(&self.worker);
            group_bytes += connection.session.input.pending_bytes();
            self.group.push(Member(connection));
            if self.group.len() == GROUP_CONNECTIONS || group_bytes >= GROUP_BYTES {
                self.serve_group();
                group_bytes = 0;
            }
        }
        if !self.group.is_empty() {
            self.serve_group();
        }
    }

    fn serve_group(&mut self) {
        let mut group = mem::take(&mut self.group);
        self.worker.serve(&mut group);
        for Member(mut connection) in group.drain(..) {
            if connection.session.status() != Status::Aborted {
                connection.write(&self.worker, self.poll.registry());
                self.buffers.reclaim(&mut connection.session);
                self.worker.account(&mut connection.session);
            }
            let (token, next) = (connection.token, connection.next(&self.worker));
            if let Next::Timer(delay) = next {
                // A wait too long to represent is never over.
                connection.wake_at = Instant::now().checked_add(delay);
                self.timers.extend(connection.wake_at.map(|at| (at, token)));
            }
            self.connections[token] = Some(connection);
            match next {
                Next::Event | Next::Timer(_) => {}
                Next::Turn => _ = self.enqueue(token),
                Next::Close => self.close(token),
            }
        }
        self.group = group;
        self.has_housekeeping |= self.worker.is_behind();
        self.trimmer.after_turn(self.worker.config().maxmemory);
    }

    fn housekeep(&mut self, share: Duration) {
        let deadline = Instant::now() + share.clamp(MIN_HOUSEKEEPING, MAX_HOUSEKEEPING);
        while self.has_housekeeping && Instant::now() < deadline {
            let before = self.trimmer.freed_bytes();
            self.has_housekeeping = self.worker.housekeep();
            self.trimmer.after_housekeeping(before);
        }
    }

    fn read_mail(&mut self) {
        for letter in self.mailbox.collect() {
            match letter {
                Letter::Accepted(socket, peer) => self.open(socket, peer),
                Letter::Wake(token) => _ = self.enqueue(token),
                Letter::Tick => self.tick(),
                Letter::Stop => self.is_stopping = true,
            }
        }
    }

    fn tick(&mut self) {
        self.worker.tick();
        self.trimmer.tick();
        self.has_housekeeping = true;
        if self.worker.has_timeouts() {
            let connections = self.connections.iter().filter_map(|(_, it)| it.as_deref());
            let timed_out =
                connections.filter(|it| !it.is_queued && self.worker.has_timed_out(&it.session));
            let tokens: Vec<usize> = timed_out.map(|connection| connection.token).collect();
            tokens.into_iter().for_each(|token| self.close(token));
        }
    }

    fn open(&mut self, socket: Socket, peer: Peer) {
        let (token, is_tcp) = (self.connections.vacant_key(), !peer.is_unix);
        match self.worker.open(peer, token) {
            Ok(session) => {
                let connection = Connection::new(socket, session, token, self.poll.registry());
                if let Some(idle) = self.worker.config().tcp_keepalive.filter(|_| is_tcp) {
                    connection.keep_alive(idle);
                }
                self.connections.insert(Some(Box::new(connection)));
                self.enqueue(token);
            }
            Err(refusal) => {
                self.mailbox.connections.fetch_sub(1, Ordering::Relaxed);
                turn_away(socket, refusal);
            }
        }
    }

    fn close(&mut self, token: usize) {
        let connection = self.connections.remove(token).expect("it is not in the group");
        self.mailbox.connections.fetch_sub(1, Ordering::Relaxed);
        self.worker.close(connection.session);
    }
}
