//! The keyspace events that the comparison with Redis cannot reach.

use std::thread;

use crate::harness::{Client, Launch, Server, wait_until};

/// A server, with a client that acts and a subscriber to every channel.
struct Scene {
    server: Server,
    client: Client,
    subscriber: Client,
}

impl Scene {
    fn new(launch: Launch, classes: &str) -> Self {
        let server = launch.flags(&format!("--notify-keyspace-events {classes}")).start();
        let (client, mut subscriber) = (server.connect(), server.connect());
        subscriber.call("PSUBSCRIBE *");
        Self { server, client, subscriber }
    }

    /// With levee, and with Redis to show that the expectations are right.
    fn both(classes: &str) -> [Self; 2] {
        [Launch::reference(), Launch::levee()].map(|launch| Self::new(launch, classes))
    }

    /// The next message as `key event` or `event key`, which names any database but 0 first.
    fn next(&mut self) -> String {
        let message = self.subscriber.read();
        let [channel, text] = [2, 3].map(|position| message.items()[position].text());
        let place = channel.split_once('@').map_or(channel, |(_, place)| place);
        format!("{} {text}", place.trim_start_matches("0__:").replace("__:", ":"))
    }

    /// Sends requests in one pipeline, and returns every message so far.
    fn run(&mut self, requests: &str) -> Vec<String> {
        self.client.pipeline(requests.split(';').chain(["PUBLISH the end"]));
        std::iter::repeat_with(|| self.next()).take_while(|it| it != "the end").collect()
    }

    #[track_caller]
    fn check(&mut self, rows: &[(&str, &str)]) {
        for (requests, expected) in rows {
            assert_eq!(self.run(requests).join(", "), *expected, "{requests}");
        }
    }

    fn block(&mut self, request: &str) -> Client {
        let (mut waiter, before) = (self.server.connect(), self.client.stat("blocked_clients"));
        waiter.send(request);
        wait_until("it blocks", || self.client.stat("blocked_clients") > before);
        waiter
    }
}

#[test]
fn each_class_has_its_own_events() {
    let requests = "SET s v; RPUSH l a; SADD t a; HSET h f v; ZADD z 1 a; XADD x * f v; GET none;\
                    SET s v PXAT 1; PERSIST s; DEL l t h z x";
    for mut scene in Scene::both("K") {
        for (classes, expected) in [
            ("K", ""),
            ("Anm", ""),
            ("Kg", "s expire, l del, t del, h del, z del, x del"),
            ("K$", "s set, s set"),
            ("Kl", "l rpush"),
            ("Ks", "t sadd"),
            ("Kh", "h hset"),
            ("Kz", "z zadd"),
            ("Kt", "x xadd"),
            ("Kx", "s expired"),
            ("Ked", ""),
            ("Km", "none keymiss"),
            ("Kn", "s new, l new, t new, h new, z new, x new"),
            ("El", "rpush l"),
            ("KEl", "l rpush, rpush l"),
        ] {
            scene.client.ok(&format!("CONFIG SET notify-keyspace-events {classes}"));
            assert_eq!(scene.run(requests).join(", "), expected, "{classes}");
        }
    }
}

#[test]
fn keys_and_fields_that_nobody_reads_expire_with_events() {
    for mut scene in Scene::both("KA") {
        for (requests, expected) in [
            ("SELECT 3; SET k v PX 1; SELECT 0", "3:k set, 3:k expire, 3:k expired"),
            ("HSET h a 1 b 2; HPEXPIRE h 1 FIELDS 1 a", "h hset, h hexpire, h hexpired"),
            ("HPEXPIRE h 1 FIELDS 1 b", "h hexpire, h hexpired, h del"),
        ] {
            // A transaction holds the clock still, so that the time has not come when it is set.
            scene.client.pipeline(format!("MULTI; {requests}; EXEC").split(';'));
            let heard = Vec::from_iter(expected.split(", ").map(|_| scene.next()));
            assert_eq!(heard.join(", "), expected);
        }
    }
}

#[test]
fn every_evicted_key_has_an_event() {
    let launch = Launch::levee().flags("--maxmemory 2mb --maxmemory-policy allkeys-lru");
    let mut scene = Scene::new(launch, "Ee");
    scene.client.for_each(0..1000, |n| format!("SET k{n} {}", "v".repeat(4000)));
    let events = scene.run("CONFIG SET maxmemory 0");
    assert!(!events.is_empty());
    assert_eq!(events.len(), 1000 - scene.client.integer("DBSIZE") as usize);
    let keys = events.iter().map(|event| event.strip_prefix("evicted ").expect(event));
    assert_eq!(scene.client.integer(&format!("EXISTS {}", Vec::from_iter(keys).join(" "))), 0);
}

