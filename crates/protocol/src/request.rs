//! Requests: arrays of bulk strings, or inline commands as typed into `nc`.
//!
//! The parser copies nothing out of an array. It records where each argument lies, in an
//! [`ArgsTable`] that a whole batch of requests shares.
//!
//! Invariant: a request costs time in proportion to its length, however it is split across
//! reads, and no memory at all for lengths that it has only declared.

use std::ops::Range;

use crate::args::{Args, ArgsTable, Frame, Span};
use crate::integer::parse_i64;
use crate::words::Words;

/// The longest inline command, and the longest line that may hold a length.
pub const MAX_LINE_BYTES: usize = 64 * 1024;

/// The most input that may be held for one connection, and so the longest request.
pub const MAX_INPUT_BYTES: usize = 2000 * 1024 * 1024;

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
    #[error("this port speaks memcached's protocols")]
    NotMemcached,
}

impl ProtocolError {
    /// The error reply, which may repeat a byte that is not text.
    pub fn message(self) -> Vec<u8> {
        format!("ERR Protocol error: {self}").chars().map(|latin1| latin1 as u8).collect()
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
    #[inline(always)]
    pub fn parse(
        &mut self,
        input: &[u8],
        start: usize,
        limits: Limits,
        table: &mut ArgsTable,
    ) -> Result<Option<Frame>, ProtocolError> {
        let first_arg = table.spans.len();
        let found = match self.unfinished {
            None if limits.authenticated => parse_usual_array(input, start, &mut table.spans),
            _ => None,
        };
        let (end, is_inline) = match found {
            Some(end) => (end, false),
            None => {
                table.spans.truncate(first_arg);
                let Some(end) = self.parse_any(input, start, limits, table)? else {
                    table.spans.truncate(first_arg);
                    return Ok(None);
                };
                (end, input[start] != b'*')
            }
        };
        let args = (first_arg..table.spans.len()).into();
        Ok(Some(Frame { bytes: (start..end).into(), args, is_inline }))
    }

    /// Returns where the request ends.
    #[inline(never)]
    fn parse_any(
        &mut self,
        input: &[u8],
        start: usize,
        limits: Limits,
        table: &mut ArgsTable,
    ) -> Result<Option<usize>, ProtocolError> {
        if let Some(unfinished) = self.unfinished {
            self.unfinished = unfinished.advance(&input[start..], limits)?;
            if self.unfinished.is_some() {
                return Ok(None);
            }
        }
        match input.get(start) {
            None => Ok(None),
            Some(b'*') => self.parse_array(input, start, limits, table),
            Some(_) => parse_inline(input, start, table),
        }
    }

    /// The length that the unfinished request has declared so far, or 0.
    pub(crate) fn declared_bytes(&self) -> usize {
        self.unfinished.map_or(0, |unfinished| unfinished.known_bytes)
    }

    /// Whether the argument that is now arriving is most of the unfinished request.
    pub(crate) fn is_one_long_argument(&self) -> bool {
        self.unfinished.is_some_and(|array| array.next_bulk < array.known_bytes / 8)
    }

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
                    table.spans.push(span.into());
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

/// How an array begins: its count, and the command's name.
///
/// A pipeline is mostly runs of one command, and one comparison can tell that a request begins as
/// the last did. Its name then needs neither parsing nor looking up.
#[derive(Debug, Clone, Copy)]
pub struct Opening {
    bytes: u128,
    mask: u128,
    /// Its last 16 bytes, if it has more than that.
    tail: Option<[u8; 16]>,
    len: usize,
    name_len: usize,
    other_args: usize,
}

impl Opening {
    /// `None` unless the frame is an array with a name of up to 21 letters.
    #[inline]
    pub fn of(frame: Frame, input: &[u8], table: &ArgsTable) -> Option<Self> {
        let (name, others) =
            frame.args.of(&table.spans).split_first().filter(|_| !frame.is_inline)?;
        let request = frame.bytes.of(input);
        let len = name.end() + 2 - (frame.bytes.end() - request.len());
        let mask = u128::MAX >> (8 * 16_usize.saturating_sub(len));
        let tail = match len {
            ..=16 => None,
            17..=32 => request[..len].last_chunk().copied(),
            _ => return None,
        };
        let bytes = u128::from_le_bytes(*request.first_chunk()?) & mask;
        Some(Self { bytes, mask, tail, len, name_len: name.len(), other_args: others.len() })
    }

    /// Parses the request at `input[start]`, if it opens in this way and is otherwise usual.
    #[inline(always)]
    pub(crate) fn parse(&self, input: &[u8], start: usize, table: &mut ArgsTable) -> Option<Frame> {
        let request = input.get(start..)?;
        if u128::from_le_bytes(*request.first_chunk()?) & self.mask != self.bytes
            || self.tail.is_some() && request.get(..self.len)?.last_chunk() != self.tail.as_ref()
        {
            return None;
        }
        let (first_arg, name_end) = (table.spans.len(), start + self.len - 2);
        table.spans.push((name_end - self.name_len..name_end).into());
        let end =
            parse_usual_bulks(input, &request[self.len..], self.other_args, &mut table.spans)?;
        let args = (first_arg..table.spans.len()).into();
        Some(Frame { bytes: (start..end).into(), args, is_inline: false })
    }
}

/// Nearly every request has arrived whole, and has only lengths of up to four digits, which no
/// limit is low enough to refuse. Returns where such an array ends, and `None` for anything else.
#[inline(always)]
fn parse_usual_array(input: &[u8], start: usize, spans: &mut Vec<Span>) -> Option<usize> {
    let (count, rest) = short_header(input.get(start..)?, b'*')?;
    parse_usual_bulks(input, rest, count, spans)
}

/// Reads `count` bulk strings from `rest`, which is the end of `input`.
#[inline(always)]
fn parse_usual_bulks(
    input: &[u8],
    mut rest: &[u8],
    count: usize,
    spans: &mut Vec<Span>,
) -> Option<usize> {
    for _ in 0..count {
        let (len, data) = short_header(rest, b'$')?;
        let [b'\r', b'\n', after @ ..] = data.get(len..)? else { return None };
        let first = input.len() - data.len();
        spans.push((first..first + len).into());
        rest = after;
    }
    Some(input.len() - rest.len())
}

/// The number in a header, and what follows its line.
#[inline(always)]
fn short_header(line: &[u8], marker: u8) -> Option<(usize, &[u8])> {
    // This leaves only the value of a single digit, if the rest is as it should be.
    let first_four = u32::from_le_bytes(*line.first_chunk()?);
    let single = (first_four ^ u32::from_le_bytes([marker, b'0', b'\r', b'\n'])).rotate_right(8);
    if single < 10 {
        return Some((single as usize, &line[4..]));
    }
    let digit = |byte: u8| usize::from(byte - b'0');
    let [first, a @ b'1'..=b'9', b @ b'0'..=b'9', rest @ ..] = *line.first_chunk::<7>()? else {
        return None;
    };
    let two = digit(a) * 10 + digit(b);
    match rest {
        _ if first != marker => None,
        [b'\r', b'\n', ..] => Some((two, &line[5..])),
        [c @ b'0'..=b'9', b'\r', b'\n', _] => Some((two * 10 + digit(c), &line[6..])),
        [c @ b'0'..=b'9', d @ b'0'..=b'9', b'\r', b'\n'] => {
            Some((two * 100 + digit(c) * 10 + digit(d), &line[7..]))
        }
        _ => None,
    }
}

/// Reads `*count`, and returns the count with the offset after its line.
fn parse_count(
    input: &[u8],
    at: usize,
    limits: Limits,
) -> Result<Option<(usize, usize)>, ProtocolError> {
    let Some(line) = header_line(&input[at..], ProtocolError::CountLineTooLong)? else {
        return Ok(None);
    };
    let count = header_number(line).ok_or(ProtocolError::InvalidCount)?;
    let (count, next) = (usize::try_from(count).unwrap_or(0), at + line.len());
    if count > MAX_ARGS {
        Err(ProtocolError::InvalidCount)
    } else if count > MAX_UNAUTHENTICATED_ARGS && !limits.authenticated {
        Err(ProtocolError::UnauthenticatedCount)
    } else {
        Ok(Some((count, next)))
    }
}

fn parse_bulk(input: &[u8], at: usize, limits: Limits) -> Result<Bulk, ProtocolError> {
    let header = match short_header(&input[at..], b'$') {
        Some((len, data)) => Some((len, input.len() - data.len())),
        None => long_bulk_header(&input[at..], limits)?.map(|(len, line)| (len, at + line)),
    };
    let Some((len, first)) = header else { return Ok(Bulk::Cut { end: input.len() + 1 }) };
    let span = first..first + len;
    match input.get(span.end..span.end + 2) {
        Some(b"\r\n") => Ok(Bulk::Whole(span)),
        Some(_) => Err(ProtocolError::UnterminatedBulk),
        None => Ok(Bulk::Cut { end: span.end + 2 }),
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
        table.spans.push((word_start..table.unescaped.len()).into());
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
        (Some(method), Some([b'H', b'T', b'T', b'P', b'/', _, b'.', _])) if words.len() == 3 => {
            let target = words.get(1).unwrap_or_default();
            let is_url = target.windows(3).any(|window| window == b"://");
            (matches!(target, [b'/', ..] | b"*") || is_url || is(method, "CONNECT"))
                && !is(method, "SET")
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests;
