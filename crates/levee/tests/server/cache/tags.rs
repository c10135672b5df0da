//! Which keys carry a tag, and how purged tags are remembered and forgotten.

use super::scene::{ERR, LATER, Scene};
use crate::harness::{KB, MB};

#[test]
fn overwriting_clears_tags_and_changing_in_place_or_moving_keeps_them() {
    let mut scene = Scene::with("");
    for (stored, changed, is_tagged) in [
        ("SET n:k 1", "SET n:k 2", false),
        ("SET n:k 1 EX 9000", "SET n:k 2 KEEPTTL", false),
        ("SET n:k 1", "MSET n:k 2", false),
        ("SET n:k 1", "GETSET n:k 2", false),
        ("SET n:k 1", "DEL n:k; INCR n:k", false),
        ("SET n:k 1", "SET from 2; RENAME from n:k", false),
        ("SET n:k 1", "SET from 2; COPY from n:k REPLACE", false),
        ("SADD n:k a", "SUNIONSTORE n:k n:k", false),
        ("RPUSH n:k a", "LPOP n:k; RPUSH n:k b", false),
        ("SET n:k 1", "CACHE.TAG n:k u v; SET n:k 2 NX", true),
        ("SET n:k 1", "INCR n:k; INCRBYFLOAT n:k 0.5", true),
        ("SET n:k 1", "APPEND n:k a; SETRANGE n:k 90000 a; SETBIT n:k 1 1", true),
        ("SET n:k 1", "EXPIRE n:k 9000; PERSIST n:k; GETEX n:k EX 9000", true),
        ("RPUSH n:k a", "LMOVE n:k n:k LEFT RIGHT; RPUSH n:k b", true),
        ("HSET n:k f v", "HSET n:k g v; HEXPIRE n:k 9000 FIELDS 1 f", true),
        ("ZADD n:k 1 a", "ZINCRBY n:k 1 b", true),
        ("XADD n:k * f v", "XADD n:k * f v", true),
        ("PFADD n:k a", "PFADD n:k b; PFCOUNT n:k", true),
        ("BF.ADD n:k a", "BF.ADD n:k b", true),
        ("SET n:k 1", "RENAME n:k outside; RENAME outside n:k", true),
        ("SADD n:k a", "COPY n:k outside; COPY outside n:k REPLACE", true),
        ("SET n:k 1", "MOVE n:k 1; SWAPDB 0 1", true),
    ] {
        scene.ask(&format!("FLUSHALL; {stored}"));
        scene.check(&[("CACHE.TAG n:k t", "1")]);
        let left = scene.ask(&format!("{changed}; CACHE.PURGE TAG t; EXISTS n:k"));
        assert_eq!(left == "0", is_tagged, "{changed}");
    }
}

#[test]
fn a_purge_takes_only_what_was_tagged_before_it() {
    let mut scene = Scene::with("");
    scene.check(&[
        ("CACHE.TAG nosuch t; EXISTS nosuch; CACHE.TAG nosuch", &format!("0; 0; {ERR}")),
        ("MSET before v after v both v; CACHE.TAG before t; CACHE.TAG both u", "OK; 1; 1"),
    ]);
    scene.ask("MULTI; CACHE.PURGE TAG t; CACHE.TAG after t; CACHE.TAG both t; EXEC");
    scene.until("DBSIZE", "2");
    assert_eq!(scene.keys(), "after both");
    scene.check(&[("CACHE.PURGE TAG u; KEYS *; CACHE.PURGE TAG t; KEYS *", "OK; after; OK; ")]);
}

#[test]
fn a_refresh_is_refused_after_a_purge_of_a_tag_of_the_old_value_or_the_new() {
    let mut scene = Scene::with("stale 1h refresh-early 100%");
    for (tag, expected) in [("old", "0"), ("new", "0"), ("other", "1")] {
        scene.ask("FLUSHALL");
        scene.fill("n:due", "VALUE old EX 9000 TAGS old");
        scene.fill_expired("n:stale", "TAGS old");
        scene.check(&[
            LATER,
            ("CACHE.GET n:due; CACHE.GET n:stale", "refresh old @due; refresh old @stale"),
            (&format!("CACHE.PURGE TAG {tag}"), "OK"),
            ("CACHE.FILL n:due @due VALUE v TAGS new", expected),
            ("CACHE.FILL n:stale @stale ABSENT TAGS new", expected),
        ]);
    }
    scene.check(&[("CACHE.PURGE TAG old; EXISTS n:due", "OK; 1")]);
}

#[test]
fn a_refresh_is_refused_though_the_old_value_expired_before_its_tag_was_purged() {
    let mut scene = Scene::with("refresh-early 100%");
    scene.outlive_refresh("n:k", "t");
    scene.check(&[("CACHE.PURGE TAG t; CACHE.FILL n:k @t VALUE v", "OK; 0")]);
}

#[test]
fn a_fill_is_refused_though_the_purge_of_its_tag_has_been_swept() {
    let mut scene = Scene::with("");
    scene.check(&[("CACHE.GET n:k", "load nil @t")]);
    for tag in ["t", "u", "v"] {
        scene.ask(&format!("SET swept v; CACHE.TAG swept {tag}; CACHE.PURGE TAG {tag}"));
        scene.until("DBSIZE", "0");
    }
    scene.check(&[("CACHE.FILL n:k @t VALUE old TAGS t", "0")]);
}

#[test]
fn a_key_may_have_1024_tags_of_8_bytes_each() {
    let mut scene = Scene::with("");
    let long = "t".repeat(100);
    let tags = String::from_iter((0..1024).map(|n| format!(" {long}{n}")));
    scene.ask("SET n:k v");
    let untagged = scene.figure("n", "bytes");
    scene.check(&[
        (&format!("CACHE.TAG n:k{tags}; CACHE.TAG n:k {long}7"), "1; 1"),
        ("CACHE.TAG n:k more", ERR),
        ("CACHE.PURGE TAG more; CACHE.GET n:j", "OK; load nil @t"),
        (&format!("CACHE.FILL n:j @t VALUE v TAGS more{tags}"), ERR),
    ]);
    let cost = scene.figure("n", "bytes") - untagged;
    assert!((8 * KB..12 * KB).contains(&cost), "{cost}");
    scene.check(&[(&format!("GET n:k; CACHE.PURGE TAG {long}1023; GET n:k"), "v; OK; nil")]);
}

#[test]
fn a_flood_of_purges_takes_its_share_of_memory_and_revives_nothing() {
    let mut scene = Scene::with("");
    scene.fill_each("n:kept", 0..500, "VALUE v TAGS kept");
    scene.fill_each("n:gone", 0..500, "VALUE v TAGS gone");
    scene.check(&[("CACHE.GET n:k; CONFIG SET maxmemory 16mb", "load nil @t; OK")]);
    let before = scene.client.stat("used_memory");
    scene.client.ok("CACHE.PURGE TAG gone");
    for round in 0..10 {
        let tags = |n| String::from_iter((0..50).map(|tag| format!(" {round}.{n}.{tag}")));
        scene.client.for_each(0..100, |n| format!("CACHE.PURGE TAG{}", tags(n)));
        let taken = scene.client.stat("used_memory").saturating_sub(before);
        assert!(taken <= 16 * MB * 15 / 1000, "{taken} bytes");
    }
    scene.check(&[("CACHE.FILL n:k @t VALUE old TAGS gone; KEYS n:gone*", "0; ")]);
    scene.until("DBSIZE", "500");
    scene.fill("n:k", "VALUE new TAGS gone");
}
