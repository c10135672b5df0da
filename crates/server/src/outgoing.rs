//! Connections that this server makes to others.
//!
//! Invariant: one is kept only when all that was sent on it has been answered, and used again only
//! if the other end has neither closed it nor said anything since.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use levee_engine::{Destination, Link};
use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

/// Tools that move a keyspace call `MIGRATE` in a loop, to one target or a few.
const KEPT_FOR: Duration = Duration::from_secs(10);
const MAX_KEPT: usize = 8;

/// The connections that are not in use, oldest first.
#[derive(Default)]
pub(crate) struct Outgoing(Mutex<Vec<Kept>>);

struct Kept {
    destination: Destination,
    stream: TcpStream,
    since: Instant,
}

impl Outgoing {
    pub(crate) fn connect(
        &self,
        destination: Destination,
        timeout: Duration,
    ) -> io::Result<Box<dyn Link + '_>> {
        let kept = self.0.lock().extract_if(.., |kept| kept.destination == destination).next();
        let (stream, is_new) = match kept.map(|kept| kept.stream).filter(is_quiet) {
            Some(stream) => (stream, false),
            None => (open(&destination.host, destination.port, timeout)?, true),
        };
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        Ok(Box::new(Lent { owner: self, destination, stream: BufReader::new(stream), is_new }))
    }

    pub(crate) fn kept(&self) -> usize {
        self.0.lock().len()
    }

    pub(crate) fn close_unused(&self) {
        self.0.lock().retain(|kept| kept.since.elapsed() < KEPT_FOR);
    }
}

/// Tries each of the host's addresses in turn.
pub(crate) fn open(host: &str, port: u16, timeout: Duration) -> io::Result<TcpStream> {
    let mut result = Err(ErrorKind::NotFound.into());
    for address in (host, port).to_socket_addrs()? {
        result = result.or_else(|_| TcpStream::connect_timeout(&address, timeout));
    }
    result.and_then(|stream| stream.set_nodelay(true).map(|()| stream))
}

fn is_quiet(stream: &TcpStream) -> bool {
    recv(stream, &mut [0_u8], RecvFlags::PEEK | RecvFlags::DONTWAIT).err() == Some(Errno::AGAIN)
}

struct Lent<'a> {
    owner: &'a Outgoing,
    destination: Destination,
    stream: BufReader<TcpStream>,
    is_new: bool,
}

impl Link for Lent<'_> {
    fn is_new(&self) -> bool {
        self.is_new
    }

    fn send(&mut self, requests: &[u8]) -> io::Result<()> {
        self.stream.get_mut().write_all(requests)
    }

    fn replies(&mut self) -> &mut dyn BufRead {
        &mut self.stream
    }

    fn keep(self: Box<Self>) {
        let Self { owner, destination, stream, .. } = *self;
        if stream.buffer().is_empty() {
            let mut kept = owner.0.lock();
            if kept.len() == MAX_KEPT {
                kept.remove(0);
            }
            kept.push(Kept { destination, stream: stream.into_inner(), since: Instant::now() });
        }
    }
}
