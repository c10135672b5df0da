//! Edge-triggered sockets, with no system call to spare.

use std::io::{self, ErrorKind, Read};
use std::time::Duration;

use anyhow::Result;
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

pub const READ_BYTES: usize = 256 << 10;

/// Registers for both directions once. Being writable raises an event only after a write blocked.
pub fn register(poll: &Poll, stream: &mut TcpStream, index: usize) -> io::Result<()> {
    poll.registry().register(stream, Token(index), Interest::READABLE | Interest::WRITABLE)
}

pub fn wait(poll: &mut Poll, events: &mut Events, timeout: Option<Duration>) -> io::Result<()> {
    loop {
        match poll.poll(events, timeout) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// Hands over everything that has arrived. No bytes mean that the other end has closed.
pub fn drain(
    stream: &mut TcpStream,
    buffer: &mut [u8],
    mut on_bytes: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    while let Some(read) = ready(stream.read(buffer))? {
        on_bytes(&buffer[..read])?;
        // A short read has emptied the socket, and more bytes will raise another event.
        if read < buffer.len() {
            break;
        }
    }
    Ok(())
}

/// `None` if the call would have blocked.
pub fn ready<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        result => result.map(Some),
    }
}
