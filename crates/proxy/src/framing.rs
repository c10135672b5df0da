//! Where a server's reply ends.
//!
//! Invariant: a reply costs time in proportion to its length, however it is split across reads,
//! and no memory for lengths that it has only declared.

use levee_protocol::parse_i64;

/// Of a line that holds a length, or any line of memcached's.
const MAX_LINE_BYTES: usize = 64 * crate::KB;

pub(crate) const FENCE_REPLY: &[u8] = b"MN\r\n";

const BINARY_HEADER_BYTES: usize = 24;
const BINARY_REPLY_MAGIC: u8 = 0x81;

/// The form of reply that a request gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// One value, in either version.
    Resp,
    /// memcached's answer to a write.
    Line,
    /// Any number of `VALUE`s, and then `END` or an error.
    Values,
    /// A line, which a value follows if it begins with `VA`.
    Meta,
    /// That or nothing, and then the reply to an `mn`.
    Fenced,
    Binary,
}

/// The stream cannot be followed any further.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Malformed;

type Found = Result<Option<usize>, Malformed>;

#[derive(Debug, Default)]
pub struct Framer {
    /// How much of the reply is known to be whole items.
    checked: usize,
    /// How many RESP values must follow the next.
    values_after: usize,
}

impl Framer {
    /// The length of the reply that `input` begins with, or `None` if it has not all arrived.
    /// After `None`, the next call must be for the same reply.
    #[inline]
    pub fn reply_len(&mut self, form: Form, input: &[u8]) -> Found {
        let found = match form {
            Form::Resp => self.resp(input),
            Form::Values => self.values(input),
            Form::Line => status_line(input),
            Form::Meta => meta(input),
            Form::Fenced => fenced(input),
            Form::Binary => packet(input),
        }?;
        Ok(found.inspect(|_| *self = Self::default()))
    }

    #[inline]
    fn resp(&mut self, input: &[u8]) -> Found {
        while let Some((len, children)) = resp_item(&input[self.checked..])? {
            self.checked += len;
            match self.values_after.checked_add(children).ok_or(Malformed)? {
                0 => return Ok(Some(self.checked)),
                left => self.values_after = left - 1,
            }
        }
        Ok(None)
    }

    fn values(&mut self, input: &[u8]) -> Found {
        while input[self.checked..].starts_with(b"VALUE ") {
            let Some(len) = value_block(&input[self.checked..], 3)? else { return Ok(None) };
            self.checked += len;
        }
        let rest = &input[self.checked..];
        match line(rest)? {
            Some(len) if &rest[..len] != b"END\r\n" && !is_text_error(rest) => Err(Malformed),
            found => Ok(found.map(|len| self.checked + len)),
        }
    }
}

fn is_text_error(reply: &[u8]) -> bool {
    [&b"ERROR"[..], b"CLIENT_ERROR", b"SERVER_ERROR"].iter().any(|it| reply.starts_with(it))
}

/// The length of a scalar or of a collection's header, and how many values belong to it.
#[inline]
fn resp_item(input: &[u8]) -> Result<Option<(usize, usize)>, Malformed> {
    let Some(&marker) = input.first() else { return Ok(None) };
    let per_count = match marker {
        // A script can make these as long as it likes.
        b'+' | b'-' => return Ok(memchr::memchr(b'\n', input).map(|end| (end + 1, 0))),
        b':' | b'_' | b'#' | b',' | b'(' => return Ok(line(input)?.map(|len| (len, 0))),
        b'$' | b'=' | b'!' => 0,
        b'*' | b'~' => 1,
        b'%' | b'|' => 2,
        // That includes pushes, since nothing that asks for them is forwarded.
        _ => return Err(Malformed),
    };
    let Some(header) = line(input)? else { return Ok(None) };
    let count = match parse_i64(&input[1..header - 2]) {
        Some(-1) => return Ok(Some((header, 0))),
        count => count.and_then(|it| u32::try_from(it).ok()).ok_or(Malformed)? as usize,
    };
    if per_count == 0 {
        return Ok(data_end(input, header + count)?.map(|len| (len, 0)));
    }
    // Attributes come before the value that they describe.
    Ok(Some((header, count * per_count + usize::from(marker == b'|'))))
}

