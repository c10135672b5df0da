//! `CACHE.GET`, `CACHE.FILL` and `CACHE.RELEASE`: the states, and what ends a lease.

use std::time::{Duration, Instant};

use super::scene::{ERR, LATER, PURGES, Scene, WRONGTYPE};
use crate::harness::wait_until;

/// Each writes or deletes `n:k`, and leaves no such key.
const WRITES: [&str; 21] = [
    "EXPIRE n:k 0",
    "PEXPIREAT n:k 1",
    "DEL n:k",
    "UNLINK other n:k",
    "GETDEL n:k",
    "SET n:k v PXAT 1",
    "SET n:k v; RENAME n:k other",
    "MSET n:k v other v; MOVE n:k 1",
    "INCR n:k; EXPIRE n:k 0",
    "RPUSH n:k v; LPOP n:k",
    "HSET n:k f v; HDEL n:k f",
    "SADD n:k v; SPOP n:k",
    "RPUSH from v; RENAME from n:k; LPOP n:k",
    "RPUSH from v; COPY from n:k; LPOP n:k",
    "SELECT 1; RPUSH n:k v; MOVE n:k 0; SELECT 0; LPOP n:k",
    "SUNIONSTORE n:k nosuch",
    "MULTI; DEL n:k; EXEC",
    "EVAL 'return redis.call(\"del\", KEYS[1])' 1 n:k",
    "FLUSHDB",
    "FLUSHALL ASYNC",
    "SWAPDB 0 1",
];

#[test]
fn a_miss_is_loaded_once_in_either_protocol() {
    for (protocol, nil) in [(2, "$-1\r\n"), (3, "_\r\n")] {
        let mut scene = Scene::with("");
        scene.client.call(&format!("HELLO {protocol}"));
        for key in ["n:k", "outside"] {
            let lease = scene.client.call(&format!("CACHE.GET {key}"));
            let token = lease.items()[2].text();
            let expected = format!("*3\r\n$4\r\nload\r\n{nil}${}\r\n{token}\r\n", token.len());
            assert_eq!(lease.wire(), expected);
            scene.client.check(&[
                (&format!("CACHE.GET {key} WAIT 0"), &format!("*3\r\n$4\r\nbusy\r\n{nil}{nil}")),
                (&format!("EXISTS {key}"), ":0\r\n"),
                (&format!("CACHE.FILL {key} {token} VALUE 12"), ":1\r\n"),
                (&format!("CACHE.GET {key}"), &format!("*3\r\n$3\r\nhit\r\n$2\r\n12\r\n{nil}")),
                (&format!("INCR {key}"), ":13\r\n"),
                (&format!("TTL {key}"), ":-1\r\n"),
            ]);
        }
    }
}

#[test]
fn a_malformed_request_leaves_the_lease_good() {
    let mut scene = Scene::with("");
    scene.check(&[("CACHE.GET n:k", "load nil @t")]);
    for words in [
        "",
        "v",
        "VALUE",
        "VALUE v w",
        "ABSENT v",
        "VALUE v PX",
        "VALUE v PX 0",
        "VALUE v PX soon",
        "ABSENT EX -1",
        "VALUE v EX 9223372036854775807",
        "VALUE v TAGS",
    ] {
        scene.check(&[(&format!("CACHE.FILL n:k @t {words}"), ERR)]);
    }
    for words in ["", "n:k WAIT", "n:k WAIT -1", "n:k WAIT soon", "n:k NOW"] {
        scene.check(&[(&format!("CACHE.GET {words}"), ERR)]);
    }
    scene.check(&[
        ("CACHE.RELEASE n:k", ERR),
        ("RPUSH n:list v; CACHE.GET n:list", &format!("1; {WRONGTYPE}")),
        ("cache.fill n:k @t value TAGS px 9000000 tags PX", "1"),
        ("GET n:k; CACHE.PURGE TAG PX; GET n:k", "TAGS; OK; nil"),
    ]);
}

