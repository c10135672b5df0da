//! `stats`, under the names that memcached's monitoring tools read.

use std::fmt::Display;

use crossbeam_utils::CachePadded;
use levee_protocol::memcached::Dialect;
use levee_protocol::memcached::binary::Status;

use super::VERSION;
use super::prelude::*;
use super::server::offers_flush;
use crate::census::Census;
use crate::clients::Door;
use crate::command_stats::Count;
use crate::stats::Counter;
use crate::worker::Worker;

macro_rules! stats {
    ($($stat:ident = $name:literal,)+) => {
        #[derive(Debug, Clone, Copy)]
        pub(crate) enum Stat {
            $($stat,)+
        }

        const ALL: &[(Stat, &str)] = &[$((Stat::$stat, $name),)+];
    };
}

stats! {
    Connections = "total_connections",
    Sets = "cmd_set",
    Flushes = "cmd_flush",
    GetHits = "get_hits",
    GetMisses = "get_misses",
    DeleteMisses = "delete_misses",
    DeleteHits = "delete_hits",
    IncrMisses = "incr_misses",
    IncrHits = "incr_hits",
    DecrMisses = "decr_misses",
    DecrHits = "decr_hits",
    CasMisses = "cas_misses",
    CasHits = "cas_hits",
    CasMismatches = "cas_badval",
    TouchHits = "touch_hits",
    TouchMisses = "touch_misses",
    TooLarge = "store_too_large",
    Logins = "auth_cmds",
    FailedLogins = "auth_errors",
    Stored = "total_items",
    Evictions = "evictions",
    Expirations = "reclaimed",
}

/// Each thread has its own, and they are summed when read.
pub(crate) struct Stats(Box<[CachePadded<[Count; ALL.len()]>]>);

impl Stats {
    pub(super) fn new(threads: usize) -> Self {
        Self((0..threads).map(|_| CachePadded::default()).collect())
    }

    #[inline]
    pub(crate) fn add(&self, thread: usize, stat: Stat) {
        self.0[thread][stat as usize].add(1);
    }

    fn total(&self, stat: Stat) -> u64 {
        self.0.iter().map(|counts| counts[stat as usize].get()).sum()
    }

    /// No other thread may be counting.
    pub(crate) fn reset(&self) {
        self.0.iter().flat_map(|counts| counts.iter()).for_each(Count::reset);
    }
}

struct Report<'a>(&'a mut Reply);

impl Report<'_> {
    fn is_binary(&self) -> bool {
        matches!(self.0.dialect, Dialect::Binary { .. })
    }

    fn add(&mut self, name: &str, value: impl Display) {
        let value = value.to_string();
        if self.is_binary() {
            self.0.binary_head(Status::Ok, 0, [&[], name.as_bytes()], value.len());
            self.0.raw(value);
        } else {
            self.0.text_line(&format!("STAT {name} {value}"));
        }
    }

    fn end(self, line: &str) -> Result {
        if self.is_binary() {
            self.0.binary(Status::Ok, 0, b"")
        } else {
            self.0.text_line(line)
        }
        Ok(())
    }
}

pub(super) fn reset(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    call.worker.engine.memcached.stats.reset();
    Report(out).end("RESET")
}

pub(super) fn report(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let (worker, mut report) = (&*call.worker, Report(out));
    match word(args, 1) {
        b"" => general(worker, &mut report),
        b"settings" => settings(worker, &mut report),
        // There are no slab classes to list.
        b"items" | b"cachedump" | b"conns" => {}
        b"slabs" => {
            report.add("active_slabs", 0);
            report.add("total_malloced", worker.used_bytes());
        }
        b"sizes" => report.add("sizes_status", "disabled"),
        _ if report.is_binary() => {
            report.0.binary_failure(Status::NotFound);
            return Ok(());
        }
        _ => return report.end("ERROR"),
    }
    report.end("END")
}

fn general(worker: &Worker, report: &mut Report) {
    let (engine, config) = (worker.engine, worker.config());
    let (process, stats, totals) =
        (engine.host.process(), &engine.memcached.stats, engine.stats.totals());
    report.add("pid", process.id);
    report.add("uptime", (worker.now_ms() - engine.started_ms) / 1000);
    report.add("time", worker.now_ms() / 1000);
    report.add("version", VERSION);
    report.add("levee_version", crate::VERSION);
    report.add("pointer_size", usize::BITS);
    report.add("rusage_user", format_args!("{:.6}", process.user_cpu.as_secs_f64()));
    report.add("rusage_system", format_args!("{:.6}", process.system_cpu.as_secs_f64()));
    report.add("threads", config.threads);
    report.add("max_connections", config.maxclients);
    let connections =
        engine.clients.all().iter().filter(|it| it.peer.door == Door::Memcached).count();
    report.add("curr_connections", connections);
    report.add("connection_structures", connections);
    report.add("rejected_connections", totals[Counter::RejectedConnections]);
    // A client that there is no room for is turned away, and the port stays open.
    report.add("accepting_conns", 1);
    report.add("listen_disabled_num", 0);
    report.add("time_in_listen_disabled_us", 0);
    report.add("bytes_read", totals[Counter::InputBytes]);
    report.add("bytes_written", totals[Counter::OutputBytes]);
    report.add("cmd_get", stats.total(Stat::GetHits) + stats.total(Stat::GetMisses));
    report.add("cmd_touch", stats.total(Stat::TouchHits) + stats.total(Stat::TouchMisses));
    ALL.iter().for_each(|&(stat, name)| report.add(name, stats.total(stat)));
    let items = Census::take(engine).databases.remove(&config.databases).unwrap_or_default();
    report.add("curr_items", items.keys);
    report.add("bytes", items.bytes());
    report.add("limit_maxbytes", limit_bytes(worker));
}

/// The quota of the namespace that has all other items, or else the server's limit.
fn limit_bytes(worker: &Worker) -> u64 {
    let (config, all) = (worker.config(), worker.namespaces());
    let server = Some(config.maxmemory).filter(|&bytes| bytes > 0);
    let quota = all.get(all.find(config.databases, b"")).options.maxmemory;
    quota.into_iter().chain(server).min().unwrap_or(worker.engine.machine.memory_bytes)
}

fn settings(worker: &Worker, report: &mut Report) {
    let (config, yes_or_no) = (worker.config(), |is_so| if is_so { "yes" } else { "no" });
    report.add("maxbytes", limit_bytes(worker));
    report.add("maxconns", config.maxclients);
    report.add("tcpport", config.memcached_port);
    report.add("udpport", 0);
    report.add("domain_socket", "NULL");
    report.add("evictions", "on");
    report.add("flush_enabled", yes_or_no(offers_flush(worker)));
    report.add("shutdown_command", "no");
    report.add("num_threads", config.threads);
    report.add("cas_enabled", "yes");
    report.add("tcp_backlog", config.tcp_backlog);
    report.add("binding_protocol", "auto-negotiate");
    for name in ["auth_enabled_sasl", "auth_enabled_ascii"] {
        report.add(name, yes_or_no(!worker.engine.accounts.is_open()));
    }
    report.add("item_size_max", config.memcached_max_item_size);
    report.add("idle_timeout", config.timeout.unwrap_or_default().as_secs());
    report.add("lru_crawler", "no");
}
