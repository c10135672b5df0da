//! Requests: arrays of bulk strings, or inline commands as typed into `nc`.
//!
//! The parser copies nothing out of an array. It records where each argument lies, in an
//! [`ArgsTable`] that a whole batch of requests shares.
//!
//! Invariant: a request costs time in proportion to its length, however it is split across
//! reads, and no memory at all for lengths that it has only declared.

use std::ops::Range;

use crate::integer::parse_i64;
use crate::words::Words;

/// The longest inline command, and the longest line that may hold a length.
pub const MAX_LINE_BYTES: usize = 64 * 1024;

/// The most arguments in one request.
pub const MAX_ARGS: usize = 1 << 24;

const MAX_UNAUTHENTICATED_ARGS: usize = 10;
const MAX_UNAUTHENTICATED_BULK_BYTES: usize = 16 * 1024;

/// What one connection may send.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub max_bulk_bytes: usize,
    /// Until it is, a request need only be large enough for `HELLO` or `AUTH`.
    pub authenticated: bool,
}

/// A broken frame. The stream cannot be followed past it, so the connection must close.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("too big inline request")]
    InlineTooLong,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("too big mbulk count string")]
    CountLineTooLong,
    #[error("invalid multibulk length")]
    InvalidCount,
    #[error("unauthenticated multibulk length")]
    UnauthenticatedCount,
    #[error("expected '$', got '{}'", char::from(*.0))]
    NotABulk(u8),
    #[error("too big bulk count string")]
    LengthLineTooLong,
    #[error("invalid bulk length")]
    InvalidLength,
    #[error("unauthenticated bulk length")]
    UnauthenticatedLength,
    #[error("expected CRLF after bulk data")]
    UnterminatedBulk,
    /// A web page can make a browser post to any port, with commands for a body.
    #[error("this port does not speak HTTP")]
    Http,
}

impl ProtocolError {
    /// The error reply, which may repeat a byte that is not text.
    pub fn message(self) -> Vec<u8> {
        format!("ERR Protocol error: {self}").chars().map(|latin1| latin1 as u8).collect()
    }
}

/// One whole request. It has no arguments if it was a blank line or an empty array.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    /// Where in the input the request lies.
    pub bytes: Range<usize>,
    /// Which of the table's arguments are its own.
    pub args: Range<usize>,
    inline: bool,
}

impl Frame {
    /// Whether its arguments are copies, and not part of the input.
    pub fn is_inline(&self) -> bool {
        self.inline
    }
}

/// The arguments of a batch of requests.
#[derive(Debug, Default)]
pub struct ArgsTable {
    spans: Vec<Range<usize>>,
    /// The words of inline commands, which may differ from the input by their escapes.
    unescaped: Vec<u8>,
}

impl ArgsTable {
    /// The arguments of `frame`, which was parsed from `input` into this table.
    #[inline]
    pub fn args<'a>(&'a self, frame: &Frame, input: &'a [u8]) -> Args<'a> {
        let bytes = if frame.inline { &self.unescaped } else { input };
        Args { bytes, spans: &self.spans[frame.args.clone()] }
    }

    /// Forgets every argument, and frees the room that an unusually long request needed.
    pub fn clear(&mut self) {
        self.spans.clear();
        self.spans.shrink_to(4096);
        self.unescaped.clear();
        self.unescaped.shrink_to(MAX_LINE_BYTES);
    }
}

/// The arguments of one request, the command's name first.
#[derive(Debug, Clone, Copy)]
pub struct Args<'a> {
    bytes: &'a [u8],
    spans: &'a [Range<usize>],
}

impl<'a> Args<'a> {
    /// Arguments that lie at `spans` within `bytes`.
    pub fn new(bytes: &'a [u8], spans: &'a [Range<usize>]) -> Self {
        Self { bytes, spans }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    #[inline]
    pub fn get(&self, position: usize) -> Option<&'a [u8]> {
        self.spans.get(position).map(|span| &self.bytes[span.clone()])
    }

