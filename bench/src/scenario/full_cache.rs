//! Writes into a full cache, where nearly every one must evict.

use std::ops::Range;

use anyhow::Result;

use super::speed::{self, CONNECTIONS, Case, Dataset};
use super::{KB, MB};
use crate::bench::Bench;
use crate::load::Traffic;
use crate::report::{Row, Table};
use crate::request::Expiry;
use crate::server::{Kind, Policy, Setup};
use crate::target::{Baseline, Target};
use crate::workload::{Workload, mixed_sets};

const MAXMEMORY_BYTES: usize = 256 * MB;
const VALUE_BYTES: Range<usize> = 32..2 * KB;
/// About two hundred times as many as fit.
const KEYS: u64 = 100_000_000;
const TRAFFIC: Traffic = Traffic { connections: CONNECTIONS, pipeline: 16 };
const TARGET: Target = Target::at_least(2.0, Baseline::RedisOrValkey);

pub fn run(bench: &Bench) -> Result<Table> {
    let mut table = speed::table(&format!(
        "Values of {} to {} bytes into a full cache of {} MB; {} connections, pipeline {}. The \
         peers run allkeys-lru in both rows.",
        VALUE_BYTES.start,
        VALUE_BYTES.end,
        MAXMEMORY_BYTES / MB,
        TRAFFIC.connections,
        TRAFFIC.pipeline,
    ));
    let (operations, mean_bytes) = mixed_sets(VALUE_BYTES, Expiry::InAnHour);
    let workload = Workload { operations, keys: KEYS };
    // Twice what fits, so that eviction has reached its steady state before the first turn.
    let contents = Workload { keys: (2 * MAXMEMORY_BYTES / mean_bytes) as u64, ..workload.clone() };

    for policy in Policy::ALL {
        let dataset = Dataset {
            kinds: &Kind::REDIS_LIKE,
            setup: Setup::Cache { maxmemory_bytes: MAXMEMORY_BYTES, policy },
            contents: contents.clone(),
        };
        let row = Row::new(format!("SET EX, {}", policy.name_for(Kind::Levee)), &[TARGET]);
        let case = Case { row, workload: workload.clone(), traffic: TRAFFIC };
        dataset.measure(bench, [case], &mut table)?;
    }
    Ok(table)
}
