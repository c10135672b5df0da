//! Commands that read or set fields, and change their expiry or delete them, in one step.
//! They are newer than Redis 7.4, and answer as Redis 8 does.

use levee_protocol::parse_i64;
use levee_store::Body;
use levee_store::types::hash::{Hash, OldExpiry};

use super::expiry::{Clock, Condition, Rescheduling};
use super::{COUNT_NOT_POSITIVE, field_list, log_kept_expiries, pack_limits};
use crate::commands::expiry::Unit;
use crate::commands::prelude::*;
use crate::events::Event;

pub(super) const COMMANDS: &[Command] = &[HGETDEL, HGETEX, HSETEX];

const FIELDS_REPEATED: CommandError =
    CommandError::Fixed("ERR FIELDS keyword specified multiple times");
const FIELDS_ABSENT: CommandError = CommandError::Fixed("ERR missing FIELDS argument");
const INVALID_COUNT: CommandError = CommandError::Fixed("ERR invalid number of fields");
const TOO_FEW_FIELDS: CommandError = CommandError::Fixed("ERR wrong number of arguments");
const TIME_MISSING: CommandError = CommandError::Fixed("ERR missing expire time");
const PRESENCE_REPEATED: CommandError =
    CommandError::Fixed("ERR Only one of FXX or FNX arguments can be specified");

const HGETDEL: Command = Command {
    name: "hgetdel",
    syntax: "key FIELDS numfields field ...",
    summary: "Deletes fields, and returns the value that each had, or nil.",
    arity: AtLeast(5),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Delete])],
    run: Handler::Keys(hgetdel),
    ..Command::DEFAULT
};

fn hgetdel(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, is_from_log, mut deleted) = (args.key()?, db.is_loading(), db.elements_to_log());
    db.edit(key, Event::HDel, |hash: &mut Body<Hash>| {
        let (fields, mut is_changed) = (field_list(args, is_from_log, COUNT_NOT_POSITIVE)?, false);
        out.array(fields.len());
        for field in fields {
            out.bulk_or_null(hash.view().get(field));
            if hash.remove(field) {
                deleted.note(field);
                is_changed = true;
            }
        }
        Ok(is_changed)
    })?;
    db.log_as(|log| deleted.log(log, "HDEL", key.bytes));
    Ok(())
}

const HGETEX: Command = Command {
    name: "hgetex",
    syntax: "key [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | PERSIST] FIELDS numfields field ...",
    summary: "Returns the value of each field, or nil, and changes its expiry.",
    arity: AtLeast(5),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Update])],
    run: Handler::Keys(hgetex),
    ..Command::DEFAULT
};

fn hgetex(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let clock = Clock::of(db);
    Rescheduling::run(db, args.key()?, |rescheduling| {
        let Options { fields, expiry, .. } = Options::parse(args, Verb::Get, clock)?;
        if expiry.is_some() {
            rescheduling.prepare();
        }
        out.array(fields.len());
        for field in fields.iter() {
            out.bulk_or_null(rescheduling.hash.view().get(field));
            match expiry {
                Some(Ttl::Until(at_ms)) => _ = rescheduling.expire(field, at_ms, Condition::Always),
                Some(Ttl::Never) => _ = rescheduling.persist(field),
                Some(Ttl::Keep) | None => {}
            }
        }
        Ok(())
    })
}

const HSETEX: Command = Command {
    name: "hsetex",
    syntax: "key [FNX | FXX] [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | KEEPTTL] FIELDS numfields <field value> ...",
    summary: "Sets fields and their expiry, and returns 1 if it did. FNX requires that none of them exists, and FXX that all do.",
    arity: AtLeast(6),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Update])],
    run: Handler::Keys(hsetex),
    ..Command::DEFAULT
};

