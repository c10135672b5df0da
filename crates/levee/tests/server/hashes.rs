//! Hashes that are large, or whose fields expire while a test watches.

use std::collections::BTreeSet;
use std::thread;
use std::time::Duration;

use crate::harness::{Client, Server, wait_until};

/// One that keeps small hashes packed, and one that never packs any.
fn both_forms() -> [Server; 2] {
    ["", "--hash-max-listpack-entries 0"].map(Server::with)
}

/// What `INFO` says of a database, without touching any key.
fn keyspace_has(client: &mut Client, db: usize, part: &str) -> bool {
    let info = client.call("INFO keyspace");
    let line = info.text().lines().find_map(|line| line.strip_prefix(&format!("db{db}:")));
    line.unwrap_or("keys=0").split(',').any(|it| it == part)
}

#[test]
fn no_command_sees_a_field_past_its_deadline() {
    for server in both_forms() {
        let mut client = server.connect();
        for (request, expected) in [
            ("HGET h brief", "$-1\r\n"),
            ("HMGET h brief", "*1\r\n$-1\r\n"),
            ("HEXISTS h brief", ":0\r\n"),
            ("HSTRLEN h brief", ":0\r\n"),
            ("HKEYS h", "*1\r\n$4\r\nkept\r\n"),
            ("HGETALL h", "*2\r\n$4\r\nkept\r\n$1\r\nv\r\n"),
            ("HSCAN h 0 NOVALUES", "*2\r\n$1\r\n0\r\n*1\r\n$4\r\nkept\r\n"),
            ("HRANDFIELD h 5", "*1\r\n$4\r\nkept\r\n"),
            ("HTTL h FIELDS 1 brief", "*1\r\n:-2\r\n"),
            ("HPERSIST h FIELDS 1 brief", "*1\r\n:-2\r\n"),
            ("HSETNX h brief v", ":1\r\n"),
            ("HINCRBY h brief 1", ":1\r\n"),
        ] {
            client.pipeline(["DEL h", "HSET h brief 41 kept v", "HPEXPIRE h 1 FIELDS 1 brief"]);
            // Asking whether the deadline has passed would be the very access under test.
            thread::sleep(Duration::from_millis(10));
            client.check(&[(request, expected)]);
        }
        client.check(&[("HTTL h FIELDS 1 brief", "*1\r\n:-1\r\n")]);
    }
}

#[test]
fn fields_expire_without_being_touched_and_the_last_takes_its_key() {
    let server = Server::start();
    let mut client = server.connect();
    for (key, len) in [("small", 5), ("large", 3000), ("small-whole", 5), ("large-whole", 3000)] {
        client.for_each(0..len, |n| format!("HSET {key} {n} v"));
        if !key.ends_with("whole") {
            client.integer(&format!("HSET {key} kept v"));
        }
        client.for_each(0..len, |n| format!("HPEXPIRE {key} {} FIELDS 1 {n}", 50 + n % 200));
    }
    wait_until("the fields expire", || client.stat("expired_subkeys") == 6010);
    assert!(keyspace_has(&mut client, 0, "keys=2") && keyspace_has(&mut client, 0, "subexpiry=0"));
    client.check(&[("HLEN small", ":1\r\n"), ("HLEN large", ":1\r\n")]);
    assert_eq!(client.stat("expired_keys"), 0);
}

#[test]
fn fields_still_expire_after_their_hash_is_renamed_copied_or_moved() {
    for server in both_forms() {
        let mut client = server.connect();
        let replies = client.pipeline([
            "MULTI",
            "HSET a brief v kept v",
            "HPEXPIRE a 100 FIELDS 1 brief",
            "COPY a spared",
            "HPERSIST spared FIELDS 1 brief",
            "COPY a copied",
            "COPY a moved",
            "MOVE moved 1",
            "SET renamed overwritten",
            "RENAME a renamed",
            "EXPIRE renamed 1000",
            "EXEC",
        ]);
        assert!(!replies[11].items().iter().any(|reply| reply.is_error()));
        wait_until("the fields expire", || client.stat("expired_subkeys") == 3);
        client.check(&[
            ("HLEN spared", ":2\r\n"),
            ("HLEN copied", ":1\r\n"),
            ("HLEN renamed", ":1\r\n"),
            ("SELECT 1", "+OK\r\n"),
            ("HLEN moved", ":1\r\n"),
        ]);
    }
}

