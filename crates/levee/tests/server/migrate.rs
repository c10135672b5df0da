//! `MIGRATE`, between real servers and to targets that misbehave.

use std::io::{BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::thread;

use crate::harness::{Client, Launch, MB, Reply, Server, noise};

const OK: &str = "+OK\r\n";
const CANNOT_READ: &str = "-IOERR error or timeout reading to target instance\r\n";
const BUSY_KEY: &str =
    "-ERR Target instance replied with error: BUSYKEY Target key name already exists.\r\n";

/// A request with a timeout that is never reached. `to` is the key and the database.
fn migrate(port: u16, to: &str, options: &str) -> String {
    format!("MIGRATE 127.0.0.1 {port} {to} 30000 {options}")
}

/// A target that gives one request each of these replies, and then says nothing until it is left.
fn with_target(replies: &[&str], act: impl FnOnce(u16)) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    let replies = Vec::from_iter(replies.iter().map(|&reply| reply.to_owned()));
    thread::spawn(move || {
        let (mut stream, mut replies) =
            (BufReader::new(listener.accept().unwrap().0), replies.iter());
        while Reply::read(&mut stream).is_ok() {
            _ = stream.get_mut().write_all(replies.next().map_or(b"", String::as_bytes));
        }
    });
    act(port);
}

fn pair() -> ([Server; 2], Client, Client, u16) {
    let (source, target) = (Server::start(), Server::start());
    let (from, to, port) = (source.connect(), target.connect(), target.port);
    ([source, target], from, to, port)
}

#[test]
fn options_are_checked_before_anything_is_sent() {
    let (_servers, mut from, _, port) = pair();
    let not_an_integer = "-ERR value is not an integer or out of range\r\n";
    from.ok("SET k v");
    for (rest, expected) in [
        ("k x y junk", "-ERR syntax error\r\n"),
        ("k 0 1 AUTH", "-ERR syntax error\r\n"),
        ("k 0 1 AUTH2 user", "-ERR syntax error\r\n"),
        ("k x 1", not_an_integer),
        ("k 0 x", not_an_integer),
        (
            "k 0 1 KEYS k",
            "-ERR When using MIGRATE KEYS option, the key argument must be set to the empty \
             string\r\n",
        ),
        ("missing 0 -1", "+NOKEY\r\n"),
        ("'' 0 1 KEYS missing COPY", "+NOKEY\r\n"),
    ] {
        from.check(&[(&format!("MIGRATE 127.0.0.1 {port} {rest}"), expected)]);
    }
    from.ok("SET '' v");
    from.check(&[(&migrate(port, "'' 0", "KEYS"), "+NOKEY\r\n"), ("DBSIZE", ":2\r\n")]);
}

#[test]
fn only_the_keys_that_the_target_takes_are_deleted() {
    let (_servers, mut from, mut to, port) = pair();
    from.ok("MSET a 1 b 2 c 3");
    to.ok("SET b old");
    from.check(&[
        (&migrate(port, "a 0", "COPY"), OK),
        (&migrate(port, "'' 0", "KEYS a b missing c"), BUSY_KEY),
        ("MGET a b c", "*3\r\n$1\r\n1\r\n$1\r\n2\r\n$-1\r\n"),
        (&migrate(port, "'' 0", "REPLACE KEYS a b b"), OK),
        ("DBSIZE", ":0\r\n"),
    ]);
    to.check(&[("MGET a b c", "*3\r\n$1\r\n1\r\n$1\r\n2\r\n$1\r\n3\r\n")]);
}

#[test]
fn it_runs_in_a_transaction_or_a_script_and_announces_deletions() {
    let ([source, _target], mut from, mut to, port) = pair();
    let mut listener = source.connect();
    listener.call("SUBSCRIBE __keyevent@0__:del");
    from.ok("CONFIG SET notify-keyspace-events Eg");
    let script = "EVAL 'return redis.call(unpack(ARGV))' 0";
    from.check(&[
        ("MSET a 1 b 2", OK),
        ("MULTI", OK),
        (&migrate(port, "a 0", ""), "+QUEUED\r\n"),
        ("EXISTS a", "+QUEUED\r\n"),
        ("EXEC", "*2\r\n+OK\r\n:0\r\n"),
        (&format!("{script} {}", migrate(port, "b 0", "")), OK),
    ]);
    assert_eq!(to.integer("DBSIZE"), 2);
    for key in ["a", "b"] {
        assert_eq!(listener.read().items()[2].text(), key);
    }
}

