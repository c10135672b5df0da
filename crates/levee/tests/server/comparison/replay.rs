//! Random commands go to a server that keeps a log, and whoever replays it must hold the same.
//!
//! Unlike in the comparison of replies, chance, the clock and blocked clients are let in.

use std::time::{Duration, Instant};

use fastrand::Rng;

use super::arguments::Arguments;
use super::families::{Mix, WRITERS};
use super::generator::{Generator, Request};
use super::grammar::{Syntax, syntax};
use super::{Contents, SHARED_FLAGS, requests_per_seed};
use crate::harness::{Client, Launch, Server, encode, seeds_or, wait_until};

const LOGGING: &str = "--appendonly yes --appendfsync no --auto-aof-rewrite-percentage 0";

/// Values change form early, and `~` trims something.
pub(super) const SMALL_FORMS: &str = "--stream-node-max-entries 3 --hash-max-listpack-entries 4 \
    --set-max-intset-entries 4 --set-max-listpack-entries 4 --zset-max-listpack-entries 4";

/// A wrong value is soon overwritten, so each key is copied aside this often.
const STEPS_BETWEEN_COPIES: usize = 40;

const LONGEST_SHORT_LIFE: Duration = Duration::from_millis(3);

const RELAY: &str = "return redis.pcall(unpack(ARGV))";
const LIBRARY: &str = "#!lua name=relays\n\
    redis.register_function('relay', function(_, args) return redis.pcall(unpack(args)) end)";

const UNREPEATABLE: &[Syntax] = &[
    syntax("PEXPIRE key soon"),
    syntax("SET key 1 PX soon ; INCR same-key ; APPEND same-key 2").rarely(),
    syntax("GETEX key PX soon").rarely(),
    syntax("HPEXPIRE key soon FIELDS 3 field field field ; HINCRBY same-key field 1").often(),
    syntax("HPEXPIRE key soon FIELDS 3 field field field ; HSETNX same-key field 1").often(),
    syntax("SPOP key [1 | 2]").often(),
    syntax("XADD key [MAXLEN tilde 2] star A 1").rarely(),
    syntax("SELECT (0 | 0 | 0 | 1)").rarely(),
    syntax("SWAPDB 0 1 ; SET A 1 ; SWAPDB 1 0").rarely(),
];

const WAITS: &[Syntax] = &[
    syntax("(BLPOP | BRPOP | BZPOPMIN | BZPOPMAX) key key key wait"),
    syntax("BLMOVE key key LEFT (LEFT | RIGHT) wait"),
    syntax("BLMPOP wait 2 key key RIGHT COUNT 2"),
    syntax("BZMPOP wait 2 key key MAX COUNT 2"),
    syntax("XREADGROUP GROUP group WAITER BLOCK 20 [NOACK] STREAMS stream unread"),
];

fn draw(arguments: &mut Arguments, kind: &str) -> Option<Vec<u8>> {
    Some(match kind {
        "soon" => arguments.between(1, LONGEST_SHORT_LIFE.as_millis() as i64),
        "field" => arguments.pick(&["a", "A", "b", "k:1", "", "1", "ab"]),
        "stream" => arguments.pick(&["b", "ab"]),
        "group" => "g".into(),
        "wait" => "0.02".into(),
        "tilde" => "~".into(),
        "star" => "*".into(),
        "unread" => ">".into(),
        _ => return None,
    })
}

/// Valkey refuses a score in hexadecimal or after a space, and has its own use for negative offsets.
fn is_read_otherwise_by_valkey(request: &Request) -> bool {
    let is_odd = |[before, arg]: &[Vec<u8>; 2]| {
        let score = arg.strip_prefix(b"(").unwrap_or(arg);
        score.starts_with(b"0x")
            || score.starts_with(b" ")
            || before.eq_ignore_ascii_case(b"LIMIT") && arg.starts_with(b"-")
    };
    matches!(request.args[0][..], [b'Z' | b'z', ..]) && request.args.array_windows().any(is_odd)
}

