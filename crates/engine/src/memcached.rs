//! The memcached port: what its requests mean.
//!
//! Each request runs as a command that stands in for the nearest of Redis's. So users' rules,
//! pauses, eviction, the log and the statistics treat it as they would that one. The three protocols
//! differ only in how they spell the [operations].

mod binary;
mod meta;
mod operations;
mod reading;
mod server;
mod stats;
mod targets;
mod text;

use std::sync::atomic::AtomicI64;

use crossbeam_utils::CachePadded;

pub(crate) use self::stats::Stat;
use self::stats::Stats;
pub(crate) use self::targets::target_for;

/// The version of memcached that levee answers as.
const VERSION: &str = "1.6.18";

/// What every thread shares.
pub(crate) struct Memcached {
    pub(crate) stats: Stats,
    /// When a delayed `flush_all` is due, in Unix milliseconds, or [`NO_FLUSH`].
    pub(crate) flush_at_ms: CachePadded<AtomicI64>,
}

pub(crate) const NO_FLUSH: i64 = i64::MAX;

impl Memcached {
    pub(crate) fn new(threads: usize) -> Self {
        Self { stats: Stats::new(threads), flush_at_ms: AtomicI64::new(NO_FLUSH).into() }
    }
}

/// What the handlers have in common.
mod prelude {
    pub(super) use levee_protocol::Reply;
    pub(super) use levee_protocol::memcached::number;

    pub(super) use super::Stat;
    pub(super) use crate::args::Args;
    pub(super) use crate::error::Result;
    pub(super) use crate::keyspace::{Keyspace, Seen, Str, Ttl};
    pub(super) use crate::worker::Call;

    /// An argument that the parser has checked.
    #[inline]
    pub(super) fn word<'a>(args: &Args<'a>, position: usize) -> &'a [u8] {
        args.request().args.get(position).unwrap_or_default()
    }

    #[inline]
    pub(super) fn write_value(value: Str, out: &mut Reply) {
        match value {
            Str::Inline(bytes) => _ = out.raw(bytes),
            Str::Shared(bytes) => out.shared_raw(bytes.clone()),
        }
    }
}
