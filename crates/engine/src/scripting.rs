//! Lua scripts and functions.
//!
//! Invariant: a script runs with every gate held, so it may use any key, and nothing else waits
//! for the interpreters' lock meanwhile. What must be known while it runs is kept outside that lock.
//!
//! Scripts and functions have an interpreter each, made on first use and dropped by a flush.

mod api;
mod cache;
mod calls;
mod flags;
mod interpreter;
mod libraries;
mod overdue;
mod registration;
mod run;
mod sha;
mod to_lua;
mod to_reply;

use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

pub(crate) use self::cache::{Retention, Scripts};
use self::calls::Buffers;
pub(crate) use self::flags::{ScriptFlag, ScriptFlags, split_script};
pub(crate) use self::libraries::{Clash, Libraries};
pub(crate) use self::overdue::Overdue;
pub(crate) use self::run::Invocation;
pub(crate) use self::sha::Sha;
/// Which of the two a piece of Lua is.
pub(crate) use crate::worker::Busy as Kind;

#[derive(Default)]
pub(crate) struct Scripting {
    programs: CachePadded<Mutex<Programs>>,
    pub(crate) overdue: Overdue,
    figures: Mutex<Figures>,
    /// The sum of the figures, which every write reads.
    held_bytes: CachePadded<AtomicUsize>,
}

/// Everything that has been loaded.
#[derive(Default)]
pub(crate) struct Programs {
    pub(crate) scripts: Scripts,
    pub(crate) libraries: Libraries,
    pub(crate) buffers: Buffers,
    published: Figures,
}

/// What `INFO` reports, as of the end of the last script.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Figures {
    pub(crate) scripts: Holding,
    pub(crate) functions: Holding,
    pub(crate) libraries: usize,
}

/// How many scripts or functions there are, and their memory.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Holding {
    pub(crate) count: usize,
    pub(crate) interpreter_bytes: usize,
    /// Their text, and the records of them.
    pub(crate) source_bytes: usize,
}

impl Holding {
    #[inline]
    fn bytes(self) -> usize {
        self.interpreter_bytes + self.source_bytes
    }
}

impl Scripting {
    /// Works on the scripts and functions, which together may take `max_bytes`. The caller must
    /// hold a gate.
    #[inline]
    pub(crate) fn with<T>(&self, max_bytes: u64, work: impl FnOnce(&mut Programs) -> T) -> T {
        let programs = &mut *self.programs.lock();
        let (max_bytes, before) = (max_bytes as usize, programs.published);
        programs.scripts.room_bytes = max_bytes.saturating_sub(before.functions.bytes());
        programs.libraries.room_bytes = max_bytes.saturating_sub(before.scripts.bytes());
        let result = work(programs);

        let Programs { scripts, libraries, published, .. } = programs;
        *published = Figures {
            scripts: scripts.holding(),
            functions: libraries.holding(),
            libraries: libraries.len(),
        };
        if *published != before {
            *self.figures.lock() = *published;
            let held_bytes = published.scripts.bytes() + published.functions.bytes();
            self.held_bytes.store(held_bytes, Ordering::Relaxed);
        }
        result
    }

    /// Whether the script or function that `find` gives the flags of may write. It is taken to
    /// if the answer would mean waiting, since the caller may be standing in for a long script.
    pub(crate) fn may_write(&self, find: impl FnOnce(&Programs) -> Option<ScriptFlags>) -> bool {
        let flags = self.programs.try_lock().and_then(|programs| find(&programs));
        !flags.is_some_and(|flags| flags.has(ScriptFlag::NoWrites))
    }

    pub(crate) fn figures(&self) -> Figures {
        *self.figures.lock()
    }

    /// What scripts and functions add to `used_memory`.
    #[inline]
    pub(crate) fn held_bytes(&self) -> usize {
        self.held_bytes.load(Ordering::Relaxed)
    }
}
