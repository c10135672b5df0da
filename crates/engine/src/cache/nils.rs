//! The nils that plain `GET`s of one key have been given, each of which a `SET` may yet answer.
//!
//! A `SET` is taken to answer its own connection's oldest nil, or else the oldest of all. Taking the
//! oldest errs on the safe side, since those that are left then run out no sooner than the real
//! ones. Preferring its own lets a nil that will never be answered run out, instead of being
//! handed on for ever.

use smallvec::SmallVec;

/// Past this, later nils are added to the last, and are nobody's.
const MAX_RUNS: usize = 64;
const NOBODY: u64 = 0;

/// Oldest first.
#[derive(Default)]
pub(super) struct Nils(SmallVec<[Run; 1]>);

struct Run {
    holder: u64,
    count: u64,
    until_ms: i64,
    /// The clock of purged tags when the first was given.
    stamp: u64,
}

impl Nils {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// When the last runs out.
    pub(super) fn until_ms(&self) -> i64 {
        self.0.iter().map(|run| run.until_ms).max().unwrap_or(0)
    }

    pub(super) fn heap_bytes(&self) -> usize {
        if self.0.spilled() { self.0.capacity() * size_of::<Run>() } else { 0 }
    }

    pub(super) fn add(&mut self, holder: u64, until_ms: i64, stamp: u64) {
        match self.0.get_mut(MAX_RUNS - 1) {
            Some(last) => *last = Run { holder: NOBODY, count: last.count + 1, until_ms, ..*last },
            None => self.0.push(Run { holder, count: 1, until_ms, stamp }),
        }
    }

    /// Takes one away, if there is any, and returns the earliest stamp that it could have had.
    pub(super) fn answer(&mut self, holder: u64) -> Option<u64> {
        let stamp = self.0.first()?.stamp;
        let position = self.0.iter().position(|run| run.holder == holder).unwrap_or(0);
        self.0[position].count -= 1;
        if self.0[position].count == 0 {
            self.0.remove(position);
        }
        Some(stamp)
    }

    pub(super) fn expire(&mut self, now_ms: i64) {
        self.0.retain(|run| run.until_ms > now_ms);
    }
}
