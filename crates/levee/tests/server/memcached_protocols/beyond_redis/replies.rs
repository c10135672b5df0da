//! Exact replies. memcached is asked too, which shows that the expectations are right.

use super::wire::{Memcached, Packet, Wire, levee};
use crate::harness::{KB, MB, wait_until};

fn on_both(test: impl Fn(u16)) {
    let (memcached, (_levee, port)) = (Memcached::start(), levee(""));
    for (name, port) in [("memcached", memcached.port), ("levee", port)] {
        println!("asking {name}");
        test(port);
    }
}

#[track_caller]
fn check_on(port: u16, rows: &[(&str, &str)]) {
    let mut wire = Wire::to(port);
    for (request, expected) in rows {
        assert_eq!(wire.text(request), *expected, "{request:.200}");
    }
}

fn check(rows: &[(&str, &str)]) {
    on_both(|port| check_on(port, rows));
}

#[test]
fn noreply_sends_nothing_whatever_the_outcome() {
    check(&[
        ("set k 0 0 1 noreply\r\n1\r\nadd k 0 0 1 noreply\r\n2\r\n", ""),
        ("replace none 0 0 1 noreply\r\n3\r\ncas k 0 0 1 0 noreply\r\n4\r\n", ""),
        ("append k 0 0 1 noreply\r\n0\r\nprepend k 0 0 1 noreply\r\n2\r\n", ""),
        ("incr k 7 noreply\r\ndecr k 2 noreply\r\nincr k x noreply\r\n", ""),
        ("touch k 100 noreply\r\ndelete none noreply\r\nverbosity 0 noreply\r\n", ""),
        ("get k\r\n", "VALUE k 0 3\r\n215\r\nEND\r\n"),
        ("flush_all noreply\r\nget k\r\n", "END\r\n"),
    ]);
}

#[test]
fn a_second_set_replaces_the_flags_and_an_append_keeps_them() {
    check(&[
        ("set k 7 0 1\r\na\r\nset k 0 0 1\r\nb\r\n", "STORED\r\nSTORED\r\n"),
        ("get k\r\n", "VALUE k 0 1\r\nb\r\nEND\r\n"),
        ("set k 4294967295 0 1\r\nc\r\nappend k 1 0 1\r\nd\r\n", "STORED\r\nSTORED\r\n"),
        ("get k\r\n", "VALUE k 4294967295 2\r\ncd\r\nEND\r\n"),
    ]);
}

#[test]
fn gets_and_gats_give_the_number_that_cas_takes_once() {
    on_both(|port| {
        let stored = Wire::to(port).text("ms k 1 c F5\r\na\r\n");
        let cas = stored.strip_prefix("HD c").unwrap().trim_end();
        let item = format!("VALUE k 5 1 {cas}\r\na\r\nEND\r\n");
        check_on(
            port,
            &[
                ("gets k none\r\n", &item),
                ("gats 100 k none\r\n", &item),
                (&format!("cas none 6 0 1 {cas}\r\nb\r\n"), "NOT_FOUND\r\n"),
                (&format!("cas k 6 0 1 {cas}\r\nb\r\n"), "STORED\r\n"),
                (&format!("cas k 7 0 1 {cas}\r\nc\r\n"), "EXISTS\r\n"),
                ("gat 0 k\r\n", "VALUE k 6 1\r\nb\r\nEND\r\n"),
            ],
        );
    });
}

#[test]
fn a_first_request_may_be_of_many_kilobytes() {
    let (value, keys) = ("v".repeat(300 * KB), format!(" {}", "n".repeat(200)).repeat(200));
    on_both(|port| {
        check_on(port, &[(&format!("set k 0 0 {}\r\n{value}\r\n", value.len()), "STORED\r\n")]);
        let item = format!("VALUE k 0 {}\r\n{value}\r\nEND\r\n", value.len());
        check_on(port, &[(&format!("get{keys} k\r\n"), &item)]);
        let (replies, _) = Wire::to(port).binary(&Packet::new(1, &[0; 8], "b", &value).encode());
        assert_eq!(replies[0].status, 0);
        check_on(port, &[("mg b s\r\n", &format!("HD s{}\r\n", value.len()))]);
    });
}