    /// All but the first `count`.
    pub fn skip(&self, count: usize) -> Self {
        Self { bytes: self.bytes, spans: self.spans.get(count..).unwrap_or_default() }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &'a [u8]> + use<'a> {
        let bytes = self.bytes;
        self.spans.iter().map(move |span| &bytes[span.clone()])
    }
}

/// Finds the requests in one connection's input.
#[derive(Debug, Default)]
pub struct Parser {
    unfinished: Option<Unfinished>,
}

/// How far an array has been checked. Offsets count from its first byte.
#[derive(Debug, Clone, Copy)]
struct Unfinished {
    next_bulk: usize,
    bulks_left: usize,
    /// The array is at least this long.
    known_bytes: usize,
}

enum Bulk {
    Whole(Range<usize>),
    /// The input must reach `end` before the bulk string can be whole.
    Cut {
        end: usize,
    },
}

impl Parser {
    /// Parses the request that begins at `input[start]`, or returns `None` if it has not all
    /// arrived. After `None`, the next call must be for the same request, which may have moved.
    #[inline]
    pub fn parse(
        &mut self,
        input: &[u8],
        start: usize,
        limits: Limits,
        table: &mut ArgsTable,
    ) -> Result<Option<Frame>, ProtocolError> {
        if let Some(unfinished) = self.unfinished {
            self.unfinished = unfinished.advance(&input[start..], limits)?;
            if self.unfinished.is_some() {
                return Ok(None);
            }
        }
        let first_arg = table.spans.len();
        let (end, inline) = match input.get(start) {
            None => return Ok(None),
            Some(b'*') => (self.parse_array(input, start, limits, table)?, false),
            Some(_) => (parse_inline(input, start, table)?, true),
        };
        if end.is_none() {
            table.spans.truncate(first_arg);
        }
        Ok(end.map(|end| Frame { bytes: start..end, args: first_arg..table.spans.len(), inline }))
    }

    /// The length that the unfinished request has declared so far, or 0.
    pub(crate) fn declared_bytes(&self) -> usize {
        self.unfinished.map_or(0, |unfinished| unfinished.known_bytes)
    }

    /// Whether the argument that is now arriving is most of the unfinished request.
    pub(crate) fn is_one_long_argument(&self) -> bool {
        self.unfinished.is_some_and(|array| array.next_bulk < array.known_bytes / 8)
    }

