//! Keys and certificates, made afresh with `openssl` as an operator would make them.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore, SupportedProtocolVersion};
use tempfile::TempDir;

use super::tool;

/// A directory in which each name has a `.crt` and a `.key`.
pub struct Certificates(TempDir);

impl Certificates {
    /// Options for [`issue`](Self::issue).
    pub const AUTHORITY: &str =
        "-addext basicConstraints=critical,CA:TRUE -addext keyUsage=keyCertSign,digitalSignature";
    pub const HOST: &str = "-addext subjectAltName=DNS:localhost,IP:127.0.0.1";

    /// An authority `ca`, which has signed `server` and `client`.
    pub fn standard() -> Self {
        let certificates = Self(TempDir::new().unwrap());
        certificates.issue("ca", None, Self::AUTHORITY);
        certificates.issue("server", Some("ca"), Self::HOST);
        certificates.issue("client", Some("ca"), "-addext extendedKeyUsage=clientAuth");
        certificates
    }

    /// Makes a certificate, and a key on P-256 unless `options` ask for another.
    pub fn issue(&self, name: &str, issuer: Option<&str>, options: &str) {
        let issuer = issuer.map_or(String::new(), |it| format!("-CA {it}.crt -CAkey {it}.key"));
        let key = if options.contains("-newkey") { "" } else { "-newkey ec -pkeyopt group:P-256" };
        self.openssl(&format!(
            "req -x509 -config /dev/null -nodes -subj /CN={name} -keyout {name}.key \
             -out {name}.crt {issuer} {key} {options}"
        ));
    }

    #[track_caller]
    pub fn openssl(&self, args: &str) {
        let mut openssl = Command::new(tool("redis/bin/openssl"));
        let output = openssl.args(args.split_whitespace()).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{args}: {}", String::from_utf8_lossy(&output.stderr));
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    /// `text`, with this directory in place of each `$`.
    pub fn locate(&self, text: &str) -> String {
        text.replace('$', self.0.path().to_str().unwrap())
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    pub fn write(&self, file: &str, text: &str) {
        fs::write(self.path(file), text).unwrap();
    }

    pub fn chain(&self, name: &str) -> Vec<CertificateDer<'static>> {
        let text = self.read(&format!("{name}.crt"));
        CertificateDer::pem_slice_iter(text.as_bytes()).map(Result::unwrap).collect()
    }

    /// A client that trusts `ca`, and presents the certificate of this name, if any.
    pub fn client(
        &self,
        name: Option<&str>,
        version: &'static SupportedProtocolVersion,
    ) -> ClientConfig {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.chain("ca"));
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let builder =
            builder.with_protocol_versions(&[version]).unwrap().with_root_certificates(roots);
        let Some(name) = name else { return builder.with_no_client_auth() };
        let key = PrivateKeyDer::from_pem_file(self.path(&format!("{name}.key"))).unwrap();
        let key = builder.crypto_provider().key_provider.load_private_key(key).unwrap();
        let identity = SingleCertAndKey::from(CertifiedKey::new(self.chain(name), key));
        builder.with_client_cert_resolver(Arc::new(identity))
    }
}