#[test]
fn a_token_is_good_once_and_for_its_own_key_only() {
    let mut scene = Scene::with("");
    scene.check(&[("CACHE.GET n:k; CACHE.GET n:j", "load nil @k; load nil @j")]);
    for token in ["''", "0", "1", "-1", "nonsense", "18446744073709551615", &"f".repeat(500), "@j"]
    {
        let requests = format!("CACHE.FILL n:k {token} VALUE v; CACHE.RELEASE n:k {token}");
        scene.check(&[(&requests, "0; 0")]);
    }
    scene.check(&[
        ("CACHE.FILL n:free @k VALUE v; CACHE.FILL n:free @k ABSENT", "0; 0"),
        ("a> SELECT 1; CACHE.GET n:k", "OK; load nil @elsewhere"),
        ("a> CACHE.FILL n:k @k VALUE v; DEL n:k", "0; 0"),
        ("b> CACHE.FILL n:k @k VALUE first", "1"),
        ("CACHE.FILL n:k @k VALUE second; CACHE.RELEASE n:k @k; GET n:k", "0; 0; first"),
        ("DEL n:k; CACHE.GET n:k", "1; load nil @again"),
        ("CACHE.FILL n:k @k VALUE third; CACHE.RELEASE n:k @again", "0; 1"),
        ("CACHE.RELEASE n:k @again; CACHE.FILL n:k @again VALUE v; DBSIZE", "0; 0; 0"),
    ]);
}

#[test]
fn a_lease_that_has_run_out_stores_nothing() {
    let mut scene = Scene::with("lease 20ms");
    scene.check(&[("CACHE.GET n:k", "load nil @t")]);
    wait_until("it runs out", || scene.figure("n", "loading") == 0);
    scene.check(&[("CACHE.FILL n:k @t VALUE v; CACHE.RELEASE n:k @t; EXISTS n:k", "0; 0; 0")]);
    scene.assert_figures(&[("leases_lapsed", 1), ("fills_refused", 1)]);
}

#[test]
fn every_write_delete_and_purge_revokes_a_lease() {
    for options in ["", "prefix elsewhere:"] {
        let mut scene = Scene::with(options);
        let purges = PURGES.iter().filter(|it| options.is_empty() || it.contains("PREFIX"));
        for requests in WRITES.iter().chain(purges) {
            scene.check(&[("FLUSHALL; CACHE.GET n:k", "OK; load nil @t")]);
            scene.ask(&format!("a> {requests}"));
            let filled = scene.ask("CACHE.FILL n:k @t VALUE old TAGS t");
            assert_eq!(filled, "0", "{options} {requests}");
            scene.fill("n:k", "VALUE new TAGS t");
        }
    }
}

#[test]
fn a_change_to_the_value_revokes_its_refresh() {
    let mut scene = Scene::with("refresh-early 100%");
    for request in ["SET n:k 1", "INCR n:k", "APPEND n:k 1", "SETBIT n:k 0 1", "PERSIST n:k"] {
        scene.check(&[("SET n:k 1 EX 9000", "OK"), LATER, ("CACHE.GET n:k", "refresh 1 @t")]);
        assert_eq!(scene.ask(&format!("{request}; CACHE.FILL n:k @t VALUE old")), "0", "{request}");
    }
}

#[test]
fn what_leaves_the_key_alone_leaves_its_lease() {
    let mut scene = Scene::with("");
    scene.check(&[("CACHE.GET n:k", "load nil @t")]);
    scene.ask(
        "a> GET n:k; TTL n:k; SET n:k v XX; SET n:j v; DEL n:j; CACHE.NAMESPACE SET m prefix m:; \
         CACHE.PURGE NAMESPACE m; CACHE.PURGE BELOW 50; CACHE.PURGE TAG u; CACHE.PURGE PREFIX n:j; \
         CACHE.NAMESPACE SET n priority 9; SELECT 1; SET n:k v; CACHE.PURGE PREFIX n:; FLUSHDB",
    );
    scene.check(&[("CACHE.FILL n:k @t VALUE v TAGS t", "1")]);
}

