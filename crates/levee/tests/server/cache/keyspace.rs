//! Whichever namespaces its keys are in, a database looks like one of Redis's.

use std::collections::BTreeSet;

use super::scene::Scene;
use crate::comparison::Contents;
use crate::harness::{Client, Reply, wait_until};

const NAMESPACES: &str =
    "namespace n prefix n:\nnamespace deep prefix n:d:\nnamespace one prefix o: db 1";
const PREFIXES: [&str; 4] = ["n:", "n:d:", "o:", "plain:"];
const KEYS_PER_PREFIX: usize = 9;

/// Adds keys of every type under each prefix, in the databases 1 and 0.
fn populate(scene: &mut Scene) {
    for (db, at) in [1, 0].into_iter().flat_map(|db| PREFIXES.map(|prefix| (db, prefix))) {
        scene.ask(&format!(
            "SELECT {db}; SET {at}string {db}; SET {at}brief {} EX 9000; RPUSH {at}list a {db}; \
             SADD {at}set a {db}; ZADD {at}zset {db} a; HSET {at}hash f {db} g 2; \
             HEXPIRE {at}hash 9000 FIELDS 1 f; XADD {at}stream 1-1 f {db}; \
             XGROUP CREATE {at}stream g 0; BF.ADD {at}bloom {db}; PFADD {at}counter {db}",
            "long".repeat(500)
        ));
    }
}

/// How many keys each namespace has, in units of [`KEYS_PER_PREFIX`].
#[track_caller]
fn assert_shares(scene: &mut Scene, expected: &[(&str, usize)]) {
    for (name, share) in expected {
        assert_eq!(scene.figure(name, "keys"), share * KEYS_PER_PREFIX, "{name}");
    }
}

fn scan(client: &mut Client, options: &str) -> Vec<Reply> {
    scan_while(client, options, |_| {})
}

fn scan_while(
    client: &mut Client,
    options: &str,
    mut meanwhile: impl FnMut(&mut Client),
) -> Vec<Reply> {
    let (mut keys, mut cursor) = (BTreeSet::new(), 0.to_string());
    wait_until("the scan ends", || {
        let page = client.call(&format!("SCAN {cursor} {options}"));
        keys.extend(page.items()[1].items().iter().cloned());
        cursor = page.items()[0].text().to_owned();
        // Some clients keep a cursor in a float.
        assert!(page.items()[0].integer() < 1 << 53, "{cursor}");
        meanwhile(client);
        cursor == "0"
    });
    Vec::from_iter(keys)
}

#[test]
fn keys_of_every_type_move_unchanged_as_namespaces_come_and_go() {
    let mut scene = Scene::configured("");
    populate(&mut scene);
    let before = Contents::of(&scene.server);
    for (change, shares) in [
        ("SET n prefix n:", &[("n", 4)][..]),
        ("SET deep prefix n:d: ttl 1s jitter 100%", &[("n", 2), ("deep", 2)]),
        ("SET deep db 1", &[("n", 3), ("deep", 1)]),
        ("SET all prefix ''", &[("n", 3), ("deep", 1), ("all", 4)]),
        ("SET n prefix o:", &[("n", 2), ("deep", 1), ("all", 5)]),
        ("DEL deep", &[("n", 2), ("all", 6)]),
        ("DEL all", &[("n", 2)]),
        ("SET again prefix plain: db 0", &[("n", 2), ("again", 1)]),
        ("DEL n", &[("again", 1)]),
    ] {
        scene.ask(&format!("CACHE.NAMESPACE {change}"));
        assert_shares(&mut scene, shares);
        Contents::of(&scene.server).assert_same_as(&before, change);
    }
}

#[test]
fn a_key_that_has_moved_keeps_its_tags_its_expiry_and_its_watchers() {
    let mut scene = Scene::configured("");
    let moves = "CACHE.NAMESPACE SET n prefix n:; CACHE.NAMESPACE SET deep prefix n:d:";
    scene.check(&[("a> BLPOP n:list 0", "waits"), ("b> WATCH n:k", "OK")]);
    scene.ask(&format!(
        "MULTI; SET n:brief v PX 20; HSET n:hash f v; HPEXPIRE n:hash 20 FIELDS 1 f; \
         MSET n:tagged v n:purged v; CACHE.TAG n:tagged t; CACHE.TAG n:purged u; \
         CACHE.PURGE TAG u; {moves}; EXEC"
    ));
    scene.until("DBSIZE", "1");
    scene.check(&[
        ("EXISTS n:tagged; CACHE.PURGE TAG t; EXISTS n:tagged", "1; OK; 0"),
        ("RPUSH n:list v; SET n:k v", "1; OK"),
        ("a>", "n:list v"),
        ("b> MULTI; EXEC", "OK; nil"),
    ]);
}

