//! Pools of memcached servers, compared with one memcached.

use std::io::{Read, Write};
use std::net::Shutdown;

use fastrand::Rng;

use super::scene::{Program, Proxy, stream};
use crate::harness::{free_port, wait_until};

fn pool_of_three() -> (Proxy, Vec<Program>, [u16; 3]) {
    let ports = [(); 3].map(|()| free_port());
    let servers = ports.into_iter().map(Program::memcached).collect();
    (Proxy::start("hash: murmur", &ports), servers, ports)
}

/// All that is said in answer to `requests`.
fn converse(port: u16, requests: impl AsRef<[u8]>) -> Vec<u8> {
    let (mut stream, mut replies) = (stream(port), Vec::new());
    stream.write_all(requests.as_ref()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    stream.read_to_end(&mut replies).unwrap();
    replies
}

fn text(port: u16, requests: &str) -> String {
    String::from_utf8(converse(port, requests)).unwrap()
}

fn text_request(random: &mut Rng) -> String {
    let [a, b, c] = [(); 3].map(|()| format!("key{}", random.u8(..20)));
    let (number, is_quiet) = (random.u8(10..100), random.bool());
    let (noreply, q) = if is_quiet { (" noreply", " q") } else { ("", "") };
    match random.u8(..17) {
        0 | 1 => format!("set {a} {number} 0 2{noreply}\r\n{number}\r\n"),
        2 => format!("add {a} 0 0 7{noreply}\r\n\r\nEND\r\n\r\n"),
        3 => format!("append {a} 0 0 1{noreply}\r\n1\r\n"),
        4 => format!("cas {a} 0 0 1 99999999{noreply}\r\nx\r\n"),
        5 => format!("get {a}\r\n"),
        6 => format!("get {a} {b}  {c} {a} none\n"),
        7 => format!("gat 1000 {a} {b} {c}\r\n"),
        8 => format!("delete {a}{noreply}\r\n"),
        9 => format!("incr {a} {number}{noreply}\r\n"),
        10 => format!("touch {a} 1000{noreply}\r\n"),
        11 => format!("mg {a} v f k O{number}{q}\r\n"),
        12 => format!("ms {a} 2 F{number} MR{q}\r\n{number}\r\n"),
        13 => format!("md {a}{q}\r\nmn\r\n"),
        14 => format!("ma {a} v{q}\r\n"),
        15 => format!("mg a2V5MQ== b v{q}\r\n"),
        _ => {
            let faulty =
                ["bogus", "set a b c 1\r\nx", "incr a x", "set a 0 0 1\r\nxyz", "mg a !", "get"];
            format!("{}\r\n", random.choice(faulty).unwrap())
        }
    }
}

#[test]
fn text_and_meta_requests_are_answered_as_by_one_memcached() {
    let ((proxy, _servers, ports), port) = (pool_of_three(), free_port());
    let (_reference, mut random) = (Program::memcached(port), Rng::with_seed(1));
    for _ in 0..40 {
        let requests = String::from_iter((0..100).map(|_| text_request(&mut random)));
        assert_eq!(text(proxy.port, &requests), text(port, &requests), "{requests}");
    }
    assert!(ports.iter().all(|&port| !text(port, "stats\r\n").contains("STAT cmd_set 0\r")));

    let many = String::from_iter((0..3000).map(|n| format!(" key{}", n % 40)));
    let huge = format!("set big 0 0 2000000\r\n{}\r\n", "x".repeat(2_000_000));
    let requests = format!("get{many}\r\n{huge}get big key1\r\n");
    assert_eq!(text(proxy.port, &requests), text(port, &requests));
    assert_eq!(
        text(proxy.port, &format!("gat 0{many}\r\n")),
        text(port, &format!("get{many}\r\n"))
    );
    assert_eq!(proxy.stat("forward_error"), 0);
}

fn packet(code: u8, opaque: u32, [extras, key, value]: [&[u8]; 3]) -> Vec<u8> {
    let body = [extras, key, value].concat();
    let start = [0x80, code, 0, key.len() as u8, extras.len() as u8, 0, 0, 0];
    [&start[..], &(body.len() as u32).to_be_bytes(), &opaque.to_be_bytes(), &[0; 8], &body].concat()
}

#[test]
fn binary_requests_are_answered_as_by_one_memcached() {
    // A counter that began at 0 could shrink, and whether memcached then pads it depends on timing.
    const FROM_SEVEN: [u8; 20] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 7, 0, 0, 0, 0];
    let ((proxy, _servers, _), port) = (pool_of_three(), free_port());
    let (_reference, mut random) = (Program::memcached(port), Rng::with_seed(2));
    let requests = Vec::from_iter((0..1500).flat_map(|opaque| {
        let key = format!("key{}", random.u8(..20)).into_bytes();
        let (codes, parts): (&[u8], [&[u8]; 3]) = match random.u8(..6) {
            0 => (&[0x01, 0x02, 0x03, 0x11, 0x12, 0x13], [&[0; 8], &key, b"12"]),
            1 => (&[0x00, 0x09, 0x0c, 0x0d, 0x04, 0x14], [b"", &key, b""]),
            2 => (&[0x05, 0x06, 0x15, 0x16], [&FROM_SEVEN, &key, b""]),
            3 => (&[0x0e, 0x0f, 0x19, 0x1a], [b"", &key, b"3"]),
            4 => (&[0x1c, 0x1d, 0x1e, 0x23, 0x24], [&[0; 4], &key, b""]),
            _ => (&[0x0a, 0x7f], [b""; 3]),
        };
        packet(*random.choice(codes).unwrap(), opaque, parts)
    }));
    // Each server counts its own CAS values.
    let without_cas = |port| {
        let (mut replies, mut packets) = (&converse(port, &requests)[..], Vec::new());
        while let Some(header) = replies.split_off(..24) {
            let len = u32::from_be_bytes(header[8..12].try_into().unwrap());
            packets.push([&header[..16], replies.split_off(..len as usize).unwrap()].concat());
        }
        packets
    };
    let (ours, theirs) = (without_cas(proxy.port), without_cas(port));
    ours.iter().zip(&theirs).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
    assert!(ours.len() == theirs.len() && ours.len() > 800);
}

