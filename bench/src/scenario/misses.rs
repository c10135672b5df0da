//! How often a cache of a given size misses, on recorded traces.
//!
//! The peers' LRU tells time in whole seconds, and a replay is far quicker than the traffic that
//! was recorded. So each figure comes with that of an exact LRU, which no clock can blur.

use anyhow::Result;

use super::{KB, MB};
use crate::bench::{Bench, STEADY_ROUNDS};
use crate::client::Client;
use crate::reply::Reply;
use crate::report::{Figure, Row, Table};
use crate::request::{Dialect, KEY_BYTES, Operation, Template};
use crate::server::{Kind, Policy, Server, Setup};
use crate::target::{Baseline, Better, Target};
use crate::trace::{Access, Trace};

const TRACES: [&str; 2] = ["web07", "orm-busy"];
const VALUE_BYTES: usize = KB;
/// Cache sizes, in percent of the bytes of a trace's distinct keys and their values.
const SIZES_PERCENT: [usize; 3] = [10, 25, 50];
/// Below this, a server's fixed costs would decide the result.
const SMALLEST_CACHE_BYTES: usize = 4 * MB;
const TARGET: Target = Target::at_most(0.9, Baseline::RedisOrValkey);
const CAPTION: &str = "Percent of requests that miss (and that would in an exact LRU of as many \
    keys as the server held), with values of 1 kB. levee runs allkeys-s3fifo, and Redis \
    allkeys-lru. The traces come from the cache2k benchmark: © headissue GmbH, Jens Wilke, \
    licensed CC BY 4.0.";

pub fn run(bench: &Bench) -> Result<Table> {
    let mut table = Table::new(CAPTION, Better::Lower);
    for name in TRACES {
        let path = bench.options.traces.join(name).with_extension("xz");
        if !path.exists() {
            eprintln!("skipping the trace {name}: there is no {}", path.display());
            continue;
        }
        let trace = Trace::read(&path)?;
        let distinct_bytes = trace.distinct_keys() * (KEY_BYTES + VALUE_BYTES);
        for percent in SIZES_PERCENT {
            let maxmemory_bytes = (distinct_bytes * percent / 100).max(SMALLEST_CACHE_BYTES);
            let setup = Setup::Cache { maxmemory_bytes, policy: Policy::S3Fifo };
            let megabytes = maxmemory_bytes as f64 / MB as f64;
            let row = Row::new(format!("{name}, {megabytes:.1} MB"), &[TARGET]);
            bench.measure(&mut table, row, &[Kind::Levee, Kind::Redis], STEADY_ROUNDS, |kind| {
                replay(&bench.start(kind, setup)?, &trace)
            })?;
        }
    }
    Ok(table)
}

fn replay(server: &Server, trace: &Trace) -> Result<Figure> {
    let lookup = Template::new(Operation::Lookup, Dialect::Resp);
    let set = Template::new(Operation::set(VALUE_BYTES), Dialect::Resp);
    let mut client = Client::connect(server)?;
    let misses = trace.replay(|accesses| {
        let replies = client.exchange(accesses.iter().map(|&access| match access {
            Access::Get(key) => lookup.on(key.into()),
            Access::Set(key) => set.on(key.into()),
        }))?;
        Ok(replies.into_iter().map(|reply| reply == Reply::Miss).collect())
    })?;
    let exact_misses = trace.exact_lru_misses(client.key_count()?.try_into()?);
    let percent = |misses| 100.0 * misses as f64 / trace.requests() as f64;
    Ok(Figure { value: percent(misses), aside: Some(percent(exact_misses)) })
}
