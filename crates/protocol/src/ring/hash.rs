//! The hash functions that twemproxy offers.
//!
//! Several differ from their published forms. The differences are kept, since they decide where
//! keys already are.

use md5::{Digest, Md5};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyHash {
    OneAtATime,
    Md5,
    Crc16,
    Crc32,
    Crc32a,
    Fnv1_64,
    Fnv1a64,
    Fnv1_32,
    Fnv1a32,
    Hsieh,
    Murmur,
    Jenkins,
}

/// An offset basis and a prime. The low half of a 64-bit hash depends only on their low halves.
const FNV_64: (u32, u32) = (0x8422_2325, 0x1b3);
const FNV_32: (u32, u32) = (0x811c_9dc5, 0x0100_0193);

impl KeyHash {
    pub const NAMED: [(&str, Self); 12] = [
        ("one_at_a_time", Self::OneAtATime),
        ("md5", Self::Md5),
        ("crc16", Self::Crc16),
        ("crc32", Self::Crc32),
        ("crc32a", Self::Crc32a),
        ("fnv1_64", Self::Fnv1_64),
        ("fnv1a_64", Self::Fnv1a64),
        ("fnv1_32", Self::Fnv1_32),
        ("fnv1a_32", Self::Fnv1a32),
        ("hsieh", Self::Hsieh),
        ("murmur", Self::Murmur),
        ("jenkins", Self::Jenkins),
    ];

    #[inline]
    pub fn of(self, key: &[u8]) -> u32 {
        match self {
            _ if key.is_empty() => 0,
            Self::OneAtATime => one_at_a_time(key),
            Self::Md5 => md5_words(key)[0],
            Self::Crc16 => crc16(key),
            Self::Crc32 => (crc32fast::hash(key) >> 16) & 0x7fff,
            Self::Crc32a => crc32fast::hash(key),
            Self::Fnv1_64 => fnv1(key, FNV_64),
            Self::Fnv1a64 => fnv1a(key, FNV_64),
            Self::Fnv1_32 => fnv1(key, FNV_32),
            Self::Fnv1a32 => fnv1a(key, FNV_32),
            Self::Hsieh => hsieh(key),
            Self::Murmur => murmur2(key),
            Self::Jenkins => lookup3(key),
        }
    }
}

/// A byte as C widens a `char` on x86.
fn signed(byte: u8) -> u32 {
    byte as i8 as u32
}

/// Up to four bytes, the lowest first.
fn word(bytes: &[u8]) -> u32 {
    bytes.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte))
}

pub(super) fn md5_words(text: &[u8]) -> [u32; 4] {
    let digest = Md5::digest(text);
    [0, 4, 8, 12].map(|at| word(&digest[at..at + 4]))
}

fn fnv1(key: &[u8], (basis, prime): (u32, u32)) -> u32 {
    key.iter().fold(basis, |hash, &byte| hash.wrapping_mul(prime) ^ signed(byte))
}

fn fnv1a(key: &[u8], (basis, prime): (u32, u32)) -> u32 {
    key.iter().fold(basis, |hash, &byte| (hash ^ signed(byte)).wrapping_mul(prime))
}

fn one_at_a_time(key: &[u8]) -> u32 {
    let hash = key.iter().fold(0_u32, |hash, &byte| {
        let hash = hash.wrapping_add(signed(byte)).wrapping_mul(1 + (1 << 10));
        hash ^ hash >> 6
    });
    let hash = hash.wrapping_mul(1 + (1 << 3));
    (hash ^ hash >> 11).wrapping_mul(1 + (1 << 15))
}

/// XMODEM's, except that what is shifted out of the low 16 bits stays in the high ones.
fn crc16(key: &[u8]) -> u32 {
    key.iter().fold(0, |crc, &byte| {
        // The remainder of one byte by x^16 + x^12 + x^5 + 1, without a table.
        let top = (crc >> 8) as u8 ^ byte;
        let top = u16::from(top ^ top >> 4);
        crc << 8 ^ u32::from(top << 12 ^ top << 5 ^ top)
    })
}

/// SuperFastHash, begun from zero and not from the length.
fn hsieh(key: &[u8]) -> u32 {
    let stir = |hash: u32, left: u32, extra: u32, right: u32| {
        let hash = hash ^ hash << left ^ extra;
        hash.wrapping_add(hash >> right)
    };
    let hash = key.chunks(4).fold(0_u32, |hash, chunk| {
        let hash = hash.wrapping_add(word(&chunk[..chunk.len().min(2)]));
        match chunk.len() {
            1 => stir(hash, 10, 0, 1),
            2 => stir(hash, 11, 0, 17),
            3 => stir(hash, 16, signed(chunk[2]) << 18, 11),
            _ => stir(hash, 16, word(&chunk[2..]) << 11, 11),
        }
    });
    [(3, 5), (4, 17), (25, 6)].into_iter().fold(hash, |it, (left, right)| stir(it, left, 0, right))
}

fn murmur2(key: &[u8]) -> u32 {
    let scramble = |it: u32| it.wrapping_mul(0x5bd1_e995);
    let len = key.len() as u32;
    let hash = key.chunks(4).fold(len.wrapping_mul(0xdead_beef) ^ len, |hash, chunk| {
        if chunk.len() < 4 {
            return scramble(hash ^ word(chunk));
        }
        let block = scramble(word(chunk));
        scramble(hash) ^ scramble(block ^ block >> 24)
    });
    let hash = scramble(hash ^ hash >> 13);
    hash ^ hash >> 15
}

/// Bob Jenkins's `hashlittle`, with a seed of 13.
fn lookup3(key: &[u8]) -> u32 {
    let mut state = [(0xdead_beef_u32 + 13).wrapping_add(key.len() as u32); 3];
    for (index, block) in key.chunks(12).enumerate() {
        if index > 0 {
            for (step, turn) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
                let [a, b, c] = [step % 3, (step + 1) % 3, (step + 2) % 3];
                state[a] = state[a].wrapping_sub(state[c]) ^ state[c].rotate_left(turn);
                state[c] = state[c].wrapping_add(state[b]);
            }
        }
        for (lane, bytes) in state.iter_mut().zip(block.chunks(4)) {
            *lane = lane.wrapping_add(word(bytes));
        }
    }
    for (step, turn) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let (from, to) = (state[(step + 1) % 3], &mut state[(step + 2) % 3]);
        *to = (*to ^ from).wrapping_sub(from.rotate_left(turn));
    }
    state[2]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn published_check_values_hold() {
        assert_eq!(KeyHash::Crc16.of(b"123456789") & 0xffff, 0x31c3);
        assert_eq!(KeyHash::Crc32a.of(b"123456789"), 0xcbf4_3926);
        assert_eq!(KeyHash::Fnv1a32.of(b"a"), 0xe40c_292c);
        assert_eq!(KeyHash::Fnv1a64.of(b"a"), 0xaf63_dc4c_8601_ec8c_u64 as u32);
        assert_eq!(KeyHash::OneAtATime.of(b"a"), 0xca2e_9442);
    }
}
