//! Putting elements in order, and no more of them than are wanted.
//!
//! What is moved about is a position with eight bytes of its weight, which settle most comparisons
//! without a look at any text.

use std::cmp::Ordering;
use std::ops::Range;

use super::pattern::{Lookup, Pattern};
use super::request::Request;
use super::source::Elements;
use crate::commands::prelude::*;
use crate::double;

const NOT_A_NUMBER: CommandError =
    CommandError::Fixed("ERR One or more scores can't be converted into double");

/// The positions of the elements whose ranks are in `window`, in order.
pub(super) fn arrange(
    elements: &Elements,
    window: Range<usize>,
    request: &Request,
    db: &mut Keyspace,
) -> Result<Vec<usize>> {
    let (weight, mut lookup) = (&request.weight, Lookup::default());
    let mut summaries = Vec::with_capacity(elements.len());
    for element in elements.iter() {
        summaries.push(match lookup.read(weight, element, db) {
            Some(text) if request.is_alphabetical => summarise_text(&text),
            None if request.is_alphabetical => 0,
            Some(text) => summarise_number(double::parse_in_range(&text).ok_or(NOT_A_NUMBER)?),
            None => summarise_number(0.0),
        });
    }
    let ranking = Ranking { summaries, window, is_descending: request.is_descending };
    Ok(if request.is_alphabetical && !matches!(weight, Pattern::Itself) {
        let texts = Vec::from_iter(elements.iter().map(|it| lookup.reread(weight, it, db)));
        ranking.finish(|position| texts[position].as_deref())
    } else {
        ranking.finish(|position| elements.get(position))
    })
}

fn summarise_text(text: &[u8]) -> u64 {
    let mut prefix = [0; 8];
    prefix.iter_mut().zip(text).for_each(|(to, byte)| *to = *byte);
    u64::from_be_bytes(prefix)
}

/// An integer that is ordered as the number is.
fn summarise_number(number: f64) -> u64 {
    // Adding zero turns minus zero into zero.
    let bits = (number + 0.0).to_bits();
    if number < 0.0 { !bits } else { bits | 1 << 63 }
}

struct Ranking {
    summaries: Vec<u64>,
    window: Range<usize>,
    is_descending: bool,
}

impl Ranking {
    /// Equal summaries are ordered by `detail`. Those still equal stay as they were.
    fn finish<T: Ord>(self, detail: impl Fn(usize) -> T) -> Vec<usize> {
        let Self { summaries, window, is_descending } = self;
        if window.is_empty() {
            return Vec::new();
        }
        let flip = if is_descending { u64::MAX } else { 0 };
        let mut rows = Vec::from_iter(summaries.into_iter().map(|summary| summary ^ flip).zip(0..));
        let break_tie = |a: usize, b: usize| {
            let order = detail(a).cmp(&detail(b));
            if is_descending { order.reverse() } else { order }.then(a.cmp(&b))
        };
        let compare = |a: &(u64, usize), b: &(u64, usize)| -> Ordering {
            a.0.cmp(&b.0).then_with(|| break_tie(a.1, b.1))
        };
        if window.end < rows.len() {
            rows.select_nth_unstable_by(window.end, compare);
        }
        if window.start > 0 {
            rows[..window.end].select_nth_unstable_by(window.start, compare);
        }
        let wanted = &mut rows[window];
        // Sorting on the summaries alone needs no branches.
        wanted.sort_unstable_by_key(|row| row.0);
        for ties in wanted.chunk_by_mut(|a, b| a.0 == b.0) {
            ties.sort_unstable_by(|a, b| break_tie(a.1, b.1));
        }
        wanted.iter().map(|row| row.1).collect()
    }
}
