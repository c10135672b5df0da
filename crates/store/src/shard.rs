//! The tables under one lock.

use std::sync::Arc;

use crate::hash::Hasher;
use crate::ledger::Ledger;
use crate::table::Table;

/// One part of every database.
pub struct Shard<A> {
    /// By database. One that has never had a key here, or has been flushed, has no table.
    tables: Vec<Option<Box<Table>>>,
    hasher: Hasher,
    ledger: Arc<Ledger>,
    /// Whatever the store's user keeps about these keys, under the same lock.
    pub annex: A,
}

impl<A> Shard<A> {
    pub(crate) fn new(hasher: Hasher, ledger: Arc<Ledger>, annex: A) -> Self {
        Self { tables: Vec::new(), hasher, ledger, annex }
    }

    #[inline]
    pub fn table(&self, db: usize) -> Option<&Table> {
        self.tables.get(db)?.as_deref()
    }

    #[inline]
    pub fn table_mut(&mut self, db: usize) -> Option<&mut Table> {
        self.tables.get_mut(db)?.as_deref_mut()
    }

    #[inline]
    pub fn table_or_new(&mut self, db: usize, now_ms: i64) -> &mut Table {
        self.make_room_for(db);
        self.tables[db].get_or_insert_with(|| {
            Box::new(Table::new(self.hasher.clone(), self.ledger.clone(), now_ms))
        })
    }

    /// Each table, with its database's number.
    pub fn tables(&self) -> impl Iterator<Item = (usize, &Table)> {
        self.tables.iter().enumerate().filter_map(|(db, table)| Some((db, table.as_deref()?)))
    }

    /// The same for changing them, with the annex.
    pub fn tables_mut(&mut self) -> (impl Iterator<Item = (usize, &mut Table)>, &mut A) {
        let tables = self.tables.iter_mut().enumerate();
        (tables.filter_map(|(db, table)| Some((db, table.as_deref_mut()?))), &mut self.annex)
    }

    /// One table, with the annex.
    #[inline]
    pub fn table_and_annex(&mut self, db: usize) -> (Option<&mut Table>, &mut A) {
        (self.tables.get_mut(db).and_then(Option::as_deref_mut), &mut self.annex)
    }

    /// Drops a database's keys in constant time. Their memory is freed later, in steps.
    pub fn flush(&mut self, db: usize) {
        if let Some(table) = self.tables.get_mut(db).and_then(Option::take) {
            table.discard();
        }
    }

    pub fn swap(&mut self, a: usize, b: usize) {
        self.make_room_for(a.max(b));
        self.tables.swap(a, b);
    }

    #[inline]
    fn make_room_for(&mut self, db: usize) {
        if db >= self.tables.len() {
            self.tables.resize_with(db + 1, || None);
        }
    }
}
