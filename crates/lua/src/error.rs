//! How native functions and protected calls fail.

use std::borrow::Cow;

pub(crate) const OUT_OF_MEMORY: &[u8] = b"not enough memory";

pub type Result<T> = std::result::Result<T, Error>;

/// What a native function raises.
#[derive(Debug)]
pub enum Error {
    /// Text, to which the caller's position is prefixed: `user_script:1: text`.
    Message(Cow<'static, [u8]>),
    /// `user_script:1: bad argument #1 to 'name' (problem)`.
    Argument { position: i32, problem: Cow<'static, str> },
    /// The value on top of the stack, as it is.
    Top,
    /// `not enough memory`.
    OutOfMemory,
}

impl Error {
    #[cold]
    pub fn message(text: impl Into<Vec<u8>>) -> Self {
        Self::Message(Cow::Owned(text.into()))
    }

    #[cold]
    pub fn argument(position: i32, problem: impl Into<Cow<'static, str>>) -> Self {
        Self::Argument { position, problem: problem.into() }
    }
}

/// A line of a chunk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    /// The chunk's name as it was loaded, such as `@user_script`.
    pub source: Vec<u8>,
    pub line: i32,
}

/// Why a run ended early. The error's value is on top of the stack.
#[derive(Debug)]
pub struct Failure {
    pub kind: FailureKind,
    /// The function that raised the error or, if that one is native, its caller.
    pub position: Option<Position>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    Raised,
    /// The host asked for it to stop.
    Stopped,
    OutOfMemory,
}
