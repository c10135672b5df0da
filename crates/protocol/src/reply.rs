//! Replies, encoded straight into the bytes that a connection has yet to send.

pub(crate) mod reading;
mod scripted;

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes};

use crate::memcached::Dialect;

/// The version of the protocol that a client has asked for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Resp {
    #[default]
    Two = 2,
    Three = 3,
}

/// One connection's unsent output.
///
/// Small values are copied in. Large ones are spliced in by reference, so that they are sent
/// from where they are stored.
#[derive(Debug)]
pub struct Reply {
    pub resp: Resp,
    pub dialect: Dialect,
    buffer: Vec<u8>,
    /// How much of `buffer` has been sent.
    sent: usize,
    splices: VecDeque<Splice>,
    spliced_bytes: usize,
    limit_bytes: usize,
    overflowed: bool,
}

#[derive(Debug)]
struct Splice {
    /// It goes before the byte of the buffer at this offset.
    offset: usize,
    bytes: Bytes,
}

/// A point in the output, good until some of the output is sent.
#[derive(Debug, Clone, Copy)]
pub struct Mark {
    buffer_len: usize,
    splices: usize,
}

/// Output that is encoded once, to be sent to any number of connections.
#[derive(Debug)]
pub struct Encoded(Bytes);

impl Encoded {
    /// Anything longer is sent from where it is.
    const MAX_COPIED_BYTES: usize = 4096;

    /// For output that is the same in either version.
    pub fn new(write: impl FnOnce(&mut Reply)) -> Self {
        Self::in_version(Resp::Two, write)
    }

    pub fn in_version(resp: Resp, write: impl FnOnce(&mut Reply)) -> Self {
        let mut reply = Reply { resp, ..Reply::default() };
        write(&mut reply);
        assert!(reply.splices.is_empty(), "only what is copied in can be encoded");
        Self(reply.buffer.into())
    }

    /// Bulk strings, one after another.
    pub fn of_bulks(items: &[&[u8]]) -> Self {
        Self::new(|out| {
            out.buffer.reserve_exact(items.iter().map(|item| item.len() + 16).sum());
            items.iter().for_each(|item| out.bulk(item));
        })
    }

    #[inline]
    pub fn len_bytes(&self) -> usize {
        self.0.len()
    }
}

impl Default for Reply {
    fn default() -> Self {
        Self {
            resp: Resp::Two,
            dialect: Dialect::Resp,
            buffer: Vec::new(),
            sent: 0,
            splices: VecDeque::new(),
            spliced_bytes: 0,
            limit_bytes: usize::MAX,
            overflowed: false,
        }
    }
}

/// Writing replies.
impl Reply {
    #[inline]
    pub fn ok(&mut self) {
        self.buffer.extend_from_slice(b"+OK\r\n");
    }

    #[inline]
    pub fn queued(&mut self) {
        self.buffer.extend_from_slice(b"+QUEUED\r\n");
    }

    pub fn simple(&mut self, text: &str) {
        self.status(text.as_bytes());
    }

    /// A simple string of any bytes.
    pub fn status(&mut self, text: &[u8]) {
        self.line(b'+', text);
    }

    /// An error, which `message` begins with the code of.
    pub fn error(&mut self, message: &[u8]) {
        match self.dialect {
            Dialect::Resp => self.line(b'-', message),
            _ => self.translated_error(message),
        }
    }

    /// Bytes of another protocol than RESP.
    #[inline]
    pub fn raw(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        if self.buffer.capacity() - self.buffer.len() >= bytes.len() || self.admits(bytes.len()) {
            self.buffer.extend_from_slice(bytes);
        }
        self
    }

    /// The same, sent without being copied.
    pub fn shared_raw(&mut self, bytes: Bytes) {
        if self.admits(bytes.len()) {
            self.splice(bytes);
        }
    }

    /// A number, and nothing else.
    #[inline]
    pub fn decimal(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.raw(itoa::Buffer::new().format(number))
    }

    #[inline]
    pub fn integer(&mut self, value: impl itoa::Integer) {
        write_number(&mut self.buffer, b':', value);
    }

    /// Yes or no, as the integer 1 or 0.
    #[inline]
    pub fn flag(&mut self, value: bool) {
        self.header(b':', usize::from(value));
    }

