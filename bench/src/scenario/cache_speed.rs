//! What namespaces, leases, tags and hot-key sampling cost.
//!
//! Each row has levee use a feature, while plain levee and Redis do the nearest thing without it.
//! Sampling cannot be turned off, so its cost shows only if `--baseline` names a levee without it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::iter;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;

use super::MB;
use super::speed::{self, CONNECTIONS, ROUNDS, TURN_PER_WARM_UP};
use crate::application::{NAMESPACE, PREFIX, Style, declare, tag_all};
use crate::bench::Bench;
use crate::caller::{Answer, Caller};
use crate::load::{Load, Traffic};
use crate::reply::{Expect, Reply};
use crate::report::{Figure, Row, Table};
use crate::request::{Request, Template, value};
use crate::server::{Kind, Policy, Server, Setup};
use crate::target::{Baseline, Target};
use crate::workload::{SMALL_VALUE_BYTES, sweep};

const KINDS: &[Kind] = &[Kind::Levee, Kind::Plain, Kind::Redis];
const PIPELINES: [usize; 3] = [1, 16, 64];
const ROUNDS_WITHOUT_TARGET: usize = 5;
const NAMESPACES: usize = 100;
const QUOTA_BYTES: usize = 32 * MB;
/// Half as many again as fit in the quota.
const OVERFLOWING_KEYS: u64 = 750_000;
/// So many that nearly every write is of a new key.
const ENDLESS_KEYS: u64 = 100_000_000;
const LIMITED_KEYS: u64 = 100_000;

const VALUE: Expect = Expect::Exactly(Reply::Value { bytes: SMALL_VALUE_BYTES });
/// No other state has three letters.
const HIT: Expect = Expect::Items(&[
    Expect::Exactly(Reply::Value { bytes: "hit".len() }),
    VALUE,
    Expect::Exactly(Reply::Miss),
]);
const ALLOWED: Expect = Expect::Items(&[
    Expect::integer(0),
    Expect::integer(1_000_001),
    Expect::Integer,
    Expect::integer(-1),
    Expect::Integer,
]);

pub fn run(bench: &Bench) -> Result<Table> {
    let keys = bench.options.keys.get();
    let baseline = bench.options.baseline.as_ref().map_or("", |_| ", in another build");
    let table = speed::table(&format!(
        "{CONNECTIONS} connections; {keys} keys, with values of {SMALL_VALUE_BYTES} bytes; a quota \
         is {} MB. Ratios are to plain levee. Beside `CACHE.GET` hits that is `GET` on the same \
         server, and elsewhere it is Redis's commands with no namespace{baseline}.",
        QUOTA_BYTES / MB
    ));
    let mut table = table.with_ratios_to(Some(Baseline::Plain));
    let suite =
        Suite { bench, keys, turn: bench.options.turn / 2, value: value(SMALL_VALUE_BYTES) };
    suite.lease_hits(&mut table)?;
    [0, 1, NAMESPACES].into_iter().try_for_each(|used| suite.many_namespaces(&mut table, used))?;
    suite.other_hits(&mut table)?;
    suite.jittered_sets(&mut table)?;
    suite.at_the_quota(&mut table)?;
    suite.throttle(&mut table)?;
    Ok(table)
}

/// A row for each pipeline.
struct Case<'a> {
    name: &'a str,
    /// The least ratio to plain levee, if there is a target.
    bound: Option<f64>,
    take_turn: &'a dyn Fn(&Server, Kind, Traffic) -> Result<Figure>,
}

struct Suite<'a> {
    bench: &'a Bench,
    keys: u64,
    turn: Duration,
    value: String,
}

