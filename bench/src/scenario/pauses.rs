//! The longest that a bystander waits while the server does its housekeeping.
//!
//! A probe sends `PING` after `PING`, and the pause is the longest time from one answer to the
//! next, so no moment goes unwatched. The same thread drives the work, in steps of microseconds
//! between pings: a second thread could keep the probe off their core, and be taken for a pause.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{iter, mem, thread};

use anyhow::{Context, Result, ensure};

use crate::bench::{Bench, NOISY_ROUNDS};
use crate::client::Client;
use crate::collection::{Collection, Population};
use crate::load::{Load, Traffic};
use crate::reply::Expect;
use crate::report::{Figure, Row, Table};
use crate::request::{Dialect, Expiry, Operation, Request, Template};
use crate::server::{Kind, PATIENCE, Server, Setup};
use crate::target::{Baseline, Better, Target};
use crate::workload::{SMALL_VALUE_BYTES, Workload};

const GROWN_KEYS: u64 = 4_000_000;
const EXPIRING_KEYS: u64 = 1_000_000;
/// Little enough that a ping queued behind it waits well under a millisecond.
const TRAFFIC: Traffic = Traffic { connections: 1, pipeline: 128 };
/// A server may answer `FLUSHALL` first, and free the memory afterwards.
const AFTER_FLUSH: Duration = Duration::from_secs(2);
/// How long before the keys expire the probe starts.
const BEFORE_EXPIRY: Duration = Duration::from_millis(100);
const HUGE: Population = Population { keys: 1, elements: 2_000_000 };
/// The peers take seconds to build each collection, so they are shown for one way only.
const DISPOSALS: [Disposal; 3] = [
    Disposal {
        verb: "Deleting",
        pattern: "DEL {key}",
        reply: Expect::integer(1),
        keys_left: 0,
        kinds: &Kind::REDIS_LIKE,
    },
    Disposal {
        verb: "Overwriting",
        pattern: "SET {key} 1",
        reply: Expect::OK,
        keys_left: 1,
        kinds: &[Kind::Levee],
    },
    Disposal {
        verb: "Expiring",
        pattern: "PEXPIRE {key} 1",
        reply: Expect::integer(1),
        keys_left: 0,
        kinds: &[Kind::Levee],
    },
];
/// Long enough for a server to notice that a key has expired, and to free it.
const AFTER_DISPOSAL: Duration = Duration::from_millis(400);
/// Every turn has to build its collection anew.
const DISPOSAL_ROUNDS: usize = 1;
pub const TARGET: Target = Target::at_most(10.0, Baseline::Absolute);

/// A way to be rid of a collection.
struct Disposal {
    verb: &'static str,
    pattern: &'static str,
    reply: Expect,
    keys_left: u64,
    kinds: &'static [Kind],
}

pub fn run(bench: &Bench) -> Result<Table> {
    let caption = "The longest wait for a `PING` on another connection, in milliseconds.";
    let mut table = Table::new(caption, Better::Lower);

    let rows = ["Growing to 4 million keys", "FLUSHALL of 4 million keys"];
    let rows = rows.map(|name| Row::new(name, &[TARGET]));
    bench.measure_together(&mut table, rows, &Kind::REDIS_LIKE, NOISY_ROUNDS, |kind| {
        let server = bench.start(kind, Setup::Unbounded)?;
        Ok([grow(&server)?, flush(&server)?].map(milliseconds))
    })?;

    let row = Row::new("Expiring a million keys at once", &[TARGET]);
    bench.measure(&mut table, row, &Kind::REDIS_LIKE, NOISY_ROUNDS, |kind| {
        expire(&bench.start(kind, Setup::Unbounded)?).map(milliseconds)
    })?;

    for collection in Collection::CONTAINERS {
        for disposal in &DISPOSALS {
            let name = format!("{} a {} of 2 million elements", disposal.verb, collection.name);
            let row = Row::new(name, &[TARGET]);
            bench.measure(&mut table, row, disposal.kinds, DISPOSAL_ROUNDS, |kind| {
                let server = bench.start(kind, Setup::Unbounded)?;
                dispose(&server, collection, disposal).map(milliseconds)
            })?;
        }
    }
    Ok(table)
}

