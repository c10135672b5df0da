//! The forms in which many elements are packed into one string.
//!
//! Invariant: every length and count that such a string declares is checked against its contents.

pub mod intset;
pub mod listpack;
mod ziplist;
mod zipmap;

use levee_store::types::set::Member;

use crate::error::{Problem, Result};

/// An element. Text may spell an integer too.
pub type Cell<'a> = Member<'a>;

/// The last byte of each form.
const END: u8 = 0xff;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Listpack,
    /// Until Redis 7.
    Ziplist,
    /// Until Redis 2.6.
    Zipmap,
}

impl Form {
    #[inline]
    pub fn cells(self, bytes: &[u8]) -> Result<Vec<Cell<'_>>> {
        let (cells, found) = match self {
            Self::Listpack => (listpack::cells(bytes), "a damaged listpack"),
            Self::Ziplist => (ziplist::cells(bytes), "a damaged ziplist"),
            Self::Zipmap => (zipmap::cells(bytes), "a damaged zipmap"),
        };
        cells.ok_or(Problem::Malformed(found))
    }
}

/// Cells in rows of `N`, such as fields with their values.
#[inline]
pub fn rows<'c, 'a, const N: usize>(cells: &'c [Cell<'a>]) -> Result<&'c [[Cell<'a>; N]]> {
    match cells.as_chunks() {
        (rows, []) => Ok(rows),
        _ => Err(Problem::Malformed("an element without its value, score or expiry")),
    }
}

/// What `take` finds in `body`, which must be `count` cells unless that is too many to have said.
#[inline]
fn counted<'a>(
    mut body: &'a [u8],
    count: u16,
    mut take: impl FnMut(&mut &'a [u8]) -> Option<Cell<'a>>,
) -> Option<Vec<Cell<'a>>> {
    let mut cells = Vec::with_capacity(body.len().min(count.into()));
    while !body.is_empty() {
        cells.push(take(&mut body)?);
    }
    (count == u16::MAX || cells.len() == count.into()).then_some(cells)
}

#[inline]
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (taken, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*taken)
}

#[inline]
fn take_u32(bytes: &mut &[u8]) -> Option<usize> {
    take(bytes).map(|taken| u32::from_le_bytes(taken) as usize)
}

/// A signed integer of `N` bytes, with the lowest first.
#[inline]
fn take_integer<const N: usize>(bytes: &mut &[u8]) -> Option<Cell<'static>> {
    let mut word = [0; 8];
    word[8 - N..].copy_from_slice(&take::<N>(bytes)?);
    Some(Cell::Integer(i64::from_le_bytes(word) >> (64 - 8 * N)))
}

#[inline]
fn take_text<'a>(bytes: &mut &'a [u8], len: usize) -> Option<Cell<'a>> {
    bytes.split_off(..len).map(Cell::Text)
}
