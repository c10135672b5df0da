//! Where the server listens: IPv4, IPv6 and Unix sockets.

use std::fs;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;

use crate::harness::{Client, Launch, Server, free_port, wait_until};

#[test]
fn every_listener_reaches_the_same_keys() {
    let server = Server::with("--bind 127.0.0.1 ::1 --unixsocket levee.sock");
    let clients = [
        server.connect(),
        Client::tcp((Ipv6Addr::LOCALHOST, server.port)).unwrap(),
        Client::unix(&server.path("levee.sock")).unwrap(),
    ];
    assert_eq!(clients.map(|mut client| client.integer("INCR visits")), [1, 2, 3]);
}

#[test]
fn port_0_leaves_only_the_unix_socket() {
    let server = Launch::levee().flags("--unixsocket levee.sock").spawn(0);
    let path = server.path("levee.sock");
    wait_until("the socket accepts", || Client::unix(&path).is_ok());
    Client::unix(&path).unwrap().ping();
    assert_eq!(server.process().tcp_ports(), [0_u16; 0]);
}

#[test]
fn unixsocketperm_sets_the_mode_of_the_socket() {
    for mode in [0o700, 0o770] {
        let server = Server::with(&format!("--unixsocket levee.sock --unixsocketperm {mode:o}"));
        let permissions = fs::metadata(server.path("levee.sock")).unwrap().permissions();
        assert_eq!(permissions.mode() & 0o777, mode);
    }
}

#[test]
fn a_socket_left_by_a_killed_server_is_replaced() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("levee.sock");
    let flags = format!("--unixsocket '{}'", path.display());
    drop(Server::with(&flags));
    assert!(path.exists());

    let _server = Server::with(&flags);
    Client::unix(&path).unwrap().ping();
}

#[test]
fn a_port_in_use_stops_the_server_from_starting() {
    let first = Server::start();
    let refusal = Launch::levee().flags(&format!("--port {}", first.port)).refusal();
    assert!(refusal.contains(&first.port.to_string()) && refusal.contains("in use"), "{refusal}");
}

#[test]
fn config_set_port_moves_the_listener_and_keeps_the_clients() {
    let mut server = Server::start();
    let mut client = server.connect();
    let old_port = server.port;
    wait_until("a port is still free when the server asks for it", || {
        server.port = free_port();
        client.call(&format!("CONFIG SET port {}", server.port)).is_status("OK")
    });

    server.connect_several();
    assert_eq!(client.stat("tcp_port"), usize::from(server.port));
    wait_until("the old port is closed", || !server.process().tcp_ports().contains(&old_port));
}

#[test]
fn config_set_to_a_port_in_use_changes_nothing() {
    let server = Server::start();
    let mut client = server.connect();
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();

    let refusal =
        client.round_trip(&format!("CONFIG SET port {}", taken.local_addr().unwrap().port()));
    assert!(refusal.starts_with("-ERR CONFIG SET failed"), "{refusal}");
    assert_eq!(client.setting("port"), server.port.to_string());
    server.connect_several();
}
