//! What a snapshot costs a server that is being written to: memory, and pauses.
//!
//! Whatever writes the snapshot, levee's thread or a peer's child, shares the server's one core.
//! Every server then has the same CPU for the same work, and none takes any from the load.

use std::time::{Duration, Instant};
use std::{iter, thread};

use anyhow::{Result, ensure};

use super::pauses::{self, milliseconds};
use super::speed::CONNECTIONS;
use crate::bench::{Bench, NOISY_ROUNDS, STEADY_ROUNDS};
use crate::collection::{Collection, Population};
use crate::load::{Load, Traffic};
use crate::reply::{Expect, Reply};
use crate::report::{Figure, Row, Table};
use crate::request::{Dialect, Operation, Request, Template};
use crate::server::{Kind, Server, Setup};
use crate::target::{Baseline, Better, Target};
use crate::workload::{SMALL_VALUE_BYTES, Workload};

const METHOD: &str = "levee's saving thread and a peer's child share the server's one core.";
const SUBJECTS: [Subject; 3] = [
    Subject { name: "2 million keys", data: Data::Strings(2_000_000), pause_rounds: NOISY_ROUNDS },
    Subject { name: "20 million keys", data: Data::Strings(20_000_000), pause_rounds: 1 },
    Subject { name: "a hash of 10 million fields", data: Data::Hash(10_000_000), pause_rounds: 1 },
];
const FULL_LOAD: Traffic = Traffic { connections: CONNECTIONS, pipeline: 16 };
/// Enough to keep a server busy, yet a probe queued behind it waits well under a millisecond.
const STEADY_LOAD: Traffic = Traffic { connections: 4, pipeline: 64 };
const ONE_AT_A_TIME: Traffic = Traffic { connections: 1, pipeline: 1 };
/// The load runs for this long before a snapshot, and after it, while a server tidies up.
const MARGIN: Duration = Duration::from_millis(300);
/// Each sample has the kernel walk the server's pages, on the load's core.
const BETWEEN_SAMPLES: Duration = Duration::from_millis(25);
const SAVE_PATIENCE: Duration = Duration::from_secs(300);
const MEMORY_TARGET: Target = Target::at_most(5.0, Baseline::Absolute);

struct Subject {
    name: &'static str,
    data: Data,
    /// Every turn fills a new server, which at the larger sizes takes long.
    pause_rounds: usize,
}

#[derive(Clone, Copy)]
enum Data {
    /// So many keys with small values.
    Strings(u64),
    /// One key with so many fields.
    Hash(u64),
}

impl Data {
    fn start(self, bench: &Bench, kind: Kind) -> Result<Server> {
        let server = bench.start(kind, Setup::Unbounded)?;
        match self {
            Self::Strings(keys) => {
                Workload::new(Operation::set(SMALL_VALUE_BYTES), keys).sweep(&server)?;
            }
            Self::Hash(elements) => {
                Collection::HASH.fill(&server, Population { keys: 1, elements })?;
            }
        }
        Ok(server)
    }

    /// A read, and a write that changes no size.
    fn templates(self) -> [Template; 2] {
        match self {
            Self::Strings(_) => {
                let value_bytes = SMALL_VALUE_BYTES;
                [Operation::Get { value_bytes }, Operation::set(value_bytes)]
                    .map(|operation| Template::new(operation, Dialect::Resp))
            }
            Self::Hash(_) => [
                Template::command("HGET {key} {member}", Expect::Value),
                Template::command("HSET {key} {member} {value}", Expect::integer(0)),
            ],
        }
    }

    /// Endless requests for random keys or fields.
    fn requests(self, template: &Template) -> impl Iterator<Item = Request<'_>> {
        iter::repeat_with(move || match self {
            Self::Strings(keys) => template.on(fastrand::u64(..keys)),
            Self::Hash(fields) => template.on_element(0, fastrand::u64(..fields)),
        })
    }
}

pub fn memory(bench: &Bench) -> Result<Table> {
    let caption = format!(
        "The most memory that a server and its children hold during `BGSAVE`, by proportional set \
         size, in percent above what it held just before (and the seconds that the save takes). \
         {CONNECTIONS} connections overwrite random keys or fields, at a pipeline of {}. {METHOD}",
        FULL_LOAD.pipeline
    );
    let mut table = Table::new(caption, Better::Lower);
    for Subject { name, data, .. } in SUBJECTS {
        let row = Row::new(format!("Extra memory, {name}"), &[MEMORY_TARGET]);
        bench.measure(&mut table, row, &Kind::REDIS_LIKE, STEADY_ROUNDS, |kind| {
            extra_memory(&data.start(bench, kind)?, data)
        })?;
    }
    Ok(table)
}

