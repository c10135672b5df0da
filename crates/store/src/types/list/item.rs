//! One element of a list, in the form that it is stored in.

use crate::object::Blob;
use crate::types::pack::{Element, as_integer};

/// An element. One that spells an integer is always an `Integer`.
#[derive(Debug, Clone, Copy)]
pub enum Item<'a> {
    Text(&'a [u8]),
    Integer(i64),
    /// Too long for a run. Lists and replies share it instead of copying it.
    Huge(&'a Blob),
}

/// Somewhere to keep an item while the list that it came from changes.
pub struct Holder {
    short: [u8; 128],
    long: Vec<u8>,
    huge: Option<Blob>,
}

impl<'a> From<&'a [u8]> for Item<'a> {
    #[inline]
    fn from(text: &'a [u8]) -> Self {
        as_integer(text).map_or(Self::Text(text), Self::Integer)
    }
}

impl<'a> Item<'a> {
    #[inline]
    pub fn text(self) -> Element<'a> {
        match self {
            Self::Text(text) => Element::Borrowed(text),
            Self::Integer(value) => Element::integer(value),
            Self::Huge(blob) => Element::Borrowed(blob.bytes()),
        }
    }
}

impl PartialEq for Item<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            // The elements of one list tend to differ at their ends.
            (Self::Text(a), Self::Text(b)) => a.last() == b.last() && a == b,
            (Self::Integer(a), Self::Integer(b)) => a == b,
            (Self::Integer(_), _) | (_, Self::Integer(_)) => false,
            (a, b) => *a.text() == *b.text(),
        }
    }
}

impl Default for Holder {
    #[inline]
    fn default() -> Self {
        Self { short: [0; _], long: Vec::new(), huge: None }
    }
}

impl Holder {
    #[inline]
    pub fn hold(&mut self, item: Item) -> Item<'_> {
        match item {
            Item::Text(text) if text.len() <= self.short.len() => {
                let copy = &mut self.short[..text.len()];
                copy.copy_from_slice(text);
                Item::Text(copy)
            }
            Item::Text(text) => {
                text.clone_into(&mut self.long);
                Item::Text(&self.long)
            }
            Item::Integer(value) => Item::Integer(value),
            Item::Huge(blob) => Item::Huge(self.huge.insert(blob.clone())),
        }
    }
}
