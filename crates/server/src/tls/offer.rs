//! From settings and files to what rustls needs for a handshake.

use std::sync::Arc;

use levee_config::{ClientCertificates, Config, Secret};
use rustls::ServerConfig;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::NoClientAuth;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::certificate::{Algorithm, Certificate};
use super::error::{Fault, TlsError};
use super::files::Files;
use super::verifier::Verifier;
use super::{Offer, ciphers, private_key, resumption};

/// Authorities that sign each other could make a chain go on for ever.
const MAX_CHAIN_LENGTH: usize = 8;

pub(super) fn build(settings: &Config, files: &Files) -> Result<Offer, TlsError> {
    let (versions, cipher_suites) = ciphers::allowed(settings)?;
    let provider = Arc::new(CryptoProvider { cipher_suites, ..aws_lc_rs::default_provider() });
    let authorities = files.authorities()?;
    let identity = identity(settings, files, &authorities, &provider)?;
    let verifier: Arc<dyn ClientCertVerifier> = match settings.tls_auth_clients {
        ClientCertificates::Ignored => Arc::new(NoClientAuth),
        wanted => {
            let is_mandatory = wanted == ClientCertificates::Required;
            let verifier = Verifier::new(authorities, is_mandatory, provider.clone());
            Arc::new(verifier.ok_or(TlsError::NoAuthority)?)
        }
    };
    let mut offer = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions)?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
    offer.ignore_client_order = settings.tls_prefer_server_ciphers;
    resumption::configure(&mut offer, settings)?;
    Ok(Arc::new(offer))
}

/// The server's own certificates, and the key that goes with them.
pub(super) fn identity(
    settings: &Config,
    files: &Files,
    authorities: &[CertificateDer<'static>],
    provider: &CryptoProvider,
) -> Result<CertifiedKey, TlsError> {
    let mut chain = files.chain.certificates()?;
    let passphrase = settings.tls_key_file_pass.as_ref().map(Secret::as_bytes);
    let key = private_key::read(&files.key.text, passphrase)
        .and_then(|key| provider.key_provider.load_private_key(key).map_err(|_| Fault::KeyType))
        .map_err(|fault| files.key.error(fault))?;

    let own = Certificate::parse(&chain[0]).expect("it was parsed when it was read");
    if key.public_key().is_none_or(|public| *public != *own.key_info) {
        return Err(files.key.error(Fault::Mismatch(files.chain.path.clone())));
    }
    if own.check_dates(UnixTime::now()).is_err() {
        let path = files.chain.path.display();
        tracing::warn!("The certificate in {path} has expired, or is not valid yet");
    }
    // As OpenSSL does, a lone certificate is sent with the intermediate ones among the authorities.
    if chain.len() == 1 {
        let algorithms = provider.signature_verification_algorithms.all;
        while chain.len() < MAX_CHAIN_LENGTH
            && let Some(next) = intermediate_for(&chain[chain.len() - 1], authorities, algorithms)
        {
            chain.push(next.clone());
        }
    }
    Ok(CertifiedKey::new(chain, key))
}

fn intermediate_for<'a>(
    signed: &[u8],
    authorities: &'a [CertificateDer<'static>],
    algorithms: &[Algorithm],
) -> Option<&'a CertificateDer<'static>> {
    let signed = Certificate::parse(signed)?;
    authorities.iter().find(|authority| {
        Certificate::parse(authority).is_some_and(|it| {
            it.subject == signed.issuer
                && it.subject != it.issuer
                && signed.is_signed_by(it.key, algorithms)
        })
    })
}
