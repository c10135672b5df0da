//! Intersections, unions and differences of sets. A missing key is an empty set.

use levee_protocol::parse_i64;
use levee_store::types::set::{self, Member, Set};
use levee_store::{Body, Key, Type, View};

use super::limits;
use crate::commands::prelude::*;
use crate::events::Event;
use crate::keyspace::view_as;

pub(super) const COMMANDS: &[Command] =
    &[SINTER, SINTERSTORE, SUNION, SUNIONSTORE, SDIFF, SDIFFSTORE, SINTERCARD];

const TOO_FEW_KEYS: CommandError =
    CommandError::Fixed("ERR Number of keys can't be greater than number of args");
const NEGATIVE_LIMIT: CommandError = CommandError::Fixed("ERR LIMIT can't be negative");

type Operation = for<'a> fn(Vec<View<'a, Set>>) -> Vec<Member<'a>>;

const INTERSECTION: Operation = |sets| set::intersection(sets).collect();
const DIFFERENCE: Operation = |sets| set::difference(sets).collect();

const STORE_KEYS: &[KeySpec] =
    &[KeySpec::at(1, &[Overwrites, Update]), KeySpec::from(2, &[Reads, Access])];

const SINTER: Command = Command {
    name: "sinter",
    syntax: "key ...",
    summary: "Returns the members that are in every one of some sets.",
    arity: AtLeast(2),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::from(1, &[Reads, Access])],
    tips: &[tips::ANY_ORDER],
    run: Handler::Keys(|db, args, out| answer(INTERSECTION, db, args, out)),
    ..Command::DEFAULT
};

const SINTERSTORE: Command = Command {
    name: "sinterstore",
    syntax: "destination key ...",
    summary: "Stores the intersection of some sets, and returns its size.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, DenyOom]),
    keys: STORE_KEYS,
    run: Handler::Keys(|db, args, out| store(INTERSECTION, Event::SInterStore, db, args, out)),
    ..Command::DEFAULT
};

const SUNION: Command = Command {
    name: "sunion",
    syntax: "key ...",
    summary: "Returns the members that are in any of some sets.",
    arity: AtLeast(2),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::from(1, &[Reads, Access])],
    tips: &[tips::ANY_ORDER],
    run: Handler::Keys(|db, args, out| answer(set::union, db, args, out)),
    ..Command::DEFAULT
};

const SUNIONSTORE: Command = Command {
    name: "sunionstore",
    syntax: "destination key ...",
    summary: "Stores the union of some sets, and returns its size.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, DenyOom]),
    keys: STORE_KEYS,
    run: Handler::Keys(|db, args, out| store(set::union, Event::SUnionStore, db, args, out)),
    ..Command::DEFAULT
};

const SDIFF: Command = Command {
    name: "sdiff",
    syntax: "key ...",
    summary: "Returns the members of the first set that are in none of the others.",
    arity: AtLeast(2),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::from(1, &[Reads, Access])],
    tips: &[tips::ANY_ORDER],
    run: Handler::Keys(|db, args, out| answer(DIFFERENCE, db, args, out)),
    ..Command::DEFAULT
};

const SDIFFSTORE: Command = Command {
    name: "sdiffstore",
    syntax: "destination key ...",
    summary: "Stores the difference of some sets, and returns its size.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, DenyOom]),
    keys: STORE_KEYS,
    run: Handler::Keys(|db, args, out| store(DIFFERENCE, Event::SDiffStore, db, args, out)),
    ..Command::DEFAULT
};

fn answer(operation: Operation, db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let members = operation(read_sets(db, &args.some_keys(args.len())?)?);
    out.set(members.len());
    members.iter().for_each(|member| out.bulk(member.text()));
    Ok(())
}

fn store(
    operation: Operation,
    event: Event,
    db: &mut Keyspace,
    args: &mut Args,
    out: &mut Reply,
) -> Result {
    let (destination, limits) = (args.key()?, limits(db.config()));
    let members = operation(read_sets(db, &args.some_keys(args.len())?)?);
    out.integer(members.len());
    let result = Body::from_distinct(&members, limits);
    db.put_collection(destination, result, event);
    Ok(())
}

const SINTERCARD: Command = Command {
    name: "sintercard",
    syntax: "numkeys key ... [LIMIT limit]",
    summary: "Returns the size of the intersection of some sets, counting no further than a limit.",
    arity: AtLeast(3),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::counted(1, &[Reads, Access])],
    run: Handler::Keys(sintercard),
    ..Command::DEFAULT
};

fn sintercard(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let keys = match parse_i64(args.bytes()?) {
        None | Some(..1) => return Err(CommandError::NotPositive("numkeys")),
        Some(count) if count as usize > args.len() => return Err(TOO_FEW_KEYS),
        Some(count) => args.some_keys(count as usize)?,
    };
    let mut limit = usize::MAX;
    while let Some(option) = args.keyword() {
        if *option != *b"LIMIT" {
            return Err(CommandError::Syntax);
        }
        limit = match parse_i64(args.bytes()?) {
            None | Some(..0) => return Err(NEGATIVE_LIMIT),
            Some(0) => usize::MAX,
            Some(limit) => limit as usize,
        };
    }
    out.integer(set::intersection(read_sets(db, &keys)?).take(limit).count());
    Ok(())
}

fn read_sets<'a>(db: &'a mut Keyspace, keys: &[Key]) -> Result<Vec<View<'a, Set>>> {
    let values = db.read_all(keys, &[Type::Set])?;
    values.into_iter().map(|value| value.map_or(Ok(View::default()), view_as)).collect()
}
