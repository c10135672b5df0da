//! Adding items to a filter, and looking for them.

use levee_store::types::bloom::{Bloom, Item};
use levee_store::{Body, Collection, Key};

use super::filters::{Wishes, log_creation};
use super::{NOT_FOUND, find};
use crate::commands::prelude::*;

pub(in crate::commands) const COMMANDS: &[Command] =
    &[BF_ADD, BF_MADD, BF_INSERT, BF_EXISTS, BF_MEXISTS];

const NOCREATE_WITH_SIZE: CommandError =
    CommandError::Fixed("ERR NOCREATE cannot be used with CAPACITY or ERROR");

/// How many items wait for memory together.
const BATCH_ITEMS: usize = 8;

/// Hashes the next few arguments, if any are left, and starts loading their bits.
#[inline]
fn next_batch(args: &mut Args, bloom: &Bloom) -> Option<impl Iterator<Item = Item> + use<>> {
    let (mut batch, len) = ([Item::default(); BATCH_ITEMS], args.len().min(BATCH_ITEMS));
    for item in &mut batch[..len] {
        *item = Item::of(args.optional()?);
        bloom.prefetch(*item);
    }
    (len > 0).then(|| batch.into_iter().take(len))
}

/// Adds the remaining arguments to a filter, which is made to `wishes` if it is missing.
/// An item for which there is no room does not undo those before it.
#[inline]
fn add_each(
    db: &mut Keyspace,
    key: Key,
    wishes: &Wishes,
    args: &mut Args,
    mut answer: impl FnMut(Result<bool>) -> Result,
) -> Result {
    let (config, fits, mut texts) = (db.config(), db.fits_alone(), args.rest().iter());
    let (mut created, mut new_items) = (None, db.elements_to_log());
    db.edit(key, None, |body: &mut Body<Bloom>| {
        let (bloom, mut is_changed) = (body.large(), false);
        if bloom.is_spent() {
            *bloom = wishes.create(config, fits)?;
            created = Some(bloom.spec());
        }
        while let Some(batch) = next_batch(args, bloom) {
            for (item, text) in batch.zip(&mut texts) {
                let added = bloom.insert(item, fits);
                if added == Ok(true) {
                    new_items.note(text);
                    is_changed = true;
                }
                answer(added.map_err(Into::into))?;
            }
        }
        Ok(is_changed)
    })?;
    // An item that was refused for want of memory must not get in when the log is replayed.
    db.log_as(|log| {
        if let Some(spec) = created {
            log_creation(key.bytes, spec, log);
        }
        new_items.log(log, "BF.MADD", key.bytes);
    });
    Ok(())
}

/// [`add_each`], with an answer or an error for each item in an array.
fn add_all(
    db: &mut Keyspace,
    key: Key,
    wishes: &Wishes,
    args: &mut Args,
    out: &mut Reply,
) -> Result {
    out.array(args.len());
    add_each(db, key, wishes, args, |added| {
        match added {
            Ok(is_new) => out.boolean(is_new),
            Err(error) => out.error(&error.into_message()),
        }
        Ok(())
    })
}

const BF_ADD: Command = Command {
    name: "bf.add",
    syntax: "key item",
    summary: "Adds an item to a Bloom filter, and says whether it seemed new.",
    arity: Exactly(3),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Insert])],
    run: Handler::Keys(add),
    ..Command::DEFAULT
};

fn add(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    add_each(db, args.key()?, &Wishes::default(), args, |added| added.map(|it| out.boolean(it)))
}

const BF_MADD: Command = Command {
    name: "bf.madd",
    syntax: "key item...",
    summary: "Adds items to a Bloom filter.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, DenyOom, Brief]),
    keys: &[KeySpec::at(1, &[Changes, Access, Insert])],
    run: Handler::Keys(madd),
    ..Command::DEFAULT
};

fn madd(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    add_all(db, args.key()?, &Wishes::default(), args, out)
}

const BF_INSERT: Command = Command {
    name: "bf.insert",
    syntax: "key [CAPACITY capacity] [ERROR error-rate] [EXPANSION expansion] [NOCREATE] [NONSCALING] ITEMS item...",
    summary: "Adds items to a Bloom filter, which is created as described if it is missing.",
    arity: AtLeast(4),
    flags: Flags::of(&[Write, DenyOom]),
    keys: &[KeySpec::at(1, &[Changes, Access, Insert])],
    run: Handler::Keys(insert),
    ..Command::DEFAULT
};

fn insert(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, mut wishes, mut must_exist) = (args.key()?, Wishes::default(), false);
    while let Some(option) = args.keyword() {
        match &*option {
            b"ITEMS" => break,
            b"CAPACITY" => wishes.read_capacity(args)?,
            b"ERROR" => wishes.read_error_rate(args)?,
            b"NOCREATE" => must_exist = true,
            other => wishes.read_scaling(other, args)?,
        }
    }
    if args.is_empty() {
        return Err(CommandError::WrongArity(BF_INSERT.name));
    }
    if must_exist {
        db.view_for_write::<Bloom>(key)?.ok_or(NOT_FOUND)?;
        if wishes.capacity.is_some() || wishes.error_rate.is_some() {
            return Err(NOCREATE_WITH_SIZE);
        }
    }
    add_all(db, key, &wishes, args, out)
}

/// Answers for each remaining argument. As in RedisBloom, a key of another type has no items.
#[inline]
fn find_each(db: &mut Keyspace, key: Key, args: &mut Args, out: &mut Reply) {
    let Ok(Some(bloom)) = find(db, key) else {
        return (0..args.len()).for_each(|_| out.boolean(false));
    };
    while let Some(batch) = next_batch(args, bloom) {
        batch.for_each(|item| out.boolean(bloom.contains(item)));
    }
}

const BF_EXISTS: Command = Command {
    name: "bf.exists",
    syntax: "key item",
    summary: "Says whether an item may have been added to a Bloom filter.",
    arity: Exactly(3),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    run: Handler::Keys(exists),
    ..Command::DEFAULT
};

fn exists(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    find_each(db, args.key()?, args, out);
    Ok(())
}

const BF_MEXISTS: Command = Command {
    name: "bf.mexists",
    syntax: "key item...",
    summary: "Says whether each item may have been added to a Bloom filter.",
    arity: AtLeast(3),
    flags: Flags::of(&[ReadOnly, Brief]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    run: Handler::Keys(mexists),
    ..Command::DEFAULT
};

fn mexists(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    out.array(args.len());
    find_each(db, key, args, out);
    Ok(())
}
