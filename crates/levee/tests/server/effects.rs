//! What the log says in place of a request. Random workloads are in `comparison::replay`.

use std::fs;

use crate::comparison::Contents;
use crate::harness::{Client, Launch, Reply, Server, wait_until};

const LOGGING: &str = "--appendonly yes --appendfsync always";

/// The commands in the log, less those that only frame others.
fn logged(server: &Server) -> Vec<String> {
    let paths = fs::read_dir(server.path("appendonlydir")).unwrap().map(|it| it.unwrap().path());
    let log = paths.filter(|path| path.to_string_lossy().ends_with("incr.aof")).max().unwrap();
    let bytes = fs::read(log).unwrap();
    let (mut rest, mut commands) = (&bytes[..], Vec::new());
    while !rest.is_empty() {
        if rest[0] == b'#' {
            rest = rest.splitn(2, |&byte| byte == b'\n').nth(1).unwrap_or_default();
            continue;
        }
        // The server may be in the middle of a write.
        let Ok(command) = Reply::read(&mut rest) else { break };
        let mut words = Vec::from_iter(command.items().iter().map(|word| word.text().to_owned()));
        words[0].make_ascii_uppercase();
        commands.push(words.join(" "));
    }
    commands.retain(|command| !["SELECT 0", "MULTI", "EXEC"].contains(&command.as_str()));
    commands
}

/// Replaces each time within a day of now by `T`.
fn timeless(command: &str) -> String {
    let now_ms = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis();
    let is_time = |word: &str| word.parse().is_ok_and(|ms: u128| ms.abs_diff(now_ms) < 86_400_000);
    Vec::from_iter(command.split(' ').map(|word| if is_time(word) { "T" } else { word })).join(" ")
}

fn logging_server(flags: &str) -> (Server, Client) {
    let server = Launch::levee().flags(LOGGING).flags(flags).load();
    let client = server.connect();
    (server, client)
}

#[track_caller]
fn assert_survives_a_restart(server: &mut Server, flags: &str) {
    let held = Contents::of(server);
    server.shut_down("");
    server.restart_with(flags);
    Contents::of(server).assert_same_as(&held, "after a restart");
}

#[test]
fn a_request_is_logged_as_its_result() {
    let (server, mut client) = logging_server("");
    for (request, expected) in [
        ("SET k 1 EX 100 GET", "SET k 1 PXAT T"),
        ("SETEX k 100 1", "SET k 1 PXAT T"),
        ("SET k 2 IFEQ 1 KEEPTTL", "SET k 2 KEEPTTL"),
        ("SET k 3 IFEQ 1", ""),
        ("INCRBYFLOAT k 0.5", "SET k 2.5 KEEPTTL"),
        ("GETEX k PX 50000", "PEXPIREAT k T"),
        ("EXPIRE k -1", "DEL k"),
        ("MSETEX 2 a 1 b 2 NX EX 100", "SET a 1 PXAT T; SET b 2 PXAT T"),
        ("DELIFEQ a 1", "DEL a"),
        ("DELEX b IFNE 1", "DEL b"),
        ("HSETEX h EX 100 FIELDS 2 a 1 b 2", "HSET h a 1 b 2; HPEXPIREAT h T FIELDS 2 a b"),
        ("HINCRBYFLOAT h a 0.5", "HSET h a 1.5; HPEXPIREAT h T FIELDS 1 a"),
        ("HEXPIRE h 200 NX FIELDS 2 a missing", ""),
        ("HGETEX h PERSIST FIELDS 2 a missing", "HSET h a 1.5"),
        ("HEXPIRE h 0 FIELDS 1 b", "HDEL h b"),
        ("HGETDEL h FIELDS 2 a b", "HDEL h a"),
        ("SADD s a", "SADD s a"),
        ("SPOP s", "SREM s a"),
        ("RPUSH l a b", "RPUSH l a b"),
        ("BLPOP missing l 0", "LPOP l 1"),
        ("BRPOPLPUSH l m 0", "LMOVE l m RIGHT LEFT"),
        ("XADD x MAXLEN ~ 1 5-* f v", "XADD x 5-0 f v"),
        ("XGROUP CREATE x g 0", "XGROUP CREATE x g 0"),
        (
            "XREADGROUP GROUP g c STREAMS x >",
            "XGROUP CREATECONSUMER x g c; XCLAIM x g c 0 5-0 TIME T RETRYCOUNT 1 FORCE JUSTID; \
             XGROUP SETID x g 5-0 ENTRIESREAD 1",
        ),
        ("XREADGROUP GROUP g c STREAMS x >", ""),
        ("XREADGROUP GROUP g c STREAMS x 0", "XCLAIM x g c 0 5-0 TIME T RETRYCOUNT 2 FORCE JUSTID"),
        ("XTRIM x MINID ~ 6", "XTRIM x MAXLEN 0"),
        ("XAUTOCLAIM x g c 0 0", "XACK x g 5-0"),
        ("BF.MADD f a a", "BF.RESERVE f 0.01 100 EXPANSION 2; BF.MADD f a"),
    ] {
        let before = logged(&server).len();
        assert!(!client.call(request).is_error(), "{request}");
        let commands = Vec::from_iter(logged(&server)[before..].iter().map(|it| timeless(it)));
        assert_eq!(commands.join("; "), expected, "{request}");
    }
}

