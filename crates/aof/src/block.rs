//! The line that opens a block: `#L1 <length> <checksum> <check>\r\n`, in hexadecimal.
//!
//! The length and the CRC-32C are those of the bytes that follow the line. The check is a CRC-16 of
//! the line up to there, without which a damaged length would look like a file that was cut short.
//! Every version of the line must end in that check, so that a later one can be told from damage.

use crc_fast::CrcAlgorithm::{Crc16Xmodem, Crc32Iscsi};
use crc_fast::Digest;

/// The version of the blocks that are written.
pub const BLOCK_VERSION: u8 = 1;

const OPENING: [u8; 4] = [b'#', b'L', b'0' + BLOCK_VERSION, b' '];
const CHECK_DIGITS: usize = 4;
const MAX_LINE_BYTES: usize = "#L1 ffffffffffffffff ffffffff ffff\r\n".len();

/// What is written before a block of whole commands and whole transactions.
#[derive(Debug, Clone, Copy)]
pub struct BlockLine {
    bytes: [u8; MAX_LINE_BYTES],
    len: usize,
}

impl BlockLine {
    /// The line for the block that `pieces` make up.
    pub fn of(pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut digest = Digest::new(Crc32Iscsi);
        pieces.into_iter().for_each(|piece| digest.update(piece.as_ref()));
        let block_bytes = digest.get_amount();

        let mut line = Self { bytes: [0; MAX_LINE_BYTES], len: 0 };
        line.push(&OPENING);
        line.push_hex(block_bytes, block_bytes.max(1).ilog2() as usize / 4 + 1);
        line.push(b" ");
        line.push_hex(digest.finalize(), 8);
        line.push(b" ");
        line.push_hex(check(line.as_bytes()), CHECK_DIGITS);
        line.push(b"\r\n");
        line
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    fn push(&mut self, text: &[u8]) {
        self.bytes[self.len..][..text.len()].copy_from_slice(text);
        self.len += text.len();
    }

    fn push_hex(&mut self, number: u64, digits: usize) {
        for place in (0..digits).rev() {
            self.push(&[b"0123456789abcdef"[(number >> (4 * place)) as usize % 16]]);
        }
    }
}

/// What an annotation turns out to be.
pub(crate) enum Annotation {
    Block(Block),
    /// The sound line of a block of another version.
    OtherVersion(u8),
    DamagedBlockLine,
    /// Another server's, such as a timestamp.
    Foreign,
}

#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub len: usize,
    checksum: u64,
}

impl Annotation {
    /// `line` is without its line break.
    pub fn parse(line: &[u8]) -> Self {
        let [b'#', b'L', digit @ b'0'..=b'9', ..] = line else { return Self::Foreign };
        let checked = line
            .split_last_chunk::<CHECK_DIGITS>()
            .filter(|&(text, declared)| parse_hex(declared) == Some(check(text)));
        match (checked, digit - b'0') {
            (None, _) => Self::DamagedBlockLine,
            (Some((text, _)), BLOCK_VERSION) => {
                Block::parse(text).map_or(Self::DamagedBlockLine, Self::Block)
            }
            (Some(_), version) => Self::OtherVersion(version),
        }
    }
}

impl Block {
    fn parse(text: &[u8]) -> Option<Self> {
        let fields = text.strip_prefix(&OPENING)?.strip_suffix(b" ")?;
        let (len, checksum) = fields.split_last_chunk::<8>()?;
        let len = parse_hex(len.strip_suffix(b" ")?)?.try_into().ok()?;
        Some(Self { len, checksum: parse_hex(checksum)? })
    }

    pub fn matches(self, bytes: &[u8]) -> bool {
        u64::from(crc_fast::crc32_iscsi(bytes)) == self.checksum
    }
}

fn check(text: &[u8]) -> u64 {
    crc_fast::checksum(Crc16Xmodem, text)
}

fn parse_hex(digits: &[u8]) -> Option<u64> {
    digits.iter().try_fold(0_u64, |number, &digit| {
        let value = match digit {
            b'0'..=b'9' => digit - b'0',
            b'a'..=b'f' => digit - b'a' + 10,
            _ => return None,
        };
        Some(number.checked_mul(16)? + u64::from(value))
    })
}
