//! What a key costs in resident memory, beyond its name and value.

use std::thread;
use std::time::Duration;

use anyhow::Result;

use crate::bench::{Bench, STEADY_ROUNDS};
use crate::client::Client;
use crate::report::{Row, Table};
use crate::request::{Expiry, KEY_BYTES, Operation};
use crate::server::{Kind, Server, Setup};
use crate::target::{Baseline, Better, Target};
use crate::workload::Workload;

const VALUE_BYTES: [usize; 6] = [16, 32, 50, 64, 100, 200];
const EXPIRIES: [(&str, Expiry); 2] = [("no", Expiry::Never), ("with", Expiry::InAnHour)];
const SETTLING: Duration = Duration::from_secs(1);
const TARGET: Target = Target::at_most(0.5, Baseline::RedisOrValkey);

pub fn run(bench: &Bench) -> Result<Table> {
    let keys = bench.options.keys.get();
    let caption = format!(
        "Resident bytes per key, beyond the key and its value, for {keys} keys of {KEY_BYTES} bytes."
    );
    let mut table = Table::new(caption, Better::Lower);
    for (with, expiry) in EXPIRIES {
        for value_bytes in VALUE_BYTES {
            let workload = Workload::new(Operation::Set { value_bytes, expiry }, keys);
            let row = Row::new(format!("Values of {value_bytes} bytes, {with} expiry"), &[TARGET]);
            bench.measure(&mut table, row, &Kind::REDIS_LIKE, STEADY_ROUNDS, |kind| {
                let bytes = bytes_per_key(&bench.start(kind, Setup::Unbounded)?, &workload)?;
                Ok((bytes - (KEY_BYTES + value_bytes) as f64).into())
            })?;
        }
    }
    Ok(table)
}

fn bytes_per_key(server: &Server, workload: &Workload) -> Result<f64> {
    let mut client = Client::connect(server)?;
    // A reply also shows that the server has finished starting.
    client.expect_keys(0)?;
    let empty_bytes = server.process.resident_bytes()?;

    workload.fill(server)?;
    client.expect_keys(workload.keys)?;
    thread::sleep(SETTLING);
    Ok((server.process.resident_bytes()? as f64 - empty_bytes as f64) / workload.keys as f64)
}
