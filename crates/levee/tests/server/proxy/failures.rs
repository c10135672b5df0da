//! Servers that die, hang, come back or talk nonsense.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::thread;

use super::scene::{Pair, Proxy, TAGGED, named, pool};
use crate::harness::{Launch, Reply, wait_until};

#[test]
fn a_dead_server_fails_only_its_own_keys_until_it_is_back() {
    let mut pair = Pair::start("");
    let mut client = pair.proxy.connect();
    client.ok("MSET {a} 1 {b} 2");
    pair.redis.kill();
    wait_until("the link closes", || pair.proxy.stat("s0/server_connections") == 0);
    let refused = "-ERR Connection refused: the request was not sent\r\n";
    let replies = client.pipeline(["GET {a}", "GET {b}", "MGET {b} {a}", "PING"]);
    let expected = [refused, "$1\r\n2\r\n", refused, "+PONG\r\n"];
    assert_eq!(Vec::from_iter(replies.iter().map(Reply::wire)), expected);

    let _redis = Launch::reference().spawn(pair.redis.port);
    wait_until("it is used again", || client.call("GET {a}").is_nil());
    assert_eq!(pair.proxy.stat("server_ejects"), 0);
}

#[test]
fn after_a_timeout_no_reply_goes_astray_and_no_write_is_repeated() {
    let pair = Pair::start("timeout: 500");
    let mut client = pair.proxy.connect();
    wait_until("it is set", || !client.call("MSET {a}old old {a}new new {b} 2").is_error());
    let frozen = pair.redis.process().freeze();
    let replies = client.pipeline(["INCR {a}count", "GET {a}old", "ECHO between"]);
    for reply in &replies[..2] {
        assert_eq!(reply.wire(), "-ERR Connection timed out: the request may have been run\r\n");
    }
    assert_eq!(replies[2].text(), "between");
    client.send("GET {a}new");
    drop(frozen);
    let reply = client.read();
    assert!(reply.is_error() || reply.text() == "new", "{reply:?}");

    let mut direct = pair.redis.connect();
    wait_until("the write has run", || !direct.call("GET {a}count").is_nil());
    wait_until("it answers", || client.round_trip("GET {a}new") == "$3\r\nnew\r\n");
    assert_eq!(direct.call("GET {a}count").text(), "1");
    assert!(pair.proxy.stat("s0/server_timedout") > 0);
}

#[test]
fn a_blocking_command_may_outlast_the_timeout() {
    let pair = Pair::start("timeout: 300");
    let mut client = pair.proxy.connect();
    wait_until("it waits in full", || client.round_trip("BLPOP {a} 0.7") == "*-1\r\n");
}

#[test]
fn a_hung_server_holds_up_no_other_and_its_late_replies_reach_no_newcomer() {
    let pair = Pair::start("");
    pair.proxy.connect().ok("MSET {a}old old {a}new new {b} 2");
    let frozen = pair.redis.process().freeze();
    let mut leavers = [(); 6].map(|()| pair.proxy.connect());
    leavers.iter_mut().for_each(|client| client.send("GET {a}old"));
    wait_until("they are sent", || pair.proxy.stat("s0/out_queue") == 6);
    for client in leavers {
        client.socket().set_linger(Some(std::time::Duration::ZERO)).unwrap();
    }
    wait_until("they have gone", || pair.proxy.stat("client_connections") == 0);

    let mut newcomers = [(); 6].map(|()| pair.proxy.connect());
    for client in &mut newcomers {
        assert_eq!(client.call("GET {b}").text(), "2");
        client.send("GET {a}new");
    }
    drop(frozen);
    newcomers.iter_mut().for_each(|client| assert_eq!(client.read().text(), "new"));
}

#[test]
fn a_failing_server_is_ejected_for_every_thread_and_tried_again_later() {
    let mut pair = Pair::start("auto_eject_hosts: true, server_retry_timeout: 1500");
    let mut clients = [(); 3].map(|()| pair.proxy.connect());
    clients.iter_mut().for_each(|client| client.ok("SET {a} 1"));
    pair.redis.kill();
    wait_until("the links close", || pair.proxy.stat("s0/server_connections") == 0);
    assert_eq!(pair.proxy.stat("server_ejects"), 0);
    assert!(clients[0].call("GET {a}").is_error() && clients[1].call("GET {a}").is_error());
    clients[2].ok("SET {a} moved");
    assert_eq!(pair.levee.connect().call("GET {a}").text(), "moved");
    assert!(pair.proxy.stat("server_ejects") == 1 && pair.proxy.stat("s0/server_ejected_at") > 0);

    let _redis = Launch::reference().spawn(pair.redis.port);
    wait_until("it has its keys back", || clients[0].call("GET {a}").is_nil());
}

