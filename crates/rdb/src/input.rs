//! Lengths, numbers and strings, read from a buffered source.
//!
//! Invariant: a declared length reserves nothing. Room is made in proportion to the bytes that
//! have arrived.

use std::io::{BufRead, ErrorKind};

use crate::checksum::{self, Digest};
use crate::error::{Problem, Result, ensure};
use crate::format::prefix;
use crate::lzf;

/// The store keeps the size of an entry, with its key, in 32 bits.
const MAX_STRING_BYTES: u64 = 4_000_000_000;
/// Room for a string is at most this many times what has been read of it.
const GROWTH: usize = 8;

pub struct Input<R> {
    pub source: R,
    /// How much of the source's buffer has been read, though not yet consumed.
    at: usize,
    consumed_bytes: u64,
    /// Of the bytes consumed, since summing a whole buffer at a time is many times faster.
    digest: Option<Digest>,
    compressed: Vec<u8>,
    /// How many more bytes compressed strings may expand to.
    pub allowance_bytes: usize,
}

impl<R: BufRead> Input<R> {
    pub fn new(source: R) -> Self {
        let (digest, compressed) = Default::default();
        Self { source, at: 0, consumed_bytes: 0, digest, compressed, allowance_bytes: usize::MAX }
    }

    pub fn summed(source: R) -> Self {
        Self { digest: Some(checksum::digest()), ..Self::new(source) }
    }

    pub fn offset(&self) -> u64 {
        self.consumed_bytes + self.at as u64
    }

    /// Consumes what has been read and no more.
    pub fn settle(&mut self) -> Result<()> {
        if let (1.., Some(digest)) = (self.at, &mut self.digest) {
            digest.update(&self.source.fill_buf()?[..self.at]);
        }
        self.source.consume(self.at);
        (self.consumed_bytes, self.at) = (self.offset(), 0);
        Ok(())
    }

    /// That of all that has been read, if it is being [`summed`](Self::summed).
    pub fn checksum(&mut self) -> Result<Option<u64>> {
        self.settle()?;
        Ok(self.digest.as_ref().map(Digest::finalize))
    }

    /// The next bytes, of which there are none only at the end.
    #[inline(always)]
    fn window(&mut self) -> Result<&[u8]> {
        if (self.at == 0 || self.source.fill_buf()?.len() == self.at) && !self.refill()? {
            return Ok(&[]);
        }
        Ok(&self.source.fill_buf()?[self.at..])
    }

    #[cold]
    fn refill(&mut self) -> Result<bool> {
        self.settle()?;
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

    /// A time in Unix milliseconds.
    #[inline]
    pub fn time_ms(&mut self) -> Result<i64> {
        self.array().map(i64::from_le_bytes)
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
        if let [len @ ..prefix::LENGTH_14_BITS, rest @ ..] = self.window()?
            && let Some(short) = rest.get(..usize::from(*len))
        {
            text.extend_from_slice(short);
            self.at += 1 + text.len();
            return Ok(());
        }
        self.any_string(text)
    }

    fn any_string(&mut self, text: &mut Vec<u8>) -> Result<()> {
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

    /// Puts the next `len` bytes in the place of what `bytes` holds.
    #[inline]
    pub fn bytes(&mut self, len: usize, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.clear();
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
        self.allowance_bytes = self.allowance_bytes.checked_sub(len).ok_or(Problem::TooLarge)?;
        let mut compressed = std::mem::take(&mut self.compressed);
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
