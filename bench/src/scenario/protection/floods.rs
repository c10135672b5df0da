//! What a flood pushes out of a full server.

use anyhow::{Result, ensure};

use super::{KINDS, at_most, start};
use crate::application::{NO_ROW, PREFIX, Style, count_held, declare};
use crate::bench::{Bench, STEADY_ROUNDS};
use crate::caller::{Answer, Caller};
use crate::reply::{Expect, Reply};
use crate::report::{Figure, Row, Table};
use crate::request::value;
use crate::scenario::{KB, MB, million_keys};
use crate::server::{Kind, Server};
use crate::workload::sweep;

const MAXMEMORY_BYTES: usize = 64 * MB;
const VALUE_BYTES: usize = KB;
/// A few more than fit.
const FULL_KEYS: u64 = (MAXMEMORY_BYTES / VALUE_BYTES) as u64;
/// A state, no value, and a token.
const LOAD: Expect = Expect::Items(&[Expect::Value, Expect::Exactly(Reply::Miss), Expect::Value]);

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    flooding_namespace(bench, table)?;
    bookkeeping(bench, table)
}

/// levee keeps its default policy, which evicts nothing outside namespaces.
fn limit(server: &Server, redis_policy: &str) -> Result<()> {
    let policy = if server.kind == Kind::Levee { "noeviction" } else { redis_policy };
    let command = format!("CONFIG SET maxmemory {MAXMEMORY_BYTES} maxmemory-policy {policy}");
    Caller::connect(server)?.expect(&command, Answer::ok())
}

fn store(server: &Server, prefix: &str, expiry: &str, keys: u64) -> Result<()> {
    let pattern = format!("SET {prefix}{{key}} {} {expiry}", value(VALUE_BYTES));
    sweep(server, &pattern, stored_on(server), keys)
}

/// Redis refuses some writes, though it has keys to evict. levee promises not to.
fn stored_on(server: &Server) -> Expect {
    if server.kind == Kind::Levee { Expect::OK } else { Expect::OkOrRefused }
}

fn flooding_namespace(bench: &Bench, table: &mut Table) -> Result<()> {
    const KEYS: u64 = 8000;
    let neighbours =
        [("none:", None), ("high:", Some(80)), ("same:", Some(50)), ("low:", Some(20))];
    let name = |whose| format!("Flooding namespace: keys lost of {KEYS} {whose}");
    let rows = [
        at_most(name("in no namespace"), 0.0),
        at_most(name("of a higher priority"), 0.0),
        at_most(name("of the same priority"), 0.0),
        Row::new(name("of a lower priority"), &[]),
    ];
    bench.measure_together(table, rows, KINDS, STEADY_ROUNDS, |kind| {
        let server = start(bench, kind, "priority 50")?;
        limit(&server, "volatile-lru")?;
        for (prefix, priority) in neighbours {
            if let Some(priority) = priority {
                declare(&server, prefix, prefix, &format!("priority {priority}"))?;
            }
            store(&server, prefix, priority.map_or("", |_| "EX 3600"), KEYS)?;
            ensure!(count_held(&server, prefix, KEYS)? == KEYS as i64, "{prefix} does not fit");
        }
        store(&server, PREFIX, "EX 3600", 4 * FULL_KEYS)?;
        let mut lost = [0.0; 4];
        for (lost, (prefix, _)) in lost.iter_mut().zip(neighbours) {
            *lost = (KEYS as i64 - count_held(&server, prefix, KEYS)?) as f64;
        }
        Ok(lost.map(Figure::from))
    })
}

fn bookkeeping(bench: &Bench, table: &mut Table) -> Result<()> {
    type Flood = fn(&Server, u64) -> Result<()>;
    let floods: [(&str, f64, &[Kind], Flood); 3] = [
        ("missing keys", 5.0, KINDS, absences),
        ("unfilled leases", 3.0, KINDS, leases),
        ("purged tags", 1.5, &[Kind::Levee], purged_tags),
    ];
    let count = million_keys(bench);
    for (records, share, kinds, flood) in floods {
        let name = format!(
            "Flood of {count} {records}: data displaced (peak resident), in percent of maxmemory"
        );
        bench.measure(table, at_most(name, share), kinds, STEADY_ROUNDS, |kind| {
            let server = start(bench, kind, "absent-ttl 1h lease 1h")?;
            limit(&server, "allkeys-lru")?;
            let data = format!("{PREFIX}data:");
            store(&server, &data, "", FULL_KEYS)?;
            if kind == Kind::Levee {
                // A server with no tagged keys need not remember a purge.
                sweep(
                    &server,
                    &format!("CACHE.TAG {data}{{key}} kept"),
                    Expect::Integer,
                    FULL_KEYS,
                )?;
            }
            let before = count_held(&server, &data, FULL_KEYS)?;
            flood(&server, count)?;
            // Room may not be made until something is written.
            store(&server, &format!("{PREFIX}last:"), "", 1)?;
            let lost = before - count_held(&server, &data, FULL_KEYS)?;
            let percent = |bytes| 100.0 * bytes / MAXMEMORY_BYTES as f64;
            Ok(Figure {
                value: percent(lost as f64 * VALUE_BYTES as f64),
                aside: Some(percent(server.process.peak_resident_bytes()? as f64)),
            })
        })?;
    }
    Ok(())
}

fn absences(server: &Server, count: u64) -> Result<()> {
    if server.kind == Kind::Levee {
        return Style::Tokens.fill_all(server, count, None);
    }
    sweep(server, &format!("SET {PREFIX}{{key}} {NO_ROW} EX 3600"), stored_on(server), count)
}

fn leases(server: &Server, count: u64) -> Result<()> {
    match server.kind {
        Kind::Levee => sweep(server, &format!("CACHE.GET {PREFIX}{{key}}"), LOAD, count),
        _ => sweep(server, "SET lock:{key} {value} NX EX 3600", stored_on(server), count),
    }
}

fn purged_tags(server: &Server, count: u64) -> Result<()> {
    sweep(server, "CACHE.PURGE TAG {key}", Expect::OK, count)
}
