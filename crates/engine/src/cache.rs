//! What keeps the database behind the cache alive: namespaces, leases, tags and hot keys.
//!
//! These modules hold the state and the rules, and take the time as an argument. `keyspace` applies
//! them to keys, and `worker` to the whole server.

mod annotation;
mod awaited;
mod flight;
mod holder;
mod hot;
mod load;
mod loads;
mod namespaces;
mod nils;
mod region;
mod routes;
mod slots;
mod survey;
mod tags;
mod tally;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

pub(crate) use self::annotation::Annotation;
pub use self::annotation::BadAnnotation;
pub(crate) use self::awaited::{Awaited, Carried};
pub(crate) use self::flight::Flight;
pub use self::flight::{Failure, Order};
pub(crate) use self::holder::Holder;
pub(crate) use self::hot::{HotKeys, Sampler};
pub(crate) use self::load::{
    Admission, Cached, Load, Reader, Setting, Style, Surroundings, Token, Verdict,
};
pub(crate) use self::loads::Loads;
pub(crate) use self::namespaces::{Namespace, Namespaces};
pub(crate) use self::region::{Extent, Region};
pub(crate) use self::survey::{Findings, Size, Survey};
pub(crate) use self::tags::{Audit, Pass, PurgedTags, Purges, tag_named};
pub(crate) use self::tally::Tally;
use crate::origin::Source;

/// What every thread shares, beyond the namespaces themselves.
pub(crate) struct Cache {
    pub(crate) tags: PurgedTags,
    pub(crate) hot_keys: HotKeys,
    /// The names of the namespaces that the configuration file does not have.
    pub(crate) undeclared: Mutex<BTreeSet<String>>,
    /// Raised when some namespace has room for a load that is waiting its turn.
    pub(crate) has_free_slots: Arc<AtomicBool>,
    /// Whether there have been cache entries, other than by being in a declared namespace.
    pub(crate) is_used: Latch,
    pub(crate) has_tags: Latch,
    /// By the name of their namespace.
    sources: BTreeMap<String, Arc<dyn Source>>,
}

impl Cache {
    pub(crate) fn new(threads: usize, sources: BTreeMap<String, Arc<dyn Source>>) -> Self {
        Self {
            sources,
            tags: PurgedTags::default(),
            hot_keys: HotKeys::new(threads),
            undeclared: Mutex::default(),
            has_free_slots: Arc::default(),
            is_used: Latch::default(),
            has_tags: Latch::default(),
        }
    }
}

/// A flag that any thread may raise, without writing to a shared line once it is up.
#[derive(Default)]
pub(crate) struct Latch(AtomicBool);

impl Latch {
    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn set(&self) {
        if !self.is_set() {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    pub(crate) fn clear(&self) {
        self.0.store(false, Ordering::Relaxed);
    }
}
