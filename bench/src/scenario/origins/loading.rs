//! What misses cost the database, and the readers of other keys.

use std::time::{Duration, Instant};
use std::{iter, thread};

use anyhow::{Result, ensure};

use super::shop::{self, MAX_LOADS, ROWS, Shop};
use super::{KINDS, at_most, percentile};
use crate::bench::{Bench, NOISY_ROUNDS, STEADY_ROUNDS};
use crate::caller::Caller;
use crate::load::{Load, Traffic};
use crate::reply::{Expect, Reply};
use crate::report::{Figure, Row, Table};
use crate::request::Template;
use crate::server::Setup;
use crate::sql::Sql;

pub const SLOW_QUERY_TIME: Duration = Duration::from_millis(20);
const CROWD: Traffic = Traffic { connections: 1000, pipeline: 1 };
const BETWEEN_HITS: Duration = Duration::from_millis(1);
const BETWEEN_SAMPLES: Duration = Duration::from_millis(10);

pub fn measure(bench: &Bench, table: &mut Table, shop: &mut Shop) -> Result<()> {
    let (product, clients) = (shop.product, CROWD.connections);
    let row = at_most(format!("{product}, {clients} clients miss one key: queries"), 1.0);
    bench.measure(table, row, KINDS, STEADY_ROUNDS, |_| stampede(shop))?;

    let name = format!("{product}, cold cache under {clients} clients");
    let rows = [
        at_most(format!("{name}: most queries at once"), MAX_LOADS.into()),
        Row::new(format!("{name}: p99 of a hit, in ms (when idle)"), &[]),
    ];
    bench.measure_together(table, rows, KINDS, STEADY_ROUNDS, |_| cold_cache(shop))?;

    let row = Row::new(format!("{product}, one pipeline of distinct ids: misses a second"), &[]);
    bench.measure(table, row, KINDS, NOISY_ROUNDS, |_| miss_rate(shop))
}

fn slow_query(shop: &Shop, time: Duration) -> String {
    let seconds = time.as_secs_f64();
    let sleep = shop
        .product
        .either(format!("(SELECT true FROM pg_sleep({seconds}))"), format!("sleep({seconds}) = 0"));
    format!("{} AND {sleep}", shop.query())
}

fn stampede(shop: &mut Shop) -> Result<Figure> {
    /// Long enough for every client to ask before the row comes.
    const QUERY_TIME: Duration = Duration::from_millis(200);
    let server = shop.levee(Setup::Unbounded, &slow_query(shop, QUERY_TIME), "")?;
    let (mut sql, get) = (shop.database()?.sql()?, shop::get(Expect::Value));
    let mut load = Load::connect(&server, CROWD)?;
    // Whatever levee asks of a new connection is asked for another key.
    load.run(iter::once(get.on_element(0, 0)))?;
    let pings = Template::command("PING", Expect::Exactly(Reply::Pong));
    // An answer shows that the server has accepted the connection.
    load.run(iter::repeat_n(pings.keyless(), CROWD.connections))?;

    let before = shop.queries(&mut sql)?;
    load.run(iter::repeat_n(get.on_element(0, 1), CROWD.connections))?;
    let after = shop.queries(&mut sql)?;
    ensure!(after > before, "the database counted no query");
    Ok((after - before).into())
}

fn cold_cache(shop: &mut Shop) -> Result<[Figure; 2]> {
    const MISSES: u64 = 3000;
    const IDLE_TIME: Duration = Duration::from_secs(1);
    // The last in the queue waits for over a second, and must not be turned away.
    let server = shop.levee(Setup::Unbounded, &slow_query(shop, SLOW_QUERY_TIME), "wait 30s")?;
    let (mut sql, get) = (shop.database()?.sql()?, shop::get(Expect::Value));
    let running = shop.product.either(
        "SELECT count(*) FROM pg_stat_activity WHERE usename = 'levee' AND state = 'active'",
        "SELECT count(*) FROM information_schema.processlist \
         WHERE user = 'levee' AND command IN ('Query', 'Prepare', 'Execute')",
    );
    let (mut load, bystander) = (Load::connect(&server, CROWD)?, Caller::connect(&server)?);
    bystander.call(&format!("GET {}", shop::key(0)))?.text()?;
    let started = Instant::now();
    let idle = hit_p99(&bystander, || started.elapsed() > IDLE_TIME)?;

    let (most, busy) = thread::scope(|scope| {
        let misses = scope.spawn(|| load.run((1..=MISSES).map(|row| get.on_element(0, row))));
        let sampler = scope.spawn(move || {
            let most = greatest_count(&mut sql, running, || misses.is_finished());
            misses.join().expect("the load panicked").and(most)
        });
        let busy = hit_p99(&bystander, || sampler.is_finished());
        anyhow::Ok((sampler.join().expect("the sampler panicked")?, busy?))
    })?;
    ensure!(most > 0, "no query was seen in the database");
    Ok([most.into(), Figure { aside: Some(idle.value), ..busy }])
}

fn greatest_count(sql: &mut Sql, query: &str, is_over: impl Fn() -> bool) -> Result<u32> {
    let mut greatest = 0;
    while !is_over() {
        greatest = greatest.max(sql.count(query)?);
        thread::sleep(BETWEEN_SAMPLES);
    }
    Ok(greatest)
}

fn hit_p99(caller: &Caller, is_over: impl Fn() -> bool) -> Result<Figure> {
    let (request, mut times) = (format!("GET {}", shop::key(0)), Vec::new());
    loop {
        let started = Instant::now();
        caller.call(&request)?.text()?;
        times.push(started.elapsed());
        if is_over() {
            return Ok(percentile(&mut times, 99));
        }
        thread::sleep(BETWEEN_HITS);
    }
}

fn miss_rate(shop: &mut Shop) -> Result<Figure> {
    /// Enough to open every connection that levee may.
    const UNTIMED: u64 = 1000;
    const TIME: Duration = Duration::from_secs(1);
    let (server, get) = (shop.follower(Setup::Unbounded)?, shop::get(Expect::Value));
    let mut load = Load::connect(&server, Traffic { connections: 1, pipeline: 64 })?;
    load.run((0..UNTIMED).map(|row| get.on_element(0, row)))?;
    let started = Instant::now();
    let rows = (UNTIMED..ROWS).take_while(|_| started.elapsed() < TIME);
    let misses = load.run(rows.map(|row| get.on_element(0, row)))?;
    Ok((misses as f64 / started.elapsed().as_secs_f64()).into())
}