impl Suite<'_> {
    fn lease_hits(&self, table: &mut Table) -> Result<()> {
        let take_turn = &|server: &Server, kind, traffic| {
            let (command, reply) =
                if kind == Kind::Levee { ("CACHE.GET", HIT) } else { ("GET", VALUE) };
            self.random_keys(server, traffic, &[cached(command, "", reply)], self.keys)
        };
        let case = Case { name: "CACHE.GET hits", bound: Some(0.9), take_turn };
        self.measure(table, KINDS, &[case], |kind| {
            (kind != Kind::Plain).then(|| self.filled(kind, Style::Tokens)).transpose()
        })
    }

    /// The keys are spread over the first few of the namespaces, or for 0 are in none.
    fn many_namespaces(&self, table: &mut Table, used: usize) -> Result<()> {
        // Of several lengths, as an application's would be.
        let prefix = |index: usize| format!("{}{index}:", &"product"[..3 + index % 5]);
        let (indexes, place) = match used {
            0 => (NAMESPACES..NAMESPACES + 1, "in none of"),
            1 => (0..1, "in one of"),
            _ => (0..used, "spread over"),
        };
        let templates = |command: &str, rest: &str, reply| -> Vec<_> {
            let pattern = |index| format!("{command} {}{{key}} {rest}", prefix(index));
            indexes.clone().map(|index| Template::command(&pattern(index), reply)).collect()
        };
        let (gets, sets) = (templates("GET", "", VALUE), templates("SET", &self.value, Expect::OK));
        let cases = [
            Case {
                name: &format!("GET {place} {NAMESPACES} namespaces"),
                bound: Some(0.95),
                take_turn: &|server, _, traffic| {
                    self.random_keys(server, traffic, &gets, self.keys)
                },
            },
            Case {
                name: &format!("SET {place} {NAMESPACES} namespaces"),
                bound: Some(0.95),
                take_turn: &|server, _, traffic| {
                    self.random_keys(server, traffic, &sets, self.keys)
                },
            },
        ];
        self.measure(table, KINDS, &cases, |kind| {
            let server = self.bench.start(kind, Setup::Unbounded)?;
            (0..NAMESPACES).map(prefix).try_for_each(|name| declare(&server, &name, &name, ""))?;
            let requests = (0..self.keys).map(|key| spread(&sets, key));
            Load::connect(&server, Traffic::bulk(sets[0].len()))?.run(requests)?;
            Ok(Some(server))
        })
    }

    fn other_hits(&self, table: &mut Table) -> Result<()> {
        let get = [cached("GET", "", VALUE)];
        let take_turn =
            &|server: &Server, _, traffic| self.random_keys(server, traffic, &get, self.keys);

        let case = Case { name: "GET hits with cache-aside", bound: None, take_turn };
        self.measure(table, KINDS, &[case], |kind| self.filled(kind, Style::Plain).map(Some))?;

        let case =
            Case { name: "GET of tagged values after another's purge", bound: None, take_turn };
        self.measure(table, KINDS, &[case], |kind| {
            let server = self.filled(kind, Style::Tokens)?;
            if kind == Kind::Levee {
                tag_all(&server, self.keys)?;
                Caller::connect(&server)?.expect("CACHE.PURGE TAG another", Answer::ok())?;
            }
            Ok(Some(server))
        })
    }

    fn jittered_sets(&self, table: &mut Table) -> Result<()> {
        let take_turn = &|server: &Server, kind, traffic| {
            let expiry = if kind == Kind::Levee { "" } else { "EX 3600" };
            let set = cached("SET", &format!("{} {expiry}", self.value), Expect::OK);
            self.random_keys(server, traffic, &[set], self.keys)
        };
        let case = Case { name: "SET with ttl and jitter", bound: None, take_turn };
        self.measure(table, KINDS, &[case], |kind| {
            self.stored(kind, Setup::Unbounded, "ttl 1h jitter 10%", self.keys).map(Some)
        })
    }

    fn at_the_quota(&self, table: &mut Table) -> Result<()> {
        let start = |kind, style: Style| {
            let setup = match kind {
                Kind::Levee => Setup::Unbounded,
                _ => Setup::Cache { maxmemory_bytes: QUOTA_BYTES, policy: Policy::S3Fifo },
            };
            let options = format!("maxmemory {QUOTA_BYTES} {}", style.option());
            self.stored(kind, setup, &options, OVERFLOWING_KEYS).map(Some)
        };
        let set = [cached("SET", &format!("{} EX 3600", self.value), Expect::OK)];
        let next_key = Cell::new(ENDLESS_KEYS);
        let cycle = |style: Style| {
            let next_key = &next_key;
            move |server: &Server, kind, traffic| {
                self.misses(server, traffic, style.on(kind), next_key)
            }
        };
        let cases = [
            Case {
                name: "SET EX at the quota",
                bound: None,
                take_turn: &|server, _, traffic| {
                    self.random_keys(server, traffic, &set, ENDLESS_KEYS)
                },
            },
            Case {
                name: "Miss and fill by CACHE.GET at the quota",
                bound: None,
                take_turn: &cycle(Style::Tokens),
            },
        ];
        self.measure(table, KINDS, &cases, |kind| start(kind, Style::Tokens))?;
        let name = "Miss and fill by GET at the quota";
        let case = Case { name, bound: None, take_turn: &cycle(Style::Plain) };
        self.measure(table, KINDS, &[case], |kind| start(kind, Style::Plain))
    }

    fn throttle(&self, table: &mut Table) -> Result<()> {
        let throttle = [cached("CL.THROTTLE", "1000000 1 60", ALLOWED)];
        let take_turn = &|server: &Server, _, traffic| {
            self.random_keys(server, traffic, &throttle, LIMITED_KEYS)
        };
        let case = Case { name: "CL.THROTTLE", bound: None, take_turn };
        self.measure(table, &[Kind::Levee], &[case], |kind| {
            self.bench.start(kind, Setup::Unbounded).map(Some)
        })
    }

    /// A kind for which `start` gives no server takes its turns on levee's.
    fn measure(
        &self,
        table: &mut Table,
        kinds: &[Kind],
        cases: &[Case],
        start: impl Fn(Kind) -> Result<Option<Server>>,
    ) -> Result<()> {
        let mut servers = BTreeMap::new();
        for (case, pipeline) in cases.iter().flat_map(|case| PIPELINES.map(|each| (case, each))) {
            let target = case.bound.map(|bound| Target::at_least(bound, Baseline::Plain));
            let row = Row::new(format!("{}, pipeline {pipeline}", case.name), target.as_slice());
            if self.bench.wants(&row) && servers.is_empty() {
                for kind in self.bench.chosen(kinds) {
                    let server = start(kind).with_context(|| format!("preparing {kind}"))?;
                    servers.extend(server.map(|server| (kind, server)));
                }
            }
            let rounds = target.map_or(ROUNDS_WITHOUT_TARGET, |_| ROUNDS);
            self.bench.measure(table, row, kinds, rounds, |kind| {
                let server = servers.get(&kind).or(servers.get(&Kind::Levee));
                let traffic = Traffic { connections: CONNECTIONS, pipeline };
                (case.take_turn)(server.context("it needs levee's server")?, kind, traffic)
            })?;
        }
        Ok(())
    }

    /// A server whose values have an hour to live.
    fn stored(&self, kind: Kind, setup: Setup, options: &str, keys: u64) -> Result<Server> {
        let server = self.bench.start(kind, setup)?;
        declare(&server, NAMESPACE, PREFIX, options)?;
        sweep(&server, &format!("SET {PREFIX}{{key}} {} EX 3600", self.value), Expect::OK, keys)?;
        Ok(server)
    }

    /// The same, but levee's values are stored as fills.
    fn filled(&self, kind: Kind, style: Style) -> Result<Server> {
        if kind != Kind::Levee {
            return self.stored(kind, Setup::Unbounded, "", self.keys);
        }
        let server = self.stored(kind, Setup::Unbounded, style.option(), 0)?;
        style.fill_all(&server, self.keys, Some(&self.value))?;
        Ok(server)
    }

    fn random_keys(
        &self,
        server: &Server,
        traffic: Traffic,
        templates: &[Template],
        keys: u64,
    ) -> Result<Figure> {
        speed::turn(server, traffic, self.turn, || {
            let mut random = Rng::new();
            iter::repeat_with(move || spread(templates, random.u64(..keys)))
        })
    }

    /// A miss and its fill count as one operation.
    fn misses(
        &self,
        server: &Server,
        traffic: Traffic,
        style: Style,
        next_key: &Cell<u64>,
    ) -> Result<Figure> {
        let callers = (0..traffic.connections).map(|_| Caller::connect(server));
        let callers = callers.collect::<Result<Vec<_>>>()?;
        let count = (traffic.connections * traffic.pipeline) as u64;
        let run_for = |length| {
            speed::repeat_until(Instant::now() + length, || {
                let first = next_key.replace(next_key.get() + count);
                style.miss_and_fill(&callers, first..first + count, Some(&self.value))?;
                Ok(count)
            })
        };
        run_for(self.turn / TURN_PER_WARM_UP)?;
        speed::rate(server, || run_for(self.turn))
    }
}

fn cached(command: &str, rest: &str, reply: Expect) -> Template {
    Template::command(&format!("{command} {PREFIX}{{key}} {rest}"), reply)
}

/// Gives each template an equal share of the keys.
fn spread(templates: &[Template], key: u64) -> Request<'_> {
    templates[key as usize % templates.len()].on(key)
}
