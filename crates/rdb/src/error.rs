//! Why a payload or a file cannot be read.

use std::io;

pub(crate) type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Problem {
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
    /// Only from [`restore_functions`](crate::restore_functions).
    #[error("it holds something other than a function library")]
    NotAFunction,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Fails with what was `found` unless the input is `sound`.
#[inline]
pub(crate) fn ensure(sound: bool, found: &'static str) -> Result<()> {
    if sound { Ok(()) } else { Err(Problem::Malformed(found)) }
}
