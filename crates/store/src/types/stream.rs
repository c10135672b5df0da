//! Streams: a log of entries in order of id, and the groups of consumers that read it.
//!
//! A stream is never packed, and it outlives its last entry, since it still knows its last id and
//! its groups. Everything in it that can grow is a [`Tree`].

mod group;
mod id;
mod log;
mod node;
mod progress;
#[cfg(test)]
mod tests;
mod tree;

pub use self::group::{Consumer, ConsumerNumber, Group, Pending};
pub use self::id::Id;
pub use self::log::{Log, NodeLimits, Threshold, Trim};
pub use self::node::{Entry, Fields};
pub use self::progress::Progress;
use self::tree::Tree;
use super::{Body, Collection, Type, View};
use crate::heap::allocation_bytes;

/// What an `Arc` allocates for its count.
const ARC_COUNT_BYTES: usize = size_of::<usize>();

#[derive(Debug, Clone, Default)]
pub struct Stream {
    pub log: Log,
    groups: Tree<Group>,
}

impl Stream {
    /// In order of name.
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.iter()
    }

    pub fn group_count(&self) -> usize {
        self.groups.len()
    }

    #[inline]
    pub fn group(&self, name: &[u8]) -> Option<&Group> {
        self.groups.get(name)
    }

    /// Lets `edit` change a group, if there is such a group.
    #[inline]
    pub fn edit_group<R>(
        &mut self,
        name: &[u8],
        edit: impl FnOnce(&mut Group, &Log) -> R,
    ) -> Option<R> {
        self.groups.edit(name, |group| edit(group, &self.log))
    }

    /// Says whether the name was free.
    pub fn create_group(&mut self, name: &[u8], progress: Progress) -> bool {
        let is_free = self.group(name).is_none();
        if is_free {
            self.groups.insert(Group::new(name, progress));
        }
        is_free
    }

    /// Takes a group out, as a stream that has nothing else, so that it can be freed in steps.
    pub fn remove_group(&mut self, name: &[u8]) -> Option<Self> {
        let mut removed = Self::default();
        removed.groups.insert(self.groups.remove(name)?);
        Some(removed)
    }
}

impl Collection for Stream {
    fn type_tag() -> Type {
        Type::Stream
    }

    fn from_packed(_: &[u8]) -> Self {
        Self::default()
    }

    fn heap_bytes(&self) -> usize {
        allocation_bytes(size_of::<Self>()) + self.log.heap_bytes() + self.groups.heap_bytes()
    }

    fn is_spent(&self) -> bool {
        false
    }

    fn discard(&mut self, bytes: usize) {
        if self.groups.len() > 0 { self.groups.discard(bytes) } else { self.log.discard(bytes) }
    }

    fn encoding(&self) -> &'static str {
        "stream"
    }
}

impl<'a> View<'a, Stream> {
    /// `None` for a missing key.
    #[inline]
    pub fn stream(self) -> Option<&'a Stream> {
        if let Self::Large(stream) = self { Some(stream) } else { None }
    }
}

impl Body<Stream> {
    /// `None` for a missing key, which [`large`](Self::large) would create.
    #[inline]
    pub fn existing(&mut self) -> Option<&mut Stream> {
        if let Self::Large(stream) = self { Some(stream) } else { None }
    }
}
