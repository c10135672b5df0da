//! TLS for the load generator, on terms that every server meets in the same way.

use std::io::{self, BufRead, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, HandshakeKind, RootCertStore};

use crate::server::PATIENCE;
use crate::socket::ready;

pub const TERMS: &str = "TLS 1.3 with X25519 and AES-256-GCM, and no client certificate.";

pub const CERTIFICATE_FILE: &str = "tls.crt";
pub const KEY_FILE: &str = "tls.key";

/// The kind of key in the server's certificate.
#[derive(Clone, Copy, Debug)]
pub enum Key {
    Rsa2048,
    EcdsaP256,
}

/// Opens connections to one server.
pub struct Connector(Arc<ClientConfig>);

impl Connector {
    /// Makes a key and a certificate in `folder`, and trusts that certificate.
    pub fn with_new_certificate(mut openssl: Command, key: Key, folder: &Path) -> Result<Self> {
        let key = match key {
            Key::Rsa2048 => "rsa:2048",
            Key::EcdsaP256 => "ec -pkeyopt ec_paramgen_curve:P-256",
        };
        let args = format!(
            "req -x509 -config /dev/null -nodes -newkey {key} -subj /CN=bench \
             -addext subjectAltName=IP:127.0.0.1 -keyout {KEY_FILE} -out {CERTIFICATE_FILE}"
        );
        let made = openssl.args(args.split(' ')).current_dir(folder).output().context("openssl")?;
        ensure!(made.status.success(), "openssl: {}", String::from_utf8_lossy(&made.stderr));

        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(folder.join(CERTIFICATE_FILE))?)?;
        let provider = CryptoProvider {
            cipher_suites: vec![aws_lc_rs::cipher_suite::TLS13_AES_256_GCM_SHA384],
            kx_groups: vec![aws_lc_rs::kx_group::X25519],
            ..aws_lc_rs::default_provider()
        };
        let mut config = ClientConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.resumption = Resumption::disabled();
        Ok(Self(config.into()))
    }

    /// Makes a full handshake on a blocking socket.
    pub fn shake_hands(&self, stream: &mut TcpStream) -> Result<Tunnel> {
        let mut tls = ClientConnection::new(self.0.clone(), stream.peer_addr()?.ip().into())?;
        stream.set_read_timeout(Some(PATIENCE))?;
        while tls.is_handshaking() || tls.wants_write() {
            tls.complete_io(stream).context("in the TLS handshake")?;
        }
        ensure!(tls.handshake_kind() == Some(HandshakeKind::Full), "an unusual TLS handshake");
        tls.set_buffer_limit(None);
        Ok(Tunnel(tls))
    }
}

/// One connection's encryption, apart from its socket.
pub struct Tunnel(ClientConnection);

impl Tunnel {
    /// Replaces `bytes` with the records that carry them.
    pub fn encrypt(&mut self, bytes: &mut Vec<u8>) -> io::Result<()> {
        self.0.writer().write_all(bytes)?;
        bytes.clear();
        while self.0.wants_write() {
            self.0.write_tls(bytes)?;
        }
        Ok(())
    }

    /// Hands over the text of each record that `bytes` complete.
    pub fn decrypt(
        &mut self,
        mut bytes: &[u8],
        mut on_text: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        loop {
            self.0.read_tls(&mut bytes)?;
            self.0.process_new_packets()?;
            let mut reader = self.0.reader();
            while let Some(text) = ready(reader.fill_buf())? {
                let len = text.len();
                on_text(text)?;
                reader.consume(len);
            }
            if bytes.is_empty() {
                return Ok(());
            }
        }
    }
}
