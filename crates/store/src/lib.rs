//! The keyspace: shards of tables, each with its own index, entries, expiry and eviction.
//!
//! A [`Store`] is a fixed number of locked [`Shard`]s, and a shard has a [`Table`] for each
//! database and [`Space`] in use. The time of day is always an argument, in Unix milliseconds.

mod arena;
mod entry;
mod eviction;
mod garbage;
mod hash;
mod heap;
mod index;
mod item;
mod ledger;
mod linear;
mod lock;
mod note;
mod object;
mod prefetch;
mod shard;
mod space;
mod store;
mod table;
pub mod types;
mod usage;

pub use arena::release_spare_pages;
pub use entry::{Kind, MAX_INLINE_BYTES, MAX_INLINE_STRING_BYTES};
pub use eviction::{Evictor, Policy, Removal};
pub use hash::{Key, KeyHash};
pub use index::Hint;
pub use item::Item;
pub use ledger::MemoryUse;
pub use note::{MAX_TAGS, Note, OwnedNote, Tag};
pub use object::{Blob, Object};
pub use prefetch::Prefetch;
pub use shard::{Shard, Sighting};
pub use space::{NamespaceId, Route, Shelf, Space, TableId};
pub use store::{MAX_SHARDS, ShardGuard, Store};
pub use table::{
    Batch, Captured, Entry, Expired, Footprint, Found, NewValue, OwnedEntry, Sink, Table, Value,
};
pub use types::{Body, Collection, PackLimits, Step, Type, View};
pub use usage::{Moment, Order, Usage};
