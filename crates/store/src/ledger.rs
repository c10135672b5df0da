//! The running total of the memory that all tables use.
//!
//! Every write would contend for one shared total, so a table reports only when its own use has
//! drifted by a fifth of a percent or by 16 kB. Anything that needs better asks for a settlement.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam_utils::CachePadded;

use crate::garbage::Garbage;

/// Memory that is in use.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct MemoryUse {
    /// Keys, values and indexes, with their allowance for holes. Only removing keys lowers it.
    pub charged_bytes: usize,
    /// Holes beyond that allowance. Compaction gives them back.
    pub excess_bytes: usize,
}

/// What all the tables of a store share.
#[derive(Default)]
pub(crate) struct Ledger {
    totals: CachePadded<Totals>,
    pub(crate) garbage: Garbage,
}

#[derive(Default)]
struct Totals {
    charged_bytes: AtomicUsize,
    excess_bytes: AtomicUsize,
}

impl Ledger {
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
    reported: MemoryUse,
}

impl Account {
    pub(crate) fn new(ledger: Arc<Ledger>) -> Self {
        Self { ledger, reported: MemoryUse::default() }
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
        let totals = &self.ledger.totals;
        for (total, before, after) in [
            (&totals.charged_bytes, self.reported.charged_bytes, now.charged_bytes),
            (&totals.excess_bytes, self.reported.excess_bytes, now.excess_bytes),
        ] {
            if after != before {
                total.fetch_add(after.wrapping_sub(before), Ordering::Relaxed);
            }
        }
        self.reported = now;
    }
}
