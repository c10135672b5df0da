//! Replication, in Redis's protocol. The [`Host`] has the sockets and the files.
//!
//! A primary's changes are one *stream* of commands, in which a place is an offset in bytes. A replica
//! takes a snapshot, and then the stream from its instant. It passes the same bytes on to replicas of
//! its own.
//!
//! Invariant: two servers with the same id and offset hold the same data. A server takes a new id
//! whenever its data could otherwise go a different way from that of another with the old one.

mod acks;
mod backlog;
mod confirming;
mod following;
mod inflow;
mod membership;
mod preview;
mod replica;
mod stream;
mod transfer;
mod upstream;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use crossbeam_utils::CachePadded;
use levee_config::Address;
use parking_lot::{Condvar, Mutex, MutexGuard};

pub(crate) use self::acks::{AckCounts, AckWait, Durability};
pub(crate) use self::confirming::{Awaited, Confirmations, Mark};
pub use self::following::{Following, LinkError, Plan};
pub use self::inflow::Inflow;
pub(crate) use self::inflow::Meaning;
pub use self::membership::{LEASE_MS, Member, Membership, Observation, Order, Peer, Role, View};
pub use self::preview::Preview;
pub(crate) use self::replica::{Introduction, Replica, Stage, Wish};
pub(crate) use self::stream::{GET_ACK, Position, Stream};
pub use self::transfer::Transfer;
pub(crate) use self::upstream::{LinkStage, Upstream};
use crate::cache::Latch;
use crate::host::Host;

pub(crate) struct Replication {
    stream: Mutex<Stream>,
    /// Signalled when a replica's outbox has room, or the replica has gone.
    drained: Condvar,
    /// What this server last learned of its group.
    pub(crate) view: Mutex<View>,
    /// An operator's, until the group takes it.
    pub(crate) order: Mutex<Option<Order>>,
    /// Whether a replica has had writes, or removed purged keys, that are not in the stream.
    pub(crate) has_own_writes: Latch,
    pub(crate) has_swept_purged: Latch,
    /// How many replicas count for `min-replicas-to-write`. Every batch reads it.
    pub(crate) good_replicas: CachePadded<AtomicUsize>,
}

impl Replication {
    pub(crate) fn new(host: Arc<dyn Host>) -> Self {
        let (drained, view, order, good_replicas) = Default::default();
        let (stream, has_own_writes, has_swept_purged) =
            (Mutex::new(Stream::new(host)), Latch::default(), Latch::default());
        Self { stream, drained, view, order, has_own_writes, has_swept_purged, good_replicas }
    }

    /// No shard may be locked after this.
    pub(crate) fn lock(&self) -> MutexGuard<'_, Stream> {
        self.stream.lock()
    }

    pub(crate) fn note_drained(&self) {
        self.drained.notify_all();
    }
}

/// A `FAILOVER`, during which writes wait.
pub(crate) struct Failover {
    /// Without one, it is to the first replica that has everything.
    pub(crate) target: Option<Address>,
    pub(crate) deadline_ms: Option<i64>,
    /// Whether it goes ahead at the deadline, though the target is behind.
    pub(crate) is_forced: bool,
}

pub(crate) fn random_id() -> String {
    (0..40).map(|_| fastrand::digit(16)).collect()
}
