//! Clients that wait for a list, and what serves them, fails them or lets them go.

use std::thread;
use std::time::{Duration, Instant};

use crate::harness::{Client, Server, encode, wait_until};

/// A server, with a client that never blocks.
struct Scene {
    server: Server,
    client: Client,
}

impl Scene {
    fn new() -> Self {
        let server = Server::start();
        Self { client: server.connect(), server }
    }

    /// A new client, on the next thread in turn, which the last of `requests` has blocked.
    #[track_caller]
    fn block(&mut self, requests: &str) -> Client {
        let (mut waiter, before) = (self.server.connect(), self.client.stat("blocked_clients"));
        let (earlier, last) = requests.rsplit_once(';').unwrap_or(("PING", requests));
        waiter.pipeline(earlier.split(';'));
        waiter.send(last);
        self.await_blocked(before + 1);
        waiter
    }

    #[track_caller]
    fn await_blocked(&mut self, count: usize) {
        wait_until("so many are blocked", || self.client.stat("blocked_clients") == count);
    }

    /// Sends requests in one pipeline, and returns the words of the last reply.
    fn run(&mut self, requests: &str) -> String {
        words(&self.client.pipeline(requests.split(';')).last().unwrap().wire())
    }
}

/// A reply without its lengths.
fn words(wire: &str) -> String {
    let is_length = |line: &&str| line.starts_with(['*', '$']) && !line.ends_with("-1");
    Vec::from_iter(wire.lines().filter(|line| !is_length(line))).join(" ")
}

#[track_caller]
fn receives(waiter: &mut Client, expected: &str) {
    assert_eq!(words(&waiter.read().wire()), expected);
}

#[test]
fn waiters_are_served_in_order_of_arrival_and_before_the_next_command() {
    let mut scene = Scene::new();
    let mut waiters = [
        ("BLPOP q 0", "q a"),
        ("BRPOP other q q other 0", "q g"),
        ("BLMPOP 0 2 other q LEFT COUNT 2", "q b c"),
        ("BLMOVE q done LEFT LEFT 0", "d"),
        ("HELLO 3; BRPOPLPUSH q done 0", "f"),
        ("BLMPOP 0 1 q RIGHT COUNT 9", "q e"),
        ("BLPOP q 0", "q h"),
    ]
    .map(|(request, expected)| (scene.block(request), expected));
    assert_eq!(scene.run("RPUSH q a b c d e f g; LPOP q"), "$-1");
    scene.await_blocked(1);
    assert_eq!(scene.run("RPUSH q h"), ":1");
    waiters.iter_mut().for_each(|(waiter, expected)| receives(waiter, expected));
    assert_eq!(scene.run("RPUSH other x; LRANGE other 0 -1"), "x");
    assert_eq!(scene.run("LRANGE done 0 -1"), "f d");
}

#[test]
fn whatever_leaves_a_list_at_the_key_serves_its_waiter() {
    let mut scene = Scene::new();
    for requests in [
        "RPUSH from v; RENAME from q",
        "RPUSH from v; RENAMENX from q",
        "RPUSH from v; COPY from q",
        "RPUSH from v; LMOVE from q LEFT LEFT",
        "SELECT 1; RPUSH q v; MOVE q 0",
        "SELECT 1; RPUSH from v; COPY from q DB 0",
        "SELECT 1; RPUSH q v; SWAPDB 0 1",
        "SELECT 1; RPUSH q elsewhere; SELECT 0; RPUSH q v",
        "FLUSHALL; RPUSH q v",
        "SET q string; DEL q; SADD q member; DEL q; RPUSH q v",
        "MULTI; RPUSH q undone; DEL q; EXEC; RPUSH q v",
        "MULTI; RPUSH q undone; SET q string; EXEC; DEL q; RPUSH q v",
        "MULTI; RPUSH q undone; FLUSHALL; EXEC; RPUSH q v",
        "MULTI; RPUSH q taken; RPUSH q v; LPOP q; EXEC",
        "MULTI; RPUSH q taken; PING; RPUSH q v; BLPOP q 0; EXEC",
        "MULTI; SELECT 1; RPUSH q v; SWAPDB 1 0; EXEC",
    ] {
        for (request, expected) in [("BLPOP q 0", "q v"), ("BRPOPLPUSH q done 0", "v")] {
            let mut waiter = scene.block(request);
            assert_eq!(scene.run(&format!("{requests}; SELECT 0; EXISTS q")), ":0", "{requests}");
            receives(&mut waiter, expected);
            scene.client.ok("FLUSHALL");
        }
    }
}

#[test]
fn a_waiter_takes_from_the_first_of_its_keys_that_a_transaction_fills() {
    let mut scene = Scene::new();
    let [mut first, mut second] = ["BLPOP a b 0", "BLPOP b 0"].map(|request| scene.block(request));
    scene.run("MULTI; RPUSH b 1; RPUSH a 2; EXEC");
    receives(&mut first, "a 2");
    receives(&mut second, "b 1");
}

#[test]
fn an_element_goes_down_a_chain_of_moves_and_round_a_cycle_at_once() {
    let mut scene = Scene::new();
    let mut movers = ["c a", "b c", "a b", "a a", "a d"]
        .map(|keys| scene.block(&format!("BLMOVE {keys} LEFT RIGHT 0")));
    let mut watcher = scene.server.connect();
    watcher.pipeline(["WATCH c", "MULTI"]);
    assert_eq!(scene.run("RPUSH a v; KEYS *"), "d");
    movers.iter_mut().for_each(|mover| receives(mover, "v"));
    assert!(watcher.call("EXEC").is_nil());
}

