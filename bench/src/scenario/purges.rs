//! Commands that concern a million keys: how soon they answer, how soon the memory is back, and how
//! long a bystander waits meanwhile.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::pauses::{self, longest_pause, milliseconds};
use super::{KB, million_keys};
use crate::application::{NAMESPACE, PREFIX, Purge, count_held, declare, tag_all};
use crate::bench::{Bench, NOISY_ROUNDS};
use crate::caller::{Answer, Caller};
use crate::reply::Expect;
use crate::report::{Figure, Row, Table};
use crate::request::value;
use crate::server::{Kind, Server, Setup};
use crate::target::{Baseline, Better, Target};
use crate::workload::{SMALL_VALUE_BYTES, sweep};

const ANSWER: Target = Target::at_most(1.0, Baseline::Absolute);
const MEMORY: Target = Target::at_most(5.0, Baseline::Absolute);
/// Memory that is not back by now is shown as never coming back.
const GIVE_UP: Duration = Duration::from_secs(15);
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);
/// How many keys must survive each purge, and how many of the rest are looked for after it.
const SAMPLE_KEYS: u64 = 1000;
const KEPT: &str = "kept:";

pub fn run(bench: &Bench) -> Result<Table> {
    let keys = million_keys(bench);
    let caption = format!(
        "{keys} keys with values of {SMALL_VALUE_BYTES} bytes. Memory is back once nine tenths of \
         what they took is, counting from the request. The pause is the longest wait for a `PING` \
         on another connection. Redis purges by `SCAN` or a set of tagged keys, and `UNLINK`, \
         1,000 keys at a time, and is then told to `MEMORY PURGE`."
    );
    let mut table = Table::new(caption, Better::Lower).with_ratios_to(None);
    for purge in Purge::ALL {
        let rows = [
            ("ms to answer", ANSWER),
            ("seconds until used_memory is back", MEMORY),
            ("seconds until resident memory is back", MEMORY),
            ("longest pause, in ms", pauses::TARGET),
        ];
        let rows = rows.map(|(figure, target)| {
            let target = (purge != Purge::Prefix).then_some(target);
            Row::new(format!("{}: {figure}", purge.name()), target.as_slice())
        });
        let kinds = [Kind::Levee, Kind::Redis];
        bench.measure_together(&mut table, rows, &kinds, NOISY_ROUNDS, |kind| {
            measure_purge(&bench.start(kind, Setup::Unbounded)?, purge, keys)
        })?;
    }

    type Walk = fn(&Caller) -> Result<()>;
    let walks: [(&str, Walk); 2] = [("Creating a namespace", create), ("CACHE.BIGKEYS", big_keys)];
    for (name, walk) in walks {
        let rows = ["ms to answer", "longest pause, in ms"];
        let rows = rows.map(|figure| Row::new(format!("{name}: {figure}"), &[]));
        bench.measure_together(&mut table, rows, &[Kind::Levee], NOISY_ROUNDS, |kind| {
            let server = bench.start(kind, Setup::Unbounded)?;
            store(&server, PREFIX, keys)?;
            let caller = Caller::connect(&server)?;
            caller.expect(&format!("SET big {}", value(KB)), Answer::ok())?;
            let (answer, pause) = watched(&server, || {
                let started = Instant::now();
                walk(&caller).map(|()| started.elapsed())
            })?;
            Ok([answer, pause].map(milliseconds))
        })?;
    }
    Ok(table)
}

fn measure_purge(server: &Server, purge: Purge, keys: u64) -> Result<[Figure; 4]> {
    match purge {
        Purge::Namespace | Purge::Tag => declare(server, NAMESPACE, PREFIX, "")?,
        // Keys begin with one of these letters.
        Purge::Below => ('a'..='p').zip(10..).try_for_each(|(letter, priority)| {
            let prefix = format!("{PREFIX}{letter}");
            declare(server, &prefix, &prefix, &format!("priority {priority}"))
        })?,
        // A namespace under the prefix would cost nothing.
        Purge::Prefix => {}
    }
    declare(server, KEPT, KEPT, "")?;
    store(server, KEPT, SAMPLE_KEYS)?;

    let caller = Caller::connect(server)?;
    let memory = || anyhow::Ok([used_bytes(&caller)?, server.process.resident_bytes()?]);
    let empty = memory()?;
    store(server, PREFIX, keys)?;
    if purge == Purge::Tag {
        tag_all(server, keys)?;
    }
    let full = memory()?;
    let goals = [0, 1].map(|index| (9 * empty[index] + full[index]) / 10);

    let ((answer, back), pause) = watched(server, || {
        let started = Instant::now();
        purge.run(server.kind, &caller)?;
        let answer = started.elapsed();
        ensure!(count_held(server, PREFIX, SAMPLE_KEYS)? == 0, "a purged key was still there");

        let mut back = [None; 2];
        while back.contains(&None) && started.elapsed() < GIVE_UP {
            if server.kind != Kind::Levee && back[0].is_some() {
                caller.expect("MEMORY PURGE", Answer::ok())?;
            }
            for ((back, bytes), goal) in back.iter_mut().zip(memory()?).zip(goals) {
                *back = back.or((bytes <= goal).then(|| started.elapsed().as_secs_f64()));
            }
            thread::sleep(BETWEEN_LOOKS);
        }
        Ok((answer, back))
    })?;
    ensure!(count_held(server, KEPT, SAMPLE_KEYS)? == SAMPLE_KEYS as i64, "other keys were purged");
    let [used, resident] = back.map(|seconds| seconds.unwrap_or(f64::INFINITY).into());
    Ok([milliseconds(answer), used, resident, milliseconds(pause)])
}

fn create(caller: &Caller) -> Result<()> {
    caller.expect(&format!("CACHE.NAMESPACE SET {NAMESPACE} prefix {PREFIX}"), Answer::ok())
}

fn big_keys(caller: &Caller) -> Result<()> {
    let [largest, ..] = caller.call("CACHE.BIGKEYS")?.tuple::<10>()?;
    let [key, bytes] = largest.tuple()?;
    ensure!(key.text()? == "big" && bytes.integer()? >= KB as i64, "the largest key was missed");
    Ok(())
}

fn store(server: &Server, prefix: &str, keys: u64) -> Result<()> {
    sweep(server, &format!("SET {prefix}{{key}} {}", value(SMALL_VALUE_BYTES)), Expect::OK, keys)
}

fn used_bytes(caller: &Caller) -> Result<u64> {
    let info = caller.call("INFO memory")?.text()?;
    let digits = info.lines().find_map(|line| line.strip_prefix("used_memory:"));
    Ok(digits.context("INFO has no used_memory")?.parse()?)
}

/// Does `work`, and finds the longest pause meanwhile. The work shares the probe's core, so it must
/// spend its time waiting for the server.
fn watched<T: Send>(
    server: &Server,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<(T, Duration)> {
    thread::scope(|scope| {
        let (mut work, mut worker) = (Some(work), None);
        let pause = longest_pause(server, || {
            worker = worker.take().or_else(|| work.take().map(|work| scope.spawn(work)));
            Ok(worker.as_ref().is_some_and(|worker| worker.is_finished()))
        })?;
        let worker = worker.context("the work never began")?;
        Ok((worker.join().expect("the work panicked")?, pause))
    })
}
