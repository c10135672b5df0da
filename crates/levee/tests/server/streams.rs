//! What the comparison cannot reach in streams: the clock, blocked readers and odd names.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::harness::{Client, Server, wait_until};

const ENTRY: &str = "*1\r\n*2\r\n$3\r\n5-0\r\n*2\r\n$1\r\nf\r\n$1\r\nv\r\n";
const GROUP_READ: &str = "XREADGROUP GROUP g alice BLOCK 0 STREAMS s >";

fn only_entry_of(key: &str) -> String {
    format!("*2\r\n$1\r\n{key}\r\n{ENTRY}")
}

/// A new client that has sent `request`, and is waiting for its reply.
fn blocked(server: &Server, protocol: u8, request: &str) -> Client {
    let (mut client, mut observer) = (server.connect(), server.connect());
    client.call(&format!("HELLO {protocol}"));
    let query = format!("CLIENT LIST ID {}", client.integer("CLIENT ID"));
    client.send(request);
    wait_until("the client to block", || observer.call(&query).text().contains("flags=b"));
    client
}

#[test]
fn an_id_comes_from_the_clock_unless_the_stream_is_ahead_of_it() {
    let server = Server::start();
    let mut client = server.connect();
    let now_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis();
    let id = client.call("XADD s * f v");
    let (ms, sequence) = id.text().split_once('-').unwrap();
    assert!(ms.parse::<u128>().unwrap().abs_diff(now_ms) < 60_000 && sequence == "0");
    client.check(&[
        ("XSETID s 9000000000000-18446744073709551614", "+OK\r\n"),
        ("XADD s * f v", "$34\r\n9000000000000-18446744073709551615\r\n"),
        ("XADD s * f v", "$15\r\n9000000000001-0\r\n"),
    ]);
}

#[test]
fn a_rough_trim_removes_whole_nodes_and_no_more_than_a_hundred() {
    let server = Server::start();
    let mut client = server.connect();
    client.for_each(0..10_550, |_| "XADD s * f v".into());
    client.check(&[
        ("XTRIM s MAXLEN ~ 1", ":10000\r\n"),
        ("XTRIM s MAXLEN ~ 1 LIMIT 199", ":100\r\n"),
        ("XTRIM s MAXLEN ~ 51", ":300\r\n"),
        ("XTRIM s MAXLEN 0", ":150\r\n"),
        ("TYPE s", "+stream\r\n"),
    ]);
}

#[test]
fn every_blocked_reader_is_answered_in_its_own_protocol() {
    let server = Server::start();
    let mut old = blocked(&server, 2, "XREAD BLOCK 0 STREAMS other s $ $");
    let mut new = blocked(&server, 3, "XREAD BLOCK 0 STREAMS s 0");
    let mut ahead = blocked(&server, 2, "XREAD BLOCK 0 STREAMS s 4");
    let mut client = server.connect();
    client.pipeline(["SET s text", "DEL s", "XADD s 5 f v"]);
    assert_eq!(old.read().wire(), format!("*1\r\n{}", only_entry_of("s")));
    assert_eq!(new.read().wire(), format!("%1\r\n$1\r\ns\r\n{ENTRY}"));
    assert_eq!(ahead.read().wire(), format!("*1\r\n{}", only_entry_of("s")));
    assert_eq!(client.round_trip("XREAD BLOCK 1 STREAMS s $"), "*-1\r\n");
}

#[test]
fn a_reader_sees_all_that_a_transaction_added_and_nothing_that_it_took_back() {
    let server = Server::start();
    let mut reader = blocked(&server, 2, "XREAD BLOCK 0 STREAMS s t $ $");
    let mut client = server.connect();
    client.pipeline(["MULTI", "XADD s 4 f v", "XDEL s 4", "EXEC"]);
    client.pipeline(["MULTI", "XADD t 5 f v", "XADD s 5 f v", "EXEC"]);
    assert_eq!(reader.read().wire(), format!("*2\r\n{}{}", only_entry_of("s"), only_entry_of("t")));
}