#[test]
fn blocked_clients_have_their_events_after_the_write_that_serves_them() {
    for mut scene in Scene::both("KAn") {
        for (waiters, requests, expected) in [
            ("BRPOP a 0", "LPUSH a 1", "a new, a lpush, a rpop, a del"),
            ("BLMPOP 0 1 a LEFT COUNT 2", "RPUSH a 1 2", "a new, a rpush, a lpop, a del"),
            (
                "BLMOVE a b LEFT RIGHT 0; BLPOP b 0",
                "RPUSH a 1",
                "a new, a rpush, b new, b rpush, a lpop, a del, b lpop, b del",
            ),
            (
                "BZPOPMAX z 0; BZMPOP 0 1 z MIN",
                "MULTI; ZADD z 1 a; ZINCRBY z 2 b; EXEC",
                "z new, z zadd, z zincr, z zpopmax, z zpopmin, z del",
            ),
            (
                "BLPOP b 0",
                "LPUSH a 1; RENAME a b",
                "a new, a lpush, b new, a rename_from, b rename_to, b lpop, b del",
            ),
            ("XREAD BLOCK 0 STREAMS x $", "XADD x * f v", "x new, x xadd"),
        ] {
            let _waiters = Vec::from_iter(waiters.split(';').map(|request| scene.block(request)));
            scene.check(&[(requests, expected)]);
        }
        scene.check(&[("XGROUP CREATE x g $", "x xgroup-create")]);
        let _waiter = scene.block("XREADGROUP GROUP g c BLOCK 0 STREAMS x >");
        scene.check(&[("PING", "x xgroup-createconsumer"), ("XADD x * f v", "x xadd")]);
    }
}

#[test]
fn the_keys_that_sort_names_can_be_missed() {
    for mut scene in Scene::both("Km") {
        scene.check(&[
            ("RPUSH l 1 2; SET w2 0; SORT l BY w*", "w1 keymiss"),
            ("SORT l DESC GET h*->f", "h2 keymiss, h1 keymiss"),
        ]);
    }
}

#[test]
fn a_restored_key_is_new() {
    for mut scene in Scene::both("KAn") {
        scene.run("SET k v");
        let payload = scene.client.call("DUMP k");
        for (time, expected) in [
            ("9000000000000", "k new, k restore"),
            ("1", "k del"),
            ("1", ""),
            ("0", "k new, k restore"),
        ] {
            let request = [b"RESTORE", &b"k"[..], time.as_bytes(), payload.bytes()];
            scene.client.call_binary(&[&request[..], &[b"REPLACE", b"ABSTTL"]].concat());
            scene.check(&[("PING", expected)]);
        }
    }
}

#[test]
fn bloom_filters_have_only_the_events_of_any_key() {
    Scene::new(Launch::levee(), "KAnm").check(&[
        ("BF.EXISTS f a", "f keymiss"),
        ("BF.ADD f a; BF.ADD f b", "f new"),
        ("DEL f", "f del"),
    ]);
}

#[test]
fn a_command_with_megabytes_of_events_loses_none() {
    let mut scene = Scene::new(Launch::levee(), "Em");
    let keys = Vec::from_iter((0..100).map(|n| format!("{n}{}", "k".repeat(50_000))));
    let expected = Vec::from_iter(keys.iter().map(|key| format!("keymiss {key}")));
    assert!(scene.run(&format!("MGET {}", keys.join(" "))) == expected);
}

#[test]
fn events_come_in_an_order_that_one_thread_could_have_made() {
    const ROUNDS: usize = 500;
    let mut scene = Scene::new(Launch::levee(), "Kgl");
    let clients = scene.server.connect_several();
    let expected_count = clients.len() * ROUNDS;
    thread::scope(|scope| {
        for (own, mut client) in clients.into_iter().enumerate() {
            scope.spawn(move || {
                client.for_each(0..4 * ROUNDS, |n| match n % 4 {
                    0 => format!("SET from{own} v"),
                    1 => format!("RENAME from{own} to{own}"),
                    2 => "RPUSH shared a".into(),
                    _ => "LPOP shared".into(),
                });
            });
        }
    });

    let (events, mut len, mut renames) = (scene.run("PING"), 0_usize, 0);
    let mut events = events.iter().map(String::as_str);
    while let Some(event) = events.next() {
        match event {
            "shared rpush" => len += 1,
            "shared lpop" => {
                len = len.checked_sub(1).expect("a push comes before its pop");
                assert!(len > 0 || events.next() == Some("shared del"));
            }
            _ => {
                assert!(event.ends_with(" rename_from"), "{event}");
                assert_eq!(events.next(), Some(&*event.replace("from", "to")));
                renames += 1;
            }
        }
    }
    assert_eq!((len, renames), (0, expected_count));
}
