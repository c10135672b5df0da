//! The change log: the workers' records, merged by number into one stream.
//!
//! Workers share only the counter. Each posts its records to a tray of its own, and the thread
//! that has the [`LogTail`] puts them in order.
//!
//! The disk has one log and the replicas another, the *feed*, since each is told things that the other
//! is not.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use crossbeam_utils::CachePadded;
use levee_config::{AppendFsync, Config};
use parking_lot::Mutex;

use super::journal::{Journal, Page, select};
use crate::host::Host;

pub(crate) struct ChangeLog {
    next_number: CachePadded<AtomicU64>,
    /// One for each worker.
    trays: Box<[CachePadded<Mutex<Page>>]>,
    /// What has been posted and not yet written.
    backlog_bytes: CachePadded<AtomicUsize>,
    /// Every record below this number is on disk.
    synced: AtomicU64,
    /// Every record below this one may have changed any key.
    floor: AtomicU64,
    /// Where a snapshot was taken, until the tail has passed that point.
    cut: Mutex<Option<u64>>,
    has_fault: AtomicBool,
    /// Why it is not reaching the disk.
    fault: Mutex<Option<String>>,
    config: Mutex<Arc<Config>>,
    /// Wakes the thread that has the tail.
    alarm: Mutex<Option<std::thread::Thread>>,
}

impl ChangeLog {
    /// Its numbers begin at `first`, which must be above those of any earlier log.
    pub(crate) fn new(
        first: u64,
        config: Arc<Config>,
        host: Arc<dyn Host>,
    ) -> (Arc<Self>, LogTail) {
        let threads = 0..config.threads;
        let log = Arc::new(Self {
            next_number: AtomicU64::new(first).into(),
            trays: threads.clone().map(|_| CachePadded::default()).collect(),
            backlog_bytes: CachePadded::default(),
            synced: AtomicU64::new(first),
            floor: AtomicU64::new(0),
            cut: Mutex::new(None),
            has_fault: AtomicBool::new(false),
            fault: Mutex::new(None),
            config: Mutex::new(config),
            alarm: Mutex::new(None),
        });
        let streams = threads.map(|_| Stream::default()).collect();
        (log.clone(), LogTail { log, host, streams, next: first, db: None })
    }

    #[inline]
    pub(super) fn take_number(&self) -> u64 {
        if self.trays.len() > 1 {
            return self.next_number.fetch_add(1, Ordering::Relaxed);
        }
        // An atomic addition would wait for the write to the key, which is often a cache miss.
        let number = self.end();
        self.next_number.store(number + 1, Ordering::Relaxed);
        number
    }

    /// Every record that has begun is below this number.
    pub(crate) fn end(&self) -> u64 {
        self.next_number.load(Ordering::Relaxed)
    }

    pub(crate) fn synced(&self) -> u64 {
        self.synced.load(Ordering::Acquire)
    }

    pub(crate) fn floor(&self) -> u64 {
        self.floor.load(Ordering::Relaxed)
    }

    pub(crate) fn raise_floor(&self) {
        self.floor.store(self.end(), Ordering::Relaxed);
    }

    pub(crate) fn backlog_bytes(&self) -> usize {
        self.backlog_bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn has_fault(&self) -> bool {
        self.has_fault.load(Ordering::Relaxed)
    }

    pub(crate) fn fault(&self) -> Option<String> {
        self.fault.lock().clone()
    }

    /// Marks the instant of a snapshot. Every record before it must have been posted.
    pub(crate) fn cut(&self) {
        *self.cut.lock() = Some(self.end());
        self.wake();
    }

    pub(crate) fn reconfigure(&self, config: Arc<Config>) {
        let policy = config.appendfsync;
        // Only under `always` is it noted which keys have changes that are not on disk.
        if mem::replace(&mut *self.config.lock(), config).appendfsync != policy {
            self.raise_floor();
        }
        self.wake();
    }

    /// Hands over a worker's records, and says whether there were any. None may be open.
    #[inline]
    pub(crate) fn post(&self, worker: usize, Journal { page, .. }: &mut Journal) -> bool {
        let has_records = !page.runs.is_empty();
        if has_records {
            self.backlog_bytes.fetch_add(page.bytes.len(), Ordering::Relaxed);
            let mut tray = self.trays[worker].lock();
            let is_first = tray.runs.is_empty();
            tray.append(page);
            drop(tray);
            if is_first {
                self.wake();
            }
        }
        has_records
    }

    fn wake(&self) {
        self.alarm.lock().iter().for_each(|thread| thread.unpark());
    }
}

/// The reading end of the log.
pub struct LogTail {
    log: Arc<ChangeLog>,
    host: Arc<dyn Host>,
    streams: Box<[Stream]>,
    next: u64,
    /// The database that what has been taken leaves selected.
    db: Option<usize>,
}

/// The records of one worker that have been collected and not yet taken.
#[derive(Default)]
struct Stream {
    page: Page,
    taken_runs: usize,
    taken_bytes: usize,
}

impl LogTail {
    /// Has the calling thread unparked whenever there is more to take, or the settings change.
    pub fn wake_this_thread(&self) {
        *self.log.alarm.lock() = Some(std::thread::current());
    }

