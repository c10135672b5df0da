//! When the log is synced, and what waits for that.

use std::net::Ipv4Addr;
use std::thread;

use rustls::version::TLS13;

use super::*;
use crate::harness::{Certificates, encode, free_port};

fn start(flags: &str) -> (FaultyDisk, Server) {
    let disk = FaultyDisk::new();
    let server = disk.launch(flags).load();
    (disk, server)
}

/// Returns once each thread has read what was sent before, and sent what it was going to.
fn settle(witnesses: &mut [Client]) {
    (0..3).for_each(|_| witnesses.iter_mut().for_each(Client::ping));
}

#[test]
fn nothing_reveals_a_write_before_it_is_synced() {
    let (disk, server) = start(&format!("{ALWAYS} --notify-keyspace-events Kl"));
    let mut witnesses = server.connect_several();
    witnesses[0].ok("SET old 1");
    let listen = |request: &str| {
        let mut client = server.connect();
        client.pipeline(request.split(';'));
        client
    };
    let mut waiting = vec![
        (listen("SUBSCRIBE __keyspace@0__:list"), "rpush"),
        (listen("HELLO 3;CLIENT TRACKING ON;LLEN list"), "invalidate"),
        (listen("PING"), "first"),
        (listen("PING"), ":2"),
    ];
    waiting[2].0.send("BLPOP list 0");
    wait_until("it blocks", || witnesses[0].stat("blocked_clients") == 1);
    let mut watcher = listen("WATCH list;MULTI");
    disk.stall(HOLD_SYNC, || waiting[3].0.send("RPUSH list first second"));

    watcher.send("EXEC");
    waiting.push((watcher, "*-1"));
    for (request, expected) in [
        ("LINDEX list 0", "second"),
        ("EXISTS old list", ":2"),
        ("GET list", "WRONGTYPE"),
        ("SCAN 0 COUNT 100000", "list"),
        ("KEYS l*", "list"),
        ("DBSIZE", ":2"),
        ("EVAL 'return redis.call(\"llen\", \"list\")' 0", ":1"),
    ] {
        let mut client = server.connect();
        client.ping();
        client.send(request);
        waiting.push((client, expected));
    }
    settle(&mut witnesses);
    assert_eq!(witnesses[0].integer("GET old"), 1, "other keys need not wait");
    for (client, expected) in &waiting {
        assert!(!client.has_input(), "{expected} came early");
    }
    disk.lift(HOLD_SYNC);
    for (client, expected) in &mut waiting {
        assert!(client.read().wire().contains(*expected), "{expected}");
    }
}

#[test]
fn nothing_reveals_a_flush_before_it_is_synced() {
    let (disk, server) = start(ALWAYS);
    let [mut flusher, mut reader, mut witnesses @ ..] = server.connect_several();
    reader.ok("SET key 1");
    disk.stall(HOLD_SYNC, || flusher.send("FLUSHALL"));
    reader.send("GET key");
    settle(&mut witnesses);
    assert!(!flusher.has_input() && !reader.has_input());
    disk.lift(HOLD_SYNC);
    assert!(flusher.read().is_status("OK") && reader.read().is_nil());
}

#[test]
fn a_long_script_does_not_let_replies_out_early() {
    let (disk, server) = start(&format!("{ALWAYS} --threads 1 --busy-reply-threshold 10"));
    let [mut writer, mut runner, mut other, ..] = server.connect_several();
    disk.impose(HOLD_SYNC);
    in_one_turn(&server, || {
        writer.send("SET key 1");
        runner.send("EVAL 'while true do end' 0");
    });
    wait_until("the server is busy", || other.call("PING").is_error());
    other.ok("SCRIPT KILL");
    assert!(runner.read().is_error() && !writer.has_input());
    disk.lift(HOLD_SYNC);
    assert!(writer.read().is_status("OK"));
}

