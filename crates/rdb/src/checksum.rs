//! The CRC-64 that ends a payload or a file.

use crc_fast::CrcAlgorithm::Crc64Redis;
pub use crc_fast::Digest;

pub fn of(bytes: &[u8]) -> u64 {
    crc_fast::checksum(Crc64Redis, bytes)
}

pub fn digest() -> Digest {
    Digest::new(Crc64Redis)
}
