//! Starting in the background, logging and shutting down.

use rustix::process::Signal;

use crate::harness::{Client, Launch, Process, Server, wait_until};

const FILES: &str = "--pidfile levee.pid --unixsocket levee.sock";

fn assert_shuts_down_cleanly(ask: impl Fn(&Server)) {
    let mut server = Server::with(FILES);
    let mut clients = server.connect_several();
    assert_eq!(server.read("levee.pid").trim(), server.process().id.to_string());
    assert!(server.path("levee.sock").exists());

    ask(&server);
    assert_eq!(server.wait_for_exit().code(), Some(0));
    assert!(!server.path("levee.pid").exists());
    assert!(!server.path("levee.sock").exists());
    for client in &mut clients {
        assert_eq!(client.read_until_closed(), "");
    }
}

#[test]
fn shutdown_ends_the_server_without_a_reply() {
    for request in ["SHUTDOWN", "shutdown nosave now force"] {
        assert_shuts_down_cleanly(|server| {
            let mut client = server.connect();
            client.send(request);
            assert_eq!(client.read_until_closed(), "");
        });
    }
}

#[test]
fn sigterm_and_sigint_end_the_server() {
    for signal in [Signal::TERM, Signal::INT] {
        assert_shuts_down_cleanly(|server| server.process().signal(signal));
    }
}

#[test]
fn a_refused_shutdown_leaves_the_server_running() {
    Server::start().connect().check(&[
        ("SHUTDOWN LATER", "-ERR syntax error\r\n"),
        ("SHUTDOWN SAVE NOSAVE", "-ERR syntax error\r\n"),
        ("SHUTDOWN ABORT", "-ERR No shutdown in progress.\r\n"),
        ("MULTI", "+OK\r\n"),
        ("SHUTDOWN", "-ERR Command not allowed inside a transaction\r\n"),
        ("DISCARD", "+OK\r\n"),
    ]);
}

#[test]
fn logfile_takes_the_log_away_from_the_terminal() {
    let server = Server::with("--logfile levee.log");
    assert!(server.read("levee.log").contains(&server.port.to_string()));
    assert_eq!(server.output(), "");
}

/// Ends a server that is no longer our child, should the test fail before it shuts down.
struct Daemon(Process);

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() && self.0.is_running() {
            self.0.signal(Signal::KILL);
        }
    }
}

#[test]
fn daemonize_leaves_the_server_running_in_the_background() {
    let launch = Launch::levee().flags(FILES).flags("--daemonize yes --logfile levee.log");
    let mut parent = launch.spawn(0);
    assert_eq!(parent.wait_for_exit().code(), Some(0));

    wait_until("the pid file is written", || !parent.read("levee.pid").is_empty());
    let daemon = Daemon(Process { id: parent.read("levee.pid").trim().parse().unwrap() });
    let socket = parent.path("levee.sock");
    wait_until("the socket accepts", || Client::unix(&socket).is_ok());
    let mut client = Client::unix(&socket).unwrap();
    assert_eq!(client.stat("process_id"), daemon.0.id as usize);
    assert_ne!(parent.read("levee.log"), "");

    client.send("SHUTDOWN");
    wait_until("the pid file is removed", || !parent.path("levee.pid").exists());
}
