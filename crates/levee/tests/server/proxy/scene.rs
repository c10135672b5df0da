//! Proxies, and servers to put behind them.

use std::fs::{self, File};
use std::io::Read;
use std::net::{Ipv4Addr, TcpStream};
use std::process::{Child, Command, Stdio};
use std::thread;

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Client, Launch, PATIENCE, Process, Server, free_port, tool, wait_until};

pub const FILE: &str = "nutcracker.yml";

/// A process in a directory of its own, which ends when this is dropped.
pub struct Program {
    child: Child,
    pub dir: TempDir,
}

impl Program {
    /// Returns once it listens on `port`.
    fn start(command: &mut Command, file: &str, port: u16) -> Self {
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join(FILE), file).unwrap();
        let output = File::create(dir.path().join("output")).unwrap();
        command.current_dir(&dir).stdin(Stdio::null()).stdout(output.try_clone().unwrap());
        let mut program = Self { child: command.stderr(output).spawn().unwrap(), dir };
        wait_until("it listens", || {
            assert!(program.child.try_wait().unwrap().is_none(), "it did not start");
            program.process().tcp_ports().contains(&port)
        });
        program
    }

    pub fn memcached(port: u16) -> Self {
        let flags = ["--listen=127.0.0.1", "--threads=1", "--user=root", &format!("--port={port}")];
        Self::start(Command::new("memcached").args(flags), "", port)
    }

    /// `port` is that of the last pool.
    pub fn nutcracker(file: &str, port: u16, stats_port: u16) -> Self {
        let mut command = Command::new(tool("nutcracker/usr/sbin/nutcracker"));
        command.args(["-c", FILE, "-o", "log", "-p", "pid", "-a", "127.0.0.1", "-s"]);
        Self::start(command.arg(stats_port.to_string()), file, port)
    }

    pub fn process(&self) -> Process {
        Process { id: self.child.id() }
    }

    pub fn output(&self) -> String {
        fs::read_to_string(self.dir.path().join("output")).unwrap()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if thread::panicking() {
            eprintln!("--- output of process {} ---\n{}", self.child.id(), self.output());
        }
    }
}

pub fn levee_proxy() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_levee"));
    command.arg("proxy");
    command
}

pub struct Proxy {
    pub program: Program,
    /// That of its first pool.
    pub port: u16,
    pub stats_port: u16,
}

impl Proxy {
    /// With one pool, which is named `main`.
    pub fn start(settings: &str, ports: &[u16]) -> Self {
        Self::with_flags(settings, ports, "")
    }

    pub fn with_flags(settings: &str, ports: &[u16], flags: &str) -> Self {
        let port = free_port();
        Self::of_file(&pool("main", port, settings, &named(ports)), port, flags)
    }

    pub fn of_file(file: &str, port: u16, flags: &str) -> Self {
        let (mut command, stats_port) = (levee_proxy(), free_port());
        command.args([FILE, "--threads", "3", "--stats-port", &stats_port.to_string()]);
        let program = Program::start(command.args(flags.split_whitespace()), file, stats_port);
        wait_until("it is ready", || program.output().contains("ready for connections"));
        Self { program, port, stats_port }
    }

    pub fn connect(&self) -> Client {
        connect(self.port)
    }

    /// Returns once the new file is in use, or has been refused.
    pub fn reload(&self, file: &str) {
        let attempts = || self.program.output().matches(" configuration").count();
        let before = attempts();
        fs::write(self.program.dir.path().join(FILE), file).unwrap();
        self.program.process().signal(Signal::HUP);
        wait_until("it reloads", || attempts() > before);
    }

    /// One of the statistics of the pool `main`, such as `s0/requests`.
    pub fn stat(&self, path: &str) -> u64 {
        statistics(self.stats_port).pointer(&format!("/main/{path}")).unwrap().as_u64().unwrap()
    }
}

pub fn connect(port: u16) -> Client {
    Client::tcp((Ipv4Addr::LOCALHOST, port)).unwrap()
}

pub fn stream(port: u16) -> TcpStream {
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

pub fn statistics(port: u16) -> Value {
    let mut text = String::new();
    stream(port).read_to_string(&mut text).unwrap();
    serde_json::from_str(&text).unwrap()
}

/// `settings` are separated by commas.
pub fn pool(name: &str, port: u16, settings: &str, servers: &[String]) -> String {
    let settings = String::from_iter(settings.split(", ").map(|line| format!("  {line}\n")));
    let servers = String::from_iter(servers.iter().map(|line| format!("   - {line}\n")));
    format!("{name}:\n  listen: 127.0.0.1:{port}\n{settings}  servers:\n{servers}")
}

/// Servers named `s0`, `s1` and so on, so that keys go to the same ones on any ports.
pub fn named(ports: &[u16]) -> Vec<String> {
    ports.iter().enumerate().map(|(number, port)| format!("127.0.0.1:{port}:1 s{number}")).collect()
}

/// A Redis and a levee behind a proxy. Keys with the tag [`ON_REDIS`] go to the first, and those
/// with [`ON_LEVEE`] to the second.
pub struct Pair {
    pub proxy: Proxy,
    pub redis: Server,
    pub levee: Server,
}

pub const ON_REDIS: &str = "{a}";
pub const ON_LEVEE: &str = "{b}";
pub const TAGGED: &str = "redis: true, hash_tag: '{}', distribution: modula";

impl Pair {
    pub fn start(settings: &str) -> Self {
        Self::with_server_flags(settings, "")
    }

    pub fn with_server_flags(settings: &str, flags: &str) -> Self {
        let (redis, levee) = (Launch::reference().flags(flags).start(), Server::with(flags));
        let proxy = Proxy::start(&format!("{TAGGED}, {settings}"), &[redis.port, levee.port]);
        Self { proxy, redis, levee }
    }
}
