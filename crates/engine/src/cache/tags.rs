//! Purging by tag, in constant time.
//!
//! A purge advances a clock, and records its new time beside the tag. Entries and leases carry the
//! time at which they were made, so a key is hidden if one of its tags was purged later than that.
//!
//! Invariant: a purge is forgotten only after an *audit* has removed every key that it hides. Leases
//! are not audited: forgetting raises a floor, and one from below that is taken to be spoiled.

use std::collections::{BTreeMap, VecDeque};
use std::sync::PoisonError;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use crossbeam_utils::sync::{ShardedLock, ShardedLockReadGuard};
use levee_store::{Note, Space, TableId, Tag};
use sha2::{Digest, Sha256};

/// About what one purge costs to remember.
const PURGE_BYTES: usize = 64;

/// The same in every process, since only this is kept and saved.
pub(crate) fn tag_named(name: &[u8]) -> Tag {
    *Sha256::digest(name).first_chunk().expect("a digest is longer than a tag")
}

#[derive(Default)]
pub(crate) struct PurgedTags {
    /// It changes only while one worker is alone.
    clock: AtomicU64,
    len: AtomicUsize,
    charged_bytes: AtomicUsize,
    /// Readers on different threads share no line.
    record: ShardedLock<Record>,
}

#[derive(Default)]
struct Record {
    purges: Purges,
    /// Oldest first, each with its time by the clock and its time of day.
    history: VecDeque<(Tag, u64, i64)>,
    floor: u64,
}

/// When each tag was last purged.
#[derive(Clone, Default)]
pub(crate) struct Purges(BTreeMap<u64, u64>);

impl Purges {
    #[inline]
    pub(crate) fn hide(&self, note: Note) -> bool {
        self.include(note.tags(), note.stamp())
    }

    #[inline]
    fn include(&self, tags: &[Tag], since: u64) -> bool {
        tags.iter().any(|&tag| self.0.get(&u64::from_ne_bytes(tag)).is_some_and(|&at| at > since))
    }
}

impl PurgedTags {
    #[inline]
    pub(crate) fn clock(&self) -> u64 {
        self.clock.load(Ordering::Relaxed)
    }

    /// How many purges are remembered.
    pub(crate) fn len(&self) -> usize {
        self.len.load(Ordering::Relaxed)
    }

    /// What the store has been charged for them and what it should be, if those differ.
    pub(crate) fn take_drift(&self) -> Option<(usize, usize)> {
        let bytes = self.len() * PURGE_BYTES;
        Some((self.charged_bytes.swap(bytes, Ordering::Relaxed), bytes))
            .filter(|(old, new)| old != new)
    }

    #[inline]
    pub(crate) fn hide(&self, note: Note) -> bool {
        !note.tags().is_empty() && note.stamp() < self.clock() && self.read().purges.hide(note)
    }

    /// Whether any of these tags was purged after `stamp`, or that can no longer be known.
    pub(crate) fn may_have_purged(&self, tags: &[Tag], stamp: u64) -> bool {
        !tags.is_empty() && stamp < self.clock() && {
            let record = self.read();
            stamp < record.floor || record.purges.include(tags, stamp)
        }
    }

    /// For looking at many notes. Nothing else here may be called meanwhile.
    pub(crate) fn with_purges<T>(&self, look: impl FnOnce(&Purges) -> T) -> T {
        look(&self.read().purges)
    }

    /// The worker must be alone.
    pub(crate) fn purge(&self, tags: &[Tag], now_ms: i64) {
        let at = self.clock.fetch_add(1, Ordering::Relaxed) + 1;
        self.change(|record| {
            record.purges.0.extend(tags.iter().map(|&tag| (u64::from_ne_bytes(tag), at)));
            record.history.extend(tags.iter().map(|&tag| (tag, at, now_ms)));
        });
    }

    /// Forgets some purges that have been `audited`: those from before `before_ms`, and any others
    /// beyond the latest `max_len`.
    pub(crate) fn forget(&self, audited: u64, before_ms: i64, max_len: usize) {
        const STEP: usize = 2048;
        self.change(|Record { purges, history, floor }| {
            for _ in 0..STEP {
                let is_crowded = history.len() > max_len;
                let is_done =
                    |&mut (_, at, ms): &mut _| at <= audited && (is_crowded || ms < before_ms);
                let Some((tag, at, _)) = history.pop_front_if(is_done) else { break };
                let tag = u64::from_ne_bytes(tag);
                if purges.0.get(&tag) == Some(&at) {
                    purges.0.remove(&tag);
                    *floor = at;
                }
            }
            history.shrink_to(4 * history.len());
        });
    }

    fn read(&self) -> ShardedLockReadGuard<'_, Record> {
        self.record.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut Record)) {
        let mut record = self.record.write().unwrap_or_else(PoisonError::into_inner);
        change(&mut record);
        self.len.store(record.history.len(), Ordering::Relaxed);
    }
}

/// How far one shard has got in removing the keys that purges hide.
#[derive(Default)]
pub(crate) struct Audit {
    /// No purge up to this time hides a key here.
    pub(crate) done: u64,
    pub(crate) pass: Option<Pass>,
}

#[derive(Clone, Copy)]
pub(crate) struct Pass {
    /// The clock's time when it began.
    pub(crate) goal: u64,
    pub(crate) table: TableId,
    pub(crate) cursor: u64,
}

impl Audit {
    /// The pass that is under way, or a new one if any purge up to `clock` calls for that.
    pub(crate) fn pass_for(&self, clock: u64) -> Option<Pass> {
        let new = Pass { goal: clock, table: Space::PLAIN.in_db(0), cursor: 0 };
        self.pass.or((self.done < clock).then_some(new))
    }
}
