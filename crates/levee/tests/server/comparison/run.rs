//! One seed's conversation with both servers, and the report if they part ways.

use std::collections::{BTreeSet, VecDeque};

use fastrand::Rng;

use super::families::Mix;
use super::generator::{Generator, Request};
use super::listener::Listeners;
use super::rule::{Rule, Unit, accepts_transaction};
use crate::harness::{Client, Reply, Server, abridged, encode};

const DATABASES: usize = 16;
const LONGEST_PIPELINE: usize = 16;

/// A wrong write is soon overwritten or flushed, so the end of a run is too late to look for it.
const REQUESTS_BETWEEN_KEYSPACE_CHECKS: usize = 500;

const REMEMBERED_REQUESTS: usize = 2000;
const REPORTED_REQUESTS: usize = 40;

/// Commands that bear on a key without naming it.
const CONTEXT: &[&str] =
    &["SELECT", "SWAPDB", "FLUSHDB", "FLUSHALL", "MULTI", "EXEC", "DISCARD", "RESET"];

/// Sends at least `requests` requests to both servers, and describes the first difference.
pub fn compare(
    subject: &Server,
    reference: &Server,
    mix: Mix,
    seed: u64,
    requests: usize,
) -> Result<(), String> {
    let mut rng = Rng::with_seed(seed);
    let mut run = Run {
        generator: Generator::new(rng.fork(), mix),
        rng,
        connections: [2, 3].map(|protocol| Connection::new(subject, reference, protocol)),
        observer: Connection::new(subject, reference, 2),
        listeners: Listeners::new(subject, reference),
        history: VecDeque::new(),
    };
    run.converse(requests).map_err(|difference| run.report(seed, &difference))
}

struct Difference {
    description: String,
    /// The arguments involved, among which are the keys whose history matters.
    args: Vec<Vec<u8>>,
}

struct Exchange {
    connection: usize,
    request: Request,
    reply: Option<Reply>,
}

struct Run {
    rng: Rng,
    generator: Generator,
    /// Two, so that one can disturb what the other watches. They start in RESP2 and RESP3.
    connections: [Connection; 2],
    observer: Connection,
    listeners: Option<Listeners>,
    history: VecDeque<Exchange>,
}

impl Run {
    fn converse(&mut self, requests: usize) -> Result<(), Difference> {
        let (mut sent, mut checked_at) = (0, 0);
        while sent < requests {
            sent += self.exchange_pipeline()?;
            if sent - checked_at >= REQUESTS_BETWEEN_KEYSPACE_CHECKS {
                self.observer.compare_keyspaces()?;
                checked_at = sent;
            }
        }
        self.observer.compare_keyspaces()
    }

    fn exchange_pipeline(&mut self) -> Result<usize, Difference> {
        let steps = if self.rng.bool() { 1 } else { self.rng.usize(1..=LONGEST_PIPELINE) };
        let requests: Vec<_> = (0..steps).flat_map(|_| self.generator.step()).collect();
        let count = requests.len();

        let index = self.rng.usize(..self.connections.len());
        let connection = &mut self.connections[index];
        connection.send(&Vec::from_iter(requests.iter().map(|r| encode(&r.args))).concat());
        for request in requests {
            let reply = request.is_answered.then(|| connection.compare_replies(&request));
            let reply = reply.transpose().map_err(|replies| Difference {
                description: format!("connection {index} sent {request}\n{replies}"),
                args: request.args.clone(),
            })?;
            if self.history.len() == REMEMBERED_REQUESTS {
                self.history.pop_front();
            }
            self.history.push_back(Exchange { connection: index, request, reply });
        }
        self.compare_news(count)?;
        Ok(count)
    }

    /// Compares what the listeners have heard of the last `count` requests.
    fn compare_news(&mut self, count: usize) -> Result<(), Difference> {
        let Some(listeners) = &mut self.listeners else { return Ok(()) };
        let requests = || self.history.iter().rev().take(count).map(|exchange| &exchange.request);
        // Which keys a pattern names depends on how a server orders a set, and breaks ties.
        listeners.compares_misses &= !requests().any(|it| it.is("SORT") || it.is("SORT_RO"));
        listeners.compare().map_err(|news| Difference {
            description: format!("for the last {count} requests, {news}"),
            args: requests().flat_map(|request| request.args.clone()).collect(),
        })
    }

