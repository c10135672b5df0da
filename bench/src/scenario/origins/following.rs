//! What following a table gives: prompt invalidation, and the guard.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::shop::{self, ROWS, Shop};
use super::{KINDS, at_most, percentile};
use crate::bench::{Bench, STEADY_ROUNDS};
use crate::caller::Caller;
use crate::load::{Load, Traffic};
use crate::reply::{Expect, Reply};
use crate::report::{Figure, Table};
use crate::server::{PATIENCE, Setup};

const COMMITS: u64 = 1000;
const MISSING_IDS: u64 = 100_000;
/// Looking without a pause would take a core from the database.
const BETWEEN_LOOKS: Duration = Duration::from_micros(100);

pub fn measure(bench: &Bench, table: &mut Table, shop: &mut Shop) -> Result<()> {
    let product = shop.product;
    let name = format!("{product}, {COMMITS} commits: p99 to invalidation, in ms (median)");
    bench.measure(table, at_most(name, 50.0), KINDS, STEADY_ROUNDS, |_| invalidation(shop))?;

    let name = format!("{product}, {MISSING_IDS} ids that do not exist: percent queried");
    bench.measure(table, at_most(name, 1.0), KINDS, STEADY_ROUNDS, |_| guard(shop))
}

fn invalidation(shop: &mut Shop) -> Result<Figure> {
    let server = shop.follower(Setup::Unbounded)?;
    let (caller, mut sql) = (Caller::connect(&server)?, shop.database()?.sql()?);
    let mut times = Vec::new();
    for row in 0..COMMITS {
        let (get, id) = (format!("GET {}", shop::key(row)), shop::id(row));
        caller.call(&get)?.text()?;
        sql.run(&format!("BEGIN; UPDATE products SET stock = stock + 1 WHERE id = {id}"))?;
        ensure!(shop::is_cached(&caller, row)?, "row {id} was not cached before its commit");

        let started = Instant::now();
        sql.send("COMMIT")?;
        while shop::is_cached(&caller, row)? {
            ensure!(started.elapsed() < PATIENCE, "row {id} was never invalidated");
            thread::sleep(BETWEEN_LOOKS);
        }
        times.push(started.elapsed());
        sql.receive()?;
        caller.expect(&get, shop::value(&mut sql, row)?)?;
    }
    let median = percentile(&mut times, 50).value;
    Ok(Figure { aside: Some(median), ..percentile(&mut times, 99) })
}

fn guard(shop: &mut Shop) -> Result<Figure> {
    let server = shop.follower(Setup::Unbounded)?;
    let (caller, mut sql) = (Caller::connect(&server)?, shop.database()?.sql()?);
    let get = shop::get(Expect::Exactly(Reply::Miss));

    let before = shop.queries(&mut sql)?;
    let ids = (ROWS..ROWS + MISSING_IDS).map(|row| get.on_element(0, row));
    Load::connect(&server, Traffic::bulk(get.len()))?.run(ids)?;
    let queries = i64::from(shop.queries(&mut sql)?) - i64::from(before);

    // A query for several ids, or a count that was lost, would make the figure too low.
    let loads = shop::statistic(&caller, "loads")?;
    ensure!(queries >= loads, "the database counted {queries} queries for {loads} loads");
    Ok((100.0 * queries as f64 / MISSING_IDS as f64).into())
}
