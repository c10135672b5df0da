//! The ids of entries, as clients write them and as they are answered.

use levee_protocol::parse_i64;
use levee_store::types::stream::Id;

use crate::commands::prelude::*;

const INVALID_ID: CommandError =
    CommandError::Fixed("ERR Invalid stream ID specified as stream command argument");
const INVALID_START: CommandError = CommandError::Fixed("ERR invalid start ID for the interval");
const INVALID_END: CommandError = CommandError::Fixed("ERR invalid end ID for the interval");

const MAX_ID_BYTES: usize = 127;

/// The id that `XADD` is asked for.
#[derive(Clone, Copy)]
pub(super) enum NewId {
    /// `*`
    Next,
    /// `ms-*`
    NextIn {
        ms: u64,
    },
    Exactly(Id),
}

impl NewId {
    #[inline]
    pub(super) fn parse(text: &[u8]) -> Result<Self> {
        match text {
            b"*" => Ok(Self::Next),
            _ => match split(text)? {
                (ms, Some(b"*")) => Ok(Self::NextIn { ms }),
                _ => parse(text).map(Self::Exactly),
            },
        }
    }

    /// `None` if it would not come after `last`.
    #[inline]
    pub(super) fn after(self, last: Id, now_ms: i64) -> Option<Id> {
        let first_in = |ms| Id { ms, sequence: 0 };
        let next = last.next()?;
        match self {
            Self::Next => Some(next.max(first_in(now_ms.try_into().unwrap_or(0)))),
            Self::NextIn { ms } => Some(next.max(first_in(ms))).filter(|id| id.ms == ms),
            Self::Exactly(id) => (id >= next).then_some(id),
        }
    }
}

/// Reads `ms-sequence`, or `ms` for the first id of that millisecond.
#[inline]
pub(super) fn parse(text: &[u8]) -> Result<Id> {
    parse_with_default(text, 0)
}

/// Reads them all, having first checked that each is an id.
pub(super) fn parse_all(texts: levee_protocol::Args) -> Result<impl Iterator<Item = Id>> {
    // A command that fails at its first id has changed nothing, so that one is read only once.
    let mut ids = texts.iter().map(parse);
    let first = ids.next().transpose()?;
    ids.try_for_each(|id| id.map(drop))?;
    Ok(first.into_iter().chain(texts.skip(1).iter().flat_map(parse)))
}

/// As [`parse`], but `-` and `+` are the least and the greatest id.
pub(super) fn parse_or_extreme(text: &[u8], default_sequence: u64) -> Result<Id> {
    match text {
        b"-" => Ok(Id::ZERO),
        b"+" => Ok(Id::MAX),
        _ => parse_with_default(text, default_sequence),
    }
}

/// Reads the first id of a range, which a leading `(` leaves out.
pub(super) fn parse_start(text: &[u8]) -> Result<Id> {
    match text {
        [b'(', id @ ..] => parse(id)?.next().ok_or(INVALID_START),
        _ => parse_or_extreme(text, 0),
    }
}

pub(super) fn parse_end(text: &[u8]) -> Result<Id> {
    match text {
        [b'(', id @ ..] => parse_with_default(id, u64::MAX)?.previous().ok_or(INVALID_END),
        _ => parse_or_extreme(text, u64::MAX),
    }
}

#[inline]
fn parse_with_default(text: &[u8], default_sequence: u64) -> Result<Id> {
    let (ms, sequence) = split(text)?;
    Ok(Id { ms, sequence: sequence.map_or(Ok(default_sequence), number)? })
}

/// The milliseconds, and whatever follows the dash.
#[inline]
fn split(text: &[u8]) -> Result<(u64, Option<&[u8]>)> {
    match text.iter().position(|&byte| byte == b'-') {
        _ if text.len() > MAX_ID_BYTES => Err(INVALID_ID),
        Some(dash) => Ok((number(&text[..dash])?, Some(&text[dash + 1..]))),
        None => Ok((number(text)?, None)),
    }
}

#[inline]
fn number(text: &[u8]) -> Result<u64> {
    match parse_i64(text).map_or_else(|| loose_number(text), |number| number.try_into().ok()) {
        Some(number) => Ok(number),
        None => Err(INVALID_ID),
    }
}

/// Redis also takes whatever C's `strtoull` does: leading spaces and zeros, and either sign.
#[cold]
fn loose_number(text: &[u8]) -> Option<u64> {
    let text = str::from_utf8(text).ok()?.trim_start_matches(|c| matches!(c, ' ' | '\t'..='\r'));
    match text.strip_prefix('-') {
        Some(digits) if !digits.starts_with('+') => digits.parse().ok().map(u64::wrapping_neg),
        _ => text.parse().ok(),
    }
}

/// Two numbers of 20 digits, and a dash.
const MAX_TEXT_BYTES: usize = 41;

/// An id as `ms-sequence`.
pub(super) struct IdText {
    text: [u8; MAX_TEXT_BYTES],
    len: usize,
}

impl IdText {
    #[inline]
    pub(super) fn of(id: Id) -> Self {
        let (mut text, mut digits) = ([b'-'; MAX_TEXT_BYTES], itoa::Buffer::new());
        let mut len = 0;
        for number in [id.ms, id.sequence] {
            let number = digits.format(number).as_bytes();
            text[len..len + number.len()].copy_from_slice(number);
            len += number.len() + 1;
        }
        Self { text, len: len - 1 }
    }
}

impl AsRef<[u8]> for IdText {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.text[..self.len]
    }
}

#[inline]
pub(super) fn write_id(id: Id, out: &mut Reply) {
    out.bulk(IdText::of(id));
}
