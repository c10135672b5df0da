//! Readers that wait for another's load, and how the lease passes among them.

use std::iter;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::scene::{LATER, PURGES, Scene};
use crate::harness::{Client, wait_until, words};

const GET: &str = "CACHE.GET n:k";

/// The client `loader` has the lease `@first`, for which `a` and then `b` wait.
fn queue_up(scene: &mut Scene) {
    scene.check(&[
        ("loader> FLUSHALL; CACHE.GET n:k", "OK; load nil @first"),
        ("a> CACHE.GET n:k", "waits"),
        ("b> CACHE.GET n:k", "waits"),
    ]);
}

#[test]
fn a_crowd_that_misses_together_loads_once() {
    const CROWD: usize = 100;
    let mut scene = Scene::with("");
    let mut crowd = Vec::from_iter((0..CROWD).map(|_| scene.server.connect()));
    crowd.iter_mut().for_each(|client| client.send(GET));
    scene.await_blocked(CROWD - 1);
    wait_until("one has the lease", || crowd.iter().any(Client::has_input));
    let mut loader = crowd.swap_remove(crowd.iter().position(Client::has_input).unwrap());
    let token = loader.read().items()[2].text().to_owned();
    assert_eq!(loader.integer(&format!("CACHE.FILL n:k {token} VALUE v")), 1);
    crowd.iter_mut().for_each(|client| assert_eq!(words(&client.read()), "hit v nil"));
    scene.assert_figures(&[("loads", 1), ("loads_saved", CROWD - 1), ("loading", 0)]);
}

#[test]
fn waiters_get_whatever_is_stored() {
    let mut scene = Scene::with("");
    for (requests, expected) in [
        ("CACHE.FILL n:k @first ABSENT", "absent nil nil"),
        ("SET n:k written", "hit written nil"),
        ("SET from renamed; RENAME from n:k", "hit renamed nil"),
        ("SELECT 1; SET n:k swapped; SELECT 0; SWAPDB 0 1", "hit swapped nil"),
        ("MULTI; CACHE.FILL n:k @first VALUE 1; INCR n:k; EXEC", "hit 2 nil"),
        (
            "EVAL 'return redis.call(\"cache.fill\", KEYS[1], ARGV[1], \"VALUE\", 3)' 1 n:k @first",
            "hit 3 nil",
        ),
        ("RPUSH n:k v", "-WRONGTYPE ..."),
    ] {
        queue_up(&mut scene);
        scene.ask(requests);
        scene.check(&[("a>", expected), ("b>", expected)]);
    }
}

#[test]
fn the_next_waiter_loads_when_the_lease_is_released_revoked_or_refused() {
    let mut scene = Scene::with("");
    let others = [
        "CACHE.RELEASE n:k @first",
        "CACHE.PURGE TAG t; CACHE.FILL n:k @first VALUE old TAGS t",
        "DEL n:k",
        "FLUSHALL",
        "SWAPDB 0 1",
    ];
    for requests in others.iter().chain(&PURGES[1..]) {
        println!("{requests}");
        queue_up(&mut scene);
        scene.ask(requests);
        scene.check(&[
            ("a>", "load nil @a"),
            ("b>", "waits"),
            ("CACHE.FILL n:k @first VALUE old; CACHE.GET n:k WAIT 0", "0; busy nil nil"),
            ("a> CACHE.FILL n:k @a VALUE new", "1"),
            ("b>", "hit new nil"),
        ]);
    }
}

#[test]
fn a_change_of_namespaces_strands_no_waiter() {
    let mut scene = Scene::with("");
    for change in ["SET deep prefix n:k lease 1h wait 1h", "DEL deep", "DEL n"] {
        queue_up(&mut scene);
        scene.ask(&format!("CACHE.NAMESPACE {change}"));
        // Whether the lease survives the move is the server's choice.
        if scene.ask("CACHE.FILL n:k @first VALUE v") == "0" {
            scene.check(&[("a>", "load nil @a"), ("CACHE.FILL n:k @a VALUE v", "1")]);
        } else {
            scene.check(&[("a>", "hit v nil")]);
        }
        scene.check(&[("b>", "hit v nil")]);
    }
}

#[test]
fn the_lease_passes_in_order_of_arrival_among_those_still_there() {
    let mut scene = Scene::with("");
    queue_up(&mut scene);
    for name in ["c", "d", "e", "f"] {
        scene.check(&[(&format!("{name}> {GET}"), "waits")]);
    }
    scene.hang_up("a");
    let [c, e] = ["c", "e"].map(|name| scene.id_of(name));
    scene.check(&[
        (&format!("CLIENT UNBLOCK {c}; CLIENT UNBLOCK {e} ERROR"), "1; 1"),
        ("c>", "busy nil nil"),
        ("e>", "-UNBLOCKED ..."),
        ("c> CACHE.GET n:k", "waits"),
    ]);
    for name in ["b", "d", "f", "c"] {
        scene.check(&[("CACHE.RELEASE n:k @first", "1"), (&format!("{name}>"), "load nil @first")]);
    }
}