#[test]
fn an_entry_goes_to_the_consumer_that_has_waited_longest() {
    let server = Server::start();
    let mut client = server.connect();
    client.ok("XGROUP CREATE s g $ MKSTREAM");
    let mut alice = blocked(&server, 2, GROUP_READ);
    let mut bob = blocked(&server, 2, "XREADGROUP GROUP g bob BLOCK 0 STREAMS s >");
    client.pipeline(["XADD s 5 f v", "XADD s 6 f v"]);
    assert_eq!(alice.read().wire(), format!("*1\r\n{}", only_entry_of("s")));
    assert!(bob.read().wire().contains("6-0"));
    assert_eq!(client.call("XPENDING s g").items()[0].integer(), 2);
}

#[test]
fn a_consumer_is_woken_with_an_error_when_its_group_goes() {
    let no_group =
        "-NOGROUP No such key 's' or consumer group 'g' in XREADGROUP with GROUP option\r\n";
    let wrong_type = "-WRONGTYPE Operation against a key holding the wrong kind of value\r\n";
    let server = Server::start();
    let mut client = server.connect();
    for (change, expected) in [
        ("XGROUP DESTROY s g", no_group),
        ("DEL s", no_group),
        ("RENAME s t", no_group),
        ("PEXPIRE s 1", no_group),
        ("FLUSHALL", no_group),
        ("SWAPDB 0 1", no_group),
        ("SET s text", wrong_type),
    ] {
        client.ok("XGROUP CREATE s g $ MKSTREAM");
        let mut consumer = blocked(&server, 2, GROUP_READ);
        client.call(change);
        assert_eq!(consumer.read().wire(), expected, "{change}");
    }
}

#[test]
fn a_group_or_a_consumer_may_be_called_streams() {
    let server = Server::start();
    let mut client = server.connect();
    client.pipeline(["XADD s 5 f v", "XGROUP CREATE s STREAMS 0"]);
    let read = "XREADGROUP GROUP STREAMS streams STREAMS s >";
    assert_eq!(client.round_trip(&format!("COMMAND GETKEYS {read}")), "*1\r\n$1\r\ns\r\n");
    assert_eq!(client.round_trip(read), format!("*1\r\n{}", only_entry_of("s")));
    let history = "XREADGROUP COUNT 1 NOACK GROUP STREAMS streams STREAMS s 0";
    assert_eq!(client.round_trip(history), format!("*1\r\n{}", only_entry_of("s")));
}

mod beyond_redis {
    use super::*;

    #[test]
    fn a_consumer_that_has_gone_is_given_nothing() {
        let server = Server::start();
        let mut client = server.connect();
        client.ok("XGROUP CREATE s g $ MKSTREAM");
        drop(blocked(&server, 2, GROUP_READ));
        client.call("XADD s 5 f v");
        assert_eq!(client.round_trip(GROUP_READ), format!("*1\r\n{}", only_entry_of("s")));
    }

    #[test]
    fn a_reader_that_is_woken_with_too_much_is_closed() {
        let server = Server::with("--maxmemory-clients 8mb");
        let request = format!("XREAD BLOCK 0 STREAMS{}{}", " s".repeat(1000), " $".repeat(1000));
        let (mut reader, mut client) = (blocked(&server, 2, &request), server.connect());
        client.call_binary(&[b"XADD", b"s", b"5", b"f", &vec![b'v'; 1 << 20]]);
        assert_eq!(reader.read_until_closed(), "");
        client.ping();
    }

    #[test]
    fn counts_at_the_end_of_their_range_harm_nothing() {
        let server = Server::start();
        let mut client = server.connect();
        let replies = client.pipeline([
            "XADD s 1 f v",
            "XGROUP CREATE s g 1 ENTRIESREAD 9223372036854775807",
            "XSETID s 1 ENTRIESADDED 9223372036854775807",
            "XADD s 2 f v",
            "XREADGROUP GROUP g alice STREAMS s >",
            "XCLAIM s g bob 0 2 RETRYCOUNT 9223372036854775807 IDLE -9223372036854775808",
            "XREADGROUP GROUP g bob STREAMS s 0",
            "XAUTOCLAIM s g alice 0 0 COUNT 576460752303423487",
            "XINFO STREAM s FULL",
        ]);
        assert!(!replies.iter().any(|reply| reply.is_error()), "{replies:?}");
    }
}
