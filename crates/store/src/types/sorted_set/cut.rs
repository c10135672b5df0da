//! Points between the members of a sorted set.

use std::ops::Bound;

use crate::types::pack::Element;

/// Where a range starts or ends.
#[derive(Debug, Clone, Copy)]
pub enum Cut<'a> {
    Start,
    End,
    BeforeScore(f64),
    AfterScore(f64),
    /// This and the next make sense only where all the scores are equal.
    BeforeMember(&'a [u8]),
    AfterMember(&'a [u8]),
    /// Where a member with this score belongs.
    BeforeEntry(f64, &'a [u8]),
}

impl Cut<'_> {
    #[inline]
    pub fn min_score(bound: Bound<f64>) -> Self {
        match bound {
            Bound::Unbounded | Bound::Included(f64::NEG_INFINITY) => Self::Start,
            Bound::Included(score) => Self::BeforeScore(score),
            Bound::Excluded(score) => Self::AfterScore(score),
        }
    }

    #[inline]
    pub fn max_score(bound: Bound<f64>) -> Self {
        match bound {
            Bound::Unbounded | Bound::Included(f64::INFINITY) => Self::End,
            Bound::Included(score) => Self::AfterScore(score),
            Bound::Excluded(score) => Self::BeforeScore(score),
        }
    }

    /// How many of `len` sorted entries are before the cut. Members are fetched only if need be.
    #[inline]
    pub(super) fn count_before<'m>(
        self,
        len: usize,
        score: impl Fn(usize) -> f64,
        member: impl Fn(usize) -> Element<'m>,
    ) -> usize {
        match self {
            Self::Start => 0,
            Self::End => len,
            Self::BeforeScore(limit) => partition_point(len, |index| score(index) < limit),
            Self::AfterScore(limit) => partition_point(len, |index| score(index) <= limit),
            Self::BeforeMember(limit) => partition_point(len, |index| *member(index) < *limit),
            Self::AfterMember(limit) => partition_point(len, |index| *member(index) <= *limit),
            Self::BeforeEntry(limit, name) => partition_point(len, |index| {
                let score = score(index);
                if score == limit { *member(index) < *name } else { score < limit }
            }),
        }
    }
}

/// A binary search whose steps do not branch on what they find.
#[inline(always)]
fn partition_point(mut len: usize, is_before: impl Fn(usize) -> bool) -> usize {
    let mut start = 0;
    while len > 0 {
        let half = len / 2;
        start += std::hint::select_unpredictable(is_before(start + half), len - half, 0);
        len = half;
    }
    start
}
