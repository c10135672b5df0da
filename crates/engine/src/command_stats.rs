//! Counts and times of each command's calls, and counts of each kind of error, kept by each thread.

mod histogram;

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

pub use self::histogram::Durations;
pub(crate) use self::histogram::Histogram;
use self::histogram::{BUCKETS, bucket_of};

/// Scripts can invent error codes. With more than this many, none is reported until a reset.
const MAX_ERROR_CODES: usize = 128;
const MAX_ERROR_CODE_BYTES: usize = 30;

/// One thread's counts. Only that thread adds to them.
pub(crate) struct CommandStats {
    /// In the order of [`CommandTable::all`](crate::command::CommandTable::all).
    pub(crate) commands: Box<[Calls<Count>]>,
    /// In the same order.
    times: Box<[Times]>,
    errors: Mutex<BTreeMap<Box<[u8]>, u64>>,
}

#[derive(Default)]
struct Times {
    /// A weight for each bucket. They take 8 kB, so they are made on first use.
    weights: OnceLock<Box<[Count]>>,
    /// The calls that were made while `latency-tracking` was off.
    untracked: Count,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Calls<T> {
    pub(crate) run: T,
    /// Refused before they could run.
    pub(crate) rejected: T,
    /// Ran, and answered with an error.
    pub(crate) failed: T,
    /// The time that they took, which for quick commands is estimated from a sample.
    pub(crate) nanoseconds: T,
}

/// A number that one thread adds to, and any may read.
#[derive(Default)]
pub(crate) struct Count(AtomicU64);

impl Count {
    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    /// With a single writer, a load and a store do the work of a slower atomic addition.
    #[inline]
    pub(crate) fn add(&self, amount: u64) {
        self.0.store(self.get() + amount, Ordering::Relaxed);
    }

    pub(crate) fn reset(&self) {
        self.0.store(0, Ordering::Relaxed);
    }
}

impl CommandStats {
    pub(crate) fn new(commands: usize) -> Self {
        Self {
            commands: (0..commands).map(|_| Calls::default()).collect(),
            times: (0..commands).map(|_| Times::default()).collect(),
            errors: Mutex::default(),
        }
    }

    /// Adds a time, which stands for `weight` calls, to a command's histogram.
    #[inline]
    pub(crate) fn track(&self, command: usize, duration_ns: u64, weight: u64) {
        let zeros = || (0..BUCKETS).map(|_| Count::default()).collect();
        self.times[command].weights.get_or_init(zeros)[bucket_of(duration_ns)].add(weight);
    }

    /// Adds the times that have been tracked of one command.
    pub(crate) fn add_durations(&self, command: usize, sum: &mut Durations) {
        if let Some(weights) = self.times[command].weights.get() {
            sum.add(weights.iter().map(Count::get), self.commands[command].nanoseconds.get());
        }
    }

    /// Leaves `weight` calls out of a command's histogram.
    pub(crate) fn leave_untracked(&self, command: usize, weight: u64) {
        self.times[command].untracked.add(weight);
    }

    /// Counts an error under the code that its message begins with.
    pub(crate) fn count_error(&self, message: &[u8]) {
        let len = message.iter().take(MAX_ERROR_CODE_BYTES + 1).position(|&byte| byte == b' ');
        let (code, mut errors) =
            (len.map_or(&b"ERR"[..], |len| &message[..len]), self.errors.lock());
        if let Some(count) = errors.get_mut(code) {
            *count += 1;
        } else if errors.len() <= MAX_ERROR_CODES {
            errors.insert(code.into(), 1);
        }
    }

    /// The thread that they belong to must be waiting at its gate, or be this one.
    pub(crate) fn reset(&self) {
        for Calls { run, rejected, failed, nanoseconds } in &self.commands {
            [run, rejected, failed, nanoseconds].into_iter().for_each(Count::reset);
        }
        for Times { weights, untracked } in &self.times {
            weights.get().into_iter().flatten().chain([untracked]).for_each(Count::reset);
        }
        self.errors.lock().clear();
    }
}

/// One command's counts, over all threads.
pub(crate) fn calls(threads: &[CommandStats], command: usize) -> Calls<u64> {
    let sum = |count: fn(&Calls<Count>) -> &Count| {
        threads.iter().map(|thread| count(&thread.commands[command]).get()).sum()
    };
    Calls {
        run: sum(|calls| &calls.run),
        rejected: sum(|calls| &calls.rejected),
        failed: sum(|calls| &calls.failed),
        nanoseconds: sum(|calls| &calls.nanoseconds),
    }
}

/// One command's times over all threads, if any have been tracked.
pub(crate) fn histogram(threads: &[CommandStats], command: usize) -> Option<Histogram> {
    let mut durations = Durations::default();
    threads.iter().for_each(|thread| thread.add_durations(command, &mut durations));
    let untracked = threads.iter().map(|thread| thread.times[command].untracked.get()).sum();
    Histogram::new(calls(threads, command).run.saturating_sub(untracked), durations)
}

/// Each error code's count, over all threads.
pub(crate) fn errors(threads: &[CommandStats]) -> BTreeMap<Box<[u8]>, u64> {
    let mut totals = BTreeMap::new();
    for (code, count) in threads.iter().flat_map(|thread| thread.errors.lock().clone()) {
        *totals.entry(code).or_default() += count;
    }
    if totals.len() > MAX_ERROR_CODES {
        return BTreeMap::from([(b"ERRORSTATS_DISABLED"[..].into(), 1)]);
    }
    totals
}
