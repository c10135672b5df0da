//! `requirepass`, `AUTH` and `HELLO`.

use crate::harness::{Client, KB, Server, encode};

const NOAUTH: &str = "-NOAUTH Authentication required.\r\n";
const WRONGPASS: &str = "-WRONGPASS invalid username-password pair or user is disabled.\r\n";

fn guarded_server() -> Server {
    Server::with("--requirepass secret")
}

#[test]
fn commands_wait_for_the_right_password() {
    guarded_server().connect().check(&[
        ("SET k v", NOAUTH),
        ("PING", NOAUTH),
        ("AUTH wrong", WRONGPASS),
        ("AUTH secre", WRONGPASS),
        ("AUTH nobody secret", WRONGPASS),
        ("HELLO 3 AUTH default wrong", WRONGPASS),
        ("GET k", NOAUTH),
        ("AUTH secret", "+OK\r\n"),
        ("GET k", "$-1\r\n"),
        ("AUTH wrong", WRONGPASS),
        ("PING", "+PONG\r\n"),
        ("RESET", "+RESET\r\n"),
        ("PING", NOAUTH),
        ("AUTH default secret", "+OK\r\n"),
    ]);
}

#[test]
fn hello_without_the_password_changes_nothing() {
    let server = guarded_server();
    let mut client = server.connect();
    let refusal = client.round_trip("HELLO 3");
    assert!(refusal.starts_with("-NOAUTH HELLO must be called with the client"), "{refusal}");
    client.check(&[("AUTH secret", "+OK\r\n"), ("GET k", "$-1\r\n")]);
}

#[test]
fn requests_are_kept_small_until_the_client_is_known() {
    let server = guarded_server();
    for (frame, error) in [("*11\r\n", "multibulk length"), ("*1\r\n$16385\r\n", "bulk length")] {
        let mut client = server.connect();
        client.write(frame);
        let expected = format!("-ERR Protocol error: unauthenticated {error}\r\n");
        assert_eq!(client.read_until_closed(), expected);
    }
}

#[test]
fn logging_in_lifts_the_limits_for_the_rest_of_its_pipeline() {
    let server = guarded_server();
    let large = format!("SET k {}", "v".repeat(20 * KB));
    for login in ["AUTH secret", "HELLO 3 AUTH default secret"] {
        let replies = server.connect().pipeline([login, "EXISTS 1 2 3 4 5 6 7 8 9 10 11", &large]);
        assert_eq!([replies[1].wire(), replies[2].wire()], [":0\r\n", "+OK\r\n"], "{login}");
    }
}

#[test]
fn reset_restores_the_limits_for_the_rest_of_its_pipeline() {
    let server = guarded_server();
    let mut client = server.connect();
    client.ok("AUTH secret");
    client.write([encode(["RESET"]), encode(["EXISTS"; 11])].concat());
    let expected = "+RESET\r\n-ERR Protocol error: unauthenticated multibulk length\r\n";
    assert_eq!(client.read_until_closed(), expected);
}

#[test]
fn hello_changes_the_protocol_for_the_rest_of_its_pipeline() {
    let server = Server::start();
    let replies = server.connect().pipeline(["GET k", "HELLO 3", "GET k", "HELLO 2", "GET k"]);
    assert_eq!([0, 2, 4].map(|at| replies[at].wire()), ["$-1\r\n", "_\r\n", "$-1\r\n"]);
    assert_eq!([1, 3].map(|at| replies[at].kind()), *b"%*");
}

#[test]
fn a_new_password_binds_only_new_connections() {
    let server = Server::start();
    let mut earlier = server.connect_several();
    earlier[0].ok("CONFIG SET requirepass secret");
    earlier.iter_mut().for_each(Client::ping);
    server.connect().check(&[("PING", NOAUTH), ("AUTH secret", "+OK\r\n")]);

    earlier[0].ok("CONFIG SET requirepass ''");
    server.connect().ping();
}

mod beyond_redis {
    use super::*;

    /// Redis 7.4 drops this reply, and so leaves the client one reply short.
    #[test]
    fn a_failed_login_is_answered_in_the_middle_of_a_pipeline() {
        let replies = guarded_server().connect().pipeline(["PING", "AUTH wrong", "PING"]);
        assert_eq!(Vec::from_iter(replies.iter().map(|r| r.wire())), [NOAUTH, WRONGPASS, NOAUTH]);
    }
}