#[test]
fn passwords_reach_the_target_and_nothing_else() {
    let ([source, _target], mut from, mut to, port) = pair();
    to.ok("ACL SETUSER mover on >secret2 ~* +@all");
    to.ok("CONFIG SET requirepass secret1");
    from.ok("MSET a 1 b 2");
    from.ok("CONFIG SET slowlog-log-slower-than 0");
    let mut monitor = source.connect();
    monitor.ok("MONITOR");
    for (key, options, expected) in [
        ("a 0", "", "-ERR Target instance replied with error: NOAUTH"),
        ("a 0", "AUTH secret3", "-ERR Target instance replied with error: WRONGPASS"),
        ("a 0", "AUTH secret1", OK),
        ("'' 0", "AUTH2 mover secret2 KEYS b", OK),
    ] {
        let reply = from.round_trip(&migrate(port, key, options));
        assert!(reply.starts_with(expected), "{options}: {reply}");
        assert!(!monitor.read().wire().contains("secret"));
    }
    let slowlog = from.round_trip("SLOWLOG GET");
    assert!(slowlog.contains("(redacted)") && !slowlog.contains("secret"), "{slowlog}");
    assert_eq!(to.integer("DBSIZE"), 2);
}

#[test]
fn its_keys_are_found_whatever_the_password_is() {
    let server = Server::start();
    let mut client = server.connect();
    for (rest, expected) in [
        ("k 0 1", "*1\r\n$1\r\nk\r\n"),
        ("k 0 1 AUTH KEYS COPY", "*1\r\n$1\r\nk\r\n"),
        ("'' 0 1 AUTH2 KEYS KEYS KEYS a KEYS", "*2\r\n$1\r\na\r\n$4\r\nKEYS\r\n"),
        ("k 0 1 KEYS a", "-ERR Invalid arguments specified for command\r\n"),
    ] {
        client.check(&[(&format!("COMMAND GETKEYS MIGRATE host port {rest}"), expected)]);
    }
    client.check(&[("COMMAND GETKEYS EVAL script 0", "*0\r\n")]);
    client.ok("ACL SETUSER default resetkeys ~own %R~seen");
    client.check(&[
        (&migrate(server.port, "own 0", ""), "+NOKEY\r\n"),
        (
            &migrate(server.port, "'' 0", "KEYS own seen"),
            "-NOPERM No permissions to access a key\r\n",
        ),
    ]);
}

#[test]
fn a_connection_is_used_again_unless_the_target_has_closed_it() {
    let (_servers, mut from, mut to, port) = pair();
    from.ok("SET k v");
    let (copy, before) =
        (migrate(port, "k 0", "COPY REPLACE"), to.stat("total_connections_received"));
    from.check(&[(&copy, OK), (&copy, OK)]);
    assert_eq!(to.stat("total_connections_received"), before + 1);

    assert_eq!(to.integer("CLIENT KILL TYPE normal"), 1);
    from.ok(&copy);
}

#[test]
fn a_target_that_stops_answering_has_only_what_it_acknowledged() {
    let server = Server::with("--appendonly yes --enable-debug-command yes");
    let mut client = server.connect();
    client.ok("MSET a 1 b 2 c 3");
    with_target(&[OK, OK], |port| {
        let request = format!("MIGRATE 127.0.0.1 {port} '' 0 1000 KEYS a b c");
        client.check(&[(&request, CANNOT_READ)]);
    });
    for _ in 0..2 {
        client.check(&[("EXISTS a", ":0\r\n"), ("EXISTS b c", ":2\r\n"), ("DEBUG LOADAOF", OK)]);
    }
}

mod beyond_redis {
    use socket2::{Domain, Socket, Type};

    use super::*;