#[test]
fn the_next_waiter_loads_when_the_loader_hangs() {
    let mut scene = Scene::with("lease 100ms");
    let began = Instant::now();
    scene.check(&[
        ("a> CACHE.GET n:k", "load nil @a"),
        ("b> CACHE.GET n:k", "load nil @b"),
        ("c> CACHE.GET n:k", "load nil @c"),
        ("CACHE.FILL n:k @a VALUE v; CACHE.FILL n:k @b VALUE v", "0; 0"),
    ]);
    assert!(began.elapsed() >= Duration::from_millis(198));
}

#[test]
fn the_next_waiter_loads_when_the_loader_dies_but_only_once_in_a_row() {
    let mut scene = Scene::with("");
    queue_up(&mut scene);
    let began = Instant::now();
    scene.hang_up("loader");
    scene.check(&[("a>", "load nil @a")]);
    assert!(began.elapsed() >= Duration::from_millis(249));
    scene.hang_up("a");
    scene.check(&[
        ("c> CACHE.GET n:k WAIT 400", "busy nil nil"),
        ("CACHE.FILL n:k @first VALUE old; CACHE.FILL n:k @a VALUE new", "0; 1"),
        ("b>", "hit new nil"),
    ]);
}

#[test]
fn a_reader_is_told_busy_when_its_wait_is_over() {
    let mut scene = Scene::with("wait 50ms");
    scene.check(&[(GET, "load nil @t"), ("a> CACHE.GET n:k WAIT 9000000", "waits")]);
    for (request, least_ms) in [(GET, 50), ("CACHE.GET n:k WAIT 120", 120)] {
        let began = Instant::now();
        scene.check(&[(&format!("b> {request}"), "busy nil nil")]);
        assert!(began.elapsed() >= Duration::from_millis(least_ms - 1), "{request}");
    }
    scene.check(&[("CACHE.FILL n:k @t VALUE v", "1"), ("a>", "hit v nil")]);
    scene.assert_figures(&[("shed", 2)]);
}

#[test]
fn nothing_waits_in_a_transaction_or_a_script() {
    let script = "EVAL 'return redis.call(\"cache.get\", KEYS[1])' 1";
    Scene::with("").check(&[
        (&format!("{script} n:k"), "load nil @k"),
        (
            "MULTI; CACHE.GET n:j; CACHE.GET n:j; EXEC",
            "OK; QUEUED; QUEUED; load nil @j busy nil nil",
        ),
        ("a> MULTI; CACHE.GET n:k WAIT 9000000; EXEC", "OK; QUEUED; busy nil nil"),
        (&format!("b> {script} n:j"), "busy nil nil"),
        ("CACHE.FILL n:k @k VALUE v; CACHE.FILL n:j @j VALUE v", "1; 1"),
    ]);
}

#[test]
fn requests_behind_a_waiter_wait_too_unless_it_holds_a_lease() {
    Scene::with("").check(&[
        ("a> CACHE.GET n:a", "load nil @a"),
        ("b> CACHE.GET n:b", "load nil @b"),
        ("c> CACHE.GET n:a; SET behind v", "waits"),
        ("a> CACHE.GET n:b", "waits"),
        ("b> CACHE.GET n:a", "waits"),
        ("EXISTS behind", "0"),
        ("a> CACHE.FILL n:a @a VALUE v", "busy nil nil; 1"),
        ("b>", "hit v nil"),
        ("c>", "hit v nil; OK"),
        ("b> CACHE.GET n:b; CACHE.FILL n:b @b VALUE v", "busy nil nil; 1"),
    ]);
}

#[test]
fn a_pipeline_waits_in_vain_only_once() {
    Scene::with("").check(&[
        ("CACHE.GET n:k; CACHE.GET n:j", "load nil @k; load nil @j"),
        ("a> CACHE.GET n:k WAIT 10; CACHE.GET n:j; PING", "busy nil nil; busy nil nil; PONG"),
        ("a> CACHE.GET n:j", "waits"),
    ]);
}