    /// Yes or no, which RESP3 has a type for.
    #[inline]
    pub fn boolean(&mut self, value: bool) {
        match self.resp {
            Resp::Two => self.flag(value),
            Resp::Three => self.line(b'#', if value { b"t" } else { b"f" }),
        }
    }

    /// A floating-point number, already spelled out.
    #[inline]
    pub fn double(&mut self, text: impl AsRef<[u8]>) {
        match self.resp {
            Resp::Two => self.bulk(text),
            Resp::Three => self.line(b',', text.as_ref()),
        }
    }

    /// A bulk string whose header is worked out by the compiler.
    #[inline(always)]
    pub fn word<const N: usize>(&mut self, word: &[u8; N]) {
        const { assert!(N < 10) };
        self.buffer.extend_from_slice(&[b'$', b'0' + N as u8, b'\r', b'\n']);
        self.buffer.extend_from_slice(word);
        self.buffer.extend_from_slice(b"\r\n");
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        // Room that the buffer already has costs nothing more, so only growth need be checked.
        let fits = self.buffer.capacity() - self.buffer.len() > bytes.len();
        if fits || self.admits(bytes.len()) {
            self.header(b'$', bytes.len());
            self.buffer.extend_from_slice(bytes);
            self.buffer.extend_from_slice(b"\r\n");
        }
    }

    pub fn bulk_or_null(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    /// A bulk string that is sent without being copied.
    pub fn shared_bulk(&mut self, bytes: Bytes) {
        if self.admits(bytes.len()) {
            self.header(b'$', bytes.len());
            self.splice(bytes);
            self.buffer.extend_from_slice(b"\r\n");
        }
    }

    #[inline]
    pub fn encoded(&mut self, Encoded(bytes): &Encoded) {
        if bytes.len() <= Encoded::MAX_COPIED_BYTES {
            self.buffer.extend_from_slice(bytes);
        } else {
            self.splice(bytes.clone());
        }
    }

    /// Text for a person to read, which a terminal client prints unquoted.
    pub fn verbatim(&mut self, text: &[u8]) {
        match self.resp {
            Resp::Two => self.bulk(text),
            Resp::Three => {
                self.header(b'=', text.len() + 4);
                for part in [b"txt:", text, b"\r\n"] {
                    self.buffer.extend_from_slice(part);
                }
            }
        }
    }

    #[inline]
    pub fn null(&mut self) {
        self.either(b"$-1\r\n", b"_\r\n");
    }

    pub fn null_array(&mut self) {
        self.either(b"*-1\r\n", b"_\r\n");
    }

    #[inline]
    pub fn array(&mut self, len: usize) {
        self.header(b'*', len);
    }

    pub fn set(&mut self, len: usize) {
        self.header(if self.resp == Resp::Two { b'*' } else { b'~' }, len);
    }

    /// Items that answer no request.
    #[inline]
    pub fn push(&mut self, len: usize) {
        self.header(if self.resp == Resp::Two { b'*' } else { b'>' }, len);
    }

    pub fn map(&mut self, pairs: usize) {
        match self.resp {
            Resp::Two => self.header(b'*', pairs * 2),
            Resp::Three => self.header(b'%', pairs),
        }
    }

    /// The key of a map's entry. Write its value next.
    pub fn field(&mut self, name: impl AsRef<[u8]>) -> &mut Self {
        self.bulk(name);
        self
    }

    /// An array of bulk strings.
    pub fn bulks(&mut self, items: impl ExactSizeIterator<Item = impl AsRef<[u8]>>) {
        self.array(items.len());
        items.for_each(|item| self.bulk(item));
    }

    /// An array whose length is not known until `write` has written its items and counted them.
    pub fn array_with(&mut self, write: impl FnOnce(&mut Self) -> usize) {
        let mark = self.mark();
        let len = write(self);
        self.insert_header(mark, |out| out.array(len));
    }

    /// Puts the header that `write` writes before everything written since `mark`.
    #[inline]
    pub fn insert_header(&mut self, mark: Mark, write: impl FnOnce(&mut Self)) {
        let items_end = self.buffer.len();
        write(self);
        let header_bytes = self.buffer.len() - items_end;
        self.buffer[mark.buffer_len..].rotate_right(header_bytes);
        for splice in self.splices.range_mut(mark.splices..) {
            splice.offset += header_bytes;
        }
    }

    /// Adds a reply that was written elsewhere, and none of which has been sent.
    pub fn append(&mut self, other: Self) {
        let base = self.buffer.len();
        self.buffer.extend_from_slice(&other.buffer);
        self.spliced_bytes += other.spliced_bytes;
        self.overflowed |= other.overflowed;
        let moved = other.splices.into_iter().map(|it| Splice { offset: base + it.offset, ..it });
        self.splices.extend(moved);
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        Mark { buffer_len: self.buffer.len(), splices: self.splices.len() }
    }

    /// Takes back everything written since `mark`.
    pub fn rewind(&mut self, mark: Mark) {
        self.buffer.truncate(mark.buffer_len);
        for splice in self.splices.drain(mark.splices..) {
            self.spliced_bytes -= splice.bytes.len();
        }
    }

    fn splice(&mut self, bytes: Bytes) {
        self.spliced_bytes += bytes.len();
        self.splices.push_back(Splice { offset: self.buffer.len(), bytes });
    }

    #[inline(never)]
    fn admits(&mut self, bytes: usize) -> bool {
        self.overflowed |= self.unsent_bytes() + bytes > self.limit_bytes;
        !self.overflowed
    }

    #[inline]
    fn either(&mut self, resp2: &[u8], resp3: &[u8]) {
        match self.resp {
            Resp::Two => self.buffer.extend_from_slice(resp2),
            Resp::Three => self.buffer.extend_from_slice(resp3),
        }
    }

    #[inline]
    fn header(&mut self, marker: u8, len: usize) {
        write_header(&mut self.buffer, marker, len);
    }

    /// A line break in `text` would let it forge another reply, so each becomes a space.
    fn line(&mut self, marker: u8, text: &[u8]) {
        self.buffer.reserve(text.len() + 3);
        self.buffer.push(marker);
        let flatten = |&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte };
        self.buffer.extend(text.iter().map(flatten));
        self.buffer.extend_from_slice(b"\r\n");
    }
}

