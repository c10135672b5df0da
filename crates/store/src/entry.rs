//! The bytes of one entry.
//!
//! | Field | Short form | Long form |
//! | --- | --- | --- |
//! | flags, kind and [`Generation`] | 1 | 1 |
//! | [`Usage`] | 4 | 4 |
//! | key length | 1 | 4 |
//! | value length | 1 | 2 |
//! | note length | | 2 |
//! | expiry, if there is one | 6 | 8 |
//! | key, value, and then any [`Note`] | | |

use std::ops::Range;

use crate::arena::{ARENA_BITS, BLOCK_ALIGN};
use crate::note::Note;
use crate::types::Type;
use crate::usage::{Moment, Usage};

/// A longer collection lives apart from its entry, as an [`Object`](crate::Object).
pub const MAX_INLINE_BYTES: usize = 8 * 1024;

/// The same for a string. The allocator serves anything longer in whole pages, whereas sizes up to
/// this share its pages, which a few survivors then keep from being given back.
pub const MAX_INLINE_STRING_BYTES: usize = 14 * 1024;

/// The longest key, which with the rest of its entry must fit a 32-bit size.
const MAX_KEY_BYTES: usize = 4000 * 1024 * 1024;

const LONG: u8 = 1 << 2;
const EXPIRES: u8 = 1 << 3;
const KIND_SHIFT: u32 = 4;
const KIND: u8 = 0b111 << KIND_SHIFT;
const GENERATION: u8 = 1 << 7;

/// The bits of the first byte that say nothing about the key or its value.
const KEPT_BITS: u8 = ARENA_BITS | GENERATION;

const SHORT_HEADER_BYTES: usize = 7;
const LONG_HEADER_BYTES: usize = 13;
const SHORT_EXPIRY_BYTES: usize = 6;
const LONG_EXPIRY_BYTES: usize = 8;

/// What the bytes of a value that is packed into its entry mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A string that was stored whole.
    String,
    /// A string that has been changed in place.
    EditedString,
    /// A small collection.
    Packed(Type),
}

/// In place of a kind: the value's bytes are the number of an object.
const OBJECT: u8 = 7;

/// One bit, by which a capture tells the entries that it has yet to copy.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Generation(u8);

impl Generation {
    pub(crate) fn next(self) -> Self {
        Self(self.0 ^ GENERATION)
    }
}

impl Kind {
    #[inline]
    fn from_bits(bits: u8) -> Option<Self> {
        match bits {
            0 => Some(Self::String),
            1 => Some(Self::EditedString),
            2 => Some(Self::Packed(Type::List)),
            3 => Some(Self::Packed(Type::Set)),
            4 => Some(Self::Packed(Type::SortedSet)),
            5 => Some(Self::Packed(Type::Hash)),
            _ => None,
        }
    }

    #[inline(always)]
    fn to_bits(self) -> u8 {
        match self {
            Self::String | Self::Packed(Type::String) => 0,
            Self::EditedString => 1,
            Self::Packed(Type::Stream | Type::Bloom) => unreachable!("these have no packed form"),
            Self::Packed(collection) => 1 + collection as u8,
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
    pub(crate) note: Note<'a>,
}

/// Where the fields of an entry lie.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Layout {
    flags: u8,
    key_at: u8,
    value_len: u16,
    note_len: u16,
    key_len: u32,
}

impl Layout {
    #[inline(always)]
    pub(crate) fn of(block: &[u8]) -> Self {
        let [flags, .., key_len, value_len] = field::<SHORT_HEADER_BYTES>(block, 0);
        if flags & LONG == 0 {
            Self::new(flags, key_len.into(), value_len.into(), 0)
        } else {
            std::hint::cold_path();
            Self::new(
                flags,
                u32::from_le_bytes(field(block, 5)),
                u16::from_le_bytes(field(block, 9)),
                u16::from_le_bytes(field(block, 11)),
            )
        }
    }

    #[inline(always)]
    fn new(flags: u8, key_len: u32, value_len: u16, note_len: u16) -> Self {
        let (header, expiry) = match flags & LONG {
            0 => (SHORT_HEADER_BYTES, SHORT_EXPIRY_BYTES),
            _ => (LONG_HEADER_BYTES, LONG_EXPIRY_BYTES),
        };
        let key_at = header + if flags & EXPIRES == 0 { 0 } else { expiry };
        Self { flags: flags & !KEPT_BITS, key_at: key_at as u8, key_len, value_len, note_len }
    }

    /// `None` if the value is the number of an object.
    #[inline]
    pub(crate) fn kind(self) -> Option<Kind> {
        Kind::from_bits(self.flags >> KIND_SHIFT)
    }

    /// Whether the value is a string, and in the entry.
    #[inline]
    pub(crate) fn is_string(self) -> bool {
        self.flags >> KIND_SHIFT <= Kind::EditedString.to_bits()
    }