    pub fn config(&self) -> Arc<Config> {
        self.log.config.lock().clone()
    }

    /// The number of the first record that has not been taken.
    pub fn position(&self) -> u64 {
        self.next
    }

    /// Adds records to `out` in order, until one is missing, a cut is reached, or `out` has about
    /// `max_bytes`. It says whether there may be more already.
    pub fn take(&mut self, max_bytes: usize, out: &mut Vec<u8>) -> bool {
        self.collect();
        // In this order, since a cut is marked before any record after it is posted.
        let cut = *self.log.cut.lock();
        let (first, mut taken_bytes, mut at) = (self.next, 0, 0);
        while out.len() < max_bytes
            && cut != Some(self.next)
            && let Some(found) = self.stream_with_next(at)
        {
            at = found;
            let stream = &mut self.streams[at];
            let run = stream.page.runs[stream.taken_runs];
            if self.db.replace(run.last_db) != Some(run.first_db) {
                select(run.first_db, out);
            }
            out.extend_from_slice(&stream.page.bytes[stream.taken_bytes..][..run.len_bytes]);
            stream.taken_runs += 1;
            stream.taken_bytes += run.len_bytes;
            (self.next, taken_bytes) = (run.end, taken_bytes + run.len_bytes);
        }
        self.log.backlog_bytes.fetch_sub(taken_bytes, Ordering::Relaxed);
        out.len() >= max_bytes || self.next != first && self.has_more()
    }

    /// Every record that has begun is below this number.
    pub fn end(&self) -> u64 {
        self.log.end()
    }

    /// Moves past a cut, if the tail is at one. What follows selects its database afresh.
    pub fn pass_cut(&mut self) -> bool {
        let is_at_cut = self.log.cut.lock().take_if(|cut| *cut == self.next).is_some();
        self.db.take_if(|_| is_at_cut);
        is_at_cut
    }

    /// Has what follows select its database afresh.
    pub(crate) fn forget_database(&mut self) {
        self.db = None;
    }

    /// Reports that every record below `number` is on disk.
    pub fn confirm(&self, number: u64) {
        let is_news = self.log.synced.swap(number, Ordering::Release) != number;
        if is_news && self.config().appendfsync == AppendFsync::Always {
            self.host.rouse();
        }
    }

    /// Reports why the log is not reaching the disk, or that it is again.
    pub fn report(&self, fault: Option<String>) {
        let has_fault = fault.is_some();
        *self.log.fault.lock() = fault;
        if self.log.has_fault.swap(has_fault, Ordering::Relaxed) != has_fault {
            self.host.rouse();
        }
    }

    fn stream_with_next(&self, likely: usize) -> Option<usize> {
        (likely..self.streams.len()).chain(0..likely).find(|&at| {
            let Stream { page, taken_runs, .. } = &self.streams[at];
            page.runs.get(*taken_runs).is_some_and(|run| run.first == self.next)
        })
    }

    /// A tray is left alone until its stream is used up, and nobody is woken for what joins it.
    fn has_more(&self) -> bool {
        self.log.trays.iter().any(|tray| !tray.lock().runs.is_empty())
    }

    fn collect(&mut self) {
        for (stream, tray) in self.streams.iter_mut().zip(&self.log.trays) {
            if stream.taken_runs == stream.page.runs.len() {
                stream.page.clear();
                (stream.taken_runs, stream.taken_bytes) = (0, 0);
                stream.page.append(&mut tray.lock());
            }
        }
    }
}
