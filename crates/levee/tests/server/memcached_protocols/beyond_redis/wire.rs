//! levee or memcached on a port, and a connection that shows every byte of their replies.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::{Child, Command};

use crate::harness::{Launch, PATIENCE, Process, Server, free_port, wait_until};

const NOOP: u8 = 0x0a;

/// The opaque number of the request that marks the end of a binary exchange.
const LAST: u32 = u32::MAX;

/// Starts levee, and returns its memcached port too.
pub fn levee(flags: &str) -> (Server, u16) {
    let server = Launch::levee().with_memcached_port().flags(flags).start();
    let port = server.memcached_port();
    (server, port)
}

/// The real one, which runs until this is dropped.
pub struct Memcached {
    pub port: u16,
    child: Child,
}

impl Memcached {
    pub fn start() -> Self {
        let port = free_port();
        let child = Command::new("memcached")
            .args(["--listen=127.0.0.1", &format!("--port={port}"), "--threads=1"])
            // Only root must name a user, and anyone else's choice is ignored.
            .args(["--user=root", "--extended=no_lru_maintainer,no_lru_crawler"])
            .spawn()
            .expect("memcached is missing: run `scripts/install-tools test`");
        let (process, server) = (Process { id: child.id() }, Self { port, child });
        wait_until("memcached listens", || process.tcp_ports().contains(&port));
        server
    }
}

impl Drop for Memcached {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// A binary request or reply.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Packet {
    pub opcode: u8,
    pub status: u16,
    pub opaque: u32,
    pub cas: u64,
    pub extras: Vec<u8>,
    pub key: String,
    pub value: String,
}

impl Packet {
    pub fn new(opcode: u8, extras: &[u8], key: &str, value: &str) -> Self {
        Self {
            opcode,
            extras: extras.into(),
            key: key.into(),
            value: value.into(),
            ..Self::default()
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let body = [&self.extras, self.key.as_bytes(), self.value.as_bytes()].concat();
        [
            &[0x80, self.opcode][..],
            &(self.key.len() as u16).to_be_bytes(),
            &[self.extras.len() as u8, 0, 0, 0],
            &(body.len() as u32).to_be_bytes(),
            &self.opaque.to_be_bytes(),
            &self.cas.to_be_bytes(),
            &body,
        ]
        .concat()
    }
}

pub struct Wire(BufReader<TcpStream>);

impl Wire {
    pub fn to(port: u16) -> Self {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    /// All that is said to some text requests, which may be nothing.
    #[track_caller]
    pub fn text(&mut self, requests: &str) -> String {
        self.write(format!("{requests}mn\r\n"));
        let mut replies = String::new();
        while !replies.ends_with("MN\r\n") {
            let read = self.0.read_line(&mut replies);
            assert!(matches!(read, Ok(1..)), "{read:?} after {replies:.200} for {requests:.200}");
        }
        replies.truncate(replies.len() - "MN\r\n".len());
        replies
    }

    /// All that is said to some binary requests, and whether the connection is still open.
    pub fn binary(&mut self, requests: &[u8]) -> (Vec<Packet>, bool) {
        self.write(
            [requests, &Packet { opcode: NOOP, opaque: LAST, ..Packet::default() }.encode()]
                .concat(),
        );
        let mut replies = Vec::new();
        while !self.is_closed() {
            match self.packet() {
                Packet { opaque: LAST, .. } => return (replies, true),
                reply => replies.push(reply),
            }
        }
        (replies, false)
    }

    /// Waits for either input or the end.
    pub fn is_closed(&mut self) -> bool {
        match self.0.fill_buf() {
            Err(error) if error.kind() == ErrorKind::ConnectionReset => true,
            input => input.unwrap().is_empty(),
        }
    }

    fn packet(&mut self) -> Packet {
        let header = self.take(24);
        let field = |at: usize, len: usize| {
            header[at..at + len].iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
        };
        assert_eq!((header[0], header[5]), (0x81, 0), "{header:?}");
        let (extras, key) = (self.take(field(4, 1)), self.take(field(2, 2)));
        let value = self.take(field(8, 4) - field(4, 1) - field(2, 2));
        // A character for each byte, since a counter's value is not UTF-8.
        let [key, value] = [key, value].map(|it| it.into_iter().map(char::from).collect());
        let (status, opaque, cas) = (field(6, 2) as u16, field(12, 4) as u32, field(16, 8));
        Packet { opcode: header[1], status, opaque, cas, extras, key, value }
    }

    fn take(&mut self, len: u64) -> Vec<u8> {
        let mut bytes = vec![0; len as usize];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }
}
