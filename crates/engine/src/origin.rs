//! What the engine and a service that loads from origins know of each other.
//!
//! The engine hands [`Order`]s to a namespace's [`Source`], which must never block. The service
//! answers through a [`Handle`](crate::Handle), whose errands are run by the event loops.

use bytes::Bytes;

pub use crate::cache::{Failure, Order};
pub use crate::worker::Desk;

/// One namespace's origin. An *id* is a key without the namespace's prefix.
pub trait Source: Send + Sync {
    /// Whether what is loaded may be kept: no change that it follows can be being missed.
    fn is_trusted(&self) -> bool;

    /// Whether it knows, without asking, that there is no such row.
    fn rules_out(&self, id: &[u8]) -> bool;

    /// Says whether it has taken the order on. If not, the order has failed already.
    fn load(&self, order: Order) -> bool;

    /// Loads these ids in the background, or if there are none then those that it thinks best.
    fn warm(&self, db: usize, ids: Vec<Bytes>) -> Result<(), &'static str>;

    /// For a read that has been sampled, and stands for `weight` others.
    fn note_read(&self, db: usize, id: &[u8], weight: u32);

    fn note_purge(&self);

    /// For `CACHE.STATS`.
    fn figures(&self) -> Vec<(&'static str, u64)>;
}
