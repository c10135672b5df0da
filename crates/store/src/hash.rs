//! Key hashes, and which of their bits each level of the store uses.
//!
//! Clients choose keys and see the order of `SCAN`, so the hash is SipHash under a secret key:
//! nobody can pick keys that collide.

use siphasher::sip::SipHasher13;

pub(crate) const SHARD_BITS: u32 = 10;
pub(crate) const SEGMENT_BITS: u32 = 22;

/// A key together with its hash, which is worked out once per request.
#[derive(Debug, Clone, Copy)]
pub struct Key<'a> {
    pub bytes: &'a [u8],
    pub hash: KeyHash,
}

/// From the low bits up: a tag of 8, 8 spare, a bucket of 16, a shard and a segment.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct KeyHash(u64);

impl KeyHash {
    /// Never zero, which marks an empty lane.
    #[inline]
    pub(crate) fn tag(self) -> u8 {
        (self.0 as u8).max(1)
    }

    #[inline]
    pub(crate) fn bucket_bits(self) -> u16 {
        (self.0 >> 16) as u16
    }

    #[inline]
    pub(crate) fn shard_bits(self) -> usize {
        (self.0 >> 32) as usize
    }

    #[inline]
    pub(crate) fn segment_bits(self) -> usize {
        (self.0 >> (32 + SHARD_BITS)) as usize
    }

    /// A short name for the key, never zero, and 32 bits independent of that name.
    pub(crate) fn fingerprint(self) -> (u16, u32) {
        ((self.0 as u16).max(1), (self.segment_bits() as u32) << 16 | u32::from(self.bucket_bits()))
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Hasher(SipHasher13);

impl Hasher {
    pub(crate) fn random() -> Self {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).expect("the system has a source of random bytes");
        Self::with_secret(secret)
    }

    pub(crate) fn with_secret(secret: [u8; 16]) -> Self {
        Self(SipHasher13::new_with_key(&secret))
    }

    #[inline]
    pub(crate) fn hash(&self, key: &[u8]) -> KeyHash {
        KeyHash(self.0.hash(key))
    }
}
