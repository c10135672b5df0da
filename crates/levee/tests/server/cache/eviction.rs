//! Quotas, who pays when the server is full, and what floods of bookkeeping may take.

use std::ops::Range;

use super::scene::Scene;
use crate::harness::{FaultyDisk, KB, MB, wait_until};

/// A value is large, so that few writes fill the server.
const VALUE_BYTES: usize = 4000;
const ROOM_BYTES: usize = 8 * MB;
/// About how many values there is room for.
const ROOM: usize = 1600;
const FLOOD: usize = ROOM * 3 / 2;

const NAMESPACES: &str = "namespace low prefix low: priority 10
    namespace n prefix n: lease 1h absent-ttl 1h
    namespace peer prefix peer:
    namespace high prefix high: priority 90";

/// A server with room for [`ROOM`] values, and its `maxmemory`.
fn limited(settings: &str) -> (Scene, usize) {
    let mut scene = Scene::configured(&format!("{NAMESPACES}\n{settings}"));
    let maxmemory = scene.client.stat("used_memory") + ROOM_BYTES;
    scene.client.ok(&format!("CONFIG SET maxmemory {maxmemory}"));
    (scene, maxmemory)
}

/// Writes keys, none of which may be refused.
#[track_caller]
fn write(scene: &mut Scene, name: &str, numbers: Range<usize>) {
    let value = "v".repeat(VALUE_BYTES);
    scene.client.for_each(numbers, |n| format!("SET {name}:{n} {value}"));
}

fn held(scene: &mut Scene, name: &str) -> usize {
    scene.client.call(&format!("KEYS {name}:*")).items().len()
}

#[track_caller]
fn assert_within(actual: usize, expected: Range<usize>) {
    assert!(expected.contains(&actual), "{actual} is not within {expected:?}");
}

#[test]
fn past_its_quota_a_namespace_evicts_its_own_keys_but_not_the_hot_ones() {
    let mut scene = Scene::configured(&format!("{NAMESPACES}\nnamespace n maxmemory 4mb"));
    write(&mut scene, "low", 0..100);
    write(&mut scene, "n:hot", 0..50);
    for round in 0..25 {
        scene.client.for_each(0..50, |n| format!("GET n:hot:{n}"));
        write(&mut scene, "n", round * 100..(round + 1) * 100);
    }
    assert_within(scene.figure("n", "bytes"), 3 * MB..4 * MB + 64 * KB);
    assert_within(held(&mut scene, "n:hot"), 45..51);
    assert_eq!(held(&mut scene, "low"), 100);
    let evictions = scene.figure("n", "evictions");
    assert_eq!(scene.figure("n", "keys") + evictions, 2550);
    assert_eq!(scene.client.stat("evicted_keys"), evictions);

    scene.ask("CACHE.NAMESPACE SET n maxmemory 1mb; SET n:k v");
    wait_until("it fits the new quota", || scene.figure("n", "bytes") < MB + 64 * KB);
}

#[test]
fn a_quota_covers_every_database_and_values_that_grow_in_place() {
    let mut scene = Scene::with("maxmemory 1mb");
    let value = "v".repeat(VALUE_BYTES);
    for db in 0..3 {
        scene.ask(&format!("SELECT {db}"));
        scene.client.for_each(0..400, |n| format!("RPUSH n:{} {value}", n % 100));
        assert_within(scene.figure("n", "bytes"), MB / 2..MB + 64 * KB);
    }
    let refusal = scene.client.round_trip(&format!("SET n:huge {}", "v".repeat(2 * MB)));
    assert!(refusal.starts_with("-OOM "), "{refusal}");
    scene.client.for_each(0..400, |_| format!("RPUSH n:growing {value}"));
    assert_within(scene.figure("n", "bytes"), 0..MB + 64 * KB);
}