#[test]
fn touch_and_counters_have_their_exact_forms() {
    check(&[
        ("touch k 10\r\nincr k 1\r\n", "NOT_FOUND\r\nNOT_FOUND\r\n"),
        ("set k 0 0 2\r\n10\r\ntouch k 100\r\n", "STORED\r\nTOUCHED\r\n"),
        ("decr k 1\r\nget k\r\n", "9\r\nVALUE k 0 2\r\n9 \r\nEND\r\n"),
        ("decr k 10\r\n", "0\r\n"),
        ("incr k 18446744073709551615\r\nincr k 3\r\n", "18446744073709551615\r\n2\r\n"),
        ("touch k -1\r\nget k\r\n", "TOUCHED\r\nEND\r\n"),
    ]);
}

#[test]
fn a_version_is_three_numbers_and_a_lifetime_is_whole_seconds() {
    let (_levee, port) = levee("");
    check_on(
        port,
        &[
            ("version\r\n", "VERSION 1.6.18\r\n"),
            ("mg k N100 t\r\nmg k T2592000 t\r\n", "HD t100 W\r\nHD t2592000 Z\r\n"),
            ("touch k 2592001\r\nmg k\r\n", "TOUCHED\r\nEN\r\n"),
        ],
    );
}

#[test]
fn a_counter_takes_its_new_lifetime_even_as_it_grows_longer() {
    let (_levee, port) = levee("");
    check_on(port, &[("ma k N0 J9 v\r\nma k T1000 t v\r\n", "VA 1\r\n9\r\nVA 2 t1000\r\n10\r\n")]);
    assert_ne!(Wire::to(port).text("mg k t\r\n"), "HD t-1\r\n");
}

#[test]
fn the_body_of_an_unknown_binary_command_is_passed_over() {
    let (_levee, port) = levee("");
    let (replies, is_open) = Wire::to(port).binary(&Packet::new(0x50, &[0; 4], "k", "v").encode());
    assert_eq!(replies, [Packet { status: 0x81, ..Packet::new(0x50, &[], "", "Unknown command") }]);
    assert!(is_open);
}

#[test]
fn a_value_that_is_too_large_is_passed_over_and_removes_the_old_one() {
    let store = |verb, len| format!("{verb} k 0 0 {len}\r\n{}\r\n", "v".repeat(len));
    let (largest, refusal) = (MB - 59 - "k".len(), "SERVER_ERROR object too large for cache\r\n");
    check(&[
        (&store("set", largest), "STORED\r\n"),
        (&store("append", 1), "NOT_STORED\r\n"),
        (&store("replace", largest + 1), refusal),
        ("mg k s\r\n", &format!("HD s{largest}\r\n")),
        (&store("set", largest + 1), refusal),
        ("mg k s\r\n", "EN\r\n"),
    ]);
}

#[test]
fn a_delayed_flush_answers_at_once_and_acts_later() {
    on_both(|port| {
        let mut wire = Wire::to(port);
        assert_eq!(wire.text("ms k 1 q\r\na\r\nflush_all 1000\r\nmg k\r\n"), "OK\r\nHD\r\n");
        assert_eq!(wire.text("flush_all 2\r\n"), "OK\r\n");
        wait_until("the item is gone", || wire.text("mg k u\r\n") == "EN\r\n");
    });
}

#[test]
fn hiding_flushall_refuses_a_flush_as_memcached_does_when_told_to() {
    let (_levee, port) = levee("--rename-command flushall ''");
    check_on(port, &[("ms k 1 q\r\na\r\nflush_all\r\n", "CLIENT_ERROR flush_all not allowed\r\n")]);
    assert_eq!(Wire::to(port).binary(&Packet::new(0x08, &[], "", "").encode()).0[0].status, 0x20);
    assert!(Wire::to(port).text("stats settings\r\n").contains("STAT flush_enabled no\r\n"));
    check_on(port, &[("mg k\r\n", "HD\r\n")]);
}

#[test]
fn quit_and_http_close_the_connection_before_what_follows() {
    on_both(|port| {
        for first in ["quit", "POST / HTTP/1.1"] {
            let mut wire = Wire::to(port);
            wire.write(format!("{first}\r\nset k 0 0 1\r\na\r\n"));
            assert!(wire.is_closed(), "{first}");
        }
        check_on(port, &[("get k\r\n", "END\r\n")]);
    });
}
