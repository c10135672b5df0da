//! The thread that gives one replica a snapshot, and the changes that are made meanwhile.
//!
//! Both go through files. So however slow the replica is, it holds up no writer and takes no memory.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::thread;
use std::time::{Duration, Instant};

use levee_engine::Snapshot;
use levee_engine::replication::Transfer;

use super::spool;

const PIECE_BYTES: usize = 128 * 1024;

/// Changes are put aside at least this often.
const PATIENCE: Duration = Duration::from_millis(2);

pub(crate) fn send_snapshot(snapshot: Snapshot, transfer: Transfer) {
    let run = move || {
        let (started, replica) = (Instant::now(), &transfer.replica);
        match Sender::new(&transfer).and_then(|sender| sender.run(snapshot)) {
            Ok(bytes) => {
                let elapsed = started.elapsed();
                tracing::info!(
                    "Sent the replica at {replica} a snapshot: {bytes} bytes, in {elapsed:.2?}"
                );
            }
            Err(error) => {
                tracing::warn!("Could not send the replica at {replica} a snapshot: {error}")
            }
        }
    };
    if let Err(error) = thread::Builder::new().name("levee-sync".into()).spawn(run) {
        tracing::error!("Could not send a replica a snapshot: {error}");
    }
}

/// A file that is added to at one end and sent from the other.
struct Queue {
    file: File,
    len_bytes: u64,
    sent_bytes: u64,
}

impl Queue {
    fn new() -> io::Result<Self> {
        Ok(Self { file: spool::new()?, len_bytes: 0, sent_bytes: 0 })
    }

    fn is_sent(&self) -> bool {
        self.sent_bytes == self.len_bytes
    }

    fn add(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, self.len_bytes)?;
        self.len_bytes += bytes.len() as u64;
        Ok(())
    }

    /// Sends a piece, or waits a moment for room.
    fn send_some(&mut self, transfer: &Transfer, piece: &mut Vec<u8>) -> io::Result<()> {
        if transfer.has_room(PATIENCE) {
            piece.resize(PIECE_BYTES.min((self.len_bytes - self.sent_bytes) as usize), 0);
            self.file.read_exact_at(piece, self.sent_bytes)?;
            self.sent_bytes += piece.len() as u64;
            transfer.send(piece);
        }
        Ok(())
    }
}

struct Sender<'a> {
    transfer: &'a Transfer,
    snapshot: Queue,
    changes: Queue,
    piece: Vec<u8>,
}

impl<'a> Sender<'a> {
    fn new(transfer: &'a Transfer) -> io::Result<Self> {
        Ok(Self { transfer, snapshot: Queue::new()?, changes: Queue::new()?, piece: Vec::new() })
    }

    /// Returns the size of the snapshot.
    fn run(mut self, snapshot: Snapshot) -> io::Result<u64> {
        snapshot.write_to(&mut self)?;
        snapshot.finish(Ok(()));
        self.transfer.begin_sending(self.snapshot.len_bytes)?;
        while !self.snapshot.is_sent() {
            self.put_changes_aside()?;
            self.snapshot.send_some(self.transfer, &mut self.piece)?;
        }
        self.snapshot.file.set_len(0)?;

        self.transfer.begin_catching_up()?;
        while !(self.changes.is_sent() && self.transfer.hand_over()?) {
            self.put_changes_aside()?;
            if self.changes.is_sent() {
                thread::sleep(PATIENCE);
            }
            // A replica that has room is sent more than the changes that came meanwhile.
            let started = Instant::now();
            while !self.changes.is_sent() && started.elapsed() < PATIENCE {
                self.changes.send_some(self.transfer, &mut self.piece)?;
            }
        }
        Ok(self.snapshot.len_bytes)
    }

    /// Takes them out of the backlog.
    fn put_changes_aside(&mut self) -> io::Result<()> {
        loop {
            let has_more = self.transfer.take_changes(&mut self.piece)?;
            self.changes.add(&self.piece)?;
            if self.changes.len_bytes > self.transfer.max_aside_bytes {
                return Err(io::Error::other("it is not catching up with the writes"));
            } else if !has_more {
                return Ok(());
            }
        }
    }
}

/// For the snapshot.
impl Write for Sender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.put_changes_aside()?;
        self.snapshot.add(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
