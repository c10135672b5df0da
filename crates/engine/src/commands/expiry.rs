//! Setting and reading the times at which keys expire.

use levee_store::Key;

use super::prelude::*;
use crate::args::integer;

pub(super) const COMMANDS: &[Command] =
    &[EXPIRE, PEXPIRE, EXPIREAT, PEXPIREAT, PERSIST, TTL, PTTL, EXPIRETIME, PEXPIRETIME];

/// How a time is given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    Seconds,
    Milliseconds,
    UnixSeconds,
    UnixMilliseconds,
}

impl Unit {
    /// The unit of the amount that follows an option, which must be in capitals.
    #[inline]
    pub(super) fn of_option(option: &[u8]) -> Option<Self> {
        match option {
            b"EX" => Some(Self::Seconds),
            b"PX" => Some(Self::Milliseconds),
            b"EXAT" => Some(Self::UnixSeconds),
            b"PXAT" => Some(Self::UnixMilliseconds),
            _ => None,
        }
    }

    /// How many milliseconds one is, and the time that they count from.
    pub(super) fn scale_and_origin_ms(self, now_ms: i64) -> (i64, i64) {
        match self {
            Self::Seconds => (1000, now_ms),
            Self::Milliseconds => (1, now_ms),
            Self::UnixSeconds => (1000, 0),
            Self::UnixMilliseconds => (1, 0),
        }
    }

    pub(super) fn to_unix_ms(self, amount: i64, now_ms: i64) -> Option<i64> {
        let (scale, origin_ms) = self.scale_and_origin_ms(now_ms);
        amount.checked_mul(scale)?.checked_add(origin_ms)
    }

    /// A time to come, to the nearest unit.
    fn express(self, at_ms: i64, now_ms: i64) -> u64 {
        let (scale, origin_ms) = self.scale_and_origin_ms(now_ms);
        (at_ms.abs_diff(origin_ms) + scale.unsigned_abs() / 2) / scale.unsigned_abs()
    }
}

/// An expiry given as an option, such as `EX 10`. Its number is checked only once it is needed.
#[derive(Clone, Copy)]
pub(super) struct Deadline<'a> {
    pub(super) unit: Unit,
    pub(super) amount: &'a [u8],
}

impl<'a> Deadline<'a> {
    /// Reads the amount after `option`. An `earlier` one may be replaced, but only in its own unit.
    #[inline]
    pub(super) fn parse(option: &[u8], args: &mut Args<'a>, earlier: Option<Self>) -> Result<Self> {
        let Some(unit) = Unit::of_option(option) else { return Err(CommandError::Syntax) };
        if earlier.is_some_and(|earlier| earlier.unit != unit) {
            return Err(CommandError::Syntax);
        }
        Ok(Self { unit, amount: args.bytes()? })
    }

    /// The time in Unix milliseconds.
    #[inline]
    pub(super) fn resolve(self, now_ms: i64, args: &Args) -> Result<i64> {
        let amount = Some(integer(self.amount)?).filter(|&amount| amount > 0);
        let at_ms = amount.and_then(|amount| self.unit.to_unix_ms(amount, now_ms));
        at_ms.ok_or_else(|| CommandError::InvalidExpireTime(args.command().name))
    }
}

const EXPIRE: Command = Command {
    name: "expire",
    syntax: "key seconds [NX | XX | GT | LT]",
    summary: "Has a key expire after some seconds, and returns 1 if it will.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Update])],
    run: Handler::Keys(|db, args, out| expire(db, args, Unit::Seconds, out)),
    ..Command::DEFAULT
};

const PEXPIRE: Command = Command {
    name: "pexpire",
    syntax: "key milliseconds [NX | XX | GT | LT]",
    summary: "Has a key expire after some milliseconds.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Update])],
    run: Handler::Keys(|db, args, out| expire(db, args, Unit::Milliseconds, out)),
    ..Command::DEFAULT
};

const EXPIREAT: Command = Command {
    name: "expireat",
    syntax: "key unix-seconds [NX | XX | GT | LT]",
    summary: "Has a key expire at a Unix time in seconds.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Update])],
    run: Handler::Keys(|db, args, out| expire(db, args, Unit::UnixSeconds, out)),
    ..Command::DEFAULT
};

