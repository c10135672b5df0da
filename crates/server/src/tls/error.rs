//! Why TLS cannot be set up. No message holds any of a key or a passphrase.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("tls-port needs {0}")]
    Unset(&'static str),
    #[error(
        "tls-port needs tls-ca-cert-file or tls-ca-cert-dir to check clients' certificates with, \
         or else 'tls-auth-clients no'"
    )]
    NoAuthority,
    #[error("{setting} {}: {fault}", path.display())]
    File { setting: &'static str, path: PathBuf, fault: Fault },
    #[error("tls-protocols names '{0}', which is no version of TLS; use TLSv1.2 or TLSv1.3")]
    UnknownProtocol(String),
    #[error("{setting} allows none of those that levee has: {}", available.join(", "))]
    NothingAllowed { setting: &'static str, available: Vec<&'static str> },
    #[error("tls-ciphers has '{0}', which levee cannot enforce; name the ciphers to allow")]
    Unenforceable(String),
    #[error("cannot set up TLS: {0}")]
    Library(#[from] rustls::Error),
}

/// What is wrong with a file.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("it is not a regular file of at most {} MiB", super::files::MAX_FILE_BYTES >> 20)]
    Irregular,
    #[error("it holds no {0} in PEM form, between lines of -----BEGIN and -----END")]
    NotPem(&'static str),
    #[error("a {0} in it is damaged or cut short")]
    Damaged(&'static str),
    #[error("the key is not RSA of 2048 to 8192 bits, ECDSA on P-256, P-384 or P-521, or Ed25519")]
    KeyType,
    #[error("the key does not match the first certificate in {}", .0.display())]
    Mismatch(PathBuf),
    #[error("the key is encrypted, and tls-key-file-pass is not set")]
    NoPassphrase,
    #[error("tls-key-file-pass does not decrypt the key")]
    WrongPassphrase,
    #[error(
        "the key is encrypted in a way that levee does not read; convert it with \
         'openssl pkcs8 -topk8 -v2 aes-256-cbc -in OLD.key -out NEW.key'"
    )]
    Encryption,
}
