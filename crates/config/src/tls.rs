//! The values of the TLS settings.
//!
//! As in Redis, names of files, protocols and ciphers are only kept here. They are judged when TLS
//! is turned on, so a stock file that names some which levee lacks still serves plain clients.

use crate::error::ValueError;
use crate::syntax::{Keyword, Syntax, shown};

/// Whether a client must present a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientCertificates {
    /// None is asked for.
    Ignored,
    Required,
    /// One that is presented must be good.
    Optional,
}

pub(crate) const CLIENT_CERTIFICATES: Keyword<ClientCertificates> = Keyword(
    &["no", "yes", "optional"],
    &[ClientCertificates::Ignored, ClientCertificates::Required, ClientCertificates::Optional],
);

/// A list in OpenSSL's notation, which is one word however many names it holds.
pub(crate) struct OpenSslList(pub &'static str);

impl Syntax<String> for OpenSslList {
    fn read(&self, text: &[u8], _: &String) -> Result<String, ValueError> {
        Ok(String::from_utf8_lossy(text).into_owned())
    }

    fn show(&self, value: &String) -> Vec<u8> {
        shown(value)
    }

    fn describe(&self) -> String {
        format!("a list such as `{}`", self.0)
    }
}

/// The first TLS setting that a `CONFIG SET` named. Naming one has the files read again, even if
/// its value stays the same: that is how a renewed certificate is loaded.
#[derive(Clone, Copy, Debug, Default)]
pub struct TlsReload(pub Option<&'static str>);

impl TlsReload {
    pub(crate) fn asked_by(mut names: impl Iterator<Item = &'static str>) -> Self {
        Self(names.find(|name| name.starts_with("tls-")))
    }
}

/// It tells how the settings came about, and is not one of them.
impl PartialEq for TlsReload {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
