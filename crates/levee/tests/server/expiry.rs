//! Keys that expire while a test watches. The comparison covers deadlines that lie far ahead.

use std::thread;
use std::time::{Duration, SystemTime};

use crate::harness::{Server, wait_until};

#[test]
fn no_command_sees_a_key_past_its_deadline() {
    let server = Server::start();
    let mut client = server.connect();
    for (request, expected) in [
        ("GET k", "$-1\r\n"),
        ("MGET k", "*1\r\n$-1\r\n"),
        ("EXISTS k", ":0\r\n"),
        ("TYPE k", "+none\r\n"),
        ("TTL k", ":-2\r\n"),
        ("PERSIST k", ":0\r\n"),
        ("EXPIRE k 100", ":0\r\n"),
        ("DEL k", ":0\r\n"),
        ("KEYS *", "*0\r\n"),
        ("SCAN 0 COUNT 100000", "*2\r\n$1\r\n0\r\n*0\r\n"),
        ("RANDOMKEY", "$-1\r\n"),
        ("RENAME k other", "-ERR no such key\r\n"),
        ("COPY k other", ":0\r\n"),
        ("MOVE k 1", ":0\r\n"),
        ("SET k v XX", "$-1\r\n"),
        ("SETNX k v", ":1\r\n"),
        ("APPEND k v", ":1\r\n"),
        ("INCR k", ":1\r\n"),
    ] {
        client.ok("SET k 41 PX 1");
        // Asking whether the deadline has passed would be the very access under test.
        thread::sleep(Duration::from_millis(10));
        client.check(&[(request, expected)]);
    }
    client.check(&[("TTL k", ":-1\r\n")]);
}

#[test]
fn a_key_lives_until_its_deadline() {
    let unix_millis = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis();
    let server = Server::start();
    let mut client = server.connect();
    let deadline = unix_millis() + 300;
    client.ok(&format!("SET k v PXAT {deadline}"));
    wait_until("the key expires", || client.integer("EXISTS k") == 0);
    assert!(unix_millis() >= deadline);
}

#[test]
fn keys_expire_in_every_database_without_being_touched() {
    let server = Server::start();
    let mut client = server.connect();
    for db in [0, 7] {
        client.ok(&format!("SELECT {db}"));
        client.for_each(0..3000, |n| format!("SET brief:{n} v PX {}", 1 + n % 200));
        client.ok("SET lasting v EX 1000");
        client.ok("SET permanent v");
    }

    wait_until("the brief keys have expired", || client.stat("expired_keys") >= 6000);
    assert_eq!(client.stat("expired_keys"), 6000);
    let keyspace = client.info("keyspace");
    for db in ["db0", "db7"] {
        assert!(keyspace[db].starts_with("keys=2,expires=1,"), "{keyspace:?}");
    }
}

#[test]
fn a_deadline_that_was_lifted_or_moved_does_not_fire() {
    let server = Server::start();
    let mut client = server.connect();
    // One transaction, so that the first deadlines cannot pass before they are changed.
    client.ok("MULTI");
    for key in ["persisted", "extended", "overwritten", "renamed"] {
        client.call(&format!("SET {key} v PX 100"));
    }
    client.pipeline([
        "PERSIST persisted",
        "EXPIRE extended 1000",
        "SET overwritten v",
        "RENAME renamed doomed",
        "SET renamed v",
        "EXEC",
    ]);

    wait_until("the renamed key has expired", || client.stat("expired_keys") > 0);
    client.check(&[
        ("EXISTS persisted extended overwritten renamed", ":4\r\n"),
        ("EXISTS doomed", ":0\r\n"),
    ]);
}

#[test]
fn ttl_rounds_to_the_nearest_second() {
    let server = Server::start();
    let mut client = server.connect();
    for (millis, seconds) in [(10_400, 10), (10_900, 11)] {
        // The clock stands still during a transaction.
        let replies = client.pipeline(["MULTI", &format!("SET k v PX {millis}"), "TTL k", "EXEC"]);
        assert_eq!(replies[3].items()[1].integer(), seconds);
    }
}

#[test]
fn an_expired_key_that_is_swapped_in_does_not_disturb_a_watch() {
    let server = Server::start();
    let mut client = server.connect();
    // Several times, since the sweep may remove the key before the swap can move it.
    for _ in 0..10 {
        client.pipeline(["SELECT 1", "SET k v PX 1", "SELECT 0", "WATCH k"]);
        thread::sleep(Duration::from_millis(2));
        assert_eq!(client.pipeline(["SWAPDB 0 1", "MULTI", "EXEC"])[2].wire(), "*0\r\n");
    }
}

#[test]
fn a_watched_key_that_expires_aborts_the_transaction() {
    let server = Server::start();
    let (mut client, mut other) = (server.connect(), server.connect());
    // Long enough for `WATCH` to find the key alive; if not, there is nothing to test yet.
    wait_until("a live key is watched", || {
        client.pipeline(["UNWATCH", "SET k v PX 100", "WATCH k", "EXISTS k"])[3].integer() == 1
    });
    wait_until("the key expires", || other.integer("DBSIZE") == 0);
    client.check(&[("MULTI", "+OK\r\n"), ("EXEC", "*-1\r\n")]);
}

#[test]
fn a_slow_command_does_not_stop_the_clock_for_the_rest_of_its_pipeline() {
    let server = Server::start();
    let mut client = server.connect();
    client.ok(&format!("SET {} v", "a".repeat(6000)));
    let slow = format!("KEYS *{}b", "a".repeat(3000));
    let replies = client.pipeline(["SET before v PX 100000", &slow, "PTTL before"]);
    assert!(replies[2].integer() < 100_000, "{replies:?}");
}