#[test]
fn stale_values_go_before_live_ones() {
    let mut scene = Scene::with("maxmemory 4mb stale 1h");
    write(&mut scene, "n:live", 0..300);
    scene.fill_each("n:old", 0..500, &format!("VALUE {} PX 1", "v".repeat(VALUE_BYTES)));
    wait_until("they expire", || scene.figure("n", "stale_values") == 500);
    write(&mut scene, "n:live", 300..700);
    assert_eq!(held(&mut scene, "n:live"), 700);
    assert_within(scene.figure("n", "stale_values"), 1..400);
}

#[test]
fn a_flood_takes_from_lower_priorities_and_then_from_itself() {
    for policy in ["noeviction", "allkeys-lru"] {
        let (mut scene, maxmemory) = limited(&format!("maxmemory-policy {policy}"));
        let others = ["low", "peer", "high", "plain"];
        others.into_iter().for_each(|name| write(&mut scene, name, 0..300));
        write(&mut scene, "n", 0..550);
        assert_eq!(scene.figure("n", "evictions"), 0, "{policy}");
        assert_within(held(&mut scene, "low"), 0..300);

        write(&mut scene, "n", 550..FLOOD);
        assert_eq!(others.map(|name| held(&mut scene, name)), [0, 300, 300, 300], "{policy}");
        assert_within(scene.client.stat("used_memory"), maxmemory - MB..maxmemory + MB / 4);
    }
}

#[test]
fn a_write_with_nothing_to_take_from_succeeds_and_is_evicted_at_once() {
    let (mut scene, _) = limited("");
    write(&mut scene, "high", 0..FLOOD);
    let before = held(&mut scene, "high");
    write(&mut scene, "low", 0..300);
    scene.fill_each("low:filled", 0..100, &format!("VALUE {}", "v".repeat(VALUE_BYTES)));
    assert_within(held(&mut scene, "low"), 0..50);
    // The leases need a little room, and only its betters have any.
    assert_within(held(&mut scene, "high"), before - 10..before + 1);
}

#[test]
fn keys_in_no_namespace_take_from_the_lowest_and_largest_until_the_policy_decides() {
    let (mut scene, maxmemory) = limited("");
    let sizes = [("high", 300), ("peer", 200), ("n", 1000), ("low", 200)];
    sizes.into_iter().for_each(|(name, count)| write(&mut scene, name, 0..count));
    write(&mut scene, "plain", 0..700);
    let [high, peer, n, low] = sizes.map(|(name, _)| held(&mut scene, name));
    assert_eq!([high, peer, low], [300, 200, 0]);
    assert_within(n, 400..1000);

    scene.client.ok(&format!("CONFIG SET maxmemory {}", maxmemory - ROOM_BYTES * 3 / 4));
    scene.until("DBSIZE", "700");
    scene.check(&[("SET plain:more v", "-OOM ..."), ("SET high:k v; EXISTS high:k", "OK; 0")]);
    assert_eq!(held(&mut scene, "plain"), 700);
}

#[test]
fn a_purge_during_a_snapshot_costs_no_other_key_and_refuses_no_write() {
    for policy in ["noeviction", "allkeys-lru"] {
        let disk = FaultyDisk::new();
        let settings = format!("{NAMESPACES}\nmaxmemory 40mb\nmaxmemory-policy {policy}");
        let mut scene = Scene::of(disk.launch("--rdbcompression no").config(&settings).load());
        write(&mut scene, "plain", 0..100);
        write(&mut scene, "n", 0..10_000);
        disk.stall("hold write snapshot", || _ = scene.ask("BGSAVE"));
        scene.ask("CACHE.PURGE NAMESPACE n");
        assert_within(scene.client.stat("used_memory"), 0..2 * MB);
        disk.lift("hold write snapshot");
        write(&mut scene, "plain", 100..2000);
        assert_eq!(held(&mut scene, "plain"), 2000);
    }
}

