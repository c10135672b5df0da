//! Lengths, numbers and strings, read from a buffered source.
//!
//! Invariant: a declared length reserves nothing. Room is made in proportion to the bytes that
//! have arrived.

use std::io::{BufRead, ErrorKind};

use crate::error::{Problem, Result, ensure};
use crate::format::prefix;
use crate::lzf;

/// The store keeps lengths in 32 bits.
const MAX_STRING_BYTES: u64 = u32::MAX as u64;
/// Room for a string is at most this many times what has been read of it.
const GROWTH: usize = 8;

pub struct Input<R> {
    source: R,
    /// How much of the source's buffer has been read, though not yet consumed.
    at: usize,
    compressed: Vec<u8>,
}

impl<R: BufRead> Input<R> {
    pub fn new(source: R) -> Self {
        Self { source, at: 0, compressed: Vec::new() }
    }

    /// The next bytes, of which there are none only at the end.
    #[inline]
    fn window(&mut self) -> Result<&[u8]> {
        if (self.at == 0 || self.source.fill_buf()?.len() == self.at) && !self.refill()? {
            return Ok(&[]);
        }
        Ok(&self.source.fill_buf()?[self.at..])
    }

    #[cold]
    fn refill(&mut self) -> Result<bool> {
        self.source.consume(std::mem::take(&mut self.at));
        loop {
            match self.source.fill_buf() {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                filled => return Ok(!filled?.is_empty()),
            }
        }
    }

    pub fn is_at_end(&mut self) -> Result<bool> {
        Ok(self.window()?.is_empty())
    }

    /// Hands over the next `len` bytes, in as many pieces as they come in.
    #[inline]
    fn pieces(&mut self, mut len: usize, mut take: impl FnMut(&[u8])) -> Result<()> {
        while len > 0 {
            let window = self.window()?;
            let taken = window.len().min(len);
            if taken == 0 {
                return Err(Problem::Truncated);
            }
            take(&window[..taken]);
            self.at += taken;
            len -= taken;
        }
        Ok(())
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        if let Some(&bytes) = self.window()?.first_chunk() {
            self.at += N;
            return Ok(bytes);
        }
        let (mut bytes, mut filled) = ([0; N], 0);
        self.pieces(N, |piece| {
            bytes[filled..][..piece.len()].copy_from_slice(piece);
            filled += piece.len();
        })?;
        Ok(bytes)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(|[byte]| byte)
    }

    #[inline]
    pub fn length(&mut self) -> Result<u64> {
        let first = self.byte()?;
        self.length_after(first)
    }

    #[inline]
    fn length_after(&mut self, first: u8) -> Result<u64> {
        Ok(match first {
            ..prefix::LENGTH_14_BITS => first.into(),
            prefix::LENGTH_14_BITS..prefix::LENGTH_32_BITS => {
                u16::from_be_bytes([first - prefix::LENGTH_14_BITS, self.byte()?]).into()
            }
            prefix::LENGTH_32_BITS => u32::from_be_bytes(self.array()?).into(),
            prefix::LENGTH_64_BITS => u64::from_be_bytes(self.array()?),
            _ => return Err(Problem::Malformed("a length of no known form")),
        })
    }

    /// Puts the next string in the place of what `text` holds.
    #[inline]
    pub fn string(&mut self, text: &mut Vec<u8>) -> Result<()> {
        text.clear();
        let integer: i32 = match self.byte()? {
            prefix::INTEGER_8_BITS => i8::from_le_bytes(self.array()?).into(),
            prefix::INTEGER_16_BITS => i16::from_le_bytes(self.array()?).into(),
            prefix::INTEGER_32_BITS => i32::from_le_bytes(self.array()?),
            prefix::COMPRESSED => return self.compressed_string(text),
            first => {
                let len = string_len(self.length_after(first)?)?;
                return self.bytes(len, text);
            }
        };
        text.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
        Ok(())
    }

    /// Fills `bytes`, which is empty.
    #[inline]
    fn bytes(&mut self, len: usize, bytes: &mut Vec<u8>) -> Result<()> {
        self.pieces(len, |piece| {
            let needed = bytes.len() + piece.len();
            if needed > bytes.capacity() {
                bytes.reserve_exact(len.min(needed.saturating_mul(GROWTH)) - bytes.len());
            }
            bytes.extend_from_slice(piece);
        })
    }

    fn compressed_string(&mut self, text: &mut Vec<u8>) -> Result<()> {
        let (compressed_len, len) = (string_len(self.length()?)?, string_len(self.length()?)?);
        let mut compressed = std::mem::take(&mut self.compressed);
        compressed.clear();
        self.bytes(compressed_len, &mut compressed)?;
        let sound = lzf::expand(&compressed, len, text).is_some();
        self.compressed = compressed;
        ensure(sound, "a compressed string that does not expand to its length")
    }
}

#[inline]
fn string_len(declared: u64) -> Result<usize> {
    ensure(declared <= MAX_STRING_BYTES, "a string of over 4 GB")?;
    Ok(declared as usize)
}
