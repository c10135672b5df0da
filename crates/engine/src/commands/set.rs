//! Storing whole strings.

use super::expiry::{Deadline, Unit};
use super::prelude::*;
use crate::args::Keyword;
use crate::command::KeyFlag;

pub(super) const COMMANDS: &[Command] = &[SET, SETNX, SETEX, PSETEX, GETSET, MSET, MSETNX];

const SET: Command = Command {
    name: "set",
    syntax: "key value [NX | XX] [GET] [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | KEEPTTL]",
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
    let reads = request.skip(3).iter().any(|option| &*Keyword::new(option) == b"GET");
    if reads { &[Changes, Access, Update] } else { &[Overwrites, Update] }
}

fn set(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, value) = (args.key()?, args.string()?);
    let (mut must_exist, mut get, mut keep_ttl, mut deadline) = (None, false, false, None);
    while let Some(option) = args.keyword() {
        match &*option {
            b"NX" if must_exist != Some(true) => must_exist = Some(false),
            b"XX" if must_exist != Some(false) => must_exist = Some(true),
            b"GET" => get = true,
            b"KEEPTTL" if deadline.is_none() => keep_ttl = true,
            unit if !keep_ttl => deadline = Some(Deadline::parse(unit, args, deadline)?),
            _ => return Err(CommandError::Syntax),
        }
    }
    let ttl = match deadline {
        Some(deadline) => Ttl::Until(deadline.resolve(db.now_ms(), args)?),
        None if keep_ttl => Ttl::Keep,
        None => Ttl::Never,
    };

    if get {
        Str::reply(db.string(key)?, out);
    }
    let proceeds = must_exist.is_none_or(|must| must == db.read_for_write(key).is_some());
    if proceeds {
        db.put(key, value, ttl);
    }
    match (get, proceeds) {
        (true, _) => {}
        (false, true) => out.ok(),
        (false, false) => out.null(),
    }
    Ok(())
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
    let is_new = db.read_for_write(key).is_none();
    if is_new {
        db.put(key, args.string()?, Ttl::Never);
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
    db.put(key, args.string()?, Ttl::Until(expiry_ms));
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
    db.put(key, args.string()?, Ttl::Never);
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
    put_pairs(db, args)?;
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
    let all_new = args.declared_keys().all(|key| db.read_for_write(key).is_none());
    if all_new {
        put_pairs(db, args)?;
    }
    out.flag(all_new);
    Ok(())
}

fn put_pairs(db: &mut Keyspace, args: &mut Args) -> Result {
    while !args.is_empty() {
        db.put(args.key()?, args.string()?, Ttl::Never);
    }
    Ok(())
}