#[test]
fn misses_past_max_loads_queue_for_a_turn() {
    let mut scene = Scene::with("max-loads 2 stale 1h refresh-early 100%");
    scene.fill_expired("n:old", "");
    scene.check(&[
        (
            "CACHE.GET n:1; CACHE.GET n:2; CACHE.GET outside",
            "load nil @1; load nil @2; load nil @o",
        ),
        ("CACHE.GET n:3 WAIT 0; CACHE.GET n:old", "busy nil nil; stale old nil"),
        ("SET n:due v EX 9000", "OK"),
        LATER,
        ("CACHE.GET n:due", "hit v nil"),
        ("a> CACHE.GET n:3", "waits"),
        ("b> CACHE.GET n:4", "waits"),
        ("c> CACHE.GET n:3", "waits"),
        ("d> SELECT 1", "OK"),
        ("d> CACHE.GET n:5", "waits"),
        ("e> CACHE.GET n:6", "waits"),
        ("f> CACHE.GET n:7", "waits"),
        ("g> CACHE.GET n:8", "waits"),
        ("CACHE.FILL n:1 @1 VALUE v", "1"),
        ("a>", "load nil @3"),
        ("b>", "waits"),
        ("CACHE.RELEASE n:2 @2", "1"),
        ("b>", "load nil @4"),
        ("CACHE.FILL n:3 @3 ABSENT", "1"),
        ("c>", "absent nil nil"),
        ("d>", "load nil @5"),
        ("SET n:7 written", "OK"),
        ("f>", "hit written nil"),
        ("DEL n:4", "0"),
        ("e>", "load nil @6"),
        ("g>", "waits"),
        ("CACHE.NAMESPACE SET n max-loads none", "OK"),
        ("g>", "load nil @8"),
    ]);
}

#[test]
fn a_cold_start_never_has_more_than_max_loads_at_once() {
    const KEYS: usize = 150;
    let mut scene = Scene::with("max-loads 4");
    let (loading, server) = (&AtomicUsize::new(0), &scene.server);
    thread::scope(|scope| {
        for reader in 0..16 {
            let mut client = server.connect();
            scope.spawn(move || {
                for key in (0..KEYS).map(|n| (n + reader / 2 * 19) % KEYS) {
                    let reply = client.call(&format!("CACHE.GET n:{key}"));
                    if reply.items()[0].text() != "load" {
                        assert_eq!(words(&reply), format!("hit {key} nil"));
                        continue;
                    }
                    assert!(loading.fetch_add(1, Ordering::SeqCst) < 4);
                    client.ping();
                    loading.fetch_sub(1, Ordering::SeqCst);
                    let token = reply.items()[2].text();
                    assert_eq!(
                        client.integer(&format!("CACHE.FILL n:{key} {token} VALUE {key}")),
                        1
                    );
                }
            });
        }
    });
    scene.assert_figures(&[("loads", KEYS), ("loading", 0), ("shed", 0)]);
}

#[test]
fn a_client_side_cache_hears_of_a_change_to_what_it_waited_for() {
    let mut scene = Scene::with("cache-aside yes");
    scene.ask("a> HELLO 3; CLIENT TRACKING ON");
    for (read, filled, expected) in [
        ("CACHE.GET n:1", "VALUE v", "hit v nil"),
        ("CACHE.GET n:2", "ABSENT", "absent nil nil"),
        ("GET n:3", "VALUE v", "v"),
    ] {
        let (_, key) = read.split_once(' ').unwrap();
        scene.check(&[
            (&format!("CACHE.GET {key}"), "load nil @t"),
            (&format!("a> {read}"), "waits"),
            (&format!("CACHE.FILL {key} @t {filled}"), "1"),
        ]);
        // It may be told of the fill first.
        let client = scene.named("a");
        let reply = iter::repeat_with(|| client.read()).find(|reply| reply.kind() != b'>');
        assert_eq!(words(&reply.unwrap()), expected);
        scene.ask(&format!("DEL {key}"));
        scene.check(&[("a> PING", &format!("invalidate {key}"))]);
        while !scene.named("a").read().is_status("PONG") {}
    }
}

#[test]
fn whatever_ends_a_lease_or_the_limit_gives_the_next_key_its_turn() {
    for (options, request) in [
        ("lease 100ms", "PING"),
        ("", "SET n:k v"),
        ("", "FLUSHALL"),
        ("", "CACHE.PURGE NAMESPACE n"),
        ("", "CACHE.NAMESPACE SET n max-loads 2"),
        ("", "CACHE.NAMESPACE SET deep prefix n:j"),
        ("", "CACHE.NAMESPACE DEL n"),
    ] {
        println!("{request}");
        let mut scene = Scene::with(&format!("max-loads 1 {options}"));
        scene.check(&[(GET, "load nil @k")]);
        scene.named("a").send("CACHE.GET n:j");
        wait_until("it waits or is served", || {
            scene.client.stat("blocked_clients") == 1 || scene.named("a").has_input()
        });
        scene.ask(request);
        scene.check(&[("a>", "load nil @j")]);
    }
}
