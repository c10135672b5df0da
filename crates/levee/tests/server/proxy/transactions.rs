//! `MULTI` and `WATCH`, over links that other clients use too.

use std::thread;

use super::scene::{ON_LEVEE, ON_REDIS, Pair};
use crate::harness::{Reply, wait_until};

const OK: &str = "+OK\r\n";
const QUEUED: &str = "+QUEUED\r\n";

#[test]
fn an_open_transaction_takes_in_no_other_clients_commands() {
    let pair = Pair::start("");
    let mut client = pair.proxy.connect();
    client.check(&[
        ("MULTI", OK),
        ("INCR {a}1", QUEUED),
        ("PING", QUEUED),
        ("MGET {a}1 {a}2", QUEUED),
    ]);
    (0..6).for_each(|_| _ = pair.proxy.connect().integer("INCR {a}1"));
    client.check(&[
        ("MULTI", "-ERR MULTI calls can not be nested\r\n"),
        ("EXEC", "*3\r\n:7\r\n+PONG\r\n*2\r\n$1\r\n7\r\n$-1\r\n"),
        ("MULTI", OK),
        ("EXEC", "*0\r\n"),
        ("MULTI", OK),
        ("DEL {a}1", QUEUED),
        ("DISCARD", OK),
        ("EXISTS {a}1", ":1\r\n"),
    ]);
}

#[test]
fn a_transaction_with_a_refused_command_runs_nothing() {
    let pair = Pair::start("");
    let mut client = pair.proxy.connect();
    for (request, answer, verdict) in [
        ("SET {b} 1", "-CROSSSLOT", "because of previous errors"),
        ("DEL {a} {b}", "-CROSSSLOT", "because of previous errors"),
        ("KEYS *", "-ERR unknown", "because of previous errors"),
        ("SELECT 1", "-ERR 'select' cannot be proxied", "because of previous errors"),
        ("SET {a}", QUEUED, "because of: ERR wrong number of arguments"),
    ] {
        let replies = client.pipeline(["MULTI", "SET {a} 1", request, "EXEC", "EXISTS {a} {b}"]);
        let [_, _, refusal, exec, count] = &Vec::from_iter(replies.iter().map(Reply::wire))[..]
        else {
            panic!()
        };
        assert!(refusal.starts_with(answer), "{refusal}");
        assert!(exec.starts_with("-EXECABORT") && exec.contains(verdict), "{exec}");
        assert_eq!(count, ":0\r\n");
    }
}

#[test]
fn watched_increments_are_never_lost() {
    let pair = Pair::start("");
    let add_30 = |key: &str| {
        let (mut client, mut added) = (pair.proxy.connect(), 0);
        while added < 30 {
            let value = client.pipeline([format!("WATCH {key}"), format!("GET {key}")]).remove(1);
            let set = format!("SET {key} {}", value.text().parse::<u32>().unwrap() + 1);
            added += u32::from(!client.pipeline(["MULTI", &set, "EXEC"])[2].is_nil());
        }
    };
    let mut client = pair.proxy.connect();
    client.ok("MSET {a} 0 {b} 0");
    thread::scope(|scope| {
        [ON_REDIS, ON_LEVEE].repeat(4).into_iter().for_each(|key| _ = scope.spawn(|| add_30(key)));
    });
    client.check(&[("MGET {a} {b}", "*2\r\n$3\r\n120\r\n$3\r\n120\r\n")]);
}

#[test]
fn a_watch_ends_when_it_should_and_not_before() {
    let pair = Pair::start("");
    let (mut client, mut direct) = (pair.proxy.connect(), pair.redis.connect());
    for (ending, runs) in [("PING", false), ("UNWATCH", true), ("RESET", true)] {
        client.pipeline(["SET {a} 0", "WATCH {a}", ending]);
        direct.ok("SET {a} changed");
        // The link is used again, and must have forgotten the first key.
        let replies = client.pipeline(["WATCH {a}2", "MULTI", "SET {a} 1", "EXEC", "GET {a}"]);
        assert_eq!(replies[4].text() == "1", runs, "{ending}");
    }
    let replies = client.pipeline(["WATCH {a}", "WATCH {b}", "MULTI", "SET {b} 1", "EXEC"]);
    assert!([1, 4].iter().all(|&at| replies[at].wire().starts_with("-CROSSSLOT")));

    client.ok("WATCH {a}");
    direct.integer("CLIENT KILL TYPE normal");
    wait_until("the links have closed", || pair.proxy.stat("s0/server_connections") == 0);
    client.check(&[("MULTI", OK), ("SET {a} unguarded", QUEUED), ("EXEC", "*-1\r\n")]);
    client.check(&[("GET {a}", "$1\r\n1\r\n")]);
}
