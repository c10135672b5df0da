//! The messages of logical replication, in version 1 of the `pgoutput` plugin's protocol.

use std::collections::HashMap;

use bytes::Buf;

use super::tables::Table;
use crate::feed::Changes;

pub(super) struct Decoder {
    tables: Vec<Table>,
    /// For each relation, the tables that it is, with the place of each one's column if it is sent.
    relations: HashMap<u32, Vec<(usize, Option<usize>)>>,
    xid: u32,
    changes: Changes,
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Null,
    /// A long value that an update has left as it was.
    Unchanged,
    Text(&'a [u8]),
}

pub(super) struct Malformed;

impl From<bytes::TryGetError> for Malformed {
    fn from(_: bytes::TryGetError) -> Self {
        Self
    }
}

impl Decoder {
    pub(super) fn new(tables: Vec<Table>) -> Self {
        Self { tables, relations: HashMap::new(), xid: 0, changes: Changes::default() }
    }

    /// Returns a transaction's id and what it did, if this is the end of one that did anything.
    pub(super) fn take(&mut self, mut message: &[u8]) -> Result<Option<(u32, Changes)>, Malformed> {
        let rest = &mut message;
        match rest.try_get_u8()? {
            b'B' => {
                let (_end, _time) = (rest.try_get_u64()?, rest.try_get_u64()?);
                self.xid = rest.try_get_u32()?;
            }
            b'C' => return Ok(self.changes.take().map(|changes| (self.xid, changes))),
            b'R' => self.describe(rest)?,
            kind @ (b'I' | b'U' | b'D') => self.change(kind == b'U', rest)?,
            b'T' => {
                let (count, _options) = (rest.try_get_u32()?, rest.try_get_u8()?);
                for _ in 0..count {
                    let tables = self.relations.get(&rest.try_get_u32()?).ok_or(Malformed)?;
                    self.changes.wholes.extend(tables.iter().map(|&(table, _)| table));
                }
            }
            // A type, an origin or a message.
            b'Y' | b'O' | b'M' => {}
            _ => return Err(Malformed),
        }
        Ok(None)
    }

    fn describe(&mut self, rest: &mut &[u8]) -> Result<(), Malformed> {
        let oid = rest.try_get_u32()?;
        let (_schema, _name, _identity) = (string(rest)?, string(rest)?, rest.try_get_u8()?);
        let mut columns = Vec::new();
        for _ in 0..rest.try_get_u16()? {
            let (_flags, name, _type) = (rest.try_get_u8()?, string(rest)?, rest.try_get_u64()?);
            columns.push(name);
        }
        let tables = self.tables.iter().enumerate().filter(|(_, table)| table.oid == oid);
        let place = |table: &Table| columns.iter().position(|&it| it == table.column.as_bytes());
        self.relations.insert(oid, tables.map(|(number, table)| (number, place(table))).collect());
        Ok(())
    }

    /// An update has the old row only if its identity has changed, or is all of it.
    fn change(&mut self, is_update: bool, rest: &mut &[u8]) -> Result<(), Malformed> {
        let tables = self.relations.get(&rest.try_get_u32()?).ok_or(Malformed)?;
        let mut has_old = false;
        while !tables.is_empty() && rest.has_remaining() {
            let (is_new, values) = (rest.try_get_u8()? == b'N', tuple(rest)?);
            for &(table, place) in tables {
                match place.and_then(|place| values.get(place)) {
                    Some(Value::Text(id)) if self.tables[table].is_padded => {
                        let len = id.iter().rposition(|&byte| byte != b' ').map_or(0, |at| at + 1);
                        self.changes.add(table, &id[..len]);
                    }
                    Some(Value::Text(id)) => self.changes.add(table, id),
                    Some(Value::Null) => {}
                    Some(Value::Unchanged) if is_update && has_old => {}
                    Some(Value::Unchanged) | None => _ = self.changes.wholes.insert(table),
                }
            }
            has_old |= !is_new;
        }
        Ok(())
    }
}

fn string<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let len = rest.iter().position(|&byte| byte == 0).ok_or(Malformed)?;
    Ok(&rest.split_off(..=len).ok_or(Malformed)?[..len])
}

fn tuple<'a>(rest: &mut &'a [u8]) -> Result<Vec<Value<'a>>, Malformed> {
    let count = rest.try_get_u16()?;
    let value = |_| match rest.try_get_u8()? {
        b'n' => Ok(Value::Null),
        b'u' => Ok(Value::Unchanged),
        b't' => {
            let len = rest.try_get_u32()? as usize;
            rest.split_off(..len).map(Value::Text).ok_or(Malformed)
        }
        _ => Err(Malformed),
    };
    (0..count).map(value).collect()
}
