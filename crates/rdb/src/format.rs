//! The numbers that the format is made of.

use crate::error::{Problem, Result};

/// A version of the format that can be read. Redis and Valkey share those up to 11.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u16);

impl Version {
    /// That of Redis 7.2, which every later Redis and every Valkey loads.
    pub const PORTABLE: Self = Self(11);
    /// The first in which Redis has hash fields that expire. Valkey does not load it.
    pub const REDIS_7_4: Self = Self(12);
    /// The first in which Valkey has them. Redis does not load it.
    pub const VALKEY_9: Self = Self(80);
    const LATEST_REDIS: Self = Self(14);
    pub(crate) const FIRST_WITH_CHECKSUM: Self = Self(5);

    pub(crate) fn new(number: u16) -> Result<Self> {
        let version = Self(number);
        let known = version <= Self::LATEST_REDIS || version == Self::VALKEY_9;
        if known { Ok(version) } else { Err(Problem::Version(number)) }
    }

    pub(crate) fn from_header(header: [u8; 9]) -> Result<Self> {
        let digits = header.strip_prefix(b"REDIS").or_else(|| header.strip_prefix(b"VALKEY"));
        let number = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        let version = Self::new(number.ok_or(Problem::NotASnapshot)?)?;
        if version.header().as_bytes() == header { Ok(version) } else { Err(Problem::NotASnapshot) }
    }

    /// What a file begins with.
    pub(crate) fn header(self) -> String {
        match self {
            Self::VALKEY_9 => format!("VALKEY{:03}", self.0),
            _ => format!("REDIS{:04}", self.0),
        }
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
    /// In Redis, what a module has attached to a key. In Valkey, a slot that is being imported.
    pub const EXTENSION: u8 = 243;
    pub const SLOT_SIZES: u8 = 244;
    pub const FUNCTION: u8 = 245;
    pub const PRERELEASE_FUNCTION: u8 = 246;
    pub const MODULE_DATA: u8 = 247;
    pub const IDLE_S: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const AUXILIARY: u8 = 250;
    pub const SIZES: u8 = 251;
    pub const EXPIRY_MS: u8 = 252;
    pub const EXPIRY_S: u8 = 253;
    pub const DATABASE: u8 = 254;
    pub const END: u8 = 255;
}

/// The byte before a key, which says how its value is encoded.
pub mod tag {
    pub const STRING: u8 = 0;
    pub const LIST: u8 = 1;
    pub const SET: u8 = 2;
    pub const SORTED_SET_TEXT_SCORES: u8 = 3;
    pub const HASH: u8 = 4;
    pub const SORTED_SET: u8 = 5;
    pub const PRERELEASE_MODULE: u8 = 6;
    pub const MODULE: u8 = 7;
    pub const HASH_ZIPMAP: u8 = 9;
    pub const LIST_ZIPLIST: u8 = 10;
    pub const SET_INTSET: u8 = 11;
    pub const SORTED_SET_ZIPLIST: u8 = 12;
    pub const HASH_ZIPLIST: u8 = 13;
    pub const LIST_ZIPLISTS: u8 = 14;
    pub const STREAM_1: u8 = 15;
    pub const HASH_LISTPACK: u8 = 16;
    pub const SORTED_SET_LISTPACK: u8 = 17;
    pub const LIST_LISTPACKS: u8 = 18;
    pub const STREAM_2: u8 = 19;
    pub const SET_LISTPACK: u8 = 20;
    pub const STREAM_3: u8 = 21;

    /// Valkey's only tag of its own. The rest are Redis's.
    pub const VALKEY_EXPIRING_HASH: u8 = 22;

    pub const PRERELEASE_EXPIRING_HASH: u8 = 22;
    pub const PRERELEASE_EXPIRING_HASH_LISTPACK: u8 = 23;
    pub const EXPIRING_HASH: u8 = 24;
    pub const EXPIRING_HASH_LISTPACK: u8 = 25;
    pub const STREAM_4: u8 = 26;
    pub const STREAM_5: u8 = 27;
    pub const ARRAY: u8 = 28;
}