#[test]
fn a_move_to_the_wrong_type_fails_and_leaves_the_element_for_the_next() {
    let mut scene = Scene::new();
    let [mut mover, mut next] = ["BRPOPLPUSH q to 0", "BLPOP q 0"].map(|it| scene.block(it));
    scene.run("SET to string; RPUSH q v");
    receives(&mut mover, "-WRONGTYPE Operation against a key holding the wrong kind of value");
    receives(&mut next, "q v");
}

#[test]
fn a_wait_times_out_no_sooner_than_it_should_and_at_once_in_a_transaction() {
    let mut scene = Scene::new();
    for (request, in_transaction) in [
        ("BLPOP q 0.02", "*-1"),
        ("BLMPOP 0.02 1 q LEFT", "*-1"),
        ("BLMOVE q to LEFT LEFT 0.02", "$-1"),
    ] {
        for (protocol, nil, in_transaction) in [(2, "*-1", in_transaction), (3, "_", "_")] {
            scene.run(&format!("HELLO {protocol}"));
            let start = Instant::now();
            assert_eq!(scene.run(request), nil);
            assert!(start.elapsed() >= Duration::from_millis(20), "{request}");
            assert_eq!(scene.run(&format!("MULTI; {request}; EXEC")), in_transaction);
        }
    }
    assert_eq!(scene.run("BLPOP q 0.00001; RPUSH q v; LLEN q"), ":1");
}

#[test]
fn requests_behind_a_blocked_one_wait_their_turn() {
    let mut scene = Scene::new();
    let mut waiter = scene.server.connect();
    waiter.write("PING\r\nBLPOP q 0\r\nINCR n\r\nBLPOP q 0\r\nINCR n\r\n");
    receives(&mut waiter, "+PONG");
    scene.await_blocked(1);
    waiter.send("ECHO last");
    assert_eq!(scene.run("EXISTS n"), ":0");
    scene.run("RPUSH q a b");
    ["q a", ":1", "q b", ":2", "last"].iter().for_each(|it| receives(&mut waiter, it));
}

#[test]
fn a_client_is_unblocked_or_killed_by_its_id() {
    let mut scene = Scene::new();
    for (request, expected) in [
        ("UNBLOCK #", Some("*-1")),
        ("UNBLOCK # ERROR", Some("-UNBLOCKED client unblocked via CLIENT UNBLOCK")),
        ("KILL ID #", None),
    ] {
        let mut waiter = scene.server.connect();
        let request = format!("CLIENT {request}").replace('#', waiter.call("CLIENT ID").text());
        waiter.send("BLPOP q 0");
        scene.await_blocked(1);
        assert!(scene.run("CLIENT LIST").contains("flags=b"));
        let replies = scene.client.pipeline([&request, "RPUSH q v", "LPOP q"]);
        assert_eq!([replies[0].wire(), replies[2].wire()], [":1\r\n", "$1\r\nv\r\n"], "{request}");
        match expected {
            Some(expected) => {
                receives(&mut waiter, expected);
                assert_eq!(scene.run(&request), ":0");
            }
            None => assert_eq!(waiter.read_until_closed(), ""),
        }
        scene.await_blocked(0);
    }
}

#[test]
fn a_blocked_client_is_not_idle() {
    let mut scene = Scene::new();
    let mut waiter = scene.block("BLPOP q 0");
    scene.client.ok("CONFIG SET timeout 1");
    scene.client.read_until_closed();
    scene.server.connect().call("RPUSH q v");
    receives(&mut waiter, "q v");
    waiter.ping();
}

#[test]
fn busy_workers_lose_no_job_and_share_none() {
    const JOBS: i64 = 3000;
    let server = Server::start();
    // Short timeouts make waits end just as they are served.
    let work = |request: &str| {
        let (mut client, mut jobs) = (server.connect(), Vec::new());
        loop {
            match words(&client.round_trip(request)).rsplit(' ').next().unwrap() {
                "*-1" => {}
                "stop" => return jobs,
                job => jobs.push(job.parse::<i64>().unwrap()),
            }
        }
    };
    thread::scope(|scope| {
        let movers = ["BRPOPLPUSH in out 0", "BLMOVE in out RIGHT LEFT 0.001"].repeat(2);
        let takers = ["BRPOP out 0", "BRPOP none out 0.001", "BLMPOP 0 1 out RIGHT", "BRPOP out 0"];
        let stages = [&movers[..], &takers]
            .map(|stage| Vec::from_iter(stage.iter().map(|&it| scope.spawn(move || work(it)))));
        let mut producer = server.connect();
        (0..JOBS).for_each(|job| _ = producer.call(&format!("LPUSH in {job}")));
        producer.call("LPUSH in stop stop stop stop");
        for stage in stages {
            let mut jobs = Vec::from_iter(stage.into_iter().flat_map(|it| it.join().unwrap()));
            jobs.sort_unstable();
            assert!(jobs.into_iter().eq(0..JOBS));
        }
        assert_eq!(producer.integer("DBSIZE"), 0);
    });
}

/// Redis may serve a client whose hanging up it has yet to notice.
mod beyond_redis {
    use super::*;

    #[test]
    fn a_client_that_has_gone_takes_nothing() {
        let mut scene = Scene::new();
        for request in ["BLPOP q 0", "BRPOPLPUSH q done 0"].repeat(10) {
            let mut waiter = scene.block(request);
            waiter.write(encode(["PING"]));
            drop(waiter);
            assert_eq!(scene.run("RPUSH q v; LPOP q"), "v");
            scene.await_blocked(0);
        }
    }
}
