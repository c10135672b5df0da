//! Whether `maxmemory` bounds the process while the sizes of values shift.
//!
//! Each phase evicts the sizes of the last, and reads keep a scattering of old keys alive. Those
//! pin the pages around them, unless the server moves them or counts the holes.

use std::iter;
use std::ops::Range;

use anyhow::Result;
use fastrand::Rng;

use super::{KB, MB};
use crate::bench::{Bench, STEADY_ROUNDS};
use crate::load::{Load, Traffic};
use crate::report::{Figure, Row, Table};
use crate::request::{Dialect, Expiry, KEY_BYTES, Operation, Template};
use crate::server::{Kind, Policy, Server, Setup};
use crate::target::{Baseline, Better, Target};
use crate::workload::{Workload, mixed_sets};

const MAXMEMORY_BYTES: usize = 256 * MB;
/// The sizes of values in each phase.
const PHASES: [Range<usize>; 8] = [
    32..96,
    200..600,
    KB..4 * KB,
    16 * KB..64 * KB,
    100 * KB..400 * KB,
    4 * KB..16 * KB,
    400..KB,
    32..96,
];
const PHASE_BYTES: usize = 4 * MAXMEMORY_BYTES / PHASES.len();
/// One key in this many is read again.
const SURVIVOR_SPACING: u64 = 64;
/// Reads keep pace with the bytes written, as eviction does.
const WRITTEN_BYTES_PER_READ: usize = KB;
const TARGET: Target = Target::at_most(1.1, Baseline::Absolute);

pub fn run(bench: &Bench) -> Result<Table> {
    let caption = format!(
        "Peak resident memory over `maxmemory` ({} MB), while four times as much is written in \
         shifting sizes (and the percent of writes refused). The peers run allkeys-lru in both \
         rows.",
        MAXMEMORY_BYTES / MB
    );
    let mut table = Table::new(caption, Better::Lower);
    for policy in Policy::ALL {
        let row = Row::new(format!("Shifting sizes, {}", policy.name_for(Kind::Levee)), &[TARGET]);
        bench.measure(&mut table, row, &Kind::REDIS_LIKE, STEADY_ROUNDS, |kind| {
            let server =
                bench.start(kind, Setup::Cache { maxmemory_bytes: MAXMEMORY_BYTES, policy })?;
            let (mut writes, mut refused) = (0, 0);
            for value_bytes in PHASES {
                let phase = write_phase(&server, value_bytes, writes)?;
                writes += phase.writes;
                refused += phase.refused;
            }
            Ok(Figure {
                value: server.process.peak_resident_bytes()? as f64 / MAXMEMORY_BYTES as f64,
                aside: Some(100.0 * refused as f64 / writes as f64),
            })
        })?;
    }
    Ok(table)
}

struct Phase {
    writes: u64,
    refused: u64,
}

/// Writes new keys, from `first_key` on.
fn write_phase(server: &Server, value_bytes: Range<usize>, first_key: u64) -> Result<Phase> {
    let (operations, mean_bytes) = mixed_sets(value_bytes, Expiry::Never);
    let entry_bytes = KEY_BYTES + mean_bytes;
    let writes = (PHASE_BYTES / entry_bytes) as u64;
    let keys = first_key..first_key + writes;
    let sets = Workload { operations, keys: keys.end }.render(Dialect::Resp);
    let lookup = &Template::new(Operation::Lookup, Dialect::Resp);

    let reads_before = |key| key as usize * entry_bytes / WRITTEN_BYTES_PER_READ;
    let requests = keys.clone().zip(sets.on(keys)).flat_map(|(key, set)| {
        // Redis refuses some of these, though it has keys to evict. levee promises not to.
        let set = if server.kind == Kind::Levee { set } else { set.refusable() };
        let mut random = Rng::with_seed(key);
        let survivor = move || random.u64(..=key / SURVIVOR_SPACING) * SURVIVOR_SPACING;
        let reads = iter::repeat_with(survivor).take(reads_before(key + 1) - reads_before(key));
        iter::once(set).chain(reads.map(|key| lookup.on(key)))
    });
    // The reads between large writes keep a pipeline's bytes small at any size of value.
    let mut load = Load::connect(server, Traffic::bulk(entry_bytes.min(WRITTEN_BYTES_PER_READ)))?;
    load.run(requests)?;
    Ok(Phase { writes, refused: load.refused() })
}
