//! Listpacks: their size in four bytes, their count in two, the elements, and an end mark.
//!
//! | First byte | Element |
//! | --- | --- |
//! | `0x00..=0x7f` | That integer |
//! | `0x80..=0xbf` | A string whose length is in six bits |
//! | `0xc0..=0xdf` | A signed integer in 13 bits |
//! | `0xe0..=0xef` | A string whose length is in 12 bits |
//! | `0xf0` | A string whose length is in the four bytes that follow |
//! | `0xf1..=0xf4` | A signed integer in the two, three, four or eight bytes that follow |
//!
//! Each element is followed by its size, seven bits to a byte, to be read backwards.

use std::io;

use super::{Cell, END, counted, take, take_integer, take_text, take_u32};

const HEADER_BYTES: usize = 6;

#[inline]
pub(super) fn cells(bytes: &[u8]) -> Option<Vec<Cell<'_>>> {
    let mut body = bytes.strip_suffix(&[END])?;
    take_u32(&mut body).filter(|&size| size == bytes.len())?;
    let count = u16::from_le_bytes(take(&mut body)?);
    counted(body, count, |body| {
        let before = body.len();
        let cell = take_cell(body)?;
        skip_size(body, before - body.len())?;
        Some(cell)
    })
}

#[inline]
fn take_cell<'a>(body: &mut &'a [u8]) -> Option<Cell<'a>> {
    let [first] = take(body)?;
    let mut with_next = || take(body).map(|[next]| u16::from_be_bytes([first, next]));
    match first {
        ..0x80 => Some(Cell::Integer(first.into())),
        0x80..0xc0 => take_text(body, (first & 0x3f).into()),
        0xc0..0xe0 => Some(Cell::Integer(((with_next()? << 3).cast_signed() >> 3).into())),
        0xe0..0xf0 => with_next().and_then(|len| take_text(body, (len & 0xfff).into())),
        0xf0 => take_u32(body).and_then(|len| take_text(body, len)),
        0xf1 => take_integer::<2>(body),
        0xf2 => take_integer::<3>(body),
        0xf3 => take_integer::<4>(body),
        0xf4 => take_integer::<8>(body),
        _ => None,
    }
}

#[inline]
fn skip_size(body: &mut &[u8], size: usize) -> Option<()> {
    if size < 0x80 {
        return take(body).filter(|&[byte]| usize::from(byte) == size).map(drop);
    }
    // Redis 7 spends a byte of zero on the largest size of each width, which later servers do not.
    let width = size_width(size) + usize::from(body.first() == Some(&0));
    body.split_off(..width)?.iter().copied().eq(size_bytes(size, width)).then_some(())
}

#[inline]
fn size_width(size: usize) -> usize {
    (size.ilog2() / 7 + 1) as usize
}

/// The highest bits come first, and every byte but that one has its top bit set.
#[inline]
fn size_bytes(size: usize, width: usize) -> impl Iterator<Item = u8> {
    (0..width).map(move |at| (size >> (7 * (width - 1 - at))) as u8 & 0x7f | u8::from(at > 0) << 7)
}

/// About how many bytes an element takes.
#[inline]
pub fn usual_bytes(cell: Cell) -> usize {
    match cell {
        Cell::Integer(integer) => 2 + levee_store::types::pack::signed_bytes(integer),
        Cell::Text(text) => text.len() + if text.len() < 0x40 { 2 } else { 4 },
    }
}

/// A listpack that is being written.
pub struct Listpack<'a> {
    bytes: &'a mut Vec<u8>,
    count: usize,
}

impl<'a> Listpack<'a> {
    #[inline]
    pub fn new(buffer: &'a mut Vec<u8>) -> Self {
        buffer.clear();
        buffer.extend([0; HEADER_BYTES]);
        Self { bytes: buffer, count: 0 }
    }

    /// Text that spells an integer is stored as one, as other servers count on.
    #[inline]
    pub fn push(&mut self, cell: Cell) {
        match cell.integer() {
            Some(integer) => self.integer(integer),
            None => self.string(&cell.text()),
        }
    }

    #[inline]
    pub fn text(&mut self, text: &[u8]) {
        self.push(Cell::Text(text));
    }

    #[inline(always)]
    pub fn integer(&mut self, integer: i64) {
        self.count += 1;
        match integer {
            0..0x80 => self.bytes.extend([integer as u8, 1]),
            -0x1000..0x1000 => {
                self.bytes.extend([0xc0 | (integer >> 8) as u8 & 0x1f, integer as u8, 2]);
            }
            -0x8000..0x8000 => self.wide_integer::<2>(0xf1, integer),
            -0x80_0000..0x80_0000 => self.wide_integer::<3>(0xf2, integer),
            -0x8000_0000..0x8000_0000 => self.wide_integer::<4>(0xf3, integer),
            _ => self.wide_integer::<8>(0xf4, integer),
        }
    }

    #[inline]
    fn wide_integer<const N: usize>(&mut self, first: u8, integer: i64) {
        self.bytes.push(first);
        self.bytes.extend_from_slice(&integer.to_le_bytes()[..N]);
        self.bytes.push(1 + N as u8);
    }

    #[inline]
    fn string(&mut self, text: &[u8]) {
        let start = self.bytes.len();
        match text.len() {
            len @ ..0x40 => self.bytes.push(0x80 | len as u8),
            len @ ..0x1000 => self.bytes.extend((0xe000 | len as u16).to_be_bytes()),
            len => {
                self.bytes.push(0xf0);
                self.bytes.extend((len as u32).to_le_bytes());
            }
        }
        self.bytes.extend_from_slice(text);
        match self.bytes.len() - start {
            size @ ..0x80 => self.bytes.push(size as u8),
            size => self.bytes.extend(size_bytes(size, size_width(size))),
        }
        self.count += 1;
    }

    #[inline]
    pub fn finish(self) -> io::Result<&'a [u8]> {
        self.bytes.push(END);
        let size = u32::try_from(self.bytes.len())
            .map_err(|_| io::Error::other("a stream entry of over 4 GB cannot be saved"))?;
        let count = u16::try_from(self.count).unwrap_or(u16::MAX);
        self.bytes[..4].copy_from_slice(&size.to_le_bytes());
        self.bytes[4..HEADER_BYTES].copy_from_slice(&count.to_le_bytes());
        Ok(self.bytes)
    }
}