#[test]
fn fields_that_expire_unseen_are_logged_by_name() {
    let (mut server, mut client) = logging_server("");
    client.for_each(0..3000, |number| format!("HSET large f{number} 1"));
    let fields = Vec::from_iter((1..3000).map(|number| format!("f{number}"))).join(" ");
    client.pipeline([
        &format!("HPEXPIRE large 1 FIELDS 2999 {fields}"),
        "HSET small a 1 b 1",
        "HPEXPIRE small 1 FIELDS 1 a",
        "HSETEX spent PX 1 FIELDS 1 a 1",
    ]);
    wait_until("the fields are logged", || {
        let log = logged(&server);
        let deletions = log.iter().filter_map(|command| command.strip_prefix("HDEL large "));
        deletions.flat_map(|fields| fields.split(' ')).count() == 2999
            && ["HDEL small a", "DEL spent"].iter().all(|it| log.contains(&it.to_string()))
    });
    client.pipeline(["HINCRBY large f7 1", "HINCRBY small a 1", "LPUSH spent a"]);
    assert_survives_a_restart(&mut server, "");
}

#[test]
fn what_a_blocked_client_takes_is_logged_after_what_woke_it() {
    let (server, mut client) = logging_server("");
    for (wait, write, expected) in [
        ("BRPOP a b 0", "RPUSH b x", "RPOP b 1"),
        ("BLMOVE a b LEFT RIGHT 0", "RPUSH a x", "LMOVE a b LEFT RIGHT"),
        ("BZMPOP 0 1 z MAX COUNT 2", "ZADD z 1 x", "ZPOPMAX z 2"),
    ] {
        let mut waiter = server.connect();
        waiter.send(wait);
        wait_until("it blocks", || client.stat("blocked_clients") == 1);
        client.call(write);
        waiter.read();
        assert_eq!(logged(&server).last_chunk().unwrap(), &[write, expected]);
    }
}

#[test]
fn a_log_replays_under_other_settings() {
    let (mut server, mut client) = logging_server("--bf-error-rate 0.001 --bf-initial-size 7");
    client.for_each(0..50, |number| format!("BF.ADD filter {number}"));
    client.pipeline(["BF.RESERVE other 0.1 5", "SETRANGE long 2000000 x", "SETBIT bits 9999999 1"]);
    let payload = client.call("DUMP filter");
    client.call_binary(&[b"RESTORE", b"copy", b"100000", payload.bytes()]);
    let flags = "--bf-error-rate 0.1 --bf-expansion-factor 5 --proto-max-bulk-len 1mb";
    assert_survives_a_restart(&mut server, flags);
}

#[test]
fn a_trim_that_levee_lacks_stops_the_load_by_name() {
    let mut redis = Launch::current_redis().flags(LOGGING).load();
    redis.connect().pipeline(["XADD x KEEPREF 1 f v", "XADD x DELREF MAXLEN 1 2 f v"]);
    redis.shut_down("");
    let output = Launch::levee().flags(LOGGING).on_copy_of(&redis).refusal();
    assert!(output.contains("DELREF"), "{output}");
}

#[test]
fn a_count_that_has_wrapped_around_does_not_stop_the_load() {
    let mut valkey = Launch::valkey().flags(LOGGING).load();
    valkey.connect().pipeline([
        "XADD x 1 f v",
        "XADD x 2 f v",
        "XGROUP CREATE x g 1 ENTRIESREAD 9223372036854775807",
        "XREADGROUP GROUP g c STREAMS x >",
    ]);
    valkey.shut_down("");
    assert!(logged(&valkey).last().unwrap().ends_with("ENTRIESREAD -9223372036854775808"));
    let levee = Launch::levee().flags(LOGGING).on_copy_of(&valkey).load();
    assert_eq!(levee.connect().integer("XACK x g 2"), 1);
}
