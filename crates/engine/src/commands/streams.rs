//! Streams and their consumer groups.
//!
//! As in Redis, only a change to a stream's entries is one that `WATCH` sees.

mod claim;
mod effects;
mod entries;
mod groups;
mod ids;
mod info;
mod pending;
mod read;
mod trim;
mod write;

use std::cmp::Ordering;

use levee_store::types::stream::{Group, Log, Stream};
use levee_store::{Key, View};

use super::prelude::*;
use crate::events::Event;
use crate::keyspace::Change;

pub(super) const COMMANDS: &[&[Command]] = &[
    write::COMMANDS,
    entries::COMMANDS,
    read::COMMANDS,
    pending::COMMANDS,
    claim::COMMANDS,
    groups::COMMANDS,
    info::COMMANDS,
];

/// Looks a stream up for a client to see.
#[inline]
fn view<'a>(db: &'a mut Keyspace, key: Key) -> Result<Option<&'a Stream>> {
    Ok(db.view(key)?.and_then(View::stream))
}

/// Lets `edit` change a group. `None` means that there is no such key, or no such group.
///
/// Its event is that of any consumer that has come or gone, or else `event`.
#[inline]
fn edit_group<R>(
    db: &mut Keyspace,
    key: Key,
    name: &[u8],
    mut event: Option<Event>,
    edit: impl FnOnce(&mut Group, &Log) -> Result<R>,
) -> Result<Option<R>> {
    let mut result = None;
    db.edit_and_name::<Stream>(key, |body| {
        let edit = |group: &mut Group, log: &Log| {
            let (before, result) = (group.consumer_count(), edit(group, log));
            match group.consumer_count().cmp(&before) {
                Ordering::Greater => event = Some(Event::XGroupCreateConsumer),
                Ordering::Less => event = Some(Event::XGroupDelConsumer),
                Ordering::Equal => {}
            }
            result
        };
        result = body.existing().and_then(|stream| stream.edit_group(name, edit)).transpose()?;
        Ok((if result.is_some() { Change::Announced } else { Change::None }, event))
    })?;
    Ok(result)
}

/// [`edit_group`] for a consumer, to whom a missing key is a miss.
#[inline]
fn consume<R>(
    db: &mut Keyspace,
    key: Key,
    name: &[u8],
    edit: impl FnOnce(&mut Group, &Log) -> Result<R>,
) -> Result<Option<R>> {
    let result = edit_group(db, key, name, None, edit)?;
    if result.is_none() {
        db.read_entry(key);
    }
    Ok(result)
}

/// A count of which zero, or less, means no limit.
fn count_or_all(count: i64) -> usize {
    usize::try_from(count).ok().filter(|&count| count > 0).unwrap_or(usize::MAX)
}

/// An integer, with an error of the caller's choosing if the argument is not one.
fn integer_or(args: &mut Args, error: CommandError) -> Result<i64> {
    args.integer().map_err(|_| error)
}

fn no_such_key_or_group(key: Key, group: &[u8], context: &str) -> CommandError {
    no_group(["No such key '", "' or consumer group '"], [key.bytes, group], context)
}

fn no_such_group(key: Key, group: &[u8]) -> CommandError {
    no_group(["No such consumer group '", "' for key name '"], [group, key.bytes], "")
}

fn no_group(words: [&str; 2], names: [&[u8]; 2], context: &str) -> CommandError {
    let [before, between] = words.map(str::as_bytes);
    let [first, second] = names.map(|name| crate::error::excerpt(name, usize::MAX));
    let parts = [b"NOGROUP ", before, first, between, second, b"'", context.as_bytes()];
    CommandError::Composed(parts.concat().into())
}
