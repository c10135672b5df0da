//! Reading through a lease, with a token or without, and filling.

use levee_store::Key;

use super::super::expiry::Deadline;
use super::super::prelude::*;
use super::tags;
use crate::cache::{Reader, Style, Token};
use crate::events::Event;
use crate::keyspace::Answer;
use crate::waiting::Wait;

pub(super) const COMMANDS: &[Command] = &[CACHE_GET, CACHE_FILL, CACHE_RELEASE];

const NEGATIVE_WAIT: CommandError = CommandError::Fixed("ERR timeout is negative");

const CACHE_GET: Command = Command {
    name: "cache.get",
    syntax: "key [WAIT milliseconds]",
    summary: "Returns a state, the string at a key, and a token if the caller is to load it.",
    arity: AtLeast(2),
    flags: Flags::of(&[ReadOnly, Fast, ReadsThrough]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    tips: &[tips::VARIES],
    run: Handler::Keys(get),
    ..Command::DEFAULT
};

fn get(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let wait_ms = if args.len() == 1 { None } else { Some(wait_ms(args)?) };
    let Some(string) = db.usual_string(args.first_key()) else {
        return get_unusual(db, args, wait_ms, out);
    };
    write_hit(Str::Inline(string), out);
    Ok(())
}

#[inline(never)]
fn get_unusual(db: &mut Keyspace, args: &Args, wait_ms: Option<i64>, out: &mut Reply) -> Result {
    let key = args.first_key();
    if db.is_read_through(key) {
        let is_loaded = db.await_loads([key].into_iter(), wait_ms)?;
        let answer = if is_loaded { db.read_through(key)? } else { Answer::Busy };
        write_answer(answer, Style::WithToken, out);
        return Ok(());
    }
    let Some(string) = db.fresh_string(key)? else {
        return ask(db, key, Style::WithToken, wait_ms, out);
    };
    write_hit(string, out);
    Ok(())
}

#[inline(always)]
fn write_hit(string: Str, out: &mut Reply) {
    out.array(3);
    out.word(b"hit");
    Str::reply(Some(string), out);
    out.null();
}

#[inline(never)]
fn wait_ms(args: &Args) -> Result<i64> {
    let mut args = args.after(1).ok_or(CommandError::Syntax)?;
    if args.len() != 2 || args.keyword().as_deref() != Some(b"WAIT") {
        return Err(CommandError::Syntax);
    }
    Some(args.integer()?).filter(|&ms| ms >= 0).ok_or(NEGATIVE_WAIT)
}

/// A plain read under `cache-aside`. It waits for no longer than `wait_ms`, if that is given.
#[inline(never)]
pub(in super::super) fn get_aside(
    db: &mut Keyspace,
    key: Key,
    wait_ms: Option<i64>,
    out: &mut Reply,
) -> Result {
    let Some(string) = db.fresh_string(key)? else {
        return ask(db, key, Style::Plain, wait_ms, out);
    };
    Str::reply(Some(string), out);
    Ok(())
}

#[inline(never)]
fn ask(db: &mut Keyspace, key: Key, style: Style, wait_ms: Option<i64>, out: &mut Reply) -> Result {
    let (reader, deadline_ms) = db.reader(key, style, wait_ms);
    if try_to_answer(db, key, &reader, out)? {
        return Ok(());
    }
    let waiting = Reader { has_waited: true, ..reader.clone() };
    let attempt =
        move |db: &mut Keyspace, key: Key, out: &mut Reply| try_to_answer(db, key, &waiting, out);
    Err(Wait::for_load(key, reader, deadline_ms, attempt))
}

fn try_to_answer(db: &mut Keyspace, key: Key, reader: &Reader, out: &mut Reply) -> Result<bool> {
    Ok(db.ask(key, reader)?.map(|answer| write_answer(answer, reader.style, out)).is_some())
}

fn write_answer(answer: Answer, style: Style, out: &mut Reply) {
    let (state, value, token) = match answer {
        Answer::Hit(value) => ("hit", Some(value), None),
        Answer::Stale(value) => ("stale", Some(value), None),
        Answer::Refresh(value, token) => ("refresh", Some(value), Some(token)),
        Answer::Load(token) => ("load", None, Some(token)),
        Answer::Absent => ("absent", None, None),
        Answer::Busy => ("busy", None, None),
    };
    let value = value.as_ref().map(Str::of_shared);
    if style == Style::Plain {
        Str::reply(value.filter(|_| token.is_none()), out);
    } else {
        out.array(3);
        out.bulk(state);
        Str::reply(value, out);
        out.bulk_or_null(token.map(Token::text));
    }
}

const CACHE_FILL: Command = Command {
    name: "cache.fill",
    syntax: "key token <VALUE value | ABSENT> [PX milliseconds | EX seconds] [TAGS tag ...]",
    summary: "Stores what has been loaded, and returns 1 if the lease was still good.",
    arity: AtLeast(4),
    flags: Flags::of(&[Write, DenyOom, Brief, Unhurried]),
    keys: &[KeySpec::at(1, &[Overwrites, Update])],
    run: Handler::Keys(fill),
    ..Command::DEFAULT
};

fn fill(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, token) = (args.key()?, Token::parse(args.bytes()?));
    let value = match args.keyword().as_deref() {
        Some(b"VALUE") => Some((args.rest().get(0).unwrap_or_default(), args.string()?)),
        Some(b"ABSENT") => None,
        _ => return Err(CommandError::Syntax),
    };
    let (mut deadline, mut given_tags) = (None, Vec::new());
    while given_tags.is_empty()
        && let Some(option) = args.keyword()
    {
        match &*option {
            b"TAGS" => given_tags = tags(args)?,
            unit => deadline = Some(Deadline::parse(unit, args, deadline)?),
        }
    }
    let expiry_ms = deadline.map(|deadline| deadline.resolve(db.now_ms(), args)).transpose()?;

    let is_good = db.redeem(key, token, &given_tags);
    match value {
        _ if !is_good => db.count_refused_fill(key),
        Some((string, value)) => {
            db.fill(key, value, expiry_ms.into(), &given_tags, Some(Event::Set), 0);
            db.log_as_string(key, string, expiry_ms.into());
        }
        None => db.fill_absence(key, expiry_ms, &given_tags),
    }
    out.flag(is_good);
    Ok(())
}

const CACHE_RELEASE: Command = Command {
    name: "cache.release",
    syntax: "key token",
    summary: "Gives a lease up for the next waiter, and returns 1 if it was still good.",
    arity: Exactly(3),
    flags: Flags::of(&[Fast, Unhurried]),
    keys: &[KeySpec::at(1, &[Changes, Update])],
    categories: &["write"],
    run: Handler::Keys(release),
    ..Command::DEFAULT
};

fn release(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    out.flag(db.redeem(args.key()?, Token::parse(args.bytes()?), &[]));
    Ok(())
}
