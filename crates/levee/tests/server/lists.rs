//! What the comparison cannot reach: lists that are long, and the names of their encodings.

use crate::harness::{Client, MB, Server, noise, wait_until};

/// Pushes the numbers below `len`, each padded to `width`.
fn fill(client: &mut Client, key: &str, len: usize, width: usize) {
    client.for_each(0..len / 100, |batch| {
        let numbers = (batch * 100..).take(100).map(|n| format!(" {n:0width$}"));
        format!("RPUSH {key}{}", String::from_iter(numbers))
    });
}

#[test]
fn the_encoding_changes_at_the_limit_and_back_at_half_of_it() {
    let server = Server::start();
    let mut client = server.connect();
    for (setting, width, limit, back_at) in
        [(4, 1, 4, 2), (-1, 500, 8, 4), (-2, 500, 16, 8), (100, 500, 16, 16)]
    {
        client.ok(&format!("CONFIG SET list-max-listpack-size {setting}"));
        let (key, element) = (format!("list{setting}"), "x".repeat(width));
        let mut encoding_after = |request: String| {
            client.call(&request);
            client.call(&format!("OBJECT ENCODING {key}")).text().to_owned()
        };
        for len in 1..=limit + 1 {
            let expected = if len > limit { "quicklist" } else { "listpack" };
            assert_eq!(encoding_after(format!("RPUSH {key} {element}")), expected, "{key} {len}");
        }
        for len in (1..=limit).rev() {
            let expected = if len > back_at { "quicklist" } else { "listpack" };
            assert_eq!(encoding_after(format!("RPOP {key}")), expected, "{key} {len}");
        }
    }
}

#[test]
fn a_long_list_is_reached_anywhere_and_its_copy_is_its_own() {
    let server = Server::start();
    let mut client = server.connect();
    fill(&mut client, "l", 100_000, 1);
    client.check(&[
        ("COPY l copy", ":1\r\n"),
        ("LSET l 50000 'a longer element'", "+OK\r\n"),
        ("LINSERT l AFTER 70000 new", ":100001\r\n"),
        ("LREM l -1 30000", ":1\r\n"),
        ("LPOS l new RANK -1", ":70000\r\n"),
        ("LTRIM l 20000 -20001", "+OK\r\n"),
        ("LRANGE l 29998 29999", "*2\r\n$5\r\n49999\r\n$16\r\na longer element\r\n"),
        ("RPOP l 2", "*2\r\n$5\r\n79999\r\n$5\r\n79998\r\n"),
        ("LINDEX copy -50000", "$5\r\n50000\r\n"),
        ("LLEN copy", ":100000\r\n"),
    ]);
}

#[test]
fn a_huge_element_is_stored_moved_and_found() {
    let server = Server::start();
    let (mut client, huge) = (server.connect(), noise(3 * MB));
    client.call_binary(&[b"RPUSH", b"l", b"small", &huge]);
    assert!(client.call("LMOVE l m RIGHT LEFT").bytes() == huge);
    assert_eq!(client.call_binary(&[b"LPOS", b"m", &huge]).integer(), 0);
    assert!(client.call("LPOP m").bytes() == huge);
}

#[test]
fn rotating_a_list_of_one_keeps_its_expiry() {
    Server::start().connect().check(&[
        ("RPUSH l a", ":1\r\n"),
        ("EXPIREAT l 9000000000", ":1\r\n"),
        ("RPOPLPUSH l l", "$1\r\na\r\n"),
        ("EXPIRETIME l", ":9000000000\r\n"),
    ]);
}

mod beyond_redis {
    use super::*;

    #[test]
    fn a_long_list_is_freed_in_the_background_however_it_goes() {
        let server = Server::start();
        let mut client = server.connect();
        for request in ["DEL l", "SET l v", "LTRIM l 1 0", "PEXPIREAT l 1", "PEXPIRE l 1"] {
            client.call("DEL l");
            fill(&mut client, "l", 12_000, 1000);
            let full = client.stat("used_memory");
            let replies = client.pipeline(["MULTI", request, "INFO memory", "EXEC"]);
            let is_pending = !replies[3].items()[1].text().contains("lazyfree_pending_objects:0");
            assert!(is_pending || request == "PEXPIRE l 1", "{request}");
            wait_until("the list is freed", || {
                client.stat("used_memory") < full - 10 * MB
                    && client.stat("lazyfree_pending_objects") == 0
            });
        }
    }
}