    fn report(&self, seed: u64, difference: &Difference) -> String {
        let is_key = |arg: &&Vec<u8>| self.generator.arguments.is_key(arg);
        let keys: Vec<_> = difference.args.iter().filter(is_key).collect();
        let matters = |Exchange { request, .. }: &&Exchange| {
            keys.is_empty()
                || request.args.iter().any(|arg| keys.contains(&arg))
                || CONTEXT.iter().any(|command| request.is(command))
        };
        let relevant: Vec<_> = self.history.iter().filter(matters).collect();

        let mut report = format!("The servers differ with LEVEE_TEST_SEEDS={seed}. After:\n");
        for exchange in &relevant[relevant.len().saturating_sub(REPORTED_REQUESTS)..] {
            let Exchange { connection, request, reply } = exchange;
            let reply = reply.as_ref().map_or("no reply".into(), |reply| format!("{reply:?}"));
            report += &format!("  {connection}> {request} => {reply}\n");
        }
        report + &difference.description
    }
}

/// One client's connection to each of the servers.
struct Connection {
    subject: Client,
    reference: Client,
    /// The rules of the commands queued since the last `MULTI`.
    queued: Vec<Rule>,
}

impl Connection {
    fn new(subject: &Server, reference: &Server, protocol: i64) -> Self {
        let [subject, reference] = [subject, reference].map(|server| {
            let mut client = server.connect();
            let hello = client.call(&format!("HELLO {protocol}"));
            assert_eq!(hello.field("proto").integer(), protocol);
            client
        });
        Self { subject, reference, queued: Vec::new() }
    }

    fn send(&mut self, bytes: &[u8]) {
        // If the subject has died, the missing reply makes for a better report than a failed write.
        self.subject.write_unwelcome(bytes);
        self.reference.write(bytes);
    }

    fn compare_replies(&mut self, request: &Request) -> Result<Reply, String> {
        let expected = self.reference.try_read().map_err(|error| format!("  Redis: {error}"))?;
        let actual = self.subject.try_read();
        let agree = actual.as_ref().is_ok_and(|actual| {
            if request.is("EXEC") {
                accepts_transaction(&self.queued, actual, &expected)
            } else {
                request.rule.accepts(actual, &expected)
            }
        });
        if !agree {
            let actual = actual.map_or_else(|error| error.to_string(), |r| format!("{r:?}"));
            return Err(format!("  Redis: {expected:?}\n  levee: {actual}"));
        }
        if expected.is_status("QUEUED") {
            self.queued.push(request.rule);
        } else if request.is("MULTI") && expected.is_status("OK") {
            self.queued.clear();
        }
        Ok(expected)
    }

    fn compare_keyspaces(&mut self) -> Result<(), Difference> {
        for db in 0..DATABASES {
            let mut keys = BTreeSet::new();
            for client in [&mut self.subject, &mut self.reference] {
                client.ok(&format!("SELECT {db}"));
                keys.extend(client.call("KEYS *").items().iter().map(|key| key.bytes().to_vec()));
            }
            for key in keys {
                self.compare_key(&key).map_err(|replies| Difference {
                    description: format!("in database {db}, key {}: {replies}", abridged(&key)),
                    args: vec![key],
                })?;
            }
        }
        Ok(())
    }

    fn compare_key(&mut self, key: &[u8]) -> Result<(), String> {
        let mut view = |words: &str, rule| {
            let arg = |word| if word == "key" { key.to_vec() } else { Vec::from(word) };
            let args = Vec::from_iter(words.split(' ').map(arg));
            self.send(&encode(&args));
            self.compare_replies(&Request { args, rule, is_answered: true })
                .map_err(|replies| format!("{words}\n{replies}"))
        };
        view("PEXPIRETIME key", Rule::Deadline(Unit::Millis))?;
        let contents = match view("TYPE key", Rule::Exact)?.text() {
            "list" => view("LRANGE key 0 -1", Rule::Exact),
            "set" => view("SMEMBERS key", Rule::Unordered),
            "zset" => view("ZRANGE key 0 -1 WITHSCORES", Rule::Exact),
            "hash" => view("HGETALL key", Rule::UnorderedPairs),
            "stream" => view("XRANGE key - +", Rule::Exact),
            _ => view("GET key", Rule::Exact),
        };
        contents.map(drop)
    }
}
