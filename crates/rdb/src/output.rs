//! Lengths, numbers and strings, written to a sink that buffers them.

use std::io::{Result, Write};

use levee_store::types::pack::as_integer;

use crate::format::{opcode, prefix};
use crate::lzf::Compressor;

/// A shorter string seldom shrinks by enough to pay for the attempt.
const MIN_COMPRESSED_BYTES: usize = 128;

pub struct Output<'a, W> {
    pub sink: &'a mut W,
    /// `None` to leave long strings as they are.
    pub compressor: Option<&'a mut Compressor>,
    /// In a file, what comes between a value's tag and the rest of it.
    pub key: Option<&'a [u8]>,
}

impl<'a, W: Write> Output<'a, W> {
    pub fn plain(sink: &'a mut W) -> Self {
        Self { sink, compressor: None, key: None }
    }

    /// Starts a value.
    #[inline]
    pub fn begin(&mut self, tag: u8) -> Result<()> {
        self.byte(tag)?;
        self.key.map_or(Ok(()), |key| self.string(key))
    }

    /// A time in Unix milliseconds.
    #[inline]
    pub fn time_ms(&mut self, time_ms: i64) -> Result<()> {
        self.bytes(&time_ms.to_le_bytes())
    }

    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.sink.write_all(bytes)
    }

    #[inline]
    pub fn byte(&mut self, byte: u8) -> Result<()> {
        self.bytes(&[byte])
    }

    #[inline]
    fn prefixed<const N: usize>(&mut self, prefix: u8, bytes: [u8; N]) -> Result<()> {
        self.byte(prefix)?;
        self.bytes(&bytes)
    }

    #[inline]
    pub fn length(&mut self, len: u64) -> Result<()> {
        match len {
            ..0x40 => self.byte(len as u8),
            0x40..0x4000 => self.bytes(&[prefix::LENGTH_14_BITS | (len >> 8) as u8, len as u8]),
            0x4000..=0xffff_ffff => {
                self.prefixed(prefix::LENGTH_32_BITS, (len as u32).to_be_bytes())
            }
            _ => self.prefixed(prefix::LENGTH_64_BITS, len.to_be_bytes()),
        }
    }

    #[inline]
    pub fn count(&mut self, count: usize) -> Result<()> {
        self.length(count as u64)
    }

    #[inline]
    pub fn string(&mut self, text: &[u8]) -> Result<()> {
        if let Some(integer) = as_integer(text).and_then(|integer| i32::try_from(integer).ok()) {
            return self.integer(integer);
        }
        if text.len() >= MIN_COMPRESSED_BYTES
            && let Some(compressor) = &mut self.compressor
            && let Some(compressed) = compressor.compress(text)
        {
            let mut plain = Output::plain(self.sink);
            plain.byte(prefix::COMPRESSED)?;
            plain.count(compressed.len())?;
            plain.count(text.len())?;
            return plain.bytes(compressed);
        }
        self.count(text.len())?;
        self.bytes(text)
    }

    pub fn function(&mut self, source: &[u8]) -> Result<()> {
        self.byte(opcode::FUNCTION)?;
        self.string(source)
    }

    #[inline]
    fn integer(&mut self, integer: i32) -> Result<()> {
        if let Ok(integer) = i8::try_from(integer) {
            self.prefixed(prefix::INTEGER_8_BITS, integer.to_le_bytes())
        } else if let Ok(integer) = i16::try_from(integer) {
            self.prefixed(prefix::INTEGER_16_BITS, integer.to_le_bytes())
        } else {
            self.prefixed(prefix::INTEGER_32_BITS, integer.to_le_bytes())
        }
    }
}
