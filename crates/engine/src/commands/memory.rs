//! `MEMORY`: where the memory goes.

use std::fmt::Write as _;

use super::help::help;
use super::prelude::*;
use crate::census::Census;
use crate::memory::{STARTUP_BYTES, limit_bytes};

pub(super) const COMMANDS: &[Command] = &[MEMORY];

const MEMORY: Command = Command {
    name: "memory",
    summary: "Tells where the memory goes.",
    arity: AtLeast(2),
    subcommands: &[
        MEMORY_USAGE,
        MEMORY_STATS,
        MEMORY_DOCTOR,
        MEMORY_MALLOC_STATS,
        MEMORY_PURGE,
        help("memory|help"),
    ],
    ..Command::DEFAULT
};

const MEMORY_USAGE: Command = Command {
    name: "memory|usage",
    syntax: "key [SAMPLES count]",
    summary: "Returns the bytes that a key and its value take. It needs no sampling.",
    arity: AtLeast(3),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(2, &[Reads])],
    run: Handler::Keys(usage),
    ..Command::DEFAULT
};

fn usage(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    while let Some(option) = args.keyword() {
        if &*option != b"SAMPLES" || args.integer()? < 0 {
            return Err(CommandError::Syntax);
        }
    }
    match db.key_bytes(key) {
        Some(bytes) => out.integer(bytes),
        None => out.null(),
    }
    Ok(())
}

const MEMORY_STATS: Command = Command {
    name: "memory|stats",
    summary: "Returns the server's use of memory, by purpose.",
    arity: Exactly(2),
    tips: &[tips::VARIES, tips::TO_ALL_SHARDS, tips::SPECIAL_REPLY],
    run: Handler::Server(stats),
    ..Command::DEFAULT
};

fn stats(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    let engine = call.worker.engine;
    let (census, process) = (Census::take(engine), engine.host.process());
    let (used, keys, lua) = (census.used_bytes, census.keys(), engine.scripting.figures());
    let counts = [
        ("peak.allocated", census.peak_bytes),
        ("total.allocated", used),
        ("startup.allocated", STARTUP_BYTES),
        ("clients.normal", engine.clients.buffer_bytes()),
        ("lua.caches", lua.scripts.source_bytes),
        ("functions.caches", lua.functions.source_bytes),
        ("overhead.total", census.overhead_bytes()),
        ("keys.count", keys),
        ("keys.bytes-per-key", (used - STARTUP_BYTES).checked_div(keys).unwrap_or(0)),
        ("dataset.bytes", census.data_bytes()),
        ("allocator.allocated", process.heap_allocated_bytes),
        ("allocator.active", process.heap_active_bytes),
        ("allocator.resident", process.heap_resident_bytes),
        ("fragmentation.bytes", process.resident_bytes.saturating_sub(used)),
    ];
    let ratios = [
        ("dataset.percentage", census.data_percent()),
        ("peak.percentage", census.peak_percent()),
        ("fragmentation", process.resident_bytes as f64 / used as f64),
    ];

    out.map(counts.len() + ratios.len() + census.databases.len());
    counts.into_iter().for_each(|(name, count)| out.field(name).integer(count));
    ratios.into_iter().for_each(|(name, ratio)| out.field(name).double(ratio.to_string()));
    for (number, database) in &census.databases {
        out.field(format!("db.{number}")).map(2);
        out.field("overhead.hashtable.main").integer(database.overhead_bytes);
        // Expiry times are kept in the entries, and need no table.
        out.field("overhead.hashtable.expires").integer(0);
    }
    Ok(())
}

const MEMORY_DOCTOR: Command = Command {
    name: "memory|doctor",
    summary: "Describes anything about memory that an operator should look at.",
    arity: Exactly(2),
    tips: &[tips::VARIES, tips::TO_ALL_SHARDS, tips::SPECIAL_REPLY],
    run: Handler::Server(doctor),
    ..Command::DEFAULT
};

fn doctor(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    /// Smaller amounts than this are not worth anyone's attention.
    const NOTABLE_BYTES: usize = 32 * 1024 * 1024;
    let (engine, limit) = (call.worker.engine, limit_bytes(call.worker.config()));
    let (used, client_bytes) = (Census::take(engine).used_bytes, engine.clients.buffer_bytes());
    let unexplained = engine.host.process().resident_bytes.saturating_sub(used + client_bytes);
    let findings = [
        (
            call.worker.policy.is_none() && used > limit / 10 * 9,
            "Over 90% of maxmemory is in use and the policy is noeviction, so writes will soon be \
             refused. Raise maxmemory, or choose a maxmemory-policy that evicts.",
        ),
        (
            client_bytes > NOTABLE_BYTES,
            "Clients hold large buffers. CLIENT LIST shows which, under tot-mem.",
        ),
        (
            unexplained > NOTABLE_BYTES.max(used / 4),
            "The process holds much more memory than its data needs. That is usual for a moment \
             after a flush. If it lasts, try MEMORY PURGE.",
        ),
    ];
    let mut report = String::new();
    findings
        .iter()
        .filter(|(applies, _)| *applies)
        .for_each(|(_, it)| _ = writeln!(report, "{it}"));
    out.verbatim(if report.is_empty() {
        b"No memory problems found.\n"
    } else {
        report.as_bytes()
    });
    Ok(())
}

const MEMORY_MALLOC_STATS: Command = Command {
    name: "memory|malloc-stats",
    summary: "Returns the allocator's totals.",
    arity: Exactly(2),
    tips: &[tips::VARIES, tips::TO_ALL_SHARDS, tips::SPECIAL_REPLY],
    run: Handler::Server(malloc_stats),
    ..Command::DEFAULT
};

fn malloc_stats(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    let process = call.worker.engine.host.process();
    let report = format!(
        "jemalloc\nallocated: {}\nactive: {}\nresident: {}\n",
        process.heap_allocated_bytes, process.heap_active_bytes, process.heap_resident_bytes,
    );
    out.verbatim(report.as_bytes());
    Ok(())
}

const MEMORY_PURGE: Command = Command {
    name: "memory|purge",
    summary: "Has the allocator give its free memory back to the system.",
    arity: Exactly(2),
    tips: &[tips::TO_ALL_SHARDS, tips::ALL_MUST_SUCCEED],
    run: Handler::Server(purge),
    ..Command::DEFAULT
};

fn purge(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    call.worker.engine.host.release_free_memory();
    out.ok();
    Ok(())
}
