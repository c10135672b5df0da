//! What an empty server costs while nobody talks to it.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::MB;
use crate::bench::{Bench, STEADY_ROUNDS};
use crate::report::{Row, Table};
use crate::server::{Kind, Setup};
use crate::target::{Baseline, Better, Target};

const START_UP: Duration = Duration::from_millis(500);
const WATCH: Duration = Duration::from_secs(3);

pub fn run(bench: &Bench) -> Result<Table> {
    let mut table = Table::new(format!("An empty server, left for {WATCH:?}."), Better::Lower);
    let rows = [
        Row::new("CPU, in percent of a core", &[Target::at_most(0.5, Baseline::Absolute)]),
        Row::new("Resident memory, in MB", &[Target::at_most(20.0, Baseline::Absolute)]),
    ];
    bench.measure_together(&mut table, rows, &Kind::REDIS_LIKE, STEADY_ROUNDS, |kind| {
        let server = bench.start(kind, Setup::Unbounded)?;
        thread::sleep(START_UP);
        let (cpu_before, started) = (server.process.cpu_time()?, Instant::now());
        thread::sleep(WATCH);
        let busy = (server.process.cpu_time()? - cpu_before).div_duration_f64(started.elapsed());
        let resident_mb = server.process.resident_bytes()? as f64 / MB as f64;
        Ok([(busy * 100.0).into(), resident_mb.into()])
    })?;
    Ok(table)
}
