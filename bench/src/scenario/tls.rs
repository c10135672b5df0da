//! Requests over TLS, and new TLS connections.

use std::iter;
use std::time::Instant;

use anyhow::Result;

use super::KB;
use super::speed::{self, CONNECTIONS, Case, Dataset};
use crate::bench::{Bench, NOISY_ROUNDS};
use crate::load::{Load, Traffic};
use crate::report::{Row, Table};
use crate::request::{Dialect, Operation, Template};
use crate::server::{Kind, Setup};
use crate::target::Target;
use crate::tls::{Key, TERMS};
use crate::workload::SMALL_VALUE_BYTES;

const TARGETS: &[Target] = &[Target::NEVER_BEHIND];
const LARGE_VALUE_BYTES: usize = 100 * KB;
/// Together they are far more than a processor's cache holds.
const LARGE_KEYS: u64 = 2500;

pub fn run(bench: &Bench) -> Result<Table> {
    let mut table = speed::table(&format!(
        "{TERMS} {CONNECTIONS} connections and, unless a row says otherwise, values of \
         {SMALL_VALUE_BYTES} bytes. A new connection makes a full handshake and one request."
    ));
    let small = [("no pipeline", 1), ("pipeline 16", 16)];
    let large = [("values of 100 kB", 1)];
    for (value_bytes, keys, rows) in [
        (SMALL_VALUE_BYTES, bench.options.keys.get(), &small[..]),
        (LARGE_VALUE_BYTES, LARGE_KEYS, &large[..]),
    ] {
        let cases = rows.iter().flat_map(|&(name, pipeline)| {
            let traffic = Traffic { connections: CONNECTIONS, pipeline };
            Case::get_and_set(name, TARGETS, value_bytes, keys, traffic)
        });
        let (kinds, setup) = (&Kind::REDIS_LIKE, Setup::Tls(Key::Rsa2048));
        let dataset = Dataset { kinds, setup, ..Dataset::strings(value_bytes, keys) };
        dataset.measure(bench, cases, &mut table)?;
    }
    for (name, key) in [("RSA 2048", Key::Rsa2048), ("ECDSA P-256", Key::EcdsaP256)] {
        new_connections(bench, name, key, &mut table)?;
    }
    Ok(table)
}

fn new_connections(bench: &Bench, name: &str, key: Key, table: &mut Table) -> Result<()> {
    const BURST: Traffic = Traffic { connections: 8, pipeline: 1 };
    let ping = Template::new(Operation::Ping, Dialect::Resp);
    let row = Row::new(format!("New connections, {name}"), TARGETS);
    bench.measure(table, row, &Kind::REDIS_LIKE, NOISY_ROUNDS, |kind| {
        let server = bench.start(kind, Setup::Tls(key))?;
        let burst = || {
            Load::connect(&server, BURST)?.run(iter::repeat_n(ping.keyless(), BURST.connections))
        };
        burst()?;
        speed::rate(&server, || speed::repeat_until(Instant::now() + bench.options.turn, burst))
    })
}
