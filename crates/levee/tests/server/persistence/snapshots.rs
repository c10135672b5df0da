//! `SAVE`, `BGSAVE`, schedules, and saving on the way out.

use rustix::process::Signal;

use super::*;
use crate::harness::{Launch, wait_until};

#[test]
fn flushing_everything_is_saved_at_once() {
    let mut server = Server::with("--save 3600 1");
    let mut client = server.connect();
    client.pipeline(["SET k v", "SAVE", "FLUSHALL"]);
    wait_until("the flush is saved", || client.stat("rdb_changes_since_last_save") == 0);
    server.shut_down("NOSAVE");
    assert_eq!(Launch::levee().on_copy_of(&server).load().connect().integer("DBSIZE"), 0);
}

#[test]
fn a_snapshot_holds_every_type_database_and_library() {
    for compression in ["yes", "no"] {
        let mut server = Server::with(&format!("--rdbcompression {compression}"));
        let mut client = server.connect();
        add_every_type(&mut client, "saved");
        let expected = contents(&server);
        assert_ne!(client.stat("rdb_changes_since_last_save"), 0);
        if compression == "yes" {
            client.ok("SAVE")
        } else {
            save_in_background(&mut client)
        }
        client.info("persistence").check(&[
            ("rdb_changes_since_last_save", "0"),
            ("rdb_last_bgsave_status", "ok"),
            ("rdb_saves", "1"),
        ]);
        assert_eq!(client.integer("LASTSAVE") as usize, client.stat("rdb_last_save_time"));
        client.ok("SET unsaved 1");

        server.restart();
        assert_holds(&server, &expected);
        assert_eq!(server.connect().stat("rdb_last_load_keys_loaded"), 16);
    }
}

#[test]
fn a_save_asked_for_in_a_transaction_holds_all_of_it() {
    let mut server = Server::start();
    let mut client = server.connect();
    client.check(&[
        ("BGSAVE NOW", "-ERR syntax error\r\n"),
        ("BGSAVE SCHEDULE NOW", "-ERR syntax error\r\n"),
    ]);
    let replies = client.pipeline(["MULTI", "SET a 1", "BGSAVE", "SET b 1", "EXEC"]);
    assert_eq!(replies[4].wire(), "*3\r\n+OK\r\n+Background saving scheduled\r\n+OK\r\n");
    wait_until("it is saved", || server.path(SNAPSHOT).exists());
    server.restart();
    assert_eq!(server.connect().integer("DBSIZE"), 2);
}

#[test]
fn a_schedule_saves_once_both_its_time_and_its_changes_are_reached() {
    let mut server = Server::with("--save '1 3 3600 1'");
    let mut client = server.connect();
    client.pipeline(["SET a 1", "SET b 1"]);
    wait_until("the time has passed", || client.stat("uptime_in_seconds") >= 2);
    assert!(!server.path(SNAPSHOT).exists());
    client.ok("SET c 1");
    wait_until("it is saved", || client.stat("rdb_changes_since_last_save") == 0);
    server.restart();
    assert_eq!(server.connect().integer("DBSIZE"), 3);
}

#[test]
fn stopping_saves_as_the_settings_and_options_say() {
    for (flags, way, saves) in [
        (SAVING, Ok(""), true),
        (SAVING, Ok("NOW FORCE"), true),
        (SAVING, Ok("NOSAVE"), false),
        ("", Ok(""), false),
        ("", Ok("SAVE"), true),
        (SAVING, Err(Signal::TERM), true),
        (SAVING, Err(Signal::INT), true),
        ("", Err(Signal::TERM), false),
        ("--shutdown-on-sigterm save", Err(Signal::TERM), true),
        ("--shutdown-on-sigterm save", Err(Signal::INT), false),
        ("--save '3600 1' --shutdown-on-sigint nosave", Err(Signal::INT), false),
    ] {
        let mut server = Server::with(flags);
        server.connect().ok("SET key 1");
        match way {
            Ok(options) => server.shut_down(options),
            Err(signal) => server.process().signal(signal),
        }
        assert_eq!(server.wait_for_exit().code(), Some(0));
        server.restart();
        assert_eq!(server.connect().integer("DBSIZE"), i64::from(saves), "{flags} {way:?}");
    }
}

#[test]
fn a_key_that_expired_meanwhile_is_not_loaded() {
    let mut server = Server::start();
    let mut client = server.connect();
    client.pipeline(["SET brief 1 PX 1000", "SET lasting 1 EX 1000", "SAVE"]);
    wait_until("it expires", || client.integer("EXISTS brief") == 0);
    server.restart();
    server.connect().check(&[("KEYS *", "*1\r\n$7\r\nlasting\r\n")]);
}

#[test]
fn a_snapshot_keeps_how_each_key_has_been_used() {
    for (policy, option) in [("lru", "IDLETIME"), ("lfu", "FREQ")] {
        let flags = format!("--maxmemory 100mb --maxmemory-policy allkeys-{policy}");
        let mut server = Server::with(&flags);
        let mut client = server.connect();
        client.ok("SET fresh 1");
        let payload = client.call("DUMP fresh");
        let restore: [&[u8]; _] =
            [b"RESTORE", b"used", b"0", payload.bytes(), option.as_bytes(), b"100"];
        assert!(client.call_binary(&restore).is_status("OK"));
        server.shut_down("SAVE");
        server.restart();
        let [used, fresh] = ["used", "fresh"]
            .map(|key| server.connect().integer(&format!("OBJECT {option} {key}")));
        assert!((90..140).contains(&used) && fresh < 40, "{policy}: {used} and {fresh}");
    }
}
