//! Connecting, going on after a break, and waiting for replicas.

use std::process::Command;

use super::{every_pairing, pair, while_cut_off};
use crate::harness::{Certificates, Launch, Server, free_port, tool, wait_until, words};

#[test]
fn a_short_break_costs_no_snapshot_and_a_long_one_does() {
    every_pairing(|primary, replica| {
        let primary = primary.start();
        let (replica, mut writer) = (replica.following(&primary), primary.connect());
        writer.pipeline(["SELECT 3", "INCR n"]);
        replica.catch_up_with(&primary);
        while_cut_off(&primary, &replica, || _ = writer.call("INCR n"));
        replica.catch_up_with(&primary);
        assert_eq!(replica.connect().integer("CLIENT KILL TYPE master"), 1);
        wait_until("it is back", || primary.syncs() == [1, 2]);

        let value = "x".repeat(100_000);
        while_cut_off(&primary, &replica, || writer.for_each(0..30, |_| format!("SET k {value}")));
        writer.call("INCR n");
        replica.catch_up_with(&primary);
        assert_eq!(primary.syncs(), [2, 2]);
        assert_eq!(replica.connect().pipeline(["SELECT 3", "GET n"])[1].text(), "3");
    });
}

#[test]
fn a_chain_passes_on_changes_messages_and_the_selected_database() {
    every_pairing(|outer, inner| {
        let first = outer.clone().start();
        let (second, mut writer) = (inner.following(&first), first.connect());
        writer.pipeline(["SELECT 5", "SET a 1"]);
        second.catch_up_with(&first);
        let third = outer.following(&second);
        let mut listener = third.connect();
        listener.call("SUBSCRIBE news");
        writer.pipeline(["SET b 2", "PUBLISH news hello"]);
        assert_eq!(words(&listener.read()), "message news hello");
        assert_eq!(words(&third.connect().pipeline(["SELECT 5", "MGET a b"])[1]), "1 2");
    });
}

#[test]
fn wait_counts_the_replicas_that_have_the_writes() {
    every_pairing(|primary, replica| {
        let primary = primary.start();
        let (replicas, mut writer) =
            ([0, 1].map(|_| replica.clone().following(&primary)), primary.connect());
        for number in 0..20 {
            let replies = writer.pipeline([format!("SET k {number}"), "WAIT 2 0".into()]);
            assert_eq!(replies[1].integer(), 2);
            assert_eq!(replicas[number % 2].connect().call("GET k").text(), number.to_string());
        }
        let frozen = replicas[0].process().freeze();
        writer.pipeline(["SET k late", "WAIT 1 0"]);
        assert_eq!(writer.integer("WAIT 2 30"), 1);
        writer.send("WAIT 2 0");
        drop(frozen);
        assert_eq!(writer.read().integer(), 2);
        assert!(replicas[0].connect().call("WAIT 0 0").is_error());
    });
}

#[test]
fn waitaof_counts_only_logs_that_are_on_disk() {
    every_pairing(|primary, replica| {
        let primary = primary.start();
        let mut logging = replica.clone().flags("--appendonly yes").following(&primary);
        let (_plain, mut writer) = (replica.following(&primary), primary.connect());
        assert!(writer.call("WAITAOF 1 0 0").is_error());
        assert_eq!(words(&writer.pipeline(["SET k 1", "WAITAOF 0 1 0"])[1]), "0 1");
        assert_eq!(words(&writer.call("WAITAOF 0 2 50")), "0 1");
        writer.ok("CONFIG SET appendonly yes");
        let replies = writer.pipeline(["MULTI", "INCR k", "INCR k", "EXEC", "WAITAOF 1 1 0"]);
        assert_eq!(words(&replies[4]), "1 1");
        drop((writer, primary));
        logging.restart();
        assert_eq!(logging.connect().call("GET k").text(), "3");
    });
}

