//! Why a payload or a file cannot be read.

use std::{fmt, io};

pub(crate) type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("it does not begin as a snapshot does")]
    NotASnapshot,
    #[error("format {0} is not one that this version of levee reads")]
    Version(u16),
    #[error("the checksum does not match")]
    Checksum,
    #[error("it ends too early")]
    Truncated,
    /// What was found that no server writes, as in "an empty set".
    #[error("it holds {0}")]
    Malformed(&'static str),
    /// What was found that another server can hold and this one cannot, as in "an array".
    #[error("it holds {0}, which levee does not support")]
    Unsupported(String),
    #[error("it expands to more than is allowed")]
    TooLarge,
    /// Only from [`restore_functions`](crate::restore_functions).
    #[error("it holds something other than a function library")]
    NotAFunction,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A problem with a file, and where it was found.
#[derive(Debug, thiserror::Error)]
pub struct Error {
    /// How many bytes of the snapshot had been read.
    pub offset: u64,
    /// The key whose value was being read, if any.
    pub key: Option<Vec<u8>>,
    pub problem: Problem,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const MAX_SHOWN_BYTES: usize = 200;
        write!(f, "at offset {}", self.offset)?;
        if let Some(key) = &self.key {
            let (shown, rest) = key.split_at(key.len().min(MAX_SHOWN_BYTES));
            let more = if rest.is_empty() { "" } else { "..." };
            write!(f, ", in key \"{}{more}\"", shown.escape_ascii())?;
        }
        write!(f, ": {}", self.problem)
    }
}

pub(crate) fn unsupported(what: impl Into<String>) -> Problem {
    Problem::Unsupported(what.into())
}

pub(crate) fn prerelease_function() -> Problem {
    unsupported("a function from a release candidate of Redis 7.0")
}

/// Fails with what was `found` unless the input is `sound`.
#[inline]
pub(crate) fn ensure(sound: bool, found: &'static str) -> Result<()> {
    if sound { Ok(()) } else { Err(Problem::Malformed(found)) }
}
