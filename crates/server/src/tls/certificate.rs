//! The fields that every version of X.509 has.
//!
//! rustls reads only version 3. But before OpenSSL 3.2, `openssl x509 -req` made version 1 unless
//! it was given extensions, and most recipes for Redis's certificates give it none.

use std::ops::RangeInclusive;

use rustls::CertificateError;
use rustls::pki_types::{SignatureVerificationAlgorithm, UnixTime};

use super::der::{Der, GENERALIZED_TIME, INTEGER, SEQUENCE, UTC_TIME};

const VERSION_TAG: u8 = 0xa0;

pub(super) type Algorithm = &'static dyn SignatureVerificationAlgorithm;

pub(super) struct Certificate<'a> {
    /// Whether it has neither a version nor extensions.
    pub is_version_1: bool,
    pub issuer: &'a [u8],
    pub subject: &'a [u8],
    /// The whole `SubjectPublicKeyInfo`.
    pub key_info: &'a [u8],
    pub key: PublicKey<'a>,
    unix_seconds: RangeInclusive<i64>,
    signed: &'a [u8],
    signature_algorithm: &'a [u8],
    signature: &'a [u8],
}

impl<'a> Certificate<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut parts = Der(bytes).sequence()?;
        let signed = parts.take_whole(SEQUENCE)?;
        let (signature_algorithm, signature) = (parts.take(SEQUENCE)?, parts.bits()?);

        let mut fields = Der(signed).sequence()?;
        let version = fields.take(VERSION_TAG);
        let _serial = fields.take(INTEGER)?;
        fields.take(SEQUENCE).filter(|&named| named == signature_algorithm)?;
        let issuer = fields.take(SEQUENCE)?;
        let mut validity = fields.sequence()?;
        let subject = fields.take(SEQUENCE)?;
        let key_info = fields.take_whole(SEQUENCE)?;
        Some(Self {
            is_version_1: version.is_none() && fields.0.is_empty(),
            issuer,
            subject,
            key_info,
            key: PublicKey::parse(Der(key_info).take(SEQUENCE)?)?,
            unix_seconds: unix_seconds(&mut validity)?..=unix_seconds(&mut validity)?,
            signed,
            signature_algorithm,
            signature,
        })
    }

    pub(super) fn check_dates(&self, now: UnixTime) -> Result<(), CertificateError> {
        match now.as_secs().cast_signed() {
            now if now < *self.unix_seconds.start() => Err(CertificateError::NotValidYet),
            now if now > *self.unix_seconds.end() => Err(CertificateError::Expired),
            _ => Ok(()),
        }
    }

    pub(super) fn is_signed_by(&self, key: PublicKey, algorithms: &[Algorithm]) -> bool {
        let is_named = |it: &&Algorithm| *it.signature_alg_id() == *self.signature_algorithm;
        key.verifies(algorithms.iter().filter(is_named), self.signed, self.signature)
    }
}

#[derive(Clone, Copy)]
pub(super) struct PublicKey<'a> {
    algorithm: &'a [u8],
    bits: &'a [u8],
}

impl<'a> PublicKey<'a> {
    /// Reads the contents of a `SubjectPublicKeyInfo`.
    pub(super) fn parse(contents: &'a [u8]) -> Option<Self> {
        let mut fields = Der(contents);
        Some(Self { algorithm: fields.take(SEQUENCE)?, bits: fields.bits()? })
    }

    /// Whether `signature` is good under the first of `algorithms` that is for this kind of key.
    pub(super) fn verifies<'b>(
        self,
        algorithms: impl IntoIterator<Item = &'b Algorithm>,
        message: &[u8],
        signature: &[u8],
    ) -> bool {
        let fitting = algorithms.into_iter().find(|it| *it.public_key_alg_id() == *self.algorithm);
        fitting.is_some_and(|it| it.verify_signature(self.bits, message, signature).is_ok())
    }
}

/// Takes a time, written `YYMMDDhhmmssZ` or `YYYYMMDDhhmmssZ`.
fn unix_seconds(times: &mut Der) -> Option<i64> {
    let text = times.take(UTC_TIME).or_else(|| times.take(GENERALIZED_TIME))?;
    let digits = text.strip_suffix(b"Z").filter(|it| it.iter().all(u8::is_ascii_digit))?;
    let (pairs, []) = digits.as_chunks() else { return None };
    let numbers = pairs.iter().map(|[tens, ones]| i64::from((tens - b'0') * 10 + (ones - b'0')));
    let numbers: Vec<i64> = numbers.collect();
    let (year, &[month, day, hour, minute, second]) = numbers.split_last_chunk()?;
    let year = match *year {
        [year @ 50..100] => 1900 + year,
        [year] => 2000 + year,
        [century, year] => century * 100 + year,
        _ => return None,
    };
    Some(((unix_days(year, month, day) * 24 + hour) * 60 + minute) * 60 + second)
}

fn unix_days(year: i64, month: i64, day: i64) -> i64 {
    const DAYS_BEFORE_1970: i64 = 719_469;
    // Counting from March puts the leap day at the end of its year.
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let leap_days = year / 4 - year / 100 + year / 400;
    year * 365 + leap_days + (month * 153 + 2) / 5 + day - DAYS_BEFORE_1970
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_time_are_read() {
        for (tag, text, expected) in [
            (UTC_TIME, "700101000000Z", Some(0)),
            (UTC_TIME, "000229123456Z", Some(951_827_696)),
            (UTC_TIME, "491231235959Z", Some(2_524_607_999)),
            (GENERALIZED_TIME, "21000301000000Z", Some(4_107_542_400)),
            (UTC_TIME, "7001010000Z", None),
            (UTC_TIME, "70010100000+Z", None),
            (UTC_TIME, "700101000000", None),
        ] {
            let bytes = [&[tag, text.len() as u8], text.as_bytes()].concat();
            assert_eq!(unix_seconds(&mut Der(&bytes)), expected, "{text}");
        }
    }
}
