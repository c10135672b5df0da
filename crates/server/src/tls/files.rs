//! The files that the TLS settings name.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use levee_config::Config;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::certificate::Certificate;
use super::error::{Fault, TlsError};

pub(super) const MAX_FILE_BYTES: u64 = 16 << 20;

const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Hash)]
pub(super) struct Files {
    pub chain: File,
    pub key: File,
    pub authorities: Vec<File>,
}

impl Files {
    pub(super) fn read(settings: &Config) -> Result<Self, TlsError> {
        let required = |setting, path: &Option<PathBuf>| {
            File::read(setting, path.as_deref().ok_or(TlsError::Unset(setting))?)
        };
        let chain = required("tls-cert-file", &settings.tls_cert_file)?;
        let key = required("tls-key-file", &settings.tls_key_file)?;
        let mut authorities = Vec::new();
        if let Some(path) = &settings.tls_ca_cert_file {
            authorities.push(File::read("tls-ca-cert-file", path)?);
        }
        if let Some(directory) = &settings.tls_ca_cert_dir {
            let setting = "tls-ca-cert-dir";
            let mut files = read_directory(setting, directory)?;
            if files.is_empty() && authorities.is_empty() {
                return Err(in_file(setting, directory, Fault::NotPem("certificate")));
            }
            authorities.append(&mut files);
        }
        Ok(Self { chain, key, authorities })
    }

    pub(super) fn authorities(&self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        let each = self.authorities.iter().map(File::certificates);
        Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
    }

    pub(super) fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish()
    }
}

#[derive(Hash)]
pub(super) struct File {
    setting: &'static str,
    pub path: PathBuf,
    pub text: String,
}

impl File {
    fn read(setting: &'static str, path: &Path) -> Result<Self, TlsError> {
        let read = || {
            // Opening a pipe could wait for ever.
            let metadata = fs::metadata(path)?;
            if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
                return Err(Fault::Irregular);
            }
            // Joining files leaves their marks at the start of any line, not only the first.
            Ok(String::from_utf8_lossy(&fs::read(path)?).replace(BYTE_ORDER_MARK, ""))
        };
        let text = read().map_err(|fault| in_file(setting, path, fault))?;
        Ok(Self { setting, path: path.to_owned(), text })
    }

    /// At least one, and all of them parse as a [`Certificate`].
    pub(super) fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        let sections = CertificateDer::pem_slice_iter(self.text.as_bytes());
        let sound = sections.map(|it| it.ok().filter(|it| Certificate::parse(it).is_some()));
        match sound.collect::<Option<Vec<_>>>() {
            None => Err(self.error(Fault::Damaged("certificate"))),
            Some(none) if none.is_empty() => Err(self.error(Fault::NotPem("certificate"))),
            Some(certificates) => Ok(certificates),
        }
    }

    pub(super) fn error(&self, fault: Fault) -> TlsError {
        in_file(self.setting, &self.path, fault)
    }
}

fn in_file(setting: &'static str, path: &Path, fault: Fault) -> TlsError {
    TlsError::File { setting, path: path.to_owned(), fault }
}

/// The files in `directory` that hold certificates.
///
/// OpenSSL trusts only those that `openssl rehash` has named, so where there are any such, the
/// others are not to be trusted.
fn read_directory(setting: &'static str, directory: &Path) -> Result<Vec<File>, TlsError> {
    let entries = fs::read_dir(directory).and_then(|it| it.map(|it| Ok(it?.path())).collect());
    let mut paths: Vec<PathBuf> =
        entries.map_err(|error| in_file(setting, directory, error.into()))?;
    if paths.iter().any(|path| is_named_by_hash(path)) {
        paths.retain(|path| is_named_by_hash(path));
    }
    paths.sort();
    let files = paths.iter().filter_map(|path| File::read(setting, path).ok());
    Ok(files.filter(|file| file.text.contains("-----BEGIN CERTIFICATE-----")).collect())
}

/// Whether it is named like `5ed36f99.0`.
fn is_named_by_hash(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()?.split_once('.'));
    name.is_some_and(|(hash, number)| {
        hash.len() == 8 && u32::from_str_radix(hash, 16).is_ok() && number.parse::<u32>().is_ok()
    })
}
