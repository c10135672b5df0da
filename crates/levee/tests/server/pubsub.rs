//! Publishing and subscribing.

use std::thread;

use crate::harness::{Client, KB, MB, Server, encode, noise, wait_until};

fn subscriber(server: &Server, request: &str) -> Client {
    let mut client = server.connect();
    assert_eq!(client.call(request).items()[2].integer(), 1);
    client
}

#[test]
fn a_subscriber_is_told_of_each_change_to_its_subscriptions() {
    let server = Server::start();
    let mut client = server.connect();
    client.send("SUBSCRIBE a b a");
    client.send("PSUBSCRIBE a*");
    client.send("SSUBSCRIBE a");
    client.send("UNSUBSCRIBE b never");
    for request in ["UNSUBSCRIBE", "UNSUBSCRIBE", "PUNSUBSCRIBE", "SUNSUBSCRIBE"] {
        client.send(request);
    }
    for expected in [
        r#"*[$"subscribe", $"a", :1]"#,
        r#"*[$"subscribe", $"b", :2]"#,
        r#"*[$"subscribe", $"a", :2]"#,
        r#"*[$"psubscribe", $"a*", :3]"#,
        r#"*[$"ssubscribe", $"a", :1]"#,
        r#"*[$"unsubscribe", $"b", :2]"#,
        r#"*[$"unsubscribe", $"never", :2]"#,
        r#"*[$"unsubscribe", $"a", :1]"#,
        r#"*[$"unsubscribe", $-1, :1]"#,
        r#"*[$"punsubscribe", $"a*", :0]"#,
        r#"*[$"sunsubscribe", $"a", :0]"#,
    ] {
        client.expect(expected);
    }
    client.ping();
}

