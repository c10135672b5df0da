//! Large values, long pipelines and clients that do not read.

use std::io::Write;
use std::time::Duration;

use super::scene::{Pair, Proxy, TAGGED, stream};
use crate::harness::{KB, MB, Server, encode, noise, wait_until};

#[test]
fn a_large_value_passes_whole() {
    let (pair, value) = (Pair::start(""), noise(20 * MB));
    let mut client = pair.proxy.connect();
    assert!(client.call_binary(&[b"MSET", b"{a}", &value, b"{b}", b"small"]).is_status("OK"));
    let reply = client.call("MGET {b} {a}");
    assert!(reply.items()[0].text() == "small" && reply.items()[1].bytes() == value);
}

#[test]
fn a_client_may_write_a_long_pipeline_and_hang_up_before_it_reads() {
    let (pair, value) = (Pair::start(""), "v".repeat(KB));
    let mut client = pair.proxy.connect();
    let keys = ["{a}", "{b}"].map(|tag| tag.repeat(150));
    client.ok(&format!("MSET {} {value} {} {value}", keys[0], keys[1]));
    client.write(keys.map(|key| encode(["GET", &key])).concat().repeat(15_000));
    client.finish_writing();
    assert!(client.read_until_closed() == format!("${KB}\r\n{value}\r\n").repeat(30_000));
}

#[test]
fn a_client_that_reads_slowly_is_slowed_and_not_buffered_for() {
    let (pair, value) = (Pair::start(""), noise(100 * KB));
    let (mut slow, mut other) = (pair.proxy.connect(), pair.proxy.connect());
    slow.call_binary(&[b"SET", b"{a}", &value]);
    slow.write(encode(["GET", "{a}"]).repeat(20_000));
    for _ in 0..300 {
        assert!(slow.read().bytes() == value && other.call("GET {a}").bytes() == value);
    }
    assert!(pair.proxy.stat("s0/requests") < 2000);
    assert!(pair.proxy.program.process().peak_resident_bytes() < 200 * MB);
}

#[test]
fn requests_for_a_hung_server_are_left_unread() {
    let pair = Pair::start("");
    let _frozen = pair.redis.process().freeze();
    let (mut flood, request) = (stream(pair.proxy.port), encode([b"SET", b"{a}", &noise(MB)[..]]));
    flood.set_write_timeout(Some(Duration::from_millis(300))).unwrap();
    let written = (0..200).take_while(|_| flood.write_all(&request).is_ok()).count();
    assert!(written < 64, "{written} MB were taken");
    pair.proxy.connect().ok("SET {b} 1");
}

#[test]
fn past_the_limit_on_all_buffers_a_growing_client_is_closed() {
    let server = Server::start();
    let proxy = Proxy::with_flags(TAGGED, &[server.port], "--buffer-limit 2");
    let (mut greedy, mut modest) = (proxy.connect(), proxy.connect());
    greedy.write_unwelcome(encode([b"SET", b"big", &noise(8 * MB)[..]]));
    assert_eq!(greedy.read_until_closed(), "");
    wait_until("it is logged", || proxy.program.output().contains("closing a client"));
    assert!(modest.call_binary(&[b"SET", b"fits", &noise(MB)]).is_status("OK"));
}
