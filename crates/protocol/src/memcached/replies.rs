//! Writing memcached's replies.

use super::binary::{self, Status};
use super::text::{self, Verb};
use super::{Fault, Kind};
use crate::args::Args;
use crate::reply::Reply;

/// How the request that is being answered wants its status, or an error, to be written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Resp,
    Text {
        is_silent: bool,
    },
    Binary {
        code: u8,
        opaque: [u8; 4],
    },
}

impl Dialect {
    /// For a request of either protocol.
    #[inline]
    pub fn of(kind: Kind, args: Args) -> Self {
        let first = args.get(0).unwrap_or_default();
        let is_silent = match kind {
            Kind::Text(verb) => verb.is_silenced_by(text::words(verb, args)),
            Kind::Faulty(Fault::Unknown) => false,
            Kind::Faulty(_) if let Some(verb) = Verb::named(first) => verb.is_silenced_by(args),
            Kind::Binary(_) | Kind::Faulty(_) => return Self::of_binary(first),
        };
        Self::Text { is_silent }
    }

    #[inline]
    fn of_binary(header: &[u8]) -> Self {
        let opaque = header.get(12..).and_then(<[u8]>::first_chunk).copied().unwrap_or_default();
        Self::Binary { code: header.get(1).copied().unwrap_or_default(), opaque }
    }
}

impl Reply {
    /// A line of the text protocol, unless the request has said `noreply`.
    #[inline]
    pub fn text_line(&mut self, line: &str) {
        if self.dialect != (Dialect::Text { is_silent: true }) {
            self.raw(line).raw(b"\r\n");
        }
    }

    /// All of a binary reply but its value.
    #[inline]
    pub fn binary_head(
        &mut self,
        status: Status,
        cas: u64,
        [extras, key]: [&[u8]; 2],
        value_bytes: usize,
    ) {
        let Dialect::Binary { code, opaque } = self.dialect else { return };
        let mut header = [0; binary::HEADER_BYTES];
        (header[0], header[1], header[4]) = (binary::RESPONSE, code, extras.len() as u8);
        header[2..4].copy_from_slice(&(key.len() as u16).to_be_bytes());
        header[6..8].copy_from_slice(&(status as u16).to_be_bytes());
        let body_bytes = (extras.len() + key.len() + value_bytes) as u32;
        header[8..12].copy_from_slice(&body_bytes.to_be_bytes());
        header[12..16].copy_from_slice(&opaque);
        header[16..].copy_from_slice(&cas.to_be_bytes());
        self.raw(header).raw(extras).raw(key);
    }

    /// A binary reply with nothing but a value.
    pub fn binary(&mut self, status: Status, cas: u64, value: &[u8]) {
        self.binary_head(status, cas, [&[], &[]], value.len());
        self.raw(value);
    }

    pub fn binary_failure(&mut self, status: Status) {
        self.binary(status, 0, status.message().as_bytes());
    }

    /// memcached's answer to a faulty request.
    pub fn fault(&mut self, fault: Fault) {
        let line = match fault {
            Fault::Unknown => "ERROR",
            Fault::UnknownOpcode => return self.binary_failure(Status::Unknown),
            Fault::Shape => return self.binary_failure(Status::Invalid),
            Fault::TooLarge { .. } if matches!(self.dialect, Dialect::Binary { .. }) => {
                return self.binary_failure(Status::TooLarge);
            }
            Fault::TooLarge { .. } => "SERVER_ERROR object too large for cache",
            Fault::Format => "CLIENT_ERROR bad command line format",
            Fault::DeleteUsage => {
                "CLIENT_ERROR bad command line format.  Usage: delete <key> [noreply]"
            }
            Fault::Delta => "CLIENT_ERROR invalid numeric delta argument",
            Fault::Exptime => "CLIENT_ERROR invalid exptime argument",
            Fault::TooManyFlags => "CLIENT_ERROR options flags too long",
            Fault::Encoding => "CLIENT_ERROR error decoding key",
            Fault::Flag => "CLIENT_ERROR invalid or duplicate flag",
            Fault::Chunk => "CLIENT_ERROR bad data chunk",
        };
        self.text_line(line);
    }

    /// The nearest that memcached has to one of Redis's errors.
    #[cold]
    pub(crate) fn translated_error(&mut self, message: &[u8]) {
        let message = String::from_utf8_lossy(message).replace(['\r', '\n'], " ");
        let (status, line) = match message.split_once(' ').unwrap_or_default() {
            ("NOAUTH", _) => (Status::Denied, "CLIENT_ERROR unauthenticated".into()),
            ("WRONGPASS", _) => (Status::Denied, "CLIENT_ERROR authentication failure".into()),
            ("NOPERM", _) => (Status::Denied, format!("CLIENT_ERROR {message}")),
            ("OOM", _) => (Status::OutOfMemory, "SERVER_ERROR out of memory storing object".into()),
            _ => (Status::Unavailable, format!("SERVER_ERROR {message}")),
        };
        match self.dialect {
            Dialect::Binary { .. } if status == Status::Unavailable => {
                self.binary(status, 0, message.as_bytes())
            }
            Dialect::Binary { .. } => self.binary_failure(status),
            _ => self.text_line(&line),
        }
    }
}