    #[inline]
    pub(crate) fn is_object(self) -> bool {
        self.flags >> KIND_SHIFT == OBJECT
    }

    #[inline]
    pub(crate) fn is_tagged(self) -> bool {
        Note::is_tagged(self.note_len.into())
    }

    #[inline(always)]
    pub(crate) fn expiry_ms(self, block: &[u8]) -> Option<i64> {
        if self.flags & EXPIRES == 0 {
            return None;
        }
        // Either form is read as the eight bytes before the key. A short one is the last six.
        let bits = u64::from_le_bytes(field(block, usize::from(self.key_at) - LONG_EXPIRY_BYTES));
        Some(if self.flags & LONG == 0 { bits >> 16 } else { bits }.cast_signed())
    }

    #[inline]
    pub(crate) fn key(self) -> Range<usize> {
        usize::from(self.key_at)..usize::from(self.key_at) + self.key_len as usize
    }

    #[inline]
    pub(crate) fn value(self) -> Range<usize> {
        self.key().end..self.key().end + usize::from(self.value_len)
    }

    #[inline]
    pub(crate) fn note(self) -> Range<usize> {
        self.value().end..self.value().end + usize::from(self.note_len)
    }

    #[inline]
    pub(crate) fn block_bytes(self) -> usize {
        self.note().end.next_multiple_of(BLOCK_ALIGN)
    }
}

impl<'a> Record<'a> {
    #[inline(always)]
    pub(crate) fn read(block: &'a [u8]) -> Self {
        let layout = Layout::of(block);
        Self {
            key: &block[layout.key()],
            kind: layout.kind(),
            value: &block[layout.value()],
            expiry_ms: layout.expiry_ms(block),
            usage: read_usage(block),
            note: Note(&block[layout.note()]),
        }
    }

    /// The layout that [`write`](Self::write) needs.
    #[inline(always)]
    pub(crate) fn layout(&self) -> Layout {
        let short = self.key.len() | self.value.len() <= u8::MAX.into()
            && self.note.is_none()
            && self.expiry_ms.is_none_or(|at| at >> (8 * SHORT_EXPIRY_BYTES) == 0);
        assert!(
            short || self.key.len() <= MAX_KEY_BYTES && self.value.len() <= MAX_INLINE_STRING_BYTES
        );
        let kind = if let Some(kind) = self.kind { kind.to_bits() } else { OBJECT };
        let flags = kind << KIND_SHIFT
            | if short { 0 } else { LONG }
            | if self.expiry_ms.is_some() { EXPIRES } else { 0 };
        Layout::new(flags, self.key.len() as u32, self.value.len() as u16, self.note.0.len() as u16)
    }

    #[inline]
    pub(crate) fn write(&self, layout: Layout, block: &mut [u8]) {
        block[0] = block[0] & KEPT_BITS | layout.flags;
        write_usage(block, self.usage);
        if layout.flags & LONG == 0 {
            block[5..7].copy_from_slice(&[layout.key_len as u8, layout.value_len as u8]);
        } else {
            block[5..9].copy_from_slice(&layout.key_len.to_le_bytes());
            block[9..11].copy_from_slice(&layout.value_len.to_le_bytes());
            block[11..13].copy_from_slice(&layout.note_len.to_le_bytes());
        }
        block[layout.key()].copy_from_slice(self.key);
        self.write_over_its_like(layout, block);
    }

    /// Writes only what can differ from an entry with the same key and layout.
    #[inline(always)]
    pub(crate) fn write_over_its_like(&self, layout: Layout, block: &mut [u8]) {
        match self.expiry_ms.map(i64::to_le_bytes) {
            Some(expiry) if layout.flags & LONG == 0 => {
                block[7..13].copy_from_slice(&expiry[..SHORT_EXPIRY_BYTES]);
            }
            Some(expiry) => block[13..21].copy_from_slice(&expiry),
            None => {}
        }
        block[layout.value()].copy_from_slice(self.value);
        if !self.note.is_none() {
            block[layout.note()].copy_from_slice(self.note.0);
        }
    }
}

#[inline(always)]
pub(crate) fn touch(block: &mut [u8], moment: Moment) {
    write_usage(block, read_usage(block).touched(moment));
}

#[inline]
pub(crate) fn write_kind(block: &mut [u8], kind: Kind) {
    block[0] = block[0] & !KIND | kind.to_bits() << KIND_SHIFT;
}

#[inline]
pub(crate) fn read_generation(block: &[u8]) -> Generation {
    Generation(block[0] & GENERATION)
}

#[inline]
pub(crate) fn write_generation(block: &mut [u8], Generation(bit): Generation) {
    block[0] = block[0] & !GENERATION | bit;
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
