//! Client-side caching: telling clients when keys that they may hold have changed.
//!
//! Invariant: an invalidation never overtakes the reply that it concerns. A read is recorded under
//! its key's lock, and the reader's own thread writes the reply before it looks at its inbox. When
//! another connection gets the invalidations, they are held until the reply has been sent.

mod broadcast;
mod readers;

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

pub(crate) use self::broadcast::{Broadcasts, Changes};
pub(crate) use self::readers::{Readers, ReadersTotal};
use crate::clients::Profile;
use crate::host::Host;
use crate::inbox::Notice;

/// Which keys a client hears about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Those that it reads.
    Reads,
    /// Those that it reads after `CLIENT CACHING YES`.
    OptIn,
    /// Those that it reads, except after `CLIENT CACHING NO`.
    OptOut,
    /// Those that begin with one of its prefixes.
    Broadcast,
}

/// What a tracking client's own thread knows.
pub(crate) struct Tracking {
    pub(crate) mode: Mode,
    pub(crate) prefixes: Prefixes,
    /// Whether `CLIENT CACHING` has made an exception of the next command or transaction.
    pub(crate) is_excepted: bool,
    pub(crate) is_redirected: bool,
    /// Whether its route is holding invalidations back.
    pub(crate) is_holding: bool,
}

impl Tracking {
    pub(crate) fn new(mode: Mode) -> Self {
        let prefixes = Prefixes::default();
        Self { mode, prefixes, is_excepted: false, is_redirected: false, is_holding: false }
    }

    /// Whether the keys that it reads now are to be remembered.
    pub(crate) fn remembers_reads(&self) -> bool {
        match self.mode {
            Mode::Reads => true,
            Mode::OptIn => self.is_excepted,
            Mode::OptOut => !self.is_excepted,
            Mode::Broadcast => false,
        }
    }
}

/// The prefixes of one client.
#[derive(Default)]
pub(crate) struct Prefixes {
    sorted: BTreeSet<Box<[u8]>>,
    heap_bytes: usize,
}

impl Prefixes {
    /// Roughly what a prefix costs here and in [`Broadcasts`], beyond two copies of it.
    const OVERHEAD_BYTES: usize = 128;

    pub(crate) fn add(&mut self, prefix: &[u8]) {
        if self.sorted.insert(prefix.into()) {
            self.heap_bytes += 2 * prefix.len() + Self::OVERHEAD_BYTES;
        }
    }

    /// One that `prefix` begins with, or that begins with it.
    pub(crate) fn overlapping(&self, prefix: &[u8]) -> Option<&[u8]> {
        // `BCAST` alone adds the empty prefix unchecked, so others may lie between that and this.
        if self.sorted.contains(&[][..]) {
            return Some(b"");
        }
        let mut before = self.sorted.range::<[u8], _>((Bound::Unbounded, Bound::Excluded(prefix)));
        let mut after = self.sorted.range::<[u8], _>((Bound::Included(prefix), Bound::Unbounded));
        let shorter = before.next_back().filter(|other| prefix.starts_with(other));
        shorter.or(after.next().filter(|other| other.starts_with(prefix))).map(AsRef::as_ref)
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.sorted.iter().map(AsRef::as_ref)
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }
}

/// How invalidations reach a tracking client, for any thread to follow.
pub(crate) struct Route {
    pub(crate) is_broadcast: bool,
    /// `NOLOOP`.
    pub(crate) skips_own_changes: bool,
    pub(crate) redirect: Option<Arc<Profile>>,
    pub(crate) is_broken: bool,
    /// What is waiting for the client's replies to be sent, if they have yet to be.
    pub(crate) held: Option<Held>,
}

/// Invalidations that may not be sent yet.
#[derive(Default)]
pub(crate) struct Held {
    notices: Vec<Arc<Notice>>,
    /// Of all that have come, whether or not they are still here.
    bytes: usize,
}

impl Held {
    /// A script can go on making more for ever, and no client's limit sees them here.
    const MAX_BYTES: usize = 8 * 1024 * 1024;

    /// Past the limit, one invalidation of everything stands for them all.
    fn push(&mut self, notice: &Arc<Notice>) {
        if self.bytes > Self::MAX_BYTES {
            return;
        }
        self.bytes += notice.len_bytes();
        if self.bytes > Self::MAX_BYTES {
            self.notices = vec![Arc::new(Notice::Invalidation(None))];
        } else {
            self.notices.push(notice.clone());
        }
    }
}

impl Route {
    /// Which other connection gets a client's invalidations: 0 for none, or -1 if it is not tracking.
    pub(crate) fn redirect_id(route: Option<&Self>) -> i64 {
        route.map_or(-1, |route| route.redirect.as_ref().map_or(0, |other| other.id as i64))
    }
}

impl Profile {
    /// Tells the client, if it is tracking and `applies` to its route.
    pub(crate) fn invalidate(
        &self,
        notice: &Arc<Notice>,
        host: &dyn Host,
        applies: impl FnOnce(&Route) -> bool,
    ) {
        match &mut *self.route.lock() {
            Some(route) if applies(route) => match &mut route.held {
                Some(held) => held.push(notice),
                None => self.send(route, notice, host),
            },
            _ => {}
        }
    }

    /// Holds invalidations back, because a reply that they may concern is about to be written.
    pub(crate) fn hold_invalidations(&self) {
        if let Some(route) = &mut *self.route.lock()
            && route.redirect.is_some()
        {
            route.held.get_or_insert_default();
        }
    }

    pub(crate) fn release_invalidations(&self, host: &dyn Host) {
        if let Some(route) = &mut *self.route.lock()
            && let Some(held) = route.held.take()
        {
            held.notices.iter().for_each(|notice| self.send(route, notice, host));
        }
    }

    fn send(&self, route: &mut Route, notice: &Arc<Notice>, host: &dyn Host) {
        match &route.redirect {
            None => _ = self.deliver(notice, host),
            Some(other) if other.deliver(notice, host) => {}
            Some(other) => {
                self.deliver(&Arc::new(Notice::RedirectBroken(other.id)), host);
                route.is_broken = true;
            }
        }
    }
}
