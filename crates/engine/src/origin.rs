//! What the engine and a service that loads from origins know of each other.
//!
//! The engine hands [`Order`]s to a namespace's [`Source`], which must never block. The service
//! answers through a [`Handle`], whose errands are run by the event loops.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

pub use crate::cache::{Failure, Order};
use crate::host::Host;
pub use crate::worker::Desk;

/// One namespace's origin. An *id* is a key without the namespace's prefix.
pub trait Source: Send + Sync {
    /// Whether what is loaded may be kept: no change that it follows can be being missed.
    fn is_trusted(&self) -> bool;

    /// Whether it knows, without asking, that there is no such row.
    fn rules_out(&self, id: &[u8]) -> bool;

    fn load(&self, order: Order);

    /// Loads these ids in the background, or if there are none then those that it thinks best.
    fn warm(&self, db: usize, ids: Vec<Bytes>) -> Result<(), &'static str>;

    /// For a read that has been sampled, and stands for `weight` others.
    fn note_read(&self, db: usize, id: &[u8], weight: u32);

    fn note_purge(&self);

    /// For `CACHE.STATS`.
    fn figures(&self) -> Vec<(&'static str, u64)>;
}

pub(crate) struct Errand {
    /// Whether every other loop must wait meanwhile.
    pub(crate) is_exclusive: bool,
    pub(crate) work: Box<dyn FnOnce(&mut Desk) + Send>,
}

/// Has the event loops do short pieces of work, for a service on other threads. A loop runs its
/// errands in order, and none while the data is loading or a script is running.
#[derive(Clone)]
pub struct Handle {
    queues: Arc<[Mutex<VecDeque<Errand>>]>,
    host: Arc<dyn Host>,
}

impl Handle {
    pub(crate) fn new(threads: usize, host: Arc<dyn Host>) -> Self {
        Self { queues: (0..threads).map(|_| Mutex::default()).collect(), host }
    }

    /// Any `thread` will do, since it is taken modulo their number.
    pub fn send(&self, thread: usize, work: impl FnOnce(&mut Desk) + Send + 'static) {
        self.push(thread % self.queues.len(), Errand { is_exclusive: false, work: Box::new(work) });
    }

    /// Drops all that some namespaces hold, and then calls `done`.
    pub fn purge(&self, namespaces: Vec<String>, done: impl FnOnce() + Send + 'static) {
        let work = Box::new(move |desk: &mut Desk| {
            desk.purge(&namespaces);
            done();
        });
        self.push(0, Errand { is_exclusive: true, work });
    }

    fn push(&self, thread: usize, errand: Errand) {
        let mut queue = self.queues[thread].lock();
        queue.push_back(errand);
        if queue.len() == 1 {
            drop(queue);
            self.host.announce_errands(thread);
        }
    }

    pub(crate) fn take(&self, thread: usize) -> VecDeque<Errand> {
        std::mem::take(&mut self.queues[thread].lock())
    }

    /// For those that could not be run yet. The next tick tries them again.
    pub(crate) fn put_back(&self, thread: usize, mut errands: VecDeque<Errand>) {
        let mut queue = self.queues[thread].lock();
        errands.append(&mut queue);
        *queue = errands;
    }
}
