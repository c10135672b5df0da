//! The bytes of one entry.
//!
//! | Field | Short form | Long form |
//! | --- | --- | --- |
//! | flags and kind | 1 | 1 |
//! | [`Usage`] | 4 | 4 |
//! | key length | 1 | 4 |
//! | value length | 1 | 2 |
//! | expiry, if there is one | 6 | 8 |
//! | key, then value | | |

use std::ops::Range;

use crate::arena::{ARENA_BITS, BLOCK_ALIGN};
use crate::usage::Usage;

/// A longer value lives apart from its entry, as an [`Object`](crate::Object).
pub const MAX_INLINE_BYTES: usize = 8 * 1024;

/// The longest key, which with the rest of its entry must fit a 32-bit size.
pub const MAX_KEY_BYTES: usize = 4000 * 1024 * 1024;

const LONG: u8 = 1 << 2;
const EXPIRES: u8 = 1 << 3;
const KIND_SHIFT: u32 = 4;

const SHORT_HEADER_BYTES: usize = 7;
const LONG_HEADER_BYTES: usize = 11;
const SHORT_EXPIRY_BYTES: usize = 6;
const LONG_EXPIRY_BYTES: usize = 8;

/// What the bytes of a value that is packed into its entry mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A string that was stored whole.
    String,
    /// A string that has been changed in place.
    EditedString,
}

/// In place of a kind: the value's bytes are the number of an object.
const OBJECT: u8 = 15;

impl Kind {
    #[inline]
    fn from_bits(bits: u8) -> Option<Self> {
        match bits {
            0 => Some(Self::String),
            1 => Some(Self::EditedString),
            _ => None,
        }
    }
}

/// An entry, to be read where it lies or written somewhere.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Record<'a> {
    pub(crate) key: &'a [u8],
    /// `None` if the value is the number of an object.
    pub(crate) kind: Option<Kind>,
    pub(crate) value: &'a [u8],
    pub(crate) expiry_ms: Option<i64>,
    pub(crate) usage: Usage,
}

/// Where the fields of an entry lie.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Layout {
    flags: u8,
    key_at: usize,
    key_len: usize,
    value_len: usize,
}

impl Layout {
    #[inline(always)]
    pub(crate) fn of(block: &[u8]) -> Self {
        let [flags, .., key_len, value_len] = field::<SHORT_HEADER_BYTES>(block, 0);
        if flags & LONG == 0 {
            Self::new(flags, key_len.into(), value_len.into())
        } else {
            let key_len = u32::from_le_bytes(field(block, 5));
            Self::new(flags, key_len as usize, u16::from_le_bytes(field(block, 9)).into())
        }
    }

    #[inline(always)]
    fn new(flags: u8, key_len: usize, value_len: usize) -> Self {
        let (header, expiry) = match flags & LONG {
            0 => (SHORT_HEADER_BYTES, SHORT_EXPIRY_BYTES),
            _ => (LONG_HEADER_BYTES, LONG_EXPIRY_BYTES),
        };
        let key_at = header + if flags & EXPIRES == 0 { 0 } else { expiry };
        Self { flags, key_at, key_len, value_len }
    }

    #[inline]
    pub(crate) fn key(self) -> Range<usize> {
        self.key_at..self.key_at + self.key_len
    }

    #[inline]
    pub(crate) fn value(self) -> Range<usize> {
        self.key().end..self.key().end + self.value_len
    }

    #[inline]
    pub(crate) fn block_bytes(self) -> usize {
        self.value().end.next_multiple_of(BLOCK_ALIGN)
    }
}

impl<'a> Record<'a> {
    #[inline(always)]
    pub(crate) fn read(block: &'a [u8]) -> Self {
        let layout = Layout::of(block);
        let expiry_ms = match layout.flags & (EXPIRES | LONG) {
            0 | LONG => None,
            // One load of eight bytes that end with the expiry, less the two before it.
            EXPIRES => Some((u64::from_le_bytes(field(block, layout.key_at - 8)) >> 16) as i64),
            _ => Some(i64::from_le_bytes(field(block, LONG_HEADER_BYTES))),
        };
        Self {
            key: &block[layout.key()],
            kind: Kind::from_bits(layout.flags >> KIND_SHIFT),
            value: &block[layout.value()],
            expiry_ms,
            usage: read_usage(block),
        }
    }

    /// The layout that [`write`](Self::write) needs.
    #[inline]
    pub(crate) fn layout(&self) -> Layout {
        assert!(self.key.len() <= MAX_KEY_BYTES && self.value.len() <= MAX_INLINE_BYTES);
        let short = self.key.len().max(self.value.len()) <= u8::MAX.into()
            && self.expiry_ms.is_none_or(|at| at >> (8 * SHORT_EXPIRY_BYTES) == 0);
        let flags = self.kind.map_or(OBJECT, |kind| kind as u8) << KIND_SHIFT
            | if short { 0 } else { LONG }
            | if self.expiry_ms.is_some() { EXPIRES } else { 0 };
        Layout::new(flags, self.key.len(), self.value.len())
    }

    #[inline]
    pub(crate) fn write(&self, layout: Layout, block: &mut [u8]) {
        block[0] = block[0] & ARENA_BITS | layout.flags;
        write_usage(block, self.usage);
        let expiry = self.expiry_ms.map(i64::to_le_bytes);
        if layout.flags & LONG == 0 {
            block[5..7].copy_from_slice(&[layout.key_len as u8, layout.value_len as u8]);
            if let Some(expiry) = expiry {
                block[7..13].copy_from_slice(&expiry[..SHORT_EXPIRY_BYTES]);
            }
        } else {
            block[5..9].copy_from_slice(&(layout.key_len as u32).to_le_bytes());
            block[9..11].copy_from_slice(&(layout.value_len as u16).to_le_bytes());
            if let Some(expiry) = expiry {
                block[11..19].copy_from_slice(&expiry);
            }
        }
        block[layout.key()].copy_from_slice(self.key);
        block[layout.value()].copy_from_slice(self.value);
    }
}

#[inline]
pub(crate) fn read_usage(block: &[u8]) -> Usage {
    Usage::from_bits(u32::from_le_bytes(field(block, 1)))
}

#[inline]
pub(crate) fn write_usage(block: &mut [u8], usage: Usage) {
    block[1..5].copy_from_slice(&usage.to_bits().to_le_bytes());
}

#[inline(always)]
fn field<const N: usize>(block: &[u8], at: usize) -> [u8; N] {
    *block[at..].first_chunk().expect("an entry lies within its page")
}
