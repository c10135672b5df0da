//! Declaring namespaces, which keys each one gets, and their figures.

use super::scene::{ERR, PATIENT, Scene};
use crate::harness::{KB, Launch, Server};

const DEFAULTS: &str = "db none maxmemory none priority 50 ttl none jitter 0% refresh-early 10% \
    stale 0s absent-ttl 30s lease 5s wait 1s max-loads none cache-aside no";
const CHANGED: &str = "db 3 maxmemory 2048 priority 80 ttl 7d jitter 10% refresh-early 100% \
    stale 90s absent-ttl 1h lease 500ms wait 0s max-loads 16 cache-aside yes";

#[test]
fn options_are_shown_as_they_can_be_given() {
    let mut scene = Scene::of(Server::with("--namespace flag prefix f:"));
    scene.check(&[
        ("CACHE.NAMESPACE GET flag", &format!("prefix f: {DEFAULTS}")),
        ("CACHE.NAMESPACE GET a", "nil"),
        ("CACHE.NAMESPACE SET a prefix a:", "OK"),
        (&format!("CACHE.NAMESPACE SET a {CHANGED}"), "OK"),
        ("cache.namespace set a PREFIX b: MaxMemory 2kb ttl 168h", "OK"),
        ("CACHE.NAMESPACE GET a", &format!("prefix b: {CHANGED}")),
        (&format!("CACHE.NAMESPACE SET a {DEFAULTS}"), "OK"),
        ("CACHE.NAMESPACE GET a", &format!("prefix b: {DEFAULTS}")),
        ("CACHE.NAMESPACE LIST", "a flag"),
        ("CACHE.NAMESPACE DEL flag; CACHE.NAMESPACE DEL flag; CACHE.NAMESPACE LIST", "1; 0; a"),
    ]);
    for (protocol, kind) in [(2, b'*'), (3, b'%')] {
        scene.client.call(&format!("HELLO {protocol}"));
        let maps = scene.client.pipeline(["CACHE.NAMESPACE GET a", "CACHE.STATS a"]);
        assert_eq!([maps[0].kind(), maps[1].kind()], [kind; 2]);
    }
}

#[test]
fn a_refused_change_changes_nothing() {
    let mut scene = Scene::configured("namespace a prefix a:\nnamespace b prefix b:");
    for (words, reason) in [
        ("a priority 1 priorty 2", "the nearest is 'priority'"),
        ("a priority 1 ttl", "'ttl' needs a value"),
        ("a prefix c: priority 101", "from 0 to 100"),
        ("a lease 500", "with its unit"),
        ("a lease none", "'lease'"),
        ("a priority 1 prefix b:", "the same prefix and database"),
        ("a db 16", "'databases'"),
        (&format!("a prefix {}", "p".repeat(KB + 1)), "1024 bytes"),
        ("c priority 1", "needs a prefix"),
        ("'c d' prefix c:", "letters, digits"),
    ] {
        let reply = scene.client.round_trip(&format!("CACHE.NAMESPACE SET {words}"));
        assert!(reply.starts_with("-ERR ") && reply.contains(reason), "{words}: {reply}");
    }
    scene.check(&[
        ("CACHE.NAMESPACE", ERR),
        ("CACHE.NAMESPACE SET", ERR),
        ("CACHE.NAMESPACE MAKE a", ERR),
        ("CACHE.STATS c", ERR),
        ("CACHE.NAMESPACE GET a; CACHE.NAMESPACE LIST", &format!("prefix a: {DEFAULTS}; a b")),
    ]);
}

#[test]
fn a_wrong_line_stops_the_server_from_starting() {
    let refusal = Launch::levee().config("\nnamespace a prefix a: jiter 5%\n").refusal();
    assert!(refusal.contains("line 2") && refusal.contains("'jitter'"), "{refusal}");
}

#[test]
fn there_may_be_a_thousand() {
    let lines = (0..1000).map(|n| format!("namespace n{n} prefix {n}\n"));
    let mut scene = Scene::configured(&String::from_iter(lines));
    scene.client.for_each(0..1000, |n| format!("SET {n}: v"));
    scene.check(&[
        ("CACHE.NAMESPACE SET more prefix x", ERR),
        ("CACHE.PURGE NAMESPACE n99; EXISTS 99:; EXISTS 9: 999:; DBSIZE", "OK; 0; 2; 999"),
        ("CACHE.NAMESPACE DEL n999; CACHE.NAMESPACE SET more prefix x", "1; OK"),
    ]);
    assert_eq!([scene.figure("n99", "keys"), scene.figure("more", "keys")], [1, 0]);
}