#[inline]
fn line(input: &[u8]) -> Found {
    match input.iter().take(MAX_LINE_BYTES).position(|&byte| byte == b'\n') {
        Some(end) if input[..end].ends_with(b"\r") => Ok(Some(end + 1)),
        None if input.len() < MAX_LINE_BYTES => Ok(None),
        _ => Err(Malformed),
    }
}

/// A line that no value follows. One that announces a value answers some other request.
fn status_line(input: &[u8]) -> Found {
    if input.starts_with(b"VA") {
        line(input)?.map_or(Ok(None), |_| Err(Malformed))
    } else {
        line(input)
    }
}

#[inline]
fn data_end(input: &[u8], end: usize) -> Found {
    match input.get(end..end + 2) {
        Some(b"\r\n") => Ok(Some(end + 2)),
        Some(_) => Err(Malformed),
        None => Ok(None),
    }
}

/// A line with a length as its word number `length_at`, and then that much data.
pub(crate) fn value_block(input: &[u8], length_at: usize) -> Found {
    let Some(header) = line(input)? else { return Ok(None) };
    let word = input[..header - 2].split(|&byte| byte == b' ').nth(length_at);
    let len = word.and_then(parse_i64).and_then(|it| u32::try_from(it).ok()).ok_or(Malformed)?;
    data_end(input, header + len as usize)
}

fn meta(input: &[u8]) -> Found {
    if input.starts_with(b"VA ") { value_block(input, 1) } else { status_line(input) }
}

fn fenced(input: &[u8]) -> Found {
    let Some(len) = meta(input)? else { return Ok(None) };
    if input.starts_with(FENCE_REPLY) {
        return Ok(Some(len));
    }
    match input.get(len..len + FENCE_REPLY.len()) {
        Some(FENCE_REPLY) => Ok(Some(len + FENCE_REPLY.len())),
        Some(_) => Err(Malformed),
        None => Ok(None),
    }
}

fn packet(input: &[u8]) -> Found {
    match *input {
        [magic, ..] if magic != BINARY_REPLY_MAGIC => Err(Malformed),
        [_, _, _, _, _, _, _, _, a, b, c, d, ..] => {
            let len = BINARY_HEADER_BYTES + u32::from_be_bytes([a, b, c, d]) as usize;
            Ok((input.len() >= len).then_some(len))
        }
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_ends_in_the_same_place_however_it_arrives() {
        for (form, reply) in [
            (Form::Resp, "+OK\r\n"),
            (Form::Resp, "$-1\r\n"),
            (Form::Resp, "*0\r\n"),
            (Form::Resp, "$4\r\n\r\n\r\n\r\n"),
            (Form::Resp, "*3\r\n*-1\r\n%1\r\n_\r\n~2\r\n#t\r\n,1.5\r\n=5\r\ntxt:a\r\n"),
            (Form::Resp, "|1\r\n+a\r\n:1\r\n(12\r\n"),
            (Form::Line, "STORED\r\n"),
            (Form::Values, "VALUE a 0 5 9\r\nEND\r\n\r\nVALUE b 1 0\r\n\r\nEND\r\n"),
            (Form::Values, "SERVER_ERROR out of memory\r\n"),
            (Form::Meta, "VA 2 t-1\r\nEN\r\n"),
            (Form::Meta, "EN\r\n"),
            (Form::Fenced, "MN\r\n"),
            (Form::Fenced, "VA 2\r\nMN\r\nMN\r\n"),
        ] {
            let (mut framer, twice) = (Framer::default(), reply.repeat(2).into_bytes());
            for len in 0..reply.len() {
                assert_eq!(framer.reply_len(form, &twice[..len]), Ok(None), "{reply:?} {len}");
            }
            for _ in 0..2 {
                assert_eq!(framer.reply_len(form, &twice), Ok(Some(reply.len())), "{reply:?}");
            }
        }
    }

    #[test]
    fn what_is_not_the_expected_reply_is_malformed() {
        for (form, reply) in [
            (Form::Resp, "HTTP/1.1 400\r\n"),
            (Form::Resp, "$1\r\nabc\r\n"),
            (Form::Resp, "*-2\r\n"),
            (Form::Resp, ">1\r\n:1\r\n"),
            (Form::Line, "VALUE a 0 1\r\n"),
            (Form::Values, "STORED\r\n"),
            (Form::Binary, "ERROR\r\n"),
        ] {
            assert_eq!(Framer::default().reply_len(form, reply.as_bytes()), Err(Malformed));
        }
    }
}
