//! Setting, reading and deleting fields by name.

use levee_store::Body;
use levee_store::types::hash::{Hash, OldExpiry};

use super::{pack_limits, read};
use crate::commands::prelude::*;
use crate::events::Event;

pub(super) const COMMANDS: &[Command] =
    &[HSET, HMSET, HSETNX, HGET, HMGET, HDEL, HLEN, HSTRLEN, HEXISTS];

const HSET: Command = Command {
    name: "hset",
    syntax: "key <field value> ...",
    summary: "Sets fields, removing any expiry of theirs, and returns how many are new.",
    arity: AtLeast(4),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Update])],
    element_at: Some(2),
    run: Handler::Keys(|db, args, out| set(db, args).map(|added| out.integer(added))),
    ..Command::DEFAULT
};

const HMSET: Command = Command {
    name: "hmset",
    syntax: "key <field value> ...",
    summary: "An older HSET, which returns OK.",
    arity: AtLeast(4),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Update])],
    run: Handler::Keys(|db, args, out| set(db, args).map(|_| out.ok())),
    ..Command::DEFAULT
};

#[inline]
fn set(db: &mut Keyspace, args: &mut Args) -> Result<usize> {
    let (key, limits, mut added) = (args.key()?, pack_limits(db.config()), 0);
    args.expect_groups_of(2)?;
    db.edit(key, Event::HSet, |hash: &mut Body<Hash>| {
        hash.expect(args.len() / 2, limits);
        while let (Some(field), Some(value)) = (args.optional(), args.optional()) {
            added += usize::from(hash.set(field, value, OldExpiry::Remove, limits));
        }
        Ok(true)
    })?;
    Ok(added)
}

const HSETNX: Command = Command {
    name: "hsetnx",
    syntax: "key field value",
    summary: "Sets a field unless it exists, and returns 1 if it did.",
    arity: Exactly(4),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Insert])],
    element_at: Some(2),
    run: Handler::Keys(hsetnx),
    ..Command::DEFAULT
};

fn hsetnx(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, field, value, limits) =
        (args.key()?, args.bytes()?, args.bytes()?, pack_limits(db.config()));
    db.edit(key, Event::HSet, |hash: &mut Body<Hash>| {
        let is_set =
            !hash.view().contains(field) && hash.set(field, value, OldExpiry::Keep, limits);
        out.flag(is_set);
        Ok(is_set)
    })
}

const HGET: Command = Command {
    name: "hget",
    syntax: "key field",
    summary: "Returns a field's value, or nil.",
    arity: Exactly(3),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    element_at: Some(2),
    run: Handler::Keys(hget),
    ..Command::DEFAULT
};

fn hget(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    out.bulk_or_null(read(db, args.key()?)?.get(args.bytes()?));
    Ok(())
}

const HMGET: Command = Command {
    name: "hmget",
    syntax: "key field ...",
    summary: "Returns the value of each field, or nil.",
    arity: AtLeast(3),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    run: Handler::Keys(hmget),
    ..Command::DEFAULT
};

fn hmget(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let hash = read(db, args.key()?)?;
    out.array(args.len());
    hash.get_each(args.rest().iter(), |value| out.bulk_or_null(value));
    Ok(())
}

const HDEL: Command = Command {
    name: "hdel",
    syntax: "key field ...",
    summary: "Deletes fields, and returns how many there were.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Delete])],
    element_at: Some(2),
    run: Handler::Keys(hdel),
    ..Command::DEFAULT
};

fn hdel(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    db.edit(args.key()?, Event::HDel, |hash: &mut Body<Hash>| {
        let removed = args.rest().iter().filter(|field| hash.remove(field)).count();
        out.integer(removed);
        Ok(removed > 0)
    })
}

const HLEN: Command = Command {
    name: "hlen",
    syntax: "key",
    summary: "Returns the number of fields.",
    arity: Exactly(2),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads])],
    run: Handler::Keys(hlen),
    ..Command::DEFAULT
};

fn hlen(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    out.integer(read(db, args.key()?)?.len());
    Ok(())
}

const HSTRLEN: Command = Command {
    name: "hstrlen",
    syntax: "key field",
    summary: "Returns the length of a field's value, or 0.",
    arity: Exactly(3),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads])],
    element_at: Some(2),
    run: Handler::Keys(hstrlen),
    ..Command::DEFAULT
};

fn hstrlen(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    out.integer(read(db, args.key()?)?.get(args.bytes()?).map_or(0, |value| value.len()));
    Ok(())
}

const HEXISTS: Command = Command {
    name: "hexists",
    syntax: "key field",
    summary: "Returns 1 if a field exists.",
    arity: Exactly(3),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads])],
    element_at: Some(2),
    run: Handler::Keys(hexists),
    ..Command::DEFAULT
};

fn hexists(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    out.flag(read(db, args.key()?)?.contains(args.bytes()?));
    Ok(())
}
