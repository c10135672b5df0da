//! Passwords, which are kept only as their SHA-256 hashes.

use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::rules::{RuleError, check_room};

const MAX_PASSWORDS: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Hash([u8; 32]);

impl Hash {
    pub(super) fn of(password: &[u8]) -> Self {
        Self(Sha256::digest(password).into())
    }

    pub(super) fn parse(text: &[u8]) -> Result<Self, RuleError> {
        let digit = |byte| match byte {
            b'0'..=b'9' => Some(byte - b'0'),
            b'a'..=b'f' => Some(byte - b'a' + 10),
            _ => None,
        };
        let (pairs, []) = text.as_chunks() else { return Err(RuleError::BadHash) };
        let bytes: Option<Vec<u8>> =
            pairs.iter().map(|&[high, low]| Some(digit(high)? << 4 | digit(low)?)).collect();
        bytes.and_then(|bytes| bytes.try_into().ok()).map(Self).ok_or(RuleError::BadHash)
    }
}

/// What lets a client log in.
#[derive(Clone)]
pub(super) enum Passwords {
    /// `nopass`.
    Any,
    OneOf(Vec<Hash>),
}

impl Default for Passwords {
    fn default() -> Self {
        Self::OneOf(Vec::new())
    }
}

impl Passwords {
    pub(super) fn add(&mut self, hash: Hash) -> Result<(), RuleError> {
        match self {
            Self::Any => *self = Self::OneOf(vec![hash]),
            Self::OneOf(hashes) if hashes.contains(&hash) => {}
            Self::OneOf(hashes) => {
                check_room(hashes.len(), MAX_PASSWORDS, "passwords")?;
                hashes.push(hash);
            }
        }
        Ok(())
    }

    pub(super) fn remove(&mut self, hash: Hash) -> Result<(), RuleError> {
        let Self::OneOf(hashes) = self else { return Err(RuleError::NoSuchPassword) };
        hashes.remove(hashes.iter().position(|it| *it == hash).ok_or(RuleError::NoSuchPassword)?);
        Ok(())
    }

    /// The time that this takes says nothing of how near `password` came, or to which.
    pub(super) fn accept(&self, password: &[u8]) -> bool {
        let Self::OneOf(hashes) = self else { return true };
        let Hash(given) = Hash::of(password);
        hashes.iter().fold(Choice::from(0), |found, Hash(known)| found | known.ct_eq(&given)).into()
    }

    pub(super) fn in_hex(&self) -> Vec<String> {
        let Self::OneOf(hashes) = self else { return Vec::new() };
        hashes.iter().map(|Hash(bytes)| hex(bytes)).collect()
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}
