//! A server that does no work, to show what the kernel alone costs.
//!
//! It parses nothing: every request has the same length and gets the same reply, so the bytes
//! received say how many bytes are owed. A ready connection costs one read and one write.

use std::convert::Infallible;
use std::io::Write;
use std::net::SocketAddr;
use std::num::NonZeroUsize;

use anyhow::Result;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};

use crate::request::{push_bulk, value};
use crate::socket::{READ_BYTES, drain, ready, register, wait};

const LISTENER: Token = Token(usize::MAX);

#[derive(clap::Args)]
pub struct Echo {
    address: SocketAddr,
    request_bytes: NonZeroUsize,
    /// Reply with a value of this size, rather than with OK.
    value_bytes: Option<usize>,
}

impl Echo {
    pub fn serve(&self) -> Result<Infallible> {
        let script = Script::new(self.request_bytes, self.value_bytes);
        let mut poll = Poll::new()?;
        let mut listener = TcpListener::bind(self.address)?;
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;

        let mut connections: Vec<Option<Connection>> = Vec::new();
        let mut events = Events::with_capacity(1024);
        let mut buffer = vec![0; READ_BYTES];
        loop {
            wait(&mut poll, &mut events, None)?;
            for event in &events {
                if event.token() == LISTENER {
                    while let Some((mut stream, _)) = ready(listener.accept())? {
                        stream.set_nodelay(true)?;
                        register(&poll, &mut stream, connections.len())?;
                        connections.push(Some(Connection { stream, received: 0, sent: 0 }));
                    }
                } else {
                    connections[event.token().0].take_if(|connection| {
                        event.is_read_closed() || connection.answer(&script, &mut buffer).is_err()
                    });
                }
            }
        }
    }
}

struct Script {
    request_bytes: NonZeroUsize,
    reply_bytes: usize,
    /// The reply, repeated often enough to answer a whole pipeline from one slice.
    replies: Vec<u8>,
}

impl Script {
    fn new(request_bytes: NonZeroUsize, value_bytes: Option<usize>) -> Self {
        let mut reply = Vec::new();
        match value_bytes {
            Some(bytes) => push_bulk(&mut reply, &value(bytes)),
            None => reply.extend(b"+OK\r\n"),
        }
        let replies = reply.repeat(READ_BYTES.div_ceil(reply.len()));
        Self { request_bytes, reply_bytes: reply.len(), replies }
    }

    /// What to send next on a connection that has carried these many bytes each way.
    fn due(&self, received: usize, sent: usize) -> &[u8] {
        let owed = received / self.request_bytes * self.reply_bytes - sent;
        let rest = &self.replies[sent % self.reply_bytes..];
        &rest[..owed.min(rest.len())]
    }
}

struct Connection {
    stream: TcpStream,
    received: usize,
    sent: usize,
}

impl Connection {
    fn answer(&mut self, script: &Script, buffer: &mut [u8]) -> Result<()> {
        drain(&mut self.stream, buffer, |bytes| {
            self.received += bytes.len();
            Ok(())
        })?;
        while let due @ [_, ..] = script.due(self.received, self.sent)
            && let Some(written) = ready(self.stream.write(due))?
        {
            self.sent += written;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn owes_one_reply_for_each_whole_request() {
        let script = Script::new(NonZeroUsize::new(10).unwrap(), None);
        assert_eq!(script.due(9, 0), b"");
        assert_eq!(script.due(29, 0), b"+OK\r\n+OK\r\n");
        assert_eq!(script.due(29, 7), b"K\r\n");
        assert_eq!(script.due(29, 10), b"");
    }
}
