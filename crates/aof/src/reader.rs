//! Reading any file of the folder: first its snapshot, if it begins with one, then its commands.

use std::io::{BufReader, Chain, Cursor, Read, Take};

use levee_rdb::{Limits, Record, Version};

use crate::error::Error;
use crate::log::{self, Command, Counts, End, Log};

const SNAPSHOT_BUFFER_BYTES: usize = 128 * 1024;

/// It borrows from its reader, so a command costs no allocation.
#[derive(Debug)]
pub enum Entry<'a> {
    /// It is not known to be undamaged until [`Entry::SnapshotEnd`].
    Record(Record<'a>),
    /// The snapshot's checksum, if it has one, has matched. Commands may follow.
    SnapshotEnd,
    /// All of its block and of its transaction has been verified, and will be yielded before any
    /// error or end.
    Command(Command<'a>),
    /// It is yielded again by every later call.
    End(End),
}

/// A source with its first byte, if it has one, put back.
type Peeked<R> = Chain<Take<Cursor<[u8; 1]>>, R>;

enum Source<R> {
    Snapshot(Box<levee_rdb::Reader<BufReader<Peeked<R>>>>),
    Log(Peeked<R>),
}

/// It buffers for itself, and holds no more than the largest value, block or transaction.
pub struct Reader<R> {
    source: Source<R>,
    log: Log,
}

impl<R: Read> Reader<R> {
    /// Reads a snapshot's header, if there is one. Its collections will be built under `limits`.
    pub fn new(mut source: R, limits: Limits) -> Result<Self, Error> {
        let mut first = [0];
        let len = log::read(&mut source, &mut first)?;
        let source = Cursor::new(first).take(len as u64).chain(source);
        let source = match &first {
            // For `REDIS` and `VALKEY`. A log begins with `*` or `#`.
            b"R" | b"V" => {
                let source = BufReader::with_capacity(SNAPSHOT_BUFFER_BYTES, source);
                Source::Snapshot(Box::new(levee_rdb::Reader::new(source, limits)?))
            }
            _ => Source::Log(source),
        };
        Ok(Self { source, log: Log::new() })
    }

    /// `None` unless the file begins with a snapshot.
    pub fn snapshot_version(&self) -> Option<Version> {
        match &self.source {
            Source::Snapshot(snapshot) => Some(snapshot.version()),
            Source::Log(_) => None,
        }
    }

    /// Whether a snapshot has ended with no checksum to verify it by.
    pub fn snapshot_lacked_checksum(&self) -> bool {
        matches!(&self.source, Source::Snapshot(read) if read.has_ended() && !read.had_checksum())
    }

    /// How much of the file has been read: to the end of the last record, block or transaction.
    pub fn offset(&self) -> u64 {
        match &self.source {
            Source::Snapshot(snapshot) => snapshot.offset().max(self.log.verified_bytes()),
            Source::Log(_) => self.log.verified_bytes(),
        }
    }

    pub fn counts(&self) -> Counts {
        self.log.counts
    }

    /// After an error, the rest means nothing.
    #[inline]
    pub fn next_entry(&mut self) -> Result<Entry<'_>, Error> {
        match &mut self.source {
            Source::Log(source) => self.log.next_entry(source),
            Source::Snapshot(snapshot) => {
                if !snapshot.has_ended() {
                    return Ok(snapshot.next_record()?.map_or(Entry::SnapshotEnd, Entry::Record));
                }
                self.log.begin_at(snapshot.offset());
                self.log.next_entry(snapshot.source_mut())
            }
        }
    }
}

/// A loader hands it from one thread to another.
const _: () = {
    const fn is_send<T: Send>() {}
    is_send::<Reader<std::fs::File>>();
};
