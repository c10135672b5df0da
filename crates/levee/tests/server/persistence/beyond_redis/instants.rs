//! A snapshot is one instant, whatever happens while it is being written.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use super::*;
use crate::harness::PATIENCE;

/// More than waits between the event loops and the disk, so that a stalled save has keys to go.
const BULK_KEYS: usize = 4000;

#[test]
fn a_snapshot_is_untouched_by_what_follows_its_instant() {
    let disk = FaultyDisk::new();
    let mut server = disk.launch("").load();
    let mut client = server.connect();
    add_every_type(&mut client, "kept");
    add_bulk(&mut client, BULK_KEYS);
    server.shut_down("SAVE");
    server.restart();
    let expected = contents(&server);
    for changes in [
        &["FLUSHALL", "SET bulk:1 new", "FUNCTION FLUSH"][..],
        &["FLUSHDB ASYNC", "SET bulk:1 new", "SWAPDB 0 9", "FLUSHDB"],
        &["SWAPDB 0 9", "DEL kept:small:set", "SELECT 9", "RENAME bulk:1 bulk:2", "MOVE bulk:3 0"],
        &["LPOP kept:large:list", "HSET kept:large:hash field-1 new", "EXPIRE bulk:1 100"],
    ] {
        let mut client = server.connect();
        disk.stall(HOLD_SNAPSHOT, || client.check(&[("BGSAVE", SAVE_STARTED)]));
        client.for_each(0..changes.len(), |n| changes[n].to_owned());
        disk.lift(HOLD_SNAPSHOT);
        client.wait_for_saves();
        client.info("persistence").check(&[("rdb_last_bgsave_status", "ok")]);
        assert_ne!(client.stat("rdb_changes_since_last_save"), 0);
        server.restart();
        assert_holds(&server, &expected);
    }
}

#[test]
fn concurrent_transfers_keep_their_sum_in_every_snapshot() {
    const ACCOUNTS: usize = 3000;
    let server = Server::with("--threads 4");
    let mut client = server.connect();
    add_bulk(&mut client, BULK_KEYS);
    client.for_each(0..ACCOUNTS, |n| format!("SET account:{n} 100"));
    let (is_over, started) = (AtomicBool::new(false), Instant::now());
    let transfer = |mut client: Client| {
        while !is_over.load(Ordering::Relaxed) && started.elapsed() < PATIENCE {
            let [from, to] = [(); 2].map(|()| fastrand::usize(..ACCOUNTS));
            let (take, give) = (format!("DECR account:{from}"), format!("INCR account:{to}"));
            client.pipeline(["MULTI", &take, &give, "EXEC"].repeat(5));
        }
    };
    let copies = thread::scope(|scope| {
        for client in server.connect_several() {
            scope.spawn(|| transfer(client));
        }
        let copies = [(); 5].map(|()| {
            save_in_background(&mut client);
            Launch::levee().on_copy_of(&server)
        });
        is_over.store(true, Ordering::Relaxed);
        copies
    });
    for copy in copies {
        let reads = (0..ACCOUNTS).map(|n| format!("GET account:{n}"));
        let balances = copy.load().connect().pipeline(reads);
        assert_eq!(balances.iter().map(Reply::integer).sum::<i64>(), 100 * ACCOUNTS as i64);
    }
}

#[test]
fn one_job_runs_at_a_time_and_the_next_waits_its_turn() {
    let disk = FaultyDisk::new();
    let mut server = disk.launch("").load();
    let mut client = server.connect();
    disk.stall(HOLD_SNAPSHOT, || client.check(&[("BGREWRITEAOF", REWRITE_STARTED)]));
    assert!(client.round_trip("BGSAVE").contains("Use BGSAVE SCHEDULE"));
    client.check(&[
        ("BGREWRITEAOF", "-ERR Background append only file rewriting already in progress\r\n"),
        ("BGSAVE SCHEDULE", "+Background saving scheduled\r\n"),
    ]);
    disk.lift(HOLD_SNAPSHOT);
    wait_until("it is saved", || server.path(SNAPSHOT).exists());
    client.wait_for_saves();

    disk.stall(HOLD_SNAPSHOT, || client.check(&[("BGSAVE", SAVE_STARTED)]));
    client.check(&[
        ("BGSAVE", "-ERR Background save already in progress\r\n"),
        ("SAVE", "-ERR Background save already in progress\r\n"),
        ("CONFIG SET appendonly yes", "+OK\r\n"),
        ("SET key 1", "+OK\r\n"),
    ]);
    let info = client.info("persistence");
    info.check(&[("rdb_bgsave_in_progress", "1"), ("aof_rewrite_scheduled", "1")]);
    client.check(&[("BGREWRITEAOF", "+Background append only file rewriting scheduled\r\n")]);
    disk.lift(HOLD_SNAPSHOT);
    client.wait_for_saves();
    server.restart_with(LOGGING);
    assert_eq!(server.connect().integer("GET key"), 1);
}

#[test]
fn a_stalled_snapshot_slows_writers_before_it_takes_much_memory() {
    let disk = FaultyDisk::new();
    let server = disk.launch("").load();
    let [mut writer, mut reader, ..] = server.connect_several();
    add_bulk(&mut writer, 3 * BULK_KEYS);
    let before = reader.stat("rdb_changes_since_last_save");
    disk.stall(HOLD_SNAPSHOT, || reader.check(&[("BGSAVE", SAVE_STARTED)]));
    thread::scope(|scope| {
        scope.spawn(|| add_bulk(&mut writer, 3 * BULK_KEYS));
        let mut changes = || reader.stat("rdb_changes_since_last_save") - before;
        let mut last = 0;
        wait_until("the writer has come to a halt", || {
            let earlier = std::mem::replace(&mut last, changes());
            last > 0 && last == earlier && (0..50).all(|_| changes() == last)
        });
        assert_eq!(reader.integer("STRLEN bulk:0"), KB as i64);
        disk.lift(HOLD_SNAPSHOT);
        assert!(last < 2 * BULK_KEYS, "{last}");
    });
}
