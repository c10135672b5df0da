//! The names of scripts.

use std::cmp::Ordering;

use sha1::{Digest, Sha1};

/// A SHA-1 digest, as 40 hexadecimal digits in lower case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Sha([u8; 40]);

impl Sha {
    pub(crate) fn of(text: &[u8]) -> Self {
        let digest = Sha1::digest(text);
        let nibble = |at: usize| digest[at / 2] >> (4 - at % 2 * 4) & 0xf;
        Self(std::array::from_fn(|at| b"0123456789abcdef"[usize::from(nibble(at))]))
    }

    /// Only the length is checked: other characters make a name that no script has.
    #[inline]
    pub(crate) fn parse(name: &[u8]) -> Option<Self> {
        let mut sha = Self(name.try_into().ok()?);
        sha.0.make_ascii_lowercase();
        Some(sha)
    }

    #[inline]
    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// The first word nearly always decides, and comparing it takes no call.
impl Ord for Sha {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let head = |sha: &Self| u64::from_be_bytes(sha.0.as_chunks().0[0]);
        head(self).cmp(&head(other)).then_with(|| self.0.cmp(&other.0))
    }
}

impl PartialOrd for Sha {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
