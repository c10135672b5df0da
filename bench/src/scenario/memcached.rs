//! The memcached port beside memcached, in the text protocol.

use anyhow::Result;

use super::speed::{self, CONNECTIONS, Case, Dataset};
use super::{KB, MB, overhead};
use crate::bench::Bench;
use crate::load::Traffic;
use crate::report::Table;
use crate::request::KEY_BYTES;
use crate::server::{Kind, Setup};
use crate::target::{Baseline, Target};
use crate::workload::SMALL_VALUE_BYTES;

const KINDS: &[Kind] = &[Kind::Levee, Kind::Memcached];
const NEVER_BEHIND: Target = Target::at_least(1.0, Baseline::Memcached);
const TWICE: Target = Target::at_least(2.0, Baseline::Memcached);

pub fn speed(bench: &Bench) -> Result<Table> {
    let keys = bench.options.keys.get();
    let mut table = speed::table(&format!(
        "{CONNECTIONS} connections; {keys} keys of {KEY_BYTES} bytes, with values of \
         {SMALL_VALUE_BYTES} unless a row says otherwise. A get of many keys is one operation."
    ))
    .with_ratios_to(Some(Baseline::Memcached));
    let traffic = |pipeline| Traffic { connections: CONNECTIONS, pipeline };
    let dataset = |value_bytes, keys| Dataset {
        kinds: KINDS,
        setup: Setup::Items,
        ..Dataset::strings(value_bytes, keys)
    };

    let pipelines =
        [("no pipeline", 1, NEVER_BEHIND), ("pipeline 16", 16, TWICE), ("pipeline 64", 64, TWICE)];
    let single = pipelines.into_iter().flat_map(|(name, pipeline, target)| {
        Case::get_and_set(name, &[target], SMALL_VALUE_BYTES, keys, traffic(pipeline))
    });
    let many = [16, 100].map(|count| Case::get_many("", &[TWICE], count, keys));
    dataset(SMALL_VALUE_BYTES, keys).measure(bench, single.chain(many), &mut table)?;

    for kilobytes in [4, 100] {
        let (value_bytes, name) = (kilobytes * KB, format!("values of {kilobytes} kB"));
        let keys = (256 * MB / value_bytes) as u64;
        let cases = Case::get_and_set(&name, &[NEVER_BEHIND], value_bytes, keys, traffic(1));
        dataset(value_bytes, keys).measure(bench, cases, &mut table)?;
    }
    Ok(table)
}

pub fn overhead(bench: &Bench) -> Result<Table> {
    overhead::compare(bench, KINDS, Setup::Items, Baseline::Memcached)
}
