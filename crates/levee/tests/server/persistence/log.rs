//! Keeping the log, rewriting it, and turning it on and off.

use super::*;
use crate::harness::wait_until;

#[test]
fn the_log_brings_everything_back_under_each_policy() {
    for policy in ["always", "everysec", "no"] {
        let mut server = Server::with(&format!("{LOGGING} --appendfsync {policy}"));
        let mut client = server.connect();
        add_every_type(&mut client, "rewritten");
        rewrite(&mut client);
        add_every_type(&mut client, "appended");
        let expected = contents(&server);
        server.shut_down("");
        server.restart();
        assert_holds(&server, &expected);
    }
}

#[test]
fn a_log_goes_on_after_a_restart_in_the_right_database() {
    let mut server = Server::with(ALWAYS);
    for db in [5, 0, 5] {
        server.connect().pipeline([&format!("SELECT {db}"), "INCR runs"]);
        server.restart();
    }
    server.connect().check(&[
        ("GET runs", "$1\r\n1\r\n"),
        ("SELECT 5", "+OK\r\n"),
        ("GET runs", "$1\r\n2\r\n"),
    ]);
}

#[test]
fn a_rewrite_leaves_one_base_and_one_increment() {
    let server = Server::with(ALWAYS);
    let mut client = server.connect();
    client.for_each(0..1000, |_| "INCR counter".to_owned());
    assert!(client.stat("aof_current_size") > 20_000);
    rewrite(&mut client);
    assert!(client.stat("aof_current_size") < 500);
    assert_eq!(
        server.read(MANIFEST),
        "file appendonly.aof.2.base.rdb seq 2 type b\nfile appendonly.aof.2.incr.aof seq 2 type i\n"
    );
    wait_until("the old files are gone", || file_names(server.path(FOLDER)).len() == 3);
}

#[test]
fn a_log_that_has_grown_is_rewritten() {
    let mut server = Server::with(&format!("{ALWAYS} --auto-aof-rewrite-min-size 10kb"));
    let mut client = server.connect();
    client.for_each(0..2000, |_| "INCR counter".to_owned());
    wait_until("it is rewritten", || client.stat("aof_current_size") <= 10 * 1024);
    server.restart();
    assert_eq!(server.connect().integer("GET counter"), 2000);
}

#[test]
fn the_log_can_be_turned_on_and_off_and_its_policy_changed_under_load() {
    let mut server = Server::start();
    let mut clients = server.connect_several();
    let changes = [
        "appendonly yes",
        "appendfsync always",
        "appendonly no",
        "appendonly yes",
        "appendfsync no",
        "appendonly no",
        "appendfsync everysec",
        "appendonly yes",
        "appendfsync always",
    ];
    for change in changes {
        clients.iter_mut().for_each(|client| client.write("INCR counter\r\n".repeat(100)));
        server.connect().ok(&format!("CONFIG SET {change}"));
        for client in &mut clients {
            (0..100).for_each(|_| _ = client.read().integer());
        }
    }
    clients[0].wait_for_saves();
    let count = clients[0].integer("INCR counter");
    assert_eq!(count as usize, changes.len() * 600 + 1);
    server.restart_with(LOGGING);
    assert_eq!(server.connect().integer("GET counter"), count);
}

#[test]
fn a_rewrite_without_the_log_writes_a_folder_to_start_from() {
    let mut server = Server::start();
    let mut client = server.connect();
    client.ok("SET key 1");
    rewrite(&mut client);
    client.ok("SET key 2");
    server.restart_with(ALWAYS);
    assert_eq!(server.connect().integer("INCR key"), 2);
    server.restart();
    assert_eq!(server.connect().integer("GET key"), 2);
}

#[test]
fn the_log_is_preferred_to_the_snapshot() {
    let mut server = Server::with(ALWAYS);
    server.connect().pipeline(["SET key 1", "SAVE", "SET key 2"]);
    server.restart();
    assert_eq!(server.connect().integer("GET key"), 2);
    server.restart_with("--appendonly no");
    assert_eq!(server.connect().integer("GET key"), 1);
}

#[test]
fn the_single_file_of_redis_6_is_taken_over() {
    let mut server = Server::start();
    server.connect().ok("SET key 1");
    server.shut_down("SAVE");
    let preamble = fs::read(server.path(SNAPSHOT)).unwrap();
    fs::remove_file(server.path(SNAPSHOT)).unwrap();
    let commands = b"*2\r\n$4\r\nINCR\r\n$3\r\nkey\r\n";
    fs::write(server.path("appendonly.aof"), [&preamble[..], commands].concat()).unwrap();
    for expected in [3, 4] {
        server.restart_with(ALWAYS);
        assert_eq!(server.connect().integer("INCR key"), expected);
    }
}

#[test]
fn debug_loads_the_files_again() {
    let server = Server::with("--enable-debug-command yes");
    let mut client = server.connect();
    add_every_type(&mut client, "first");
    let expected = contents(&server);
    client.ok("DEBUG RELOAD");
    rewrite(&mut client);
    client.ok("SET unlogged 1");
    client.ok("DEBUG LOADAOF");
    assert_holds(&server, &expected);

    client.ok("CONFIG SET appendonly yes");
    client.wait_for_saves();
    for (count, reload) in [(1, "DEBUG RELOAD"), (2, "DEBUG LOADAOF"), (3, "DEBUG LOADAOF")] {
        assert_eq!(client.integer("INCR count"), count);
        client.ok(reload);
    }
    assert_eq!(client.integer("GET count"), 3);
}
