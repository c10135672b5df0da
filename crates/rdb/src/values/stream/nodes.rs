//! A stream's entries, in nodes that are each a base id and a listpack.
//!
//! | Part | Elements |
//! | --- | --- |
//! | First | How many entries are live, how many deleted, how many shared names, those names, and 0 |
//! | Each entry | Flags, the two distances of its id from the base, its fields, and how many elements all that took |
//! | Fields with the shared names | The values |
//! | Other fields | How many, and each name and value |
//!
//! Nodes keep their bounds in both directions, so approximate trimming removes the same entries.

use std::io::{self, BufRead, Write};

use levee_store::types::pack::Element;
use levee_store::types::stream::{Entry, Id, Log, NodeLimits, Threshold, Trim};

use super::{Source, id_from_bytes, id_to_bytes};
use crate::compact::listpack::Listpack;
use crate::compact::{Cell, Form};
use crate::error::{Problem, Result, ensure, unsupported};
use crate::output::Output;

const DELETED: i64 = 1;
const SHARES_NAMES: i64 = 2;

/// Shared names cost time for each entry, and perhaps memory. So, counted once for each, they may
/// come to only this many times the size of their node. A node of the usual 100 entries always passes.
const MAX_SHARING: usize = 128;
/// The least that an entry takes: five elements of two bytes.
const MIN_ENTRY_BYTES: usize = 10;

const DAMAGED: &str = "a stream with a damaged node";

const NEW_NODE: NodeLimits = NodeLimits { max_entries: 1, max_bytes: 0 };
const SAME_NODE: NodeLimits = NodeLimits { max_entries: 0, max_bytes: 0 };

/// What is left of a node.
struct Cells<'c, 'a>(&'c [Cell<'a>]);

impl<'c, 'a> Cells<'c, 'a> {
    #[inline]
    fn some(&mut self, count: usize) -> Result<&'c [Cell<'a>]> {
        self.0.split_off(..count).ok_or(Problem::Malformed(DAMAGED))
    }

    #[inline]
    fn integer(&mut self) -> Result<i64> {
        self.some(1)?[0].integer().ok_or(Problem::Malformed(DAMAGED))
    }

    #[inline]
    fn count(&mut self) -> Result<usize> {
        self.integer()?.try_into().map_err(|_| Problem::Malformed(DAMAGED))
    }
}

impl<R: BufRead> Source<'_, R> {
    /// Adds the entries of the next node to `log`.
    pub(super) fn node(&mut self, log: &mut Log) -> Result<()> {
        let base = self.string()?.try_into().map_err(|_| Problem::Malformed(DAMAGED))?;
        let (base, old_len) = (id_from_bytes(base), log.len());
        let (max_bytes, node) = (self.input.allowance_bytes, self.string()?);
        let cells = Form::Listpack.cells(node)?;
        let mut cells = Cells(&cells);

        let (live, deleted, name_count) = (cells.count()?, cells.count()?, cells.count()?);
        let names = Vec::from_iter(cells.some(name_count)?.iter().map(|name| name.text()));
        let mut shares_left = MAX_SHARING * node.len() / total_bytes(names.iter().copied()).max(1);
        ensure(cells.integer()? == 0, DAMAGED)?;

        let mut fields = Vec::new();
        for _ in 0..live + deleted {
            let (before, flags) = (cells.0.len(), cells.integer()?);
            let ms = base.ms.wrapping_add_signed(cells.integer()?);
            let id = Id { ms, sequence: base.sequence.wrapping_add_signed(cells.integer()?) };
            fields.clear();
            if flags & SHARES_NAMES == 0 {
                let count = cells.count()?;
                let pairs = cells.some(2 * count)?.as_chunks().0;
                fields.extend(pairs.iter().map(|[name, value]| (name.text(), value.text())));
            } else if shares_left > 0 {
                shares_left -= 1;
                let values = cells.some(name_count)?.iter().map(|value| value.text());
                fields.extend(names.iter().copied().zip(values));
            } else {
                return Err(unsupported("a stream with a huge node of very long field names"));
            }
            ensure(before - cells.0.len() == cells.count()? && !fields.is_empty(), DAMAGED)?;

            if flags & DELETED == 0 {
                ensure(id > log.last_id, "a stream whose ids are out of order")?;
                let limits = if log.len() == old_len { NEW_NODE } else { SAME_NODE };
                log.push(id, fields.iter().map(|(name, value)| (&**name, &**value)), limits);
                if log.heap_bytes() > max_bytes {
                    return Err(Problem::TooLarge);
                }
            }
        }
        ensure(cells.0.is_empty() && log.len() - old_len == live, DAMAGED)
    }
}

fn total_bytes<'a>(names: impl Iterator<Item = Element<'a>>) -> usize {
    names.map(|name| name.len()).sum()
}

/// Trims each node once it has been written, as the writers of a capped stream are doing.
pub fn drain(log: &mut Log, out: &mut Output<impl Write>, scratch: &mut Vec<u8>) -> io::Result<()> {
    out.count(log.nodes().count())?;
    while !log.is_empty() {
        let mut entries = Vec::with_capacity(log.len() / log.node_count() + 1);
        entries.extend(log.nodes().next().expect("there are entries"));
        out.string(&id_to_bytes(entries[0].id))?;
        out.string(pack(&entries, Listpack::new(scratch)).finish()?)?;
        let threshold = Threshold::MaxLen(log.len() - entries.len());
        log.trim(Trim { threshold, whole_nodes_up_to: None });
    }
    Ok(())
}

fn pack<'a>(entries: &[Entry], mut node: Listpack<'a>) -> Listpack<'a> {
    let first = &entries[0];
    let names = || first.fields().map(|(name, _)| name);
    for count in [entries.len(), 0, names().len()] {
        node.integer(count as i64);
    }
    names().for_each(|name| node.text(&name));
    node.integer(0);

    let are_short = total_bytes(names()) <= MAX_SHARING * MIN_ENTRY_BYTES;
    for (position, entry) in entries.iter().enumerate() {
        let shares = entry.has_names_of(first) && (are_short || position < MAX_SHARING);
        let count = entry.fields().len() as i64;
        node.integer(if shares { SHARES_NAMES } else { 0 });
        node.integer(entry.id.ms.wrapping_sub(first.id.ms).cast_signed());
        node.integer(entry.id.sequence.wrapping_sub(first.id.sequence).cast_signed());
        if shares {
            entry.values().for_each(|value| node.push(value));
        } else {
            node.integer(count);
            for (name, value) in entry.fields() {
                node.text(&name);
                node.text(&value);
            }
        }
        node.integer(3 + if shares { count } else { 1 + 2 * count });
    }
    node
}
