//! Adding, removing, finding and listing the members of a set.

use std::iter;

use levee_store::types::set::{Member, Set};
use levee_store::{Body, Type, View};

use super::limits;
use crate::commands::prelude::*;
use crate::commands::scan::{ScanOptions, parse_cursor, write_cursor};
use crate::events::Event;

pub(super) const COMMANDS: &[Command] =
    &[SADD, SREM, SMOVE, SISMEMBER, SMISMEMBER, SCARD, SMEMBERS, SSCAN];

const SADD: Command = Command {
    name: "sadd",
    syntax: "key member ...",
    summary: "Adds members to a set, and returns how many were new.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Insert])],
    element_at: Some(2),
    run: Handler::Keys(sadd),
    ..Command::DEFAULT
};

fn sadd(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let limits = limits(db.config());
    db.edit(args.key()?, Event::SAdd, |set: &mut Body<Set>| {
        let added = set.insert(args.rest().iter(), limits);
        out.integer(added);
        Ok(added > 0)
    })
}

const SREM: Command = Command {
    name: "srem",
    syntax: "key member ...",
    summary: "Removes members from a set, and returns how many were there.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Delete])],
    element_at: Some(2),
    run: Handler::Keys(srem),
    ..Command::DEFAULT
};

fn srem(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    db.edit(args.key()?, Event::SRem, |set: &mut Body<Set>| {
        let removed = set.remove(args.rest().iter());
        out.integer(removed);
        Ok(removed > 0)
    })
}

const SMOVE: Command = Command {
    name: "smove",
    syntax: "source destination member",
    summary: "Moves a member from one set to another, and says whether it was in the first.",
    arity: Exactly(4),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Delete]), KeySpec::at(2, &[Changes, Insert])],
    run: Handler::Keys(smove),
    ..Command::DEFAULT
};

fn smove(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (source, destination, member) = (args.key()?, args.key()?, args.bytes()?);
    let Some(is_there) = db.view_for_write::<Set>(source)?.map(|set| set.contains(member)) else {
        out.flag(false);
        return Ok(());
    };
    if db.type_of(destination).is_some_and(|found| found != Type::Set) {
        return Err(CommandError::WrongType);
    }
    if is_there && source.bytes != destination.bytes {
        let limits = limits(db.config());
        db.edit::<Set, _>(source, Event::SRem, |set| Ok(set.remove(iter::once(member)) > 0))?;
        db.edit::<Set, _>(destination, Event::SAdd, |set| {
            Ok(set.insert(iter::once(member), limits) > 0)
        })?;
    }
    out.flag(is_there);
    Ok(())
}

const SISMEMBER: Command = Command {
    name: "sismember",
    syntax: "key member",
    summary: "Says whether a member is in a set.",
    arity: Exactly(3),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads])],
    element_at: Some(2),
    run: Handler::Keys(sismember),
    ..Command::DEFAULT
};

fn sismember(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let set = db.view::<Set>(args.key()?)?.unwrap_or_default();
    out.flag(set.contains(args.bytes()?));
    Ok(())
}

const SMISMEMBER: Command = Command {
    name: "smismember",
    syntax: "key member ...",
    summary: "Says of each member whether it is in a set.",
    arity: AtLeast(3),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    element_at: Some(2),
    run: Handler::Keys(smismember),
    ..Command::DEFAULT
};

fn smismember(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let set = db.view::<Set>(args.key()?)?.unwrap_or_default();
    out.array(args.len());
    set.look_up(args.rest().iter().map(Member::Text), |is_there| out.flag(is_there));
    Ok(())
}

const SCARD: Command = Command {
    name: "scard",
    syntax: "key",
    summary: "Returns the number of members in a set.",
    arity: Exactly(2),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads])],
    run: Handler::Keys(scard),
    ..Command::DEFAULT
};

fn scard(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    out.integer(db.view::<Set>(args.key()?)?.unwrap_or_default().len());
    Ok(())
}

const SMEMBERS: Command = Command {
    name: "smembers",
    syntax: "key",
    summary: "Returns every member of a set.",
    arity: Exactly(2),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    tips: &[tips::ANY_ORDER],
    run: Handler::Keys(smembers),
    ..Command::DEFAULT
};

fn smembers(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    write_whole(db.view(args.key()?)?.unwrap_or_default(), out);
    Ok(())
}

pub(super) fn write_whole(set: View<Set>, out: &mut Reply) {
    out.set(set.len());
    set.iter().for_each(|member| out.bulk(member));
}

const SSCAN: Command = Command {
    name: "sscan",
    syntax: "key cursor [MATCH pattern] [COUNT count]",
    summary: "Returns some members of a set and a cursor for more, as `SCAN` does for keys.",
    arity: AtLeast(3),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    tips: &[tips::VARIES],
    run: Handler::Keys(sscan),
    ..Command::DEFAULT
};

fn sscan(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, cursor) = (args.key()?, parse_cursor(args.bytes()?)?);
    let (mut next, mut found) = (0, Vec::new());
    if let Some(set) = db.view::<Set>(key)? {
        let options = ScanOptions::parse(args, Some(Type::Set))?;
        found.reserve(set.len().min(128));
        next = set.scan(cursor, options.count, |member| {
            if options.matches(&member) {
                found.push(member);
            }
        });
    }
    write_cursor(next, out);
    out.bulks(found.iter());
    Ok(())
}