#[test]
fn a_replica_logs_in_and_its_own_users_do_not_limit_the_stream() {
    every_pairing(|primary, replica| {
        let primary = primary.config("user copier on >sesame +psync +replconf +ping").start();
        let replica = replica.flags("--masteruser copier --masterauth wrong").start();
        replica.connect().ok("ACL SETUSER default -set");
        let mut writer = primary.connect();
        writer.ok("ACL SETUSER default -psync");
        replica.connect().ok(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
        wait_until("it is refused", || writer.stat("acl_access_denied_auth") > 0);
        replica.connect().ok("CONFIG SET masterauth sesame");
        replica.catch_up_with(&primary);
        writer.pipeline(["SET k v", "WAIT 1 0"]);
        assert_eq!(replica.connect().call("GET k").text(), "v");
        assert!(!replica.output().contains("wrong") && !replica.output().contains("sesame"));
    });
}

#[test]
fn over_tls_a_replica_follows_only_a_primary_that_it_trusts() {
    let (ours, strangers) = (Certificates::standard(), Certificates::standard());
    let files =
        "--tls-cert-file $/server.crt --tls-key-file $/server.key --tls-ca-cert-file $/ca.crt";
    every_pairing(|primary, replica| {
        let [port, own_port] = [free_port(), free_port()];
        let primary = primary.flags(&ours.locate(&format!("{files} --tls-port {port}"))).start();
        primary.connect().ok("SET k v");
        let link =
            format!("--tls-port {own_port} --tls-replication yes --replicaof 127.0.0.1 {port}");
        let distrust = strangers.locate("--tls-ca-cert-file $/ca.crt");
        let replica = replica.flags(&ours.locate(files)).flags(&link).flags(&distrust).start();
        wait_until("it says why", || replica.output().contains("certificate"));
        assert_eq!(primary.syncs(), [0, 0]);

        replica.connect().ok(&ours.locate("CONFIG SET tls-ca-cert-file $/ca.crt"));
        replica.catch_up_with(&primary);
        primary
            .connect()
            .pipeline([format!("SET long {}", "x".repeat(300_000)), "WAIT 1 0".into()]);
        assert_eq!(replica.connect().integer("EXISTS k long"), 2);
        assert!(primary.replication()["slave0"].contains(&format!("port={own_port},")));
    });
}

#[test]
fn either_end_gives_up_on_a_silent_other() {
    let impatient =
        || Launch::levee().eager().flags("--repl-timeout 2 --repl-ping-replica-period 1");
    let primary = impatient().start();
    let replica = impatient().following(&primary);
    let frozen = primary.process().freeze();
    replica.wait_for_field("master_link_status", "down");
    drop(frozen);
    replica.catch_up_with(&primary);
    let _frozen = replica.process().freeze();
    primary.wait_for_field("connected_slaves", "0");
}

#[test]
fn a_primary_that_stops_first_lets_its_replica_catch_up() {
    let (mut primary, replica) = pair();
    let (mut writer, value) = (primary.connect(), "x".repeat(100_000));
    writer.pipeline(["SET first 1", "WAIT 1 0"]);
    let frozen = replica.process().freeze();
    writer.for_each(0..120, |number| format!("SET {number} {value}"));
    writer.send("SHUTDOWN NOSAVE");
    wait_until("it begins to stop", || primary.output().contains("hutting down"));
    drop(frozen);
    assert!(primary.wait_for_exit().success());
    assert_eq!(replica.connect().integer("DBSIZE"), 121);
}

#[test]
fn redis_cli_fetches_a_snapshot() {
    let server = Server::with("--repl-diskless-sync-delay 0");
    server.connect().for_each(0..5000, |number| format!("SET {number} {number}"));
    for cli in ["redis-7.4/bin/redis-cli", "redis/bin/redis-cli", "valkey/bin/valkey-cli"] {
        let mut command = Command::new(tool(cli));
        command.args(["-p", &server.port.to_string(), "--rdb"]).arg(server.path("dump.rdb"));
        assert!(command.output().unwrap().status.success(), "{cli}");
        assert_eq!(
            Launch::reference().on_copy_of(&server).load().connect().integer("DBSIZE"),
            5000
        );
    }
    server.wait_for_field("connected_slaves", "0");
}
