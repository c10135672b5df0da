//! A disk that is full, or that cannot sync.

use super::*;

#[track_caller]
fn assert_refuses_writes(client: &mut Client, reason: &str) {
    for request in ["SET refused 1", "DEL old", "EVAL 'return redis.call(\"del\", \"old\")' 0"] {
        let reply = client.round_trip(request);
        assert!(reply.starts_with("-MISCONF") && reply.contains(reason), "{request}: {reply}");
    }
    client.check(&[("GET old", "$1\r\n1\r\n"), ("PING", "+PONG\r\n")]);
}

fn wait_for_status(client: &mut Client, name: &str, status: &str) {
    wait_until(name, || &client.info("persistence")[name] == status);
}

#[test]
fn a_full_disk_refuses_writes_until_the_log_can_be_written_again() {
    for flags in [LOGGING, ALWAYS] {
        let mut server = Server::with(flags);
        let [mut client, mut unlucky, ..] = server.connect_several();
        client.ok("SET old 1");
        wait_until("it is written", || server.read(FIRST_INCREMENT).contains("old"));
        let sound = server.read(FIRST_INCREMENT);
        server.process().limit_file_bytes(Some(4 * KB as u64));
        let reply = unlucky.round_trip(&format!("SET large {}", "x".repeat(8 * KB)));
        assert_eq!(reply.starts_with("-MISCONF"), flags == ALWAYS, "{reply}");
        wait_for_status(&mut client, "aof_last_write_status", "err");
        assert_refuses_writes(&mut client, "File too large");
        assert_eq!(client.call("STRLEN large").is_error(), flags == ALWAYS);
        wait_until("the failed write is taken back", || server.read(FIRST_INCREMENT) == sound);

        server.process().limit_file_bytes(None);
        wait_for_status(&mut client, "aof_last_write_status", "ok");
        client.ok("SET new 1");
        server.shut_down("");
        server.restart_with("--aof-load-truncated no");
        assert_eq!(server.connect().integer("EXISTS old large new refused"), 3);
    }
}

#[test]
fn a_blocked_client_is_not_given_what_the_log_could_not_take() {
    let disk = FaultyDisk::new();
    let server = disk.launch(ALWAYS).load();
    let [mut pusher, mut blocked, ..] = server.connect_several();
    blocked.send("BLPOP list 0");
    wait_until("it blocks", || pusher.stat("blocked_clients") == 1);
    disk.impose("fail write log");
    for reply in [pusher.round_trip("RPUSH list element"), blocked.read().wire()] {
        assert!(reply.starts_with("-MISCONF") && reply.contains("No space left"), "{reply}");
    }
}

#[test]
fn after_a_failed_sync_only_a_rewrite_lets_writes_in_again() {
    for policy in ["everysec", "always"] {
        let disk = FaultyDisk::new();
        let mut server = disk.launch(ALWAYS).load();
        let [mut client, mut unlucky, ..] = server.connect_several();
        client.ok("SET old 1");
        client.ok(&format!("CONFIG SET appendfsync {policy}"));
        disk.impose("fail sync log");
        disk.stall(HOLD_SNAPSHOT, || {
            assert_eq!(unlucky.call("SET unlucky 1").is_error(), policy == "always");
        });
        disk.lift("fail sync log");
        assert_refuses_writes(&mut client, "Input/output error");

        disk.lift(HOLD_SNAPSHOT);
        wait_for_status(&mut client, "aof_last_write_status", "ok");
        client.ok("SET new 1");
        server.shut_down("");
        server.restart();
        assert_eq!(server.connect().integer("EXISTS old unlucky new refused"), 3);
    }
}

#[test]
fn a_failed_rewrite_leaves_the_log_working() {
    for rule in [
        "fail write snapshot",
        "fail sync snapshot",
        "fail write manifest",
        "fail sync manifest",
        "fail sync directory",
    ] {
        let disk = FaultyDisk::new();
        let mut server = disk.launch(ALWAYS).load();
        let mut client = server.connect();
        client.pipeline(["SELECT 1", "INCR count"]);
        disk.impose(rule);
        rewrite(&mut client);
        client.info("persistence").check(&[("aof_last_bgrewrite_status", "err")]);
        assert_eq!(client.integer("INCR count"), 2, "{rule}");
        assert!(!file_names(server.path(FOLDER)).iter().any(|name| name.starts_with("temp")));
        let copy = Launch::levee().flags(LOGGING).on_copy_of(&server).load();

        disk.lift(rule);
        rewrite(&mut client);
        assert_eq!(file_names(server.path(FOLDER)).len(), 3, "{rule}");
        server.restart();
        for server in [&copy, &server] {
            assert_eq!(server.connect().pipeline(["SELECT 1", "GET count"])[1].integer(), 2);
        }
    }
}