#[test]
fn listing_covers_every_namespace_and_leaves_out_what_is_not_a_key() {
    let mut scene = Scene::configured(&format!("{NAMESPACES}\nnamespace n stale 1h"));
    populate(&mut scene);
    scene.fill_each("n:none:", 0..50, "ABSENT");
    scene.fill_each("none:", 0..50, "ABSENT");
    scene.fill_expired("n:old", "");
    let all = PREFIXES.len() * KEYS_PER_PREFIX;
    assert_eq!(scene.ask("DBSIZE"), all.to_string());
    assert!(scene.client.info("keyspace")["db0"].starts_with(&format!("keys={all},expires=4,")));

    for (pattern, count) in [("*", all), ("n*", 18), ("n:d:*", 9), ("n:d:s*", 3), ("*:list", 4)] {
        let mut keys = scene.client.call(&format!("KEYS {pattern}")).items().to_vec();
        keys.sort();
        assert_eq!(keys.len(), count, "{pattern}");
        for page in [7, 1000] {
            assert_eq!(scan(&mut scene.client, &format!("MATCH {pattern} COUNT {page}")), keys);
        }
    }
    assert_eq!(scan(&mut scene.client, "TYPE hash").len(), PREFIXES.len());

    let mut drawn = BTreeSet::new();
    wait_until("every key has been drawn", || {
        drawn.extend(scene.client.pipeline(["RANDOMKEY"; 100]));
        drawn.len() >= all
    });
    assert_eq!(Vec::from_iter(drawn), scan(&mut scene.client, ""));
}

#[test]
fn flushing_empties_a_database_of_every_namespace() {
    let mut scene = Scene::configured(&format!("{NAMESPACES}\nnamespace n stale 1h"));
    populate(&mut scene);
    scene.fill("n:none", "ABSENT");
    scene.fill_expired("n:old", "");
    scene.check(&[("FLUSHDB; DBSIZE; RANDOMKEY", "OK; 0; nil")]);
    assert_shares(&mut scene, &[("n", 1), ("deep", 1), ("one", 1)]);
    scene.check(&[
        ("CACHE.GET n:none; CACHE.GET n:old", "load nil @a; load nil @b"),
        ("FLUSHALL ASYNC; CACHE.NAMESPACE LIST", "OK; deep n one"),
    ]);
    assert_shares(&mut scene, &[("n", 0), ("deep", 0), ("one", 0)]);
}

#[test]
fn swapped_keys_belong_to_the_namespaces_of_their_new_database() {
    let mut scene = Scene::configured(NAMESPACES);
    populate(&mut scene);
    let before = Contents::of(&scene.server);
    scene.check(&[("SWAPDB 0 1; MGET n:string o:string plain:string", "OK; 1 1 1")]);
    scene.check(&[("SWAPDB 1 2; SELECT 2; GET o:string", "OK; OK; 0")]);
    assert_shares(&mut scene, &[("n", 2), ("deep", 2), ("one", 0)]);
    scene.ask("SWAPDB 2 1; SWAPDB 1 0");
    Contents::of(&scene.server).assert_same_as(&before, "after swapping back");
    scene.check(&[
        ("SWAPDB 0 1; CACHE.PURGE NAMESPACE one", "OK; OK"),
        ("SELECT 0; GET o:string; SELECT 1; GET o:string", "OK; 1; OK; nil"),
    ]);
}

#[test]
fn a_key_belongs_to_the_namespace_of_its_new_name() {
    let mut scene = Scene::configured(NAMESPACES);
    for (request, counts) in [
        ("RPUSH k a b", [0, 0, 0]),
        ("RENAME k n:k", [1, 0, 0]),
        ("RENAMENX n:k n:d:k", [0, 1, 0]),
        ("COPY n:d:k o:k", [0, 1, 0]),
        ("MOVE o:k 1", [0, 1, 1]),
        ("MOVE n:d:k 1; SELECT 1", [0, 1, 1]),
        ("LMOVE o:k n:k LEFT LEFT", [1, 1, 1]),
        ("SORT n:d:k ALPHA STORE n:k; COPY n:k o:k DB 2", [1, 1, 1]),
        ("RENAME o:k n:k; MSET n:a 1 n:d:a 2 a 3", [2, 2, 0]),
    ] {
        scene.ask(request);
        assert_eq!(["n", "deep", "one"].map(|it| scene.figure(it, "keys")), counts, "{request}");
    }
    scene.check(&[("LRANGE n:k 0 -1; MGET a n:d:a n:a; DEL a n:a n:d:a o:a", "b; 3 2 1; 3")]);
}

#[test]
fn a_scan_misses_no_key_while_other_namespaces_fill_and_empty() {
    let lines = (0..1000).map(|n| format!("namespace n{n:03} prefix {n}:\n"));
    let mut scene = Scene::configured(&String::from_iter(lines));
    scene.client.for_each(0..600, |n| format!("SET {}:kept:{n} v", [1, 500, 999, 1000][n % 4]));
    let mut rng = fastrand::Rng::with_seed(0);
    let kept = scan_while(&mut scene.client, "MATCH *kept* COUNT 10", |client| {
        let [filled, purged] = [(); 2].map(|()| rng.choice([0, 2, 499, 998]).unwrap());
        client.for_each(0..20, |n| format!("SET {filled}:{n} v"));
        client.ok(&format!("CACHE.PURGE NAMESPACE n{purged:03}"));
    });
    assert_eq!(kept.len(), 600);
}