/// Copies of a fixed size compile to plain stores, so short lengths are spelled by hand.
#[inline]
pub(crate) fn write_header(buffer: &mut Vec<u8>, marker: u8, len: usize) {
    let digit = |place: u8| b'0' + len as u8 / place % 10;
    match len {
        0..10 => buffer.extend_from_slice(&[marker, digit(1), b'\r', b'\n']),
        10..100 => buffer.extend_from_slice(&[marker, digit(10), digit(1), b'\r', b'\n']),
        _ => write_number(buffer, marker, len),
    }
}

#[inline(never)]
fn write_number(buffer: &mut Vec<u8>, marker: u8, value: impl itoa::Integer) {
    buffer.push(marker);
    buffer.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
    buffer.extend_from_slice(b"\r\n");
}

/// Sending them.
impl Reply {
    #[inline]
    pub fn unsent_bytes(&self) -> usize {
        self.buffer.len() - self.sent + self.spliced_bytes
    }

    /// Bounds the unsent output, so that no one command can exhaust memory with its reply.
    pub fn set_limit(&mut self, limit_bytes: usize) {
        self.limit_bytes = limit_bytes;
    }

    /// Records that something has been left out for want of room.
    pub fn overflow(&mut self) {
        self.overflowed = true;
    }

    /// Whether the limit was passed. Part of the output is then missing, and none may be sent.
    #[inline]
    pub fn overflowed(&self) -> bool {
        self.overflowed || self.unsent_bytes() > self.limit_bytes
    }

    /// The unsent output, if it is all in one piece.
    #[inline]
    pub fn contiguous(&self) -> Option<&[u8]> {
        self.splices.is_empty().then(|| &self.buffer[self.sent..])
    }

