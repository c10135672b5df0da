//! `cmsgpack`: MessagePack to and from Lua's values, without its binary and extension types.

mod pack;
mod unpack;

use super::Functions;

pub(super) const FUNCTIONS: Functions = &[
    (c"pack", pack::pack),
    (c"unpack", unpack::unpack),
    (c"unpack_one", unpack::unpack_one),
    (c"unpack_limit", unpack::unpack_limit),
];

/// The byte that begins each kind of value. One of a `SHORT` kind has its length added.
mod marker {
    pub const SHORT_MAP: u8 = 0x80;
    pub const SHORT_ARRAY: u8 = 0x90;
    pub const SHORT_STRING: u8 = 0xa0;
    pub const NIL: u8 = 0xc0;
    pub const FALSE: u8 = 0xc2;
    pub const TRUE: u8 = 0xc3;
    pub const F32: u8 = 0xca;
    pub const F64: u8 = 0xcb;
    pub const U8: u8 = 0xcc;
    pub const U16: u8 = 0xcd;
    pub const U32: u8 = 0xce;
    pub const U64: u8 = 0xcf;
    pub const I8: u8 = 0xd0;
    pub const I16: u8 = 0xd1;
    pub const I32: u8 = 0xd2;
    pub const I64: u8 = 0xd3;
    pub const STRING8: u8 = 0xd9;
    pub const STRING16: u8 = 0xda;
    pub const STRING32: u8 = 0xdb;
    pub const ARRAY16: u8 = 0xdc;
    pub const ARRAY32: u8 = 0xdd;
    pub const MAP16: u8 = 0xde;
    pub const MAP32: u8 = 0xdf;
    /// From here up, a byte is the negative number that it would be as an `i8`.
    pub const NEGATIVE: u8 = 0xe0;
}
