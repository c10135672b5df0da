//! What a cache entry records beyond its value: when to refresh it, and its tags.
//!
//! | Field | Bytes |
//! | --- | --- |
//! | how long before its expiry it is to be refreshed | 4 |
//! | stamp, if there are tags | 8 |
//! | each tag | 8 |
//! | memcached's [`Item`], which may also stand alone | an odd number |

use smallvec::SmallVec;

use crate::item::{Item, MAX_ITEM_BYTES};

pub const MAX_TAGS: usize = 1024;

const REFRESH_BYTES: usize = 4;

/// A digest of a tag's name.
pub type Tag = [u8; 8];

/// The note of an entry, which for most is [`NONE`](Self::NONE).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Note<'a>(pub(crate) &'a [u8]);

impl<'a> Note<'a> {
    pub const NONE: Self = Self(&[]);

    #[inline]
    pub fn is_none(self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn refresh_ms(self) -> u32 {
        Item::split(self.0).0.first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes))
    }

    /// A time by the user's own clock, at which its tags were known to be good.
    #[inline]
    pub fn stamp(self) -> u64 {
        self.words().first().map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }

    #[inline]
    pub fn tags(self) -> &'a [Tag] {
        self.words().get(1..).unwrap_or_default()
    }

    #[inline]
    pub fn item(self) -> Option<Item> {
        Item::decode(Item::split(self.0).1)
    }

    #[inline]
    fn words(self) -> &'a [[u8; 8]] {
        Item::split(self.0).0.get(REFRESH_BYTES..).unwrap_or_default().as_chunks().0
    }

    /// Whether a note of this length has tags.
    #[inline]
    pub(crate) fn is_tagged(len: usize) -> bool {
        len > REFRESH_BYTES + MAX_ITEM_BYTES
    }
}

#[derive(Debug, Clone, Default)]
pub struct OwnedNote(SmallVec<[u8; 32]>);

impl OwnedNote {
    /// There may be at most [`MAX_TAGS`].
    pub fn new(refresh_ms: u32, stamp: u64, tags: &[Tag]) -> Self {
        assert!(tags.len() <= MAX_TAGS);
        let mut bytes = SmallVec::from_slice(&refresh_ms.to_le_bytes());
        if !tags.is_empty() {
            bytes.extend_from_slice(&stamp.to_le_bytes());
            bytes.extend_from_slice(tags.as_flattened());
        }
        Self(bytes)
    }

    /// With this item in place of any that it has.
    #[inline]
    pub fn with_item(mut self, item: Option<Item>) -> Self {
        self.0.truncate(Item::split(&self.0).0.len());
        item.into_iter().for_each(|item| self.0.extend_from_slice(&item.encode()));
        self
    }

    #[inline]
    pub fn as_note(&self) -> Note<'_> {
        Note(&self.0)
    }
}

impl From<Note<'_>> for OwnedNote {
    #[inline]
    fn from(note: Note) -> Self {
        if note.is_none() { Self::default() } else { Self(SmallVec::from_slice(note.0)) }
    }
}
