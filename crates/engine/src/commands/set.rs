//! Storing whole strings.

use levee_protocol::parse_i64;
use levee_store::{Key, NewValue};
use smallvec::SmallVec;

use super::conditions::Condition;
use super::expiry::{Deadline, Unit};
use super::prelude::*;
use crate::args::Keyword;
use crate::cache::Admission;
use crate::command::KeyFlag;
use crate::events::Event;

pub(super) const COMMANDS: &[Command] = &[SET, SETNX, SETEX, PSETEX, GETSET, MSET, MSETNX, MSETEX];

const BAD_KEY_COUNT: CommandError = CommandError::Fixed("ERR invalid numkeys value");
const TOO_FEW_PAIRS: CommandError = CommandError::Fixed("ERR wrong number of key-value pairs");

const SET: Command = Command {
    name: "set",
    syntax: "key value [NX | XX | IFEQ old | IFNE old | IFDEQ digest | IFDNE digest] [GET] [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | KEEPTTL]",
    summary: "Stores a string at a key, replacing a value of any type.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, DenyOom, Brief]),
    keys: &[KeySpec {
        exact_flags: Some(set_key_flags),
        ..KeySpec::at(1, &[Changes, Access, Update])
    }],
    run: Handler::Keys(set),
    ..Command::DEFAULT
};

fn set_key_flags(request: levee_protocol::Args) -> &'static [KeyFlag] {
    let options = request.skip(3);
    if options.iter().any(|option| &*Keyword::new(option) == b"GET") {
        &[Changes, Access, Update]
    } else if Condition::is_among(options) {
        &[Changes, Update]
    } else {
        &[Overwrites, Update]
    }
}

/// The options that `SET` and `MSETEX` share.
#[derive(Default)]
struct Options<'a> {
    must_exist: Option<bool>,
    keep_ttl: bool,
    deadline: Option<Deadline<'a>>,
}

impl<'a> Options<'a> {
    #[inline(always)]
    fn parse(&mut self, option: &[u8], args: &mut Args<'a>) -> Result {
        match option {
            b"NX" if self.must_exist != Some(true) => self.must_exist = Some(false),
            b"XX" if self.must_exist != Some(false) => self.must_exist = Some(true),
            b"KEEPTTL" if self.deadline.is_none() => self.keep_ttl = true,
            unit if !self.keep_ttl => {
                self.deadline = Some(Deadline::parse(unit, args, self.deadline)?)
            }
            _ => return Err(CommandError::Syntax),
        }
        Ok(())
    }

    #[inline(always)]
    fn ttl(&self, db: &Keyspace, args: &Args) -> Result<Ttl> {
        Ok(match self.deadline {
            Some(deadline) => Ttl::Until(deadline.resolve(db.now_ms(), args)?),
            None if self.keep_ttl => Ttl::Keep,
            None => Ttl::Never,
        })
    }

    #[inline(always)]
    fn allow(&self, db: &mut Keyspace, key: Key, admission: Admission) -> bool {
        match self.must_exist {
            None => true,
            Some(true) => db.read_for_write(key).is_some(),
            Some(false) => db.is_vacant(key, admission),
        }
    }
}

fn set(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let Some(home) = db.plain_home(args.first_key()).filter(|_| args.len() == 2) else {
        return set_with_options(db, args, out);
    };
    db.set_plainly(home, args.key()?, args.string()?);
    out.ok();
    Ok(())
}

/// Kept apart, because its many variables would slow the usual case.
#[inline(never)]
fn set_with_options(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, string, value) = (args.key()?, next_bytes(args), args.string()?);
    let (mut options, mut get, mut comparison) = (Options::default(), false, None);
    while let Some(option) = args.keyword() {
        match &*option {
            b"GET" => get = true,
            name if let Some(condition) = Condition::named(name)
                && options.must_exist.is_none()
                && comparison.is_none_or(|(earlier, _)| earlier == condition) =>
            {
                comparison = Some((condition, args.bytes()?));
            }
            other => options.parse(other, args)?,
        }
    }
    let ttl = options.ttl(db, args)?;

    if get {
        Str::reply(db.string(key)?, out);
    }
    let admission = db.admit(key);
    let proceeds = options.allow(db, key, admission)
        && match comparison {
            Some((condition, expected)) => condition.holds(db.string_for_write(key)?, expected)?,
            None => true,
        };
    if proceeds {
        db.put_admitted(admission, key, value, ttl, Event::Set);
        db.log_as_string(key, string, ttl);
    }
    match (get, proceeds) {
        (true, _) => {}
        (false, true) => out.ok(),
        (false, false) => out.null(),
    }
    Ok(())
}

/// The argument that comes next, without moving past it.
#[inline(always)]
fn next_bytes<'a>(args: &Args<'a>) -> &'a [u8] {
    args.rest().get(0).unwrap_or_default()
}

const SETNX: Command = Command {
    name: "setnx",
    syntax: "key value",
    summary: "Stores a string unless the key exists, and returns 1 if it did.",
    arity: Exactly(3),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Overwrites, Insert])],
    run: Handler::Keys(setnx),
    ..Command::DEFAULT
};

fn setnx(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    let admission = db.admit(key);
    let is_new = db.is_vacant(key, admission);
    if is_new {
        let string = next_bytes(args);
        db.put_admitted(admission, key, args.string()?, Ttl::Never, Event::Set);
        // As a fill it may replace a value, which it would not when it was replayed.
        db.log_as_string(key, string, Ttl::Never);
    }
    out.flag(is_new);
    Ok(())
}

