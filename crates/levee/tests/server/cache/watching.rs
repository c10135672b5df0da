//! `CACHE.HOTKEYS`, `CACHE.BIGKEYS` and the channel `__levee__:hot`.

use super::scene::{ERR, Scene};
use crate::harness::{KB, wait_until};

/// The keys of a reply of pairs, whose figures must be in descending order.
#[track_caller]
fn ranked(scene: &mut Scene, request: &str) -> Vec<String> {
    let reply = scene.client.call(request);
    let pairs = Vec::from_iter(reply.items().iter().map(|pair| pair.items()));
    assert!(pairs.iter().all(|pair| pair.len() == 2 && pair[1].kind() == b':'), "{reply:?}");
    assert!(pairs.is_sorted_by_key(|pair| -pair[1].integer()), "{reply:?}");
    Vec::from_iter(pairs.iter().map(|pair| pair[0].text().to_owned()))
}

#[test]
fn a_key_with_a_hundredth_of_the_reads_is_the_hottest_until_it_cools() {
    let mut scene = Scene::with("");
    let mut cold = 0..;
    wait_until("it is the hottest", || {
        for _ in 0..50 {
            let others = String::from_iter(cold.by_ref().take(99).map(|n| format!(" {n}")));
            scene.client.call(&format!("MGET n:hot{others}"));
        }
        ranked(&mut scene, "CACHE.HOTKEYS 1") == ["n:hot"]
    });
    scene.until("CACHE.HOTKEYS", "");
}

#[test]
fn reads_of_any_type_and_database_count_but_not_writes_or_huge_keys() {
    let mut scene = Scene::with("");
    let (huge, hash) = (format!("GET {}", "k".repeat(5 * KB)), "HGET hash f");
    scene.ask("SET n:k v; SELECT 1; HSET hash f v");
    let round = [hash, hash, hash, hash, "CACHE.GET n:k WAIT 0", &huge, "SET written v"];
    wait_until("both are listed", || {
        scene.client.for_each(0..700, |n| round[n % round.len()].to_owned());
        let hottest = ranked(&mut scene, "CACHE.HOTKEYS");
        assert!(hottest.iter().all(|key| key == "hash" || key == "n:k"), "{hottest:?}");
        hottest == ["hash", "n:k"]
    });
}

#[test]
fn a_hot_key_is_announced_once_to_those_who_ask_by_name() {
    let mut scene = Scene::with("");
    scene.ask("channel> SUBSCRIBE __levee__:hot");
    scene.ask("pattern> PSUBSCRIBE __levee__*");
    scene.ask("everything> PSUBSCRIBE *");
    for key in ["first", "second"] {
        wait_until("it is announced", || {
            scene.client.for_each(0..200, |n| format!("GET {}", ["first", key][n % 2]));
            scene.named("channel").has_input()
        });
        scene.check(&[
            ("channel>", &format!("message __levee__:hot {key}")),
            ("pattern>", &format!("pmessage __levee__* __levee__:hot {key}")),
        ]);
    }
    scene.check(&[("everything> PING", "pong "), ("channel> PING", "pong ")]);
}

#[test]
fn big_keys_are_those_of_any_type_namespace_and_database() {
    let mut scene = Scene::with("stale 1h");
    scene.check(&[("CACHE.BIGKEYS; CACHE.HOTKEYS", "; ")]);
    let value = "v".repeat(10 * KB);
    scene.client.for_each(0..6000, |n| format!("SET {n} v"));
    scene.client.for_each(0..30, |n| format!("HSET n:hash {n} {value}"));
    scene.ask(&format!(
        "SETRANGE n:stale 900000 v; PEXPIRE n:stale 1; SETRANGE purged 900000 v; CACHE.TAG purged t; \
         SET string {value}; SELECT 5; RPUSH list {value} {value} {value}"
    ));
    scene.until("SELECT 0; EXISTS n:stale", "0");
    scene.client.ok("CACHE.PURGE TAG t");
    assert_eq!(ranked(&mut scene, "CACHE.BIGKEYS 3"), ["n:hash", "list", "string"]);
    let bytes = scene.client.call("CACHE.BIGKEYS 1").items()[0].items()[1].integer() as usize;
    assert!((300 * KB..400 * KB).contains(&bytes), "{bytes}");
    assert_eq!(ranked(&mut scene, "CACHE.BIGKEYS").len(), 10);
    assert_eq!(ranked(&mut scene, "CACHE.BIGKEYS 1000").len(), 1000);
    scene.check(&[("CACHE.BIGKEYS 1; PING", "n:hash ...; PONG")]);
    assert!(scene.ask("MULTI; CACHE.BIGKEYS 1; EXEC").starts_with("n:hash "));
}

#[test]
fn a_wrong_count_is_refused() {
    let mut scene = Scene::with("");
    for count in ["-1", "many", "1001", "1 2"] {
        scene.check(&[(&format!("CACHE.HOTKEYS {count}"), ERR)]);
        scene.check(&[(&format!("CACHE.BIGKEYS {count}"), ERR)]);
    }
}