#[test]
fn the_longest_prefix_wins_and_then_the_one_that_names_its_database() {
    let mut scene = Scene::configured(
        "namespace all prefix '' db 2\nnamespace short prefix a\nnamespace long prefix a:b\n\
         namespace own prefix a db 1\nnamespace binary prefix \"a\\x00\"",
    );
    for (db, key, owner) in [
        (0, "a", "short"),
        (0, "a:", "short"),
        (0, "a:b", "long"),
        (0, "a:c", "short"),
        (0, "a\0b", "binary"),
        (0, "A", ""),
        (0, "", ""),
        (1, "a:", "own"),
        (1, "a:bc", "long"),
        (2, "", "all"),
        (2, "b", "all"),
        (2, "ab", "short"),
    ] {
        scene.ask(&format!("FLUSHALL; SELECT {db}; SET '{key}' v"));
        for name in ["all", "short", "long", "own", "binary"] {
            assert_eq!(scene.figure(name, "keys"), usize::from(name == owner), "{db} {key} {name}");
        }
    }
}

#[test]
fn config_rewrite_keeps_what_commands_have_changed() {
    let mut scene = Scene::configured("namespace a prefix a:\nnamespace b prefix b:\n");
    scene.ask(&format!(
        "CACHE.NAMESPACE SET a {CHANGED}; CACHE.NAMESPACE DEL b; CACHE.NAMESPACE SET c prefix 'c d'; \
         CONFIG REWRITE"
    ));
    Scene::configured(&scene.server.config()).check(&[
        ("CACHE.NAMESPACE LIST", "a c"),
        ("CACHE.NAMESPACE GET a", &format!("prefix a: {CHANGED}")),
        ("CACHE.NAMESPACE GET c", &format!("prefix c d {DEFAULTS}")),
    ]);
}

#[test]
fn the_figures_count_reads_and_loads_until_they_are_reset() {
    let mut scene = Scene::configured(&format!("{PATIENT} stale 1h\nnamespace m prefix m:"));
    scene.ask("SET n:s v; HSET n:h f v; SET m:s v; SET s v; GET s; GET m:s; GET m:nosuch");
    scene.ask("GET n:s; HGET n:h f; MGET n:s n:nosuch s; LLEN n:nosuch");
    scene.assert_figures(&[("keys", 2), ("hits", 3), ("misses", 2), ("loads", 0)]);

    scene.fill("n:none", "ABSENT");
    scene.fill_expired("n:old", "");
    scene.check(&[
        ("CACHE.GET n:none; CACHE.GET n:old", "absent nil nil; refresh old @old"),
        ("CACHE.GET n:old; CACHE.GET n:k", "stale old nil; load nil @k"),
        ("CACHE.GET n:k WAIT 0; CACHE.FILL n:k wrong VALUE v", "busy nil nil; 0"),
        ("a> CACHE.GET n:k", "waits"),
        ("CACHE.FILL n:k @k VALUE v", "1"),
        ("a>", "hit v nil"),
    ]);
    let held = [("keys", 3), ("absences", 1), ("stale_values", 1), ("loading", 1)];
    let counted = [
        ("loads", 4),
        ("refreshes", 1),
        ("loads_saved", 3),
        ("fills", 3),
        ("fills_refused", 1),
        ("shed", 1),
        ("leases_lapsed", 0),
        ("evictions", 0),
    ];
    scene.assert_figures(&held);
    scene.assert_figures(&counted);
    scene.client.info("cache").check(&[
        ("cache_namespaces", "2"),
        ("cache_keys", "4"),
        ("cache_loads", "4"),
    ]);

    scene.client.ok("CONFIG RESETSTAT");
    scene.assert_figures(&held);
    scene.assert_figures(&counted.map(|(name, _)| (name, 0)));
    scene.assert_figures(&[("hits", 0), ("misses", 0)]);
}

#[test]
fn bytes_follow_what_is_held() {
    let mut scene = Scene::with("");
    let value = "v".repeat(10 * KB);
    scene.client.for_each(0..100, |n| format!("SET n:{n} {value}"));
    scene.client.for_each(0..100, |_| format!("RPUSH n:list {value}"));
    scene.client.for_each(0..100, |n| format!("SET other:{n} {value}"));
    for (request, kilobytes) in [
        ("PING", 2000..2700),
        ("RENAME n:list list", 1000..1400),
        ("RENAME list n:list; LTRIM n:list 0 49", 1500..2100),
        ("FLUSHALL", 0..100),
    ] {
        scene.ask(request);
        let held = scene.figure("n", "bytes") / KB;
        assert!(kilobytes.contains(&held), "{held} kB after {request}");
    }
}
