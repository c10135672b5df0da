//! The bytes that a connection has received and not yet acted on.

use std::mem;

use bytes::Bytes;

use crate::args::{ArgsTable, Frame};
use crate::memcached::{self, Broken};
use crate::request::{Limits, Opening, Parser, ProtocolError};

/// The least room that a read is offered, unless less is known to be wanted.
const MIN_READ_BYTES: usize = 16 * 1024;

/// Growing a buffer may copy it, so one for a long argument grows by up to this factor at a time.
/// The room takes no memory until it is filled.
const MAX_GROWTH: usize = 16;

/// Room after a long argument for the options that may follow it.
const TRAILER_BYTES: usize = 128;

/// One connection's input.
#[derive(Debug, Default)]
pub struct Input {
    buffer: Vec<u8>,
    /// How much of `buffer` has been acted on.
    consumed: usize,
    /// How much of `buffer` has been parsed.
    parsed: usize,
    parser: Parser,
    /// It takes the place of the other, on a connection that has one.
    memcached: Option<Box<memcached::Parser>>,
}

/// An input buffer whose arguments can be kept without a copy.
#[derive(Debug)]
pub struct SharedInput {
    pub bytes: Bytes,
    /// The size of the allocation, all of which a kept argument holds on to.
    pub capacity: usize,
}

impl Input {
    pub fn for_memcached() -> Self {
        Self { memcached: Some(Box::default()), ..Self::default() }
    }

    #[inline]
    pub fn is_memcached(&self) -> bool {
        self.memcached.is_some()
    }

