//! Fields that hold numbers.

use levee_protocol::parse_i64;
use levee_store::Body;
use levee_store::types::hash::{Hash, OldExpiry};

use super::{log_kept_expiries, pack_limits};
use crate::commands::prelude::*;
use crate::events::Event;
use crate::long_double::LongDouble;

pub(super) const COMMANDS: &[Command] = &[HINCRBY, HINCRBYFLOAT];

const NOT_AN_INTEGER: CommandError = CommandError::Fixed("ERR hash value is not an integer");
const NOT_A_FLOAT: CommandError = CommandError::Fixed("ERR hash value is not a float");
const INFINITE_INCREMENT: CommandError = CommandError::Fixed("ERR value is NaN or Infinity");

const HINCRBY: Command = Command {
    name: "hincrby",
    syntax: "key field increment",
    summary: "Adds a signed amount to the integer in a field, which starts from 0.",
    arity: Exactly(4),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Update])],
    element_at: Some(2),
    run: Handler::Keys(hincrby),
    ..Command::DEFAULT
};

fn hincrby(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, field, amount) = (args.key()?, args.bytes()?, args.integer()?);
    let limits = pack_limits(db.config());
    db.edit(key, Event::HIncrBy, |hash: &mut Body<Hash>| {
        let current = hash.view().get(field).map_or(Some(0), |value| parse_i64(&value));
        let sum =
            current.ok_or(NOT_AN_INTEGER)?.checked_add(amount).ok_or(CommandError::Overflow)?;
        hash.set(field, itoa::Buffer::new().format(sum).as_bytes(), OldExpiry::Keep, limits);
        out.integer(sum);
        Ok(true)
    })
}

const HINCRBYFLOAT: Command = Command {
    name: "hincrbyfloat",
    syntax: "key field increment",
    summary: "Adds to the floating-point number in a field.",
    arity: Exactly(4),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Update])],
    element_at: Some(2),
    run: Handler::Keys(hincrbyfloat),
    ..Command::DEFAULT
};

fn hincrbyfloat(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, field, limits) = (args.key()?, args.bytes()?, pack_limits(db.config()));
    let amount = LongDouble::parse(args.bytes()?).ok_or(CommandError::NotAFloat)?;
    if !amount.is_finite() {
        return Err(INFINITE_INCREMENT);
    }
    let mut sum = String::new();
    db.edit(key, Event::HIncrByFloat, |hash: &mut Body<Hash>| {
        let current = match hash.view().get(field) {
            Some(value) => LongDouble::parse(&value).ok_or(NOT_A_FLOAT)?,
            None => LongDouble::ZERO,
        };
        sum = current.checked_add(amount).ok_or(CommandError::NotFinite)?.to_string();
        hash.set(field, sum.as_bytes(), OldExpiry::Keep, limits);
        Ok(true)
    })?;
    db.log_as(|log| {
        log.command("HSET").arg(key.bytes).arg(field).arg(&sum);
        log_kept_expiries(db, key, [field].into_iter(), log);
    });
    out.bulk(sum);
    Ok(())
}
