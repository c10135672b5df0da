//! `CLIENT`, whose subcommands must reach connections on every event loop.

use std::time::{Duration, Instant};

use crate::harness::{Client, Fields, Server, wait_until};

fn parse(line: &str) -> Fields {
    Fields::new(line.split_whitespace(), '=')
}

fn list(client: &mut Client, filter: &str) -> Vec<Fields> {
    client.call(&format!("CLIENT LIST {filter}")).text().lines().map(parse).collect()
}

#[test]
fn client_info_describes_the_connection() {
    let server = Server::start();
    let mut client = server.connect();
    client.pipeline([
        "HELLO 3 SETNAME web",
        "SELECT 4",
        "CLIENT SETINFO LIB-NAME shop",
        "CLIENT SETINFO LIB-VER 1.2",
        "CLIENT NO-EVICT ON",
    ]);
    let id = client.integer("CLIENT ID").to_string();
    parse(client.call("CLIENT INFO").text()).check(&[
        ("id", &id),
        ("addr", &client.address().to_string()),
        ("laddr", &format!("127.0.0.1:{}", server.port)),
        ("name", "web"),
        ("db", "4"),
        ("flags", "e"),
        ("multi", "-1"),
        ("cmd", "client|info"),
        ("user", "default"),
        ("resp", "3"),
        ("lib-name", "shop"),
        ("lib-ver", "1.2"),
    ]);
}

#[test]
fn client_list_shows_the_present_state_of_every_connection() {
    let server = Server::start();
    let mut observer = server.connect();
    let mut clients = server.connect_several();
    for (n, client) in clients.iter_mut().enumerate() {
        let id = client.integer("CLIENT ID");
        client.pipeline([
            &format!("CLIENT SETNAME c{n}"),
            &format!("SELECT {n}"),
            "MULTI",
            "GET k",
        ]);

        let listed = list(&mut observer, &format!("ID {id}"));
        assert_eq!(listed.len(), 1);
        listed[0].check(&[
            ("addr", &client.address().to_string()),
            ("name", &format!("c{n}")),
            ("db", &n.to_string()),
            ("flags", "x"),
            ("multi", "1"),
            ("cmd", "get"),
        ]);
    }
    assert_eq!(list(&mut observer, "TYPE normal").len(), 1 + clients.len());
    assert_eq!(list(&mut observer, "TYPE pubsub").len(), 0);

    drop(clients);
    wait_until("the others have left", || list(&mut observer, "").len() == 1);
}

#[test]
fn client_kill_closes_the_connections_that_match() {
    let server = Server::start();
    let [mut killer, mut victims @ ..] = server.connect_several();
    let id = victims[0].integer("CLIENT ID");
    killer.check(&[
        ("CLIENT KILL MAXAGE 1000", ":0\r\n"),
        (&format!("CLIENT KILL ID {id} ADDR {}", victims[1].address()), ":0\r\n"),
        (&format!("CLIENT KILL ID {id}"), ":1\r\n"),
        (&format!("CLIENT KILL ID {id}"), ":0\r\n"),
        (&format!("CLIENT KILL ADDR {}", victims[1].address()), ":1\r\n"),
        (&format!("CLIENT KILL {}", victims[2].address()), "+OK\r\n"),
    ]);
    victims[3..].iter_mut().for_each(Client::ping);

    killer.check(&[("CLIENT KILL TYPE normal USER default", ":2\r\n")]);
    for victim in &mut victims {
        assert_eq!(victim.read_until_closed(), "");
    }
    killer.send(&format!("CLIENT KILL LADDR 127.0.0.1:{} SKIPME no", server.port));
    assert_eq!(killer.read_until_closed(), ":1\r\n");
}

#[test]
fn client_pause_write_holds_writes_until_unpause() {
    let server = Server::start();
    let [mut admin, mut writers @ ..] = server.connect_several();
    admin.ok("CLIENT PAUSE 1000000 WRITE");
    for writer in &mut writers {
        // The read is answered, and what follows the write waits behind it.
        writer.write("GET n\r\nINCR n\r\nPING\r\n");
        assert!(writer.read().is_nil());
    }
    admin.check(&[("GET n", "$-1\r\n"), ("CLIENT UNPAUSE", "+OK\r\n")]);

    let mut counts = writers.each_mut().map(|writer| writer.read().integer());
    counts.sort_unstable();
    assert_eq!(counts, [1, 2, 3, 4, 5]);
    assert!(writers.iter_mut().all(|writer| writer.read().is_status("PONG")));
}

#[test]
fn client_pause_write_holds_a_transaction_that_writes() {
    let server = Server::start();
    let (mut admin, mut writer) = (server.connect(), server.connect());
    writer.pipeline(["MULTI", "INCR n"]);
    admin.ok("CLIENT PAUSE 1000000 WRITE");
    writer.send("EXEC");
    wait_until("the transaction is held", || admin.stat("blocked_clients") == 1);
    admin.check(&[("GET n", "$-1\r\n"), ("CLIENT UNPAUSE", "+OK\r\n")]);
    assert_eq!(writer.read().wire(), "*1\r\n:1\r\n");
}

#[test]
fn a_held_write_is_dropped_when_its_client_leaves() {
    let server = Server::start();
    let (mut admin, mut writer) = (server.connect(), server.connect());
    admin.ok("CLIENT PAUSE 1000000 WRITE");
    writer.send("SET k v");
    wait_until("the write is held", || admin.stat("blocked_clients") == 1);
    drop(writer);
    wait_until("the writer has gone", || admin.stat("connected_clients") == 1);
    admin.check(&[("CLIENT UNPAUSE", "+OK\r\n"), ("EXISTS k", ":0\r\n")]);
}

#[test]
fn client_pause_holds_everyone_until_its_time_is_up() {
    let server = Server::start();
    let [mut admin, mut others @ ..] = server.connect_several();
    for other in &mut others {
        let start = Instant::now();
        admin.ok("CLIENT PAUSE 100");
        other.ping();
        // A little less than was asked, since the server's clock counts whole milliseconds.
        assert!(start.elapsed() >= Duration::from_millis(90));
    }
}

#[test]
fn no_touch_leaves_the_idle_time_of_a_key_alone() {
    let server = Server::with("--maxmemory-policy allkeys-lru");
    let mut client = server.connect();
    client.ok("SET k v");
    wait_until("the key has aged", || client.integer("OBJECT IDLETIME k") >= 2);

    let mut idle_after =
        |request| client.pipeline([request, "GET k", "OBJECT IDLETIME k"])[2].integer();
    let untouched = idle_after("CLIENT NO-TOUCH ON");
    assert!(untouched >= 2);
    assert!(idle_after("CLIENT NO-TOUCH OFF") < untouched);
}
