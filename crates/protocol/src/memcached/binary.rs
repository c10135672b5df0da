//! Binary requests: a header of 24 bytes, and then extras, a key and a value.

use super::{Broken, Fault, ITEM_HEADER_BYTES, Kind, MAX_KEY_BYTES, Progress};
use crate::args::ArgsTable;

pub(super) const REQUEST: u8 = 0x80;
pub(super) const RESPONSE: u8 = 0x81;
pub(super) const HEADER_BYTES: usize = 24;

/// A command, in either its usual or its quiet form.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Opcode {
    Get,
    GetWithKey,
    Gat,
    GatWithKey,
    Touch,
    Set,
    Add,
    Replace,
    Append,
    Prepend,
    Delete,
    Increment,
    Decrement,
    Flush,
    Stat,
    Noop,
    Version,
    Quit,
    ListMechanisms,
    Authenticate,
}

impl Opcode {
    /// With whether it is the quiet form.
    #[inline]
    fn of(code: u8) -> Option<(Self, bool)> {
        let opcode = match code {
            0x00 | 0x09 => Self::Get,
            0x0c | 0x0d => Self::GetWithKey,
            0x1d | 0x1e => Self::Gat,
            0x23 | 0x24 => Self::GatWithKey,
            0x1c => Self::Touch,
            0x01 | 0x11 => Self::Set,
            0x02 | 0x12 => Self::Add,
            0x03 | 0x13 => Self::Replace,
            0x0e | 0x19 => Self::Append,
            0x0f | 0x1a => Self::Prepend,
            0x04 | 0x14 => Self::Delete,
            0x05 | 0x15 => Self::Increment,
            0x06 | 0x16 => Self::Decrement,
            0x08 | 0x18 => Self::Flush,
            0x10 => Self::Stat,
            0x0a => Self::Noop,
            0x0b => Self::Version,
            0x07 | 0x17 => Self::Quit,
            0x20 => Self::ListMechanisms,
            0x21 | 0x22 => Self::Authenticate,
            _ => return None,
        };
        Some((opcode, matches!(code, 0x09 | 0x0d | 0x11..=0x1a | 0x1e | 0x24)))
    }

    /// Whether it takes parts of these lengths.
    fn accepts(self, extras: usize, key: usize, value: usize) -> bool {
        use Opcode::*;
        match self {
            Get | GetWithKey | Delete => (extras, value) == (0, 0) && key > 0,
            Gat | GatWithKey | Touch => (extras, value) == (4, 0) && key > 0,
            Set | Add | Replace => extras == 8 && key > 0,
            Append | Prepend | Authenticate => extras == 0 && key > 0,
            Increment | Decrement => (extras, value) == (20, 0) && key > 0,
            Flush => (key, value) == (0, 0) && matches!(extras, 0 | 4),
            Stat => (extras, value) == (0, 0),
            Noop | Version | Quit | ListMechanisms => extras + key + value == 0,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Ok = 0x00,
    NotFound = 0x01,
    Exists = 0x02,
    TooLarge = 0x03,
    Invalid = 0x04,
    NotStored = 0x05,
    NotANumber = 0x06,
    Denied = 0x20,
    Unknown = 0x81,
    OutOfMemory = 0x82,
    Unavailable = 0x86,
}

impl Status {
    pub(super) fn message(self) -> &'static str {
        match self {
            Self::Ok => "",
            Self::NotFound => "Not found",
            Self::Exists => "Data exists for key.",
            Self::TooLarge => "Too large.",
            Self::Invalid => "Invalid arguments",
            Self::NotStored => "Not stored.",
            Self::NotANumber => "Non-numeric server-side value for incr or decr",
            Self::Denied => "Auth failure.",
            Self::Unknown => "Unknown command",
            Self::OutOfMemory => "Out of memory",
            Self::Unavailable => "Temporary failure",
        }
    }
}

/// What a header says of its request.
#[derive(Debug, Clone, Copy)]
pub struct Header {
    pub opcode: Opcode,
    pub is_quiet: bool,
    /// There is none if it is zero.
    pub cas: Option<u64>,
}

impl Header {
    #[inline]
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let (opcode, is_quiet) = Opcode::of(*bytes.get(1)?)?;
        let cas = u64::from_be_bytes(*bytes.last_chunk()?);
        Some(Self { opcode, is_quiet, cas: Some(cas).filter(|&cas| cas != 0) })
    }
}

/// Returns where the request ends.
#[inline]
pub(super) fn parse(
    input: &[u8],
    start: usize,
    max_item_bytes: usize,
    progress: &mut Progress,
    table: &mut ArgsTable,
) -> Result<Option<(usize, Kind)>, Broken> {
    let Some(&[magic, code, key_high, key_low, extras, _, _, _, a, b, c, d, ..]) =
        input[start..].first_chunk::<HEADER_BYTES>()
    else {
        return Ok(None);
    };
    if magic != REQUEST {
        return Err(Broken);
    }
    let (extras, key) = (usize::from(extras), usize::from(u16::from_be_bytes([key_high, key_low])));
    let (body, extras_at) = (u32::from_be_bytes([a, b, c, d]) as usize, start + HEADER_BYTES);
    table.spans.push((start..extras_at).into());
    let (opcode, value) = match (Opcode::of(code), body.checked_sub(extras + key)) {
        (Some((opcode, _)), Some(value))
            if key <= MAX_KEY_BYTES && opcode.accepts(extras, key, value) =>
        {
            (opcode, value)
        }
        (None, Some(_)) if key <= MAX_KEY_BYTES => {
            progress.unwanted_bytes = body;
            return Ok(Some((extras_at, Kind::Faulty(Fault::UnknownOpcode))));
        }
        _ => return Ok(Some((extras_at, Kind::Faulty(Fault::Shape)))),
    };
    let (key_at, value_at) = (extras_at + extras, extras_at + extras + key);
    let is_too_large = ITEM_HEADER_BYTES + key + value > max_item_bytes;
    let end = if is_too_large { value_at } else { value_at + value };
    if input.len() < end {
        progress.declared_bytes = end - start;
        return Ok(None);
    }
    table.spans.extend([key_at..value_at, extras_at..key_at].map(crate::Span::from));
    if is_too_large {
        progress.unwanted_bytes = value;
        return Ok(Some((end, Kind::Faulty(Fault::TooLarge { replaces: opcode == Opcode::Set }))));
    }
    table.spans.push((value_at..end).into());
    Ok(Some((end, Kind::Binary(opcode))))
}