type Words = Vec<Vec<u8>>;

pub(super) struct Workload {
    rng: Rng,
    client: Client,
    /// Their replies are never read.
    waiters: [Client; 4],
    unrepeatable: Generator,
    waits: Generator,
    copies: usize,
}

impl Workload {
    /// Returns once nothing more will change.
    pub(super) fn run(server: &Server, seed: u64) {
        let mut rng = Rng::with_seed(seed);
        let mut workload = Self {
            unrepeatable: Generator::new(rng.fork(), Mix { syntaxes: &[UNREPEATABLE], draw }),
            waits: Generator::new(rng.fork(), Mix { syntaxes: &[WAITS], draw }),
            client: server.connect(),
            waiters: [(); 4].map(|()| server.connect()),
            copies: 0,
            rng,
        };
        workload.client.call_binary(&[b"FUNCTION", b"LOAD", LIBRARY.as_bytes()]);
        let mut mixes = WRITERS.to_vec();
        workload.rng.shuffle(&mut mixes);
        for (turn, mix) in mixes.into_iter().enumerate() {
            match turn {
                1 => workload.evict_some(),
                2 => workload.client.ok("CONFIG SET maxmemory 0"),
                _ => {}
            }
            // Half of the seeds leave most commands to the log, and half to its base.
            workload.send_mix(mix, turn == [2, WRITERS.len() - 1][seed as usize % 2]);
        }
        workload.settle();
    }

    fn evict_some(&mut self) {
        self.client.for_each(0..20, |number| format!("SETRANGE filler:{number} 100000 x"));
        let limit = self.client.stat("used_memory") - 200_000;
        self.client.ok("CONFIG SET maxmemory-policy allkeys-random");
        self.client.ok(&format!("CONFIG SET maxmemory {limit}"));
    }

    fn send_mix(&mut self, mix: Mix, rewrites: bool) {
        let mut generator = Generator::new(self.rng.fork(), mix);
        let keys = generator.arguments.keys().to_vec();
        self.exchange(keys.iter().map(|key| vec!["DEL".into(), key.clone()]).collect());
        let rounds = requests_per_seed() / 10 / STEPS_BETWEEN_COPIES;
        for round in 0..rounds {
            if rewrites && round == rounds / 2 {
                assert!(!self.client.call("BGREWRITEAOF").is_error());
            }
            for waiter in &mut self.waiters {
                waiter.write(encode(&self.waits.step()[0].args));
            }
            for _ in 0..STEPS_BETWEEN_COPIES {
                let step = self.step(&mut generator);
                self.exchange(step);
            }
            self.client.call("DISCARD");
            self.copy_aside(&keys);
        }
    }

    fn step(&mut self, generator: &mut Generator) -> Vec<Words> {
        let generator = if self.rng.u8(..8) == 0 { &mut self.unrepeatable } else { generator };
        let mut step = generator.step();
        step.retain(|request| !is_read_otherwise_by_valkey(request));
        // The element that such a command counts on may have expired, or gone to a waiter.
        let is_blocking = |name: &[u8]| matches!(name, [b'B', b'L' | b'R' | b'Z', ..]);
        let may_block = step.iter().any(|it| is_blocking(&it.args[0].to_ascii_uppercase()));
        let mut step = Vec::from_iter(step.into_iter().map(|request| request.args));
        if may_block {
            step.insert(0, vec!["MULTI".into()]);
            step.push(vec!["EXEC".into()]);
        } else if let ([only], choice @ 0..2) = (&mut step[..], self.rng.usize(..12)) {
            only.splice(
                ..0,
                [["EVAL", RELAY, "0"], ["FCALL", "relay", "0"]][choice].map(Vec::from),
            );
        }
        step
    }

