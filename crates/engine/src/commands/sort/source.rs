//! The collection that is being sorted, and a copy of its elements.

use std::ops::Range;

use levee_store::types::list::List;
use levee_store::types::set::Set;
use levee_store::types::sorted_set::SortedSet;
use levee_store::{Value, View};

use crate::commands::prelude::*;

#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    List(View<'a, List>),
    Set(View<'a, Set>),
    SortedSet(View<'a, SortedSet>),
}

impl<'a> Source<'a> {
    pub(super) fn of(value: Option<Value<'a>>) -> Result<Self> {
        let Some(value) = value else { return Ok(Self::List(View::default())) };
        (View::of(value).map(Self::List))
            .or_else(|| View::of(value).map(Self::Set))
            .or_else(|| View::of(value).map(Self::SortedSet))
            .ok_or(CommandError::WrongType)
    }

    pub(super) fn len(self) -> usize {
        match self {
            Self::List(list) => list.len(),
            Self::Set(set) => set.len(),
            Self::SortedSet(set) => set.len(),
        }
    }

    pub(super) fn has_order(self) -> bool {
        !matches!(self, Self::Set(_))
    }

    pub(super) fn copy(self, positions: Range<usize>) -> Elements {
        let Range { start, end } = positions;
        match self {
            Self::List(list) => {
                Elements::of(list.items_from(start).map(|item| item.text()), end - start)
            }
            Self::Set(set) => Elements::of(set.iter().skip(start), end - start),
            Self::SortedSet(set) => Elements::of(set.range(positions).map(|it| it.0), end - start),
        }
    }
}

/// Strings laid end to end.
pub(super) struct Elements {
    bytes: Vec<u8>,
    /// Where each begins, and where the last ends.
    bounds: Vec<usize>,
}

impl Elements {
    fn of(texts: impl Iterator<Item = impl AsRef<[u8]>>, count: usize) -> Self {
        let (mut bytes, mut bounds) =
            (Vec::with_capacity(count * 8), Vec::with_capacity(count + 1));
        bounds.push(0);
        for text in texts.take(count) {
            bytes.extend_from_slice(text.as_ref());
            bounds.push(bytes.len());
        }
        Self { bytes, bounds }
    }

    pub(super) fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    #[inline]
    pub(super) fn get(&self, position: usize) -> &[u8] {
        &self.bytes[self.bounds[position]..self.bounds[position + 1]]
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.len()).map(|position| self.get(position))
    }
}
