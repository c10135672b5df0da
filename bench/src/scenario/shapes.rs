//! Large values, and very few or very many connections.

use anyhow::Result;

use super::speed::{self, CONNECTIONS, Case, Dataset};
use super::{KB, MB};
use crate::bench::Bench;
use crate::load::Traffic;
use crate::report::Table;
use crate::target::Target;
use crate::workload::SMALL_VALUE_BYTES;

const VALUE_SIZES: [(&str, usize); 5] = [
    ("values of 1 kB", KB),
    ("values of 4 kB", 4 * KB),
    ("values of 16 kB", 16 * KB),
    ("values of 100 kB", 100 * KB),
    ("values of 1 MB", MB),
];
/// What the values of one size add up to: far more than a processor's cache holds.
const DATASET_BYTES: usize = 256 * MB;
const CONNECTION_COUNTS: [(&str, usize); 2] = [("1 connection", 1), ("5,000 connections", 5000)];

pub fn run(bench: &Bench) -> Result<Table> {
    let mut table = speed::table(&format!(
        "No pipelining. Unless a row says otherwise, {CONNECTIONS} connections and values of \
         {SMALL_VALUE_BYTES} bytes."
    ));
    let cases = |name, value_bytes, keys, connections| {
        let traffic = Traffic { connections, pipeline: 1 };
        Case::get_and_set(name, &[Target::NEVER_BEHIND], value_bytes, keys, traffic)
    };

    for (name, value_bytes) in VALUE_SIZES {
        let keys = (DATASET_BYTES / value_bytes) as u64;
        let cases = cases(name, value_bytes, keys, CONNECTIONS);
        Dataset::strings(value_bytes, keys).measure(bench, cases, &mut table)?;
    }

    let keys = bench.options.keys.get();
    let cases = CONNECTION_COUNTS
        .into_iter()
        .flat_map(|(name, connections)| cases(name, SMALL_VALUE_BYTES, keys, connections));
    Dataset::strings(SMALL_VALUE_BYTES, keys).measure(bench, cases, &mut table)?;
    Ok(table)
}
