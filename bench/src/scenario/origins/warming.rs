//! Filling an empty cache with a whole table, by `CACHE.WARM` and by a script.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::shop::{self, ROWS, Shop};
use crate::application::{NAMESPACE, PREFIX};
use crate::bench::{Bench, NOISY_ROUNDS};
use crate::caller::{Answer, Caller};
use crate::client::Client;
use crate::process::Process;
use crate::report::{Row, Table};
use crate::server::{Kind, Server, Setup, wait_until};
use crate::target::{Baseline, Target};

const SCRIPT: &str = include_str!("../../../warm.py");
const ROWS_BETWEEN_CHECKS: usize = 997;

pub fn measure(bench: &Bench, table: &mut Table, shop: &mut Shop) -> Result<()> {
    let name = format!("{}, warming {ROWS} rows: seconds", shop.product);
    let row = Row::new(name, &[Target::at_most(1.0, Baseline::Script)]);
    bench.measure(table, row, &[Kind::Levee, Kind::Script], NOISY_ROUNDS, |kind| {
        let (server, seconds) =
            if kind == Kind::Script { by_script(bench, shop) } else { by_command(shop) }?;
        // This comes first, since a `GET` would load what warming had left out.
        Client::connect(&server)?.expect_keys(ROWS)?;
        let (caller, mut sql) = (Caller::connect(&server)?, shop.database()?.sql()?);
        for row in (0..ROWS).step_by(ROWS_BETWEEN_CHECKS) {
            caller.expect(&format!("GET {}", shop::key(row)), shop::value(&mut sql, row)?)?;
        }
        Ok(seconds.into())
    })
}

fn by_command(shop: &mut Shop) -> Result<(Server, f64)> {
    let server = shop.follower(Setup::OnTwoCores)?;
    let caller = Caller::connect(&server)?;
    let started = Instant::now();
    caller.expect(&format!("CACHE.WARM {NAMESPACE}"), Answer::ok())?;
    wait_until("warming ends", || Ok(shop::statistic(&caller, "warming")? == 0))?;
    Ok((server, started.elapsed().as_secs_f64()))
}

fn by_script(bench: &Bench, shop: &mut Shop) -> Result<(Server, f64)> {
    let server = bench.start(Kind::Script, Setup::OnTwoCores)?;
    let (database, cache) = (shop.database()?.url(), format!("redis://{}", server.address));
    let mut python = Command::new(bench.options.tools.join("bench-pypi/bin/python"));
    python.args(["-c", SCRIPT, &database, &cache, PREFIX]);
    Process::confine(&mut python, bench.both_cores());
    let output = python.output().context("running Python")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok((server, String::from_utf8(output.stdout)?.trim().parse()?))
}
