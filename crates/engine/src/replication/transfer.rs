//! A full synchronisation, as the thread that carries it out sees it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::stream::wake;
use super::{Replica, Replication, Stage, Wish};

/// More is put in an outbox only while it holds less.
const OUTBOX_BYTES: usize = 256 * 1024;

/// The most that is copied under the lock at once.
const STEP_BYTES: usize = 256 * 1024;

/// Its methods fail once the replica has gone. Unless it is [handed over](Self::hand_over), dropping
/// it closes the replica's connection.
pub struct Transfer {
    pub(crate) replication: Arc<Replication>,
    pub(crate) client_id: u64,
    /// For people to read.
    pub replica: String,
    /// The most that may be put aside for the replica.
    pub max_aside_bytes: u64,
}

impl Transfer {
    fn with_replica<T>(&self, work: impl FnOnce(&mut Replica) -> T) -> io::Result<T> {
        let mut stream = self.replication.lock();
        stream.replica(self.client_id).map(work).ok_or_else(|| io::Error::other("it has gone"))
    }

    /// Replaces `changes` by the next that have been made since the snapshot, and says whether
    /// there may be more.
    pub fn take_changes(&self, changes: &mut Vec<u8>) -> io::Result<bool> {
        changes.clear();
        self.with_replica(|_| ())?;
        let take = |bytes: &[u8]| changes.extend_from_slice(bytes);
        self.replication.lock().take_for(self.client_id, STEP_BYTES, take);
        Ok(changes.len() == STEP_BYTES)
    }

    /// For when the snapshot has been written, and is this long.
    pub fn begin_sending(&self, snapshot_bytes: u64) -> io::Result<()> {
        self.advance(Stage::Sending)?;
        self.send(format!("${snapshot_bytes}\r\n").as_bytes());
        Ok(())
    }

    /// For when it has all been sent.
    pub fn begin_catching_up(&self) -> io::Result<()> {
        self.advance(Stage::CatchingUp)
    }

    fn advance(&self, stage: Stage) -> io::Result<()> {
        let now_ms = self.replication.lock().host.now_ms();
        self.with_replica(|replica| (replica.stage, replica.heard_ms) = (stage, now_ms))
    }

    /// Whether more may be sent, after waiting up to `patience` for that.
    pub fn has_room(&self, patience: Duration) -> bool {
        let mut stream = self.replication.lock();
        let is_full = |stream: &mut super::Stream| {
            stream.replica(self.client_id).is_some_and(|it| it.outbox.len() >= OUTBOX_BYTES)
        };
        !self.replication.drained.wait_while_for(&mut stream, is_full, patience).timed_out()
    }

    pub fn send(&self, bytes: &[u8]) {
        self.replication.lock().send(self.client_id, bytes);
    }

    /// Has the rest sent straight from the backlog, and says whether it has. It does not while the
    /// replica is loading, since it then reads nothing.
    pub fn hand_over(&self) -> io::Result<bool> {
        let host = self.replication.lock().host.clone();
        self.with_replica(|replica| {
            if replica.wish != Wish::Stream || replica.applied.is_some() {
                replica.stage = Stage::Live;
                wake(replica, &*host);
            }
            replica.stage == Stage::Live
        })
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        let host = self.replication.lock().host.clone();
        _ = self.with_replica(|replica| {
            if replica.stage != Stage::Live {
                replica.client.kill(&*host);
            }
        });
    }
}
