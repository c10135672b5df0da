//! The nils that plain `GET`s of one key have been given, each of which a `SET` may yet answer.
//!
//! A `SET` is taken to answer its own connection's oldest nil, or else the oldest of all. That lets
//! a nil that will never be answered run out, instead of being handed on for ever. But with a pool
//! of connections the guess may be wrong, and the nil that runs out may stand for a later one.
//! That later one then becomes a *doubt*.
//!
//! A doubt is a nil that will probably not be answered, so nobody is made to wait for it. Once it
//! has been invalidated, only connections that have a nil of their own may store.

use smallvec::SmallVec;

/// Past this, later nils are added to the last, and are nobody's.
const MAX_RUNS: usize = 256;
const NOBODY: u64 = 0;

/// A `SET` is probably fresh once this many more have come than there were nils at an invalidation.
const SPARE_SETS: u32 = 16;

#[derive(Default)]
pub(super) struct Nils {
    /// Oldest first.
    runs: SmallVec<[Run; 1]>,
    spell: Spell,
    doubts: Doubts,
}

struct Run {
    holder: u64,
    count: u32,
    is_invalidated: bool,
    until_ms: i64,
}

/// What is known of the time since there were last none.
#[derive(Default)]
struct Spell {
    /// When the last runs out of those that were answered ahead of their turn.
    overtaken_until_ms: i64,
    /// How many `SET`s must yet come before one is probably fresh.
    suspect_sets: u32,
    /// The clock of purged tags before the oldest was given, and the reading that takes its place
    /// once all that are older than that have run out.
    stamp: u64,
    next_stamp: (u64, i64),
}

#[derive(Default)]
struct Doubts {
    count: u32,
    until_ms: i64,
    are_invalidated: bool,
    /// The connection of the latest, if it is known.
    holder: u64,
}

/// What a `SET` has turned out to answer.
pub(super) enum Answered {
    Nothing,
    Nil {
        /// The earliest that it could have had.
        stamp: u64,
        is_probably_fresh: bool,
    },
    /// Perhaps a doubt that has been invalidated.
    Doubt,
}

impl Nils {
    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.doubts.count == 0
    }

    /// Whether all but the doubts have been answered.
    pub(super) fn are_answered(&self) -> bool {
        self.runs.is_empty()
    }

    /// When the last runs out.
    pub(super) fn until_ms(&self) -> i64 {
        self.sure_until_ms().max(self.doubts.until_ms)
    }

    fn sure_until_ms(&self) -> i64 {
        self.runs.iter().map(|run| run.until_ms).fold(self.spell.overtaken_until_ms, i64::max)
    }

    pub(super) fn heap_bytes(&self) -> usize {
        if self.runs.spilled() { self.runs.capacity() * size_of::<Run>() } else { 0 }
    }

    pub(super) fn add(&mut self, holder: u64, now_ms: i64, until_ms: i64, clock: u64) {
        if self.runs.is_empty() {
            self.spell = Spell { stamp: clock, next_stamp: (clock, until_ms), ..Spell::default() };
        } else if self.spell.next_stamp.1 <= now_ms {
            (self.spell.stamp, self.spell.next_stamp) =
                (self.spell.next_stamp.0, (clock, until_ms));
        }
        match self.runs.get_mut(MAX_RUNS - 1) {
            Some(last) => {
                *last =
                    Run { holder: NOBODY, count: last.count.saturating_add(1), until_ms, ..*last };
            }
            None => self.runs.push(Run { holder, count: 1, is_invalidated: false, until_ms }),
        }
    }

    pub(super) fn add_doubt(&mut self, holder: u64, until_ms: i64) {
        self.doubts.holder = holder;
        self.doubts.add(1, until_ms);
    }

    /// Returns when the last of those that must be waited for runs out.
    pub(super) fn invalidate(&mut self) -> i64 {
        self.runs.iter_mut().for_each(|run| run.is_invalidated = true);
        self.spell.suspect_sets =
            self.runs.iter().fold(SPARE_SETS, |count, run| run.count.saturating_add(count));
        self.doubts.are_invalidated = self.doubts.count > 0;
        self.sure_until_ms()
    }

    pub(super) fn answer(&mut self, holder: u64) -> Answered {
        let own = self.runs.iter().position(|run| run.holder == holder);
        let is_suspect = own.is_none() && self.doubts.are_invalidated;
        if self.runs.is_empty() || own.is_none() && self.doubts.holder == holder {
            self.doubts.answer();
            return if is_suspect { Answered::Doubt } else { Answered::Nothing };
        }
        let (position, stamp) = (own.unwrap_or(0), self.spell.stamp);
        let Run { until_ms, is_invalidated, .. } = self.runs[position];
        self.runs[position].count -= 1;
        self.runs.retain(|run| run.count > 0);
        let is_probably_fresh = self.spell.suspect_sets == 0 && !is_invalidated;
        self.spell.suspect_sets = self.spell.suspect_sets.saturating_sub(1);
        if self.runs.is_empty() {
            self.spell = Spell::default();
        } else if position > 0 {
            self.spell.overtaken_until_ms = self.spell.overtaken_until_ms.max(until_ms);
        }
        if self.doubts.count > 0 {
            // If it was a doubt that this has answered, the nil is still to be.
            self.doubts.add(0, until_ms);
            self.doubts.are_invalidated |= is_invalidated;
        }
        if is_suspect { Answered::Doubt } else { Answered::Nil { stamp, is_probably_fresh } }
    }

    pub(super) fn expire(&mut self, now_ms: i64) {
        let lapsed = self.runs.iter().filter(|run| run.until_ms <= now_ms);
        let count = lapsed.fold(0, |count, run| run.count.saturating_add(count));
        self.runs.retain(|run| run.until_ms > now_ms);
        if count > 0 && now_ms < self.spell.overtaken_until_ms {
            self.doubts.add(count, self.spell.overtaken_until_ms);
        }
        if self.runs.is_empty() {
            self.spell = Spell::default();
        }
        if self.doubts.until_ms <= now_ms {
            self.doubts = Doubts::default();
        }
    }
}

impl Doubts {
    fn add(&mut self, count: u32, until_ms: i64) {
        (self.count, self.until_ms) =
            (self.count.saturating_add(count), self.until_ms.max(until_ms));
    }

    fn answer(&mut self) {
        *self = match self.count {
            0 | 1 => Self::default(),
            count => Self { count: count - 1, holder: NOBODY, ..*self },
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_doubt_outlives_every_nil_that_it_may_have_been_mixed_up_with() {
        let mut nils = Nils::default();
        (1..=3).for_each(|holder| nils.add(holder, 0, 100 * holder as i64, 0));
        // A pool sends each reader's value on the next one's connection.
        nils.answer(2);
        nils.expire(100);
        nils.answer(3);
        nils.expire(200);
        nils.invalidate();
        assert!(matches!(nils.answer(1), Answered::Doubt));
    }
}