fn hsetex(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, limits) = (args.key()?, pack_limits(db.config()));
    let Options { fields, expiry, must_exist } = Options::parse(args, Verb::Set, Clock::of(db))?;
    let names = || fields.iter().step_by(2);
    let old = if expiry.is_some() { OldExpiry::Keep } else { OldExpiry::Remove };
    let mut is_set = false;
    db.edit(key, Event::HSet, |hash: &mut Body<Hash>| {
        is_set = must_exist.is_none_or(|must| names().all(|it| hash.view().contains(it) == must));
        if is_set {
            hash.expect(fields.len() / 2, limits);
            for (field, value) in names().zip(fields.skip(1).iter().step_by(2)) {
                hash.set(field, value, old, limits);
            }
        }
        Ok(is_set)
    })?;
    db.log_as(|log| {
        log.command("HSET").arg(key.bytes).args(fields);
        if expiry == Some(Ttl::Keep) {
            log_kept_expiries(db, key, names(), log);
        }
    });
    out.flag(is_set);
    let (true, Some(Ttl::Until(at_ms))) = (is_set, expiry) else { return Ok(()) };
    Rescheduling::run(db, key, |rescheduling| {
        rescheduling.prepare();
        names().for_each(|field| _ = rescheduling.expire(field, at_ms, Condition::Always));
        Ok(())
    })
}

#[derive(Clone, Copy)]
enum Verb {
    Get,
    Set,
}

/// What follows the key in `HGETEX` and `HSETEX`, in any order.
struct Options<'a> {
    /// Each followed by its value, if they are to be set.
    fields: levee_protocol::Args<'a>,
    expiry: Option<Ttl>,
    /// Whether all the fields must exist, or none of them.
    must_exist: Option<bool>,
}

impl<'a> Options<'a> {
    fn parse(args: &mut Args<'a>, verb: Verb, clock: Clock) -> Result<Self> {
        let (mut fields, mut expiry, mut must_exist) = (None, None, None);
        while let Some(option) = args.keyword() {
            let unit = Unit::of_option(&option);
            match (&*option, verb) {
                (b"FIELDS", _) if fields.is_some() => return Err(FIELDS_REPEATED),
                (b"FIELDS", _) => fields = Some(verb.counted_fields(args)?),
                (b"FNX" | b"FXX", Verb::Set) if must_exist.is_some() => {
                    return Err(PRESENCE_REPEATED);
                }
                (name @ (b"FNX" | b"FXX"), Verb::Set) => must_exist = Some(name == b"FXX"),
                (name, _) if unit.is_none() && name != verb.timeless_option().0.as_bytes() => {
                    return Err(CommandError::quoting("unknown argument: ", option.given, ""));
                }
                _ if expiry.is_some() => return Err(verb.expiry_repeated()),
                _ => {
                    expiry = Some(match unit {
                        Some(_) if args.is_empty() => return Err(TIME_MISSING),
                        Some(unit) => Ttl::Until(clock.parse_time(args, unit)?),
                        None => verb.timeless_option().1,
                    });
                }
            }
        }
        Ok(Self { fields: fields.ok_or(FIELDS_ABSENT)?, expiry, must_exist })
    }
}

impl Verb {
    /// The option about expiry that takes no time.
    fn timeless_option(self) -> (&'static str, Ttl) {
        match self {
            Self::Get => ("PERSIST", Ttl::Never),
            Self::Set => ("KEEPTTL", Ttl::Keep),
        }
    }

    fn expiry_repeated(self) -> CommandError {
        let (option, _) = self.timeless_option();
        CommandError::other(format_args!(
            "Only one of EX, PX, EXAT, PXAT or {option} arguments can be specified"
        ))
    }

    /// Reads what follows `FIELDS`.
    fn counted_fields<'a>(self, args: &mut Args<'a>) -> Result<levee_protocol::Args<'a>> {
        let count = args.optional().ok_or(CommandError::WrongArity(args.command().name))?;
        let count = parse_i64(count).and_then(|it| i32::try_from(it).ok());
        let Some(count @ 1..) = count else { return Err(INVALID_COUNT) };
        let args_per_field = match self {
            Self::Get => 1,
            Self::Set => 2,
        };
        args.some(count as usize * args_per_field).ok_or(TOO_FEW_FIELDS)
    }
}
