//! Reading entries by id, and the shape that they have in every reply.

use levee_store::Key;
use levee_store::types::stream::{Entry, Id, Log};

use super::ids::{parse_end, parse_start, write_id};
use super::view;
use crate::commands::prelude::*;

pub(super) const COMMANDS: &[Command] = &[XLEN, XRANGE, XREVRANGE];

const XLEN: Command = Command {
    name: "xlen",
    syntax: "key",
    summary: "Returns the number of entries in a stream.",
    arity: Exactly(2),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads])],
    run: Handler::Keys(xlen),
    ..Command::DEFAULT
};

fn xlen(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    out.integer(view(db, args.key()?)?.map_or(0, |stream| stream.log.len()));
    Ok(())
}

const XRANGE: Command = Command {
    name: "xrange",
    syntax: "key start end [COUNT count]",
    summary: "Returns the entries between two ids, oldest first.",
    arity: AtLeast(4),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    run: Handler::Keys(xrange),
    ..Command::DEFAULT
};

fn xrange(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, start, end) = (args.key()?, args.bytes()?, args.bytes()?);
    range(db, key, [start, end], args, out, |log, [first, last], count, out| {
        write_entries(log.range(first, last).take(count), out);
    })
}

const XREVRANGE: Command = Command {
    name: "xrevrange",
    syntax: "key end start [COUNT count]",
    summary: "Returns the entries between two ids, newest first.",
    arity: AtLeast(4),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    run: Handler::Keys(xrevrange),
    ..Command::DEFAULT
};

fn xrevrange(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, end, start) = (args.key()?, args.bytes()?, args.bytes()?);
    range(db, key, [start, end], args, out, |log, [first, last], count, out| {
        write_entries(log.range_rev(first, last).take(count), out);
    })
}

fn range(
    db: &mut Keyspace,
    key: Key,
    [start, end]: [&[u8]; 2],
    args: &mut Args,
    out: &mut Reply,
    write: impl FnOnce(&Log, [Id; 2], usize, &mut Reply),
) -> Result {
    let (bounds, mut count) = ([parse_start(start)?, parse_end(end)?], usize::MAX);
    while let Some(keyword) = args.keyword() {
        match &*keyword {
            b"COUNT" => count = args.integer()?.try_into().unwrap_or(0),
            _ => return Err(CommandError::Syntax),
        }
    }
    match view(db, key)? {
        None => out.array(0),
        Some(_) if count == 0 => out.null_array(),
        Some(stream) => write(&stream.log, bounds, count, out),
    }
    Ok(())
}

/// Returns how many there were.
#[inline]
pub(super) fn write_entries<'a>(
    entries: impl Iterator<Item = Entry<'a>>,
    out: &mut Reply,
) -> usize {
    write_each(entries, out, |entry, out| write_entry(&entry, out))
}

/// Writes an array of items, and returns how many. It gives up on a reply that has passed its
/// limit, as one can that repeats a key or an id.
#[inline]
pub(super) fn write_each<T>(
    mut items: impl Iterator<Item = T>,
    out: &mut Reply,
    mut write: impl FnMut(T, &mut Reply),
) -> usize {
    let mut count = 0;
    out.array_with(|out| {
        if !out.overflowed() {
            items.any(|item| {
                write(item, out);
                count += 1;
                out.overflowed()
            });
        }
        count
    });
    count
}

#[inline]
pub(super) fn write_entry(entry: &Entry, out: &mut Reply) {
    out.array(2);
    write_id(entry.id, out);
    let fields = entry.fields();
    out.array(2 * fields.len());
    for (name, value) in fields {
        out.field(name).bulk(value);
    }
}
