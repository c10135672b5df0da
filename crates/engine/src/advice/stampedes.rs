//! Noticing stampedes: many readers miss a key, and then about as many store it.
//!
//! Misses alone prove nothing, since a client may be polling for a result. So a key that turns up
//! twice among the sampled misses is *watched*, and its `SET`s are then counted exactly.

use std::array;
use std::mem;
use std::sync::atomic::{AtomicU16, Ordering};

use levee_store::{Key, KeyHash};
use parking_lot::Mutex;

use super::Subject;

const CELLS: usize = 256;

/// Misses further apart than this are not one crowd, and nor are stores.
const MAX_GAP_MS: i64 = 1000;

/// How long a crowd's first load may take.
const MAX_LOAD_MS: i64 = 10_000;

const MIN_LOADS: u64 = 3;
const MAX_NAMED_BYTES: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Stampede {
    /// Or its beginning, if it is long.
    pub(crate) key: Box<[u8]>,
    /// How many times it was stored, where once would have done.
    pub(crate) loads: u64,
}

/// What has happened to one key since it went missing.
#[derive(Default)]
struct Crowd {
    db: usize,
    hash: KeyHash,
    /// An estimate.
    misses: u64,
    stores: u64,
    last_ms: i64,
    /// It has these once it is watched.
    names: Option<(Subject, Box<[u8]>)>,
}

pub(super) struct Stampedes {
    /// For each cell, the mark of the key that is watched there, or else 0. They seldom change, so
    /// every core keeps them in its own cache.
    marks: [AtomicU16; CELLS],
    crowds: Box<[Mutex<Crowd>; CELLS]>,
}

impl Default for Stampedes {
    fn default() -> Self {
        let crowds = Box::new(array::from_fn(|_| Mutex::default()));
        Self { marks: array::from_fn(|_| AtomicU16::new(0)), crowds }
    }
}

/// A key's cell, and a mark that few others in that cell share.
#[inline(always)]
fn place(hash: KeyHash) -> (usize, u16) {
    (usize::from(hash.spread()) % CELLS, hash.spread() | 1)
}

impl Stampedes {
    /// Returns any earlier stampede that this miss has shown to be over.
    pub(super) fn missed(
        &self,
        db: usize,
        key: Key,
        weight: u32,
        now_ms: i64,
        subject: impl FnOnce() -> Option<Subject>,
    ) -> Option<(Subject, Stampede)> {
        let (cell, mark) = place(key.hash);
        let (crowd, mut ended) = (&mut *self.crowds[cell].lock(), None);
        let is_own = (crowd.db, crowd.hash) == (db, key.hash);
        let is_recent = now_ms - crowd.last_ms <= MAX_GAP_MS;
        if !is_own && is_recent && crowd.names.is_some() {
            return None;
        } else if !is_own || !is_recent || crowd.stores > 0 {
            ended = self.end(cell, crowd);
            (crowd.db, crowd.hash) = (db, key.hash);
        } else if crowd.names.is_none() {
            let named = &key.bytes[..key.bytes.len().min(MAX_NAMED_BYTES)];
            crowd.names = Some((subject()?, named.into()));
            self.marks[cell].store(mark, Ordering::Relaxed);
        }
        crowd.misses += u64::from(weight);
        crowd.last_ms = now_ms;
        ended
    }

    #[inline(always)]
    pub(super) fn stored(&self, db: usize, key: KeyHash, now_ms: i64) {
        let (cell, mark) = place(key);
        if self.marks[cell].load(Ordering::Relaxed) == mark {
            self.count_store(cell, db, key, now_ms);
        }
    }

    #[cold]
    fn count_store(&self, cell: usize, db: usize, key: KeyHash, now_ms: i64) {
        let crowd = &mut *self.crowds[cell].lock();
        if (crowd.db, crowd.hash) == (db, key) {
            (crowd.stores, crowd.last_ms) = (crowd.stores + 1, now_ms);
            // More than the misses can explain: it is simply a key that is often written.
            if crowd.stores > 2 * crowd.misses {
                crowd.stores = 0;
                self.end(cell, crowd);
            }
        }
    }

    /// Ends the crowds that have gone quiet, and returns those that were stampedes.
    pub(super) fn review(&self, now_ms: i64) -> impl Iterator<Item = (Subject, Stampede)> {
        let watched = (0..CELLS).filter(|&cell| self.marks[cell].load(Ordering::Relaxed) != 0);
        watched.filter_map(move |cell| {
            let crowd = &mut *self.crowds[cell].lock();
            let patience_ms = if crowd.stores == 0 { MAX_LOAD_MS } else { MAX_GAP_MS };
            (now_ms - crowd.last_ms > patience_ms).then(|| self.end(cell, crowd))?
        })
    }

    fn end(&self, cell: usize, crowd: &mut Crowd) -> Option<(Subject, Stampede)> {
        let Crowd { names, stores: loads, .. } = mem::take(crowd);
        let (subject, key) = names?;
        self.marks[cell].store(0, Ordering::Relaxed);
        (loads >= MIN_LOADS).then_some((subject, Stampede { key, loads }))
    }
}

#[cfg(test)]
mod tests {
    use levee_store::Store;

    use super::*;

    /// The loads of each stampede in a script of misses, stores and pauses of a second.
    fn stampedes_in(script: &str) -> Vec<u64> {
        let (store, stampedes) = (Store::<()>::new(1, 1 << 30), Stampedes::default());
        let (key, mut now_ms, mut found) = (store.key(b"k"), 1_000_000, Vec::new());
        for step in script.chars().chain("..".chars()) {
            now_ms += if step == '.' { 1000 } else { 5 };
            found.extend(stampedes.review(now_ms));
            match step {
                'm' => found.extend(
                    stampedes.missed(0, key, 1, now_ms, || Some(Subject::Namespace("n".into()))),
                ),
                's' => stampedes.stored(0, key.hash, now_ms),
                _ => {}
            }
        }
        found.into_iter().map(|(_, stampede)| stampede.loads).collect()
    }

    #[test]
    fn only_a_crowd_that_stores_the_key_again_and_again_is_one() {
        for (what, script, expected) in [
            ("a stampede", "mmmmmsssss", &[5][..]),
            ("one on a slow query", "mmmm.....ssss", &[4]),
            ("two, with a deletion between", "mmmsssmmmmssss", &[3, 4]),
            ("polling for a result", "mmmmmmmmmms", &[]),
            ("readers that each load in turn", "msmsmsmsms", &[]),
            ("a key that is written all the time", "ssssmmmssssssssssss", &[]),
            ("misses that are far apart", "m..m..m..sss", &[]),
        ] {
            assert_eq!(stampedes_in(script), expected, "{what}");
        }
    }
}
