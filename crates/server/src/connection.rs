//! One client's socket.
//!
//! Without pipelining the kernel takes nearly all the time, so a turn makes one read and one
//! write and no other system call. Events are edge-triggered: a short read or write is taken to
//! mean that the socket has no more to give or to take, until the next event says otherwise.

use std::io::{self, IoSlice};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use levee_engine::{Counter, Door, Refusal, Session, Status, Worker};
use mio::event::Event;
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};
use socket2::{Socket, TcpKeepalive};

use crate::tls::{Channel, Scratch};

/// A client whose commands cannot run is still read from, since it may be waiting to finish
/// sending before it reads. Once this much is held for it, that is done only at the rate below.
const THROTTLE_AT_BYTES: usize = 32 * 1024 * 1024;
const THROTTLED_BYTES_PER_SECOND: u32 = 16 * 1024 * 1024;

const RETRY_DELAY: Duration = Duration::from_millis(5);

const DISK_DELAY: Duration = Duration::from_millis(1);

const MAX_PIECES_PER_WRITE: usize = 128;

pub(crate) struct Connection {
    pub(crate) session: Session,
    pub(crate) token: usize,
    /// Whether it is in the loop's list of those to be given a turn.
    pub(crate) is_queued: bool,
    /// When its timer is set for.
    pub(crate) wake_at: Option<Instant>,
    /// Whether it is here only to be told why it is not wanted.
    pub(crate) is_refused: bool,
    socket: Socket,
    tls: Option<Box<Channel>>,
    inflow: Inflow,
    /// The client has stopped sending, though what it sent may not all have been read.
    hung_up: bool,
    /// The socket took less than it was offered.
    is_full: bool,
    hears_of_room: bool,
    is_broken: bool,
    throttled_until: Option<Instant>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Inflow {
    MayHaveMore,
    Drained,
    Ended,
}

/// What came of one read or one write.
pub(crate) struct Transfer {
    /// Of requests or replies, and so without what TLS adds.
    pub(crate) bytes: usize,
    /// The socket gave or took less than it could have.
    pub(crate) is_short: bool,
    /// The client will send no more.
    pub(crate) is_last: bool,
}

/// What a connection needs after its turn.
pub(crate) enum Next {
    Event,
    Turn,
    /// Another turn after this long, unless an event comes first.
    Timer(Duration),
    Close,
}

/// Tells a client why it is not wanted, and closes its socket.
pub(crate) fn turn_away(socket: Socket, door: Door, refusal: Refusal) {
    let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
    let line = match (door, refusal) {
        (Door::Memcached, Refusal::TooManyClients) => "ERROR Too many open connections\r\n".into(),
        (Door::Memcached, _) => format!("SERVER_ERROR {refusal}\r\n"),
        _ => format!("-{refusal}\r\n"),
    };
    _ = rustix::net::send(&socket, line.as_bytes(), flags);
}

/// How much has arrived and has not been read.
pub(crate) fn waiting_bytes(socket: &Socket) -> usize {
    rustix::io::ioctl_fionread(socket).unwrap_or(0) as usize
}

impl Connection {
    pub(crate) fn new(
        socket: Socket,
        tls: Option<Box<Channel>>,
        session: Session,
        token: usize,
        registry: &Registry,
    ) -> Self {
        let source = &mut SourceFd(&socket.as_raw_fd());
        let is_broken = registry.register(source, Token(token), Interest::READABLE).is_err();
        Self {
            session,
            token,
            is_queued: false,
            wake_at: None,
            is_refused: false,
            socket,
            tls,
            inflow: Inflow::MayHaveMore,
            hung_up: false,
            is_full: false,
            hears_of_room: false,
            is_broken,
            throttled_until: None,
        }
    }

    /// Has the kernel close the connection if the peer vanishes, within about twice `idle`.
    pub(crate) fn keep_alive(&self, idle: Duration) {
        let interval = (idle / 3).max(Duration::from_secs(1));
        let probes = TcpKeepalive::new().with_time(idle).with_interval(interval).with_retries(3);
        _ = self.socket.set_tcp_keepalive(&probes);
    }

    #[inline]
    pub(crate) fn note(&mut self, event: &Event) {
        self.hung_up |= event.is_read_closed() || event.is_error();
        if self.inflow == Inflow::Drained && (event.is_readable() || self.hung_up) {
            self.inflow = Inflow::MayHaveMore;
        }
        self.is_full &= !(event.is_writable() || event.is_write_closed());
    }

    #[inline]
    pub(crate) fn is_handshaking(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.is_handshaking())
    }

    /// Reads once, if there is anything to read and reason to.
    #[inline]
    pub(crate) fn read(&mut self, worker: &Worker, scratch: &mut Scratch) {
        self.throttled_until.take_if(|until| *until <= Instant::now());
        let status = self.session.status();
        if self.inflow != Inflow::MayHaveMore
            || matches!(status, Status::Ready | Status::Exclusive)
            || self.throttled_until.is_some()
        {
            return;
        }
        let result = match &mut self.tls {
            Some(tls) => tls.read(&self.socket, &mut self.session, scratch),
            None => read_plain(&self.socket, &mut self.session),
        };
        match result {
            Ok(Transfer { bytes: count, is_short, is_last }) => {
                if is_last {
                    (self.inflow, self.hung_up) = (Inflow::Ended, true);
                } else if is_short && !self.hung_up {
                    self.inflow = Inflow::Drained;
                }
                if status != Status::Idle && self.session.buffer_bytes() > THROTTLE_AT_BYTES {
                    let delay = Duration::from_secs(count as u64) / THROTTLED_BYTES_PER_SECOND;
                    self.throttled_until = Some(Instant::now() + delay);
                }
                worker.count(Counter::Reads, usize::from(count > 0));
                worker.count(Counter::InputBytes, count);
            }
            Err(Errno::AGAIN) => self.inflow = Inflow::Drained,
            Err(Errno::INTR) => {}
            Err(_) => self.is_broken = true,
        }
    }

