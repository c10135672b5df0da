//! The tables under one lock.

use std::sync::Arc;

use crate::hash::Hasher;
use crate::ledger::Ledger;
use crate::table::{Sink, Table};

/// One part of every database.
pub struct Shard<A> {
    /// In order of database. Only those with keys here need a table.
    tables: Vec<(usize, Box<Table>)>,
    /// Those that were dropped before they had been captured. Their memory still counts.
    #[expect(clippy::vec_box, reason = "they are boxed when they come, and when they go")]
    departed: Vec<Box<Table>>,
    hasher: Hasher,
    ledger: Arc<Ledger>,
    /// Whatever the store's user keeps about these keys, under the same lock.
    pub annex: A,
}

impl<A> Shard<A> {
    pub(crate) fn new(hasher: Hasher, ledger: Arc<Ledger>, annex: A) -> Self {
        Self { tables: Vec::new(), departed: Vec::new(), hasher, ledger, annex }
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
            retire(self.tables.remove(position).1, &mut self.departed);
        }
    }

    /// Gives back the two kilobytes of each table that has lost its last key.
    pub fn drop_empty_tables(&mut self) {
        let empty = self.tables.extract_if(.., |(_, table)| table.is_empty());
        empty.for_each(|(_, table)| retire(table, &mut self.departed));
    }

    /// Starts copying every key, as it is now, to `sink`. The last capture must have finished.
    pub fn begin_capture(&mut self, sink: &Arc<dyn Sink>) {
        self.tables.iter_mut().for_each(|(db, table)| table.begin_capture(*db, sink.clone()));
    }

    /// Takes a step of well under a millisecond, unless this shard's capture has finished.
    pub fn capture_some(&mut self) -> bool {
        if let Some(mut table) = self.departed.pop() {
            table.capture_some();
            retire(table, &mut self.departed);
            return true;
        }
        let unfinished = self.tables.iter_mut().find(|(_, table)| table.is_capturing());
        unfinished.map(|(_, table)| table.capture_some()).is_some()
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

#[expect(clippy::vec_box, reason = "they are boxed when they come, and when they go")]
fn retire(table: Box<Table>, departed: &mut Vec<Box<Table>>) {
    if table.is_capturing() { departed.push(table) } else { table.discard() }
}
