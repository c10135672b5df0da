//! Which clients' and primaries' certificates are good.
//!
//! rustls decides, but for two kinds that it turns down and that OpenSSL, and so Redis, accepts:
//! a version 1 certificate that a trusted authority signed itself, and a trusted authority's own.
//!
//! Invariant: either kind is still held to its dates, and its owner must prove that it has the key.

use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, OtherError, RootCertStore,
    SignatureScheme,
};

use super::certificate::{Certificate, PublicKey};

#[derive(Debug, thiserror::Error)]
#[error("an X.509 version 1 certificate must be signed directly by a trusted authority")]
pub(super) struct UntrustedVersion1;

#[derive(Debug)]
pub(super) struct Verifier {
    standard: Arc<dyn ClientCertVerifier>,
    anchors: Arc<RootCertStore>,
    authorities: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
    is_mandatory: bool,
}

impl Verifier {
    /// `None` if none of the `authorities` can be used as one.
    pub(super) fn new(
        authorities: Vec<CertificateDer<'static>>,
        is_mandatory: bool,
        provider: Arc<CryptoProvider>,
    ) -> Option<Self> {
        let mut anchors = RootCertStore::empty();
        anchors.add_parsable_certificates(authorities.iter().cloned());
        let (anchors, algorithms) = (Arc::new(anchors), provider.signature_verification_algorithms);
        let standard = WebPkiClientVerifier::builder_with_provider(anchors.clone(), provider);
        let standard = standard.build().ok()?;
        Some(Self { standard, anchors, authorities, algorithms, is_mandatory })
    }

    /// Whatever its name.
    pub(super) fn verify_server(
        &self,
        presented: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<(), Error> {
        self.verify(presented, now, || {
            let (parsed, all) = (presented.try_into()?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.anchors,
                intermediates,
                now,
                all,
            )
        })
    }

    fn verify(
        &self,
        presented: &CertificateDer,
        now: UnixTime,
        standard: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let certificate = Certificate::parse(presented).ok_or(CertificateError::BadEncoding)?;
        if certificate.is_version_1 {
            self.check_issuer(&certificate)?;
        } else {
            match standard() {
                Err(Error::InvalidCertificate(CertificateError::Other(_)))
                    if self.authorities.contains(presented) => {}
                verdict => return verdict,
            }
        }
        Ok(certificate.check_dates(now)?)
    }

    fn check_issuer(&self, certificate: &Certificate) -> Result<(), CertificateError> {
        // Limits on the names that an authority may sign for are checked only by rustls.
        let unlimited = self.anchors.roots.iter().filter(|it| it.name_constraints.is_none());
        let is_trusted = unlimited
            .filter(|anchor| *anchor.subject == *certificate.issuer)
            .filter_map(|anchor| PublicKey::parse(&anchor.subject_public_key_info))
            .any(|key| certificate.is_signed_by(key, self.algorithms.all));
        let untrusted = || CertificateError::Other(OtherError(Arc::new(UntrustedVersion1)));
        is_trusted.then_some(()).ok_or_else(untrusted)
    }
}

impl ClientCertVerifier for Verifier {
    fn client_auth_mandatory(&self) -> bool {
        self.is_mandatory
    }

    /// Redis names no authorities, and some clients withhold their certificate when it names others.
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        presented: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let standard = || self.standard.verify_client_cert(presented, intermediates, now).map(drop);
        self.verify(presented, now, standard).map(|()| ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        presented: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(certificate) = Certificate::parse(presented).filter(|it| it.is_version_1) else {
            return self.standard.verify_tls12_signature(message, presented, signed);
        };
        let schemes = self.algorithms.mapping.iter().filter(|(it, _)| *it == signed.scheme);
        let algorithms = schemes.flat_map(|(_, algorithms)| *algorithms);
        if !certificate.key.verifies(algorithms, message, signed.signature()) {
            return Err(CertificateError::BadSignature.into());
        }
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        presented: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate = Certificate::parse(presented).ok_or(CertificateError::BadEncoding)?;
        let key = certificate.key_info.into();
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
