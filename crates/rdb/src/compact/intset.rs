//! Sets of integers: their width and their count in four bytes each, then each in ascending order.

use levee_store::types::pack::signed_bytes;

use super::{Cell, take_integer, take_u32};

#[inline]
pub fn cells(mut bytes: &[u8]) -> Option<Vec<Cell<'static>>> {
    let (width, count) = (take_u32(&mut bytes)?, take_u32(&mut bytes)?);
    let cells = match width {
        2 => integers::<2>(bytes),
        4 => integers::<4>(bytes),
        8 => integers::<8>(bytes),
        _ => return None,
    };
    let ascends = cells.is_sorted_by(|a, b| a.integer() < b.integer());
    (ascends && cells.len() == count && count * width == bytes.len()).then_some(cells)
}

#[inline]
fn integers<const N: usize>(mut bytes: &[u8]) -> Vec<Cell<'static>> {
    let mut cells = Vec::with_capacity(bytes.len() / N);
    cells.extend(std::iter::from_fn(|| take_integer::<N>(&mut bytes)));
    cells
}

/// Puts `integers`, which ascend, in the place of what `bytes` holds.
#[inline]
pub fn write(integers: impl ExactSizeIterator<Item = i64> + Clone, bytes: &mut Vec<u8>) {
    let width = integers.clone().map(signed_bytes).fold(2, usize::max).next_power_of_two();
    bytes.clear();
    bytes.extend((width as u32).to_le_bytes());
    bytes.extend((integers.len() as u32).to_le_bytes());
    for integer in integers {
        // A copy of a fixed size is one store.
        bytes.extend(integer.to_le_bytes());
        bytes.truncate(bytes.len() - (size_of::<i64>() - width));
    }
}
