//! A B+tree whose pages are copied on write, and which knows how much memory it holds.
//!
//! Invariant: no page is empty, and a branch lists each child under the first key beneath it.
//!
//! Streams add at the end and remove at the start. So pages are rings, searches try their ends
//! first, and the last page is left full when it splits.

use std::borrow::Borrow;
use std::collections::{VecDeque, vec_deque};
use std::fmt::Debug;

use triomphe::Arc;

use super::ARC_COUNT_BYTES;
use crate::heap::allocation_bytes;

/// The most items or children in a page. Tests make do with few, to grow tall trees.
const PAGE_LEN: usize = if cfg!(test) { 8 } else { 64 };

pub(super) trait Item: Clone + Debug {
    type Key: Ord + Clone + Debug;

    fn key(&self) -> &Self::Key;

    /// The memory that it holds, beyond its own size. A clone must hold the same.
    fn heap_bytes(&self) -> usize {
        0
    }

    /// Frees at least `bytes` of that, or else as much as can go before the item itself does.
    fn discard(&mut self, _bytes: usize) {}
}

#[derive(Debug, Clone)]
pub(super) struct Tree<T: Item> {
    root: Option<Arc<Page<T>>>,
    len: usize,
    heap_bytes: usize,
}

#[derive(Debug, Clone)]
enum Page<T: Item> {
    Leaf(Row<T>),
    Branch(Row<Child<T>>),
}

#[derive(Debug, Clone)]
struct Child<T: Item> {
    first_key: T::Key,
    page: Arc<Page<T>>,
}

/// The contents of a page, in order of key.
#[derive(Debug)]
struct Row<T>(VecDeque<T>);

impl<T: Item> Default for Tree<T> {
    fn default() -> Self {
        Self { root: None, len: 0, heap_bytes: 0 }
    }
}

/// Reading.
impl<T: Item> Tree<T> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// That of its pages and of its items.
    pub(super) fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    #[inline]
    pub(super) fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&T>
    where
        T::Key: Borrow<Q>,
    {
        self.last_where(|it| it.borrow() <= key).filter(|item| item.key().borrow() == key)
    }

    pub(super) fn first(&self) -> Option<&T> {
        self.iter().next()
    }

    pub(super) fn last(&self) -> Option<&T> {
        self.last_where(|_| true)
    }

    /// The last of the items that are early, which must all come before those that are not.
    #[inline]
    pub(super) fn last_where(&self, is_early: impl Fn(&T::Key) -> bool) -> Option<&T> {
        let mut page = self.root.as_deref()?;
        loop {
            match page {
                Page::Leaf(items) => return items.0.get(items.count(&is_early).checked_sub(1)?),
                Page::Branch(children) => page = &children.0[children.route(&is_early)].page,
            }
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.skipping(|_| false)
    }

    /// The items that follow those that are early.
    #[inline]
    pub(super) fn skipping<F>(&self, is_early: F) -> impl Iterator<Item = &T> + use<'_, T, F>
    where
        F: Fn(&T::Key) -> bool,
    {
        let root = self.root.as_deref();
        let mut leaf = root.and_then(|root| root.leaf_after(&is_early)).unwrap_or_default();
        let mut previous: Option<&T> = None;
        std::iter::from_fn(move || {
            if leaf.len() == 0 {
                let passed = previous?.key();
                leaf = root?.leaf_after(&|key| key <= passed)?;
            }
            previous = leaf.next();
            previous
        })
    }
}

/// Writing.
impl<T: Item> Tree<T> {
    /// Lets `edit` change an item in any way but its key.
    #[inline]
    pub(super) fn edit<Q: Ord + ?Sized, R>(
        &mut self,
        key: &Q,
        edit: impl FnOnce(&mut T) -> R,
    ) -> Option<R>
    where
        T::Key: Borrow<Q>,
    {
        let mut page = self.root.as_mut()?;
        let item = loop {
            match Arc::make_mut(page) {
                Page::Leaf(items) => break items.position(key).map(|at| &mut items.0[at])?,
                Page::Branch(children) => {
                    let at = children.route(|it| it.borrow() <= key);
                    page = &mut children.0[at].page;
                }
            }
        };
        self.heap_bytes -= item.heap_bytes();
        let result = edit(item);
        self.heap_bytes += item.heap_bytes();
        Some(result)
    }

    /// Adds an item, whose key must be new.
    pub(super) fn insert(&mut self, item: T) {
        let meter = &mut self.heap_bytes;
        *meter += item.heap_bytes();
        self.len += 1;
        let Some(root) = &mut self.root else {
            self.root = Some(Page::Leaf(Row::new([item].into(), meter)).allocate(meter));
            return;
        };
        if let Some(split) = Arc::make_mut(root).insert(item, true, meter) {
            let children = [root.clone(), split.allocate(meter)].map(Child::new);
            *root = Page::Branch(Row::new(children.into(), meter)).allocate(meter);
        }
    }