#[test]
fn info_counts_the_hashes_that_have_expiries() {
    for server in both_forms() {
        let mut client = server.connect();
        client.pipeline(["HSET a f v g v", "SET other v"]);
        for (request, count) in [
            ("HEXPIRE a 1000 FIELDS 2 f g", 1),
            ("COPY a b", 2),
            ("COPY a c", 3),
            ("COPY a d", 4),
            ("COPY a e", 5),
            ("RENAME e d", 4),
            ("MOVE d 1", 3),
            ("SET c v", 2),
            ("HDEL b f g", 1),
            ("HEXPIRE a 0 FIELDS 1 f", 1),
            ("DEL a", 0),
        ] {
            client.call(request);
            assert!(keyspace_has(&mut client, 0, &format!("subexpiry={count}")), "{request}");
        }
        assert!(keyspace_has(&mut client, 1, "subexpiry=1"));
        assert_eq!(client.stat("expired_subkeys"), 1);
    }
}

#[test]
fn a_field_that_expires_spoils_a_watch() {
    let server = Server::start();
    let mut client = server.connect();
    client.pipeline(["HSET h f v kept v", "HPEXPIRE h 500 FIELDS 1 f", "WATCH h"]);
    wait_until("the field expires", || client.stat("expired_subkeys") == 1);
    client.check(&[("MULTI", "+OK\r\n"), ("EXEC", "*-1\r\n")]);
}

#[test]
fn a_scan_of_a_growing_hash_misses_no_field() {
    let server = Server::start();
    let mut client = server.connect();
    client.for_each(0..1000, |n| format!("HSET h old:{n} v"));
    let (mut cursor, mut seen) = (String::from("0"), BTreeSet::new());
    for call in 0.. {
        let page = client.call(&format!("HSCAN h {cursor} MATCH old:* NOVALUES"));
        seen.extend(page.items()[1].items().iter().map(|field| field.text().to_owned()));
        cursor = page.items()[0].text().to_owned();
        if cursor == "0" {
            break;
        } else if call < 10 {
            client.for_each(0..200, |n| format!("HSET h new:{call}:{n} v"));
        }
    }
    assert_eq!(seen.len(), 1000);
}

#[test]
fn many_fields_of_a_large_hash_are_read_in_order() {
    let server = Server::start();
    let mut client = server.connect();
    client.for_each(0..5000, |n| format!("HSET h {n} v{n}"));
    let fields = Vec::from_iter((4970..5010).map(|n| n.to_string()));
    let singly = client.pipeline(fields.iter().map(|field| format!("HGET h {field}")));
    assert_eq!(client.call(&format!("HMGET h {}", fields.join(" "))).items(), singly);
}

#[test]
fn random_fields_come_with_their_own_values_and_reach_every_field() {
    for server in both_forms() {
        let mut client = server.connect();
        client.for_each(0..100, |n| format!("HSET h {n} {n}"));
        for (count, distinct) in [(3, 3), (60, 60), (-5000, 100_usize)] {
            let reply = client.call(&format!("HRANDFIELD h {count} WITHVALUES"));
            assert_eq!(reply.items().len(), 2 * i32::unsigned_abs(count) as usize);
            assert!(reply.items().chunks(2).all(|pair| pair[0] == pair[1]));
            assert_eq!(BTreeSet::from_iter(reply.items()).len(), distinct);
        }
    }
}

mod beyond_redis {
    use super::*;

    #[test]
    fn a_huge_draw_is_refused_or_closes_only_its_own_connection() {
        let server = Server::with("--maxmemory-clients 1mb");
        let (mut greedy, mut other) = (server.connect(), server.connect());
        other.integer("HSET h f v");
        greedy.check(&[("HRANDFIELD h -16777217 WITHVALUES", "-ERR value is out of range\r\n")]);
        greedy.send("HRANDFIELD h -16777216 WITHVALUES");
        assert_eq!(greedy.read_until_closed(), "");
        assert_eq!(other.integer("HLEN h"), 1);
    }
}
