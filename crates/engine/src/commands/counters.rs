//! Strings that hold numbers.

use levee_store::{Key, NewValue};

use super::prelude::*;
use crate::args::integer;
use crate::events::Event;
use crate::long_double::LongDouble;

pub(super) const COMMANDS: &[Command] = &[INCR, DECR, INCRBY, DECRBY, INCRBYFLOAT];

const INCR: Command = Command {
    name: "incr",
    syntax: "key",
    summary: "Adds 1 to the integer at a key, which starts from 0.",
    arity: Exactly(2),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Update])],
    run: Handler::Keys(|db, args, out| add(db, args.key()?, 1, out)),
    ..Command::DEFAULT
};

const DECR: Command = Command {
    name: "decr",
    syntax: "key",
    summary: "Subtracts 1 from the integer at a key.",
    arity: Exactly(2),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Update])],
    run: Handler::Keys(|db, args, out| add(db, args.key()?, -1, out)),
    ..Command::DEFAULT
};

const INCRBY: Command = Command {
    name: "incrby",
    syntax: "key increment",
    summary: "Adds a signed amount to the integer at a key.",
    arity: Exactly(3),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Update])],
    run: Handler::Keys(|db, args, out| add(db, args.key()?, args.integer()?, out)),
    ..Command::DEFAULT
};

const DECRBY: Command = Command {
    name: "decrby",
    syntax: "key decrement",
    summary: "Subtracts a signed amount from the integer at a key.",
    arity: Exactly(3),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Update])],
    run: Handler::Keys(decrby),
    ..Command::DEFAULT
};

fn decrby(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    add(db, key, args.integer()?.checked_neg().ok_or(CommandError::DecrementOverflow)?, out)
}

fn add(db: &mut Keyspace, key: Key, amount: i64, out: &mut Reply) -> Result {
    let current = db.string_for_write(key)?.map_or(Ok(0), |string| integer(string.bytes()))?;
    let sum = current.checked_add(amount).ok_or(CommandError::Overflow)?;
    db.revise(key, NewValue::string(itoa::Buffer::new().format(sum).as_bytes()), Event::IncrBy);
    out.integer(sum);
    Ok(())
}

const INCRBYFLOAT: Command = Command {
    name: "incrbyfloat",
    syntax: "key increment",
    summary: "Adds to the floating-point number at a key.",
    arity: Exactly(3),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Update])],
    run: Handler::Keys(incrbyfloat),
    ..Command::DEFAULT
};

fn incrbyfloat(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let parse = |text: &[u8]| LongDouble::parse(text).ok_or(CommandError::NotAFloat);
    let key = args.key()?;
    let current = db.string_for_write(key)?.map_or(Ok(LongDouble::ZERO), |it| parse(it.bytes()))?;
    let sum =
        current.checked_add(parse(args.bytes()?)?).ok_or(CommandError::NotFinite)?.to_string();
    db.revise(key, NewValue::string(sum.as_bytes()), Event::IncrByFloat);
    db.log_note_again(key);
    db.log_as_string(key, sum.as_bytes(), Ttl::Keep);
    out.bulk(sum);
    Ok(())
}
