//! Ziplists: their size and the offset of the last element in four bytes each, their count in two,
//! the elements, and an end mark. Each element comes after the size of the one before it.
//!
//! | First byte | Element |
//! | --- | --- |
//! | `0x00..=0x3f` | A string of that many bytes |
//! | `0x40..=0x7f` | A string whose length is in 14 bits |
//! | `0x80` | A string whose length is in the four bytes that follow, highest first |
//! | `0xfe`, `0xc0`, `0xf0`, `0xd0`, `0xe0` | A signed integer in one, two, three, four or eight bytes |
//! | `0xf1..=0xfd` | An integer from 0 to 12 |

use super::{Cell, END, counted, take, take_integer, take_text, take_u32};

/// In place of a size, which follows in four bytes.
const LONG_SIZE: u8 = 0xfe;

pub(super) fn cells(bytes: &[u8]) -> Option<Vec<Cell<'_>>> {
    let mut body = bytes.strip_suffix(&[END])?;
    take_u32(&mut body).filter(|&size| size == bytes.len())?;
    let (last_offset, count) = (take_u32(&mut body)?, u16::from_le_bytes(take(&mut body)?));
    let mut last_size = 0;
    let cells = counted(body, count, |body| {
        let before = body.len();
        take_size(body).filter(|&size| size == last_size)?;
        let cell = take_cell(body)?;
        last_size = before - body.len();
        Some(cell)
    });
    cells.filter(|_| last_offset == bytes.len() - 1 - last_size)
}

pub(super) fn take_size(body: &mut &[u8]) -> Option<usize> {
    match take(body)? {
        [END] => None,
        [LONG_SIZE] => take_u32(body),
        [size] => Some(size.into()),
    }
}

fn take_cell<'a>(body: &mut &'a [u8]) -> Option<Cell<'a>> {
    let [first] = take(body)?;
    let len = match first {
        ..0x40 => first.into(),
        0x40..0x80 => u16::from_be_bytes([first & 0x3f, *body.split_off_first()?]).into(),
        0x80 => u32::from_be_bytes(take(body)?) as usize,
        0xfe => return take_integer::<1>(body),
        0xc0 => return take_integer::<2>(body),
        0xf0 => return take_integer::<3>(body),
        0xd0 => return take_integer::<4>(body),
        0xe0 => return take_integer::<8>(body),
        0xf1..=0xfd => return Some(Cell::Integer((first - 0xf1).into())),
        _ => return None,
    };
    take_text(body, len)
}
