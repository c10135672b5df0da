//! The options `ttl` and `jitter`.

use super::scene::Scene;
use crate::harness::Reply;

const YEAR_2100_MS: i64 = 4_102_444_800_000;

/// Runs requests on a new `n:k`, and returns its lifetime in hours, to the nearest.
fn hours_after(scene: &mut Scene, requests: &str) -> Option<i64> {
    scene.ask(&format!("FLUSHALL; {requests}"));
    let seconds = scene.client.integer("TTL n:k");
    assert_ne!(seconds, -2, "{requests}");
    (seconds > 0).then_some((seconds + 1800) / 3600)
}

#[test]
fn a_key_of_any_type_that_is_stored_without_a_lifetime_gets_one() {
    let mut scene = Scene::with("ttl 10h");
    for (requests, hours) in [
        ("SET n:k v", 10),
        ("SET n:k v KEEPTTL", 10),
        ("MSET other v n:k v", 10),
        ("INCR n:k", 10),
        ("SETBIT n:k 9 1", 10),
        ("RPUSH n:k v", 10),
        ("HSET n:k f v", 10),
        ("ZADD n:k 1 v", 10),
        ("XADD n:k * f v", 10),
        ("BF.ADD n:k v", 10),
        ("SADD from v; SUNIONSTORE n:k from", 10),
        ("SET from v; RENAME from n:k", 10),
        ("EVAL 'return redis.call(\"sadd\", KEYS[1], 1)' 1 n:k", 10),
        ("SET n:k v EX 3600; SET n:k w", 10),
        ("SET n:k v EX 72000", 20),
        ("SET n:k v EX 3600; SET n:k w KEEPTTL; APPEND n:k x", 1),
        ("RPUSH n:k v; EXPIRE n:k 3600; RPUSH n:k w", 1),
        ("SET from v EX 72000; COPY from n:k", 20),
    ] {
        assert_eq!(hours_after(&mut scene, requests), Some(hours), "{requests}");
    }
    scene.check(&[("SET other v; TTL other", "OK; -1")]);

    scene.fill("n:filled", "VALUE v");
    scene.ask("CACHE.NAMESPACE SET n ttl none");
    assert!((35_000..=36_000).contains(&scene.client.integer("TTL n:filled")));
    assert_eq!(hours_after(&mut scene, "SET n:k v"), None);
}

#[test]
fn keys_that_were_given_a_lifetime_expire_unread() {
    let mut scene = Scene::with("ttl 20ms");
    scene.ask("SET n:string v; SADD n:set v; SET other v");
    scene.until("DBSIZE", "1");
    scene.assert_figures(&[("keys", 0), ("stale_values", 0)]);
}

#[test]
fn keys_stored_together_expire_evenly_over_the_jitter() {
    const KEYS: usize = 5000;
    let mut scene = Scene::with("ttl 1000h jitter 10%");
    scene.client.for_each(0..KEYS, |n| format!("SET n:{n} v"));
    let mut tenths = [0; 10];
    for reply in scene.client.pipeline((0..KEYS).map(|n| format!("TTL n:{n}"))) {
        // The minute allows for the time that the test takes.
        assert!((900 * 3600 - 60..=1000 * 3600).contains(&reply.integer()), "{reply:?}");
        tenths[((1000 * 3600 - reply.integer()) as usize / 36_000).min(9)] += 1;
    }
    // Each is 500, give or take 21.
    assert!(tenths.iter().all(|count| (370..630).contains(count)), "{tenths:?}");
}

#[test]
fn jitter_shortens_every_expiry_that_a_command_sets() {
    let mut scene = Scene::with("jitter 50%");
    let at = format!("{}", scene.client.call("TIME").items()[0].integer() + 360_000);
    for requests in [
        "SET n:k v EX 360000",
        "SETEX n:k 360000 v",
        "SET n:k v; GETEX n:k PX 360000000",
        "SADD n:k v; EXPIRE n:k 360000",
        &format!("SET n:k v EXAT {at}"),
        &format!("SET n:k v; EXPIREAT n:k {at}"),
    ] {
        let hours = Vec::from_iter((0..30).map(|_| hours_after(&mut scene, requests).unwrap()));
        let is_spread = hours.iter().any(|&it| it < 90) && hours.iter().any(|&it| it > 60);
        assert!(
            is_spread && hours.iter().all(|it| (50..=100).contains(it)),
            "{requests}: {hours:?}"
        );
    }
    scene.fill_each("n:", 0..30, "VALUE v EX 360000");
    let lives = scene.client.pipeline((0..30).map(|n| format!("TTL n:{n}")));
    assert!(lives.iter().map(Reply::integer).any(|seconds| seconds < 324_000), "{lives:?}");
}

#[test]
fn jitter_leaves_alone_an_expiry_that_is_kept_extended_or_brought_along() {
    let mut scene = Scene::with("jitter 100%");
    let source = format!("FLUSHALL; SET from 1 PXAT {YEAR_2100_MS}");
    for requests in [
        "RENAME from n:k",
        "COPY from n:k",
        "RENAME from n:k; MOVE n:k 1; SELECT 1",
        "RENAME from n:k; SET n:k 2 KEEPTTL; INCR n:k; INCRBYFLOAT n:k 1; CACHE.TAG n:k t",
    ] {
        let expiry = scene.ask(&format!("{source}; {requests}; PEXPIRETIME n:k"));
        assert_eq!(expiry, YEAR_2100_MS.to_string(), "{requests}");
    }
    let (payload, at) = (scene.client.call("DUMP n:k"), YEAR_2100_MS.to_string());
    scene.client.call_binary(&[b"RESTORE", b"n:r", at.as_bytes(), payload.bytes(), b"ABSTTL"]);
    scene.check(&[
        ("PEXPIRETIME n:r", &at),
        (&format!("PEXPIREAT n:r {at}; PEXPIRETIME n:r"), &format!("1; {at}")),
        ("SET n:k v; TTL n:k", "OK; -1"),
    ]);
}
