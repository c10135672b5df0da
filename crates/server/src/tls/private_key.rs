//! Private keys, in the clear or encrypted as OpenSSL does by default: PKCS #8, PBKDF2 and AES.

use std::num::NonZeroU32;

use aws_lc_rs::cipher::{self, DecryptionContext, PaddedBlockDecryptingKey, UnboundCipherKey};
use aws_lc_rs::pbkdf2;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer};

use super::der::{Der, OBJECT_ID, OCTET_STRING};
use super::error::Fault;

const WHAT: &str = "private key";

/// Deriving a key holds up `CONFIG SET`, and this many rounds take some seconds.
const MAX_ROUNDS: u32 = 10_000_000;

/// 1.2.840.113549.1.5.13 and 1.2.840.113549.1.5.12.
const PBES2: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x05\x0d";
const PBKDF2: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x05\x0c";
/// 1.2.840.113549.2 and 2.16.840.1.101.3.4.1, which one more number completes.
const HMAC_FAMILY: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x02";
const AES_FAMILY: &[u8] = b"\x60\x86\x48\x01\x65\x03\x04\x01";

/// The first key in `text`.
pub(super) fn read(text: &str, passphrase: Option<&[u8]>) -> Result<PrivateKeyDer<'static>, Fault> {
    if text.contains("Proc-Type: 4,ENCRYPTED") {
        return Err(Fault::Encryption);
    }
    // The PEM reader passes over sections that it has no name for.
    let renamed = text.replace("ENCRYPTED PRIVATE KEY-----", "PRIVATE KEY-----");
    let key = PrivateKeyDer::from_pem_slice(renamed.as_bytes()).map_err(|error| match error {
        pem::Error::NoItemsFound => Fault::NotPem(WHAT),
        _ => Fault::Damaged(WHAT),
    })?;
    if renamed == text {
        return Ok(key);
    }
    let encrypted = Encrypted::parse(key.secret_der()).ok_or(Fault::Encryption)?;
    let decrypted = encrypted.decrypt(passphrase.ok_or(Fault::NoPassphrase)?);
    Ok(PrivatePkcs8KeyDer::from(decrypted.ok_or(Fault::WrongPassphrase)?).into())
}

/// An `EncryptedPrivateKeyInfo`, as RFC 5958 and RFC 8018 lay it out.
struct Encrypted<'a> {
    salt: &'a [u8],
    rounds: NonZeroU32,
    hash: pbkdf2::Algorithm,
    cipher: &'static cipher::Algorithm,
    key_bytes: usize,
    iv: [u8; 16],
    ciphertext: &'a [u8],
}

impl<'a> Encrypted<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let parameters = |outer: &mut Der<'a>, expected: &[u8]| {
            let mut algorithm = outer.sequence()?;
            algorithm.take(OBJECT_ID).filter(|&id| id == expected)?;
            algorithm.sequence()
        };
        let mut info = Der(bytes).sequence()?;
        let mut scheme = parameters(&mut info, PBES2)?;

        let mut derivation = parameters(&mut scheme, PBKDF2)?;
        let salt = derivation.take(OCTET_STRING)?;
        let rounds = derivation.number().filter(|&it| it <= MAX_ROUNDS)?.try_into().ok()?;
        let _key_bytes = derivation.number();
        let hash = match derivation.sequence() {
            None => pbkdf2::PBKDF2_HMAC_SHA1,
            Some(mut hmac) => match hmac.take(OBJECT_ID)?.strip_prefix(HMAC_FAMILY)? {
                [7] => pbkdf2::PBKDF2_HMAC_SHA1,
                [9] => pbkdf2::PBKDF2_HMAC_SHA256,
                [10] => pbkdf2::PBKDF2_HMAC_SHA384,
                [11] => pbkdf2::PBKDF2_HMAC_SHA512,
                _ => return None,
            },
        };

        let mut encryption = scheme.sequence()?;
        let (cipher, key_bytes) = match encryption.take(OBJECT_ID)?.strip_prefix(AES_FAMILY)? {
            [2] => (&cipher::AES_128, cipher::AES_128_KEY_LEN),
            [22] => (&cipher::AES_192, cipher::AES_192_KEY_LEN),
            [42] => (&cipher::AES_256, cipher::AES_256_KEY_LEN),
            _ => return None,
        };
        let iv = encryption.take(OCTET_STRING)?.try_into().ok()?;
        let ciphertext = info.take(OCTET_STRING).filter(|it| !it.is_empty())?;
        Some(Self { salt, rounds, hash, cipher, key_bytes, iv, ciphertext })
    }

    fn decrypt(&self, passphrase: &[u8]) -> Option<Vec<u8>> {
        let mut secret = vec![0; self.key_bytes];
        pbkdf2::derive(self.hash, self.rounds, self.salt, passphrase, &mut secret);
        let key = UnboundCipherKey::new(self.cipher, &secret).ok()?;
        let key = PaddedBlockDecryptingKey::cbc_pkcs7(key).ok()?;
        let mut text = self.ciphertext.to_vec();
        let text = key.decrypt(&mut text, DecryptionContext::Iv128(self.iv.into())).ok()?;
        // One wrong passphrase in 256 leaves padding that looks right.
        let mut rest = Der(text);
        (rest.sequence().is_some() && rest.0.is_empty()).then(|| text.to_vec())
    }
}
