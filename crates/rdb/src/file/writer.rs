//! Writing a snapshot.
//!
//! Invariant: the bytes of a key depend on nothing before them. So any thread can encode keys into
//! a run of its own, and runs can be joined in any order.

use std::collections::HashMap;
use std::io::{BufWriter, Result, Write};

use levee_store::{NewValue, Value};

use super::{Metadata, Sizes};
use crate::checksum::{self, Digest};
use crate::format::{Version, opcode};
use crate::lzf::Compressor;
use crate::output::Output;
use crate::values;

const BUFFER_BYTES: usize = 64 << 10;

/// Turns keys into records. It keeps its buffers, so that small values cost no allocation.
#[derive(Debug)]
pub struct Encoder {
    version: Version,
    compressor: Option<Compressor>,
    scratch: Vec<u8>,
}

impl Encoder {
    /// For a file of `version`. If it `compresses`, it does so for strings that are long enough.
    pub fn new(version: Version, compresses: bool) -> Self {
        Self { version, compressor: compresses.then(Compressor::default), scratch: Vec::new() }
    }

    /// Writes a key to `sink`, which is a run in memory or [`Writer::database`]. A large value goes
    /// a few bytes or a node at a time.
    ///
    /// It fails if `sink` does, or if the version cannot hold the value: 11 has no hash fields
    /// that expire. Part of the record may then have been written.
    #[inline]
    pub fn key(
        &mut self,
        sink: &mut impl Write,
        key: &[u8],
        value: Value,
        metadata: Metadata,
    ) -> Result<()> {
        let out = &mut Output { sink, compressor: self.compressor.as_mut(), key: Some(key) };
        write_metadata(metadata, out)?;
        values::write(value, self.version, out, &mut self.scratch)
    }

    /// As [`key`](Self::key), for a clone whose original may be changing. Each part is let go once
    /// it has been written, so that writers need not copy it.
    #[inline]
    pub fn owned_key(
        &mut self,
        sink: &mut impl Write,
        key: &[u8],
        value: NewValue,
        metadata: Metadata,
    ) -> Result<()> {
        let out = &mut Output { sink, compressor: self.compressor.as_mut(), key: Some(key) };
        write_metadata(metadata, out)?;
        values::drain(value, self.version, out, &mut self.scratch)
    }
}

#[inline]
fn write_metadata(metadata: Metadata, out: &mut Output<impl Write>) -> Result<()> {
    if let Some(expiry_ms) = metadata.expiry_ms {
        out.byte(opcode::EXPIRY_MS)?;
        out.time_ms(expiry_ms)?;
    }
    if let Some(idle_s) = metadata.idle_s {
        out.byte(opcode::IDLE_S)?;
        out.length(idle_s)?;
    }
    metadata.frequency.map_or(Ok(()), |frequency| out.bytes(&[opcode::FREQUENCY, frequency]))
}

/// Such a field may also come between keys.
pub fn write_auxiliary(sink: &mut impl Write, name: &str, value: &[u8]) -> Result<()> {
    let mut out = Output::plain(sink);
    out.byte(opcode::AUXILIARY)?;
    out.string(name.as_bytes())?;
    out.string(value)
}

/// Frames what [`Encoder`]s produce. It has its own buffer.
pub struct Writer<W: Write> {
    sink: BufWriter<Summed<W>>,
    db: Option<u64>,
    /// Of the databases that have yet to be selected.
    sizes: HashMap<u64, Sizes>,
}

impl<W: Write> Writer<W> {
    /// `version` should be [`Version::PORTABLE`] unless some hash has fields that expire.
    pub fn new(sink: W, version: Version) -> Result<Self> {
        let summed = Summed { sink, digest: checksum::digest() };
        let mut sink = BufWriter::with_capacity(BUFFER_BYTES, summed);
        sink.write_all(version.header().as_bytes())?;
        Ok(Self { sink, db: None, sizes: HashMap::new() })
    }

    /// Servers pass over a field whose name they do not know.
    pub fn auxiliary(&mut self, name: &str, value: &[u8]) -> Result<()> {
        write_auxiliary(&mut self.sink, name, value)
    }

    /// The source of a library.
    pub fn function(&mut self, source: &[u8]) -> Result<()> {
        Output::plain(&mut self.sink).function(source)
    }

    /// Has a database's sizes written before its first key, which saves Redis growing its tables.
    pub fn expect(&mut self, db: u64, sizes: Sizes) {
        self.sizes.insert(db, sizes);
    }

    /// Where whole keys of a database are to be written. Databases can take turns.
    pub fn database(&mut self, db: u64) -> Result<&mut impl Write> {
        if self.db.replace(db) != Some(db) {
            let mut out = Output::plain(&mut self.sink);
            out.byte(opcode::DATABASE)?;
            out.length(db)?;
            if let Some(Sizes { keys, expiring_keys }) = self.sizes.remove(&db) {
                out.byte(opcode::SIZES)?;
                out.length(keys)?;
                out.length(expiring_keys)?;
            }
        }
        Ok(&mut self.sink)
    }

    /// Writes the end and the checksum, and gives the sink back, which it has not flushed.
    pub fn finish(mut self) -> Result<W> {
        self.sink.write_all(&[opcode::END])?;
        let Summed { mut sink, digest } = self.sink.into_inner()?;
        sink.write_all(&digest.finalize().to_le_bytes())?;
        Ok(sink)
    }
}

struct Summed<W> {
    sink: W,
    digest: Digest,
}

impl<W: Write> Write for Summed<W> {
    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        self.sink.write(bytes).inspect(|&written| self.digest.update(&bytes[..written]))
    }

    fn flush(&mut self) -> Result<()> {
        self.sink.flush()
    }
}