    /// The bytes that frames refer to.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer
    }

    /// Those that have not been acted on.
    pub fn pending(&self) -> &[u8] {
        &self.buffer[self.consumed..]
    }

    #[inline]
    pub fn pending_bytes(&self) -> usize {
        self.buffer.len() - self.consumed
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.buffer.capacity()
    }

    /// Whether the buffer is far larger than what it holds, or is known to be about to.
    #[inline]
    pub fn is_oversized(&self) -> bool {
        let coming = self.declared_bytes().min(self.pending_bytes() * MAX_GROWTH);
        self.pending_bytes().max(coming) < self.capacity() / 4
    }

    /// Parses the request after the last one parsed, if it has all arrived.
    #[inline(always)]
    pub fn parse_next(
        &mut self,
        limits: Limits,
        table: &mut ArgsTable,
    ) -> Result<Option<Frame>, ProtocolError> {
        let frame = self.parser.parse(&self.buffer, self.parsed, limits, table)?;
        Ok(frame.inspect(|frame| self.parsed = frame.bytes.end()))
    }

    /// The same, but only if it has the `opening` of the one just parsed.
    #[inline(always)]
    pub fn parse_repeat(&mut self, opening: &Opening, table: &mut ArgsTable) -> Option<Frame> {
        opening
            .parse(&self.buffer, self.parsed, table)
            .inspect(|frame| self.parsed = frame.bytes.end())
    }

    /// [`parse_next`](Self::parse_next), for memcached. Nothing follows a request whose value is to be
    /// passed over, until it has been acted on.
    #[inline]
    pub fn parse_memcached(
        &mut self,
        max_item_bytes: usize,
        table: &mut ArgsTable,
    ) -> Result<Option<memcached::Request>, Broken> {
        let parser = self.memcached.as_mut().ok_or(Broken)?;
        if parser.is_passing_over() && self.parsed == self.consumed {
            self.parsed += parser.pass_over(self.buffer.len() - self.parsed);
            self.consumed = self.parsed;
        }
        let request = parser.parse(&self.buffer, self.parsed, max_item_bytes, table)?;
        Ok(request.inspect(|request| self.parsed = request.frame.bytes.end()))
    }

    #[inline]
    fn declared_bytes(&self) -> usize {
        self.memcached.as_ref().map_or(self.parser.declared_bytes(), |it| it.declared_bytes())
    }

    #[inline]
    pub fn is_all_parsed(&self) -> bool {
        self.parsed == self.buffer.len()
    }

    /// Records that `frame` has been acted on.
    #[inline]
    pub fn consume(&mut self, frame: Frame) {
        // A frame that kept its buffer is no longer here.
        self.consumed = frame.bytes.end().min(self.parsed);
    }

    /// Forgets the requests that were parsed but not acted on, so that they are parsed again.
    #[inline]
    pub fn rewind(&mut self) {
        if self.parsed > self.consumed {
            (self.parsed, self.parser) = (self.consumed, Parser::default());
            self.memcached.iter_mut().for_each(|parser| parser.rewind());
        }
    }

    /// Lends the buffer to `run`, which acts on the last request parsed. If `run` keeps a part of
    /// it, the input moves to a new buffer, and that request counts as consumed.
    pub fn share<T>(&mut self, run: impl FnOnce(&SharedInput) -> T) -> T {
        let capacity = self.buffer.capacity();
        let shared = SharedInput { bytes: mem::take(&mut self.buffer).into(), capacity };
        let result = run(&shared);
        match shared.bytes.try_into_mut() {
            Ok(unshared) => self.buffer = unshared.into(),
            Err(kept) => {
                self.buffer = kept[self.parsed..].to_vec();
                (self.consumed, self.parsed) = (0, 0);
            }
        }
        result
    }

    /// The buffer, for a read to append to, with room to spare.
    ///
    /// A long request gets a buffer of its own size, so that its value can stay there. But the
    /// buffer grows only in step with what has arrived: `waiting` says how much more has.
    #[inline]
    pub fn buffer_to_fill(&mut self, waiting: impl FnOnce() -> usize) -> &mut Vec<u8> {
        if !self.buffer.is_empty() || self.buffer.capacity() < MIN_READ_BYTES {
            self.make_room(waiting);
        }
        &mut self.buffer
    }

    fn make_room(&mut self, waiting: impl FnOnce() -> usize) {
        // Moving the rest down only once it is the smaller part keeps the cost linear.
        let declared = self.declared_bytes();
        if self.consumed >= self.pending_bytes() || declared > self.capacity() - self.consumed {
            self.drop_consumed();
        }
        let (len, spare) = (self.buffer.len(), self.buffer.capacity() - self.buffer.len());
        let missing = (self.parsed + declared).saturating_sub(len);
        let is_one_value = self.is_memcached() || self.parser.is_one_long_argument();
        if missing > spare && declared > MIN_READ_BYTES && is_one_value {
            if spare < MIN_READ_BYTES {
                let earned = ((len + waiting()) * MAX_GROWTH).max(2 * MIN_READ_BYTES);
                self.buffer.reserve_exact((missing + TRAILER_BYTES).min(earned));
            }
        } else if spare < MIN_READ_BYTES && (missing > spare || missing == 0) {
            self.buffer.reserve(MIN_READ_BYTES);
        }
    }

    /// Moves what is pending to `buffer`, which must be empty, and returns the old one, emptied.
    pub fn replace_buffer(&mut self, mut buffer: Vec<u8>) -> Vec<u8> {
        buffer.extend_from_slice(&self.buffer[self.consumed..]);
        self.parsed -= mem::take(&mut self.consumed);
        self.buffer.clear();
        mem::replace(&mut self.buffer, buffer)
    }

    fn drop_consumed(&mut self) {
        self.buffer.drain(..self.consumed);
        self.parsed -= mem::take(&mut self.consumed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits { max_bulk_bytes: 1 << 29, authenticated: true };

    /// Feeds `stream` to an input as a socket would, with at most `step` bytes waiting at a time.
    /// Returns the first whole frame and how often the buffer grew.
    fn receive(input: &mut Input, mut stream: &[u8], step: usize) -> (Option<Frame>, usize) {
        let (mut table, mut growths) = (ArgsTable::default(), 0);
        while !stream.is_empty() {
            let (waiting, before) = (stream.len().min(step), input.capacity());
            let buffer = input.buffer_to_fill(|| waiting);
            let count = waiting.min(buffer.capacity() - buffer.len());
            assert!(count > 0);
            buffer.extend_from_slice(stream.split_off(..count).unwrap());
            growths += usize::from(input.capacity() != before);
            if let Some(frame) = input.parse_next(LIMITS, &mut table).unwrap() {
                return (Some(frame), growths);
            }
        }
        (None, growths)
    }

    fn array(lengths: &[usize]) -> Vec<u8> {
        let bulks = lengths.iter().map(|&len| format!("${len}\r\n{}\r\n", "x".repeat(len)));
        format!("*{}\r\n{}", lengths.len(), bulks.collect::<String>()).into_bytes()
    }

    #[test]
    fn a_declared_length_reserves_nothing() {
        let mut input = Input::default();
        let stream = [b"*1\r\n$500000000\r\n".as_slice(), &[b'x'; 100]].concat();
        assert_eq!(receive(&mut input, &stream, 10).0, None);
        assert!(input.capacity() <= 4 * MIN_READ_BYTES);
    }

    #[test]
    fn a_long_value_ends_in_a_buffer_of_its_own_size() {
        let (mut input, request) = (Input::default(), array(&[3, 16, 3_000_000, 2, 2]));
        let (frame, growths) = receive(&mut input, &request, 50_000);
        assert_eq!(frame.unwrap().bytes.len(), request.len());
        assert!(input.capacity() <= request.len() + TRAILER_BYTES && growths < 12, "{growths}");
    }

    #[test]
    fn many_long_arguments_do_not_each_grow_the_buffer() {
        let (frame, growths) = receive(&mut Input::default(), &array(&[40_000; 300]), 9000);
        assert!(frame.is_some() && growths < 20, "{growths}");
    }

    #[test]
    fn what_follows_a_kept_request_is_not_lost() {
        let (mut input, mut kept) = (Input::default(), Bytes::new());
        let frame = receive(&mut input, b"*1\r\n$4\r\nkept\r\nPING\r\n", 100).0.unwrap();
        input.share(|shared| kept = shared.bytes.slice(8..12));
        input.consume(frame);
        assert_eq!(input.pending_bytes(), 6);
        assert_eq!((&kept[..], input.bytes()), (&b"kept"[..], &b"PING\r\n"[..]));
    }
}
