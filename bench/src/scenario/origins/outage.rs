//! What readers get once the database has been killed.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::shop::{self, Shop};
use super::{KINDS, at_most};
use crate::bench::{Bench, STEADY_ROUNDS};
use crate::caller::{Answer, Caller};
use crate::report::{Figure, Table};
use crate::scenario::pauses::milliseconds;
use crate::server::{Setup, wait_until};

/// Enough for reads both before and after the circuit breaker trips.
const READS: u64 = 100;
/// A twentieth of the default `timeout`, which a refused connection should not have to wait for.
const PROMPT_MS: f64 = 100.0;

pub fn measure(bench: &Bench, table: &mut Table, shop: &mut Shop) -> Result<()> {
    let name = format!("{} killed", shop.product);
    let rows = [
        at_most(format!("{name}, {READS} misses: longest wait for the error, in ms"), PROMPT_MS),
        at_most(format!("{name}, {READS} stale values: not served"), 0.0),
    ];
    bench.measure_together(table, rows, KINDS, STEADY_ROUNDS, |_| outage(shop))
}

fn outage(shop: &mut Shop) -> Result<[Figure; 2]> {
    let server = shop.levee(Setup::Unbounded, &shop.query(), "ttl 1s stale 1h")?;
    let caller = Caller::connect(&server)?;
    let values =
        (0..READS).map(|row| read(&caller, row)?.map_or_else(|| bail!("a load failed"), Ok));
    let values: Vec<_> = values.collect::<Result<_>>()?;
    wait_until("the last value expires", || Ok(!shop::is_cached(&caller, READS - 1)?))?;
    shop.kill_database();

    let (mut longest, mut not_served) = (Duration::ZERO, 0_u32);
    for (row, value) in (0..).zip(values) {
        let started = Instant::now();
        if let Some(answer) = read(&caller, READS + row)? {
            bail!("a miss gave {answer:?} with no database");
        }
        longest = longest.max(started.elapsed());
        not_served += u32::from(read(&caller, row)? != Some(value));
    }
    Ok([milliseconds(longest), not_served.into()])
}

/// `None` for an `ORIGIN` error.
fn read(caller: &Caller, row: u64) -> Result<Option<Answer>> {
    match caller.call(&format!("GET {}", shop::key(row))) {
        Err(error) if error.root_cause().to_string().contains("-ORIGIN ") => Ok(None),
        answer => answer.map(Some),
    }
}
