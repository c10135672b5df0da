//! `cache-aside yes`: plain `GET` and `SET` take leases and fill them.

use std::time::{Duration, Instant};

use super::scene::{LATER, PURGES, Scene};
use crate::harness::wait_until;

fn aside(options: &str) -> Scene {
    Scene::with(&format!("cache-aside yes {options}"))
}

#[test]
fn one_reader_gets_nil_and_the_rest_wait_for_a_set_from_any_connection() {
    let mut scene = aside("");
    for (read, fill) in [
        ("GET n:k", "SET n:k v"),
        ("GET n:k", "SET n:k v NX EX 9000"),
        ("MGET n:k", "SETEX n:k 9000 v"),
        ("GETEX n:k EX 9000", "PSETEX n:k 9000000 v"),
        ("GET n:k", "SETNX n:k v"),
        ("GET n:k", "MSET other v n:k v"),
        ("GET n:k", "MSETNX other v n:k v"),
    ] {
        scene.ask("FLUSHALL; CONFIG RESETSTAT");
        scene.check(&[
            (&format!("loader> {read}"), "nil"),
            ("a> GET n:k", "waits"),
            ("b> CACHE.GET n:k", "waits"),
        ]);
        scene.ask(fill);
        scene.check(&[("a>", "v"), ("b>", "hit v nil")]);
        scene.assert_figures(&[("loads", 1), ("fills", 1), ("loads_saved", 2), ("loading", 0)]);
    }
}

#[test]
fn plain_readers_share_the_loads_of_those_with_tokens() {
    aside("").check(&[
        ("CACHE.GET n:k; CACHE.GET n:none", "load nil @k; load nil @none"),
        ("a> GET n:k", "waits"),
        ("CACHE.FILL n:k @k VALUE v; CACHE.FILL n:none @none ABSENT", "1; 1"),
        ("a>", "v"),
        ("a> GET n:none; GET n:none", "nil; nil"),
        ("b> GET n:none; SET n:none v; GET n:none", "nil; OK; v"),
    ]);
}

#[test]
fn other_keys_and_other_commands_are_as_ever() {
    let mut scene = aside("");
    scene.check(&[
        ("GET outside; DEL outside; SET outside v; GET outside", "nil; 0; OK; v"),
        ("EXISTS n:k; STRLEN n:k; HGET n:k f; DEL n:k; SET n:k v; GET n:k", "0; 0; nil; 0; OK; v"),
        ("DEL n:k; SET n:k w; SET n:k x NX; GET n:k", "1; OK; nil; w"),
        ("RPUSH n:list v; MGET n:list; GET n:list", "1; nil; -WRONGTYPE ..."),
    ]);
    scene.assert_figures(&[("loads", 0)]);
    scene.ask("CACHE.NAMESPACE SET n cache-aside no");
    scene.check(&[("GET n:j; DEL n:j; SET n:j v; GET n:j", "nil; 0; OK; v")]);
}

#[test]
fn only_a_value_that_was_a_fill_is_refreshed_early() {
    let mut scene = aside("refresh-early 100%");
    scene.check(&[
        ("SET n:own v EX 9000; GET n:k; SET n:k old EX 9000", "OK; nil; OK"),
        LATER,
        ("GET n:own; CACHE.GET n:own", "v; hit v nil"),
        ("a> GET n:k", "nil"),
        ("b> GET n:k; MGET n:k", "old; old"),
        ("a> SET n:k new EX 9000", "OK"),
        LATER,
        ("a> GET n:k", "nil"),
        ("b> GET n:k", "new"),
        ("a> SET n:k newer NX; GET n:k", "OK; newer"),
        ("SET n:k own NX; SET n:k own EX 9000", "nil; OK"),
        LATER,
        ("GET n:k", "own"),
    ]);
    scene.assert_figures(&[("refreshes", 2)]);
}

#[test]
fn a_stale_value_is_served_while_one_reader_reloads() {
    let mut scene = aside("stale 1h");
    scene.ask("GET n:k; SET n:k old PX 1");
    scene.until("EXISTS n:k", "0");
    scene.check(&[
        ("a> GET n:k", "nil"),
        ("b> GET n:k; MGET n:k; EXISTS n:k", "old; old; 0"),
        ("a> SET n:k new", "OK"),
        ("b> GET n:k", "new"),
    ]);
}

#[test]
fn a_reader_that_has_waited_in_vain_gets_nil_and_loads() {
    let mut scene = aside("wait 50ms");
    let began = Instant::now();
    scene.check(&[("a> GET n:k", "nil"), ("b> GET n:k; GET n:k", "nil; nil")]);
    assert!(began.elapsed() >= Duration::from_millis(49));
    scene.check(&[("b> SET n:k v; GET n:k", "OK; v")]);
}

