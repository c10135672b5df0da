//! What memcached keeps beside a value. It is the end of the entry's note.
//!
//! | Field | Bytes |
//! | --- | --- |
//! | CAS | 4, 6 or 8 |
//! | the client's flags | 0, 2 or 4 |
//! | those two lengths, and the three marks | 1 |
//!
//! So a note has an item exactly if its length is odd.

use smallvec::SmallVec;

pub(crate) const MAX_ITEM_BYTES: usize = 13;

const STALE: u8 = 1 << 4;
const CLAIMED: u8 = 1 << 5;
const FETCHED: u8 = 1 << 6;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Item {
    pub cas: u64,
    pub flags: u32,
    /// It has been invalidated, and is served until it is replaced.
    pub is_stale: bool,
    /// Some reader has been told to reload it.
    pub is_claimed: bool,
    pub is_fetched: bool,
}

/// The lengths of the CAS and the flags.
#[inline]
fn lengths(last_byte: u8) -> (usize, usize) {
    (4 + 2 * usize::from(last_byte & 3), 2 * usize::from(last_byte >> 2 & 3))
}

#[inline]
fn number(bytes: &[u8]) -> u64 {
    let pairs = bytes.as_chunks().0.iter().rev();
    pairs.fold(0, |number, &pair| number << 16 | u64::from(u16::from_le_bytes(pair)))
}

impl Item {
    /// A note's bytes before any item, and that item's.
    #[inline]
    pub(crate) fn split(note: &[u8]) -> (&[u8], &[u8]) {
        match note {
            [.., last] if !note.len().is_multiple_of(2) => {
                let (cas_bytes, flags_bytes) = lengths(*last);
                note.split_at(note.len().saturating_sub(cas_bytes + flags_bytes + 1))
            }
            _ => (note, &[]),
        }
    }

    #[inline]
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (&last, numbers) = bytes.split_last()?;
        let (cas_bytes, flags_bytes) = lengths(last);
        let (cas, flags) = numbers.split_at_checked(cas_bytes)?;
        (cas_bytes <= 8 && flags_bytes <= 4 && flags.len() == flags_bytes).then(|| Self {
            cas: number(cas),
            flags: number(flags) as u32,
            is_stale: last & STALE != 0,
            is_claimed: last & CLAIMED != 0,
            is_fetched: last & FETCHED != 0,
        })
    }

    #[inline]
    pub fn encode(self) -> SmallVec<[u8; 16]> {
        let pairs = |number: u64| (u64::BITS - number.leading_zeros()).div_ceil(16) as u8;
        let last = (pairs(self.cas).max(2) - 2) | pairs(self.flags.into()) << 2;
        let ((cas_bytes, flags_bytes), mut bytes) = (lengths(last), [0; 16]);
        bytes[..8].copy_from_slice(&self.cas.to_le_bytes());
        bytes[cas_bytes..cas_bytes + 4].copy_from_slice(&self.flags.to_le_bytes());
        bytes[cas_bytes + flags_bytes] = self.marked(last);
        SmallVec::from_buf_and_len(bytes, cas_bytes + flags_bytes + 1)
    }

    /// The last byte of an item like this one, with this one's marks.
    #[inline]
    pub(crate) fn marked(self, last_byte: u8) -> u8 {
        let mark = |is_set, bit| if is_set { bit } else { 0 };
        last_byte & 0xf
            | mark(self.is_stale, STALE)
            | mark(self.is_claimed, CLAIMED)
            | mark(self.is_fetched, FETCHED)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::any;
    use proptest::{prop_assert_eq, proptest};

    use super::*;
    use crate::note::{Note, OwnedNote};

    proptest! {
        #[test]
        fn an_item_and_the_rest_of_its_note_leave_each_other_alone(
            (cas, flags, [is_stale, is_claimed, is_fetched]) in any::<(u64, u32, [bool; 3])>(),
            shift in 0..64_u32,
            parts in 0..4_usize,
        ) {
            let (cas, flags) = (cas >> shift, flags.unbounded_shr(shift));
            let item = Item { cas, flags, is_stale, is_claimed, is_fetched };
            let tags = &[[0xff; 8]; 2][..parts.saturating_sub(1)];
            let rest = if parts == 0 { OwnedNote::default() } else { OwnedNote::new(7, 9, tags) };
            let whole = rest.clone().with_item(Some(Item::default())).with_item(Some(item));
            let note = whole.as_note();
            prop_assert_eq!((note.item(), note.tags()), (Some(item), tags));
            prop_assert_eq!(note.refresh_ms(), rest.as_note().refresh_ms());
            prop_assert_eq!(Note::is_tagged(note.0.len()), !tags.is_empty());
        }
    }
}
