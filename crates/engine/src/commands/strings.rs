//! Reading strings, and changing parts of them.

use std::ops::Range;

use levee_store::Key;

use super::cache::leases::get_aside;
use super::cache::origins::get_through;
use super::expiry::{Deadline, expire_at};
use super::prelude::*;
use crate::events::Event;

pub(super) const COMMANDS: &[Command] =
    &[GET, MGET, GETDEL, GETEX, STRLEN, GETRANGE, SUBSTR, APPEND, SETRANGE];

const GET: Command = Command {
    name: "get",
    syntax: "key",
    summary: "Returns the string at a key, or nil.",
    arity: Exactly(2),
    flags: Flags::of(&[ReadOnly, Fast, ReadsThrough]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    run: Handler::Keys(get),
    ..Command::DEFAULT
};

fn get(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let Some(string) = db.usual_string(args.first_key()) else { return get_unusual(db, args, out) };
    out.bulk(string);
    Ok(())
}

#[inline(never)]
fn get_unusual(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    if db.is_cache_aside(key) {
        return get_aside(db, key, None, out);
    } else if db.is_read_through(key) {
        db.await_loads([key].into_iter(), None)?;
        return get_through(db, key, out);
    }
    Str::reply(db.string(key)?, out);
    Ok(())
}

const MGET: Command = Command {
    name: "mget",
    syntax: "key ...",
    summary: "Returns the string at each key, or nil where there is none.",
    arity: AtLeast(2),
    flags: Flags::of(&[ReadOnly, Fast, ReadsThrough]),
    keys: &[KeySpec::from(1, &[Reads, Access])],
    tips: &[tips::TO_EACH_KEYS_SHARD],
    run: Handler::Keys(mget),
    ..Command::DEFAULT
};

fn mget(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    db.await_loads(args.declared_keys(), None)?;
    out.array(args.len());
    for key in args.keys() {
        if db.is_cache_aside(key) {
            get_aside(db, key, Some(0), out).unwrap_or_else(|_wrong_type| out.null());
        } else if db.is_read_through(key) {
            match get_through(db, key, out) {
                Err(CommandError::WrongType) => out.null(),
                result => result?,
            }
        } else {
            Str::reply(db.string(key).unwrap_or(None), out);
        }
    }
    Ok(())
}

const GETDEL: Command = Command {
    name: "getdel",
    syntax: "key",
    summary: "Returns the string at a key, and deletes the key.",
    arity: Exactly(2),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Delete])],
    run: Handler::Keys(getdel),
    ..Command::DEFAULT
};

fn getdel(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    Str::reply(db.string(key)?, out);
    db.remove(key);
    Ok(())
}

const GETEX: Command = Command {
    name: "getex",
    syntax: "key [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | PERSIST]",
    summary: "Returns the string at a key, and sets or removes its expiry.",
    arity: AtLeast(2),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Update])],
    run: Handler::Keys(getex),
    ..Command::DEFAULT
};

fn getex(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    let (mut deadline, mut persist) = (None, false);
    while let Some(option) = args.keyword() {
        match &*option {
            b"PERSIST" if deadline.is_none() => persist = true,
            unit if !persist => deadline = Some(Deadline::parse(unit, args, deadline)?),
            _ => return Err(CommandError::Syntax),
        }
    }

    if db.is_cache_aside(key) && !db.contains(key) {
        return get_aside(db, key, Some(0), out);
    }
    let Some(string) = db.string(key)? else {
        out.null();
        return Ok(());
    };
    Str::reply(Some(string), out);
    if let Some(deadline) = deadline {
        expire_at(db, key, deadline.resolve(db.now_ms(), args)?);
    } else if persist && db.ttl(key) != Some(Ttl::Never) {
        db.set_expiry(key, None);
    }
    Ok(())
}

