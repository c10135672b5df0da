//! Items in snapshots and logs.

use std::path::Path;

use super::{guest, levee};
use crate::harness::{Launch, Server, wait_until};

const SAVING: &str = "--save '3600 1'";
const LOGGING: &str = "--appendonly yes";
const ALWAYS: &str = "--appendonly yes --appendfsync always";

const READ_ALL: &str = "gets plain joined count touched stale gone flushed";

/// Changes items in every way, and returns what is then read.
fn populate(server: &Server) -> String {
    server.connect().ok("SET key v");
    let mut client = server.connect_memcached();
    client.check(&[
        ("set flushed 0 0 1|v", "STORED"),
        ("flush_all", "OK"),
        ("set plain 4294967295 9000 1|v", "STORED"),
        ("set joined 7 0 1|a", "STORED"),
        ("append joined 0 0 1|b", "STORED"),
        ("set count 1 0 2|10", "STORED"),
        ("decr count 1", "9"),
        ("set touched 2 1 1|v", "STORED"),
        ("touch touched 0", "TOUCHED"),
        ("ms stale 1 F3|v", "HD"),
        ("md stale I", "HD"),
        ("set gone 0 0 1|v", "STORED"),
        ("delete gone", "DELETED"),
    ]);
    client.call(READ_ALL)
}

#[track_caller]
fn assert_whole(server: &Server, before: &str) {
    let mut client = server.connect_memcached();
    client.check(&[(READ_ALL, before), ("mg touched t", "HD t-1"), ("mg stale", "HD X W")]);
    assert!((1..=9000).contains(&guest(server).integer("TTL plain")));
    let mut cas = || client.call("mg plain c")["HD c".len()..].parse::<u64>().unwrap();
    let old = cas();
    server.connect_memcached().check(&[("set plain 0 0 1|w", "STORED")]);
    assert!(cas() > old);
}

#[test]
fn items_survive_a_clean_restart() {
    for (flags, is_rewritten) in [(SAVING, false), (LOGGING, false), (LOGGING, true)] {
        let mut server = levee("").flags(flags).load();
        let before = populate(&server);
        if is_rewritten {
            server.connect().call("BGREWRITEAOF");
            server.connect().wait_for_saves();
        }
        server.shut_down("");
        server.restart_with("--threads 1");
        assert_whole(&server, &before);
    }
}

#[test]
fn a_crash_keeps_items_only_under_always() {
    let mut server = levee("").flags(ALWAYS).load();
    let before = populate(&server);
    server.restart();
    assert_whole(&server, &before);

    let mut server = levee("").flags(SAVING).load();
    populate(&server);
    server.connect().ok("SAVE");
    server.restart();
    server.connect_memcached().check(&[(READ_ALL, "END")]);
    assert_eq!(server.connect().integer("EXISTS key"), 1);
}

#[test]
fn redis_and_a_levee_without_the_port_load_the_files_and_see_no_item() {
    for flags in [SAVING, LOGGING] {
        let mut server = levee("").flags(flags).load();
        populate(&server);
        server.connect_memcached().check(&[("flush_all 9000", "OK")]);
        server.shut_down("");
        for launch in [Launch::reference(), Launch::current_redis(), Launch::levee()] {
            let other = launch.flags(flags).on_copy_of(&server).load();
            let keyspace = other.connect().call("INFO keyspace");
            let lines = Vec::from_iter(keyspace.text().lines().filter(|it| it.starts_with("db")));
            assert!(matches!(lines[..], [line] if line.starts_with("db0:keys=1,")), "{lines:?}");
        }
    }
}

#[test]
fn items_follow_a_change_in_the_number_of_databases() {
    for flags in [SAVING, LOGGING] {
        let mut server = levee("").flags(flags).load();
        let before = populate(&server);
        server.shut_down("");
        server.restart_with("--databases 20");
        server.connect_memcached().check(&[(READ_ALL, &before)]);
        assert_eq!(guest(&server).integer("DBSIZE"), 0);
    }
}

#[test]
fn a_delayed_flush_outlives_a_restart() {
    for flags in [SAVING, LOGGING] {
        let mut server = levee("").flags(flags).load();
        server.connect_memcached().check(&[("set k 0 0 1|v", "STORED"), ("flush_all 1", "OK")]);
        server.shut_down("");
        server.restart();
        let mut client = server.connect_memcached();
        wait_until("it is flushed", || client.call("get k") == "END");
        client.check(&[("set j 0 0 1|v", "STORED")]);
        server.shut_down("");
        server.restart();
        server.connect_memcached().check(&[("get k j", "VALUE j 0 1|v|END")]);
    }
}

#[test]
fn files_with_items_of_version_1_open_whole() {
    let files = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/items-1");
    let log = "--appendonly yes --appenddirname items --appendfilename items.aof";
    for flags in ["--dbfilename items.rdb", log] {
        let server = levee("").flags(flags).on_copy_of_dir(&files).load();
        server.connect_memcached().check(&[
            ("mg first v f c t", "VA 1 f7 c100 t-1|v"),
            ("mg second v f c", "VA 2 f4294967295 c200 X W|ab"),
            ("mg gone", "EN"),
        ]);
    }
}
