//! `GET` and `SET` of small values, with and without pipelining.

use anyhow::Result;

use super::speed::{self, CONNECTIONS, Case, Dataset};
use crate::bench::{Bench, NOISY_ROUNDS};
use crate::load::{Load, Traffic};
use crate::report::{Row, Table};
use crate::request::{KEY_BYTES, Operation};
use crate::server::{Kind, Setup};
use crate::target::{Baseline, Target};
use crate::workload::{SMALL_VALUE_BYTES, Workload};

const TARGETS_BY_PIPELINE: [(usize, &[Target]); 3] = [
    (1, &[Target::at_least(0.9, Baseline::Echo), Target::at_least(1.0, Baseline::EveryPeer)]),
    (16, &[Target::at_least(2.0, Baseline::RedisOrValkey)]),
    (64, &[Target::at_least(3.0, Baseline::RedisOrValkey)]),
];

pub fn run(bench: &Bench) -> Result<Table> {
    let keys = bench.options.keys.get();
    let mut table = speed::table(&format!(
        "{CONNECTIONS} connections; {keys} keys of {KEY_BYTES} bytes, with values of \
         {SMALL_VALUE_BYTES}."
    ));
    let cases = TARGETS_BY_PIPELINE.into_iter().flat_map(|(pipeline, targets)| {
        let name = if pipeline == 1 { "no pipeline" } else { &format!("pipeline {pipeline}") };
        let traffic = Traffic { connections: CONNECTIONS, pipeline };
        Case::get_and_set(name, targets, SMALL_VALUE_BYTES, keys, traffic)
    });
    Dataset::strings(SMALL_VALUE_BYTES, keys).measure(bench, cases, &mut table)?;
    new_keys(bench, keys, &mut table)?;
    Ok(table)
}

/// Each turn fills a fresh server, and so pays for its tables' growth and its page faults.
fn new_keys(bench: &Bench, keys: u64, table: &mut Table) -> Result<()> {
    let traffic = Traffic { connections: CONNECTIONS, pipeline: 16 };
    let workload = Workload::new(Operation::set(SMALL_VALUE_BYTES), keys);
    let kinds = [Kind::Levee, Kind::Redis, Kind::Valkey, Kind::Memcached];
    let name = format!("SET of new keys, pipeline {}", traffic.pipeline);
    let row = Row::new(name, &[Target::NEVER_BEHIND]);
    bench.measure(table, row, &kinds, NOISY_ROUNDS, |kind| {
        let server = bench.start(kind, Setup::Unbounded)?;
        let rendered = workload.render(server.dialect);
        let mut load = Load::connect(&server, traffic)?;
        speed::rate(&server, || load.run(rendered.each_key()))
    })
}