const STRLEN: Command = Command {
    name: "strlen",
    syntax: "key",
    summary: "Returns the length in bytes of the string at a key.",
    arity: Exactly(2),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads])],
    run: Handler::Keys(strlen),
    ..Command::DEFAULT
};

fn strlen(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    out.integer(db.string(args.key()?)?.map_or(0, |string| string.bytes().len()));
    Ok(())
}

const GETRANGE: Command = Command {
    name: "getrange",
    syntax: "key start end",
    summary: "Returns the bytes of a string from one offset to another. Negative ones count from the end.",
    arity: Exactly(4),
    flags: Flags::of(&[ReadOnly, Brief]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    run: Handler::Keys(getrange),
    ..Command::DEFAULT
};

const SUBSTR: Command =
    Command { name: "substr", summary: "An old name for `GETRANGE`.", ..GETRANGE };

fn getrange(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, start, end) = (args.key()?, args.integer()?, args.integer()?);
    let string = db.string(key)?.unwrap_or(Str::Inline(b""));
    if end < start && start < 0 {
        out.bulk(b"");
        return Ok(());
    }
    let range = substring_range(start, end, string.bytes().len() as u64);
    let range = range.start as usize..range.end as usize;
    match string {
        // A reply keeps the whole string alive, but counts against its client only for its part.
        Str::Shared(bytes) if range.len() > bytes.len() / 2 => {
            out.shared_bulk(bytes.slice(range));
        }
        _ => out.bulk(&string.bytes()[range]),
    }
    Ok(())
}

/// The positions from `start` to `end` inclusive, where negative ones count from the end. Unlike
/// in a list, an `end` before the beginning is taken as the first position.
pub(super) fn substring_range(start: i64, end: i64, len: u64) -> Range<u64> {
    let offset = |given: i64| u64::try_from(given).unwrap_or(len.saturating_add_signed(given));
    let end = len.min(offset(end) + 1);
    offset(start).min(end)..end
}

const APPEND: Command = Command {
    name: "append",
    syntax: "key value",
    summary: "Adds bytes to the end of a string, and returns its new length.",
    arity: Exactly(3),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Insert])],
    run: Handler::Keys(append),
    ..Command::DEFAULT
};

fn append(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    match db.string_for_write(key)?.map(|string| string.bytes().len()) {
        Some(len) => out.integer(overwrite(db, key, len, len, args.bytes()?, Event::Append)?),
        None => {
            out.integer(args.rest().get(0).map_or(0, <[u8]>::len));
            db.put(key, args.string()?, Ttl::Never, Event::Append);
        }
    }
    Ok(())
}

const SETRANGE: Command = Command {
    name: "setrange",
    syntax: "key offset value",
    summary: "Overwrites part of a string, padding it with zeros if need be, and returns its length.",
    arity: Exactly(4),
    flags: Flags::of(&[Write, DenyOom]),
    keys: &[KeySpec::at(1, &[Changes, Update])],
    run: Handler::Keys(setrange),
    ..Command::DEFAULT
};

fn setrange(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    let offset = usize::try_from(args.integer()?).map_err(|_| CommandError::OffsetOutOfRange)?;
    let len = db.string_for_write(key)?.map_or(0, |string| string.bytes().len());
    out.integer(match args.bytes()? {
        [] => len,
        bytes => overwrite(db, key, len, offset, bytes, Event::SetRange)?,
    });
    Ok(())
}

/// Writes `bytes` into a string of `len` bytes, and returns its new length.
fn overwrite(
    db: &mut Keyspace,
    key: Key,
    len: usize,
    offset: usize,
    bytes: &[u8],
    event: Event,
) -> Result<usize> {
    let end = offset + bytes.len();
    if end as u64 > db.max_string_bytes() {
        return Err(CommandError::StringTooLong);
    }
    db.check_growth(len, end)?;
    Ok(db.edit_string(key, end, event, |string| {
        string[offset..end].copy_from_slice(bytes);
        string.len()
    }))
}
