//! One worker's part of the change log, until it is posted at the end of a batch.
//!
//! A *record* is everything that one command, transaction or script did, as commands that have the
//! same effect at any later time. It takes its number with its first change, while the keys that it
//! changes are locked, so the order of numbers is an order in which one thread could have run them.

use std::mem;

use levee_protocol::RequestWriter;

use super::log::ChangeLog;
use crate::cache::Annotation;

const MULTI: &[u8] = b"*1\r\n$5\r\nMULTI\r\n";
const EXEC: &[u8] = b"*1\r\n$4\r\nEXEC\r\n";

/// A page that has grown beyond this is freed after its use.
const MAX_SPARE_BYTES: usize = 1024 * 1024;

/// Some of one worker's records, in order.
#[derive(Default)]
pub(super) struct Page {
    pub(super) bytes: Vec<u8>,
    pub(super) runs: Vec<Run>,
}

/// Records whose numbers follow each other.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) first: u64,
    pub(super) end: u64,
    pub(super) len_bytes: usize,
    /// The database that must be selected before it, and the one that is after it.
    pub(super) first_db: usize,
    pub(super) last_db: usize,
}

impl Page {
    /// Moves another page's records to the end of this one.
    pub(super) fn append(&mut self, other: &mut Self) {
        if self.runs.is_empty() {
            mem::swap(self, other);
        } else {
            self.bytes.extend_from_slice(&other.bytes);
            self.runs.extend_from_slice(&other.runs);
        }
        other.clear();
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(MAX_SPARE_BYTES);
        self.runs.clear();
        self.runs.shrink_to(MAX_SPARE_BYTES / size_of::<Run>());
    }
}

#[derive(Default)]
pub(crate) struct Journal {
    pub(super) page: Page,
    open: Option<Record>,
}

struct Record {
    number: u64,
    /// Where in the page it begins.
    start: usize,
    commands: usize,
    first_db: usize,
    last_db: usize,
}

/// Some whole commands, as they are in a journal.
#[derive(Clone, Copy, Default)]
pub(crate) struct Commands<'a> {
    bytes: &'a [u8],
    count: usize,
}

impl Journal {
    /// The number of the record that is being written, which begins if none is.
    #[inline]
    pub(crate) fn number(&mut self, log: &ChangeLog, db: usize) -> u64 {
        self.record(log, db).number
    }

    /// Where the next command of the record goes.
    #[inline]
    fn next_command(&mut self, log: &ChangeLog, db: usize) -> &mut Vec<u8> {
        let record = self.record(log, db);
        record.commands += 1;
        if mem::replace(&mut record.last_db, db) != db {
            select(db, &mut self.page.bytes);
        }
        &mut self.page.bytes
    }

    #[inline]
    fn record(&mut self, log: &ChangeLog, db: usize) -> &mut Record {
        self.open.get_or_insert_with(|| Record {
            number: log.take_number(),
            start: self.page.bytes.len(),
            commands: 0,
            first_db: db,
            last_db: db,
        })
    }

    /// Adds the commands that `describe` writes, and returns them. Those that `are_of_items` become
    /// one [annotation](Annotation::OfItems).
    #[inline]
    pub(crate) fn add(
        &mut self,
        log: &ChangeLog,
        db: usize,
        are_of_items: bool,
        describe: impl FnOnce(&mut Effects),
    ) -> Commands<'_> {
        let mut effects = Effects { journal: self, log, db, start: None, count: 0 };
        describe(&mut effects);
        let Effects { start: Some(start), mut count, .. } = effects else {
            return Commands::default();
        };
        if are_of_items {
            let argument = Annotation::OfItems(&self.page.bytes[start..]).as_argument();
            self.page.bytes.truncate(start);
            RequestWriter::new(&mut self.page.bytes, "PING").arg(argument);
            self.record(log, db).commands -= mem::replace(&mut count, 1) - 1;
        }
        Commands { bytes: &self.page.bytes[start..], count }
    }

    /// Adds what another log's journal has been given.
    pub(crate) fn copy(&mut self, log: &ChangeLog, db: usize, Commands { bytes, count }: Commands) {
        if count > 0 {
            self.next_command(log, db).extend_from_slice(bytes);
            self.record(log, db).commands += count - 1;
        }
    }

    /// Ends the record that is being written, if there is one.
    #[inline]
    pub(crate) fn seal(&mut self) {
        let Some(Record { number, start, commands, first_db, last_db }) = self.open.take() else {
            return;
        };
        let Page { bytes, runs } = &mut self.page;
        if commands > 1 {
            bytes.splice(start..start, MULTI.iter().copied());
            bytes.extend_from_slice(EXEC);
        }
        let (end, len_bytes) = (number + 1, bytes.len() - start);
        match runs.last_mut() {
            Some(run) if (run.end, run.last_db) == (number, first_db) => {
                *run = Run { end, len_bytes: run.len_bytes + len_bytes, last_db, ..*run };
            }
            _ => runs.push(Run { first: number, end, len_bytes, first_db, last_db }),
        }
    }

    /// Takes back the record that is being written. The log can never go past it.
    pub(crate) fn abandon(&mut self) {
        self.open.take().into_iter().for_each(|record| self.page.bytes.truncate(record.start));
    }

    /// Whether it has enough to be posted before the batch ends.
    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.page.bytes.len() > MAX_SPARE_BYTES / 2
    }
}

pub(super) fn select(db: usize, bytes: &mut Vec<u8>) {
    RequestWriter::new(bytes, "SELECT").number(db);
}

/// Where the commands that stand for a change are written.
pub(crate) struct Effects<'a> {
    journal: &'a mut Journal,
    log: &'a ChangeLog,
    db: usize,
    /// Where in the page the first begins.
    start: Option<usize>,
    count: usize,
}

impl Effects<'_> {
    #[inline]
    fn next(&mut self) -> &mut Vec<u8> {
        let bytes = self.journal.next_command(self.log, self.db);
        self.start.get_or_insert(bytes.len());
        self.count += 1;
        bytes
    }

    /// Begins a command, which Redis 7.4 should know.
    #[inline]
    pub(crate) fn command(&mut self, name: &str) -> RequestWriter<'_> {
        RequestWriter::new(self.next(), name)
    }

    /// Adds one that does nothing in Redis.
    pub(crate) fn annotate(&mut self, annotation: &Annotation) {
        self.command("PING").arg(annotation.as_argument());
    }

    /// Adds one that is already encoded.
    #[inline]
    pub(crate) fn encoded(&mut self, command: &[u8]) {
        self.next().extend_from_slice(command);
    }
}