#[test]
fn a_newcomer_takes_from_an_equal_until_it_holds_an_eighth_as_much() {
    let (mut scene, _) = limited("");
    write(&mut scene, "peer", 0..FLOOD);
    write(&mut scene, "n", 0..1000);
    let percent = scene.figure("n", "bytes") * 100 / scene.figure("peer", "bytes");
    assert_within(percent, 10..16);
}

#[test]
fn a_policy_that_evicts_makes_room_for_namespaces_up_to_a_quarter() {
    let (mut scene, maxmemory) = limited("maxmemory-policy allkeys-lru");
    write(&mut scene, "plain", 0..FLOOD);
    write(&mut scene, "n", 0..1500);
    assert_within(scene.figure("n", "bytes") * 100 / maxmemory, 22..28);
}

#[test]
fn a_flood_of_absences_takes_a_twentieth_of_the_server_or_of_the_quota() {
    let long = "x".repeat(400);
    for (prefix, settings) in [("n:", ""), ("outside:", ""), ("n:", "namespace n maxmemory 6mb")] {
        let (mut scene, maxmemory) = limited(settings);
        let limit = if settings.is_empty() { maxmemory } else { 6 * MB };
        write(&mut scene, "n", 0..1200);
        let before = scene.client.stat("used_memory");
        scene.fill_each(&format!("{prefix}{long}"), 0..3000, "ABSENT");
        let mut taken = || scene.client.stat("used_memory") - before;
        wait_until("the holes are closed", || taken() < limit * 6 / 100);
        assert!(taken() > limit / 50);
        assert_eq!(held(&mut scene, "n"), 1200);
        scene.check(&[(&format!("CACHE.GET {prefix}{long}2999"), "absent nil nil")]);
    }
}

#[test]
fn a_flood_of_misses_takes_its_share_and_the_oldest_fills_are_refused() {
    let long = "x".repeat(400);
    for read in ["CACHE.GET", "MGET"] {
        let (mut scene, maxmemory) = limited("namespace n cache-aside yes");
        write(&mut scene, "n", 0..1200);
        let before = scene.client.stat("used_memory");
        scene.check(&[("CACHE.GET n:first; GET n:plain; DEL n:plain", "load nil @t; nil; 0")]);
        scene.client.for_each(0..5000, |n| format!("{read} n:{long}{n}"));
        assert_within(scene.client.stat("used_memory") - before, 1..maxmemory * 4 / 100);
        assert_eq!(held(&mut scene, "n"), 1200);
        scene.check(&[
            ("CACHE.FILL n:first @t VALUE v", "0"),
            ("SET n:plain old; EXISTS n:plain", "OK; 0"),
        ]);
        scene.fill("n:last", "VALUE v");
    }
}

#[test]
fn a_flood_is_contained_whatever_commands_it_is_made_of() {
    let value = "v".repeat(VALUE_BYTES);
    for requests in [
        "MULTI; MSET n:#:a $ n:#:b $; EXPIRE n:#:a 9000; EXEC",
        "EVAL 'return redis.call(\"hset\", KEYS[1], 1, ARGV[1], 2, ARGV[1])' 1 n:# $",
        "SETRANGE n:# 8000 v",
        "COPY plain:0 n:#:a; COPY plain:0 n:#:b",
    ] {
        for quota in ["none", "1mb"] {
            let (mut scene, _) = limited(&format!("namespace n maxmemory {quota}"));
            let others = ["peer", "high", "plain"];
            others.into_iter().for_each(|name| write(&mut scene, name, 0..400));
            for n in 0..400 {
                scene.ask(&requests.replace('#', &n.to_string()).replace('$', &value));
            }
            assert_eq!(others.map(|name| held(&mut scene, name)), [400; 3], "{requests}");
            let most = if quota == "none" { 3 * MB } else { MB + 64 * KB };
            assert!(scene.figure("n", "bytes") < most, "{requests}");
        }
    }
}