#[test]
fn a_log_that_cannot_be_begun_refuses_writes_and_leaves_nothing_behind() {
    for rule in ["fail write snapshot", "fail sync manifest", "fail sync directory"] {
        let disk = FaultyDisk::new();
        let mut server = disk.launch("").load();
        let mut client = server.connect();
        client.pipeline(["SET old 1", "SAVE"]);
        fs::create_dir(server.path(FOLDER)).unwrap();
        disk.impose(rule);
        client.ok("CONFIG SET appendonly yes");
        client.wait_for_saves();
        assert_refuses_writes(&mut client, "its base could not be written");
        client.ok("CONFIG SET appendonly no");
        client.ok("SET new 1");
        client.wait_for_saves();
        assert_eq!(file_names(server.path(FOLDER)), [""; 0], "{rule}");

        disk.lift(rule);
        server.restart_with(LOGGING);
        assert_eq!(server.connect().integer("GET old"), 1);
    }
}

#[test]
fn a_failed_save_keeps_the_last_snapshot_and_refuses_writes_until_one_succeeds() {
    for rule in ["fail write snapshot", "fail sync snapshot"] {
        let disk = FaultyDisk::new();
        let server = disk.launch(SAVING).load();
        let mut client = server.connect();
        client.pipeline(["SET old 1", "SAVE"]);
        let good = fs::read(server.path(SNAPSHOT)).unwrap();
        add_bulk(&mut client, 3000);
        disk.impose(rule);
        save_in_background(&mut client);
        client.info("persistence").check(&[("rdb_last_bgsave_status", "err")]);
        assert_refuses_writes(&mut client, "stop-writes-on-bgsave-error");
        assert!(client.round_trip("SAVE").contains("temp-dump.rdb"));
        assert_eq!(fs::read(server.path(SNAPSHOT)).unwrap(), good);
        assert!(!server.path("temp-dump.rdb").exists());

        client.ok("CONFIG SET stop-writes-on-bgsave-error no");
        client.ok("SET allowed 1");
        client.ok("CONFIG SET stop-writes-on-bgsave-error yes");
        disk.lift(rule);
        client.ok("SAVE");
        client.ok("SET allowed 2");
    }
}

#[test]
fn saving_is_tried_again_until_space_returns() {
    let mut server = Server::with(SAVING);
    let mut client = server.connect();
    add_bulk(&mut client, 100);
    server.process().limit_file_bytes(Some(8 * KB as u64));
    save_in_background(&mut client);
    assert!(client.call("SET key 1").is_error());
    server.process().limit_file_bytes(None);
    wait_until("writes are let in", || !client.call("SET key 1").is_error());
    server.restart();
    assert_eq!(server.connect().integer("DBSIZE"), 100);
}

#[test]
fn a_server_that_cannot_keep_its_data_stops_only_by_force() {
    for flags in [SAVING, LOGGING] {
        let disk = FaultyDisk::new();
        let mut server = disk.launch(flags).load();
        let mut client = server.connect();
        disk.impose("fail write log");
        disk.impose("fail write snapshot");
        client.ok("SET key 1");
        client.check(&[("SHUTDOWN", "-ERR Errors trying to SHUTDOWN. Check logs.\r\n")]);
        server.process().signal(Signal::TERM);
        wait_until("it declines", || server.output().matches("Not stopping").count() == 2);
        assert_eq!(client.integer("GET key"), 1);
        server.shut_down("FORCE");
    }
}

#[test]
fn stopping_mends_a_log_that_cannot_be_added_to() {
    let disk = FaultyDisk::new();
    let mut server = disk.launch(LOGGING).load();
    disk.impose("fail write log");
    server.connect().ok("SET key 1");
    server.shut_down("");
    server.restart();
    assert_eq!(server.connect().integer("GET key"), 1);
}

#[test]
fn a_forced_stop_acknowledges_nothing_that_was_not_synced() {
    let disk = FaultyDisk::new();
    let mut server = disk.launch(ALWAYS).load();
    disk.impose("fail sync log");
    disk.impose("fail write snapshot");
    let mut client = server.connect();
    client.write("SET key 1\r\nSHUTDOWN FORCE\r\n");
    assert!(client.read_until_closed().starts_with("-MISCONF"));
    server.kill();
}

#[test]
fn turning_the_log_off_during_its_first_rewrite_is_no_failure() {
    let server = Server::start();
    let mut client = server.connect();
    add_bulk(&mut client, 2000);
    for _ in 0..40 {
        client.pipeline(["CONFIG SET appendonly yes", "BGREWRITEAOF"]);
        client.ok("CONFIG SET appendonly no");
        client.wait_for_saves();
    }
    assert!(!server.output().contains("ERROR"), "{}", server.output());
}