#[test]
fn some_reads_never_wait() {
    aside("").check(&[
        ("loader> GET n:k; GET n:k", "nil; nil"),
        ("holder> GET n:own", "nil"),
        ("holder> GET n:k", "nil"),
        ("a> MGET n:k outside", "nil nil"),
        ("b> GETEX n:k EX 9000", "nil"),
        ("c> MULTI; GET n:k; EXEC", "OK; QUEUED; nil"),
        ("d> EVAL 'return redis.call(\"get\", KEYS[1])' 1 n:k", "nil"),
        ("SET n:own v", "OK"),
        ("holder> GET n:k", "waits"),
    ]);
}

#[test]
fn a_wait_ends_when_its_connection_asks_for_anything_but_the_same_key() {
    aside("").check(&[
        ("GET n:k", "nil"),
        ("a> GET n:k", "waits"),
        ("a> GET n:k; GET n:k", "waits"),
        ("b> GET n:k", "waits"),
        ("b> PING", "nil; PONG"),
        ("c> GET n:k; GET n:k; GET other", "nil; nil; nil"),
        ("a>", "waits"),
        ("SET n:k v", "OK"),
        ("a>", "v; v; v"),
        ("GET n:j", "nil"),
        ("a> GET n:j", "waits"),
        ("a> get n:j", "waits"),
        ("a> GET n:k", "nil; nil; v"),
    ]);
}

#[test]
fn the_next_waiter_loads_when_the_loader_dies() {
    let mut scene = aside("");
    scene.check(&[("loader> GET n:k", "nil"), ("a> GET n:k", "waits"), ("b> GET n:k", "waits")]);
    scene.hang_up("loader");
    scene.check(&[("a>", "nil"), ("b>", "waits"), ("a> SET n:k v", "OK"), ("b>", "v")]);
}

#[test]
fn after_a_delete_or_a_purge_sets_are_dropped_until_every_nil_is_answered() {
    let mut scene = aside("");
    for request in ["DEL n:k", "UNLINK n:k", "FLUSHDB", "FLUSHALL"].iter().chain(&PURGES[1..]) {
        println!("{request}");
        scene.check(&[("a> DEL n:k; GET n:k", "...; nil"), ("b> MGET n:k", "nil")]);
        scene.ask(&format!("CONFIG RESETSTAT; {request}"));
        scene.check(&[
            ("a> SET n:k old; EXISTS n:k", "OK; 0"),
            ("c> GET n:k", "waits"),
            ("d> GET n:k", "waits"),
            ("b> MSET n:k old other v; EXISTS n:k; GETDEL other", "OK; 0; v"),
            ("c>", "nil"),
            ("c> SET n:k new", "OK"),
            ("d>", "new"),
        ]);
        scene.assert_figures(&[("fills_refused", 2), ("fills", 1)]);
    }
}

#[test]
fn any_nil_that_is_still_unanswered_after_the_fill_counts_too() {
    let mut scene = aside("");
    for read in [
        "MGET n:k",
        "GETEX n:k",
        "GET n:k; PING",
        "MULTI; GET n:k; EXEC",
        "MULTI; PING; SELECT 0; GET n:k; EXEC",
        "EVAL 'return redis.call(\"get\", KEYS[1])' 1 n:k",
        "EVAL_RO 'return redis.call(\"get\", \"n:k\")' 0",
    ] {
        println!("{read}");
        scene.ask("a> DEL n:k; GET n:k");
        scene.ask(&format!("b> {read}"));
        scene.check(&[
            ("a> SET n:k old", "OK"),
            ("DEL n:k", "1"),
            ("b> SET n:k old; EXISTS n:k", "OK; 0"),
            ("GET n:k; SET n:k new; GET n:k", "nil; OK; new"),
        ]);
    }
}

#[test]
fn a_wait_that_is_ended_by_another_client_gives_a_nil_that_counts() {
    let mut scene = aside("");
    let unblock = format!("CLIENT UNBLOCK {}", scene.id_of("b"));
    scene.check(&[
        ("a> GET n:k", "nil"),
        ("b> GET n:k", "waits"),
        (&unblock, "1"),
        ("b>", "nil"),
        ("a> SET n:k old; DEL n:k", "OK; 1"),
        ("b> SET n:k old; EXISTS n:k", "OK; 0"),
    ]);
}

#[test]
fn purging_a_tag_of_the_old_value_drops_its_refresh() {
    aside("refresh-early 100%").check(&[
        ("GET n:k; SET n:k old EX 9000; CACHE.TAG n:k t", "nil; OK; 1"),
        LATER,
        ("a> GET n:k", "nil"),
        ("CACHE.PURGE TAG t", "OK"),
        ("a> SET n:k old; EXISTS n:k", "OK; 0"),
    ]);
}