    fn copy_aside(&mut self, keys: &[Vec<u8>]) {
        let copies = (self.copies..).zip(keys).map(|(number, key)| {
            let name = format!("copy:{number}");
            vec!["COPY".into(), key.clone(), name.into(), "DB".into(), "2".into()]
        });
        self.copies += keys.len();
        self.exchange(copies.collect());
    }

    fn exchange(&mut self, requests: Vec<Words>) {
        self.client.write(Vec::from_iter(requests.iter().map(encode)).concat());
        requests.iter().for_each(|_| _ = self.client.read());
    }

    fn settle(self) {
        let Self { mut client, .. } = self;
        client.call("CLIENT KILL TYPE NORMAL");
        let normal =
            |client: &mut Client| client.call("CLIENT LIST TYPE NORMAL").text().lines().count();
        wait_until("the waiters have gone", || normal(&mut client) == 1);
        let last_write = Instant::now();
        client.wait_for_saves();
        wait_until("short lives are over", || last_write.elapsed() > 2 * LONGEST_SHORT_LIFE);
    }
}

/// A server that has run the workload and stopped, and what it held.
fn logged_by(launch: Launch, seed: u64) -> (Server, Contents) {
    let forms = if seed % 4 < 2 { SMALL_FORMS } else { "" };
    let mut server = launch.flags(SHARED_FLAGS).flags(LOGGING).flags(forms).load();
    Workload::run(&server, seed);
    let contents = Contents::of(&server);
    assert!(contents.len() > 100, "the workload leaves many keys");
    server.shut_down("");
    (server, contents)
}

/// It has none of the writer's settings.
fn replayed_by(launch: Launch, writer: &Server) -> Contents {
    let server = launch.flags(LOGGING).on_copy_of(writer).load();
    assert_eq!(server.connect().call("FUNCTION LIST").items().len(), 1);
    Contents::of(&server)
}

#[test]
fn every_server_replays_the_log_to_what_levee_held() {
    for seed in seeds_or(0..1) {
        let (writer, held) = logged_by(Launch::levee(), seed);
        for (name, launch) in [("levee", Launch::levee()), ("Redis", Launch::reference())] {
            replayed_by(launch, &writer).assert_same_as(&held, &format!("{name}, seed {seed}"));
        }
        // It cannot read a base in the format that fields with expiries need.
        let mut bases = std::fs::read_dir(writer.path("appendonlydir")).unwrap();
        if !bases.any(|it| std::fs::read(it.unwrap().path()).unwrap().starts_with(b"REDIS0012")) {
            let context = format!("Valkey, seed {seed}");
            replayed_by(Launch::valkey(), &writer).assert_same_as(&held, &context);
        }
    }
}

/// These servers do not log all that they hold, such as a pending entry's being read again. Nor do
/// they replay all that they log. So each key must be as it was before their restart, or after.
fn assert_replays_the_log_of(
    peer: fn() -> Launch,
    default_seed: u64,
    shared: fn(Contents) -> Contents,
) {
    for seed in seeds_or(default_seed..default_seed + 1) {
        let base = if seed % 3 == 0 { "" } else { "--aof-use-rdb-preamble no" };
        let (writer, held) = logged_by(peer().flags(base), seed);
        let expected = shared(replayed_by(peer(), &writer));
        let actual = shared(replayed_by(Launch::levee(), &writer));
        actual.assert_same_as_either(&expected, &shared(held), &format!("seed {seed}"));
    }
}

#[test]
fn levee_replays_the_log_of_redis() {
    assert_replays_the_log_of(Launch::reference, 1, |all| all);
}

#[test]
fn levee_replays_the_log_of_current_redis() {
    // It logs an `ENTRIESREAD` that is more than the stream has had, and then lowers it.
    assert_replays_the_log_of(Launch::current_redis, 2, Contents::without_entries_read);
}

#[test]
fn levee_replays_the_log_of_valkey() {
    assert_replays_the_log_of(Launch::valkey, 0, |all| all);
}
