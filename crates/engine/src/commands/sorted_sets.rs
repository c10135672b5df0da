//! The commands of sorted sets.

pub(super) mod add;
mod algebra;
mod bounds;
mod members;
mod pop;
mod range;
mod sample;
mod trim;

use std::ops::Range;

use levee_config::Config;
use levee_protocol::Resp;
use levee_store::types::sorted_set::{Scored, SortedSet};
use levee_store::{Key, PackLimits, View};

use super::prelude::*;
use crate::double;

pub(super) const COMMANDS: &[&[Command]] = &[
    add::COMMANDS,
    members::COMMANDS,
    range::COMMANDS,
    trim::COMMANDS,
    pop::COMMANDS,
    sample::COMMANDS,
    algebra::COMMANDS,
];

pub(super) fn pack_limits(config: &Config) -> PackLimits {
    PackLimits {
        max_elements: config.zset_max_listpack_entries,
        max_element_bytes: config.zset_max_listpack_value as usize,
    }
}

/// Looks a sorted set up for a client to see. A missing key reads as an empty one.
#[inline]
pub(super) fn view<'a>(db: &'a mut Keyspace, key: Key) -> Result<View<'a, SortedSet>> {
    Ok(db.view(key)?.unwrap_or_default())
}

/// How a reply lays members out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Layout {
    Members,
    /// Each is followed by its score.
    Flat,
    /// Each is in an array with its score.
    Pairs,
}

impl Layout {
    #[inline]
    fn new(with_scores: bool, out: &Reply) -> Self {
        match (with_scores, out.resp) {
            (false, _) => Self::Members,
            (true, Resp::Two) => Self::Flat,
            (true, Resp::Three) => Self::Pairs,
        }
    }

    #[inline]
    fn begin(self, members: usize, out: &mut Reply) {
        out.array(if self == Self::Flat { members * 2 } else { members });
    }

    #[inline(always)]
    fn write(self, (member, score): Scored, out: &mut Reply) {
        if self == Self::Pairs {
            out.array(2);
        }
        out.bulk(member);
        if self != Self::Members {
            double::write(score, out);
        }
    }

    #[inline]
    fn write_all<'a>(self, members: impl ExactSizeIterator<Item = Scored<'a>>, out: &mut Reply) {
        self.begin(members.len(), out);
        members.for_each(|scored| self.write(scored, out));
    }
}

/// Which way through a set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Order {
    Ascending,
    Descending,
}

impl Order {
    /// The ranks at some `positions` among `ranks`, counted in this order.
    #[inline]
    fn pick(self, ranks: Range<usize>, positions: Range<usize>) -> Range<usize> {
        let (start, end) = (positions.start.min(ranks.len()), positions.end.min(ranks.len()));
        match self {
            Self::Ascending => ranks.start + start..ranks.start + end,
            Self::Descending => ranks.end - end..ranks.end - start,
        }
    }

    /// The members with some ranks, in this order.
    #[inline]
    fn walk(
        self,
        set: View<'_, SortedSet>,
        ranks: Range<usize>,
    ) -> impl ExactSizeIterator<Item = Scored<'_>> {
        let mut cursor = set.cursor();
        let last = (ranks.start + ranks.end).saturating_sub(1);
        ranks.map(move |rank| cursor.get(if self == Self::Ascending { rank } else { last - rank }))
    }
}