#[test]
fn a_message_reaches_channels_and_patterns_but_not_shard_channels() {
    let server = Server::start();
    let [mut named, mut matching, mut sharded] =
        ["SUBSCRIBE news", "PSUBSCRIBE n*s", "SSUBSCRIBE news"].map(|it| subscriber(&server, it));
    server.connect().check(&[
        ("SELECT 3", "+OK\r\n"),
        ("PUBLISH news one", ":2\r\n"),
        ("PUBLISH notes two", ":1\r\n"),
        ("SPUBLISH news three", ":1\r\n"),
        ("PUBLISH other four", ":0\r\n"),
        ("PUBSUB CHANNELS", "*1\r\n$4\r\nnews\r\n"),
        ("PUBSUB CHANNELS x*", "*0\r\n"),
        ("PUBSUB SHARDCHANNELS n*", "*1\r\n$4\r\nnews\r\n"),
        ("PUBSUB NUMSUB news x", "*4\r\n$4\r\nnews\r\n:1\r\n$1\r\nx\r\n:0\r\n"),
        ("PUBSUB SHARDNUMSUB news", "*2\r\n$4\r\nnews\r\n:1\r\n"),
        ("PUBSUB NUMPAT", ":1\r\n"),
    ]);
    named.expect(r#"*[$"message", $"news", $"one"]"#);
    matching.expect(r#"*[$"pmessage", $"n*s", $"news", $"one"]"#);
    matching.expect(r#"*[$"pmessage", $"n*s", $"notes", $"two"]"#);
    sharded.expect(r#"*[$"smessage", $"news", $"three"]"#);
    for mut client in [named, matching, sharded] {
        client.check(&[("PING", "*2\r\n$4\r\npong\r\n$0\r\n\r\n")]);
    }
}

#[test]
fn a_resp2_subscriber_may_only_subscribe_until_it_is_reset() {
    let server = Server::start();
    subscriber(&server, "SUBSCRIBE a").check(&[
        (
            "GET k",
            "-ERR Can't execute 'get': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / \
             RESET are allowed in this context\r\n",
        ),
        ("PING hello", "*2\r\n$4\r\npong\r\n$5\r\nhello\r\n"),
        ("RESET", "+RESET\r\n"),
        ("PUBLISH a x", ":0\r\n"),
    ]);
}

#[test]
fn a_resp3_subscriber_gets_its_own_messages_after_the_reply() {
    let server = Server::start();
    let mut client = server.connect();
    client.call("HELLO 3");
    client.check(&[
        ("SUBSCRIBE a", ">3\r\n$9\r\nsubscribe\r\n$1\r\na\r\n:1\r\n"),
        ("MULTI", "+OK\r\n"),
        ("PUBLISH a x", "+QUEUED\r\n"),
        ("PING", "+QUEUED\r\n"),
        ("EXEC", "*2\r\n:1\r\n+PONG\r\n"),
    ]);
    client.expect(r#">[$"message", $"a", $"x"]"#);
    // Pushes are not replies.
    client.send("CLIENT REPLY OFF");
    client.send("PUBLISH a y");
    client.expect(r#">[$"message", $"a", $"y"]"#);
    client.ok("CLIENT REPLY ON");
}

#[test]
fn a_subscriber_that_leaves_is_forgotten() {
    let server = Server::start();
    let mut other = server.connect();
    let [mut quitting, dropped, _killed] = [(); 3].map(|()| subscriber(&server, "SUBSCRIBE a"));
    assert_eq!(other.stat("pubsub_clients"), 3);
    quitting.ok("QUIT");
    assert_eq!(other.integer("PUBLISH a x"), 2);
    drop(dropped);
    wait_until("the subscriber has gone", || other.integer("PUBLISH a x") == 1);
    other.check(&[("CLIENT KILL TYPE pubsub", ":1\r\n"), ("PUBLISH a x", ":0\r\n")]);
    wait_until("the channel has gone", || other.stat("pubsub_channels") == 0);
}

#[test]
fn every_subscriber_sees_concurrent_publishers_in_one_order() {
    const PUBLISHERS: usize = 4;
    const MESSAGES: usize = 1000;
    let server = Server::start();
    let subscribers = [(); 4].map(|()| subscriber(&server, "PSUBSCRIBE *"));
    thread::scope(|scope| {
        for publisher in 0..PUBLISHERS {
            let mut client = server.connect();
            scope.spawn(move || {
                client.for_each(0..MESSAGES, |n| format!("PUBLISH {publisher} {n}"))
            });
        }
    });
    let orders = subscribers.map(|mut client| {
        let mut next = [0; PUBLISHERS];
        Vec::from_iter((0..PUBLISHERS * MESSAGES).map(|_| {
            let message = client.read();
            let publisher = message.items()[2].integer() as usize;
            assert_eq!(message.items()[3].integer(), next[publisher]);
            next[publisher] += 1;
            publisher
        }))
    });
    assert!(orders.iter().all(|order| *order == orders[0]));
}

#[test]
fn messages_come_only_between_subscribing_and_unsubscribing() {
    let server = Server::start();
    let (mut client, mut publisher) = (server.connect(), server.connect());
    thread::scope(|scope| {
        let flapping = scope.spawn(|| {
            for _ in 0..200 {
                assert_eq!(client.call("SUBSCRIBE a").items()[0].text(), "subscribe");
                client.send("UNSUBSCRIBE");
                while client.read().items()[0].text() == "message" {}
                client.ping();
            }
        });
        while !flapping.is_finished() {
            publisher.for_each(0..100, |_| "PUBLISH a x".into());
        }
    });
}

#[test]
fn a_large_message_arrives_whole() {
    let (server, message) = (Server::start(), noise(3 * MB));
    let subscribers = [(); 3].map(|()| subscriber(&server, "SUBSCRIBE a"));
    assert_eq!(server.connect().call_binary(&[b"PUBLISH", b"a", &message]).integer(), 3);
    for mut client in subscribers {
        assert!(client.read().items()[2].bytes() == message);
    }
}

#[test]
fn a_subscriber_that_stops_reading_is_closed_at_its_limit() {
    for limit in ["1mb 0 0", "0 1mb 0"] {
        let server = Server::with(&format!("--client-output-buffer-limit pubsub {limit}"));
        let (_stalled, mut reading) =
            (subscriber(&server, "SUBSCRIBE a"), subscriber(&server, "SUBSCRIBE a"));
        let (mut publisher, message) = (server.connect(), noise(256 * KB));
        wait_until("one subscriber is closed", || {
            publisher.write(encode([&b"PUBLISH"[..], b"a", &message]));
            assert!(reading.read().items()[2].bytes() == message);
            publisher.read().integer() == 1
        });
        assert_eq!(publisher.stat("client_output_buffer_limit_disconnections"), 1);
    }
}

#[test]
fn an_idle_subscriber_does_not_time_out() {
    let server = Server::with("--timeout 1");
    let mut client = subscriber(&server, "SUBSCRIBE a");
    assert_eq!(server.connect().read_until_closed(), "");
    assert_eq!(server.connect().integer("PUBLISH a x"), 1);
    client.expect(r#"*[$"message", $"a", $"x"]"#);
}