    pub(super) fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<T>
    where
        T::Key: Borrow<Q>,
    {
        let item = Arc::make_mut(self.root.as_mut()?).remove(key, &mut self.heap_bytes)?;
        self.heap_bytes -= item.heap_bytes();
        self.len -= 1;
        self.lower_root();
        Some(item)
    }

    /// Frees at least `bytes`, or everything. Its length is afterwards only zero or not.
    pub(super) fn discard(&mut self, bytes: usize) {
        let Some(root) = &mut self.root else { return };
        let target_bytes = self.heap_bytes.saturating_sub(bytes);
        Arc::make_mut(root).discard(target_bytes, &mut self.heap_bytes);
        self.lower_root();
    }

    /// Does away with a root that is empty or has only one child.
    fn lower_root(&mut self) {
        while let Some(root) = self.root.as_deref() {
            let heir = match root {
                Page::Branch(children) if root.len() == 1 => Some(children.0[0].page.clone()),
                _ if root.len() == 0 => None,
                _ => return,
            };
            self.heap_bytes -= root.own_bytes();
            self.root = heir;
        }
        self.len = 0;
    }
}

/// Whatever allocates or frees keeps `meter`, the tree's count of bytes, up to date.
impl<T: Item> Page<T> {
    fn header_bytes() -> usize {
        allocation_bytes(ARC_COUNT_BYTES + size_of::<Self>())
    }

    fn allocate(self, meter: &mut usize) -> Arc<Self> {
        *meter += Self::header_bytes();
        Arc::new(self)
    }

    fn own_bytes(&self) -> usize {
        Self::header_bytes()
            + match self {
                Self::Leaf(items) => items.heap_bytes(),
                Self::Branch(children) => children.heap_bytes(),
            }
    }

    fn len(&self) -> usize {
        match self {
            Self::Leaf(items) => items.0.len(),
            Self::Branch(children) => children.0.len(),
        }
    }

    fn first_key(&self) -> &T::Key {
        match self {
            Self::Leaf(items) => items.0[0].key(),
            Self::Branch(children) => children.0[0].key(),
        }
    }

    /// The first item that is not early, and the rest of its leaf.
    fn leaf_after(&self, is_early: &impl Fn(&T::Key) -> bool) -> Option<vec_deque::Iter<'_, T>> {
        match self {
            Self::Leaf(items) => {
                Some(items.0.range(items.count(is_early)..)).filter(|rest| rest.len() > 0)
            }
            Self::Branch(children) => {
                let mut rest = children.0.range(children.route(is_early)..);
                rest.find_map(|child| child.page.leaf_after(is_early))
            }
        }
    }

    /// Returns the page that it has split off, if it was full.
    fn insert(&mut self, item: T, is_last: bool, meter: &mut usize) -> Option<Self> {
        match self {
            Self::Leaf(items) => {
                let at = items.count(|key| key < item.key());
                items.insert(at, item, is_last, meter).map(Self::Leaf)
            }
            Self::Branch(children) => {
                let at = children.route(|key| key < item.key());
                let is_last_child = is_last && at + 1 == children.0.len();
                let child = &mut children.0[at];
                if *item.key() < child.first_key {
                    child.first_key = item.key().clone();
                }
                let split = Arc::make_mut(&mut child.page).insert(item, is_last_child, meter)?;
                let split = Child::new(split.allocate(meter));
                children.insert(at + 1, split, is_last, meter).map(Self::Branch)
            }
        }
    }

    /// It may leave this page empty.
    fn remove<Q: Ord + ?Sized>(&mut self, key: &Q, meter: &mut usize) -> Option<T>
    where
        T::Key: Borrow<Q>,
    {
        let children = match self {
            Self::Leaf(items) => return items.0.remove(items.position(key)?),
            Self::Branch(children) => children,
        };
        let at = children.route(|it| it.borrow() <= key);
        let child = &mut children.0[at];
        let item = Arc::make_mut(&mut child.page).remove(key, meter)?;
        let len = child.page.len();
        if len == 0 {
            *meter -= child.page.own_bytes();
            children.0.remove(at);
            return Some(item);
        }
        if child.first_key.borrow() == key {
            child.first_key = child.page.first_key().clone();
        }
        if len <= PAGE_LEN / 4 && !children.merge(at, meter) && at > 0 {
            children.merge(at - 1, meter);
        }
        Some(item)
    }

    /// Frees from the end until `meter` is down to `target_bytes`, or this page is empty.
    fn discard(&mut self, target_bytes: usize, meter: &mut usize) {
        while *meter > target_bytes && self.len() > 0 {
            let last = self.len() - 1;
            match self {
                Self::Leaf(Row(items)) => {
                    let (item, wanted_bytes) = (&mut items[last], *meter - target_bytes);
                    *meter -= item.heap_bytes();
                    let before_bytes = item.heap_bytes();
                    item.discard(wanted_bytes);
                    if before_bytes - item.heap_bytes() < wanted_bytes {
                        items.pop_back();
                    } else {
                        *meter += item.heap_bytes();
                    }
                }
                Self::Branch(Row(children)) => {
                    let page = Arc::make_mut(&mut children[last].page);
                    page.discard(target_bytes, meter);
                    if page.len() == 0 {
                        *meter -= page.own_bytes();
                        children.pop_back();
                    }
                }
            }
        }
    }
}

