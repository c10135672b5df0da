//! What a client of Redis gets through the proxy.

use std::thread;

use levee_protocol::{ArgsTable, Limits, Parser};

use super::scene::{ON_LEVEE, ON_REDIS, Pair};
use crate::applications::application;
use crate::harness::{Launch, Reply, Server, encode, split_words, wait_until};
use crate::real_clients::output_of;

#[test]
fn random_pipelines_are_answered_as_by_one_redis() {
    let (pair, reference) = (Pair::start("server_connections: 2"), Launch::reference().start());
    let run = |seed: u64| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut clients = [pair.proxy.connect(), reference.connect()];
        for round in 0..12 {
            let requests = Vec::from_iter((0..150).map(|n| {
                let [a, b, c, d] = [(); 4].map(|()| format!("{seed}:{}", random.u8(..30)));
                match random.u8(..12) {
                    0 => format!("MSET {a} {n} {b} x{round} {c} '' {a} 7"),
                    1 | 2 => format!("MGET {a} {b} {c} {d} {a}"),
                    3 => format!("DEL {a} {b} {c}"),
                    4 => format!("EXISTS {a} {b} {a} {c}"),
                    5 => format!("TOUCH {a} {b}"),
                    6 => format!("INCR {a}"),
                    7 => format!("ECHO {n}"),
                    8 => format!("HSET {a} field {n}"),
                    9 => format!("HGETALL {a}"),
                    10 => format!("SET {a} {}", "v".repeat(random.usize(1..40_000))),
                    _ => format!("GET {a}"),
                }
            }));
            let [ours, theirs] = clients.each_mut().map(|client| {
                client.call(&format!("HELLO {}", 2 + round % 2));
                Vec::from_iter(client.pipeline(&requests).iter().map(Reply::wire))
            });
            for ((request, ours), theirs) in requests.iter().zip(ours).zip(theirs) {
                assert_eq!(ours, theirs, "{request:.80}");
            }
        }
    };
    thread::scope(|scope| (0..8).for_each(|seed| _ = scope.spawn(move || run(seed))));
    assert!(pair.proxy.stat("fragments") > 1000);
    // Three threads, two links each, in two versions of the protocol.
    assert!(pair.proxy.stat("s0/server_connections") <= 12);
}

#[test]
fn what_cannot_be_proxied_gets_an_error_and_the_connection_lives() {
    let pair = Pair::start("");
    let mut client = pair.proxy.connect();
    for (request, error) in [
        ("KEYS *", "-ERR unknown command 'KEYS', or one that cannot be proxied"),
        ("FLUSHALL", "-ERR unknown command"),
        ("SUBSCRIBE news", "-ERR unknown command"),
        ("MONITOR", "-ERR unknown command"),
        ("CLIENT REPLY OFF", "-ERR unknown subcommand 'REPLY'"),
        ("CLIENT TRACKING on", "-ERR unknown subcommand"),
        ("SELECT 1", "-ERR DB index is out of range"),
        ("HELLO 4", "-NOPROTO"),
        ("AUTH guess", "-ERR Client sent AUTH, but no password is set"),
        ("GET", "-ERR wrong number of arguments for 'get' command"),
        ("GET a b", "-ERR wrong number of arguments for 'get' command"),
        ("MSET {a} 1 {b}", "-ERR wrong number of arguments for 'mset' command"),
        ("RENAME {a} {b}", "-CROSSSLOT"),
        ("MSETNX {a} 1 {b} 2", "-CROSSSLOT"),
        ("SORT {a} BY weight:*", "-CROSSSLOT"),
        ("SORT {a} GET {b}:*", "-CROSSSLOT"),
        ("EVAL 'return 1' 2 {a} {b}", "-CROSSSLOT"),
        ("EVAL 'return 1' 0", "-ERR 'eval' needs at least one key"),
        ("EVAL 'return 1' 9 {a}", "-ERR syntax error"),
        ("MEMORY PURGE", "-ERR 'memory' needs at least one key"),
        ("EXEC", "-ERR EXEC without MULTI"),
    ] {
        let reply = client.round_trip(request);
        assert!(reply.starts_with(error), "{request}: {reply}");
    }
    client.check(&[("SORT {a} BY {a}:* GET #", "*0\r\n"), ("SELECT 0", "+OK\r\n")]);
    client.write("SET {a} 'in line'\r\n\r\nGET {a}\nQUIT\r\nDEL {a}\r\n");
    assert_eq!(client.read_until_closed(), "+OK\r\n$7\r\nin line\r\n+OK\r\n");
    assert_eq!(pair.redis.connect().integer("EXISTS {a}"), 1);
}

