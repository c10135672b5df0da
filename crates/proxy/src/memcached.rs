//! Clients of memcached, in its text, meta and binary protocols.
//!
//! A server's silence cannot be told from its slowness, so nothing is forwarded that may go
//! unanswered: the proxy asks for the reply and hides it. Nor is anything that the server might read
//! as two requests.

mod retrieval;

use std::borrow::Cow;

use levee_protocol::memcached::binary::{Header, Opcode, Status};
use levee_protocol::memcached::meta::{Flags, flag_words};
use levee_protocol::memcached::text::{self, Verb};
use levee_protocol::memcached::{Dialect, Fault, Kind, Parser};
use levee_protocol::{Args, ArgsTable, Reply};

pub(crate) use self::retrieval::Merge;
use crate::MB;
use crate::exchange::{self, Exchange, NO_SERVER, Step};
use crate::framing::{FENCE_REPLY, Form};
use crate::pool::Wire;

/// Servers have lower limits of their own.
const MAX_ITEM_BYTES: usize = 512 * MB;

/// memcached may hang up on a longer line, unless it begins with `get`.
const MAX_LINE_BYTES: usize = 1000;

/// Clients choose their commands by the number.
const VERSION: &str = "1.6.0-levee-proxy";

/// Each quiet opcode, and the one that does the same and always answers.
const LOUD_OPCODES: [(u8, u8); 12] = [
    (0x09, 0x00),
    (0x0d, 0x0c),
    (0x11, 0x01),
    (0x12, 0x02),
    (0x13, 0x03),
    (0x14, 0x04),
    (0x15, 0x05),
    (0x16, 0x06),
    (0x19, 0x0e),
    (0x1a, 0x0f),
    (0x1e, 0x1d),
    (0x24, 0x23),
];

#[derive(Debug, Clone, Copy)]
pub(crate) enum Expected {
    Text { form: Form, is_silent: bool, has_value: bool },
    Binary { code: u8, opaque: [u8; 4], hidden: Option<Status> },
}

impl Expected {
    #[inline]
    pub(crate) fn form(self) -> Form {
        if let Self::Text { form, .. } = self { form } else { Form::Binary }
    }

    pub(crate) fn error(self, reason: &str) -> Vec<u8> {
        match self {
            Self::Text { .. } => format!("SERVER_ERROR {reason}\r\n").into_bytes(),
            Self::Binary { code, opaque, .. } => encode(Dialect::Binary { code, opaque }, |out| {
                out.binary(Status::Unavailable, 0, reason.as_bytes());
            }),
        }
    }

    /// A server that could not read a line takes the value after it for further requests.
    #[inline]
    pub(crate) fn leaves_doubt(self, reply: &[u8]) -> bool {
        let doubtful = [&b"ERROR"[..], b"CLIENT_ERROR bad command line", b"CLIENT_ERROR bad data"];
        matches!(self, Self::Text { has_value: true, .. })
            && doubtful.iter().any(|error| reply.starts_with(error))
    }