    #[test]
    fn every_type_goes_to_redis_and_valkey_and_comes_back() {
        let values = [
            ("SET string text EX 1000", "GET string"),
            ("RPUSH list a 1 b", "LRANGE list 0 -1"),
            ("SADD set 1 2 3", "SORT set"),
            ("HSET hash f v", "HGETALL hash"),
            ("ZADD zset 1.5 a -inf b", "ZRANGE zset 0 -1 WITHSCORES"),
            ("XADD stream 1-1 f v", "XRANGE stream - +"),
        ];
        let (keys, reads) = ("KEYS string list set hash zset stream", values.map(|(_, read)| read));
        let home = Server::start();
        let mut here = home.connect();
        here.pipeline(values.map(|(write, _)| write));
        let read =
            |client: &mut Client| Vec::from_iter(client.pipeline(reads).iter().map(Reply::wire));
        let expected = read(&mut here);

        for launch in [Launch::levee(), Launch::reference(), Launch::valkey()] {
            let away = launch.start();
            let mut there = away.connect();
            there.ok("SELECT 3");
            here.ok(&migrate(away.port, "'' 3", keys));
            assert_eq!((here.integer("DBSIZE"), read(&mut there)), (0, expected.clone()));
            there.ok(&migrate(home.port, "'' 0", keys));
            assert_eq!((there.integer("DBSIZE"), read(&mut here)), (0, expected.clone()));
            assert!((900..=1001).contains(&here.integer("TTL string")));
            assert_eq!(here.integer("TTL list"), -1);
        }
    }

    #[test]
    fn a_key_that_cannot_go_stays() {
        let ([source, _target], mut from, mut to, port) = pair();
        // Bound, so that nobody else has the port, but not listening.
        let closed = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        closed.bind(&std::net::SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        let closed_port = closed.local_addr().unwrap().as_socket().unwrap().port();
        from.ok("SET k v");
        from.check(&[
            (&format!("MIGRATE 127.0.0.1 {} k 1 50 REPLACE", source.port), CANNOT_READ),
            (
                &migrate(closed_port, "k 0", ""),
                "-IOERR error or timeout writing to target instance\r\n",
            ),
            (
                "MIGRATE 127.0.0.1 junk k 0 50",
                "-IOERR error or timeout connecting to the client\r\n",
            ),
            (
                &migrate(port, "k 99", ""),
                "-ERR Target instance replied with error: ERR DB index is out of range\r\n",
            ),
            ("GET k", "$1\r\nv\r\n"),
            ("SELECT 1", OK),
            ("DBSIZE", ":0\r\n"),
        ]);
        assert_eq!(to.integer("DBSIZE"), 0);
    }

    #[test]
    fn a_strange_reply_is_no_acknowledgement_and_is_not_passed_on() {
        let server = Server::start();
        let mut client = server.connect();
        client.ok("SET k v");
        for (reply, expected) in [
            ("+QUEUED\r\n", CANNOT_READ),
            ("HTTP/1.1 400 Bad Request\r\n", CANNOT_READ),
            (&format!("-{}\r\n", "x".repeat(MB)), CANNOT_READ),
            ("-a\r+OK\0\r\n+OK\r\n", "-ERR Target instance replied with error: a +OK \r\n"),
        ] {
            with_target(&[OK, reply], |port| {
                client.check(&[(&migrate(port, "k 0", ""), expected), ("EXISTS k", ":1\r\n")]);
            });
        }
    }

    #[test]
    fn a_login_is_not_lent_and_a_misplaced_password_is_not_shown() {
        let (_servers, mut from, mut to, port) = pair();
        to.ok("CONFIG SET requirepass secret");
        from.ok("MSET a 1 b 2");
        from.ok("CONFIG SET slowlog-log-slower-than 0");
        from.ok(&migrate(port, "a 0", "AUTH secret"));
        for options in ["", "AUHT secret", "AUTH user secret"] {
            assert!(from.call(&migrate(port, "b 0", options)).is_error(), "{options}");
        }
        assert!(!from.round_trip("SLOWLOG GET").contains("secret"));
    }

    #[test]
    fn many_keys_are_not_held_in_memory_together() {
        let ([source, _target], mut from, mut to, port) = pair();
        let (large, small) = (48, 3000);
        from.call_binary(&[b"SET", b"0", &noise(MB)]);
        from.for_each(1..large, |n| format!("COPY 0 {n}"));
        from.for_each(large..large + small, |n| format!("SET {n} v"));
        let keys = String::from_iter((0..large + small).map(|n| format!(" {n}")));

        let before = source.process().peak_resident_bytes();
        from.ok(&migrate(port, "'' 0", &format!("KEYS{keys}")));
        assert!(source.process().peak_resident_bytes() < before + 24 * MB);
        assert_eq!((from.integer("DBSIZE"), to.integer("DBSIZE")), (0, (large + small) as i64));
        assert!(to.call("GET 47").bytes() == noise(MB));
    }
}
