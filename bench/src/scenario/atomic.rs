//! Several commands as one step: short scripts, and a transaction.

use std::iter;

use anyhow::Result;
use fastrand::Rng;

use super::speed::{self, CONNECTIONS};
use crate::bench::Bench;
use crate::caller::Caller;
use crate::client::Client;
use crate::load::{Load, Traffic};
use crate::reply::{Expect, Reply};
use crate::report::Table;
use crate::request::{ELEMENT_VALUE_BYTES, Template};
use crate::server::{Kind, Server, Setup};

/// How many locks, counters or groups of keys there are.
const SUBJECTS: u64 = 100_000;

/// Takes a lock, or renews it for its holder.
const LOCK: &str = "\
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1";

/// Counts a request, and says whether it is within the limit for its window of time.
const RATE_LIMIT: &str = "\
local count = redis.call('INCR', KEYS[1])
if count == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
if count > tonumber(ARGV[1]) then return 0 end
return 1";

const CREATION: [&str; 5] = [
    "SET {member} {value}",
    "SET {member} {value}",
    "SET {member} 0",
    "HSET {member} field {value}",
    "SET {member} {value} EX 3600",
];
const CREATION_REPLIES: [Expect; 5] =
    [Expect::OK, Expect::OK, Expect::OK, Expect::integer(1), Expect::OK];

const TRANSACTION: [&str; 5] = [
    "GET {member}",
    "SET {member} {value}",
    "INCR {member}",
    "HSET {member} field {value}",
    "EXPIRE {member} 3600",
];
const TRANSACTION_REPLIES: [Expect; 5] = [
    Expect::Exactly(Reply::Value { bytes: ELEMENT_VALUE_BYTES }),
    Expect::OK,
    Expect::Integer,
    Expect::integer(0),
    Expect::integer(1),
];

pub fn scripts(bench: &Bench) -> Result<Table> {
    let mut table = speed::table(&format!(
        "{CONNECTIONS} connections send `EVALSHA` for one of {SUBJECTS} keys. The lock is `GET` \
         and `SET PX`, and the rate limit is `INCR` and a comparison."
    ));
    // No lock has another holder, and no limit is reached, so every call must return 1.
    for (name, script, first) in [("Lock", LOCK, "{value}"), ("Rate limit", RATE_LIMIT, "1000000")]
    {
        measure(bench, name, 1.5, 1, &mut table, |server| {
            let digest = Caller::connect(server)?.load_script(script)?;
            let call = format!("EVALSHA {digest} 1 {{member}} {first} 3600000");
            Ok([(); 2].map(|()| Template::command(&call, Expect::integer(1))))
        })?;
    }
    Ok(table)
}

pub fn transactions(bench: &Bench) -> Result<Table> {
    let mut table = speed::table(&format!(
        "An operation is `MULTI`, then `GET`, `SET`, `INCR`, `HSET` and `EXPIRE` on one of \
         {SUBJECTS} groups of five keys, then `EXEC`. {CONNECTIONS} connections, whose pipelines \
         count whole transactions."
    ));
    measure(bench, "Five commands", 2.0, TRANSACTION.len() as u64, &mut table, |_| {
        let creation = Template::transaction(&CREATION, &CREATION_REPLIES);
        Ok([creation, Template::transaction(&TRANSACTION, &TRANSACTION_REPLIES)])
    })?;
    Ok(table)
}

/// `prepare` gives the request that creates a subject's keys, and the request to measure.
fn measure(
    bench: &Bench,
    name: &str,
    ratio: f64,
    keys_each: u64,
    table: &mut Table,
    prepare: impl Fn(&Server) -> Result<[Template; 2]>,
) -> Result<()> {
    let load = |kind: Kind| {
        let server = bench.start(kind, Setup::Unbounded)?;
        let [creation, template] = prepare(&server)?;
        let creations = (0..SUBJECTS).map(|subject| creation.on_element(0, subject * keys_each));
        Load::connect(&server, Traffic::bulk(creation.len()))?.run(creations)?;
        Client::connect(&server)?.expect_keys(SUBJECTS * keys_each)?;
        Ok((server, template))
    };
    speed::with_and_without_pipeline(
        bench,
        name,
        ratio,
        table,
        load,
        |(server, template), traffic| {
            speed::turn(server, traffic, bench.options.turn, || {
                let mut random = Rng::new();
                iter::repeat_with(move || {
                    template.on_element(0, random.u64(..SUBJECTS) * keys_each)
                })
            })
        },
    )
}
