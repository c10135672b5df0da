//! Protocols, ciphers and sessions, and changing any of it while the server runs.

use std::net::{Ipv4Addr, TcpListener};

use rustix::process::Signal;
use rustls::HandshakeKind;

use super::{Site, VERSIONS};
use crate::harness::{Certificates, free_port, wait_until};

const OK: &str = "+OK\r\n";

impl Site {
    /// Whether a new client is shown the certificate that is now in `server.crt`.
    fn shows_current_file(&self) -> bool {
        let mut client = self.connect();
        client.tls_state().peer_certificates().unwrap()[0] == self.certificates.chain("server")[0]
    }

    fn renew(&self) {
        self.certificates.issue("server", Some("ca"), Certificates::HOST);
    }
}

#[test]
fn protocols_and_ciphers_are_held_to() {
    const AES_128: &str = "ECDHE-ECDSA-AES128-GCM-SHA256";
    const CHACHA: &str = "TLS_CHACHA20_POLY1305_SHA256";
    let site = Site::with("");
    for (changes, options, expected) in [
        ("tls-protocols TLSv1.3", "-tls1_2", "(NONE)"),
        ("tls-protocols 'TLSv1.1 tlsv1.2'", "-tls1_3", "(NONE)"),
        ("tls-protocols ''", "", "TLS_AES_256_GCM_SHA384"),
        ("tls-ciphers HIGH:!AES256:!CHACHA20", "-tls1_2", AES_128),
        ("tls-ciphers AESGCM", "-tls1_2 -cipher CHACHA20", "(NONE)"),
        ("tls-ciphersuites TLS_CHACHA20_POLY1305_SHA256", "", CHACHA),
        ("tls-ciphers AES128:AES256", "-tls1_2", "ECDHE-ECDSA-AES256-GCM-SHA384"),
        ("tls-prefer-server-ciphers yes", "-tls1_2", AES_128),
    ] {
        assert_eq!(site.config_set(changes), OK);
        let session = site.s_client(options);
        assert!(session.contains(&format!("Cipher is {expected}")), "{changes}: {session}");
    }
}

#[test]
fn config_set_loads_the_files_again_or_changes_nothing() {
    let site = Site::with("");
    let mut old = site.connect();
    site.renew();
    assert!(!site.shows_current_file());
    assert_eq!(site.config_set("tls-cert-file $/server.crt"), OK);
    assert!(site.shows_current_file());

    let port = free_port();
    let refusal = site.config_set(&format!("port {port} tls-key-file $/client.key timeout 9"));
    assert!(refusal.starts_with("-ERR CONFIG SET failed"), "{refusal}");
    assert_eq!(old.setting("tls-key-file"), site.certificates.locate("$/server.key"));
    assert_eq!(old.setting("timeout"), "0");
    assert!(site.shows_current_file() && !site.server.process().tcp_ports().contains(&port));
}

#[test]
fn the_tls_port_moves_closes_and_opens() {
    let mut site = Site::with("");
    let mut old = site.connect();
    for port in [free_port(), 0, free_port()] {
        assert_eq!(site.config_set(&format!("tls-port {port}")), OK);
        let mut ports = site.server.process().tcp_ports();
        ports.retain(|&open| open != site.server.port);
        assert_eq!(ports, Vec::from_iter((port != 0).then_some(port)));
        site.tls_port = port;
    }
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let refusal = site.config_set(&format!("tls-port {}", taken.local_addr().unwrap().port()));
    assert!(refusal.contains("argument 'tls-port'"), "{refusal}");
    site.connect().ping();
    old.ping();
}

mod beyond_redis {
    use super::*;

    #[test]
    fn sessions_are_resumed_until_they_time_out_or_the_files_are_loaded() {
        let site = Site::with("");
        for version in VERSIONS {
            let config = site.certificates.client(Some("client"), version);
            let resumes = || {
                let mut client = site.connect_as(&config).unwrap();
                client.ping();
                client.tls_state().handshake_kind() == Some(HandshakeKind::Resumed)
            };
            for (setting, expected) in [("yes", true), ("yes", true), ("no", false)] {
                let changes = format!("tls-session-caching {setting} tls-ca-cert-file $/ca.crt");
                assert_eq!(site.config_set(&changes), OK);
                assert_eq!([resumes(), resumes()], [false, expected], "{version:?} {setting}");
            }
        }
        assert_eq!(site.config_set("tls-session-caching yes tls-session-cache-timeout 2"), OK);
        site.s_client("-tls1_2 -no_ticket -sess_out session");
        let resumes = || site.s_client("-tls1_2 -no_ticket -sess_in session").contains("Reused,");
        assert!(resumes());
        wait_until("the session ends", || !resumes());
    }

    #[test]
    fn a_signal_or_the_interval_loads_good_files_and_no_others() {
        for (flags, signals) in [("", true), ("--tls-auto-reload-interval 50ms", false)] {
            let site = Site::with(flags);
            let prompt = || signals.then(|| site.server.process().signal(Signal::HUP));
            let mut old = site.connect();

            site.certificates.write("server.key", &site.certificates.read("client.key"));
            prompt();
            site.wait_for_log("in use: tls-key-file $/server.key: the key does not match");
            assert!(site.shows_current_file());

            site.renew();
            prompt();
            wait_until("the new certificate is shown", || site.shows_current_file());
            old.ping();
        }
    }
}
