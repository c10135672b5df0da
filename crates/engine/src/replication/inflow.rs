//! A primary's stream as it arrives, cut into commands away from the event loops.
//!
//! Invariant: no part of a transaction is offered until all of it is here.

use levee_protocol::{Args, ArgsTable, Frame, Limits, MAX_INPUT_BYTES, Parser, ProtocolError};

use crate::command::{CommandTable, Flag, Handler};
use crate::worker::Load;

const LIMITS: Limits = Limits { max_bulk_bytes: MAX_INPUT_BYTES, authenticated: true };
const KEPT_BYTES: usize = 1024 * 1024;

/// What a command of the stream means to a replica.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Meaning {
    /// It is run, and logged.
    Change,
    /// It is only run.
    Passing,
    Begin,
    End,
    AckRequest,
    Nothing,
}

pub struct Inflow {
    /// What has arrived and has not been applied, to be added to.
    pub bytes: Vec<u8>,
    pub(crate) load: Load,
    /// Whether the primary has asked how far this replica is.
    pub is_asked: bool,
    /// How far the stream has been applied, and how far it is known to be on disk.
    pub applied_offset: u64,
    pub synced_offset: Option<u64>,
    /// An offset that will be on disk once the log is synced to the number that goes with it.
    pub(crate) unsynced: Option<(u64, u64)>,
    pub(crate) batch: Batch,
}

#[derive(Default)]
pub(crate) struct Batch {
    parser: Parser,
    table: ArgsTable,
    commands: Vec<(Frame, Meaning)>,
    /// How many of them are in no unfinished transaction.
    whole: usize,
    is_in_transaction: bool,
    /// Whether every other loop must wait while they run.
    pub(crate) is_exclusive: bool,
}

impl Inflow {
    pub(crate) fn new(load: Load, offset: u64) -> Self {
        Self {
            bytes: Vec::new(),
            load,
            is_asked: true,
            applied_offset: offset,
            synced_offset: None,
            unsynced: None,
            batch: Batch::default(),
        }
    }

    /// Finds the commands in what has been added.
    pub(super) fn parse(&mut self) -> Result<(), ProtocolError> {
        let Self { bytes, batch, .. } = self;
        let mut start = batch.len_bytes(batch.commands.len());
        while start < bytes.len()
            && let Some(frame) = batch.parser.parse(bytes, start, LIMITS, &mut batch.table)?
        {
            let (meaning, is_exclusive) = classify(batch.table.args(frame, bytes));
            batch.commands.push((frame, meaning));
            batch.is_exclusive |= is_exclusive;
            batch.is_in_transaction =
                meaning == Meaning::Begin || batch.is_in_transaction && meaning != Meaning::End;
            if !batch.is_in_transaction {
                batch.whole = batch.commands.len();
            }
            start = frame.bytes.end();
        }
        Ok(())
    }

    /// Drops the whole commands. What follows them is parsed again, which it can be only once.
    pub(super) fn clear_whole(&mut self) {
        let Self { bytes, batch, .. } = self;
        if batch.whole > 0 {
            bytes.drain(..batch.len_bytes(batch.whole));
            bytes.shrink_to(KEPT_BYTES.max(2 * bytes.len()));
            batch.table.clear();
            batch.commands.clear();
            (batch.parser, batch.whole, batch.is_in_transaction, batch.is_exclusive) =
                Default::default();
        }
    }
}

impl Batch {
    pub(crate) fn is_empty(&self) -> bool {
        self.whole == 0
    }

    pub(crate) fn whole_bytes<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[..self.len_bytes(self.whole)]
    }

    /// Each whole command, as its arguments and as it came.
    pub(crate) fn whole<'a>(
        &'a self,
        bytes: &'a [u8],
    ) -> impl Iterator<Item = (Meaning, Args<'a>, &'a [u8])> {
        let commands = self.commands[..self.whole].iter();
        commands.map(|&(frame, it)| (it, self.table.args(frame, bytes), frame.bytes.of(bytes)))
    }

    fn len_bytes(&self, count: usize) -> usize {
        self.commands[..count].last().map_or(0, |(frame, _)| frame.bytes.end())
    }
}

/// With whether it must run alone.
fn classify(args: Args) -> (Meaning, bool) {
    let Some(command) = CommandTable::unrenamed().target(args).map(|target| target.command) else {
        // It may have been renamed on both servers.
        return (if args.is_empty() { Meaning::Nothing } else { Meaning::Change }, true);
    };
    match command.name {
        _ if matches!(command.run, Handler::Keys(_)) => (Meaning::Change, command.has(Flag::Alone)),
        "multi" => (Meaning::Begin, true),
        "exec" => (Meaning::End, true),
        "replconf" => (Meaning::AckRequest, false),
        // With an argument it is an annotation.
        "ping" if args.len() == 1 => (Meaning::Nothing, false),
        "select" | "publish" | "spublish" => (Meaning::Passing, false),
        _ => (Meaning::Change, true),
    }
}