#[test]
fn what_nutcracker_has_stored_is_found() {
    let ((proxy, _servers, ports), port) = (pool_of_three(), free_port());
    let file = super::scene::pool("main", port, "hash: murmur", &super::scene::named(&ports));
    let _nutcracker = Program::nutcracker(&file, port, free_port());
    let mut writer = stream(port);
    for n in 0..100 {
        writer.write_all(format!("set k{n} 0 0 1\r\nx\r\n").as_bytes()).unwrap();
        writer.read_exact(&mut [0; b"STORED\r\n".len()]).unwrap();
    }
    let keys = String::from_iter((0..100).map(|n| format!(" k{n}")));
    assert_eq!(text(proxy.port, &format!("get{keys}\r\n")).matches("VALUE").count(), 100);
}

#[test]
fn what_could_put_a_link_out_of_step_is_not_forwarded() {
    let (proxy, _servers, _) = pool_of_three();
    let padded = format!("set a 0 {} 7\r\nget b c\r\n", "0".repeat(3000));
    for (request, expected) in [
        ("set a\0b 0 0 7\r\nget b c\r\n", "CLIENT_ERROR bad command line format\r\n"),
        (&padded, "CLIENT_ERROR bad command line format\r\n"),
        ("ms a 7 Fx\r\nget b c\r\n", "CLIENT_ERROR bad command line format\r\n"),
        ("flush_all\r\nmn\r\n", "SERVER_ERROR this command has no key to route by"),
        ("version\r\nquit\r\nget a\r\n", "VERSION 1.6.0-levee-proxy\r\n"),
    ] {
        assert!(text(proxy.port, request).starts_with(expected), "{request:.40}");
    }
    assert_eq!(text(proxy.port, "POST / HTTP/1.1\r\n\r\nset a 0 0 1\r\nx\r\n"), "");
    assert!((0..3).all(|server| proxy.stat(&format!("s{server}/requests")) == 0));
}

#[test]
fn a_dead_servers_keys_are_misses_among_others_and_errors_alone() {
    let (proxy, mut servers, ports) = pool_of_three();
    let keys = String::from_iter((0..30).map(|n| format!(" k{n}")));
    text(
        proxy.port,
        &String::from_iter((0..30).map(|n| format!("set k{n} 0 0 1 noreply\r\nx\r\n"))),
    );
    let held = text(ports[0], &format!("get{keys}\r\n"));
    let (lost, key) = (held.matches("VALUE").count(), held.split(' ').nth(1).unwrap());
    servers.remove(0);
    wait_until("its links close", || proxy.stat("s0/server_connections") == 0);
    assert_eq!(text(proxy.port, &format!("get{keys}\r\n")).matches("VALUE").count(), 30 - lost);
    let replies = text(proxy.port, &format!("delete {key} noreply\r\nget {key}\r\nmn\r\n"));
    assert_eq!(replies, "SERVER_ERROR Connection refused: the request was not sent\r\nMN\r\n");

    let binary = |code| converse(proxy.port, packet(code, 0, [b"", key.as_bytes(), b""]));
    let [quiet_get, get, quiet_delete] = [0x0d, 0x0c, 0x14].map(binary);
    assert_eq!((quiet_get.len(), get[7], quiet_delete[7]), (0, 0x86, 0x86));
}

#[test]
fn a_line_break_in_a_key_is_not_taken_for_the_next_reply() {
    const KEY: &str = "YQ0KRU4="; // "a\r\nEN"
    let (proxy, _servers, _) = pool_of_three();
    let writes = format!("ms {KEY} 1 b\r\n1\r\nms {KEY} 1 b MA\r\n2\r\n");
    assert_eq!(text(proxy.port, &writes), "HD\r\nHD\r\n");
    for request in [format!("mg {KEY} b k"), format!("me {KEY} b")] {
        let replies = text(proxy.port, &format!("{request}\r\nmg {KEY} b v\r\n"));
        assert!(replies.starts_with("CLIENT_ERROR a key with a line break"), "{replies}");
        assert!(replies.ends_with("\r\nVA 2\r\n12\r\n"), "{replies}");
    }
}
