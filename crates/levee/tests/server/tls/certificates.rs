//! Which certificates, keys and files are taken, and what is said of the others.

use std::fs;

use rustls::version::TLS13;

use super::{Site, launch};
use crate::harness::{Certificates, free_port};

const VERSION_1: &str = "-x509v1";
const EXPIRED: &str = "-not_before 20200101000000Z -not_after 20210101000000Z";

#[test]
fn tls_auth_clients_decides_who_needs_a_certificate() {
    let site = Site::with("");
    site.certificates.issue("stranger", None, Certificates::HOST);
    for (setting, expected) in
        [("yes", [true, false, false]), ("optional", [true, true, false]), ("no", [true; 3])]
    {
        assert_eq!(site.config_set(&format!("tls-auth-clients {setting}")), "+OK\r\n");
        let admitted = [Some("client"), None, Some("stranger")].map(|name| site.admits(name));
        assert_eq!(admitted, expected, "{setting}");
    }
}

#[test]
fn clients_are_judged_as_openssl_judges_them() {
    let site = Site::with("");
    let certificates = &site.certificates;
    // It has the trusted authority's name, and another key.
    certificates.issue("namesake", None, &format!("{} -subj /CN=ca", Certificates::AUTHORITY));
    for (issuer, options, expected) in [
        (Some("ca"), VERSION_1.to_owned(), true),
        (Some("ca"), format!("{VERSION_1} -newkey rsa:2048"), true),
        (Some("ca"), format!("{VERSION_1} -newkey ed25519"), true),
        (Some("ca"), format!("{VERSION_1} {EXPIRED}"), false),
        (Some("ca"), format!("{VERSION_1} -not_before 21000101000000Z -days 40000"), false),
        (Some("ca"), format!("{} {EXPIRED}", Certificates::HOST), false),
        (Some("ca"), "-addext extendedKeyUsage=serverAuth".to_owned(), false),
        (Some("client"), VERSION_1.to_owned(), false),
        (Some("namesake"), VERSION_1.to_owned(), false),
        (Some("namesake"), Certificates::HOST.to_owned(), false),
        (None, format!("{VERSION_1} -subj /CN=ca"), false),
    ] {
        certificates.issue("visitor", issuer, &options);
        assert_eq!(site.admits(Some("visitor")), expected, "{issuer:?} {options}");
    }
    assert!(site.admits(Some("ca")) && !site.admits(Some("namesake")));
}

#[test]
fn a_certificate_is_no_use_without_its_key() {
    let site = Site::with("");
    site.certificates.issue("old", Some("ca"), VERSION_1);
    for name in ["client", "old", "ca"] {
        site.certificates.write(&format!("{name}.key"), &site.certificates.read("server.key"));
        assert!(!site.admits(Some(name)), "{name}");
    }
}

#[test]
fn one_rsa_certificate_of_version_1_serves_both_ends() {
    let certificates = Certificates::standard();
    certificates.issue("ca", None, &format!("{} -newkey rsa:2048", Certificates::AUTHORITY));
    certificates.issue("client", Some("ca"), &format!("{VERSION_1} -newkey rsa:2048"));
    let site =
        Site::using(certificates, "--tls-cert-file $/client.crt --tls-key-file $/client.key");
    assert!(site.run("openssl x509 -in client.crt -text").contains("Version: 1"));
    for version in ["-tls1_2", "-tls1_3"] {
        assert!(site.s_client(version).contains("+PONG"), "{version}");
    }
}

#[test]
fn intermediate_authorities_may_be_in_either_file() {
    let certificates = Certificates::standard();
    certificates.issue("middle", Some("ca"), Certificates::AUTHORITY);
    certificates.issue("server", Some("middle"), Certificates::HOST);
    certificates.issue("client", Some("middle"), Certificates::HOST);
    for (joined, first) in [("client", "client"), ("chain", "server"), ("both", "ca")] {
        let text = certificates.read(&format!("{first}.crt")) + &certificates.read("middle.crt");
        certificates.write(&format!("{joined}.crt"), &text);
    }
    let site = Site::using(certificates, "--tls-cert-file $/chain.crt");
    assert!(site.admits(Some("client")));
    assert_eq!(
        site.config_set("tls-cert-file $/server.crt tls-ca-cert-file $/both.crt"),
        "+OK\r\n"
    );
    assert!(site.admits(Some("client")));
}

#[test]
fn an_encrypted_key_is_read_with_its_passphrase() {
    let site = Site::with("");
    for options in
        ["", "-v2 aes-128-cbc -v2prf hmacWithSHA1", "-v2 aes-192-cbc -v2prf hmacWithSHA512"]
    {
        let encrypt = "pkcs8 -topk8 -in server.key -out locked.key -passout pass:sesame";
        site.certificates.openssl(&format!("{encrypt} {options}"));
        let reply = site.config_set("tls-key-file $/locked.key tls-key-file-pass sesame");
        assert!(reply == "+OK\r\n" && site.admits(Some("client")), "{options}: {reply}");
    }
}

mod beyond_redis {
    use super::*;

