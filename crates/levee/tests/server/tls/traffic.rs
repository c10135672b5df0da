//! Requests, replies, limits and endings, all as they are without TLS.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown};
use std::sync::Arc;

use rustix::process::Signal;
use rustls::version::TLS13;
use rustls::{ClientConnection, StreamOwned};
use socket2::Socket;

use super::{Site, VERSIONS};
use crate::harness::{Client, Fields, KB, MB, encode, noise, wait_until};

/// The first record that a client sends.
fn client_hello(site: &Site) -> Vec<u8> {
    let (config, mut hello) = (site.certificates.client(None, &TLS13), Vec::new());
    let mut tls = ClientConnection::new(config.into(), Ipv4Addr::LOCALHOST.into()).unwrap();
    tls.write_tls(&mut hello).unwrap();
    hello
}

#[test]
fn values_of_every_size_arrive_whole() {
    let site = Site::with("");
    let edges = [14 * KB, 16 * KB, 64 * KB, 128 * KB].map(|edge| [edge - 11, edge, edge + 1]);
    let values = Vec::from_iter(edges.as_flattened().iter().chain(&[0, 3 * MB]).map(|&n| noise(n)));
    for version in VERSIONS {
        let mut client =
            site.connect_as(&site.certificates.client(Some("client"), version)).unwrap();
        let pair = |value: &Vec<u8>| [encode([&b"SET"[..], b"k", value]), encode(["GET", "k"])];
        client.write(Vec::from_iter(values.iter().flat_map(pair)).concat());
        for value in &values {
            assert!(client.read().is_status("OK") && client.read().bytes() == value);
        }
    }
}

/// A socket that takes a few bytes at a time, and gives the server time to read each lot.
struct Trickle<'a> {
    socket: &'a Socket,
    observer: Client,
}

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.socket.read(buffer)
    }
}

impl Write for Trickle<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.observer.ping();
        self.socket.write(&bytes[..bytes.len().min(7)])
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[test]
fn messages_and_records_may_be_split_anywhere() {
    let site = Site::with("");
    for version in VERSIONS {
        let mut config = site.certificates.client(Some("client"), version);
        config.max_fragment_size = Some(40);
        let tls = ClientConnection::new(Arc::new(config), Ipv4Addr::LOCALHOST.into()).unwrap();
        let bare = site.connect_bare();
        let trickle = Trickle { socket: bare.socket(), observer: site.server.connect() };
        let (mut stream, mut replies) = (StreamOwned::new(tls, trickle), String::new());
        stream.write_all(format!("{}QUIT\r\n", "PING\r\n".repeat(20)).as_bytes()).unwrap();
        stream.read_to_string(&mut replies).unwrap();
        assert_eq!(replies, "+PONG\r\n".repeat(20) + "+OK\r\n");
    }
}

#[test]
fn a_client_may_change_its_keys() {
    let site = Site::with("");
    let mut client = site.connect();
    for _ in 0..50 {
        client.tls_state().refresh_traffic_keys().unwrap();
        client.ping();
    }
}

#[test]
fn what_is_not_tls_is_closed_unanswered() {
    let site = Site::with("");
    for bytes in [b"PING\r\n".to_vec(), encode(["SET", "k", "v"]), noise(100 * KB)] {
        let mut client = site.connect_bare();
        client.write_unwelcome(bytes);
        assert!(client.read_until_closed().len() < "+PONG\r\n+".len());
    }
    let mut tampered = site.connect();
    tampered.ping();
    tampered.socket().send(&[&[23, 3, 3, 0, 40][..], &noise(40)].concat()).unwrap();
    assert!(tampered.try_read().is_err());
    assert_eq!(site.connect().integer("DBSIZE"), 0);
}

#[test]
fn damaged_handshakes_do_no_harm() {
    let site = Site::with("");
    let (hello, mut random) = (client_hello(&site), fastrand::Rng::with_seed(1));
    for _ in 0..500 {
        let (header, mut message) = (&hello[..3], hello[5..].repeat(random.usize(1..3)));
        for _ in 0..random.usize(..3) {
            let at = random.usize(..message.len());
            message[at] = random.u8(..);
        }
        let record = |part: &[u8]| [header, &(part.len() as u16).to_be_bytes(), part].concat();
        let mut client = site.connect_bare();
        message.chunks(random.usize(1..400)).for_each(|part| client.write_unwelcome(record(part)));
        _ = client.socket().shutdown(Shutdown::Write);
        client.read_until_closed();
    }
    site.connect().ping();
}

#[test]
fn a_subscriber_gets_its_messages_and_is_closed_if_it_stops_reading() {
    let site = Site::with("--client-output-buffer-limit 'pubsub 1mb 0 0'");
    let (mut subscriber, mut publisher, message) =
        (site.connect(), site.connect(), noise(200 * KB));
    subscriber.call("SUBSCRIBE news");
    let mut publish = || publisher.call_binary(&[b"PUBLISH", b"news", &message]).integer();
    assert_eq!(publish(), 1);
    assert_eq!(subscriber.read().items()[2].bytes(), message);
    wait_until("it is closed", || publish() == 0);
}