pub fn milliseconds(pause: Duration) -> Figure {
    (pause.as_secs_f64() * 1e3).into()
}

fn grow(server: &Server) -> Result<Duration> {
    let sets = Workload::new(Operation::set(SMALL_VALUE_BYTES), GROWN_KEYS).render(Dialect::Resp);
    let pause = longest_pause_during(server, sets.each_key(), Duration::ZERO)?;
    Client::connect(server)?.expect_keys(GROWN_KEYS)?;
    Ok(pause)
}

fn flush(server: &Server) -> Result<Duration> {
    let flushall = Template::new(Operation::FlushAll, Dialect::Resp);
    let pause = longest_pause_during(server, iter::once(flushall.keyless()), AFTER_FLUSH)?;
    Client::connect(server)?.expect_keys(0)?;
    Ok(pause)
}

fn expire(server: &Server) -> Result<Duration> {
    let fill = |expiry, keys| {
        Workload::new(Operation::Set { value_bytes: SMALL_VALUE_BYTES, expiry }, keys).sweep(server)
    };
    // The instant must come after the last key is written. Timing a tenth of them says when that
    // will be, and the rest of the lead is margin.
    let started = Instant::now();
    fill(Expiry::InAnHour, EXPIRING_KEYS / 10)?;
    let instant = SystemTime::now() + started.elapsed() * 20 + Duration::from_secs(1);
    fill(Expiry::At { unix_ms: instant.duration_since(UNIX_EPOCH)?.as_millis() }, EXPIRING_KEYS)?;

    let mut client = Client::connect(server)?;
    let early = (instant - BEFORE_EXPIRY).duration_since(SystemTime::now());
    let early = early.context("the keys were due before all were written")?;
    client.expect_keys(EXPIRING_KEYS)?;
    thread::sleep(early);
    longest_pause(server, || Ok(client.key_count()? == 0))
}

fn dispose(server: &Server, collection: Collection, disposal: &Disposal) -> Result<Duration> {
    collection.fill(server, HUGE)?;
    let request = Template::command(disposal.pattern, disposal.reply);
    let pause = longest_pause_during(server, iter::once(request.on(0)), AFTER_DISPOSAL)?;
    Client::connect(server)?.expect_keys(disposal.keys_left)?;
    Ok(pause)
}

/// The longest pause until `requests` are answered, and for `afterwards` beyond that.
fn longest_pause_during<'a>(
    server: &Server,
    mut requests: impl Iterator<Item = Request<'a>>,
    afterwards: Duration,
) -> Result<Duration> {
    let mut load = Load::connect(server, TRAFFIC)?;
    let (mut begun, mut done_at) = (false, None);
    longest_pause(server, || {
        if !mem::replace(&mut begun, true) {
            load.begin(&mut requests)?;
        }
        load.advance(&mut requests, Duration::ZERO)?;
        Ok(load.is_done() && done_at.get_or_insert_with(Instant::now).elapsed() >= afterwards)
    })
}

/// Alternates `step` with a ping, until `step` says that the work is done.
pub fn longest_pause(server: &Server, mut step: impl FnMut() -> Result<bool>) -> Result<Duration> {
    let ping = Template::new(Operation::Ping, Dialect::Resp);
    let mut probe = Client::connect(server)?;
    // Being accepted is no part of the pause.
    probe.exchange([ping.keyless()])?;

    let started = Instant::now();
    let (mut answered, mut longest) = (started, Duration::ZERO);
    loop {
        let done = step()?;
        probe.exchange([ping.keyless()])?;
        let previous = mem::replace(&mut answered, Instant::now());
        longest = longest.max(answered - previous);
        if done {
            return Ok(longest);
        }
        ensure!(answered - started < PATIENCE, "the work was not done after {PATIENCE:?}");
    }
}
