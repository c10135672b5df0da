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
const MAX_RUNS: usize = 64;
const NOBODY: u64 = 0;

#[derive(Default)]
pub(super) struct Nils {
    /// Oldest first.
    runs: SmallVec<[Run; 1]>,
    /// When the last runs out of those that were answered ahead of their turn.
    overtaken_until_ms: i64,
    doubts: Doubts,
}

struct Run {
    holder: u64,
    count: u64,
    until_ms: i64,
    /// The clock of purged tags when the first was given.
    stamp: u64,
}

#[derive(Default)]
struct Doubts {
    count: u64,
    until_ms: i64,
    are_invalidated: bool,
}

/// What a `SET` has turned out to answer.
pub(super) enum Answered {
    Nothing,
    /// A nil, with the earliest stamp that it could have had.
    Nil(u64),
    /// Perhaps a doubt that has been invalidated.
    Doubt,
}

impl Nils {
    /// Whether all but the doubts have been answered.
    pub(super) fn are_answered(&self) -> bool {
        self.runs.is_empty()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.are_answered() && self.doubts.count == 0
    }

    /// When the last runs out.
    pub(super) fn until_ms(&self) -> i64 {
        self.sure_until_ms().max(self.doubts.until_ms)
    }

    fn sure_until_ms(&self) -> i64 {
        self.runs.iter().map(|run| run.until_ms).fold(self.overtaken_until_ms, i64::max)
    }

    pub(super) fn heap_bytes(&self) -> usize {
        if self.runs.spilled() { self.runs.capacity() * size_of::<Run>() } else { 0 }
    }

    pub(super) fn add(&mut self, holder: u64, until_ms: i64, stamp: u64) {
        match self.runs.get_mut(MAX_RUNS - 1) {
            Some(last) => *last = Run { holder: NOBODY, count: last.count + 1, until_ms, ..*last },
            None => self.runs.push(Run { holder, count: 1, until_ms, stamp }),
        }
    }

    pub(super) fn add_doubts(&mut self, count: u64, until_ms: i64) {
        self.doubts.count += count;
        self.doubts.until_ms = self.doubts.until_ms.max(until_ms);
    }

    /// Returns when the last of those that must be waited for runs out.
    pub(super) fn invalidate(&mut self) -> i64 {
        self.doubts.are_invalidated = self.doubts.count > 0;
        self.sure_until_ms()
    }

    pub(super) fn answer(&mut self, holder: u64) -> Answered {
        let own = self.runs.iter().position(|run| run.holder == holder);
        let is_suspect = own.is_none() && self.doubts.are_invalidated;
        let Some(&Run { stamp, .. }) = self.runs.first() else {
            self.doubts.count = self.doubts.count.saturating_sub(1);
            self.doubts.are_invalidated &= self.doubts.count > 0;
            return if is_suspect { Answered::Doubt } else { Answered::Nothing };
        };
        let position = own.unwrap_or(0);
        let until_ms = self.runs[position].until_ms;
        self.runs[position].count -= 1;
        self.runs.retain(|run| run.count > 0);
        if self.runs.is_empty() {
            self.overtaken_until_ms = 0;
        } else if position > 0 {
            self.overtaken_until_ms = self.overtaken_until_ms.max(until_ms);
        }
        if is_suspect {
            // If it was the doubt that this has answered, the nil is still to be.
            self.add_doubts(0, until_ms);
            return Answered::Doubt;
        }
        Answered::Nil(stamp)
    }

    pub(super) fn expire(&mut self, now_ms: i64) {
        let lapsed =
            self.runs.iter().filter(|run| run.until_ms <= now_ms).map(|run| run.count).sum();
        self.runs.retain(|run| run.until_ms > now_ms);
        if lapsed > 0 && now_ms < self.overtaken_until_ms {
            self.add_doubts(lapsed, self.overtaken_until_ms);
        }
        if self.runs.is_empty() {
            self.overtaken_until_ms = 0;
        }
        if self.doubts.until_ms <= now_ms {
            self.doubts = Doubts::default();
        }
    }
}
