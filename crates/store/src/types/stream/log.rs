//! A stream's entries, in nodes that fill up and are trimmed as Redis's are.
//!
//! Invariant: the newest node is `tail`, which is kept out of the tree so that adding an entry
//! searches nothing. Every node has an entry, except that trimming may leave none in the oldest.

use super::Id;
use super::node::{Entry, Fields, MAX_NODE_BYTES, Node};
use super::tree::{Item, Tree};

/// When a node is full. Zero is no limit.
#[derive(Debug, Clone, Copy)]
pub struct NodeLimits {
    pub max_entries: usize,
    pub max_bytes: usize,
}

/// Which of the oldest entries to remove.
#[derive(Debug, Clone, Copy)]
pub struct Trim {
    pub threshold: Threshold,
    /// If given, only whole nodes go, and no more than this many entries.
    pub whole_nodes_up_to: Option<usize>,
}

#[derive(Debug, Clone, Copy)]
pub enum Threshold {
    MaxLen(usize),
    MinId(Id),
}

#[derive(Debug, Clone, Default)]
pub struct Log {
    older: Tree<Node>,
    tail: Option<Node>,
    len: usize,
    /// The next entry's id must be greater. No entry's is.
    pub last_id: Id,
    /// The greatest id to have been deleted, other than by trimming.
    pub max_deleted_id: Id,
    /// How many entries it has ever had. Clients can set it, so it wraps.
    pub entries_added: i64,
}

/// Reading.
impl Log {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn node_count(&self) -> usize {
        self.older.len() + usize::from(self.tail.is_some())
    }

    /// The entries of each node that has any.
    pub fn nodes(&self) -> impl Iterator<Item = impl Iterator<Item = Entry<'_>>> {
        let nodes = self.older.iter().chain(&self.tail).filter(|node| node.live() > 0);
        nodes.map(|node| node.range(Id::ZERO, Id::MAX))
    }

    pub fn heap_bytes(&self) -> usize {
        self.older.heap_bytes() + self.tail.as_ref().map_or(0, Node::heap_bytes)
    }

    pub fn first(&self) -> Option<Entry<'_>> {
        self.range(Id::ZERO, Id::MAX).next()
    }

    pub fn last(&self) -> Option<Entry<'_>> {
        self.tail.as_ref()?.range(Id::ZERO, Id::MAX).next_back()
    }

    /// Zero if it is empty.
    pub fn first_id(&self) -> Id {
        self.first().map_or(Id::ZERO, |entry| entry.id)
    }

    #[inline]
    pub fn get(&self, id: Id) -> Option<Entry<'_>> {
        self.node_for(id)?.get(id)
    }

    /// The entries from `first` to `last`, oldest first.
    #[inline]
    pub fn range(&self, first: Id, last: Id) -> impl Iterator<Item = Entry<'_>> {
        let start = self.node_for(first).map_or(Id::ZERO, |node| *node.key());
        let is_in_tail = self.tail.as_ref().is_none_or(|tail| *tail.key() == start);
        let older = (!is_in_tail).then(|| self.older.skipping(move |base| *base < start));
        let nodes = older.into_iter().flatten().chain(&self.tail);
        nodes
            .take_while(move |node| *node.key() <= last)
            .flat_map(move |node| node.range(first, last))
    }

    /// The same entries, newest first.
    #[inline]
    pub fn range_rev(&self, first: Id, last: Id) -> impl Iterator<Item = Entry<'_>> {
        let mut bound = Some(last);
        let nodes = std::iter::from_fn(move || {
            let node = self.node_for(bound.filter(|&bound| bound >= first)?)?;
            bound = node.key().previous();
            Some(node)
        });
        nodes.flat_map(move |node| node.range(first, last).rev())
    }

    /// The entries with greater ids than `id`.
    #[inline]
    pub fn after(&self, id: Id) -> impl Iterator<Item = Entry<'_>> {
        let first = id.next().filter(|&first| first <= self.last_id);
        first.map(|first| self.range(first, Id::MAX)).into_iter().flatten()
    }

    /// The last node that starts no later than `id`.
    #[inline]
    fn node_for(&self, id: Id) -> Option<&Node> {
        let tail = self.tail.as_ref().filter(|tail| *tail.key() <= id);
        tail.or_else(|| self.older.last_where(|base| *base <= id))
    }
}

