//! Keeping the data on disk: what is written, and when. The [`Disk`] does the writing.
//!
//! A snapshot is every key at one instant, and the change log is every change since, in one order.
//! The append-only folder is a snapshot followed by the log from its instant.
//!
//! Invariant: a restart sees a prefix of the log, made of whole transactions.

mod journal;
mod log;
mod schedule;
mod snapshot;
mod unsynced;

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crossbeam_utils::CachePadded;
use levee_config::{Config, Dialect};
use levee_rdb::Version;
use levee_store::Value;
use parking_lot::Mutex;

pub(crate) use self::journal::{Effects, Journal};
pub(crate) use self::log::ChangeLog;
pub use self::log::LogTail;
pub use self::schedule::Job;
pub(crate) use self::schedule::{Running, Schedule};
pub use self::snapshot::Snapshot;
pub(crate) use self::snapshot::{Contents, Queue, SnapshotOutcome};
pub(crate) use self::unsynced::Unsynced;
use crate::cache::Latch;
use crate::command_stats::Count;
use crate::worker::Worker;

/// The files. Every error is for people to read.
pub trait Disk: Send + Sync {
    /// Writes a snapshot file, on another thread.
    fn save(&self, snapshot: Snapshot, config: &Config);

    /// Replaces the append-only folder's files with a snapshot, on another thread. If a log is
    /// open, it has been cut at the snapshot's instant.
    fn rewrite(&self, snapshot: Snapshot);

    /// Starts writing a log, on another thread. It goes on from the files that were loaded if it
    /// `continues` them, and otherwise from the next rewrite.
    fn open_log(&self, tail: LogTail, continues: bool) -> Result<(), String>;

    /// Returns once what has been posted to the log is on disk, or cannot be.
    fn sync_log(&self) -> Result<(), String>;

    fn close_log(&self);

    /// There are none unless the folder's files lead up to what the log is adding.
    fn log_sizes(&self) -> Option<LogSizes>;

    /// Records, for the next start-up, that what a job of this kind has written lacks nothing.
    fn vouch(&self, job: Job, config: &Config) -> Result<(), String>;

    /// Takes that back. If nothing was recorded, it records the opposite only if it `must_mark`.
    fn withdraw(&self, job: Job, config: &Config, must_mark: bool) -> Result<(), String>;

    /// Loads what a job of this kind has written, all at once. If it cannot, it stops the server.
    fn reload(&self, job: Job, worker: &mut Worker);
}

/// What the last run has [recorded](Disk::vouch) of the files that are being loaded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    Whole,
    /// They may lack invalidations.
    Behind,
    Unknown,
}

/// How many times something has happened to the log that only a rewrite puts right.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Arrears {
    /// Changes to a cache that were left out while it was failing.
    pub(crate) unlogged: u64,
    /// Purges, which Redis would pass over.
    pub(crate) purges: u64,
}

/// The format for data that has hash fields with expiries, which Redis and Valkey do not agree on.
pub(crate) fn format_for_expiring_fields(config: &Config) -> Version {
    match config.rdb_dialect {
        Dialect::Redis => Version::REDIS_7_4,
        Dialect::Valkey => Version::VALKEY_9,
    }
}

/// The payload of `DUMP`.
pub(crate) fn payload(value: Value, config: &Config) -> io::Result<Vec<u8>> {
    levee_rdb::dump(value, format_for_expiring_fields(config))
}

/// The size of the append-only folder.
#[derive(Debug, Clone, Copy, Default)]
pub struct LogSizes {
    /// As it was loaded or last rewritten.
    pub base_bytes: u64,
    pub current_bytes: u64,
}

/// How far loading has got.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Progress {
    pub(crate) started_ms: i64,
    pub(crate) loaded_bytes: u64,
    pub(crate) total_bytes: u64,
    pub(crate) loaded_keys: u64,
    pub(crate) expired_keys: u64,
    /// Cache entries that could not be trusted.
    pub(crate) skipped_keys: u64,
}

pub(crate) struct Persistence {
    pub(crate) schedule: Mutex<Schedule>,
    pub(crate) progress: Mutex<Progress>,
    /// How many changes each thread has made.
    pub(crate) changes: Box<[CachePadded<Count>]>,
    pub(crate) is_log_vouched: Latch,
    /// Held while that is changed.
    pub(crate) vouching: Mutex<()>,
    /// Whether keys have been evicted or purged since the last save began. Those are not changes.
    pub(crate) has_unsaved_drops: Latch,
    unlogged: AtomicU64,
    /// A copy of the schedule's count of those that have been put right.
    rewritten: AtomicU64,
    logged_purges: AtomicU64,
    /// A copy of the schedule's, which every batch reads.
    has_failed_to_save: CachePadded<AtomicBool>,
}

impl Persistence {
    pub(crate) fn new(threads: usize, now_ms: i64) -> Self {
        Self {
            schedule: Mutex::new(Schedule::new(now_ms)),
            progress: Mutex::default(),
            changes: (0..threads).map(|_| CachePadded::default()).collect(),
            is_log_vouched: Latch::default(),
            vouching: Mutex::default(),
            has_unsaved_drops: Latch::default(),
            unlogged: AtomicU64::new(0),
            rewritten: AtomicU64::new(0),
            logged_purges: AtomicU64::new(0),
            has_failed_to_save: CachePadded::default(),
        }
    }

    /// Since start-up.
    pub(crate) fn arrears(&self) -> Arrears {
        let [unlogged, purges] =
            [&self.unlogged, &self.logged_purges].map(|it| it.load(Ordering::Relaxed));
        Arrears { unlogged, purges }
    }

    #[inline]
    pub(crate) fn has_gap(&self) -> bool {
        self.unlogged.load(Ordering::Relaxed) != self.rewritten.load(Ordering::Relaxed)
    }

    pub(crate) fn count_unlogged(&self) {
        self.unlogged.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn count_logged_purge(&self) {
        self.logged_purges.fetch_add(1, Ordering::Relaxed);
    }

    /// Since start-up.
    pub(crate) fn change_count(&self) -> u64 {
        self.changes.iter().map(|count| count.get()).sum()
    }

    /// Works on the schedule, once it has taken note of any job that has ended.
    pub(crate) fn with_schedule<T>(&self, now_ms: i64, work: impl FnOnce(&mut Schedule) -> T) -> T {
        let mut schedule = self.schedule.lock();
        schedule.settle(now_ms);
        self.has_failed_to_save.store(schedule.saves.failures > 0, Ordering::Relaxed);
        self.rewritten.store(schedule.cleared.unlogged, Ordering::Relaxed);
        work(&mut schedule)
    }

    #[inline]
    pub(crate) fn has_failed_to_save(&self) -> bool {
        self.has_failed_to_save.load(Ordering::Relaxed)
    }
}