    #[inline]
    fn parse_array(
        &mut self,
        input: &[u8],
        start: usize,
        limits: Limits,
        table: &mut ArgsTable,
    ) -> Result<Option<usize>, ProtocolError> {
        let Some((count, mut at)) = parse_count(input, start, limits)? else { return Ok(None) };
        for done in 0..count {
            match parse_bulk(input, at, limits)? {
                Bulk::Whole(span) => {
                    at = span.end + 2;
                    table.spans.push(span);
                }
                Bulk::Cut { end } => {
                    self.unfinished = Some(Unfinished {
                        next_bulk: at - start,
                        bulks_left: count - done,
                        known_bytes: end - start,
                    });
                    return Ok(None);
                }
            }
        }
        Ok(Some(at))
    }
}

impl Unfinished {
    /// Steps over the bulk strings that have arrived since. `None` means the array is whole.
    #[cold]
    fn advance(mut self, array: &[u8], limits: Limits) -> Result<Option<Self>, ProtocolError> {
        while self.bulks_left > 0 {
            match parse_bulk(array, self.next_bulk, limits)? {
                Bulk::Whole(span) => self.next_bulk = span.end + 2,
                Bulk::Cut { end } => return Ok(Some(Self { known_bytes: end, ..self })),
            }
            self.bulks_left -= 1;
        }
        Ok(None)
    }
}

/// Reads `*count`, and returns the count with the offset after its line.
#[inline]
fn parse_count(
    input: &[u8],
    at: usize,
    limits: Limits,
) -> Result<Option<(usize, usize)>, ProtocolError> {
    let (count, next) = match short_header(&input[at..], b'*') {
        Some((count, line_bytes)) => (count, at + line_bytes),
        None => {
            let Some(line) = header_line(&input[at..], ProtocolError::CountLineTooLong)? else {
                return Ok(None);
            };
            let count = header_number(line).ok_or(ProtocolError::InvalidCount)?;
            (usize::try_from(count).unwrap_or(0), at + line.len())
        }
    };
    if count > MAX_ARGS {
        Err(ProtocolError::InvalidCount)
    } else if count > MAX_UNAUTHENTICATED_ARGS && !limits.authenticated {
        Err(ProtocolError::UnauthenticatedCount)
    } else {
        Ok(Some((count, next)))
    }
}

#[inline(always)]
fn parse_bulk(input: &[u8], at: usize, limits: Limits) -> Result<Bulk, ProtocolError> {
    let header = match short_header(&input[at..], b'$') {
        Some(header) => Some(header),
        None => long_bulk_header(&input[at..], limits)?,
    };
    let Some((len, line_bytes)) = header else { return Ok(Bulk::Cut { end: input.len() + 1 }) };
    let span = at + line_bytes..at + line_bytes + len;
    match input.get(span.end..span.end + 2) {
        Some(b"\r\n") => Ok(Bulk::Whole(span)),
        Some(_) => Err(ProtocolError::UnterminatedBulk),
        None => Ok(Bulk::Cut { end: span.end + 2 }),
    }
}

/// The number and the length of a header with up to three digits, which nearly all have, and
/// which no limit on bulk strings is low enough to refuse.
#[inline(always)]
fn short_header(input: &[u8], marker: u8) -> Option<(usize, usize)> {
    let digit = |byte: u8| usize::from(byte - b'0');
    match *input.strip_prefix(&[marker])? {
        [a @ b'0'..=b'9', b'\r', b'\n', ..] => Some((digit(a), 4)),
        [a @ b'1'..=b'9', b @ b'0'..=b'9', b'\r', b'\n', ..] => Some((digit(a) * 10 + digit(b), 5)),
        [a @ b'1'..=b'9', b @ b'0'..=b'9', c @ b'0'..=b'9', b'\r', b'\n', ..] => {
            Some((digit(a) * 100 + digit(b) * 10 + digit(c), 6))
        }
        _ => None,
    }
}

fn long_bulk_header(input: &[u8], limits: Limits) -> Result<Option<(usize, usize)>, ProtocolError> {
    let Some(line) = header_line(input, ProtocolError::LengthLineTooLong)? else { return Ok(None) };
    if line[0] != b'$' {
        return Err(ProtocolError::NotABulk(line[0]));
    }
    let len = header_number(line)
        .and_then(|len| usize::try_from(len).ok())
        .filter(|&len| len <= limits.max_bulk_bytes)
        .ok_or(ProtocolError::InvalidLength)?;
    if len > MAX_UNAUTHENTICATED_BULK_BYTES && !limits.authenticated {
        return Err(ProtocolError::UnauthenticatedLength);
    }
    Ok(Some((len, line.len())))
}

/// The input up to its first carriage return, and one byte more.
fn header_line(input: &[u8], too_long: ProtocolError) -> Result<Option<&[u8]>, ProtocolError> {
    Ok(find_within_line(b'\r', input, too_long)?.and_then(|end| input.get(..end + 2)))
}

fn header_number(line: &[u8]) -> Option<i64> {
    parse_i64(line[1..].strip_suffix(b"\r\n")?)
}

fn find_within_line(
    end: u8,
    input: &[u8],
    too_long: ProtocolError,
) -> Result<Option<usize>, ProtocolError> {
    match memchr::memchr(end, &input[..input.len().min(MAX_LINE_BYTES + 1)]) {
        None if input.len() > MAX_LINE_BYTES => Err(too_long),
        found => Ok(found),
    }
}

fn parse_inline(
    input: &[u8],
    start: usize,
    table: &mut ArgsTable,
) -> Result<Option<usize>, ProtocolError> {
    let input = &input[start..];
    let Some(len) = find_within_line(b'\n', input, ProtocolError::InlineTooLong)? else {
        return Ok(None);
    };
    let mut words = Words::new(&input[..len]);
    let (first_word, mut word_start) = (table.spans.len(), table.unescaped.len());
    while words.append_next(&mut table.unescaped).map_err(|_| ProtocolError::UnbalancedQuotes)? {
        table.spans.push(word_start..table.unescaped.len());
        word_start = table.unescaped.len();
    }
    if is_http(Args::new(&table.unescaped, &table.spans[first_word..])) {
        return Err(ProtocolError::Http);
    }
    Ok(Some(start + len + 1))
}

/// Whether an inline command is really the first line of an HTTP request, or its `Host` header.
fn is_http(words: Args) -> bool {
    let is = |word: &[u8], name: &str| word.eq_ignore_ascii_case(name.as_bytes());
    match (words.get(0), words.get(2)) {
        (Some(first), _) if is(first, "POST") || is(first, "Host:") => true,
        (Some(method), Some([b'H', b'T', b'T', b'P', b'/', _, b'.', _])) => {
            words.len() == 3 && !is(method, "SET")
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests;
