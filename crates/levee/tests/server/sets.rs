//! What the comparison cannot judge of sets: chance, order and size.

use std::collections::BTreeSet;

use crate::harness::{Client, Reply, Server};

/// A prefix and a number of members for each of the three forms.
const FORMS: [(&str, usize, &str); 3] =
    [("", 100, "intset"), ("m", 100, "listpack"), ("m", 6000, "hashtable")];

fn fill(
    client: &mut Client,
    key: &str,
    prefix: &str,
    numbers: impl Iterator<Item = usize>,
) -> BTreeSet<String> {
    let members = Vec::from_iter(numbers.map(|n| format!("{prefix}{n}")));
    client.call(&format!("DEL {key}"));
    client.call(&format!("SADD {key} {}", members.join(" ")));
    members.into_iter().collect()
}

fn texts(reply: &Reply) -> BTreeSet<String> {
    reply.items().iter().map(|item| item.text().to_owned()).collect()
}

#[test]
fn popping_gives_each_member_once_and_then_deletes_the_key() {
    let server = Server::start();
    let mut client = server.connect();
    for (prefix, len, encoding) in FORMS {
        let mut left = fill(&mut client, "s", prefix, 0..len);
        assert_eq!(client.call("OBJECT ENCODING s").text(), encoding);
        assert!(left.remove(client.call("SPOP s").text()));
        for count in [1, 7, len / 2, len / 3, len] {
            let popped = client.call(&format!("SPOP s {count}"));
            assert_eq!(popped.items().len(), count.min(left.len()));
            assert!(popped.items().iter().all(|member| left.remove(member.text())));
            assert_eq!(texts(&client.call("SMEMBERS s")), left);
        }
        assert_eq!(client.integer("EXISTS s"), 0);
    }
}

#[test]
fn random_members_repeat_only_for_a_negative_count() {
    let server = Server::start();
    let mut client = server.connect();
    for (prefix, len, _) in FORMS {
        let all = fill(&mut client, "s", prefix, 0..len);
        for count in [1, 5, len / 2, len - 1, len + 1] {
            let drawn = texts(&client.call(&format!("SRANDMEMBER s {count}")));
            assert!(drawn.len() == count.min(len) && drawn.is_subset(&all));
        }
        let drawn = client.call(&format!("SRANDMEMBER s -{}", len * 3));
        assert_eq!(drawn.items().len(), len * 3);
        assert!(texts(&drawn).is_subset(&all) && texts(&drawn).len() > len / 2);
    }
}

#[test]
fn a_scan_misses_no_member_that_stays() {
    let server = Server::start();
    let mut client = server.connect();
    let staying = fill(&mut client, "s", "stays", 0..1000);
    let (mut seen, mut cursor) = (BTreeSet::new(), "0".to_owned());
    for step in 0.. {
        let page = client.call(&format!("SSCAN s {cursor} MATCH stays*"));
        seen.extend(texts(&page.items()[1]));
        cursor = page.items()[0].text().to_owned();
        match step {
            _ if cursor == "0" => break,
            3 => client.for_each(0..5000, |n| format!("SADD s {n}")),
            20 => client.for_each(0..5000, |n| format!("SREM s {n}")),
            _ => {}
        }
    }
    assert_eq!(seen, staying);
}

#[test]
fn large_sets_combine_even_into_one_of_themselves() {
    let server = Server::start();
    let mut client = server.connect();
    let evens = fill(&mut client, "evens", "", (0..12_000).step_by(2));
    let triples = fill(&mut client, "triples", "", (0..15_000).step_by(3));
    for (command, expected) in
        [("SINTER", &evens & &triples), ("SUNION", &evens | &triples), ("SDIFF", &evens - &triples)]
    {
        client.call("COPY evens copy REPLACE");
        assert_eq!(texts(&client.call(&format!("{command} copy triples"))), expected);
        client.call(&format!("{command}STORE copy copy triples"));
        assert_eq!(texts(&client.call("SMEMBERS copy")), expected);
    }
    client.check(&[
        ("SINTERCARD 2 evens triples", ":2000\r\n"),
        ("SINTERCARD 2 evens triples LIMIT 33", ":33\r\n"),
        ("SCARD evens", ":6000\r\n"),
    ]);
}

#[test]
fn small_sets_keep_the_order_that_redis_gives() {
    let ascending = "*3\r\n$2\r\n-1\r\n$1\r\n2\r\n$10\r\n5000000000\r\n";
    Server::start().connect().check(&[
        ("SADD numbers 2 5000000000 -1", ":3\r\n"),
        ("SMEMBERS numbers", ascending),
        ("SADD one 2", ":1\r\n"),
        ("SUNION one numbers", ascending),
        ("SADD words b 2 a", ":3\r\n"),
        ("SMEMBERS words", "*3\r\n$1\r\nb\r\n$1\r\n2\r\n$1\r\na\r\n"),
        ("SADD others 2 c", ":2\r\n"),
        ("SINTERSTORE both words others", ":1\r\n"),
        ("OBJECT ENCODING both", "$6\r\nintset\r\n"),
    ]);
}

mod beyond_redis {
    use super::*;

    #[test]
    fn a_huge_draw_is_refused_or_closes_only_its_own_connection() {
        let server = Server::with("--maxmemory-clients 1mb");
        let (mut greedy, mut other) = (server.connect(), server.connect());
        other.integer("SADD s a");
        greedy.check(&[("SRANDMEMBER s -16777217", "-ERR value is out of range\r\n")]);
        greedy.send("SRANDMEMBER s -16777216");
        assert_eq!(greedy.read_until_closed(), "");
        assert_eq!(other.integer("SCARD s"), 1);
    }
}
