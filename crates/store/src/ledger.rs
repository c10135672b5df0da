//! The running total of the memory that all tables use.
//!
//! Every write would contend for one shared total, so a table reports only when its own use has
//! drifted by a fifth of a percent or by 16 kB. Anything that needs better asks for a settlement.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam_utils::CachePadded;

use crate::garbage::Garbage;
use crate::space::{Shelf, Space};

/// Memory that is in use.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct MemoryUse {
    /// Keys, values and indexes, with their allowance for holes. Only removing keys lowers it.
    pub charged_bytes: usize,
    /// Holes beyond that allowance. Compaction gives them back.
    pub excess_bytes: usize,
}

/// What all the tables of a store share.
pub(crate) struct Ledger {
    totals: CachePadded<Totals>,
    /// What each cache is charged.
    spaces: Box<[AtomicUsize]>,
    pub(crate) garbage: Garbage,
}

#[derive(Default)]
struct Totals {
    charged_bytes: AtomicUsize,
    excess_bytes: AtomicUsize,
    cache_bytes: AtomicUsize,
    absence_bytes: AtomicUsize,
    departed_bytes: AtomicUsize,
}

impl Default for Ledger {
    fn default() -> Self {
        let spaces = (0..Space::COUNT).map(|_| AtomicUsize::new(0)).collect();
        Self { totals: CachePadded::default(), spaces, garbage: Garbage::default() }
    }
}

impl Ledger {
    #[inline]
    pub(crate) fn cache_bytes_in(&self, space: Space) -> usize {
        self.spaces[space.number()].load(Ordering::Relaxed)
    }

    pub(crate) fn cache_bytes(&self) -> usize {
        self.totals.cache_bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn absence_bytes(&self) -> usize {
        self.totals.absence_bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn departed_bytes(&self) -> usize {
        self.totals.departed_bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn recount_departed(&self, before_bytes: usize, after_bytes: usize) {
        adjust(&self.totals.departed_bytes, before_bytes, after_bytes);
    }

    pub(crate) fn recharge(&self, before_bytes: usize, after_bytes: usize) {
        adjust(&self.totals.charged_bytes, before_bytes, after_bytes);
    }

    #[inline]
    pub(crate) fn total(&self) -> MemoryUse {
        MemoryUse {
            charged_bytes: self.totals.charged_bytes.load(Ordering::Relaxed),
            excess_bytes: self.totals.excess_bytes.load(Ordering::Relaxed),
        }
    }
}

/// One table's part of the total.
pub(crate) struct Account {
    pub(crate) ledger: Arc<Ledger>,
    space: Space,
    reported: MemoryUse,
}

impl Account {
    pub(crate) fn new(space: Space, ledger: Arc<Ledger>) -> Self {
        Self { ledger, space, reported: MemoryUse::default() }
    }

    #[inline]
    pub(crate) fn report(&mut self, now: MemoryUse) {
        let drift = now.charged_bytes.abs_diff(self.reported.charged_bytes)
            + now.excess_bytes.abs_diff(self.reported.excess_bytes);
        if drift > (now.charged_bytes / 512).clamp(128, 16 * 1024) {
            self.settle(now);
        }
    }

    pub(crate) fn settle(&mut self, now: MemoryUse) {
        let Ledger { totals, spaces, .. } = &*self.ledger;
        let charge = |total| adjust(total, self.reported.charged_bytes, now.charged_bytes);
        charge(&totals.charged_bytes);
        if self.space != Space::PLAIN {
            charge(&totals.cache_bytes);
            charge(&spaces[self.space.number()]);
        }
        if self.space.shelf() == Shelf::Absences {
            charge(&totals.absence_bytes);
        }
        adjust(&totals.excess_bytes, self.reported.excess_bytes, now.excess_bytes);
        self.reported = now;
    }
}

fn adjust(total: &AtomicUsize, before: usize, after: usize) {
    if after != before {
        total.fetch_add(after.wrapping_sub(before), Ordering::Relaxed);
    }
}