    #[test]
    fn files_may_be_joined_and_written_on_windows() {
        let certificates = Certificates::standard();
        certificates.openssl("ec -in server.key -out server.key");
        for (name, parts) in
            [("all.pem", ["server.key", "server.crt"]), ("cas.pem", ["client.crt", "ca.crt"])]
        {
            let parts = parts.map(|it| format!("\u{feff}{}", certificates.read(it)));
            certificates.write(name, parts.concat().replace('\n', "\r\n").trim_end());
        }
        let flags =
            "--tls-cert-file $/all.pem --tls-key-file $/all.pem --tls-ca-cert-file $/cas.pem";
        assert!(Site::using(certificates, flags).admits(Some("client")));
    }

    #[test]
    fn a_directory_with_hashed_names_is_trusted_only_for_those() {
        let certificates = Certificates::standard();
        certificates.issue("other", None, Certificates::AUTHORITY);
        certificates.issue("visitor", Some("other"), Certificates::HOST);
        fs::create_dir(certificates.path("trusted")).unwrap();
        certificates.write("trusted/README", "not a certificate");
        certificates.write("trusted/ca.pem", &certificates.read("ca.crt"));
        let site = Site::using(certificates, "--tls-ca-cert-file '' --tls-ca-cert-dir $/trusted");
        assert!(site.admits(Some("client")));

        site.certificates.openssl("rehash trusted");
        site.certificates.write("trusted/other.pem", &site.certificates.read("other.crt"));
        assert_eq!(site.config_set("tls-ca-cert-dir $/trusted"), "+OK\r\n");
        assert!(site.admits(Some("client")) && !site.admits(Some("visitor")));
    }

    #[test]
    fn the_log_says_why_a_client_is_refused() {
        let site = Site::with("--loglevel verbose");
        site.certificates.issue("old", None, VERSION_1);
        site.certificates.issue("late", Some("ca"), &format!("{} {EXPIRED}", Certificates::HOST));
        for (name, reason) in [
            (None, "peer sent no certificates"),
            (Some("old"), "version 1 certificate must be signed directly by a trusted authority"),
            (Some("late"), "certificate expired"),
        ] {
            assert!(!site.answers(&site.certificates.client(name, &TLS13)));
            site.wait_for_log(reason);
        }
    }

    #[test]
    fn a_refusal_to_start_names_the_file_and_the_cause() {
        let certificates = Certificates::standard();
        certificates.issue("weak", Some("ca"), "-newkey rsa:1024");
        certificates.write("cut.crt", &certificates.read("server.crt")[..200]);
        fs::create_dir(certificates.path("empty")).unwrap();
        for command in [
            "x509 -in server.crt -outform DER -out server.der",
            "pkcs8 -topk8 -in server.key -passout pass:sesame -out aes.key",
            "pkcs8 -topk8 -in server.key -passout pass:sesame -out des.key -v2 des3",
            "ec -in server.key -passout pass:sesame -out old.key -aes256",
        ] {
            certificates.openssl(command);
        }
        for (flags, expected) in [
            ("--tls-cert-file ''", "tls-port needs tls-cert-file"),
            ("--tls-cert-file $/none", "tls-cert-file $/none: No such file"),
            ("--tls-cert-file $/empty", "$/empty: it is not a regular file"),
            ("--tls-cert-file $/server.der", "$/server.der: it holds no certificate in PEM"),
            ("--tls-cert-file $/cut.crt", "$/cut.crt: a certificate in it is damaged"),
            ("--tls-key-file $/server.crt", "$/server.crt: it holds no private key"),
            (
                "--tls-key-file $/ca.key",
                "$/ca.key: the key does not match the first certificate in $/server.crt",
            ),
            ("--tls-key-file $/weak.key", "$/weak.key: the key is not RSA of 2048"),
            ("--tls-key-file $/aes.key", "$/aes.key: the key is encrypted, and tls-key-file-pass"),
            ("--tls-key-file $/aes.key --tls-key-file-pass barley", "does not decrypt the key"),
            ("--tls-key-file $/des.key --tls-key-file-pass sesame", "openssl pkcs8 -topk8"),
            ("--tls-key-file $/old.key --tls-key-file-pass sesame", "openssl pkcs8 -topk8"),
            ("--tls-ca-cert-file ''", "tls-port needs tls-ca-cert-file or tls-ca-cert-dir"),
            ("--tls-ca-cert-file $/ca.key", "tls-ca-cert-file $/ca.key: it holds no certificate"),
            ("--tls-ca-cert-dir $/none", "tls-ca-cert-dir $/none: No such file"),
            ("--tls-ca-cert-file '' --tls-ca-cert-dir $/empty", "$/empty: it holds no certificate"),
            ("--tls-protocols SSLv3", "tls-protocols names 'SSLv3'"),
            ("--tls-protocols 'TLSv1 TLSv1.1'", "tls-protocols allows none"),
            ("--tls-ciphers AES256-SHA", "tls-ciphers allows none"),
            ("--tls-ciphers HIGH:@SECLEVEL=3", "'@SECLEVEL=3', which levee cannot enforce"),
            ("--tls-ciphersuites TLS_AES_128_CCM_SHA256", "tls-ciphersuites allows none"),
        ] {
            let refusal = launch(&certificates, free_port(), flags).refusal();
            assert!(refusal.contains(&certificates.locate(expected)), "{flags}: {refusal}");
            assert!(!refusal.contains("sesame") && !refusal.contains("barley"), "{refusal}");
        }
    }
}
