//! What is counted for each namespace. Each thread has its own counts, and they are summed when read.

use std::sync::Arc;

use crossbeam_utils::CachePadded;

use crate::command_stats::Count;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Tally {
    Hits,
    Misses,
    Evictions,
    Loads,
    Refreshes,
    LoadsSaved,
    Fills,
    FillsRefused,
    LeasesLapsed,
    Shed,
}

impl Tally {
    pub(crate) const ALL: [(Self, &str); 10] = [
        (Self::Hits, "hits"),
        (Self::Misses, "misses"),
        (Self::Evictions, "evictions"),
        (Self::Loads, "loads"),
        (Self::Refreshes, "refreshes"),
        (Self::LoadsSaved, "loads_saved"),
        (Self::Fills, "fills"),
        (Self::FillsRefused, "fills_refused"),
        (Self::LeasesLapsed, "leases_lapsed"),
        (Self::Shed, "shed"),
    ];
}

#[derive(Clone)]
pub(crate) struct Tallies(Arc<[CachePadded<[Count; Tally::ALL.len()]>]>);

impl Tallies {
    pub(super) fn new(threads: usize) -> Self {
        Self((0..threads).map(|_| CachePadded::default()).collect())
    }

    #[inline]
    pub(crate) fn add(&self, thread: usize, tally: Tally) {
        self.0[thread][tally as usize].add(1);
    }

    pub(crate) fn of_thread(&self, thread: usize, tally: Tally) -> u64 {
        self.0[thread][tally as usize].get()
    }

    pub(crate) fn total(&self, tally: Tally) -> u64 {
        self.0.iter().map(|counts| counts[tally as usize].get()).sum()
    }

    /// No other thread may be counting.
    pub(crate) fn reset(&self) {
        self.0.iter().flat_map(|counts| counts.iter()).for_each(Count::reset);
    }
}