#[test]
fn a_blocked_client_that_leaves_takes_nothing() {
    let site = Site::with("");
    let mut other = site.connect();
    let endings: [fn(&mut Client); 2] =
        [Client::finish_writing, |client| client.socket().shutdown(Shutdown::Both).unwrap()];
    for (length, end) in (1..).zip(endings) {
        let mut waiter = site.connect();
        waiter.send(&format!("BLPOP jobs:{length} 0"));
        wait_until("it is blocked", || other.stat("blocked_clients") == 1);
        end(&mut waiter);
        wait_until("it is gone", || other.stat("connected_clients") == 1);
        other.integer(&format!("RPUSH jobs:{length} job"));
        assert_eq!(other.integer("DBSIZE"), length);
    }
}

#[test]
fn a_client_that_does_not_read_is_closed_at_its_limit() {
    let site = Site::with("--client-output-buffer-limit 'normal 1mb 0 0'");
    let (mut greedy, mut modest) = (site.connect(), site.connect());
    modest.call_binary(&[b"SET", b"k", &noise(100 * KB)]);
    greedy.write_unwelcome("GET k\r\n".repeat(500));
    wait_until("it is closed", || modest.stat("client_output_buffer_limit_disconnections") == 1);
}

mod beyond_redis {
    use super::*;

    #[test]
    fn replies_are_sent_to_a_client_that_has_finished_writing() {
        let site = Site::with("");
        let mut client = site.connect();
        client.write("SETRANGE k 8000000 x\r\nGET k\r\n");
        client.finish_writing();
        assert_eq!(
            client.read_until_closed().len(),
            ":8000001\r\n$8000001\r\n\r\n".len() + 8_000_001
        );
    }

    #[test]
    fn a_slow_reader_is_slowed_and_loses_nothing() {
        let site = Site::with("");
        let (mut slow, mut other, value) = (site.connect(), site.connect(), noise(10 * KB));
        other.call_binary(&[b"SET", b"k", &value]);
        slow.write("GET k\r\n".repeat(5000));
        assert!(!site.server.process().is_spinning());
        assert!((1..MB).contains(&other.stat("mem_clients_normal")));
        assert!((0..5000).all(|_| slow.read().bytes() == value));
    }

    #[test]
    fn handshakes_count_as_clients_and_a_refusal_is_explained() {
        let site = Site::with("--maxclients 3");
        let mut first = site.server.connect();
        let silent = [site.connect_bare(), site.connect_bare()];
        wait_until("they are counted", || first.stat("connected_clients") == 3);
        assert_eq!(site.connect().read_until_closed(), "-ERR max number of clients reached\r\n");
        assert_eq!(first.stat("rejected_connections"), 1);

        drop(silent);
        wait_until("they have left", || first.stat("connected_clients") == 1);
        site.connect().ping();
    }

    #[test]
    fn an_unfinished_handshake_is_counted_and_times_out() {
        let site = Site::with("");
        let (mut established, mut stalled) = (site.connect(), site.connect_bare());
        stalled.write([&[22, 3, 1, 16, 0][..], &[1; 1000]].concat());
        wait_until("its bytes are counted", || established.stat("mem_clients_normal") >= 1005);
        assert!(!site.server.process().is_spinning());
        assert_eq!(stalled.read_until_closed(), "");
        established.ping();
    }

    #[test]
    fn a_crowd_of_handshakes_does_not_hold_up_a_client() {
        const WRITES: &str = "total_writes_processed";
        let site = Site::with("--threads 1");
        let hello = client_hello(&site);
        let mut established = site.server.connect();
        let mut crowd = Vec::from_iter((0..400).map(|_| site.connect_bare()));
        wait_until("all are accepted", || established.stat("connected_clients") > crowd.len());
        let writes_before = established.stat(WRITES);
        // The server then finds all the handshakes waiting, and the request behind them.
        site.server.process().signal(Signal::STOP);
        crowd.iter_mut().for_each(|client| client.write(&hello));
        established.send("INFO stats");
        site.server.process().signal(Signal::CONT);
        let writes_after =
            Fields::new(established.read().text().lines(), ':')[WRITES].parse::<usize>();
        let answered_first = writes_after.unwrap() - writes_before;
        assert!(answered_first < crowd.len() / 2, "{answered_first} handshakes came first");
        for client in crowd {
            assert_eq!(client.socket().read(&mut [0]).unwrap(), 1);
        }
    }

    #[test]
    fn an_idle_connection_holds_no_buffers() {
        const COUNT: usize = 300;
        let site = Site::with("--threads 1");
        let (config, value) = (site.certificates.client(Some("client"), &TLS13), noise(50 * KB));
        let used = || {
            let mut client = site.connect_as(&config).unwrap();
            assert_eq!(client.call_binary(&[b"ECHO", &value]).bytes(), value);
            client
        };
        let _warm = Vec::from_iter((0..50).map(|_| used()));
        let before = site.server.process().resident_bytes();
        let _idle = Vec::from_iter((0..COUNT).map(|_| used()));
        let each = site.server.process().resident_bytes().saturating_sub(before) / COUNT;
        assert!(each < 12 * KB, "{each} bytes");
    }
}
