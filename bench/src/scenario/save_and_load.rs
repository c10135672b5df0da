//! How long an idle server takes to write a snapshot, and a new one to start from it.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::KB;
use crate::bench::{Bench, NOISY_ROUNDS};
use crate::client::Client;
use crate::collection::{Collection, Population};
use crate::load::{Load, Traffic};
use crate::reply::{Expect, Reply};
use crate::report::{Figure, Row, Table};
use crate::request::{Operation, Template};
use crate::server::{Kind, PATIENCE, Server, Setup};
use crate::target::{Baseline, Better, Target};
use crate::workload::{SMALL_VALUE_BYTES, Workload};

const DOCUMENTS: u64 = 250_000;
/// A document is a list of these, each with its own digits.
const RECORD: &str = concat!(
    r#"{"id":########,"user":"customer-######","status":"delivered","total":###.##,"#,
    r#""currency":"EUR","created":"202#-0#-1#T1#:3#:2#Z"}"#
);
/// Of each type of collection.
const MIX: [Population; 3] = [
    Population { keys: 25_000, elements: 16 },
    Population { keys: 200, elements: 2000 },
    Population { keys: 1, elements: 400_000 },
];
/// Each question costs a loading server some of its core.
const BETWEEN_QUESTIONS: Duration = Duration::from_millis(4);
const TARGET: Target = Target::at_most(0.5, Baseline::RedisOrValkey);

pub fn run(bench: &Bench) -> Result<Table> {
    let keys = bench.options.keys.get();
    let caption = format!(
        "Milliseconds (and milliseconds of server CPU) for `SAVE`, which spares the peers their \
         fork and includes the sync, and from starting a server until it answers `DBSIZE`. Each has \
         one core for all its threads unless the row says two, compresses as it does by default, and loads its own file \
         from the page cache. There are {keys} small strings of {SMALL_VALUE_BYTES} bytes, or \
         {DOCUMENTS} JSON documents. The mix has {} of each type.",
        MIX.map(|population| population.to_string()).join(", ")
    );
    let mut table = Table::new(caption, Better::Lower);
    let mut measure = |name: &str, fill: &dyn Fn(&Server) -> Result<()>| {
        let filled = |kind, setup| {
            let server = bench.start(kind, setup)?;
            fill(&server).map(|()| server)
        };
        let rows = ["Saving", "Loading"].map(|verb| Row::new(format!("{verb} {name}"), &[TARGET]));
        bench.measure_together(&mut table, rows, &Kind::REDIS_LIKE, NOISY_ROUNDS, |kind| {
            let mut server = filled(kind, Setup::Unbounded)?;
            Ok([save(&server)?, load(&mut server)?])
        })?;
        let row = Row::new(format!("Saving {name}, two cores"), &[TARGET]);
        bench.measure(&mut table, row, &Kind::REDIS_LIKE, NOISY_ROUNDS, |kind| {
            save(&filled(kind, Setup::OnTwoCores)?)
        })
    };
    let strings = Workload::new(Operation::set(SMALL_VALUE_BYTES), keys);
    measure("small strings", &|server| strings.sweep(server))?;
    measure("compressible values of 1 kB", &fill_with_documents)?;
    measure("a mix of collections", &fill_with_collections)?;
    Ok(table)
}

fn fill_with_documents(server: &Server) -> Result<()> {
    let records = vec![RECORD; KB / RECORD.len()].join(",");
    let set = Template::command(&format!("SET {{key}} [{records}]"), Expect::OK);
    Load::connect(server, Traffic::bulk(set.len()))?.run((0..DOCUMENTS).map(|key| set.on(key)))?;
    Ok(())
}

fn fill_with_collections(server: &Server) -> Result<()> {
    let mut keys = 0;
    for collection in Collection::CONTAINERS {
        for population in MIX {
            collection.add(server, population, keys)?;
            keys += population.keys;
        }
    }
    Client::connect(server)?.expect_keys(keys)
}

fn save(server: &Server) -> Result<Figure> {
    let (save, mut client) = (Template::command("SAVE", Expect::OK), Client::connect(server)?);
    let (cpu_before, started) = (server.process.cpu_time()?, Instant::now());
    client.exchange([save.keyless()])?;
    Ok(figure(started.elapsed(), server.process.cpu_time()? - cpu_before))
}

fn load(server: &mut Server) -> Result<Figure> {
    let keys = Client::connect(server)?.key_count()?;
    let dbsize = Template::command("DBSIZE", Expect::IntegerOrLoading);
    let started = server.restart()?;
    let mut client = Client::connect(server)?;
    while client.exchange([dbsize.keyless()])? == [Reply::Loading] {
        ensure!(started.elapsed() < PATIENCE, "it was still loading after {PATIENCE:?}");
        thread::sleep(BETWEEN_QUESTIONS);
    }
    let figure = figure(started.elapsed(), server.process.cpu_time()?);
    client.expect_keys(keys)?;
    Ok(figure)
}

fn figure(wall: Duration, cpu: Duration) -> Figure {
    Figure { value: wall.as_secs_f64() * 1e3, aside: Some(cpu.as_secs_f64() * 1e3) }
}
