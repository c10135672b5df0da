//! The three ways to say which members are meant: by rank, by score and by name.

use std::ops::{Bound, Range};

use levee_store::View;
use levee_store::types::sorted_set::{Cut, SortedSet};

use super::Order;
use crate::args::integer;
use crate::commands::elements::index_range;
use crate::commands::prelude::*;
use crate::double;

const NOT_A_SCORE: CommandError = CommandError::Fixed("ERR min or max is not a float");
const NOT_A_NAME: CommandError = CommandError::Fixed("ERR min or max not valid string range item");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum By {
    Rank,
    Score,
    Name,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Bounds<'a> {
    Positions { start: i64, stop: i64, order: Order },
    Between(Cut<'a>, Cut<'a>),
}

impl<'a> Bounds<'a> {
    /// Reads the two ends of a range, which are given in `order`.
    #[inline]
    pub(super) fn parse(by: By, order: Order, [from, to]: [&'a [u8]; 2]) -> Result<Self> {
        let (min, max) = if order == Order::Ascending { (from, to) } else { (to, from) };
        Ok(match by {
            By::Rank => Self::Positions { start: integer(from)?, stop: integer(to)?, order },
            By::Score => Self::Between(Cut::min_score(score(min)?), Cut::max_score(score(max)?)),
            By::Name => Self::Between(
                name(min, Cut::BeforeMember, Cut::AfterMember)?,
                name(max, Cut::AfterMember, Cut::BeforeMember)?,
            ),
        })
    }

    /// The next two arguments, lowest first.
    pub(super) fn next(by: By, args: &mut Args<'a>) -> Result<Self> {
        Self::parse(by, Order::Ascending, [args.bytes()?, args.bytes()?])
    }

    #[inline]
    pub(super) fn ranks(self, set: View<SortedSet>) -> Range<usize> {
        match self {
            Self::Positions { start, stop, order } => {
                order.pick(0..set.len(), index_range(start, stop, set.len()))
            }
            Self::Between(start, end) => set.ranks_between(start, end),
        }
    }
}

#[inline]
fn score(text: &[u8]) -> Result<Bound<f64>> {
    let bound = match text {
        [b'(', score @ ..] => double::parse_leniently(score).map(Bound::Excluded),
        score => double::parse_leniently(score).map(Bound::Included),
    };
    match bound {
        Some(bound) => Ok(bound),
        None => Err(NOT_A_SCORE),
    }
}

fn name<'a>(
    text: &'a [u8],
    included: fn(&'a [u8]) -> Cut<'a>,
    excluded: fn(&'a [u8]) -> Cut<'a>,
) -> Result<Cut<'a>> {
    match text {
        // Redis stops reading these at a NUL.
        [b'-'] | [b'-', 0, ..] => Ok(Cut::Start),
        [b'+'] | [b'+', 0, ..] => Ok(Cut::End),
        [b'[', name @ ..] => Ok(included(name)),
        [b'(', name @ ..] => Ok(excluded(name)),
        _ => Err(NOT_A_NAME),
    }
}
