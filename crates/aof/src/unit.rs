//! Verifying one unit of a log: a block, or else a transaction, a command or an annotation.
//!
//! Invariant: a unit costs time in proportion to its length, however many reads it arrives in.

use levee_protocol::{Args, ArgsTable, Frame, Limits, Parser};

use crate::block::{Annotation, Block};
use crate::error::Damage;

/// Redis reads an annotation into a buffer that holds this much, with the line break.
const MAX_ANNOTATION_BYTES: usize = 1023;
/// The parser's positions have 32 bits.
const MAX_COMMAND_BYTES: usize = u32::MAX as usize;
const LIMITS: Limits = Limits { max_bulk_bytes: MAX_COMMAND_BYTES, authenticated: true };

/// Why a unit is not whole.
pub(crate) enum Stop {
    /// More bytes may make it so.
    Unfinished,
    Damaged(Damage),
    Version(u8),
}

impl From<Damage> for Stop {
    fn from(damage: Damage) -> Self {
        Self::Damaged(damage)
    }
}

/// What is known of a unit. Its methods take bytes that begin where it does.
#[derive(Default)]
pub(crate) struct Unit {
    /// How much has been accepted: in the end, all of it, or what comes before a fault.
    pub len: usize,
    pub is_block: bool,
    pub transactions: u64,
    in_transaction: bool,
    /// Where each begins. `MULTI` and `EXEC` are left out.
    commands: Vec<(usize, Frame)>,
    parser: Parser,
    table: ArgsTable,
}

impl Unit {
    pub fn clear(&mut self) {
        (self.len, self.transactions, self.is_block, self.in_transaction) = Default::default();
        self.parser = Parser::default();
        self.commands.clear();
        self.table.clear();
    }

    pub fn commands(&self) -> usize {
        self.commands.len()
    }

    /// A command's position and its arguments.
    #[inline]
    pub fn command<'a>(&'a self, index: usize, bytes: &'a [u8]) -> (usize, Args<'a>) {
        let (start, frame) = self.commands[index];
        (start, self.table.args(frame, &bytes[start..]))
    }

    /// After [`Stop::Unfinished`], it may be called again with more bytes.
    pub fn verify(&mut self, bytes: &[u8]) -> Result<(), Stop> {
        loop {
            self.step(bytes)?;
            if !self.in_transaction {
                return Ok(());
            }
        }
    }

    #[inline]
    fn step(&mut self, bytes: &[u8]) -> Result<(), Stop> {
        match &bytes[self.len..] {
            [] => Err(Stop::Unfinished),
            rest @ [b'*', ..] => self.accept_command(rest),
            rest @ [b'#', ..] => self.accept_annotation(bytes, annotation_line(rest)?),
            [other, ..] => Err(Damage::NotACommand(*other).into()),
        }
    }

    #[inline]
    fn accept_command(&mut self, rest: &[u8]) -> Result<(), Stop> {
        let input = &rest[..rest.len().min(MAX_COMMAND_BYTES)];
        let parsed = self.parser.parse(input, 0, LIMITS, &mut self.table);
        let frame = match parsed.map_err(Damage::Malformed)? {
            Some(frame) => frame,
            None if input.len() < rest.len() => return Err(Damage::LongCommand.into()),
            None => return Err(Stop::Unfinished),
        };
        let name = self.table.args(frame, input).get(0).ok_or(Damage::EmptyCommand)?;
        if name.eq_ignore_ascii_case(b"multi") {
            if self.in_transaction {
                return Err(Damage::NestedMulti.into());
            }
            self.in_transaction = true;
        } else if name.eq_ignore_ascii_case(b"exec") {
            if !self.in_transaction {
                return Err(Damage::StrayExec.into());
            }
            self.in_transaction = false;
            self.transactions += 1;
        } else {
            self.commands.push((self.len, frame));
        }
        self.len += frame.bytes.len();
        Ok(())
    }

    fn accept_annotation(&mut self, bytes: &[u8], line: &[u8]) -> Result<(), Stop> {
        let line_bytes = line.len() + 2;
        match Annotation::parse(line) {
            Annotation::Foreign => {
                self.len += line_bytes;
                Ok(())
            }
            _ if self.len > 0 => Err(Damage::MisplacedBlock.into()),
            Annotation::Block(block) => self.accept_block(bytes, line_bytes, block),
            Annotation::OtherVersion(version) => Err(Stop::Version(version)),
            Annotation::DamagedBlockLine => Err(Damage::BlockLine.into()),
        }
    }

    fn accept_block(&mut self, bytes: &[u8], line_bytes: usize, block: Block) -> Result<(), Stop> {
        let bytes = bytes.get(..line_bytes.saturating_add(block.len)).ok_or(Stop::Unfinished)?;
        if !block.matches(&bytes[line_bytes..]) {
            return Err(Damage::Checksum.into());
        }
        (self.len, self.is_block) = (line_bytes, true);
        while self.len < bytes.len() || self.in_transaction {
            self.step(bytes).map_err(|stop| match stop {
                Stop::Unfinished => Damage::UnfinishedBlock.into(),
                fault => fault,
            })?;
        }
        Ok(())
    }
}

/// The line that `bytes` begin with, without its break.
fn annotation_line(bytes: &[u8]) -> Result<&[u8], Stop> {
    let text = bytes.iter().take(MAX_ANNOTATION_BYTES - 2);
    let len = text.take_while(|byte| !byte.is_ascii_control()).count();
    match bytes[len..] {
        [b'\r', b'\n', ..] => Ok(&bytes[..len]),
        [] | [b'\r'] => Err(Stop::Unfinished),
        _ => Err(Damage::Annotation.into()),
    }
}
