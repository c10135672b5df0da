//! `SET` with an append-only log that is synced every second.

use anyhow::Result;

use super::speed::{self, CONNECTIONS};
use crate::bench::{Bench, NOISY_ROUNDS};
use crate::load::Traffic;
use crate::report::{Row, Table};
use crate::request::{Dialect, KEY_BYTES, Operation};
use crate::server::{Kind, Setup};
use crate::target::{Baseline, Target};
use crate::workload::{SMALL_VALUE_BYTES, Workload};

const TRAFFIC: Traffic = Traffic { connections: CONNECTIONS, pipeline: 16 };
/// A turn is this many times the usual length, so that it pays for its share of syncs.
const STRETCH: u32 = 15;
const TARGET: Target = Target::at_least(2.0, Baseline::RedisOrValkey);

pub fn run(bench: &Bench) -> Result<Table> {
    let keys = bench.options.keys.get();
    let mut table = speed::table(&format!(
        "{CONNECTIONS} connections; {keys} keys of {KEY_BYTES} bytes, with values of \
         {SMALL_VALUE_BYTES}. The threads that write and sync the log run on the server's core, \
         and their CPU counts. Automatic rewrites are off, so no server starts a child."
    ));
    let workload = Workload::new(Operation::set(SMALL_VALUE_BYTES), keys);
    let sets = workload.render(Dialect::Resp);
    let row = Row::new(format!("SET with everysec, pipeline {}", TRAFFIC.pipeline), &[TARGET]);
    // A server that outlived its turn would sync during the next.
    bench.measure(&mut table, row, &Kind::REDIS_LIKE, NOISY_ROUNDS, |kind| {
        let server = bench.start(kind, Setup::Logging)?;
        workload.sweep(&server)?;
        speed::turn(&server, TRAFFIC, bench.options.turn * STRETCH, || sets.random_keys())
    })?;
    Ok(table)
}
