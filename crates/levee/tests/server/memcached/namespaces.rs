//! Namespaces, leases and eviction, as memcached's clients meet them.

use super::{guest, levee};
use crate::harness::{KB, Launch, MB, TextClient, wait_until};

fn seconds_left(client: &mut TextClient, key: &str) -> i64 {
    client.call(&format!("mg {key} t")).strip_prefix("HD t").unwrap().parse().unwrap()
}

#[test]
fn a_namespace_gives_its_lifetime_and_is_purged() {
    let server = levee("namespace n prefix n: ttl 1h").start();
    let mut client = server.connect_memcached();
    client.check(&[("set n:k 0 0 1|v", "STORED"), ("set k 0 0 1|v", "STORED")]);
    assert!((3000..=4000).contains(&seconds_left(&mut client, "n:k")));
    assert_eq!(seconds_left(&mut client, "k"), -1);
    server.connect().ok("CACHE.PURGE NAMESPACE n");
    client.check(&[("get n:k k", "VALUE k 0 1|v|END")]);
    guest(&server).call("CACHE.TAG k t");
    client.check(&[("get k", "VALUE k 0 1|v|END")]);
    guest(&server).ok("CACHE.PURGE TAG t");
    client.check(&[("get k", "END")]);
}

#[test]
fn items_are_evicted_where_redis_keys_are_not() {
    let server = levee("maxmemory 16mb\nmaxmemory-policy noeviction").start();
    let (mut client, mut keys) = (server.connect_memcached(), server.connect());
    keys.ok("SET kept v");
    let value = "x".repeat(10 * KB);
    for n in 0..4000 {
        client.check(&[(&format!("set k{n} 0 0 {}|{value}", value.len()), "STORED")]);
    }
    assert!(client.stats()["evictions"].parse::<u32>().unwrap() > 2000);
    assert!(keys.stat("used_memory") <= 17 * MB);
    assert_eq!(keys.integer("EXISTS kept"), 1);
}

#[test]
fn in_a_cache_of_a_few_large_items_the_newest_is_not_the_first_to_go() {
    let server = levee("maxmemory 48mb").start();
    let (mut client, value) = (server.connect_memcached(), "x".repeat(500 * KB));
    for n in 0..400 {
        client.check(&[(&format!("set k{n} 0 0 {}|{value}", value.len()), "STORED")]);
        client.check(&[(&format!("mg k{n}"), "HD")]);
    }
    assert!(client.stats()["evictions"].parse::<u32>().unwrap() > 250);
}

#[test]
fn the_namespace_of_all_items_takes_options() {
    let server = levee("namespace memcached ttl 1h jitter 0%").start();
    let mut client = server.connect_memcached();
    client.check(&[("set k 0 0 1|v", "STORED")]);
    assert!((3500..=3600).contains(&seconds_left(&mut client, "k")));
    let mut keys = server.connect();
    keys.check(&[("SET k v", "+OK\r\n"), ("TTL k", ":-1\r\n")]);
    assert!(keys.call("CACHE.NAMESPACE DEL memcached").is_error());
    let refusal = Launch::levee().config("namespace memcached ttl 1h").refusal();
    assert!(refusal.contains("memcached-port"), "{refusal}");
}

#[test]
fn a_rewritten_file_starts_with_and_without_the_port() {
    let mut server = levee("").start();
    server.connect().ok("CONFIG REWRITE");
    server.restart();
    server.connect_memcached().check(&[("set k 0 0 1|v", "STORED")]);
    server.restart_with("--memcached-port 0");
    assert!(server.connect().call("CACHE.NAMESPACE LIST").items().is_empty());
}

#[test]
fn under_cache_aside_one_reader_misses_and_the_others_wait() {
    let server = levee("namespace n prefix n: cache-aside yes lease 1h wait 1h").start();
    let mut loader = server.connect_memcached();
    loader.check(&[("get n:k", "END")]);
    let mut readers = ["get n:k", "mg n:k v f"].map(|request| {
        let mut reader = server.connect_memcached();
        reader.send(request);
        reader
    });
    let mut operator = server.connect();
    wait_until("they wait", || operator.stat("blocked_clients") == 2);
    loader.check(&[("set n:k 9 0 1|v", "STORED")]);
    assert_eq!(readers.each_mut().map(TextClient::read), ["VALUE n:k 9 1|v|END", "VA 1 f9|v"]);
}

#[test]
fn under_cache_aside_a_set_that_a_delete_has_overtaken_is_dropped() {
    let server = levee("namespace n prefix n: cache-aside yes lease 1h").start();
    let (mut loader, mut writer) = (server.connect_memcached(), server.connect_memcached());
    loader.check(&[("get n:k", "END")]);
    writer.check(&[("delete n:k", "NOT_FOUND")]);
    loader.check(&[("set n:k 0 0 3|old", "STORED"), ("get n:k", "END")]);
    loader.check(&[("set n:k 0 0 3|new", "STORED"), ("get n:k", "VALUE n:k 0 3|new|END")]);
}

#[test]
fn a_win_passes_on_when_the_winner_is_gone_or_too_slow() {
    let server = levee("namespace memcached lease 1h\nnamespace n prefix n: lease 50ms").start();
    let (mut winner, mut other) = (server.connect_memcached(), server.connect_memcached());
    winner.check(&[("mg k N1000", "HD W"), ("mg n:k N1000", "HD W")]);
    wait_until("the lease runs out", || other.call("mg n:k N1000") == "HD W");
    other.check(&[("mg k N1000", "HD Z")]);
    drop(winner);
    wait_until("the lease is given up", || other.call("mg k N1000") == "HD W");
    other.check(&[("ms k 1|v", "HD"), ("mg k v N1000", "VA 1|v")]);
}
