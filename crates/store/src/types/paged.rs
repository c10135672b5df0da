//! The tables that list a collection's chunks, in pages that are copied on write as chunks are.
//!
//! A clone costs a count for each page, and the first change to a page a count for each of its
//! items. So neither takes long at any size, and no growth ever moves the whole table.
//!
//! Invariant: every page is full. The last items, up to a page of them, are a plain vector, which
//! is all that most collections ever have.

use std::ops::{Index, IndexMut};
use std::{array, mem};

use triomphe::Arc;

use crate::heap::allocation_bytes;

/// Tests make do with short pages, to have many.
const PAGE_LEN: usize = if cfg!(test) { 4 } else { 256 };

type Page<T> = [T; PAGE_LEN];

/// A vector.
#[derive(Debug, Clone)]
pub(super) struct Paged<T> {
    pages: Vec<Arc<Page<T>>>,
    tail: Vec<T>,
}

impl<T> Paged<T> {
    pub(super) const fn new() -> Self {
        Self { pages: Vec::new(), tail: Vec::new() }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.pages.len() * PAGE_LEN + self.tail.len()
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// That of the table, and not of what its items own.
    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        let page_bytes = allocation_bytes(size_of::<usize>() + size_of::<Page<T>>());
        self.pages.len() * (page_bytes + size_of::<Arc<Page<T>>>())
            + self.tail.capacity() * size_of::<T>()
    }

    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        self.pages.iter().flat_map(|page| page.iter()).chain(&self.tail)
    }

    pub(super) fn push(&mut self, item: T) {
        if self.tail.len() == PAGE_LEN {
            let mut items = self.tail.drain(..);
            self.pages.push(Arc::new(array::from_fn(|_| items.next().expect("the tail is full"))));
        } else if self.tail.len() == self.tail.capacity() {
            self.tail.reserve_exact((self.tail.len() / 4 + 1).min(PAGE_LEN - self.tail.len()));
        }
        self.tail.push(item);
    }
}

impl<T: Clone> Paged<T> {
    pub(super) fn pop(&mut self) -> Option<T> {
        if self.tail.is_empty() {
            self.tail = Arc::unwrap_or_clone(self.pages.pop()?).into();
        }
        let item = self.tail.pop();
        if self.pages.is_empty() && self.tail.len() < self.tail.capacity().div_ceil(2) {
            self.tail.shrink_to(self.tail.len() + self.tail.len() / 4);
            self.pages = Vec::new();
        }
        item
    }

    /// Its items, which then share with those of a clone only what they own.
    pub(super) fn into_vec(self) -> Vec<T> {
        let mut items = Vec::with_capacity(self.len());
        self.pages.into_iter().for_each(|page| items.extend(Arc::unwrap_or_clone(page)));
        items.extend(self.tail);
        items
    }
}

/// Apart, so that a page's room on the stack is no cost to its callers.
#[cold]
#[inline(never)]
fn unshare<T: Clone>(page: &mut Arc<Page<T>>) {
    Arc::make_mut(page);
}

impl<T> FromIterator<T> for Paged<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let items = items.into_iter();
        let tail = Vec::with_capacity(items.size_hint().0.min(PAGE_LEN));
        let mut paged = Self { pages: Vec::new(), tail };
        items.for_each(|item| paged.push(item));
        paged
    }
}

impl<T> Index<usize> for Paged<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, at: usize) -> &T {
        debug_assert!(at < self.len());
        match self.pages.get(at / PAGE_LEN) {
            Some(page) => &page[at % PAGE_LEN],
            None => &self.tail[at % PAGE_LEN],
        }
    }
}

impl<T: Clone> IndexMut<usize> for Paged<T> {
    #[inline(always)]
    fn index_mut(&mut self, at: usize) -> &mut T {
        debug_assert!(at < self.len());
        let Some(page) = self.pages.get_mut(at / PAGE_LEN) else {
            return &mut self.tail[at % PAGE_LEN];
        };
        if !page.is_unique() {
            unshare(page);
        }
        &mut Arc::get_mut(page).expect("it was just made unique")[at % PAGE_LEN]
    }
}

/// Items that keep their numbers while others come and go.
#[derive(Debug, Clone)]
pub(super) struct Numbered<T> {
    slots: Paged<Slot<T>>,
    len: usize,
    /// The number for the next item.
    vacant: u32,
}

#[derive(Debug, Clone)]
enum Slot<T> {
    Taken(T),
    Vacant { next: u32 },
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Numbered<T> {
    pub(super) const fn new() -> Self {
        Self { slots: Paged::new(), len: 0, vacant: 0 }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The most items that it has ever had.
    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        self.slots.heap_bytes()
    }
}

impl<T: Clone> Numbered<T> {
    /// Returns its number.
    pub(super) fn add(&mut self, item: T) -> u32 {
        let number = self.vacant;
        if self.len == self.slots.len() {
            self.slots.push(Slot::Vacant { next: number + 1 });
        }
        match mem::replace(&mut self.slots[number as usize], Slot::Taken(item)) {
            Slot::Vacant { next } => self.vacant = next,
            Slot::Taken(_) => unreachable!("only vacant slots are listed"),
        }
        self.len += 1;
        number
    }

    pub(super) fn remove(&mut self, number: u32) -> T {
        let next = mem::replace(&mut self.vacant, number);
        self.len -= 1;
        match mem::replace(&mut self.slots[number as usize], Slot::Vacant { next }) {
            Slot::Taken(item) => item,
            Slot::Vacant { .. } => unreachable!("{IN_USE}"),
        }
    }

    /// Frees the last slot, and returns any item in it. The table takes no more afterwards.
    pub(super) fn discard_last(&mut self) -> Option<T> {
        if let Slot::Taken(item) = self.slots.pop()? { Some(item) } else { None }
    }
}

const IN_USE: &str = "only numbers that are in use are asked for";

impl<T> Index<u32> for Numbered<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, number: u32) -> &T {
        let Slot::Taken(item) = &self.slots[number as usize] else { unreachable!("{IN_USE}") };
        item
    }
}

impl<T: Clone> IndexMut<u32> for Numbered<T> {
    #[inline(always)]
    fn index_mut(&mut self, number: u32) -> &mut T {
        let Slot::Taken(item) = &mut self.slots[number as usize] else { unreachable!("{IN_USE}") };
        item
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_vector_and_leaves_its_clones_alone() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut paged, mut model) = (Paged::from_iter(0..9), Vec::from_iter(0..9));
        for push_percent in [90, 50, 30, 60, 0, 0] {
            let (clone, model_then) = (paged.clone(), model.clone());
            for step in 0..200 {
                if random.u8(..100) < push_percent {
                    paged.push(step);
                    model.push(step);
                } else {
                    assert_eq!(paged.pop(), model.pop());
                }
                if let Some(at) = random.choice(0..model.len()) {
                    assert_eq!(paged[at], model[at]);
                    (paged[at], model[at]) = (-step, -step);
                }
                assert!(paged.len() == model.len() && paged.iter().eq(&model));
            }
            assert_eq!(clone.into_vec(), model_then);
        }
        assert_eq!(paged.heap_bytes(), 0);
    }

    #[test]
    fn a_clone_counts_pages_and_a_change_counts_the_items_of_one() {
        let item = Arc::new(());
        let mut paged = Paged::from_iter(vec![item.clone(); 100 * PAGE_LEN + 1]);
        let before = Arc::count(&item);
        let _clone = paged.clone();
        paged[0] = item.clone();
        assert_eq!(Arc::count(&item) - before, 1 + PAGE_LEN);
    }
}
