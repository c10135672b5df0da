//! The ways in which two correct servers may differ.

use std::mem::discriminant;

use super::arguments::FIXED_DEADLINES_FROM_SECONDS;
use crate::harness::{PATIENCE, Reply};

/// When two replies count as the same. Errors and nils must always be equal.
#[derive(Clone, Copy)]
pub enum Rule {
    Exact,
    /// The same items in any order.
    Unordered,
    /// The same pairs of neighbouring items, in any order.
    UnorderedPairs,
    /// Whatever this says, given levee's reply and Redis's.
    Custom(fn(&Reply, &Reply) -> bool),
    /// The same type of reply, whose content is the server's own choice.
    SameType,
    /// A map that is equal but for the values of these fields.
    ExceptFields(&'static [&'static str]),
    /// A page of a scan from cursor 0: the same items, if both servers reached the end.
    FirstPage,
    /// A time to live, which each server reads from its clock at a different moment.
    Remaining(Unit),
    /// A Unix time: exact if it was given as one, and otherwise counted from the clock.
    Deadline(Unit),
}

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds = 1,
    Millis = 1000,
}

impl Rule {
    pub fn accepts(self, actual: &Reply, expected: &Reply) -> bool {
        if actual == expected {
            return true;
        }
        let same_type =
            discriminant(actual) == discriminant(expected) && actual.kind() == expected.kind();
        if !same_type || expected.is_error() || expected.is_nil() || expected.kind() == b'+' {
            return false;
        }
        match self {
            Self::Exact => false,
            Self::Unordered => sorted(actual) == sorted(expected),
            Self::UnorderedPairs => sorted_pairs(actual) == sorted_pairs(expected),
            Self::Custom(agree) => agree(actual, expected),
            Self::SameType => true,
            Self::ExceptFields(free) => {
                pairwise(actual.entries(), expected.entries(), |(name, actual), expected| {
                    let rule = if free.contains(&name) { Self::SameType } else { Self::Exact };
                    name == expected.0 && rule.accepts(actual, expected.1)
                })
            }
            Self::FirstPage => match (actual.items(), expected.items()) {
                ([cursor, items], [expected_cursor, expected_items]) => {
                    let finished = cursor.text() == "0" && expected_cursor.text() == "0";
                    let rule = if finished { Self::Unordered } else { Self::SameType };
                    rule.accepts(items, expected_items)
                }
                _ => false,
            },
            Self::Remaining(unit) => are_close(actual.integer(), expected.integer(), unit),
            Self::Deadline(unit) => {
                expected.integer() < FIXED_DEADLINES_FROM_SECONDS * unit as i64
                    && are_close(actual.integer(), expected.integer(), unit)
            }
        }
    }
}

/// Whether the replies to `EXEC` agree, given the rules of the commands that were queued.
pub fn accepts_transaction(queued: &[Rule], actual: &Reply, expected: &Reply) -> bool {
    let (Reply::Aggregate(b'*', actual), Reply::Aggregate(b'*', expected)) = (actual, expected)
    else {
        return actual == expected;
    };
    pairwise(actual, expected.iter().zip(queued), |actual, (expected, rule)| {
        rule.accepts(actual, expected)
    })
}

pub fn sorted(reply: &Reply) -> Vec<&Reply> {
    let mut items = Vec::from_iter(reply.items());
    items.sort();
    items
}

fn sorted_pairs(reply: &Reply) -> Vec<&[Reply]> {
    let mut pairs = Vec::from_iter(reply.items().chunks(2));
    pairs.sort();
    pairs
}

/// Whether two sequences have the same length and agree at each position.
fn pairwise<A, B>(
    left: impl IntoIterator<Item = A>,
    right: impl IntoIterator<Item = B>,
    agree: impl Fn(A, B) -> bool,
) -> bool {
    let mut right = right.into_iter();
    left.into_iter().all(|a| right.next().is_some_and(|b| agree(a, b))) && right.next().is_none()
}

/// Negative times are codes for "no key" and "no expiry", which no clock can excuse.
fn are_close(actual: i64, expected: i64, unit: Unit) -> bool {
    actual.min(expected) >= 0 && actual.abs_diff(expected) <= PATIENCE.as_secs() * unit as u64
}
