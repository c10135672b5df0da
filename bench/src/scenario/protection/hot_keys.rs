//! How soon a key that takes 1% of a full load is reported.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::at_most;
use crate::bench::{Bench, STEADY_ROUNDS};
use crate::caller::Caller;
use crate::load::{Load, Traffic};
use crate::report::Table;
use crate::request::{Dialect, Operation, key_text};
use crate::scenario::pauses::milliseconds;
use crate::scenario::speed::{CONNECTIONS, during};
use crate::server::{Kind, PATIENCE, Setup};
use crate::workload::{SMALL_VALUE_BYTES, Workload};

const TRAFFIC: Traffic = Traffic { connections: CONNECTIONS, pipeline: 16 };
const TRIALS: u64 = 5;
/// Of even traffic before each trial. Being no whole second, it has each begin at another point of
/// whatever period the server counts in.
const CALM: Duration = Duration::from_millis(1170);
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let keys = bench.options.keys.get();
    let name = format!("One key of {keys} takes 1%: ms until in CACHE.HOTKEYS, worst of {TRIALS}");
    bench.measure(table, at_most(name, 1000.0), &[Kind::Levee], STEADY_ROUNDS, |kind| {
        let server = bench.start(kind, Setup::Unbounded)?;
        Workload::new(Operation::set(SMALL_VALUE_BYTES), keys).sweep(&server)?;
        let get = Operation::Get { value_bytes: SMALL_VALUE_BYTES };
        let gets = Workload::new(get, keys).render(Dialect::Resp);
        let (mut load, watcher) = (Load::connect(&server, TRAFFIC)?, Caller::connect(&server)?);

        let mut worst = Duration::ZERO;
        for _ in 0..TRIALS {
            load.run(during(CALM, gets.random_keys()))?;
            let (hot, started) = (fastrand::u64(..keys), Instant::now());
            let draw = || if fastrand::u8(..100) == 0 { hot } else { fastrand::u64(..keys) };
            while !is_listed(&watcher, &key_text(hot))? {
                ensure!(started.elapsed() < PATIENCE, "it was not listed after {PATIENCE:?}");
                load.run(during(BETWEEN_LOOKS, gets.on(std::iter::repeat_with(draw))))?;
            }
            worst = worst.max(started.elapsed());
        }
        Ok(milliseconds(worst))
    })
}

fn is_listed(watcher: &Caller, key: &str) -> Result<bool> {
    let mut listed = false;
    for pair in watcher.call("CACHE.HOTKEYS")?.items()? {
        let [name, reads] = pair.tuple()?;
        reads.integer()?;
        listed |= name.text()? == key;
    }
    Ok(listed)
}
