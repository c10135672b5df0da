//! A mutex that costs next to nothing when there is only one thread.
//!
//! A lookup locks its shard three times: twice to prefetch and once to act. The six atomic
//! instructions are a quarter of a `GET`, and a server with one event loop has no use for them.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::lock_api::{self, GuardNoSend, RawMutex as _};

pub(crate) type Mutex<T> = lock_api::Mutex<RawLock, T>;
pub(crate) type MutexGuard<'a, T> = lock_api::MutexGuard<'a, RawLock, T>;

pub enum RawLock {
    /// For any number of threads.
    Shared(parking_lot::RawMutex),
    /// For the first thread to use it. Any other panics.
    Private { owner: AtomicU64, is_locked: Cell<bool> },
}

// SAFETY: the one field that is not `Sync` is touched only after `claim`, so only by one thread.
unsafe impl Sync for RawLock {}

const NOBODY: u64 = 0;

impl RawLock {
    pub(crate) fn for_threads(threads: usize) -> Self {
        match threads {
            1 => Self::Private { owner: AtomicU64::new(NOBODY), is_locked: Cell::new(false) },
            _ => Self::INIT,
        }
    }
}

// SAFETY: a shared lock is exclusive because `parking_lot`'s is. A private one is taken only by
// its owner, which `is_locked` keeps from taking it twice, and its guard cannot leave that thread.
unsafe impl lock_api::RawMutex for RawLock {
    #[expect(clippy::declare_interior_mutable_const, reason = "the trait asks for it")]
    const INIT: Self = Self::Shared(parking_lot::RawMutex::INIT);

    type Guard = GuardNoSend;

    #[inline]
    fn lock(&self) -> GuardNoSend {
        match self {
            Self::Shared(mutex) => mutex.lock(),
            Self::Private { .. } => self.try_lock().expect("a thread would wait for itself"),
        }
    }

    #[inline]
    fn try_lock(&self) -> Option<GuardNoSend> {
        match self {
            Self::Shared(mutex) => mutex.try_lock(),
            Self::Private { owner, is_locked } => {
                claim(owner);
                (!is_locked.replace(true)).then(GuardNoSend::new)
            }
        }
    }

    #[inline]
    unsafe fn unlock(&self, guard: GuardNoSend) {
        match self {
            // SAFETY: the caller holds the lock.
            Self::Shared(mutex) => unsafe { mutex.unlock(guard) },
            Self::Private { is_locked, .. } => is_locked.set(false),
        }
    }

    fn is_locked(&self) -> bool {
        match self {
            Self::Shared(mutex) => mutex.is_locked(),
            Self::Private { owner, is_locked } => {
                claim(owner);
                is_locked.get()
            }
        }
    }
}

thread_local! {
    /// Never reused. It starts as a number that no lock holds, until the thread needs its own.
    static THIS_THREAD: Cell<u64> = const { Cell::new(u64::MAX) };
}

/// Returns only if this thread is the owner, or has just become it.
#[inline]
fn claim(owner: &AtomicU64) {
    if owner.load(Ordering::Relaxed) != THIS_THREAD.get() {
        claim_first(owner);
    }
}

#[cold]
fn claim_first(owner: &AtomicU64) {
    static LAST_THREAD: AtomicU64 = AtomicU64::new(NOBODY);
    if THIS_THREAD.get() == u64::MAX {
        THIS_THREAD.set(LAST_THREAD.fetch_add(1, Ordering::Relaxed) + 1);
    }
    let claimed =
        owner.compare_exchange(NOBODY, THIS_THREAD.get(), Ordering::Relaxed, Ordering::Relaxed);
    assert!(claimed.is_ok(), "a store made for one thread is being used by another");
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn a_private_lock_is_exclusive_and_refuses_other_threads() {
        let mutex = Mutex::from_raw(RawLock::for_threads(1), ());
        let guard = mutex.lock();
        assert!(mutex.try_lock().is_none());
        drop(guard);
        assert!(mutex.try_lock().is_some());
        assert!(thread::scope(|scope| scope.spawn(|| drop(mutex.lock())).join()).is_err());
    }
}
