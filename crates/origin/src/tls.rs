//! Connections to an origin, with TLS or without.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::address::{Address, Encryption};
use crate::fault::{Fault, Result};

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

pub(crate) async fn dial(address: &Address) -> Result<TcpStream> {
    let socket = TcpStream::connect((&*address.host, address.port)).await?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

pub(crate) struct Tls {
    /// There are none unless certificates are verified.
    pub(crate) authorities: Vec<CertificateDer<'static>>,
    connector: TlsConnector,
}

impl Tls {
    pub(crate) fn new(address: &Address) -> Result<Self, String> {
        let (mut roots, mut authorities) = (RootCertStore::empty(), Vec::new());
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let builder =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| error.to_string())?;
        let config = if address.encryption == Encryption::Verified {
            authorities = read_authorities(address)?;
            authorities.retain(|certificate| roots.add(certificate.clone()).is_ok());
            if authorities.is_empty() {
                return Err("there is no certificate to check the server's by; see ca-file".into());
            }
            builder.with_root_certificates(roots)
        } else {
            let verifier = Arc::new(AnyCertificate(algorithms));
            builder.dangerous().with_custom_certificate_verifier(verifier)
        };
        Ok(Self { authorities, connector: Arc::new(config.with_no_client_auth()).into() })
    }

    pub(crate) async fn secure(&self, address: &Address, to: TcpStream) -> Result<Box<dyn Stream>> {
        let name = ServerName::try_from(address.host.clone()).map_err(Fault::unreachable)?;
        Ok(Box::new(self.connector.connect(name, to).await?))
    }
}

fn read_authorities(address: &Address) -> Result<Vec<CertificateDer<'static>>, String> {
    match &address.ca_file {
        Some(path) => CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .map_err(|error| format!("cannot read {}: {error}", path.display())),
        None => Ok(rustls_native_certs::load_native_certs().certs),
    }
}

/// For `sslmode=prefer` and `require`, which keep out only those who merely listen.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    // A signature by an unchecked key proves nothing, and old certificates could not be read for it.
    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