impl<T: Item> Child<T> {
    fn new(page: Arc<Page<T>>) -> Self {
        Self { first_key: page.first_key().clone(), page }
    }
}

impl<T: Item> Item for Child<T> {
    type Key = T::Key;

    fn key(&self) -> &T::Key {
        &self.first_key
    }
}

/// A copy keeps the spare room, which has been counted.
impl<T: Clone> Clone for Row<T> {
    fn clone(&self) -> Self {
        let mut copy = VecDeque::with_capacity(self.0.capacity());
        copy.extend(self.0.iter().cloned());
        Self(copy)
    }
}

impl<T: Item> Row<T> {
    fn new(items: VecDeque<T>, meter: &mut usize) -> Self {
        let row = Self(items);
        *meter += row.heap_bytes();
        row
    }

    fn heap_bytes(&self) -> usize {
        allocation_bytes(self.0.capacity() * size_of::<T>())
    }

    /// How many are early.
    #[inline]
    fn count(&self, is_early: impl Fn(&T::Key) -> bool) -> usize {
        let is_early_at = |at: usize| is_early(self.0[at].key());
        match self.0.len() {
            len if is_early_at(len - 1) => len,
            1 => 0,
            _ if !is_early_at(1) => is_early_at(0).into(),
            _ => self.0.partition_point(|item| is_early(item.key())),
        }
    }

    /// The last that is early, or else the first.
    #[inline]
    fn route(&self, is_early: impl Fn(&T::Key) -> bool) -> usize {
        self.count(is_early).saturating_sub(1)
    }

    #[inline]
    fn position<Q: Ord + ?Sized>(&self, key: &Q) -> Option<usize>
    where
        T::Key: Borrow<Q>,
    {
        let at = self.route(|it| it.borrow() <= key);
        (self.0[at].key().borrow() == key).then_some(at)
    }

    #[inline]
    fn reserve(&mut self, more: usize, meter: &mut usize) {
        let len = self.0.len();
        if len + more > self.0.capacity() {
            *meter -= self.heap_bytes();
            self.0.reserve_exact((len + more).next_power_of_two() - len);
            *meter += self.heap_bytes();
        }
    }

    /// Returns the row that it has split off, if it was full.
    fn insert(&mut self, at: usize, item: T, is_last: bool, meter: &mut usize) -> Option<Self> {
        if self.0.len() < PAGE_LEN {
            self.reserve(1, meter);
            self.0.insert(at, item);
            return None;
        }
        let kept = if is_last && at == PAGE_LEN { PAGE_LEN } else { PAGE_LEN / 2 };
        let mut split = VecDeque::with_capacity(PAGE_LEN);
        split.extend(self.0.drain(kept..));
        match at.checked_sub(kept) {
            Some(at) => split.insert(at, item),
            None => self.0.insert(at, item),
        }
        Some(Self::new(split, meter))
    }

    fn append(&mut self, mut other: Self, meter: &mut usize) {
        self.reserve(other.0.len(), meter);
        self.0.append(&mut other.0);
    }
}

impl<T: Item> Row<Child<T>> {
    /// Joins a child with the next, and says whether it has. It leaves room, or the next insert
    /// would split them again.
    fn merge(&mut self, at: usize, meter: &mut usize) -> bool {
        let fits = |next: &Child<T>| self.0[at].page.len() + next.page.len() <= PAGE_LEN * 3 / 4;
        if !self.0.get(at + 1).is_some_and(fits) {
            return false;
        }
        let next = self.0.remove(at + 1).expect("it was just seen").page;
        *meter -= next.own_bytes();
        match (Arc::make_mut(&mut self.0[at].page), Arc::unwrap_or_clone(next)) {
            (Page::Leaf(items), Page::Leaf(more)) => items.append(more, meter),
            (Page::Branch(children), Page::Branch(more)) => children.append(more, meter),
            _ => unreachable!("every leaf is at the same depth"),
        }
        true
    }
}

#[cfg(test)]
impl<T: Item> Tree<T> {
    /// Checks the invariant, and the count of bytes against a fresh one.
    pub(super) fn check(&self) {
        fn recount<T: Item>(page: &Page<T>) -> usize {
            assert!((1..=PAGE_LEN).contains(&page.len()));
            let beneath: usize = match page {
                Page::Leaf(items) => items.0.iter().map(T::heap_bytes).sum(),
                Page::Branch(Row(children)) => {
                    assert!(children.iter().all(|it| it.first_key == *it.page.first_key()));
                    children.iter().map(|child| recount(&child.page)).sum()
                }
            };
            page.own_bytes() + beneath
        }
        assert_eq!(self.heap_bytes, self.root.as_deref().map_or(0, recount));
        assert_eq!(self.len, self.iter().count());
        assert!(self.iter().is_sorted_by(|a, b| a.key() < b.key()));
    }
}
