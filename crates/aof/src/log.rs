//! The commands of a log, from bytes that arrive a read at a time.
//!
//! Invariant: a tail is called torn, and so may be cut off, only if it is the beginning of one unit,
//! followed by nothing or by the zeros that a power cut leaves.

use std::io::{self, ErrorKind, Read};

use levee_protocol::Args;

use crate::error::Error;
use crate::reader::Entry;
use crate::unit::{Stop, Unit};

/// Small enough to stay in the processor's cache between the checksum and the commands' use.
const READ_BYTES: usize = 128 * 1024;
/// No disk writes, or fails to write, less than this.
const SECTOR_BYTES: u64 = 512;

/// A command from a verified unit. It is never `MULTI` or `EXEC`, and has at least a name.
#[derive(Debug, Clone, Copy)]
pub struct Command<'a> {
    /// Where in the file it begins.
    pub offset: u64,
    pub args: Args<'a>,
}

/// How a file that is not damaged ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    Clean,
    /// A write was interrupted. The file must be cut to `sound_bytes` before it is added to.
    Torn {
        sound_bytes: u64,
        torn_bytes: u64,
    },
}

/// What has been verified of a log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub blocks: u64,
    pub transactions: u64,
    /// Those outside any block, which no checksum covers.
    pub plain_commands: u64,
}

#[derive(Default)]
pub(crate) struct Log {
    /// `buffer[start..filled]` is the unit, and what has been read beyond it.
    buffer: Vec<u8>,
    start: usize,
    filled: usize,
    /// Where in the file the unit begins.
    unit_offset: u64,
    /// Whole, unless it is being verified.
    unit: Unit,
    next_command: usize,
    end: Option<End>,
    pub counts: Counts,
}

impl Log {
    pub fn new() -> Self {
        Self { buffer: vec![0; 2 * READ_BYTES], ..Self::default() }
    }

    /// Counts offsets from there, unless it is already beyond.
    pub fn begin_at(&mut self, offset: u64) {
        self.unit_offset = self.unit_offset.max(offset);
    }

    pub fn verified_bytes(&self) -> u64 {
        self.unit_offset + self.unit.len as u64
    }

    #[inline]
    pub fn next_entry(&mut self, source: &mut impl Read) -> Result<Entry<'_>, Error> {
        while self.next_command == self.unit.commands() {
            if let Some(end) = self.end {
                return Ok(Entry::End(end));
            }
            self.start += self.unit.len;
            self.unit_offset += self.unit.len as u64;
            self.next_command = 0;
            self.unit.clear();
            // Whatever was accepted of a unit that is not whole must never be yielded.
            self.end = self.verify_unit(source).inspect_err(|_| self.unit.clear())?;
            if self.end.is_some() {
                self.unit.clear();
            }
        }
        let (position, args) = self.unit.command(self.next_command, &self.buffer[self.start..]);
        self.next_command += 1;
        Ok(Entry::Command(Command { offset: self.unit_offset + position as u64, args }))
    }

    /// Returns how the file ends, if it has no more units.
    fn verify_unit(&mut self, source: &mut impl Read) -> Result<Option<End>, Error> {
        let sound_bytes = self.unit_offset;
        let torn_bytes = loop {
            let Err(stop) = self.unit.verify(&self.buffer[self.start..self.filled]) else {
                self.count_unit();
                return Ok(None);
            };
            let offset = self.verified_bytes();
            match stop {
                Stop::Unfinished if self.read_more(source)? => {}
                Stop::Unfinished if self.start == self.filled => return Ok(Some(End::Clean)),
                Stop::Unfinished => break (self.filled - self.start) as u64,
                Stop::Version(version) => return Err(Error::Version { offset, version }),
                Stop::Damaged(damage) => {
                    let tail = self.zeroed_tail(source)?;
                    break tail.ok_or(Error::Damaged { offset, sound_bytes, damage })?;
                }
            }
        };
        Ok(Some(End::Torn { sound_bytes, torn_bytes }))
    }

    fn count_unit(&mut self) {
        self.counts.transactions += self.unit.transactions;
        if self.unit.is_block {
            self.counts.blocks += 1;
        } else {
            self.counts.plain_commands += self.unit.commands() as u64;
        }
    }

    /// Says whether there was more.
    fn read_more(&mut self, source: &mut impl Read) -> io::Result<bool> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.filled, 0);
            (self.start, self.filled) = (0, self.filled - self.start);
        }
        let end = self.filled + READ_BYTES;
        if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        }
        let len = read(source, &mut self.buffer[self.filled..end])?;
        self.filled += len;
        Ok(len > 0)
    }

    /// The length of the rest of the file, if all that is wrong with the unit is a power cut.
    ///
    /// A file's new length can reach the disk before its data, which then reads as zeros: from its
    /// old length, or from the edge of a sector. A unit ends in a line feed, which no single flipped
    /// bit makes zero. Zeros with data after them may be a synced sector that was lost, so they are
    /// damage.
    #[cold]
    fn zeroed_tail(&mut self, source: &mut impl Read) -> io::Result<Option<u64>> {
        let held = &self.buffer[self.start..self.filled];
        let written = held.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        self.unit.clear();
        if !matches!(self.unit.verify(&held[..written]), Err(Stop::Unfinished)) {
            return Ok(None);
        }
        let Some(zeros) = count_if_all_zero(source)? else { return Ok(None) };
        let tail_bytes = held.len() as u64 + zeros;
        let next_sector = (self.unit_offset + written as u64).next_multiple_of(SECTOR_BYTES);
        Ok((written == 0 || next_sector < self.unit_offset + tail_bytes).then_some(tail_bytes))
    }
}

fn count_if_all_zero(source: &mut impl Read) -> io::Result<Option<u64>> {
    let (mut piece, mut zeros) = (vec![0; READ_BYTES], 0);
    loop {
        match read(source, &mut piece)? {
            0 => return Ok(Some(zeros)),
            len if piece[..len].iter().all(|&byte| byte == 0) => zeros += len as u64,
            _ => return Ok(None),
        }
    }
}

/// Reads, again if a signal interrupts.
pub(crate) fn read(source: &mut impl Read, room: &mut [u8]) -> io::Result<usize> {
    loop {
        match source.read(room) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}
