//! Full synchronisation beside writers, and replicas that are slow.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use super::super::pair;
use crate::comparison::Contents;
use crate::harness::{KB, Launch, MB, Server, wait_until};

#[test]
fn replicas_that_join_under_writes_end_with_the_same_data() {
    let (primary, is_over) = (Server::start(), AtomicBool::new(false));
    primary.connect().for_each(0..5000, |number| format!("SET {number} 0"));
    let replicas = thread::scope(|scope| {
        for seed in 0..3 {
            let (mut client, mut rng, is_over) =
                (primary.connect(), fastrand::Rng::with_seed(seed), &is_over);
            scope.spawn(move || {
                while !is_over.load(Relaxed) {
                    client.pipeline((0..50).map(|_| format!("INCR {}", rng.u32(..6000))));
                }
            });
        }
        let flags = format!("--replicaof 127.0.0.1 {}", primary.port);
        let replicas = [Launch::levee(), Launch::levee(), Launch::reference()]
            .map(|it| it.flags(&flags).start());
        primary.connect().call("WAIT 3 30000");
        is_over.store(true, Relaxed);
        replicas
    });
    let expected = Contents::of(&primary);
    for replica in replicas {
        replica.catch_up_with(&primary);
        Contents::of(&replica).assert_same_as(&expected, "a replica");
    }
    assert_eq!(primary.syncs(), [3, 0]);
}

#[test]
fn what_a_slow_new_replica_misses_holds_up_no_writer_and_takes_no_memory() {
    let primary = Server::with("--maxmemory 40mb");
    let (mut writer, value) = (primary.connect(), "x".repeat(100 * KB));
    let mut link = TcpStream::connect((Ipv4Addr::LOCALHOST, primary.port)).unwrap();
    link.write_all(b"PSYNC ? -1\r\n").unwrap();
    wait_until("it is a replica", || writer.stat("connected_slaves") == 1);
    for _ in 0..20 {
        writer.for_each(0..50, |_| format!("SET k {value}"));
        wait_until("it is put aside", || writer.stat("mem_replication_backlog") < 2 * MB);
    }
    assert!(primary.process().peak_resident_bytes() < 80 * MB);

    let mut link = BufReader::new(link);
    let header = (&mut link).lines().map(Result::unwrap).find(|it| it.starts_with('$')).unwrap();
    let owed = header[1..].parse::<u64>().unwrap() + writer.stat("master_repl_offset") as u64;
    assert_eq!(std::io::copy(&mut link.take(owed), &mut std::io::sink()).unwrap(), owed);
    assert!(owed > 1000 * 100 * KB as u64);
}

#[test]
fn a_replica_that_falls_far_behind_is_dropped_and_comes_back() {
    let (primary, replica) = pair();
    let (mut writer, value) = (primary.connect(), "x".repeat(100 * KB));
    writer.ok("CONFIG SET client-output-buffer-limit 'replica 4mb 0 0'");
    wait_until("it is live", || primary.output().contains("Sent the replica"));
    let frozen = replica.process().freeze();
    writer.for_each(0..400, |number| format!("SET k {number}{value}"));
    assert_eq!(writer.stat("connected_slaves"), 0);
    assert!(writer.stat("mem_replication_backlog") < 2 * MB);
    drop(frozen);
    replica.catch_up_with(&primary);
    assert!(replica.connect().call("GET k").text().starts_with("399x"));
}

#[test]
fn the_backlog_is_freed_once_no_replica_has_come_for_it() {
    let (primary, replica) = pair();
    let id = primary.replication()["master_replid"].to_owned();
    primary.connect().ok("CONFIG SET repl-backlog-ttl 1");
    drop(replica);
    primary.wait_for_field("repl_backlog_active", "0");
    assert_ne!(primary.replication()["master_replid"], id);
}

#[test]
fn replicas_lose_exactly_what_their_primary_evicts() {
    let value = "x".repeat(10 * KB);
    for policy in ["allkeys-lru", "allkeys-s3fifo"] {
        let primary =
            Launch::levee().flags(&format!("--maxmemory 16mb --maxmemory-policy {policy}")).start();
        let replicas = [Launch::levee(), Launch::reference()].map(|it| it.following(&primary));
        let mut client = primary.connect();
        for first in (0..3000).step_by(100) {
            client.for_each(first..first + 100, |number| format!("SET {number} {value}"));
            assert_eq!(client.integer("WAIT 2 0"), 2);
        }
        // Reading it all takes memory, which would evict more.
        client.ok("CONFIG SET maxmemory 0");
        assert!((500..2000).contains(&client.integer("DBSIZE")), "{policy}");
        let expected = Contents::of(&primary);
        for replica in &replicas {
            replica.catch_up_with(&primary);
            Contents::of(replica).assert_same_as(&expected, policy);
        }
        assert_eq!(primary.syncs(), [2, 0]);
    }
}

#[test]
fn a_replica_evicts_nothing_and_its_log_is_that_of_the_new_data() {
    let primary = Server::start();
    let value = "x".repeat(10 * KB);
    primary.connect().for_each(0..500, |number| format!("SET {number} {value}"));
    let mut replica =
        Server::with("--appendonly yes --maxmemory 2mb --maxmemory-policy allkeys-lru");
    replica.connect().ok("SET old v");
    replica.follow(&primary);
    primary.connect().for_each(500..600, |number| format!("SET {number} {value}"));
    primary.connect().call("WAITAOF 0 1 0");
    assert_eq!(replica.connect().integer("DBSIZE"), 600);
    replica.restart_with("--maxmemory 0");
    replica.connect().check(&[("DBSIZE", ":600\r\n"), ("EXISTS old", ":0\r\n")]);
}
