//! Snapshot files: a header, records that each begin with an opcode or a value's tag, an end mark,
//! and a checksum of all that.

mod reader;
mod writer;

pub use self::reader::{Reader, Record};
pub use self::writer::{Encoder, Writer, write_auxiliary};

/// What a file may say about a key besides its value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Metadata {
    /// In Unix milliseconds. It may have passed.
    pub expiry_ms: Option<i64>,
    pub idle_s: Option<u64>,
    pub frequency: Option<u8>,
}

/// How many keys a database has. It is a hint, which nothing checks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sizes {
    pub keys: u64,
    pub expiring_keys: u64,
}
