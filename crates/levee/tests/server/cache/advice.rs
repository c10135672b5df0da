//! `CACHE.ADVICE` notices what hurts the database, and its lines stop it.

use super::scene::Scene;
use crate::harness::{Reply, encode, wait_until};

/// Twenty readers miss a key, and each then stores it.
fn stampede(scene: &mut Scene, key: &[u8]) {
    let requests = [vec![vec![&b"GET"[..], key]; 20], vec![vec![b"SET", key, b"v"]; 20]].concat();
    scene.client.write(Vec::from_iter(requests.iter().flat_map(encode)));
    requests.iter().for_each(|_| _ = scene.client.read());
}

fn advice(scene: &mut Scene, count: usize) -> Vec<Reply> {
    wait_until("there is advice", || scene.client.call("CACHE.ADVICE").items().len() >= count);
    scene.client.call("CACHE.ADVICE").items().to_vec()
}

fn lines(advice: &[Reply]) -> Vec<&str> {
    let mut lines = Vec::from_iter(advice.iter().map(|it| it.field("line").text()));
    lines.sort_unstable();
    lines
}

#[test]
fn a_stampede_gets_a_line_that_stops_it_and_polling_gets_none() {
    let config = "namespace product prefix other: \nnamespace n prefix n: ttl 1h";
    let mut scene = Scene::configured(config);
    scene.client.for_each(0..50, |_| "GET result:1".into());
    scene.ask("SET result:1 done");
    for key in [&b"product:42"[..], b"n:deep:1", b"a \"b\"\n\xff:1"] {
        stampede(&mut scene, key);
    }
    let all = advice(&mut scene, 3);
    let expected = [
        r#"namespace a-b prefix "a \"b\"\n\xff:" cache-aside yes"#,
        "namespace n prefix n: cache-aside yes",
        "namespace product-2 prefix product: cache-aside yes",
    ];
    assert_eq!(lines(&all), expected);
    let figure = |name| all[0].field("stampedes").field(name).integer();
    assert_eq!(["count", "wasted_loads", "worst_loads"].map(figure), [1, 19, 20]);

    scene.ask("ACL SETUSER app on nopass +@all ~n:*");
    scene.ask("app> AUTH app any");
    assert_eq!(lines(scene.named("app").call("CACHE.ADVICE").items()), [expected[1]]);

    let mut protected =
        Scene::configured(&format!("{config}\n{} wait 1h lease 1h", expected.join("\n")));
    protected.check(&[("a> GET product:42", "nil"), ("b> GET product:42", "waits")]);
    scene.check(&[("CACHE.NAMESPACE SET p prefix prod cache-aside yes", "OK")]);
    assert_eq!(lines(&advice(&mut scene, 0)), expected[..2]);
    scene.check(&[("CONFIG RESETSTAT; CACHE.ADVICE", "OK; ")]);
}

#[test]
fn keys_that_expire_together_get_jitter_unless_they_have_it() {
    let mut scene = Scene::with("jitter 10%");
    scene.ask("SELECT 2");
    let script = "for i = 1, 3000 do for _, prefix in ipairs(ARGV) do redis.call(\"SET\", prefix .. i, prefix == \"count:\" and 1 or \"v\", \"PX\", 50) end end";
    scene.ask(&format!("EVAL '{script}' 0 n: count: price:"));
    let all = advice(&mut scene, 1);
    assert_eq!(lines(&all), ["namespace price prefix price: db 2 jitter 10%"]);
    assert!((1500..6000).contains(&all[0].field("bursts").field("keys").integer()), "{all:?}");
}
