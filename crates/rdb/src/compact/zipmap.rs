//! Zipmaps: a byte that counts the pairs, the pairs, and an end mark.
//!
//! A field comes after its length. A value comes after its length and a byte that says how many
//! unused ones follow it. Lengths are written as a ziplist's sizes are.

use super::ziplist::take_size;
use super::{Cell, END, take, take_text};

/// This count, or a greater one, means that there are too many to say.
const UNKNOWN_COUNT: u8 = 254;

pub(super) fn cells(bytes: &[u8]) -> Option<Vec<Cell<'_>>> {
    let (body, mut cells) = (&mut bytes.strip_suffix(&[END])?, Vec::new());
    let [count] = take(body)?;
    while !body.is_empty() {
        let len = take_size(body)?;
        cells.push(take_text(body, len)?);
        let (len, [unused]) = (take_size(body)?, take(body)?);
        cells.push(take_text(body, len)?);
        body.split_off(..unused.into())?;
    }
    (count >= UNKNOWN_COUNT || cells.len() / 2 == count.into()).then_some(cells)
}