    /// Writes once, if there is anything to write and room for it.
    #[inline]
    pub(crate) fn write(&mut self, worker: &Worker, registry: &Registry, scratch: &mut Scratch) {
        if !self.has_output() || self.is_full || self.is_broken {
            return;
        }
        let result = match &mut self.tls {
            Some(tls) => tls.write(&self.socket, &mut self.session, scratch),
            None => write_plain(&self.socket, &mut self.session),
        };
        match result {
            Ok(Transfer { bytes: count, is_short, .. }) => {
                self.is_full = is_short;
                worker.count(Counter::Writes, 1);
                worker.count(Counter::OutputBytes, count);
            }
            Err(Errno::AGAIN) => self.is_full = true,
            Err(Errno::INTR) => {}
            Err(_) => self.is_broken = true,
        }
        if self.is_full && !self.hears_of_room {
            self.is_broken = self.listen_for_room(registry).is_err();
        }
    }

    #[inline]
    pub(crate) fn next(&self, worker: &Worker) -> Next {
        let (status, is_sent) = (self.session.status(), !self.has_output());
        let can_read = self.inflow == Inflow::MayHaveMore;
        match status {
            _ if self.is_broken => Next::Close,
            Status::Aborted => Next::Close,
            _ if self.is_handshaking() => self.next_in_handshake(),
            Status::Finished if is_sent => Next::Close,
            Status::Idle if is_sent && self.inflow == Inflow::Ended => Next::Close,
            // Nobody is there to receive what it is waiting for.
            Status::Blocked | Status::Parked if self.hung_up && is_sent => Next::Close,
            Status::Ready | Status::Exclusive => Next::Turn,
            Status::Slowed if !self.is_full => Next::Turn,
            _ if !is_sent && !self.is_full => Next::Turn,
            _ if can_read && self.throttled_until.is_none() => Next::Turn,
            Status::Throttled => Next::Timer(DISK_DELAY),
            Status::Parked => Next::Timer(RETRY_DELAY),
            _ if can_read => Next::Timer(RETRY_DELAY),
            Status::Blocked | Status::Loading => {
                worker.time_left(&self.session).map_or(Next::Event, Next::Timer)
            }
            Status::Idle | Status::Slowed | Status::Finished => Next::Event,
        }
    }

    #[cold]
    fn next_in_handshake(&self) -> Next {
        let time_left = self.tls.as_ref().and_then(|tls| tls.handshake_time_left());
        match (time_left.unwrap_or_default(), self.inflow) {
            (Duration::ZERO, _) | (_, Inflow::Ended) => Next::Close,
            (_, Inflow::MayHaveMore) => Next::Turn,
            (time_left, Inflow::Drained) => Next::Timer(time_left),
        }
    }

    /// Tells a TLS client that the connection ends on purpose.
    pub(crate) fn say_goodbye(&mut self) {
        if let Some(tls) = self.tls.as_mut().filter(|_| !self.is_broken) {
            tls.close(&self.socket);
        }
    }

    #[inline]
    fn has_output(&self) -> bool {
        match &self.tls {
            Some(tls) => tls.has_output(&self.session),
            None => self.session.output.unsent_bytes() > 0,
        }
    }

    /// Most connections never fill their socket, and are spared the events that say it has room.
    #[cold]
    fn listen_for_room(&mut self, registry: &Registry) -> io::Result<()> {
        self.hears_of_room = true;
        let both = Interest::READABLE | Interest::WRITABLE;
        registry.reregister(&mut SourceFd(&self.socket.as_raw_fd()), Token(self.token), both)
    }
}

#[inline]
fn read_plain(socket: &Socket, session: &mut Session) -> Result<Transfer, Errno> {
    let buffer = session.input.buffer_to_fill(|| waiting_bytes(socket));
    let (bytes, _) = rustix::net::recv(socket, spare_capacity(buffer), RecvFlags::empty())?;
    Ok(Transfer { bytes, is_short: buffer.len() < buffer.capacity(), is_last: bytes == 0 })
}

#[inline]
fn write_plain(socket: &Socket, session: &mut Session) -> Result<Transfer, Errno> {
    let output = &mut session.output;
    let (offered, bytes) = match output.contiguous() {
        Some(all) => (all.len(), rustix::net::send(socket, all, SendFlags::NOSIGNAL)?),
        None => {
            let pieces: Vec<IoSlice> = output.pieces().take(MAX_PIECES_PER_WRITE).collect();
            (pieces.iter().map(|piece| piece.len()).sum(), rustix::io::writev(socket, &pieces)?)
        }
    };
    output.advance(bytes);
    Ok(Transfer { bytes, is_short: bytes < offered, is_last: false })
}
