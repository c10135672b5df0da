//! When there is a console, and what it does to a server that nobody is looking at.

use std::net::{Ipv4Addr, TcpListener};

use super::web::{Console, send};
use crate::harness::{Launch, Server, free_port, wait_until};

/// A port for the server, and a listener on its console's default one.
fn ports() -> (u16, TcpListener) {
    // Consoles then land above every port that a test is given.
    let candidates = (0..1000).map(|_| 30_000 + fastrand::u16(..1000));
    let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok();
    candidates
        .filter_map(|port| listen(port).and(listen(port + 1000)).zip(Some(port)))
        .map(|(listener, port)| (port, listener))
        .next()
        .unwrap()
}

fn start(port: u16, flags: &str) -> Server {
    let launch = Launch::levee().flags("--console-port auto --console-bind 127.0.0.1").flags(flags);
    let server = launch.spawn(port);
    wait_until("it is ready", || server.output().contains("Ready to accept"));
    server
}

/// One test, so that no two of these choose the same port.
#[test]
fn the_default_is_a_thousand_above_the_port_if_that_is_free_and_plain_tcp_is_on() {
    let (port, squatter) = ports();
    let server = start(port, "");
    assert!(
        server.output().contains("The console is off: cannot listen on 127.0.0.1 console-port")
    );
    server.connect().ping();
    drop((server, squatter));

    let server = start(port, "--port 0 --unixsocket socket");
    assert!(
        server.output().contains("The console is off") && server.process().tcp_ports().is_empty()
    );

    let server = start(port, "--unixsocket socket");
    assert!(server.output().contains(&format!("at http://127.0.0.1:{}\n", port + 1000)));
    let ask = |line| send(port + 1000, line, &[], b"");
    assert!(ask("GET /").body.contains("<title>levee</title>"));
    assert_eq!((ask("GET /healthz").status, ask("GET /api/keys").status), (200, 200));
    server.connect().ok("CONFIG SET port 0");
    ask("GET /api/keys").assert_error(403, "the console is off");
}

#[test]
fn a_port_that_was_asked_for_must_be_free() {
    let squatter = TcpListener::bind((Ipv4Addr::LOCALHOST, free_port())).unwrap();
    let port = squatter.local_addr().unwrap().port();
    let launch = Launch::levee().flags(&format!("--console-port {port}"));
    assert!(launch.refusal().contains(&format!("cannot listen on 127.0.0.1 console-port {port}")));
    let launch = Launch::levee().flags("--console-hosts http://cache.example");
    assert!(launch.refusal().contains("a host name, without a scheme or a port"));
}

#[test]
fn the_history_is_kept_without_a_client_or_a_command() {
    let mut console = Console::with("");
    console.client.ok("CONFIG RESETSTAT");
    console.client.for_each(0..500, |number| format!("SET k{number} v"));
    console.client.for_each(0..800, |number| format!("GET k{number}"));
    let (stats, mut polls) = (console.client.info("stats"), 0);
    // Points are rates, over periods that are about a second.
    wait_until("the history has it all", || {
        polls += 1;
        let history = console.get("overview")["history"].as_array().unwrap().clone();
        let has = |name: &str| history.iter().any(|point| point[name].as_f64() > Some(0.0));
        history.len() >= 2 && ["writes", "hits", "misses", "p99_us"].map(has) == [true; 4]
    });
    let commands = stats["total_commands_processed"].parse::<usize>().unwrap();
    assert_eq!(console.client.stat("total_commands_processed"), commands + 1 + 2 * polls);
    assert_eq!(console.client.stat("total_connections_received"), 0);

    let last_ms = console.get("overview")["history"][1]["time_ms"].as_u64().unwrap();
    let later = console.get(&format!("overview?after_ms={last_ms}"))["history"].clone();
    assert!(later.as_array().unwrap().iter().all(|it| it["time_ms"].as_u64() > Some(last_ms)));
}

#[test]
fn it_answers_when_the_server_is_full_of_clients_or_held_by_a_script() {
    let mut console = Console::with("maxclients 2\nbusy-reply-threshold 10");
    let mut other = console.server.connect();
    other.ping();
    assert_eq!(console.get("overview")["server"]["clients"], 2);
    assert_eq!(console.get("clients")["count"], 2);

    other.send("EVAL 'while true do end' 0");
    wait_until("it is busy", || console.ask("GET /healthz").body.contains("a script"));
    assert_eq!(console.ask("GET /healthz").status, 503);
    assert!(console.get("overview")["server"].is_null());
    console.ask("GET /api/keys").assert_error(503, "BUSY");
    console.client.ok("SCRIPT KILL");
    wait_until("it is well", || console.ask("GET /healthz").body == "ok\n");
}
