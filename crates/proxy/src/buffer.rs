//! Bytes on their way from a socket or to one.

use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::{io, mem};

use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};

use crate::KB;

/// The least room that a read is offered.
const READ_BYTES: usize = 32 * KB;

const PIECE_BYTES: usize = 256 * KB;

#[derive(Debug, Default)]
pub(crate) struct Buffer {
    bytes: Vec<u8>,
    /// How many of `bytes` are done with.
    start: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Received {
    /// There may be more.
    Plenty,
    /// Something, and the socket has no more bytes for now.
    Some,
    Nothing,
    End,
}

impl Buffer {
    #[inline]
    pub(crate) fn pending(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.bytes.len() - self.start
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    /// To append to.
    #[inline]
    pub(crate) fn tail(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    #[inline]
    pub(crate) fn consume(&mut self, count: usize) {
        self.start += count;
    }

    /// Drops what is done with, and gives back room beyond `kept_bytes` that is not needed.
    #[inline]
    pub(crate) fn tidy(&mut self, kept_bytes: usize) {
        // Moving the rest down only once it is the smaller part keeps the cost linear.
        if self.start > 0 && self.start >= self.len() {
            self.bytes.drain(..self.start);
            self.start = 0;
            if self.capacity() > kept_bytes.max(4 * self.len()) {
                self.bytes.shrink_to(kept_bytes);
            }
        }
    }

    pub(crate) fn receive(&mut self, socket: impl AsFd) -> io::Result<Received> {
        self.bytes.reserve(READ_BYTES);
        let room = self.bytes.capacity() - self.bytes.len();
        match recv(socket, spare_capacity(&mut self.bytes), RecvFlags::empty()) {
            Ok((0, _)) => Ok(Received::End),
            Ok((count, _)) if count < room => Ok(Received::Some),
            Ok(_) | Err(Errno::INTR) => Ok(Received::Plenty),
            Err(Errno::AGAIN) => Ok(Received::Nothing),
            Err(error) => Err(error.into()),
        }
    }

    /// Sends until nothing is left, or the socket is full.
    pub(crate) fn send(&mut self, socket: impl AsFd) -> io::Result<()> {
        while !self.is_empty() {
            match send(&socket, self.pending(), SendFlags::NOSIGNAL) {
                Ok(count) => self.consume(count),
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => break,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

/// Bytes to be sent, of which there may be many megabytes. They are kept in pieces, since one
/// buffer that grew and shrank by so much would be copied, and its pages faulted in, each time.
#[derive(Debug, Default)]
pub(crate) struct Outbox {
    earlier: VecDeque<Buffer>,
    earlier_bytes: usize,
    last: Buffer,
}

impl Outbox {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.earlier_bytes + self.last.len()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// To append to.
    #[inline]
    pub(crate) fn tail(&mut self) -> &mut Vec<u8> {
        if self.last.len() >= PIECE_BYTES {
            self.earlier_bytes += self.last.len();
            self.earlier.push_back(mem::take(&mut self.last));
        }
        self.last.tail()
    }

    /// Sends until nothing is left, or the socket is full.
    pub(crate) fn send(&mut self, socket: impl AsFd) -> io::Result<()> {
        while let Some(piece) = self.earlier.front_mut() {
            let before = piece.len();
            let result = piece.send(&socket);
            self.earlier_bytes -= before - piece.len();
            if !piece.is_empty() {
                return result;
            }
            self.earlier.pop_front();
        }
        self.last.send(socket)?;
        self.last.tidy(PIECE_BYTES);
        Ok(())
    }
}

/// What the poller has said of a socket, which it says only once.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Readiness {
    pub(crate) can_read: bool,
    pub(crate) is_full: bool,
    /// The peer will send no more, though some of what it sent may be unread.
    pub(crate) has_hung_up: bool,
}

impl Readiness {
    pub(crate) fn note(&mut self, event: &mio::event::Event) {
        self.has_hung_up |= event.is_read_closed() || event.is_error();
        self.can_read |= event.is_readable() || self.has_hung_up;
        self.is_full &= !(event.is_writable() || event.is_error());
    }

    pub(crate) fn after(&mut self, received: Received) {
        self.can_read = match received {
            Received::Plenty => true,
            // The end of the stream is still to be read, and no event will tell of it again.
            Received::Some => self.has_hung_up,
            Received::Nothing | Received::End => false,
        };
    }
}
