//! memcached's requests: the text protocol with its meta commands, and the binary protocol.
//!
//! Invariant: a faulty request takes up the same bytes as in memcached, so the stream stays in step
//! wherever memcached's does. A value that is refused for its size is passed over as it arrives.

pub mod binary;
pub mod meta;
mod replies;
pub mod text;

use self::binary::Opcode;
pub use self::replies::Dialect;
use self::text::Verb;
use crate::args::{ArgsTable, Frame};

pub const MAX_KEY_BYTES: usize = 250;

/// What memcached counts against the size of an item, beyond its key and its value.
pub const ITEM_HEADER_BYTES: usize = 59;

/// One request, or as much of a faulty one as is worth keeping.
///
/// A text request's arguments are its words, and then its value if it has one. A binary request's
/// are its header, its key, its extras and its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Request {
    pub frame: Frame,
    pub kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text(Verb),
    Binary(Opcode),
    Faulty(Fault),
}

/// What is wrong with a request that can be answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Unknown,
    Format,
    DeleteUsage,
    Delta,
    Exptime,
    TooManyFlags,
    /// Of a key in base 64.
    Encoding,
    /// The same, in a command that has one error for every fault in its flags.
    Flag,
    Chunk,
    /// It has no value among its arguments. If it would have replaced an item whatever that held,
    /// the item is now out of date.
    TooLarge {
        replaces: bool,
    },
    UnknownOpcode,
    /// A binary request with parts that its command does not take. The connection is to be closed.
    Shape,
}

/// Input that cannot be followed, or is HTTP. The connection is closed without a word.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Broken;

/// Finds the requests in one connection's input, whose first byte says which protocol it speaks.
#[derive(Debug, Default)]
pub struct Parser {
    is_binary: Option<bool>,
    progress: Progress,
}

/// What is known of the input that follows the last request.
#[derive(Debug, Default)]
struct Progress {
    /// So much of it has no line break.
    searched_bytes: usize,
    /// The request is this long.
    declared_bytes: usize,
    /// So much of it is to be passed over.
    unwanted_bytes: usize,
}

impl Parser {
    /// Parses the request that begins at `input[start]`, or returns `None` if it has not all arrived.
    /// Whatever is [unwanted](Self::pass_over) must have been passed over.
    #[inline]
    pub fn parse(
        &mut self,
        input: &[u8],
        start: usize,
        max_item_bytes: usize,
        table: &mut ArgsTable,
    ) -> Result<Option<Request>, Broken> {
        let arrived = input.len() - start;
        if arrived == 0 || arrived < self.progress.declared_bytes || self.is_passing_over() {
            return Ok(None);
        }
        self.progress.declared_bytes = 0;
        let first_arg = table.spans.len();
        let parse = match *self.is_binary.get_or_insert(input[start] == binary::REQUEST) {
            true => binary::parse,
            false => text::parse,
        };
        let Some((end, kind)) = parse(input, start, max_item_bytes, &mut self.progress, table)?
        else {
            table.spans.truncate(first_arg);
            return Ok(None);
        };
        let flags = match kind {
            Kind::Text(verb) if verb.is_meta() => Some(verb),
            // Without its value, it has the shape of any other meta command.
            Kind::Faulty(Fault::TooLarge { .. }) if table.spans[first_arg].of(input) == b"ms" => {
                Some(Verb::MetaDelete)
            }
            _ => None,
        };
        let decoded =
            flags.map_or(Ok(false), |verb| meta::decode_key(input, first_arg, verb, table));
        let (kind, is_inline) =
            decoded.map_or_else(|fault| (Kind::Faulty(fault), false), |it| (kind, it));
        let args = (first_arg..table.spans.len()).into();
        Ok(Some(Request { frame: Frame { bytes: (start..end).into(), args, is_inline }, kind }))
    }

    /// Whether the last request is followed by a value that nobody wants.
    pub fn is_passing_over(&self) -> bool {
        self.progress.unwanted_bytes > 0
    }

    /// Returns how many of the bytes that have `arrived` since that request are to be dropped.
    pub fn pass_over(&mut self, arrived: usize) -> usize {
        let dropped = arrived.min(self.progress.unwanted_bytes);
        self.progress.unwanted_bytes -= dropped;
        dropped
    }

    /// For when earlier requests are to be parsed again.
    pub fn rewind(&mut self) {
        self.progress = Progress::default();
    }

    /// The length of the unfinished request, if that is known, or 0.
    pub fn declared_bytes(&self) -> usize {
        self.progress.declared_bytes
    }
}

/// Reads a number as C's library does: after any white space, and up to any more.
#[inline]
pub fn number<T: TryFrom<i128>>(text: &[u8]) -> Option<T> {
    if let [digit @ b'0'..=b'9'] = text {
        return i128::from(digit - b'0').try_into().ok();
    }
    let word = text.trim_ascii_start().split(u8::is_ascii_whitespace).next()?;
    let (sign, digits) = match word {
        [b'-', digits @ ..] => (-1, digits),
        [b'+', digits @ ..] | digits => (1, digits),
    };
    let add = |sum: u64, &digit: &u8| {
        sum.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
    };
    let magnitude = digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())?;
    (sign * i128::from(magnitude)).try_into().ok()
}

#[cfg(test)]
mod tests;
