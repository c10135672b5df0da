//! levee's memcached port, and a client of the text protocols.

use std::net::Ipv4Addr;

use super::{Client, Fields, Launch, Server, free_port};

impl Launch {
    pub fn with_memcached_port(self) -> Self {
        self.flags(&format!("--memcached-port {}", free_port()))
    }
}

impl Server {
    pub fn memcached_port(&self) -> u16 {
        self.flag("--memcached-port").expect("the port is on").parse().unwrap()
    }

    #[track_caller]
    pub fn connect_memcached(&self) -> TextClient {
        TextClient::connect(self.memcached_port())
    }
}

/// Its requests and replies are written with `|` for the end of each line but the last.
pub struct TextClient(pub Client);

impl TextClient {
    #[track_caller]
    pub fn connect(port: u16) -> Self {
        Self(Client::tcp((Ipv4Addr::LOCALHOST, port)).expect("the server accepts"))
    }

    #[track_caller]
    pub fn send(&mut self, request: &str) {
        self.0.write(request.replace('|', "\r\n") + "\r\n");
    }

    /// Reads the reply to one request, whose values must each be one line.
    #[track_caller]
    pub fn read(&mut self) -> String {
        let line = self.0.read_line();
        match line.split(' ').next() {
            Some("VALUE") => format!("{line}|{}|{}", self.0.read_line(), self.read()),
            Some("VA") => format!("{line}|{}", self.0.read_line()),
            Some("STAT") => format!("{line}|{}", self.read()),
            _ => line,
        }
    }

    #[track_caller]
    pub fn call(&mut self, request: &str) -> String {
        self.send(request);
        self.read()
    }

    #[track_caller]
    pub fn check(&mut self, rows: &[(&str, &str)]) {
        for (request, expected) in rows {
            assert_eq!(self.call(request), *expected, "{request}");
        }
    }

    #[track_caller]
    pub fn stats(&mut self) -> Fields {
        Fields::new(self.call("stats").split('|').filter_map(|it| it.strip_prefix("STAT ")), ' ')
    }
}