    /// What the server would have sent for the request as the client made it.
    #[inline]
    pub(crate) fn for_client(self, reply: &[u8]) -> Cow<'_, [u8]> {
        match self {
            Self::Text { is_silent: true, .. } => Cow::default(),
            Self::Text { form: Form::Fenced, .. } => {
                reply.strip_suffix(FENCE_REPLY).unwrap_or(reply).into()
            }
            Self::Binary { hidden: Some(status), .. } if reply[6..8] == [0, status as u8] => {
                Cow::default()
            }
            // Quiet gets are how several keys are read, and clients drop them all at an error.
            Self::Binary { hidden: Some(Status::NotFound), .. }
                if reply[6..8] == [0, Status::Unavailable as u8] =>
            {
                Cow::default()
            }
            Self::Binary { code, hidden: Some(_), .. } => {
                [&[reply[0], code], &reply[2..]].concat().into()
            }
            _ => reply.into(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Session {
    parser: Parser,
}

impl Session {
    /// Deals with the request that `input` begins with.
    #[inline]
    pub(crate) fn step(&mut self, input: &[u8], table: &mut ArgsTable, to: &mut Exchange) -> Step {
        if self.parser.is_passing_over() {
            return Step::Took(self.parser.pass_over(input.len()));
        }
        table.clear();
        let request = match self.parser.parse(input, 0, MAX_ITEM_BYTES, table) {
            Ok(Some(request)) => request,
            Ok(None) => return Step::NeedsMore,
            Err(_) => return Step::Close,
        };
        let (args, bytes) = (table.args(request.frame, input), request.frame.bytes.of(input));
        let dialect = Dialect::of(request.kind, args);
        match request.kind {
            Kind::Text(verb) => text_request(verb, args, bytes, dialect, to),
            Kind::Binary(opcode) => binary_request(opcode, args, bytes, dialect, to),
            Kind::Faulty(fault) => answer(to, dialect, |out| out.fault(fault)),
        }
        match request.kind {
            Kind::Text(Verb::Quit) | Kind::Binary(Opcode::Quit) | Kind::Faulty(Fault::Shape) => {
                Step::Close
            }
            _ => Step::Took(bytes.len()),
        }
    }
}

fn encode(dialect: Dialect, write: impl FnOnce(&mut Reply)) -> Vec<u8> {
    let mut reply = Reply::default();
    reply.dialect = dialect;
    write(&mut reply);
    reply.joined().into_owned()
}

fn answer(to: &mut Exchange, dialect: Dialect, write: impl FnOnce(&mut Reply)) {
    to.replies.answer(&encode(dialect, write));
}

#[inline]
fn text_request(verb: Verb, args: Args, bytes: &[u8], dialect: Dialect, to: &mut Exchange) {
    let mut say = |line: &str| answer(to, dialect, |out| out.text_line(line));
    let value = verb.length_at().and_then(|_| args.get(args.len() - 1));
    let line = &bytes[..bytes.len() - value.map_or(0, |value| value.len() + 2)];
    // memcached reads a line only as far as a zero.
    if memchr::memchr(0, line).is_some()
        || line.len() > MAX_LINE_BYTES && verb.first_of_keys().is_none()
    {
        return answer(to, dialect, |out| out.fault(Fault::Format));
    }
    let form = match verb {
        Verb::Quit => return,
        Verb::MetaNoop => return say("MN"),
        Verb::Version => return say(&format!("VERSION {VERSION}")),
        Verb::FlushAll | Verb::Stats | Verb::Verbosity | Verb::Shutdown => {
            return say("SERVER_ERROR this command has no key to route by: send it to each server");
        }
        _ if let Some(first) = verb.first_of_keys() => return retrieval::forward(args, first, to),
        Verb::MetaGet | Verb::MetaDebug if may_echo_line_break(verb, args) => {
            return say(
                "CLIENT_ERROR a key with a line break cannot be returned through the proxy",
            );
        }
        Verb::MetaDebug => Form::Meta,
        _ if verb.is_meta() => match Flags::of(verb, args) {
            Ok(flags) if flags.has(b'q') => Form::Fenced,
            Ok(_) => Form::Meta,
            Err(error) => return say(&format!("CLIENT_ERROR {error}")),
        },
        _ => Form::Line,
    };
    let is_silent = dialect == Dialect::Text { is_silent: true };
    let expected = Expected::Text { form, is_silent, has_value: value.is_some() };
    forward(args, Wire::Text, expected, to, |out| {
        if is_silent {
            let words = text::words(verb, args);
            write_line(out, words.iter().take(words.len() - 1));
            out.extend_from_slice(&bytes[line.len()..]);
        } else {
            out.extend_from_slice(bytes);
        }
        // Versions differ in which replies `q` hides, so that is left to the server.
        if form == Form::Fenced {
            out.extend_from_slice(b"mn\r\n");
        }
    });
}

/// memcached returns a key that came in base 64 decoded, once the item has been appended to or
/// counted. What follows a line break in it would be taken for the next reply.
fn may_echo_line_break(verb: Verb, args: Args) -> bool {
    args.get(1).is_some_and(|key| key.contains(&b'\n'))
        && (verb == Verb::MetaDebug || flag_words(verb, args).iter().any(|it| it[0] == b'k'))
}

fn binary_request(opcode: Opcode, args: Args, bytes: &[u8], dialect: Dialect, to: &mut Exchange) {
    use Opcode::*;
    let Dialect::Binary { code, opaque } = dialect else { return };
    let is_quiet = args.get(0).and_then(Header::read).is_some_and(|header| header.is_quiet);
    let hidden = match opcode {
        Quit if is_quiet => return,
        Quit | Noop => return answer(to, dialect, |out| out.binary(Status::Ok, 0, b"")),
        Version => return answer(to, dialect, |out| out.binary(Status::Ok, 0, VERSION.as_bytes())),
        Flush | Stat | ListMechanisms | Authenticate => {
            return answer(to, dialect, |out| out.binary_failure(Status::Unknown));
        }
        Get | GetWithKey | Gat | GatWithKey => Status::NotFound,
        Touch | Set | Add | Replace | Append | Prepend | Delete | Increment | Decrement => {
            Status::Ok
        }
    };
    let loud = LOUD_OPCODES.iter().find(|pair| pair.0 == code).map_or(code, |pair| pair.1);
    let expected = Expected::Binary { code, opaque, hidden: is_quiet.then_some(hidden) };
    forward(args, Wire::Binary, expected, to, |out| {
        out.extend([bytes[0], loud]);
        out.extend_from_slice(&bytes[2..]);
    });
}

/// In every protocol, the key is the second argument.
#[inline]
fn forward(
    args: Args,
    wire: Wire,
    expected: Expected,
    to: &mut Exchange,
    write: impl FnOnce(&mut Vec<u8>),
) {
    let expected = exchange::Expected::Memcached(expected);
    match to.locate(args.get(1).unwrap_or_default()) {
        Some(server) => to.forward(server, wire, expected, write),
        None => to.fail(expected, NO_SERVER),
    }
}

#[inline]
fn write_line<'a>(out: &mut Vec<u8>, words: impl Iterator<Item = &'a [u8]>) {
    for word in words {
        out.extend_from_slice(word);
        out.push(b' ');
    }
    out.pop();
    out.extend_from_slice(b"\r\n");
}
