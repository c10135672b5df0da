//! `MONITOR`.

use std::thread;

use crate::harness::{Client, Server};

fn monitor(server: &Server) -> Client {
    let mut monitor = server.connect();
    monitor.ok("MONITOR");
    monitor
}

/// The next line, without its time.
fn next_line(monitor: &mut Client) -> String {
    let line = monitor.read();
    let (time, rest) = line.text().split_once(' ').unwrap();
    assert!(time.parse::<f64>().unwrap() > 1e9, "{time}");
    rest.to_owned()
}

#[test]
fn commands_are_shown_as_they_run() {
    let server = Server::start();
    let (mut monitor, mut client) = (monitor(&server), server.connect());
    client.call_binary(&[b"set", b"a b", b"\"\\\r\n\t\x07\x08'\0\xff"]);
    client.pipeline(["SELECT 2", "CONFIG GET port", "NOSUCH", "GET", "MULTI", "INCR n", "EXEC"]);
    for (db, command) in [
        (0, r#""set" "a b" "\"\\\r\n\t\a\b'\x00\xff""#),
        (2, r#""SELECT" "2""#),
        (2, r#""MULTI""#),
        (2, r#""INCR" "n""#),
        (2, r#""EXEC""#),
    ] {
        assert_eq!(next_line(&mut monitor), format!("[{db} {}] {command}", client.address()));
    }
}

#[test]
fn passwords_are_not_shown() {
    let server = Server::start();
    let (mut monitor, mut client) = (monitor(&server), server.connect());
    client.pipeline(["AUTH hunter2", "AUTH default hunter2", "HELLO 2 AUTH default hunter2"]);
    for command in [
        r#""AUTH" "(redacted)""#,
        r#""AUTH" "(redacted)" "(redacted)""#,
        r#""HELLO" "2" "AUTH" "(redacted)" "(redacted)""#,
    ] {
        assert_eq!(next_line(&mut monitor), format!("[0 {}] {command}", client.address()));
    }
}

#[test]
fn a_monitor_cannot_use_keys_until_it_is_reset() {
    let server = Server::start();
    monitor(&server).check(&[
        ("GET k", "-ERR Replica can't interact with the keyspace\r\n"),
        ("RESET", "+RESET\r\n"),
        ("GET k", "$-1\r\n"),
        ("MULTI", "+OK\r\n"),
        ("MONITOR", "+QUEUED\r\n"),
        ("EXEC", "*1\r\n-ERR MONITOR isn't allowed for DENY BLOCKING client\r\n"),
    ]);
}

#[test]
fn concurrent_writes_are_shown_in_the_order_that_they_took_effect() {
    const WRITES: usize = 500;
    let server = Server::start();
    let (clients, mut monitor) = (server.connect_several(), monitor(&server));
    let count = clients.len() * WRITES;
    thread::scope(|scope| {
        for (number, mut client) in clients.into_iter().enumerate() {
            scope.spawn(move || client.for_each(0..WRITES, |_| format!("APPEND k {number}")));
        }
    });
    let digit = |line: String| line.chars().nth_back(1).unwrap();
    let shown: String = (0..count).map(|_| digit(next_line(&mut monitor))).collect();
    assert_eq!(server.connect().call("GET k").text(), shown);
}