#[test]
fn a_client_whose_reply_is_held_still_hears_what_comes_meanwhile() {
    let (disk, server) = start(ALWAYS);
    let [mut blocked, mut subscriber, mut killed, mut other, mut witnesses @ ..] =
        server.connect_several();
    subscriber.pipeline(["HELLO 3", "SUBSCRIBE news"]);
    let id = killed.integer("CLIENT ID");
    disk.stall(HOLD_SYNC, || blocked.write("SET a 1\r\nBLPOP list 0\r\n"));
    subscriber.send("SET b 1");
    killed.send("SET c 1");
    wait_until("all three have run", || other.stat("rdb_changes_since_last_save") == 3);
    other.check(&[("PUBLISH news hello", ":1\r\n"), (&format!("CLIENT KILL ID {id}"), ":1\r\n")]);
    other.send("RPUSH list element");
    settle(&mut witnesses);

    disk.lift(HOLD_SYNC);
    assert!(blocked.read().is_status("OK") && subscriber.read().is_status("OK"));
    blocked.expect(r#"*[$"list", $"element"]"#);
    subscriber.expect(r#">[$"message", $"news", $"hello"]"#);
    killed.read_until_closed();
}

#[test]
fn a_tls_client_waits_like_any_other() {
    let (certificates, port) = (Certificates::standard(), free_port());
    let files = "--tls-cert-file $/server.crt --tls-key-file $/server.key --tls-auth-clients no";
    let (disk, server) =
        start(&format!("{ALWAYS} --tls-port {port} {}", certificates.locate(files)));
    let config = certificates.client(None, &TLS13);
    let mut client = Client::tls((Ipv4Addr::LOCALHOST, port), &config).unwrap();
    client.ping();
    disk.stall(HOLD_SYNC, || client.send("INCR counter"));
    client.write("INCR counter\r\n".repeat(5000));
    client.finish_writing();
    settle(&mut server.connect_several());
    assert!(!client.has_input());
    disk.lift(HOLD_SYNC);
    (1..=5001).for_each(|count| assert_eq!(client.read().integer(), count));
}

#[test]
fn writers_share_a_sync() {
    let (disk, server) = start(ALWAYS);
    let mut writers = [(); 50].map(|()| server.connect());
    let before = disk.count("sync log");
    disk.stall(HOLD_SYNC, || writers[0].send("SET key:0 1"));
    (1..50).for_each(|n| writers[n].send(&format!("SET key:{n} 1")));
    let mut witnesses = server.connect_several();
    wait_until("all have run", || witnesses[0].stat("rdb_changes_since_last_save") == 50);
    settle(&mut witnesses);
    disk.lift(HOLD_SYNC);
    writers.iter_mut().for_each(|writer| assert!(writer.read().is_status("OK")));
    assert_eq!(disk.count("sync log") - before, 2);
}

#[test]
fn the_other_policies_answer_first_and_sync_in_their_own_time() {
    let (disk, mut server) = start(LOGGING);
    let mut client = server.connect();
    disk.stall(HOLD_SYNC, || client.ok("SET key 1"));
    client.ok("SET key 2");
    client.ok("CONFIG SET appendfsync no");
    let before = disk.count("sync log");
    disk.lift(HOLD_SYNC);
    for value in ["third", "fourth"] {
        client.ok(&format!("SET key {value}"));
        wait_until("it is written", || server.read(FIRST_INCREMENT).contains(value));
    }
    assert_eq!(disk.count("sync log"), before + 1);
    server.shut_down("");
    assert_eq!(disk.count("sync log"), before + 2);
}

#[test]
fn changing_to_always_covers_what_was_written_before() {
    let (disk, server) = start(LOGGING);
    let [mut client, mut witnesses @ ..] = server.connect_several();
    disk.stall(HOLD_SYNC, || client.ok("SET key 1"));
    client.ok("CONFIG SET appendfsync always");
    client.send("GET key");
    settle(&mut witnesses);
    assert!(!client.has_input());
    disk.lift(HOLD_SYNC);
    assert_eq!(client.read().integer(), 1);
}

#[test]
fn a_slow_disk_slows_writers_and_nobody_else_and_loses_nothing() {
    const COUNT: usize = 1500;
    for (flags, rule) in [(LOGGING, "hold write log"), (ALWAYS, HOLD_SYNC)] {
        let (disk, mut server) = start(&format!("{flags} --maxmemory 128mb"));
        let [mut writer, mut reader, mut witnesses @ ..] = server.connect_several();
        reader.ok("SET old 1");
        wait_until("it is written", || server.read(FIRST_INCREMENT).contains("old"));
        disk.stall(rule, || writer.send("SET first 1"));
        let pair = [encode(["SET", "key", &"x".repeat(16 * KB)]), encode(["INCR", "count"])];
        thread::scope(|scope| {
            scope.spawn(|| {
                writer.write(pair.concat().repeat(COUNT));
                writer.finish_writing();
            });
            wait_until("the backlog is full", || {
                flags == ALWAYS || reader.stat("aof_buffer_length") > 4 * MB
            });
            (0..20).for_each(|_| settle(&mut witnesses));
            assert!(reader.stat("aof_buffer_length") < 6 * MB);
            assert_eq!(reader.integer("GET old"), 1);
            disk.lift(rule);
        });
        assert!(writer.read_until_closed().ends_with(&format!(":{COUNT}\r\n")));
        server.shut_down("");
        server.restart();
        assert_eq!(server.connect().integer("GET count"), COUNT as i64);
    }
}

#[test]
fn a_file_is_synced_before_it_is_renamed_and_its_directory_after() {
    let (disk, server) = start(ALWAYS);
    let mut client = server.connect();
    client.pipeline(["SET key 1", "SAVE"]);
    rewrite(&mut client);
    let calls = disk.calls();
    let renames = Vec::from_iter((0..calls.len()).filter(|&at| calls[at].what == "rename file"));
    assert!(renames.len() >= 8, "{calls:?}");
    for at in renames {
        let file = &calls[at];
        let last = calls[..at].iter().rfind(|it| it.inode == file.inode);
        let is_synced = last.is_some_and(|it| it.len_bytes == file.len_bytes);
        assert!(is_synced || file.len_bytes == 0, "{at} of {calls:?}");
        assert_eq!(calls[at + 1].what, "sync directory", "{at} of {calls:?}");
    }
}
