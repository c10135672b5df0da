//! A replica keeps its data when what it is offered would lose it.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};

use super::super::{pair, while_cut_off};
use crate::harness::{Launch, Server, wait_until};

fn filled(launch: Launch) -> Server {
    let server = launch.eager().start();
    server.connect().for_each(0..100, |number| format!("SET {number} v"));
    server
}

/// On the same port. Its replica sees it only once `writes` have been made.
fn restart(primary: &mut Server, replica: &Server, writes: usize) {
    let _frozen = replica.process().freeze();
    primary.kill();
    *primary = primary.again().spawn(primary.port);
    wait_until("it listens", || primary.process().tcp_ports().contains(&primary.port));
    let mut client = primary.connect();
    wait_until("it has loaded", || !client.call("DBSIZE").is_error());
    client.for_each(0..writes, |number| format!("SET new:{number} v"));
}

#[test]
fn a_primary_that_restarts_empty_does_not_wipe_its_replica() {
    for (launch, writes) in [(Launch::levee(), 500), (Launch::reference(), 10)] {
        let mut primary = filled(launch);
        let replica = Launch::levee().following(&primary);
        restart(&mut primary, &replica, writes);
        replica.wait_for_field("master_lost_data", "1");
        assert!(replica.replication()["master_link_error"].contains("restarted without its data"));
        assert!(replica.output().contains("REPLICAOF NO ONE"));
        let mut client = replica.connect();
        assert_eq!(client.integer("DBSIZE"), 100);

        assert!(!client.call(&format!("REPLICAOF 127.0.0.1 {}", primary.port)).is_error());
        replica.catch_up_with(&primary);
        assert_eq!(client.integer("DBSIZE") as usize, writes);
        assert_eq!(primary.syncs(), [2, 0]);

        restart(&mut primary, &replica, 0);
        replica.wait_for_field("master_lost_data", "1");
        client.ok("CONFIG SET replica-accept-data-loss yes");
        replica.catch_up_with(&primary);
        assert_eq!(client.integer("DBSIZE"), 0);
    }
}

#[test]
fn one_that_restarts_with_its_data_or_is_flushed_is_followed() {
    let mut primary = filled(Launch::levee());
    let replica = Launch::levee().following(&primary);
    primary.connect().ok("SAVE");
    restart(&mut primary, &replica, 1);
    replica.catch_up_with(&primary);
    assert_eq!(replica.connect().integer("DBSIZE"), 101);
    primary.connect().pipeline(["FLUSHALL", "WAIT 1 0"]);
    assert_eq!(replica.connect().integer("DBSIZE"), 0);
}

#[test]
fn a_replica_that_restarts_too_keeps_what_it_has_loaded() {
    let mut primary = filled(Launch::levee());
    let mut replica = Launch::levee().following(&primary);
    replica.connect().ok("SAVE");
    restart(&mut primary, &replica, 0);
    replica.restart();
    replica.wait_for_field("master_lost_data", "1");
    replica.connect().ok("REPLICAOF NO ONE");
    primary.follow(&replica);
    assert_eq!(primary.connect().integer("DBSIZE"), 100);
}

#[test]
fn a_snapshot_that_is_cut_short_or_damaged_replaces_nothing() {
    let source = filled(Launch::levee());
    source.connect().ok("SAVE");
    let whole = std::fs::read(source.path("dump.rdb")).unwrap();
    let mut damaged = whole.clone();
    damaged[whole.len() - 10] ^= 1;

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let replica = Server::start();
    let mut client = replica.connect();
    client.ok("SET old v");
    client.ok(&format!("REPLICAOF 127.0.0.1 {}", listener.local_addr().unwrap().port()));
    for bytes in [&whole[..whole.len() / 2], &damaged, &whole] {
        let (mut link, _) = listener.accept().unwrap();
        assert_eq!(client.integer("DBSIZE"), 1);
        let mut lines = BufReader::new(link.try_clone().unwrap()).lines().map(Result::unwrap);
        let id = "a".repeat(40);
        write!(link, "+OK\r\n+OK\r\n+FULLRESYNC {id} 0\r\n${}\r\n", whole.len()).unwrap();
        assert!(lines.any(|line| line == "-1"));
        link.write_all(bytes).unwrap();
    }
    wait_until("the whole one is loaded", || client.round_trip("DBSIZE") == ":100\r\n");
}

#[test]
fn a_replica_with_too_few_databases_says_so_and_keeps_its_data() {
    let primary = filled(Launch::levee());
    let replica = Launch::levee().flags("--databases 2").following(&primary);
    primary.connect().pipeline(["SELECT 9", "SET k v"]);
    wait_until("it says why", || replica.output().contains("Raise the setting 'databases'"));
    assert_eq!(&replica.replication()["master_link_status"], "down");
    assert_eq!(replica.connect().integer("DBSIZE"), 100);
    primary.connect().pipeline(["SELECT 9", "DEL k"]);
    replica.catch_up_with(&primary);
}

#[test]
fn a_primary_that_has_only_freed_its_backlog_is_followed() {
    let primary = filled(Launch::levee().flags("--repl-backlog-ttl 1"));
    let replica = Launch::levee().following(&primary);
    while_cut_off(&primary, &replica, || {
        primary.wait_for_field("repl_backlog_active", "0");
        primary.connect().ok("FLUSHALL");
    });
    replica.catch_up_with(&primary);
}

#[test]
fn writes_that_are_in_no_stream_cost_a_snapshot() {
    let (first, heir) = pair();
    heir.connect().pipeline(["CONFIG SET replica-read-only no", "SET own v", "REPLICAOF NO ONE"]);
    first.follow(&heir);
    assert_eq!(first.connect().integer("EXISTS own"), 1);

    first.connect().ok("REPLICAOF NO ONE");
    let order = format!("REPLICAOF 127.0.0.1 {}", heir.port);
    first.connect().pipeline(["MULTI", &order, "SET stray v", "EXEC"]);
    first.catch_up_with(&heir);
    assert_eq!(first.connect().integer("EXISTS own stray"), 1);
}

#[test]
fn a_transaction_runs_nothing_while_a_snapshot_is_loading() {
    let primary = Server::start();
    primary
        .connect()
        .ok("EVAL 'for n = 1, 200000 do redis.call(\"set\", n, n) end return {ok = \"OK\"}' 0");
    let replica = Server::start();
    let (mut queued, mut client) = (replica.connect(), replica.connect());
    queued.pipeline(["MULTI", "REPLICAOF NO ONE", "DBSIZE"]);
    client.ok(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
    wait_until("it loads", || client.round_trip("DBSIZE") != ":0\r\n");
    let reply = queued.round_trip("EXEC");
    assert!(reply.contains("LOADING") || reply.ends_with(":200000\r\n"), "{reply}");
    wait_until("it has loaded", || client.round_trip("DBSIZE") == ":200000\r\n");
}
