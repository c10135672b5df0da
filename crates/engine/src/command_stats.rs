//! Counts of each command's calls and of each kind of error, kept by each thread.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

/// One thread's counts. Only that thread adds to them.
pub(crate) struct CommandStats {
    /// In the order of [`CommandTable::all`](crate::command::CommandTable::all).
    pub(crate) commands: Box<[Calls<Count>]>,
    pub(crate) errors: Mutex<BTreeMap<Box<[u8]>, u64>>,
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
}

impl CommandStats {
    pub(crate) fn new(commands: usize) -> Self {
        Self {
            commands: (0..commands).map(|_| Calls::default()).collect(),
            errors: Mutex::default(),
        }
    }

    /// Counts an error under the code that its message begins with.
    pub(crate) fn count_error(&self, message: &[u8]) {
        let code = message.split(|&byte| byte == b' ').next().unwrap_or(message);
        *self.errors.lock().entry(code.into()).or_default() += 1;
    }

    /// The thread that they belong to must be waiting at its gate, or be this one.
    pub(crate) fn reset(&self) {
        for Calls { run, rejected, failed, nanoseconds } in &self.commands {
            [run, rejected, failed, nanoseconds]
                .iter()
                .for_each(|it| it.0.store(0, Ordering::Relaxed));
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

/// Each error code's count, over all threads.
pub(crate) fn errors(threads: &[CommandStats]) -> BTreeMap<Box<[u8]>, u64> {
    let mut totals = BTreeMap::new();
    for (code, count) in threads.iter().flat_map(|thread| thread.errors.lock().clone()) {
        *totals.entry(code).or_default() += count;
    }
    totals
}
