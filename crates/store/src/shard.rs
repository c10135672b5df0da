//! The tables under one lock.

use std::sync::Arc;

use crate::hash::Hasher;
use crate::ledger::Ledger;
use crate::table::Table;

/// One part of every database.
pub struct Shard<A> {
    /// In order of database. Only those with keys here need a table.
    tables: Vec<(usize, Box<Table>)>,
    hasher: Hasher,
    ledger: Arc<Ledger>,
    /// Whatever the store's user keeps about these keys, under the same lock.
    pub annex: A,
}

impl<A> Shard<A> {
    pub(crate) fn new(hasher: Hasher, ledger: Arc<Ledger>, annex: A) -> Self {
        Self { tables: Vec::new(), hasher, ledger, annex }
    }

    #[inline(always)]
    pub fn table(&self, db: usize) -> Option<&Table> {
        Some(&self.tables[self.position(db).ok()?].1)
    }

    #[inline]
    pub fn table_mut(&mut self, db: usize) -> Option<&mut Table> {
        self.table_and_annex(db).0
    }

    /// One table, with the annex.
    #[inline(always)]
    pub fn table_and_annex(&mut self, db: usize) -> (Option<&mut Table>, &mut A) {
        let position = self.position(db).ok();
        (position.map(|position| &mut *self.tables[position].1), &mut self.annex)
    }

    #[inline]
    pub fn table_or_new(&mut self, db: usize, now_ms: i64) -> &mut Table {
        let position = self.position(db).unwrap_or_else(|position| {
            let table = Table::new(self.hasher.clone(), self.ledger.clone(), now_ms);
            self.tables.insert(position, (db, Box::new(table)));
            position
        });
        &mut self.tables[position].1
    }

    /// Each table, with its database's number.
    pub fn tables(&self) -> impl Iterator<Item = (usize, &Table)> {
        self.tables.iter().map(|(db, table)| (*db, &**table))
    }

    /// The same for changing them, with the annex.
    pub fn tables_mut(&mut self) -> (impl Iterator<Item = (usize, &mut Table)>, &mut A) {
        (self.tables.iter_mut().map(|(db, table)| (*db, &mut **table)), &mut self.annex)
    }

    /// Drops a database's keys in constant time. Their memory is freed later, in steps.
    pub fn flush(&mut self, db: usize) {
        if let Ok(position) = self.position(db) {
            self.tables.remove(position).1.discard();
        }
    }

    /// Gives back the two kilobytes of each table that has lost its last key.
    pub fn drop_empty_tables(&mut self) {
        self.tables.extract_if(.., |(_, table)| table.is_empty()).for_each(|(_, it)| it.discard());
    }

    pub fn swap(&mut self, a: usize, b: usize) {
        for (db, _) in self.tables.iter_mut().filter(|(db, _)| [a, b].contains(db)) {
            *db = a + b - *db;
        }
        self.tables.sort_by_key(|(db, _)| *db);
    }

    #[inline(always)]
    fn position(&self, db: usize) -> Result<usize, usize> {
        match self.tables.first() {
            Some((first, _)) if *first == db => Ok(0),
            _ => self.search(db),
        }
    }

    #[inline(never)]
    fn search(&self, db: usize) -> Result<usize, usize> {
        self.tables.binary_search_by_key(&db, |(db, _)| *db)
    }
}
