//! The numbers that the format is made of.

use crate::error::{Problem, Result};

/// A version of the format that can be read. Redis and Valkey share those up to 11.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u16);

impl Version {
    /// That of Redis 7.2, which every later Redis and every Valkey loads.
    pub const PORTABLE: Self = Self(11);
    const LATEST_REDIS: Self = Self(14);
    const VALKEY_9: Self = Self(80);

    pub(crate) fn new(number: u16) -> Result<Self> {
        let version = Self(number);
        let known = version <= Self::LATEST_REDIS || version == Self::VALKEY_9;
        if known { Ok(version) } else { Err(Problem::Version(number)) }
    }

    pub fn number(self) -> u16 {
        self.0
    }
}

/// The first byte of a length, or of a string that is not given by its length.
pub mod prefix {
    pub const LENGTH_14_BITS: u8 = 0x40;
    pub const LENGTH_32_BITS: u8 = 0x80;
    pub const LENGTH_64_BITS: u8 = 0x81;
    pub const INTEGER_8_BITS: u8 = 0xc0;
    pub const INTEGER_16_BITS: u8 = 0xc1;
    pub const INTEGER_32_BITS: u8 = 0xc2;
    pub const COMPRESSED: u8 = 0xc3;
}

/// The first byte of a record that is not a key.
pub mod opcode {
    pub const FUNCTION: u8 = 245;
    pub const PRERELEASE_FUNCTION: u8 = 246;
}