const SETEX: Command = Command {
    name: "setex",
    syntax: "key seconds value",
    summary: "Stores a string that expires after some seconds.",
    arity: Exactly(4),
    flags: Flags::of(&[Write, DenyOom, Brief]),
    keys: &[KeySpec::at(1, &[Overwrites, Update])],
    run: Handler::Keys(|db, args, out| set_expiring(db, args, Unit::Seconds, out)),
    ..Command::DEFAULT
};

const PSETEX: Command = Command {
    name: "psetex",
    syntax: "key milliseconds value",
    summary: "Stores a string that expires after some milliseconds.",
    arity: Exactly(4),
    flags: Flags::of(&[Write, DenyOom, Brief]),
    keys: &[KeySpec::at(1, &[Overwrites, Update])],
    run: Handler::Keys(|db, args, out| set_expiring(db, args, Unit::Milliseconds, out)),
    ..Command::DEFAULT
};

fn set_expiring(db: &mut Keyspace, args: &mut Args, unit: Unit, out: &mut Reply) -> Result {
    let key = args.key()?;
    let expiry_ms = Deadline { unit, amount: args.bytes()? }.resolve(db.now_ms(), args)?;
    let (string, ttl) = (next_bytes(args), Ttl::Until(expiry_ms));
    db.set(key, args.string()?, ttl);
    db.log_as_string(key, string, ttl);
    out.ok();
    Ok(())
}

const GETSET: Command = Command {
    name: "getset",
    syntax: "key value",
    summary: "Stores a string, and returns the one that it replaced.",
    arity: Exactly(3),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Update])],
    run: Handler::Keys(getset),
    ..Command::DEFAULT
};

fn getset(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    Str::reply(db.string(key)?, out);
    db.set(key, args.string()?, Ttl::Never);
    Ok(())
}

const MSET: Command = Command {
    name: "mset",
    syntax: "<key value> ...",
    summary: "Stores several strings at once.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, DenyOom, Brief]),
    keys: &[KeySpec::range(1, -1, 2, &[Overwrites, Update])],
    tips: &[tips::TO_EACH_KEYS_SHARD, tips::ALL_MUST_SUCCEED],
    run: Handler::Keys(mset),
    ..Command::DEFAULT
};

fn mset(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    args.expect_groups_of(2)?;
    for _ in 0..args.len() / 2 {
        let key = args.key()?;
        let admission = db.admit(key);
        put_one_of_several(db, admission, key, args.string()?, Ttl::Never);
    }
    out.ok();
    Ok(())
}

const MSETNX: Command = Command {
    name: "msetnx",
    syntax: "<key value> ...",
    summary: "Stores several strings if none of their keys exists, and returns 1 if it did.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, DenyOom, Brief]),
    keys: &[KeySpec::range(1, -1, 2, &[Overwrites, Insert])],
    run: Handler::Keys(msetnx),
    ..Command::DEFAULT
};

fn msetnx(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    args.expect_groups_of(2)?;
    put_all_or_none(db, args, &Options { must_exist: Some(false), ..Options::default() }, out)
}

const MSETEX: Command = Command {
    name: "msetex",
    syntax: "numkeys <key value> ... [NX | XX] [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | KEEPTTL]",
    summary: "Stores several strings with one expiry, or none of them, and returns 1 if it did.",
    arity: AtLeast(4),
    flags: Flags::of(&[Write, DenyOom, Brief]),
    keys: &[KeySpec::counted_groups(1, 2, &[Overwrites, Update])],
    tips: &[tips::TO_EACH_KEYS_SHARD, tips::ALL_MUST_SUCCEED],
    run: Handler::Keys(msetex),
    ..Command::DEFAULT
};

fn msetex(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let count = match parse_i64(args.bytes()?).map(i32::try_from) {
        Some(Ok(count @ 1..)) => count as usize,
        _ => return Err(BAD_KEY_COUNT),
    };
    let mut rest = args.after(2 * count).ok_or(TOO_FEW_PAIRS)?;
    let mut options = Options::default();
    while let Some(option) = rest.keyword() {
        options.parse(&option, &mut rest)?;
    }
    put_all_or_none(db, args, &options, out)
}

/// Stores the pairs that come next, if the options allow each of them.
fn put_all_or_none(
    db: &mut Keyspace,
    args: &mut Args,
    options: &Options,
    out: &mut Reply,
) -> Result {
    let ttl = options.ttl(db, args)?;
    let admitted: SmallVec<[_; 64]> = args.declared_keys().map(|key| db.admit(key)).collect();
    let proceeds = args.declared_keys().zip(&admitted).all(|(key, &it)| options.allow(db, key, it));
    for admission in admitted.into_iter().filter(|_| proceeds) {
        let (key, string) = (args.key()?, next_bytes(args));
        put_one_of_several(db, admission, key, args.string()?, ttl);
        db.log_as_string(key, string, ttl);
    }
    out.flag(proceeds);
    Ok(())
}

/// As in Redis, `set` comes after any `expire` here.
#[inline(always)]
fn put_one_of_several(
    db: &mut Keyspace,
    admission: Admission,
    key: Key,
    value: NewValue,
    ttl: Ttl,
) {
    db.put_admitted(admission, key, value, ttl, None);
    if !matches!(admission, Admission::Dropped | Admission::Stopgap) {
        db.announce(key, Event::Set);
    }
}