#[test]
fn no_change_of_namespaces_lets_a_revoked_fill_in() {
    let mut scene = Scene::with("");
    for requests in [
        "CACHE.NAMESPACE SET deep prefix n:k; CACHE.PURGE NAMESPACE deep",
        "CACHE.PURGE NAMESPACE deep; CACHE.NAMESPACE DEL deep",
        "CACHE.PURGE NAMESPACE n; CACHE.NAMESPACE SET deep prefix n:k",
        "CACHE.NAMESPACE DEL deep; CACHE.PURGE NAMESPACE n",
        "CACHE.NAMESPACE DEL n; DEL n:k",
        "CACHE.NAMESPACE SET n prefix n:; DEL n:k; CACHE.NAMESPACE DEL n",
    ] {
        scene.check(&[("CACHE.GET n:k", "load nil @t")]);
        assert_eq!(scene.ask(&format!("{requests}; CACHE.FILL n:k @t VALUE v")), "0", "{requests}");
    }
}

#[test]
fn an_absence_is_no_key_to_other_commands() {
    let mut scene = Scene::with("");
    scene.fill("n:k", "ABSENT");
    scene.check(&[
        ("GET n:k; EXISTS n:k; TYPE n:k; TTL n:k; DUMP n:k; LLEN n:k", "nil; 0; none; -2; nil; 0"),
        ("DBSIZE; RANDOMKEY; MEMORY USAGE n:k; CACHE.TAG n:k t", "0; nil; nil; 0"),
        ("RENAME n:k other", "-ERR no such key"),
        ("CACHE.GET n:k; CACHE.GET n:k", "absent nil nil; absent nil nil"),
        ("SET n:k v NX; CACHE.GET n:k", "OK; hit v nil"),
    ]);
    scene.assert_figures(&[("loads", 1), ("absences", 0)]);
}

#[test]
fn every_write_delete_and_purge_ends_an_absence_and_a_stale_value() {
    let mut scene = Scene::with("stale 1h");
    for requests in WRITES.iter().chain(&PURGES) {
        for is_stale in [false, true] {
            scene.ask("FLUSHALL");
            if is_stale {
                scene.fill_expired("n:k", "TAGS t");
            } else {
                scene.fill("n:k", "ABSENT TAGS t");
            }
            let reply = scene.ask(&format!("{requests}; CACHE.GET n:k"));
            assert!(reply.starts_with("load nil"), "{requests}: {reply}");
        }
    }
}

#[test]
fn an_absence_lasts_for_absent_ttl_unless_it_has_a_lifetime() {
    let mut scene = Scene::with("absent-ttl 200ms stale 1h");
    scene.fill("n:lasting", "ABSENT EX 9000");
    scene.fill("outside", "ABSENT PX 1");
    let began = Instant::now();
    scene.fill("n:k", "ABSENT");
    wait_until("it is forgotten", || scene.figure("n", "absences") == 1);
    assert!(began.elapsed() >= Duration::from_millis(199));
    scene.check(&[
        ("CACHE.GET n:k; CACHE.GET outside", "load nil @a; load nil @b"),
        ("CACHE.GET n:lasting", "absent nil nil"),
    ]);
}

#[test]
fn one_reader_refreshes_early_while_the_rest_hit() {
    let mut scene = Scene::with("refresh-early 100%");
    scene.check(&[
        ("SET n:k old; CACHE.GET n:k", "OK; hit old nil"),
        ("SET n:k old EX 9000", "OK"),
        LATER,
        ("GET n:k", "old"),
        ("a> CACHE.GET n:k", "refresh old @a"),
        ("CACHE.GET n:k; CACHE.RELEASE n:k @a", "hit old nil; 1"),
        ("b> CACHE.GET n:k", "refresh old @b"),
        ("b> CACHE.FILL n:k @b VALUE new; CACHE.GET n:k; TTL n:k", "1; hit new nil; -1"),
        ("EXPIRE n:k 9000", "1"),
        LATER,
        ("CACHE.GET n:k", "refresh new @c"),
        ("CACHE.FILL n:k @c ABSENT; EXISTS n:k; CACHE.GET n:k", "1; 0; absent nil nil"),
    ]);
}