#[test]
fn with_every_server_ejected_requests_get_an_error() {
    let settings = "redis: true, auto_eject_hosts: true, server_failure_limit: 1";
    let proxy = Proxy::start(settings, &[crate::harness::free_port()]);
    let mut client = proxy.connect();
    assert!(client.call("GET a").is_error());
    for request in ["GET a", "MGET a b", "SCRIPT FLUSH", "WATCH a", "BLPOP a 0"] {
        assert!(client.round_trip(request).contains("every server of the pool is ejected"));
    }
}

#[test]
fn a_server_that_is_out_of_step_loses_its_link() {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let proxy = Proxy::start("redis: true", &[listener.local_addr().unwrap().port()]);
    let server = thread::spawn(move || {
        for answer in
            ["+first\r\n+stray\r\n", "HTTP/1.1 400 Bad Request\r\n", "$5\r\ncu", "+last\r\n"]
        {
            let (mut link, _) = listener.accept().unwrap();
            link.read_exact(&mut [0; b"*2\r\n$3\r\nGET\r\n$1\r\na\r\n".len()]).unwrap();
            link.write_all(answer.as_bytes()).unwrap();
        }
    });
    proxy.connect().check(&[
        ("GET a", "+first\r\n"),
        ("GET a", "-ERR The server's replies are out of step: the request may have been run\r\n"),
        ("GET a", "-ERR Connection reset by peer: the request may have been run\r\n"),
        ("GET a", "+last\r\n"),
    ]);
    server.join().unwrap();
}

#[test]
fn a_full_server_is_ejected_but_not_one_whose_script_says_so() {
    let pair = Pair::start("auto_eject_hosts: true, server_failure_limit: 1");
    let mut client = pair.proxy.connect();
    for error in ["BUSY the job is locked", "OOM in the warehouse", "LOADING the lorry"] {
        let reply =
            client.round_trip(&format!("EVAL 'return {{err = ARGV[1]}}' 1 {{a}} '{error}'"));
        assert_eq!(reply, format!("-{error}\r\n"));
    }
    assert_eq!(pair.proxy.stat("server_ejects"), 0);

    pair.redis.connect().ok("CONFIG SET maxmemory 1");
    assert!(client.round_trip("SET {a} 1").starts_with("-OOM"));
    assert_eq!(pair.proxy.stat("server_ejects"), 1);
}

#[test]
fn a_client_of_resp3_does_not_get_an_old_server_ejected() {
    let old = Launch::reference().flags("--rename-command HELLO GOODBYE").start();
    let settings = "redis: true, auto_eject_hosts: true, server_failure_limit: 1";
    let proxy = Proxy::start(settings, &[old.port]);
    let replies = proxy.connect().pipeline(["HELLO 3", "GET a"]);
    assert!(replies[1].wire().contains("no RESP3"), "{replies:?}");
    proxy.connect().ok("SET a 1");
}

#[test]
fn a_server_that_is_ejected_across_a_reload_loses_its_keys() {
    let ejecting = "auto_eject_hosts: true, server_failure_limit: 1, server_retry_timeout: 600000";
    let mut pair = Pair::start(ejecting);
    let (frozen, mut before) = (pair.redis.process().freeze(), pair.proxy.connect());
    before.send("GET {a}");
    wait_until("it is sent", || pair.proxy.stat("s0/out_queue") == 1);
    let settings = format!("{TAGGED}, {ejecting}, backlog: 100");
    let servers = named(&[pair.redis.port, pair.levee.port]);
    pair.proxy.reload(&pool("main", pair.proxy.port, &settings, &servers));
    // Waking it first would let it answer.
    std::mem::forget(frozen);
    pair.redis.kill();
    assert!(before.read().is_error() && pair.proxy.stat("server_ejects") == 1);
    let mut after = pair.proxy.connect();
    wait_until("the other has its keys", || after.call("GET {a}").is_nil());
}
