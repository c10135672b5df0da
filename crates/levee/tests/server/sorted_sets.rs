//! What the comparison cannot judge of sorted sets: waiting, chance and size.

use std::collections::BTreeSet;

use crate::harness::{Client, Reply, Server, wait_until};

/// Enough for a tree with two levels of branches.
const MANY: usize = 5000;

/// Gives `m{n}` the score `n`, in a scattered order.
fn fill(client: &mut Client, key: &str, len: usize) {
    client.for_each(0..len, |step| format!("ZADD {key} {0} m{0}", step * 7919 % len));
}

fn texts(reply: &Reply) -> Vec<&str> {
    reply.items().iter().map(Reply::text).collect()
}

#[test]
fn ranges_of_a_large_set_span_its_leaves() {
    let server = Server::start();
    let mut client = server.connect();
    fill(&mut client, "z", MANY);
    for (request, expected) in [
        ("ZRANGE z 0 -1", Vec::from_iter(0..MANY)),
        ("ZRANGE z (99 4000 BYSCORE LIMIT 900 300", (1000..1300).collect()),
        ("ZRANGE z (4000 -inf BYSCORE REV LIMIT 1000 300", (2700..3000).rev().collect()),
    ] {
        let names = expected.iter().map(|number| format!("m{number}"));
        assert!(names.eq(texts(&client.call(request))), "{request}");
    }
    client.check(&[
        ("ZCOUNT z (10 4000", ":3990\r\n"),
        ("ZRANGESTORE copy z 1000 2999", ":2000\r\n"),
        ("ZREMRANGEBYSCORE z 100 (4900", ":4800\r\n"),
        ("ZRANK z m4900", ":100\r\n"),
        ("ZINTERCARD 2 z copy", ":0\r\n"),
        ("ZUNIONSTORE z 2 z copy", ":2200\r\n"),
        ("ZREVRANK z m2999", ":100\r\n"),
        ("ZREMRANGEBYRANK z 0 -1", ":2200\r\n"),
        ("EXISTS z", ":0\r\n"),
    ]);
}

#[test]
fn a_scan_of_a_large_set_gives_every_member_in_pages() {
    let server = Server::start();
    let mut client = server.connect();
    fill(&mut client, "z", MANY);
    let (mut cursor, mut seen) = (String::from("0"), BTreeSet::new());
    loop {
        let page = client.call(&format!("ZSCAN z {cursor}"));
        let items = texts(&page.items()[1]);
        assert!(items.len() < 200);
        for [member, score] in items.as_chunks().0 {
            assert_eq!(&member[1..], *score);
            seen.insert(member.to_string());
        }
        cursor = page.items()[0].text().to_owned();
        if cursor == "0" {
            break;
        }
    }
    assert_eq!(seen.len(), MANY);
}

#[test]
fn random_members_repeat_only_when_asked_to_and_leave_none_out() {
    let server = Server::start();
    let mut client = server.connect();
    for (key, len) in [("packed", 50), ("large", 300)] {
        fill(&mut client, key, len);
        for (count, distinct) in [(3, 3), (40, 40), (1000, len), (-10_000, len)] {
            let reply = client.call(&format!("ZRANDMEMBER {key} {count}"));
            assert_eq!(reply.items().len(), if count < 0 { 10_000 } else { distinct });
            assert_eq!(BTreeSet::from_iter(texts(&reply)).len(), distinct);
        }
    }
}

#[test]
fn waiting_pops_are_served_in_order_of_arrival() {
    let server = Server::start();
    let [mut writer, mut first, mut second, mut third, ..] = server.connect_several();
    let waiters = [
        (&mut first, "BZPOPMAX other z 0"),
        (&mut second, "BZPOPMIN z 0"),
        (&mut third, "BZMPOP 0 1 z MIN COUNT 2"),
    ];
    for (blocked, (client, request)) in (1..).zip(waiters) {
        client.send(request);
        wait_until("it is blocked", || writer.stat("blocked_clients") == blocked);
    }
    writer.check(&[
        ("SET z text", "+OK\r\n"),
        ("ZADD source 1 a 2.5 b", ":2\r\n"),
        ("ZUNIONSTORE z 1 source", ":2\r\n"),
        ("EXISTS z", ":0\r\n"),
        ("ZINCRBY z 7 c", "$1\r\n7\r\n"),
        ("BZPOPMIN z 0.01", "*-1\r\n"),
    ]);
    assert_eq!(texts(&first.read()), ["z", "b", "2.5"]);
    assert_eq!(texts(&second.read()), ["z", "a", "1"]);
    assert_eq!(texts(&third.read().items()[1].items()[0]), ["c", "7"]);
}

mod beyond_redis {
    use super::*;

    #[test]
    fn a_huge_draw_is_refused_or_closes_only_its_own_connection() {
        let server = Server::with("--maxmemory-clients 1mb");
        let (mut greedy, mut other) = (server.connect(), server.connect());
        other.integer("ZADD z 1 a");
        greedy.check(&[("ZRANDMEMBER z -16777217 WITHSCORES", "-ERR value is out of range\r\n")]);
        greedy.send("ZRANDMEMBER z -16777216 WITHSCORES");
        assert_eq!(greedy.read_until_closed(), "");
        assert_eq!(other.integer("ZCARD z"), 1);
    }
}