/// Reads `key` until it stops hitting, and returns the state that it then has.
fn state_after_hits(scene: &mut Scene, key: &str) -> String {
    let mut state = String::new();
    wait_until("it stops hitting", || {
        state = scene.client.call(&format!("CACHE.GET {key}")).items()[0].text().to_owned();
        state != "hit"
    });
    state
}

#[test]
fn a_refresh_comes_only_in_the_last_part_of_a_life() {
    let mut scene = Scene::with("refresh-early 50%");
    for (key, due_ms) in [("n:k", 200), ("outside", 360)] {
        // A busy machine may let the whole of the last part go by.
        wait_until("a reader is sent early", || {
            let began = Instant::now();
            scene.ask("FLUSHALL");
            scene.fill(key, "VALUE v PX 400");
            let state = state_after_hits(&mut scene, key);
            assert!(began.elapsed() >= Duration::from_millis(due_ms - 10), "{key}: {state}");
            state == "refresh"
        });
    }
    scene.ask("FLUSHALL; CACHE.NAMESPACE SET n refresh-early 0%");
    for key in ["n:k", "outside"] {
        scene.ask(&format!("SET {key} v PX 200"));
        assert_eq!(state_after_hits(&mut scene, key), "load", "{key}");
    }
}

#[test]
fn an_expired_value_is_served_while_its_reload_is_under_way_or_failing() {
    let mut scene = Scene::with("stale 1h");
    scene.fill_expired("n:k", "");
    scene.check(&[
        ("GET n:k; TTL n:k; STRLEN n:k; DBSIZE", "nil; -2; 0; 0"),
        ("a> CACHE.GET n:k", "refresh old @a"),
        ("CACHE.GET n:k; CACHE.RELEASE n:k @a", "stale old nil; 1"),
        ("CACHE.GET n:k; CACHE.GET n:k", "refresh old @b; stale old nil"),
        ("CACHE.FILL n:k @b VALUE new; CACHE.GET n:k", "1; hit new nil"),
        ("EXPIRE n:k 0; CACHE.GET n:k", "1; load nil @c"),
    ]);
    scene.ask("SET n:set old PX 1; SET n:counter 5 PX 1; RPUSH n:list v; PEXPIRE n:list 1");
    scene.until("DBSIZE", "0");
    scene.check(&[(
        "CACHE.GET n:set; CACHE.GET n:list; INCR n:counter",
        "refresh old @d; load nil @e; 1",
    )]);
}

#[test]
fn a_stale_value_is_dropped_when_its_time_is_up() {
    let mut scene = Scene::with("stale 50ms");
    scene.fill_expired("n:k", "");
    wait_until("it is dropped", || scene.figure("n", "stale_values") == 0);
    scene.check(&[("CACHE.GET n:k", "load nil @t")]);
}

#[test]
fn a_refresh_outlives_the_expiry_of_the_old_value() {
    for options in ["", "stale 1h"] {
        let mut scene = Scene::with(&format!("refresh-early 100% {options}"));
        scene.outlive_refresh("n:k", "t");
        scene.check(&[("CACHE.FILL n:k @t VALUE new; GET n:k", "1; new")]);
    }
}

#[test]
fn a_fill_is_a_write_to_watchers_and_subscribers() {
    let mut scene = Scene::with("");
    scene.check(&[
        ("CONFIG SET notify-keyspace-events KA", "OK"),
        ("events> SUBSCRIBE __keyspace@0__:n:k", "subscribe __keyspace@0__:n:k 1"),
        ("a> WATCH n:k", "OK"),
        ("CACHE.GET n:k", "load nil @t"),
        ("a> MULTI; PING; EXEC; WATCH n:k", "OK; QUEUED; PONG; OK"),
        ("CACHE.FILL n:k @t VALUE v", "1"),
        ("a> MULTI; EXEC", "OK; nil"),
        ("events>", "message __keyspace@0__:n:k set"),
    ]);
}

#[test]
fn a_key_that_leaves_its_namespace_leaves_its_stale_value_behind() {
    let mut scene = Scene::with("stale 1h");
    scene.fill_expired("n:k", "");
    scene.check(&[("CACHE.NAMESPACE DEL n; CACHE.GET n:k", "1; load nil @t")]);
}
