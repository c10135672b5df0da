//! TLS listeners, with real certificates and clients.

mod certificates;
mod settings;
mod traffic;

use std::io;
use std::net::Ipv4Addr;
use std::process::Command;

use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, SupportedProtocolVersion};

use crate::harness::{Certificates, Client, Launch, Server, free_port, tool, wait_until};

static VERSIONS: [&SupportedProtocolVersion; 2] = [&TLS12, &TLS13];

/// A server with both kinds of port. In flags and requests, `$` is the certificates' directory.
struct Site {
    server: Server,
    tls_port: u16,
    certificates: Certificates,
}

impl Site {
    fn with(flags: &str) -> Self {
        Self::using(Certificates::standard(), flags)
    }

    fn using(certificates: Certificates, flags: &str) -> Self {
        let tls_port = free_port();
        Self { server: launch(&certificates, tls_port, flags).start(), tls_port, certificates }
    }

    fn connect(&self) -> Client {
        self.connect_as(&self.certificates.client(Some("client"), &TLS13)).unwrap()
    }

    fn connect_as(&self, config: &ClientConfig) -> io::Result<Client> {
        Client::tls((Ipv4Addr::LOCALHOST, self.tls_port), config)
    }

    /// A connection to the TLS port that has made no handshake.
    fn connect_bare(&self) -> Client {
        Client::tcp((Ipv4Addr::LOCALHOST, self.tls_port)).unwrap()
    }

    /// Whether a client with this certificate gets an answer, which must not depend on the version.
    #[track_caller]
    fn admits(&self, name: Option<&str>) -> bool {
        let [old, new] = VERSIONS.map(|it| self.answers(&self.certificates.client(name, it)));
        assert_eq!(old, new, "{name:?}");
        new
    }

    fn answers(&self, config: &ClientConfig) -> bool {
        self.connect_as(config).is_ok_and(|mut client| {
            client.write_unwelcome("PING\r\n");
            client.try_read().is_ok_and(|reply| reply.is_status("PONG"))
        })
    }

    fn config_set(&self, changes: &str) -> String {
        self.server
            .connect()
            .round_trip(&self.certificates.locate(&format!("CONFIG SET {changes}")))
    }

    #[track_caller]
    fn wait_for_log(&self, text: &str) {
        let text = self.certificates.locate(text);
        wait_until(&format!("the log says {text}"), || self.server.output().contains(&text));
    }

    /// What a shell command prints. `$PORT` is the TLS port, and the tools are on its path.
    fn run(&self, command: &str) -> String {
        let tools = ["redis/bin", "pypi/bin"].map(|it| tool(it).display().to_string());
        let output = Command::new("timeout")
            .args(["60", "sh", "-c", &format!("exec 2>&1; {command}")])
            .env("PATH", format!("{}:{}:/usr/bin:/bin", tools[1], tools[0]))
            .env("PORT", self.tls_port.to_string())
            .current_dir(self.certificates.path(""))
            .output();
        String::from_utf8_lossy(&output.unwrap().stdout).into_owned()
    }

    /// What `openssl s_client` prints of a session in which it sends `PING` and `QUIT`.
    fn s_client(&self, options: &str) -> String {
        self.run(&format!(
            "printf 'PING\\nQUIT\\n' | openssl s_client -connect 127.0.0.1:$PORT -ign_eof \
             -verify_return_error -CAfile ca.crt -cert client.crt -key client.key {options}"
        ))
    }
}

fn launch(certificates: &Certificates, tls_port: u16, flags: &str) -> Launch {
    Launch::levee().flags(&certificates.locate(&format!(
        "--tls-port {tls_port} --tls-cert-file $/server.crt --tls-key-file $/server.key \
         --tls-ca-cert-file $/ca.crt {flags}"
    )))
}

#[test]
fn both_ports_reach_the_same_keys() {
    let site = Site::with("");
    let clients = [site.server.connect(), site.connect()];
    assert_eq!(clients.map(|mut client| client.integer("INCR visits")), [1, 2]);
}

#[test]
fn the_tls_port_may_be_the_only_one() {
    let (certificates, tls_port) = (Certificates::standard(), free_port());
    let site =
        Site { server: launch(&certificates, tls_port, "").spawn(0), tls_port, certificates };
    wait_until("it listens", || site.server.process().tcp_ports() == [tls_port]);
    assert_eq!(site.connect().stat("tcp_port"), usize::from(tls_port));
}

#[test]
fn real_clients_work() {
    let site = Site::with("");
    let options = "--tls --cacert ca.crt --cert client.crt --key client.key -p $PORT";
    assert_eq!(site.run(&format!("redis-cli {options} SET greeting hello")), "OK\n");

    let piped = site.run(&format!("seq -f 'INCRBY n %g' 20000 | redis-cli {options} --pipe"));
    assert!(piped.contains("errors: 0, replies: 20000"), "{piped}");

    let benchmark = "-t set,get -d 40000 -n 200 -c 5 -P 4 --csv";
    let measured = site.run(&format!("redis-benchmark {options} {benchmark}"));
    assert!(measured.lines().count() == 3 && measured.contains("\"GET\""), "{measured}");

    site.certificates.write("client.py", include_str!("tls/client.py"));
    assert_eq!(site.run("python -I client.py $PORT"), "passed\n");

    for version in ["-tls1_2", "-tls1_3"] {
        let session = site.s_client(version);
        // It says `closed` only on `close_notify`.
        assert!(session.contains("+PONG\r\n+OK\r\n") && session.contains("closed\n"), "{session}");
    }
}

#[test]
fn migrate_sends_nothing_in_the_clear_if_tls_is_asked_for() {
    let (site, target) = (Site::with("--tls-cluster yes"), Server::start());
    let migrate = format!("MIGRATE 127.0.0.1 {} k 0 30000", target.port);
    site.connect().check(&[
        ("SET k v", "+OK\r\n"),
        (&migrate, "-ERR MIGRATE cannot use TLS, which tls-cluster asks for\r\n"),
        ("CONFIG SET tls-cluster no", "+OK\r\n"),
        (&migrate, "+OK\r\n"),
    ]);
}
