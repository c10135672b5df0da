//! What a key costs in resident memory, beyond its name and value.

use std::thread;
use std::time::Duration;

use anyhow::Result;

use crate::bench::{Bench, STEADY_ROUNDS};
use crate::client::Client;
use crate::report::{Row, Table};
use crate::request::{Dialect, Expiry, KEY_BYTES, Operation, Template};
use crate::server::{Kind, Server, Setup};
use crate::target::{Baseline, Better, Target};
use crate::workload::Workload;

const VALUE_BYTES: [usize; 6] = [16, 32, 50, 64, 100, 200];
const EXPIRIES: [(&str, Expiry); 2] = [("no", Expiry::Never), ("with", Expiry::InAnHour)];
const SETTLING: Duration = Duration::from_secs(1);

pub fn run(bench: &Bench) -> Result<Table> {
    compare(bench, &Kind::REDIS_LIKE, Setup::Unbounded, Baseline::RedisOrValkey)
}

/// levee must need half of what the `baseline` does.
pub fn compare(bench: &Bench, kinds: &[Kind], setup: Setup, baseline: Baseline) -> Result<Table> {
    let keys = bench.options.keys.get();
    let caption = format!(
        "Resident bytes per key, beyond the key and its value, for {keys} keys of \
         {KEY_BYTES} bytes."
    );
    let mut table = Table::new(caption, Better::Lower).with_ratios_to(Some(baseline));
    let target = Target::at_most(0.5, baseline);
    for (with, expiry) in EXPIRIES {
        for value_bytes in VALUE_BYTES {
            let row = Row::new(format!("Values of {value_bytes} bytes, {with} expiry"), &[target]);
            bench.measure(&mut table, row, kinds, STEADY_ROUNDS, |kind| {
                let server = bench.start(kind, setup)?;
                let bytes = bytes_per_key(&server, value_bytes, expiry, keys)?;
                Ok((bytes - (KEY_BYTES + value_bytes) as f64).into())
            })?;
        }
    }
    Ok(table)
}

fn bytes_per_key(server: &Server, value_bytes: usize, expiry: Expiry, keys: u64) -> Result<f64> {
    let bytes = resident_growth(server, || {
        Workload::new(Operation::Set { value_bytes, expiry }, keys).sweep(server)?;
        // Reading every key shows that all were kept, and lets a table that grows in steps finish.
        Workload::new(Operation::Get { value_bytes }, keys).sweep(server)
    })?;
    Ok(bytes / keys as f64)
}

/// The bytes by which `fill` makes an empty server larger, once it has settled.
pub fn resident_growth(server: &Server, fill: impl FnOnce() -> Result<()>) -> Result<f64> {
    let mut client = Client::connect(server)?;
    // A reply also shows that the server has finished starting.
    match server.dialect {
        Dialect::Resp => client.expect_keys(0)?,
        Dialect::Memcached => Workload::new(Operation::set(1), 1).sweep(server)?,
    }
    let empty_bytes = server.process.resident_bytes()?;

    fill()?;
    thread::sleep(SETTLING);
    if matches!(server.kind, Kind::Redis | Kind::Valkey) {
        // The peers take ten seconds to give back the tables that they outgrew, unless asked.
        client.exchange([Template::new(Operation::MemoryPurge, Dialect::Resp).keyless()])?;
    }
    Ok(server.process.resident_bytes()? as f64 - empty_bytes as f64)
}
