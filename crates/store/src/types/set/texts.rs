//! A packed set of any members: a zero, two bytes for their number, and then the elements.

use std::ops::Range;

use super::Member;
use crate::types::PackLimits;
use crate::types::pack::{self, Encoded};

const HEADER_BYTES: usize = 3;

#[derive(Debug, Clone, Copy)]
pub(super) struct Texts<'a> {
    len: u16,
    elements: &'a [u8],
}

impl<'a> Texts<'a> {
    #[inline]
    pub(super) fn of(packed: &'a [u8]) -> Self {
        match packed {
            [_, low, high, elements @ ..] => {
                Self { len: u16::from_le_bytes([*low, *high]), elements }
            }
            _ => Self { len: 0, elements: &[] },
        }
    }

    #[inline]
    pub(super) fn len(self) -> usize {
        self.len.into()
    }

    /// Where a member lies, after the header.
    #[inline]
    pub(super) fn find(self, member: &Encoded) -> Option<Range<usize>> {
        pack::find(self.elements, member, 1)
    }

    #[inline]
    pub(super) fn iter(self) -> impl Iterator<Item = Member<'a>> + Clone + use<'a> {
        pack::spans(self.elements).map(move |span| self.member_at(span.start))
    }

    #[inline]
    pub(super) fn get(self, index: usize) -> Option<Member<'a>> {
        pack::spans(self.elements).nth(index).map(|span| self.member_at(span.start))
    }

    #[inline]
    fn member_at(self, offset: usize) -> Member<'a> {
        pack::first_integer(&self.elements[offset..]).map_or_else(Member::Text, Member::Integer)
    }
}

/// `None` if they are too many or too long.
pub(super) fn from_distinct<'a>(
    mut members: impl Iterator<Item = Member<'a>>,
    limits: PackLimits,
) -> Option<Vec<u8>> {
    let mut packed = Vec::new();
    let fit = members.all(|it| push(&mut packed, &it.encoded(), it.text().len(), limits));
    fit.then_some(packed)
}

/// Says whether the member is new, unless there is no room for it.
#[inline]
pub(super) fn insert(packed: &mut Vec<u8>, member: &[u8], limits: PackLimits) -> Option<bool> {
    let encoded = Encoded::new(member);
    if Texts::of(packed).find(&encoded).is_some() {
        return Some(false);
    }
    push(packed, &encoded, member.len(), limits).then_some(true)
}

/// Adds a new member if there is room, and says whether there was.
#[inline]
fn push(packed: &mut Vec<u8>, member: &Encoded, text_bytes: usize, limits: PackLimits) -> bool {
    let (len, end) = (Texts::of(packed).len + 1, packed.len().max(HEADER_BYTES));
    let has_room = limits.allow(len.into(), text_bytes, end + member.packed_bytes());
    if has_room {
        packed.reserve(HEADER_BYTES + member.packed_bytes());
        packed.resize(end, 0);
        pack::push(packed, member);
        set_len(packed, len);
    }
    has_room
}

#[inline]
pub(super) fn remove(packed: &mut Vec<u8>, member: &Encoded) {
    if let Some(span) = Texts::of(packed).find(member) {
        cut(packed, span);
    }
}

/// Removes the member at an index, and shows it to `visit`.
#[inline]
pub(super) fn take<T>(
    packed: &mut Vec<u8>,
    index: usize,
    visit: impl FnOnce(&[u8]) -> T,
) -> Option<T> {
    let elements = Texts::of(packed).elements;
    let span = pack::spans(elements).nth(index)?;
    let result = visit(&pack::first(&elements[span.clone()]));
    cut(packed, span);
    Some(result)
}

#[inline]
fn cut(packed: &mut Vec<u8>, span: Range<usize>) {
    let len = Texts::of(packed).len;
    packed.drain(HEADER_BYTES + span.start..HEADER_BYTES + span.end);
    set_len(packed, len - 1);
}

#[inline]
fn set_len(packed: &mut Vec<u8>, len: u16) {
    match len {
        0 => packed.clear(),
        _ => packed[1..HEADER_BYTES].copy_from_slice(&len.to_le_bytes()),
    }
}
