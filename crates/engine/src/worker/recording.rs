//! What is recorded of each command that runs: its counts, its time, and whether it was slow.
//!
//! Reading the clock twice would cost a `GET` a third of its time. So a command that cannot be
//! slow is timed only now and then, and each such reading stands for the calls in between.

use levee_config::Config;
use levee_protocol::{Mark, Reply};

use super::Worker;
use crate::args::Request;
use crate::command::{Flag, Target};
use crate::command_stats::{Calls, Count};
use crate::error::Result;
use crate::latency::{Event, Spike};
use crate::session::Client;
use crate::stats::Counter;

/// A command that is quick for its size cannot be slow if it is no larger than this, and the slow
/// log's threshold is no lower than that. The latency monitor's never is.
const MAX_QUICK_BYTES: usize = 16 * 1024;
const MIN_QUICK_THRESHOLD_US: i64 = 1000;

const SAMPLE_EVERY: u64 = 128;

/// The moment before a command runs.
pub(super) struct Start<'e> {
    calls: &'e Calls<Count>,
    output: Mark,
    clock_ns: i64,
    /// How many calls this one's time stands for. If none, the clock was not read.
    weight: u64,
}

/// The size of the largest request that need not be timed.
pub(super) fn max_quick_bytes(config: &Config) -> usize {
    let is_low = (0..MIN_QUICK_THRESHOLD_US).contains(&config.slowlog_log_slower_than);
    if is_low { 0 } else { MAX_QUICK_BYTES }
}

impl<'e> Worker<'e> {
    #[inline]
    pub(super) fn calls(&self, request: &Request) -> &'e Calls<Count> {
        &self.calls[request.target.number]
    }

    #[inline(always)]
    pub(super) fn begin(&self, request: &Request, out: &Reply) -> Start<'e> {
        let (command, calls) = (request.target.command, self.calls(request));
        let is_quick = (command.has(Flag::Fast) || command.has(Flag::Brief))
            && request.len_bytes <= self.max_quick_bytes;
        let weight = match calls.run.get() {
            run if !is_quick || run < SAMPLE_EVERY => 1,
            run if run.is_multiple_of(SAMPLE_EVERY) => SAMPLE_EVERY,
            _ => 0,
        };
        let clock_ns = if weight > 0 { self.engine.host.now_ns() } else { 0 };
        Start { calls, output: out.mark(), clock_ns, weight }
    }

    /// Records a command that has run, and if it failed replaces its output with the error.
    #[inline(always)]
    pub(super) fn conclude(
        &self,
        client: &Client,
        request: &Request,
        start: Start,
        result: Result,
        out: &mut Reply,
    ) {
        self.count(Counter::Commands, 1);
        start.calls.run.add(1);
        if let Err(error) = result {
            start.calls.failed.add(1);
            out.rewind(start.output);
            self.write_error(&error.into_message(), out);
        }
        if start.weight > 0 {
            self.record_time(client, request, start);
        }
    }

    #[cold]
    pub(crate) fn write_error(&self, message: &[u8], out: &mut Reply) {
        self.count(Counter::ErrorReplies, 1);
        self.command_stats.count_error(message);
        out.error(message);
    }

    #[inline(never)]
    fn record_time(&self, client: &Client, request: &Request, start: Start) {
        let now_ns = self.engine.host.now_ns();
        // Time stands still within a transaction or a script.
        if !client.is_nested() {
            self.set_clock(now_ns);
        }
        let (config, Target { command, number, .. }) = (self.config(), request.target);
        let duration_ns = (now_ns - start.clock_ns).max(0);
        start.calls.nanoseconds.add(duration_ns as u64 * start.weight);
        if config.latency_tracking {
            self.command_stats.track(*number, duration_ns as u64, start.weight);
        } else {
            self.command_stats.leave_untracked(*number, start.weight);
        }
        if config.latency_monitor_threshold > 0 {
            let event = if command.has(Flag::Fast) { Event::FastCommand } else { Event::Command };
            self.record_if_spike(event, start.clock_ns, now_ns);
        }

        let duration_us = duration_ns / 1000;
        if (0..=duration_us).contains(&config.slowlog_log_slower_than)
            && !command.has(Flag::SkipSlowLog)
        {
            let mut slowlog = self.engine.slowlog.lock();
            slowlog.record(request, &client.profile, self.now_ms(), duration_us);
            slowlog.entries.truncate(config.slowlog_max_len);
        }
    }

    /// Does some work that is not a command, and times it if the latency monitor is on.
    #[inline]
    pub(crate) fn timed<T>(&mut self, event: Event, work: impl FnOnce(&mut Self) -> T) -> T {
        let host = &self.engine.host;
        let start_ns = (self.config().latency_monitor_threshold > 0).then(|| host.now_ns());
        let result = work(self);
        if let Some(start_ns) = start_ns {
            self.record_if_spike(event, start_ns, host.now_ns());
        }
        result
    }

    fn record_if_spike(&self, event: Event, start_ns: i64, end_ns: i64) {
        let duration_ms = (end_ns - start_ns) / 1_000_000;
        if duration_ms >= self.config().latency_monitor_threshold {
            let spike = Spike { unix_seconds: end_ns / 1_000_000_000, duration_ms };
            self.engine.latency.lock().record(event, spike);
        }
    }
}
