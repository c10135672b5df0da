//! Counters. Each thread has its own, and they are summed when read.

use std::array;
use std::collections::VecDeque;
use std::ops::Index;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use crate::command_stats::Count;

macro_rules! counters {
    ($($counter:ident = $field:literal,)+) => {
        /// Something that is counted.
        #[derive(Debug, Clone, Copy)]
        pub enum Counter {
            $(#[doc = concat!("`", $field, "` in `INFO`.")] $counter,)+
        }

        const FIELDS: &[&str] = &[$($field,)+];
    };
}

counters! {
    Connections = "total_connections_received",
    Commands = "total_commands_processed",
    InputBytes = "total_net_input_bytes",
    OutputBytes = "total_net_output_bytes",
    RejectedConnections = "rejected_connections",
    ExpiredElements = "expired_subkeys",
    ExpiredKeys = "expired_keys",
    EvictedKeys = "evicted_keys",
    EvictedClients = "evicted_clients",
    Hits = "keyspace_hits",
    Misses = "keyspace_misses",
    ErrorReplies = "total_error_replies",
    Reads = "total_reads_processed",
    Writes = "total_writes_processed",
    InputLimitDisconnections = "client_query_buffer_limit_disconnections",
    OutputLimitDisconnections = "client_output_buffer_limit_disconnections",
    FailedAuthentications = "acl_access_denied_auth",
    DeniedCommands = "acl_access_denied_cmd",
    DeniedKeys = "acl_access_denied_key",
    DeniedChannels = "acl_access_denied_channel",
    EvictedScripts = "evicted_scripts",
    FullSyncs = "sync_full",
    PartialSyncs = "sync_partial_ok",
    RefusedPartialSyncs = "sync_partial_err",
}

/// How far back rates look.
const RATE_WINDOW_MS: i64 = 1500;

/// One thread's counters. Only that thread adds to them.
#[derive(Default)]
pub(crate) struct Counters([Count; FIELDS.len()]);

impl Counters {
    #[inline]
    pub(crate) fn add(&self, counter: Counter, amount: usize) {
        self.0[counter as usize].add(amount as u64);
    }

    /// Since start-up, whatever has been reset.
    pub(crate) fn get(&self, counter: Counter) -> u64 {
        self.0[counter as usize].get()
    }
}

/// Every counter's value.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Totals([u64; FIELDS.len()]);

impl Totals {
    pub(crate) fn fields(self) -> impl Iterator<Item = (&'static str, u64)> {
        FIELDS.iter().copied().zip(self.0)
    }
}

impl Index<Counter> for Totals {
    type Output = u64;

    fn index(&self, counter: Counter) -> &u64 {
        &self.0[counter as usize]
    }
}

pub(crate) struct Stats {
    threads: Box<[CachePadded<Counters>]>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// A reset cannot write to other threads' counters, so it is subtracted instead.
    at_reset: Totals,
    /// Recent times and totals, oldest first.
    samples: VecDeque<(i64, Totals)>,
}

impl Stats {
    pub(crate) fn new(threads: usize) -> Self {
        let threads = (0..threads).map(|_| CachePadded::default()).collect();
        Self { threads, history: Mutex::default() }
    }

    pub(crate) fn of_thread(&self, number: usize) -> &Counters {
        &self.threads[number]
    }

    pub(crate) fn totals(&self) -> Totals {
        let history = self.history.lock();
        let sums = self.sums();
        Totals(array::from_fn(|at| sums.0[at] - history.at_reset.0[at]))
    }

    pub(crate) fn reset(&self) {
        let mut history = self.history.lock();
        *history = History { at_reset: self.sums(), samples: VecDeque::new() };
    }

    pub(crate) fn sample(&self, now_ms: i64) {
        let samples = &mut self.history.lock().samples;
        samples.retain(|&(at_ms, _)| (now_ms - RATE_WINDOW_MS..now_ms).contains(&at_ms));
        samples.push_back((now_ms, self.sums()));
    }

    pub(crate) fn per_second(&self, counter: Counter) -> u64 {
        let samples = &self.history.lock().samples;
        let (Some((from_ms, from)), Some((to_ms, to))) = (samples.front(), samples.back()) else {
            return 0;
        };
        ((to[counter] - from[counter]) * 1000).checked_div(to_ms.abs_diff(*from_ms)).unwrap_or(0)
    }

    fn sums(&self) -> Totals {
        Totals(array::from_fn(|at| self.threads.iter().map(|counters| counters.0[at].get()).sum()))
    }
}