    /// The unsent output, piece by piece.
    pub fn pieces(&self) -> impl Iterator<Item = IoSlice<'_>> {
        let starts = [self.sent].into_iter().chain(self.splices.iter().map(|splice| splice.offset));
        let last_start = self.splices.back().map_or(self.sent, |splice| splice.offset);
        starts
            .zip(&self.splices)
            .flat_map(|(start, splice)| [&self.buffer[start..splice.offset], &splice.bytes[..]])
            .chain([&self.buffer[last_start..]])
            .map(IoSlice::new)
    }

    /// Records that the first `count` unsent bytes have been sent.
    pub fn advance(&mut self, mut count: usize) {
        while let Some(splice) = self.splices.front_mut()
            && count > splice.offset - self.sent
        {
            count -= splice.offset - self.sent;
            self.sent = splice.offset;
            let spliced = count.min(splice.bytes.len());
            splice.bytes.advance(spliced);
            self.spliced_bytes -= spliced;
            count -= spliced;
            if splice.bytes.is_empty() {
                self.splices.pop_front();
            }
        }
        self.sent += count;
        // Moving the rest down only once it is the smaller part keeps the cost linear.
        if self.sent * 2 >= self.buffer.len() {
            self.buffer.drain(..self.sent);
            self.splices.iter_mut().for_each(|splice| splice.offset -= self.sent);
            self.sent = 0;
        }
    }

    /// Whether the output has any room of its own.
    #[inline]
    pub fn has_buffer(&self) -> bool {
        self.buffer.capacity() > 0
    }

    /// Exchanges the buffer of an empty output for another, so that idle connections hold none.
    pub fn replace_buffer(&mut self, empty: Vec<u8>) -> Vec<u8> {
        assert!(self.buffer.is_empty() && empty.is_empty(), "output would be lost");
        std::mem::replace(&mut self.buffer, empty)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn unsent(reply: &Reply) -> Vec<u8> {
        reply.pieces().flat_map(|piece| piece.to_vec()).collect()
    }

    #[test]
    fn each_version_has_its_own_shapes() {
        for (resp, expected) in [
            (Resp::Two, "*2\r\n*0\r\n$-1\r\n*-1\r\n$3\r\n1.5\r\n$2\r\nhi\r\n"),
            (Resp::Three, "%1\r\n~0\r\n_\r\n_\r\n,1.5\r\n=6\r\ntxt:hi\r\n"),
        ] {
            let mut reply = Reply { resp, ..Reply::default() };
            reply.map(1);
            reply.set(0);
            reply.null();
            reply.null_array();
            reply.double("1.5");
            reply.verbatim(b"hi");
            assert_eq!(unsent(&reply), expected.as_bytes());
        }
    }

    #[test]
    fn an_error_cannot_forge_a_second_reply() {
        let mut reply = Reply::default();
        reply.error(b"ERR a\r\n+OK");
        assert_eq!(unsent(&reply), b"-ERR a  +OK\r\n");
    }

    #[test]
    fn a_late_header_and_a_rewind_both_respect_splices() {
        let mut reply = Reply::default();
        reply.array_with(|reply| {
            reply.shared_bulk(Bytes::from("kept"));
            let mark = reply.mark();
            reply.shared_bulk(Bytes::from("taken back"));
            reply.rewind(mark);
            1
        });
        assert_eq!(unsent(&reply), b"*1\r\n$4\r\nkept\r\n");
        assert_eq!(reply.unsent_bytes(), 14);
    }

    #[test]
    fn output_stops_growing_at_its_limit() {
        let mut reply = Reply::default();
        reply.set_limit(100);
        (0..50).for_each(|_| reply.bulk([0; 40]));
        assert!(reply.overflowed());
        assert!(reply.unsent_bytes() <= 200);
    }

    proptest! {
        #[test]
        fn output_leaves_in_order_however_it_is_sent(
            steps in vec((vec(any::<u8>(), 0..150), any::<bool>(), 0..200_usize), 0..30),
        ) {
            let (mut reply, mut model) = (Reply::default(), Vec::new());
            for (value, shared, send) in steps {
                model.extend([format!("${}\r\n", value.len()).as_bytes(), &value, b"\r\n"].concat());
                if shared { reply.shared_bulk(value.into()) } else { reply.bulk(value) }
                let send = send.min(model.len());
                reply.advance(send);
                model.drain(..send);
                prop_assert_eq!(&unsent(&reply), &model);
                prop_assert_eq!(reply.unsent_bytes(), model.len());
            }
        }
    }
}
