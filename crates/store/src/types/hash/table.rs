//! A large hash.
//!
//! Invariant: every field that has an expiry has a value, and there are no [`Expiries`] unless
//! some field has one.

use super::OldExpiry;
use super::expiries::Expiries;
use super::pairs::Pairs;
use crate::types::dict::{Dict, Field};

#[derive(Debug, Clone)]
pub(super) struct Table {
    values: Dict<true>,
    expiries: Option<Box<Expiries>>,
}

impl Table {
    /// From pairs, of which the first have `expiries_ms`.
    #[cold]
    pub(super) fn of(pairs: Pairs, expiries_ms: &[i64]) -> Self {
        let mut table = Self { values: Dict::with_capacity(pairs.len()), expiries: None };
        for (rank, (field, value)) in pairs.iter().enumerate() {
            let field = Field::from(&*field);
            table.values.insert(field, &value);
            table.set_expiry(field, expiries_ms.get(rank).copied());
        }
        table
    }

    #[inline]
    pub(super) fn values(&self) -> &Dict<true> {
        &self.values
    }

    #[inline]
    pub(super) fn is_spent(&self) -> bool {
        self.values.is_empty() || self.expiries.as_ref().is_some_and(|it| it.has_lapsed)
    }

    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        self.values.heap_bytes() + self.expiries.as_deref().map_or(0, Expiries::heap_bytes)
    }

    #[inline]
    pub(super) fn next_expiry_ms(&self) -> Option<i64> {
        self.expiries.as_deref().map(Expiries::earliest_ms)
    }

    pub(super) fn expiry_ms(&self, field: &[u8]) -> Option<i64> {
        self.expiries.as_ref()?.get(field.into())
    }

    /// Says whether the field is new.
    #[inline]
    pub(super) fn set(&mut self, field: &[u8], value: &[u8], old: OldExpiry) -> bool {
        let field = Field::from(field);
        let is_new = self.values.insert(field, value);
        if !is_new && old == OldExpiry::Remove {
            self.set_expiry(field, None);
        }
        is_new
    }

    #[inline]
    pub(super) fn remove(&mut self, field: &[u8]) -> bool {
        let field = Field::from(field);
        self.set_expiry(field, None);
        self.values.remove(field)
    }

    #[inline]
    pub(super) fn set_expiry(&mut self, field: Field, expiry_ms: Option<i64>) {
        if expiry_ms.is_some() || self.expiries.is_some() {
            self.expiries.get_or_insert_default().set(field, expiry_ms);
            self.expiries.take_if(|expiries| expiries.len() == 0);
        }
    }

    /// Removes up to `limit` fields that have expired, or the whole hash if all of them have.
    pub(super) fn expire(
        &mut self,
        now_ms: i64,
        limit: usize,
        removed: &mut dyn FnMut(&[u8]),
    ) -> usize {
        let Some(expiries) = &mut self.expiries else { return 0 };
        if expiries.len() == self.values.len() && expiries.are_all_due(now_ms) {
            expiries.has_lapsed = true;
            return self.values.len();
        }
        let count = expiries.remove_due(now_ms, limit, |name, field| {
            self.values.remove(field);
            removed(name);
        });
        self.expiries.take_if(|expiries| expiries.len() == 0);
        count
    }

    pub(super) fn reserve(&mut self, len: usize) {
        self.values.reserve(len);
    }

    pub(super) fn drain<E>(
        self,
        mut visit: impl FnMut(&[u8], &[u8], Option<i64>) -> Result<(), E>,
    ) -> Result<(), E> {
        let expiry_ms = |field: &[u8]| self.expiries.as_ref()?.get(field.into());
        self.values.drain(|field, value| visit(field, value, expiry_ms(field)))
    }

    pub(super) fn discard(&mut self, bytes: usize) {
        match &mut self.expiries {
            Some(expiries) if expiries.heap_bytes() > bytes => expiries.discard(bytes),
            Some(_) => self.expiries = None,
            None => self.values.discard(bytes),
        }
    }
}