#[test]
fn a_broken_frame_or_http_ends_the_connection_and_runs_nothing_more() {
    let pair = Pair::start("");
    for (bytes, expected) in [
        ("GET a\r\n*1\r\n$x\r\n", "$-1\r\n-ERR Protocol error: invalid bulk length\r\n"),
        ("POST / HTTP/1.1\r\nHost: localhost\r\n\r\n", ""),
    ] {
        let mut client = pair.proxy.connect();
        client.write(format!("{bytes}SET planted 1\r\n"));
        assert_eq!(client.read_until_closed(), expected);
    }
    assert_eq!(pair.proxy.connect().integer("EXISTS planted"), 0);
}

#[test]
fn nothing_is_forwarded_without_the_password() {
    let pair = Pair::with_server_flags("redis_auth: sesame, redis_db: 3", "--requirepass sesame");
    let mut client = pair.proxy.connect();
    for request in ["GET a", "PING", "MULTI", "HELLO 3", "SCRIPT FLUSH", "INFO", "NONSENSE"] {
        assert!(client.round_trip(request).starts_with("-NOAUTH"), "{request}");
    }
    for request in ["AUTH sesam", "AUTH ''", "AUTH admin sesame", "HELLO 3 AUTH default no"] {
        assert!(client.round_trip(request).starts_with("-WRONGPASS"), "{request}");
    }
    assert_eq!(pair.proxy.stat("s0/requests") + pair.proxy.stat("s1/requests"), 0);

    assert_eq!(client.call("HELLO 3 AUTH default sesame SETNAME me").field("proto").integer(), 3);
    client.check(&[("MSET {a} 1 {b} 2", "+OK\r\n"), ("CLIENT GETNAME", "$2\r\nme\r\n")]);
    client.check(&[("GET none", "_\r\n"), ("RESET", "+RESET\r\n")]);
    assert!(client.round_trip("GET {a}").starts_with("-NOAUTH"));
    client.check(&[("AUTH sesame", "+OK\r\n"), ("GET none", "$-1\r\n")]);
    for (server, key) in [(&pair.redis, ON_REDIS), (&pair.levee, ON_LEVEE)] {
        let replies =
            server.connect().pipeline(["AUTH sesame", "SELECT 3", &format!("EXISTS {key}")]);
        assert_eq!(replies[2].integer(), 1);
    }
    assert!(!pair.proxy.program.output().contains("sesame"));
}

#[test]
fn a_pool_may_have_a_password_that_its_servers_do_not_ask_for() {
    let pair = Pair::start("redis_auth: sesame");
    let mut client = pair.proxy.connect();
    assert!(client.round_trip("GET {a}").starts_with("-NOAUTH"));
    client.check(&[("AUTH sesame", "+OK\r\n"), ("MSET {a} 1 {b} 2", "+OK\r\n")]);
}

#[test]
fn a_server_that_refuses_the_handshake_is_sent_no_request() {
    let pair = Pair::start("redis_db: 99");
    let reply = pair.proxy.connect().round_trip("SET {a} 1");
    assert!(reply.contains("DB index is out of range: the request was not sent"), "{reply}");
    assert_eq!(pair.redis.connect().integer("DBSIZE"), 0);
}

#[test]
fn scripts_are_loaded_everywhere_and_run_beside_their_keys() {
    let mut pair = Pair::start("");
    let mut client = pair.proxy.connect();
    let load = "SCRIPT LOAD 'return redis.call(\"INCR\", KEYS[2])'";
    let sha = client.call(load).text().to_owned();
    for tag in [ON_REDIS, ON_LEVEE] {
        assert_eq!(client.integer(&format!("EVALSHA {sha} 2 {tag}1 {tag}2")), 1);
    }
    let exists = format!("SCRIPT EXISTS {sha} 0");
    client.check(&[(&exists, "*2\r\n:1\r\n:0\r\n")]);
    pair.levee.connect().ok("SCRIPT FLUSH");
    client.check(&[(&exists, "*2\r\n:0\r\n:0\r\n")]);
    pair.redis.kill();
    assert_eq!(client.call(load).text(), sha);
}