const PEXPIREAT: Command = Command {
    name: "pexpireat",
    syntax: "key unix-milliseconds [NX | XX | GT | LT]",
    summary: "Has a key expire at a Unix time in milliseconds.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Update])],
    run: Handler::Keys(|db, args, out| expire(db, args, Unit::UnixMilliseconds, out)),
    ..Command::DEFAULT
};

fn expire(db: &mut Keyspace, args: &mut Args, unit: Unit, out: &mut Reply) -> Result {
    let (key, amount) = (args.key()?, args.bytes()?);
    let (mut nx, mut xx, mut gt, mut lt) = (false, false, false, false);
    while let Some(option) = args.keyword() {
        match &*option {
            b"NX" => nx = true,
            b"XX" => xx = true,
            b"GT" => gt = true,
            b"LT" => lt = true,
            _ => return Err(CommandError::unsupported_option(option.given)),
        }
    }
    if nx && (xx || gt || lt) {
        return Err(CommandError::ExpireNxWithOthers);
    } else if gt && lt {
        return Err(CommandError::ExpireGtWithLt);
    }
    let at_ms = unit.to_unix_ms(integer(amount)?, db.now_ms());
    let at_ms = at_ms.ok_or(CommandError::InvalidExpireTime(args.command().name))?;

    let ttl = db.ttl(key);
    if ttl.is_none() && at_ms <= db.expiry_clock_ms() {
        // This is a way to delete, and deleting a key that is not there still invalidates it.
        expire_at(db, key, at_ms);
    }
    let applies = ttl.is_some_and(|ttl| match ttl {
        Ttl::Until(current_ms) => !(nx || gt && at_ms <= current_ms || lt && at_ms >= current_ms),
        // A key with no expiry counts as living for ever.
        _ => !(xx || gt),
    });
    out.flag(applies && expire_at(db, key, at_ms));
    Ok(())
}

/// Has a key expire, at once if the time has come, and says whether there was such a key.
pub(super) fn expire_at(db: &mut Keyspace, key: Key, at_ms: i64) -> bool {
    let exists = db.set_expiry(key, Some(at_ms));
    if at_ms <= db.expiry_clock_ms() {
        db.log_as_deletion(key);
    } else {
        db.log_as(|log| _ = log.command("PEXPIREAT").arg(key.bytes).number(at_ms));
    }
    exists
}

const PERSIST: Command = Command {
    name: "persist",
    syntax: "key",
    summary: "Removes a key's expiry, and returns 1 if it had one.",
    arity: Exactly(2),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Update])],
    run: Handler::Keys(persist),
    ..Command::DEFAULT
};

fn persist(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    let expires = matches!(db.ttl(key), Some(Ttl::Until(_)));
    out.flag(expires && db.set_expiry(key, None));
    Ok(())
}

const TTL: Command = Command {
    name: "ttl",
    syntax: "key",
    summary: "Returns the seconds that a key has left: -1 if it has no expiry, -2 if it does not exist.",
    arity: Exactly(2),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    tips: &[tips::VARIES],
    run: Handler::Keys(|db, args, out| report(db, args, Unit::Seconds, out)),
    ..Command::DEFAULT
};

const PTTL: Command = Command {
    name: "pttl",
    syntax: "key",
    summary: "Returns the milliseconds that a key has left.",
    arity: Exactly(2),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    tips: &[tips::VARIES],
    run: Handler::Keys(|db, args, out| report(db, args, Unit::Milliseconds, out)),
    ..Command::DEFAULT
};

const EXPIRETIME: Command = Command {
    name: "expiretime",
    syntax: "key",
    summary: "Returns the Unix time in seconds at which a key expires.",
    arity: Exactly(2),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    run: Handler::Keys(|db, args, out| report(db, args, Unit::UnixSeconds, out)),
    ..Command::DEFAULT
};

const PEXPIRETIME: Command = Command {
    name: "pexpiretime",
    syntax: "key",
    summary: "Returns the Unix time in milliseconds at which a key expires.",
    arity: Exactly(2),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    run: Handler::Keys(|db, args, out| report(db, args, Unit::UnixMilliseconds, out)),
    ..Command::DEFAULT
};

fn report(db: &mut Keyspace, args: &mut Args, unit: Unit, out: &mut Reply) -> Result {
    match db.read_entry(args.key()?).map(|entry| entry.expiry_ms) {
        None => out.integer(-2),
        Some(None) => out.integer(-1),
        Some(Some(at_ms)) => out.integer(unit.express(at_ms, db.now_ms())),
    }
    Ok(())
}
