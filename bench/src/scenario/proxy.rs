//! `levee proxy` beside nutcracker, in front of the same servers.

use anyhow::Result;

use super::speed::{self, CONNECTIONS, Case, Dataset};
use super::{KB, MB};
use crate::bench::Bench;
use crate::load::Traffic;
use crate::report::Table;
use crate::request::{Dialect, KEY_BYTES};
use crate::server::{Kind, PROXIED_SERVERS, Setup};
use crate::target::{Baseline, Target};
use crate::workload::SMALL_VALUE_BYTES;

const KEYS: u64 = 100_000;
const NEVER_BEHIND: Target = Target::at_least(1.0, Baseline::Nutcracker);
const PIPELINED: Target = Target::at_least(1.5, Baseline::Nutcracker);

pub fn run(bench: &Bench) -> Result<Table> {
    let mut table = speed::table(&format!(
        "Only the proxy's CPU counts. {PROXIED_SERVERS} levee servers share the load's core. \
         {CONNECTIONS} connections and {KEYS} keys of {KEY_BYTES} bytes, with values of \
         {SMALL_VALUE_BYTES}, unless a row says otherwise. A get of many keys is one operation."
    ))
    .with_ratios_to(Some(Baseline::Nutcracker));
    measure(bench, "Redis", Dialect::Resp, Setup::Unbounded, &mut table)?;
    measure(bench, "memcached", Dialect::Memcached, Setup::Items, &mut table)?;
    Ok(table)
}

fn measure(
    bench: &Bench,
    pool: &str,
    dialect: Dialect,
    behind: Setup,
    table: &mut Table,
) -> Result<()> {
    let servers = (0..PROXIED_SERVERS).map(|_| bench.start_beside_load(Kind::Levee, behind, None));
    let servers = servers.collect::<Result<Vec<_>>>()?;
    let ports = std::array::from_fn(|number| servers[number].address.port());
    let dataset = |value_bytes, keys| Dataset {
        kinds: &[Kind::Levee, Kind::Nutcracker],
        setup: Setup::Proxy { dialect, ports },
        ..Dataset::strings(value_bytes, keys)
    };
    let cases = |name: &str, target, value_bytes, keys, (connections, pipeline)| {
        let traffic = Traffic { connections, pipeline };
        Case::get_and_set(&format!("{name}, {pool}"), &[target], value_bytes, keys, traffic)
    };

    let shapes = [
        ("no pipeline", NEVER_BEHIND, (CONNECTIONS, 1)),
        ("pipeline 16", PIPELINED, (CONNECTIONS, 16)),
        ("pipeline 64", PIPELINED, (CONNECTIONS, 64)),
        ("1 connection", NEVER_BEHIND, (1, 1)),
        ("2,000 connections", NEVER_BEHIND, (2000, 1)),
    ];
    let single = shapes
        .into_iter()
        .flat_map(|(name, target, traffic)| cases(name, target, SMALL_VALUE_BYTES, KEYS, traffic));
    let many =
        [16, 100].map(|count| Case::get_many(&format!(", {pool}"), &[NEVER_BEHIND], count, KEYS));
    dataset(SMALL_VALUE_BYTES, KEYS).measure(bench, single.chain(many), table)?;

    for kilobytes in [4, 100, 1000] {
        let (value_bytes, name) = (kilobytes * KB, format!("values of {kilobytes} kB"));
        let keys = (128 * MB / value_bytes) as u64;
        let large = cases(&name, NEVER_BEHIND, value_bytes, keys, (CONNECTIONS, 1));
        dataset(value_bytes, keys).measure(bench, large, table)?;
    }
    Ok(())
}