#[test]
fn a_blocked_client_holds_up_nobody_and_takes_nothing_once_it_has_gone() {
    let pair = Pair::start("timeout: 10000");
    for (server, list) in [(&pair.redis, ON_REDIS), (&pair.levee, ON_LEVEE)] {
        let mut direct = server.connect();
        let mut blocked = [(); 4].map(|()| pair.proxy.connect());
        for (count, client) in blocked.iter_mut().enumerate() {
            client.write(format!("GET none\r\nBLPOP {list} 0\r\nLLEN {list}\r\n"));
            assert!(client.read().is_nil());
            wait_until("it blocks", || direct.stat("blocked_clients") == count + 1);
        }
        let [mut first, others @ ..] = blocked;
        drop(others);
        wait_until("the others have gone", || direct.stat("blocked_clients") == 1);
        assert_eq!(pair.proxy.connect().integer(&format!("RPUSH {list} x y z")), 3);
        assert_eq!((first.read().items()[1].text(), first.read().integer()), ("x", 2));
    }
    assert_eq!(pair.proxy.stat("s0/server_eof") + pair.proxy.stat("s1/server_err"), 0);
}

#[test]
fn current_clients_shake_hands_and_work() {
    let pair = Pair::with_server_flags("redis_auth: sesame", "--requirepass sesame");
    for program in ["proxy_redis_py.py", "proxy_node.js"] {
        output_of(application(program, &pair.levee).env("REDIS_PORT", pair.proxy.port.to_string()));
    }
}

fn routed_by(words: &[&str]) -> Option<Vec<String>> {
    let (bytes, mut table) = (encode(words), ArgsTable::default());
    let limits = Limits { max_bulk_bytes: 100, authenticated: true };
    let frame = Parser::default().parse(&bytes, 0, limits, &mut table).unwrap().unwrap();
    let positions = levee_proxy::key_positions(table.args(frame, &bytes))?;
    Some(positions.into_iter().map(|at| words[at].into()).collect())
}

#[test]
fn the_table_of_keys_agrees_with_the_server() {
    const REFUSED: [&str; 4] = ["migrate", "spublish", "ssubscribe", "sunsubscribe"];
    let examples = "EVAL s 2 a b c, EVAL_RO s 1 a b, EVALSHA s 1 a, EVALSHA_RO s 1 a, FCALL f 1 a b, \
        FCALL_RO f 2 a b, LMPOP 2 a b LEFT, ZMPOP 1 a MIN, BLMPOP 0 2 a b LEFT, BZMPOP 0 1 a MIN, \
        SINTERCARD 2 a b LIMIT 1, ZDIFF 2 a b, ZINTER 1 a WITHSCORES, ZINTERCARD 2 a b, ZUNION 1 a, \
        ZDIFFSTORE d 1 a, ZINTERSTORE d 2 a b WEIGHTS 1 2, ZUNIONSTORE d 2 a b, MSETEX 2 a 1 b 2 EX 5, \
        XREAD COUNT 1 STREAMS a b 0 0, XREADGROUP GROUP g c BLOCK 1 STREAMS a >, \
        GEORADIUS a 0 0 1 m STORE d, GEORADIUSBYMEMBER a m 1 m COUNT 1 STOREDIST d, \
        SORT a LIMIT 0 1 STORE d, SORT_RO a ALPHA, MEMORY USAGE a, OBJECT ENCODING a, \
        XGROUP CREATE a g 0, XINFO STREAM a";
    let mut requests = Vec::from_iter(examples.split(", ").map(String::from));
    let server = Server::start();
    let mut client = server.connect();
    for command in client.call("COMMAND").items() {
        let [name, arity, flags, first, last, ..] = command.items() else { panic!() };
        let is_movable = flags.items().iter().any(|flag| flag.text() == "movablekeys");
        let (name, least) = (name.text(), arity.integer().unsigned_abs());
        if REFUSED.contains(&name) {
            assert_eq!(routed_by(&[name, "a", "b"]), None);
        } else if is_movable {
            assert!(
                examples.contains(&format!("{} ", name.to_uppercase())),
                "no example of {name}"
            );
        } else if first.integer() > 0 {
            let count = if last.integer() < 0 { least + 2 } else { least };
            requests.push((1..count).fold(name.into(), |line, n| format!("{line} k{n}")));
        }
    }
    assert!(requests.len() > 180);
    for request in requests {
        let keys = client.call(&format!("COMMAND GETKEYS {request}"));
        let keys = keys.items().iter().map(|key| key.text().to_owned()).collect();
        assert_eq!(routed_by(&split_words(&request)), Some(keys), "{request}");
    }
}