#[test]
fn a_nil_that_is_never_answered_keeps_a_deleted_key_uncached_only_for_the_lease() {
    let mut scene = aside("lease 200ms");
    let began = Instant::now();
    scene.check(&[("a> GET n:k; DEL n:k", "nil; 0")]);
    wait_until("it is stored", || {
        scene.ask("MGET n:k") == "nil" && scene.ask("SET n:k new; EXISTS n:k") == "1"
    });
    assert!(began.elapsed() >= Duration::from_millis(199));
}

#[test]
fn a_hot_key_is_served_though_some_nil_is_always_unanswered() {
    for (ending, then) in [("PING", "v"), ("DEL n:k", "nil"), ("CACHE.PURGE TAG t", "nil")] {
        let mut scene = aside("");
        scene.check(&[("a> MGET n:k", "nil"), ("b> MGET n:k", "nil"), ("DEL n:k", "0")]);
        let mut turns = ["a", "b"].into_iter().cycle().take(100);
        let dropped =
            turns.position(|name| scene.ask(&format!("{name}> SET n:k v; MGET n:k")) != "nil");
        assert_eq!(dropped, Some(18));
        scene.ask(ending);
        scene.check(&[("c> MGET n:k; EXISTS n:k", &format!("{then}; 0"))]);
        if then == "v" {
            scene.check(&[("b> SET n:k v; GET n:k; SET n:k new; GET n:k", "OK; nil; OK; new")]);
        }
    }
}

#[test]
fn a_dropped_set_nx_answers_nil_and_the_next_get_takes_no_lease() {
    for (request, refusal) in [("SET n:k old NX", "nil"), ("SETNX n:k old", "0")] {
        aside("").check(&[
            ("a> GET n:k", "nil"),
            ("DEL n:k", "0"),
            (&format!("a> {request}; GET n:k"), &format!("{refusal}; nil")),
            ("b> GET n:k", "nil"),
            ("a> GET n:k", "waits"),
            ("b> SET n:k new NX", "OK"),
            ("a>", "new"),
        ]);
    }
}

#[test]
fn a_key_that_is_not_being_cached_misses_at_once_until_it_is_stored() {
    let mut scene = aside("lease 20ms max-loads 1");
    scene.check(&[("a> GET n:k", "nil")]);
    wait_until("it runs out", || scene.figure("n", "leases_lapsed") == 1);
    scene.check(&[
        ("CACHE.NAMESPACE SET n lease 1h", "OK"),
        ("b> GET n:k", "nil"),
        ("c> GET n:k", "nil"),
        ("d> GET n:other", "nil"),
        ("e> GET n:k", "nil"),
        ("SET n:other v; SET n:k v; SET n:k v; SET n:k v; DEL n:k", "OK; OK; OK; OK; 1"),
        ("f> GET n:k", "nil"),
        ("g> GET n:k", "waits"),
    ]);
}

#[test]
fn plain_misses_past_max_loads_queue_for_a_turn() {
    aside("max-loads 1").check(&[
        ("a> GET n:1", "nil"),
        ("b> GET n:2", "waits"),
        ("c> GET n:3", "waits"),
        ("a> SET n:1 v", "OK"),
        ("b>", "nil"),
        ("c>", "waits"),
        ("b> SET n:2 v", "OK"),
        ("c>", "nil"),
    ]);
}

#[test]
fn a_fill_is_dropped_when_it_is_given_a_tag_that_was_purged_since_its_nil() {
    aside("").check(&[
        ("SET tagged v; CACHE.TAG tagged t; MGET n:k n:j", "OK; 1; nil nil"),
        ("a> CACHE.PURGE TAG t", "OK"),
        ("MSET n:k old n:j v; CACHE.TAG n:k u t; CACHE.TAG n:j u; KEYS n:*", "OK; 1; 1; n:j"),
        ("GET n:k; SET n:k new; CACHE.TAG n:k t; GET n:k", "nil; OK; 1; new"),
    ]);
}

#[test]
fn nobody_waits_for_the_nil_after_a_dropped_set_nx_and_it_lets_no_old_value_in() {
    aside("").check(&[
        ("a> GET n:k; DEL n:k; SET n:k old NX; GET n:k", "nil; 0; nil; nil"),
        ("DEL n:k", "0"),
        ("b> GET n:k; SET n:k new; GET n:k", "nil; OK; new"),
        ("a> SET n:k old; EXISTS n:k", "OK; 0"),
    ]);
}

#[test]
fn a_set_that_answers_that_nil_is_not_taken_for_a_slower_readers() {
    aside("").check(&[
        ("slow> GET n:k", "nil"),
        ("a> MGET n:k", "nil"),
        ("DEL n:k", "0"),
        ("a> SET n:k old NX; GET n:k; SET n:k new", "nil; nil; OK"),
        ("slow> SET n:k old; EXISTS n:k", "OK; 0"),
    ]);
}