pub fn pauses(bench: &Bench) -> Result<Table> {
    let caption = format!(
        "The longest wait during `BGSAVE`, in milliseconds, for a client that reads and for one \
         that writes, a request at a time. {} more connections overwrite random keys or fields, at \
         a pipeline of {}. {METHOD} Waiting for that core counts.",
        STEADY_LOAD.connections, STEADY_LOAD.pipeline
    );
    let mut table = Table::new(caption, Better::Lower);
    for Subject { name, data, pause_rounds } in SUBJECTS {
        let rows = ["Readers", "Writers"];
        let rows = rows.map(|who| Row::new(format!("{who}, {name}"), &[pauses::TARGET]));
        bench.measure_together(&mut table, rows, &Kind::REDIS_LIKE, pause_rounds, |kind| {
            Ok(longest_waits(&data.start(bench, kind)?, data)?.map(milliseconds))
        })?;
    }
    Ok(table)
}

fn extra_memory(server: &Server, data: Data) -> Result<Figure> {
    let [_, write] = data.templates();
    let mut writers = Clients::begin(server, FULL_LOAD, data.requests(&write))?;
    repeat_for(MARGIN, || writers.step())?;
    let before_bytes = server.process.proportional_bytes()?;

    thread::scope(|scope| {
        let saving = scope.spawn(|| during_a_save(server, || writers.step()));
        let mut peak_bytes = before_bytes;
        while !saving.is_finished() {
            peak_bytes = peak_bytes.max(server.process.proportional_bytes()?);
            thread::sleep(BETWEEN_SAMPLES);
        }
        let took = saving.join().expect("the load does not panic")?;
        let value = 100.0 * (peak_bytes - before_bytes) as f64 / before_bytes as f64;
        Ok(Figure { value, aside: Some(took.as_secs_f64()) })
    })
}

/// For a reader and for a writer. Nothing here blocks, so that one's wait is not the other's.
fn longest_waits(server: &Server, data: Data) -> Result<[Duration; 2]> {
    let [read, write] = data.templates();
    let mut writers = Clients::begin(server, STEADY_LOAD, data.requests(&write))?;
    repeat_for(MARGIN, || writers.step())?;

    let probe = |template| Clients::begin(server, ONE_AT_A_TIME, data.requests(template));
    let mut probes = [probe(&read)?, probe(&write)?];
    during_a_save(server, || {
        writers.step()?;
        probes.iter_mut().try_for_each(Clients::step)
    })?;
    Ok(probes.map(|probe| probe.longest_silence.max(probe.answered_at.elapsed())))
}

/// Repeats `step` from `BGSAVE` until a little after the file is in place, and says when that was.
fn during_a_save(server: &Server, mut step: impl FnMut() -> Result<()>) -> Result<Duration> {
    let bgsave = Template::command("BGSAVE", Expect::Exactly(Reply::SaveStarted));
    let mut saver = Clients::begin(server, ONE_AT_A_TIME, iter::once(bgsave.keyless()))?;
    let (started, path) = (Instant::now(), server.snapshot_path());
    while !path.exists() {
        ensure!(started.elapsed() < SAVE_PATIENCE, "there is no snapshot after {SAVE_PATIENCE:?}");
        saver.step()?;
        step()?;
    }
    let took = started.elapsed();
    repeat_for(MARGIN, step)?;
    Ok(took)
}

fn repeat_for(length: Duration, mut step: impl FnMut() -> Result<()>) -> Result<()> {
    let started = Instant::now();
    while started.elapsed() < length {
        step()?;
    }
    Ok(())
}

/// Connections with requests to send, served in steps that never wait.
struct Clients<I> {
    load: Load,
    requests: I,
    answered_at: Instant,
    /// The longest time in which none of them had an answer.
    longest_silence: Duration,
}

impl<'a, I: Iterator<Item = Request<'a>>> Clients<I> {
    fn begin(server: &Server, traffic: Traffic, mut requests: I) -> Result<Self> {
        let mut load = Load::connect(server, traffic)?;
        load.begin(&mut requests)?;
        Ok(Self { load, requests, answered_at: Instant::now(), longest_silence: Duration::ZERO })
    }

    fn step(&mut self) -> Result<()> {
        let answered = self.load.answered();
        self.load.advance(&mut self.requests, Duration::ZERO)?;
        if self.load.answered() > answered {
            let now = Instant::now();
            self.longest_silence = self.longest_silence.max(now - self.answered_at);
            self.answered_at = now;
        }
        Ok(())
    }
}
