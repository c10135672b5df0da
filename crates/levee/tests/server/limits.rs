//! No client can take more than its share of memory or of connections.

use crate::harness::{Client, KB, Launch, MB, Server, encode, noise, wait_until};

/// The start of a `SET` whose value is declared and not yet sent.
fn declare_value(len: usize) -> String {
    format!("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n${len}\r\n")
}

#[test]
fn proto_max_bulk_len_bounds_arguments_and_strings() {
    const TOO_LONG: &str = "-ERR string exceeds maximum allowed size (proto-max-bulk-len)\r\n";
    let server = Server::with("--proto-max-bulk-len 1mb");
    let mut client = server.connect();
    assert!(client.call_binary(&[b"SET", b"k", &noise(MB)]).is_status("OK"));
    client.check(&[
        ("APPEND k x", TOO_LONG),
        ("SETRANGE k 1048576 x", TOO_LONG),
        ("SETRANGE k 1048575 x", ":1048576\r\n"),
    ]);
    client.write(declare_value(MB + 1));
    assert_eq!(client.read_until_closed(), "-ERR Protocol error: invalid bulk length\r\n");
}

#[test]
fn a_client_is_closed_when_its_unfinished_request_passes_a_limit() {
    for (flags, counter) in [
        ("--client-query-buffer-limit 1mb", "client_query_buffer_limit_disconnections"),
        ("--maxmemory-clients 2mb", "evicted_clients"),
    ] {
        let server = Server::with(flags);
        let (mut greedy, mut modest) = (server.connect(), server.connect());
        modest.ok("SET kept v");

        greedy.write(declare_value(8 * MB));
        greedy.write_unwelcome(noise(4 * MB));
        greedy.read_until_closed();
        assert_eq!(modest.stat(counter), 1, "{flags}");
        modest.check(&[("KEYS *", "*1\r\n$4\r\nkept\r\n")]);
    }
}

#[test]
fn a_client_is_closed_when_its_unread_replies_pass_a_limit() {
    for (setting, counter) in [
        (
            "client-output-buffer-limit 'normal 1mb 0 0'",
            "client_output_buffer_limit_disconnections",
        ),
        ("maxmemory-clients 2mb", "evicted_clients"),
    ] {
        let server = Server::start();
        let (mut greedy, mut modest) = (server.connect(), server.connect());
        modest.call_binary(&[b"SET", b"k", &noise(4 * KB)]);
        modest.ok(&format!("CONFIG SET {setting}"));

        greedy.send(&format!("MGET{}", " k".repeat(8000)));
        wait_until("the client is closed", || modest.stat(counter) == 1);
        assert!(greedy.try_read().is_err(), "{setting}");
        assert_eq!(modest.integer("STRLEN k"), 4096);
    }
}

#[test]
fn maxclients_turns_newcomers_away_until_someone_leaves() {
    let server = Server::start();
    let [mut first, others @ ..] = server.connect_several();
    first.ok(&format!("CONFIG SET maxclients {}", 1 + others.len()));

    assert_eq!(server.connect().read_until_closed(), "-ERR max number of clients reached\r\n");
    assert_eq!(first.stat("rejected_connections"), 1);

    drop(others);
    wait_until("the others have left", || first.stat("connected_clients") == 1);
    server.connect().ping();
}

#[test]
fn timeout_closes_idle_clients_and_spares_busy_ones() {
    let server = Server::start();
    let mut busy = server.connect();
    let mut idle = server.connect_several();
    busy.ok("CONFIG SET timeout 2");
    wait_until("only the busy client is left", || busy.stat("connected_clients") == 1);
    for client in &mut idle {
        assert_eq!(client.read_until_closed(), "");
    }
}

const OPEN_FILES: u64 = 100;

fn assert_outlasts_a_crowd(server: &Server) {
    let mut regular = server.connect();
    regular.ping();

    let crowd: Vec<Client> = (0..OPEN_FILES + 30).map(|_| server.connect()).collect();
    assert!(!server.process().is_spinning());
    regular.ping();

    drop(crowd);
    wait_until("a newcomer is served", || {
        let mut newcomer = server.connect();
        newcomer.write_unwelcome("PING\r\n");
        newcomer.try_read().is_ok_and(|reply| reply.is_status("PONG"))
    });
}

#[test]
fn more_clients_than_ulimit_allows_do_no_harm() {
    assert_outlasts_a_crowd(&Launch::levee().open_files(OPEN_FILES).start());
}

#[test]
fn an_idle_server_rests() {
    let server = Server::start();
    let mut clients = server.connect_several();
    clients[0].ok("SET k v EX 1000");
    clients[1].write(declare_value(10));
    assert!(!server.process().is_spinning());
}

mod beyond_redis {
    use std::io::Write;
    use std::time::Duration;

    use super::*;

    /// A limit lowered after start-up cannot have been allowed for, so `accept` itself fails.
    #[test]
    fn running_out_of_file_descriptors_does_no_harm() {
        let server = Server::start();
        server.process().limit_open_files(OPEN_FILES);
        assert_outlasts_a_crowd(&server);
    }

    #[test]
    fn a_declared_length_reserves_no_memory() {
        let server = Server::start();
        let mut clients = server.connect_several();
        let before = server.process().reserved_bytes();

        let declarations = [declare_value(500 * MB), "*10000000\r\n$4\r\nMGET\r\n".into()];
        for (client, declaration) in clients.iter_mut().zip(declarations.iter().cycle()) {
            // The reply shows that the write which carried the declaration has been read.
            client.write(format!("PING\r\n{declaration}"));
            assert!(client.read().is_status("PONG"));
        }
        server.connect_several();
        let reserved = server.process().reserved_bytes().saturating_sub(before);
        assert!(reserved < 64 * MB, "{reserved} bytes were reserved");
    }

    #[test]
    fn a_client_that_never_reads_is_slowed_and_costs_no_one_their_keys() {
        const KEYS: usize = 200;
        let server = Server::with("--maxmemory 32mb --maxmemory-policy allkeys-lru");
        let mut others = server.connect_several();
        let value = "v".repeat(4 * KB);
        others[0].for_each(0..KEYS, |n| format!("SET key:{n} {value}"));
        let before = server.process().resident_bytes();

        // Asks for 400 MB. The server may stop reading, so the write need not finish.
        let mut deaf = server.connect();
        deaf.socket().set_write_timeout(Some(Duration::from_millis(500))).unwrap();
        _ = deaf.socket().write_all(&encode(["GET", "key:0"]).repeat(100_000));
        wait_until("the server has done all it will", || !server.process().is_spinning());

        let growth = server.process().resident_bytes().saturating_sub(before);
        assert!(growth < 100 * MB, "the server grew by {growth} bytes");
        for other in &mut others {
            other.ok(&format!("SET key:1 {value}"));
            assert_eq!(other.integer("DBSIZE"), KEYS as i64);
        }
        assert_eq!(others[0].stat("evicted_keys"), 0);
        assert_eq!(deaf.read().text(), value);
    }
}