/// Writing.
impl Log {
    /// Adds an entry, whose id must be greater than [`last_id`](Self::last_id).
    #[inline]
    pub fn push<'f>(&mut self, id: Id, fields: impl Fields<'f>, limits: NodeLimits) {
        debug_assert!(id > self.last_id);
        if self.tail.as_ref().is_some_and(|tail| tail.last_id() >= id) {
            self.reuse_ids_from(id);
        }
        let max_bytes = match limits.max_bytes {
            0 => MAX_NODE_BYTES,
            max_bytes => max_bytes.min(MAX_NODE_BYTES),
        };
        let is_pushed = self.tail.as_mut().is_some_and(|tail| {
            (limits.max_entries == 0 || tail.slots() < limits.max_entries)
                && tail.push(id, fields.clone(), max_bytes)
        });
        if !is_pushed {
            // The next node is likely to grow as large as the last.
            let mut expected_bytes = 0;
            if let Some(mut full) = self.tail.take() {
                full.shrink_to_fit();
                expected_bytes = full.needed_bytes().min(max_bytes);
                self.older.insert(full);
            }
            self.tail = Some(Node::new(id, fields, expected_bytes));
        }
        (self.len, self.last_id) = (self.len + 1, id);
        self.entries_added = self.entries_added.wrapping_add(1);
    }

    /// For when `last_id` has been set back, to before some entries that were deleted.
    #[cold]
    fn reuse_ids_from(&mut self, id: Id) {
        match &mut self.tail {
            Some(tail) if tail.live() > 0 => tail.forget_from(id),
            _ => self.tail = None,
        }
    }

    /// Says whether there was such an entry.
    pub fn delete(&mut self, id: Id) -> bool {
        let Some(base) = self.node_for(id).map(|node| *node.key()) else { return false };
        let (is_deleted, live) = self.edit_node(base, |node| (node.delete(id), node.live()));
        if is_deleted {
            self.len -= 1;
            self.max_deleted_id = self.max_deleted_id.max(id);
            if live == 0 {
                self.remove_node(base);
            }
        }
        is_deleted
    }

    /// Returns how many entries it has removed.
    #[inline]
    pub fn trim(&mut self, Trim { threshold, whole_nodes_up_to }: Trim) -> usize {
        let old_len = self.len;
        loop {
            let (excess, kept) = match threshold {
                Threshold::MaxLen(max_len) if self.len <= max_len => break,
                Threshold::MaxLen(max_len) => (self.len - max_len, None),
                Threshold::MinId(id) => (self.len, Some(id)),
            };
            let Some(node) = self.older.first().or(self.tail.as_ref()) else { break };
            let (base, live) = (*node.key(), node.live());
            let goes_whole = live <= excess && kept.is_none_or(|kept| node.last_id() < kept);
            match whole_nodes_up_to {
                Some(limit) if !goes_whole || old_len - self.len + live > limit => break,
                None if !goes_whole => {
                    self.len -= self.edit_node(base, |node| node.trim(excess, kept));
                    break;
                }
                _ => {
                    self.remove_node(base);
                    self.len -= live;
                }
            }
        }
        old_len - self.len
    }

    #[inline]
    fn edit_node<R>(&mut self, base: Id, edit: impl FnOnce(&mut Node) -> R) -> R {
        match &mut self.tail {
            Some(tail) if *tail.key() == base => edit(tail),
            _ => self.older.edit(&base, edit).expect("the node was just found"),
        }
    }

    fn remove_node(&mut self, base: Id) {
        if self.older.remove(&base).is_none() {
            let newest = self.older.last().map(|node| *node.key());
            self.tail = newest.and_then(|base| self.older.remove(&base));
        }
    }

    pub(super) fn discard(&mut self, bytes: usize) {
        self.tail = None;
        self.older.discard(bytes);
    }

    #[cfg(test)]
    pub(super) fn check(&self) {
        self.older.check();
        assert!(self.tail.is_some() || self.older.len() == 0);
        let nodes = || self.older.iter().chain(&self.tail);
        assert!(nodes().skip(1).all(|node| node.live() > 0));
        assert_eq!(nodes().map(Node::live).sum::<usize>(), self.len);
    }
}
