//! Pushing to either end of a list, and popping at once or as soon as there is an element.

use levee_store::Key;
use levee_store::types::list::End::{self, Back, Front};

use super::{ENDS, edit, intent, item, popped, pushed, write_item};
use crate::commands::elements::{MultiPop, deadline_after_seconds, pop_count};
use crate::commands::prelude::*;
use crate::waiting::{Attempt, Manner, Wait, try_each};

pub(super) const COMMANDS: &[Command] =
    &[LPUSH, RPUSH, LPUSHX, RPUSHX, LPOP, RPOP, BLPOP, BRPOP, LMPOP, BLMPOP];

/// What a push does if there is no such key.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Missing {
    Create,
    Skip,
}

const LPUSH: Command = Command {
    name: "lpush",
    syntax: "key element ...",
    summary: "Adds each element in turn to the front of a list.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Insert])],
    run: Handler::Keys(|db, args, out| push(db, args, Front, Missing::Create, out)),
    ..Command::DEFAULT
};

const RPUSH: Command = Command {
    name: "rpush",
    syntax: "key element ...",
    summary: "Adds elements to the back of a list.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Insert])],
    run: Handler::Keys(|db, args, out| push(db, args, Back, Missing::Create, out)),
    ..Command::DEFAULT
};

const LPUSHX: Command = Command {
    name: "lpushx",
    syntax: "key element ...",
    summary: "Adds each element in turn to the front of a list, if the list exists.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Insert])],
    run: Handler::Keys(|db, args, out| push(db, args, Front, Missing::Skip, out)),
    ..Command::DEFAULT
};

const RPUSHX: Command = Command {
    name: "rpushx",
    syntax: "key element ...",
    summary: "Adds elements to the back of a list, if the list exists.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Insert])],
    run: Handler::Keys(|db, args, out| push(db, args, Back, Missing::Skip, out)),
    ..Command::DEFAULT
};

fn push(db: &mut Keyspace, args: &mut Args, end: End, missing: Missing, out: &mut Reply) -> Result {
    edit(db, args.key()?, pushed(end), |list| {
        let is_wanted = missing == Missing::Create || !list.view().is_empty();
        while is_wanted && !args.is_empty() {
            list.push(end, item(&args.string()?));
        }
        out.integer(list.view().len());
        Ok(is_wanted)
    })?;
    Ok(())
}

/// Pops an element, and says whether there was one. If so, it follows whatever `begin` writes.
#[inline]
fn pop_one(
    db: &mut Keyspace,
    key: Key,
    end: End,
    out: &mut Reply,
    begin: impl FnOnce(&mut Reply),
) -> Result<bool> {
    edit(db, key, popped(end), |list| {
        let Some(item) = list.view().peek(end) else { return Ok(false) };
        begin(out);
        write_item(item, out);
        list.shorten(end, 1);
        Ok(true)
    })
}

/// The same for an array of up to `count` elements. It says whether there was a list.
fn pop_several(
    db: &mut Keyspace,
    key: Key,
    (end, count): (End, usize),
    out: &mut Reply,
    begin: impl FnOnce(&mut Reply),
) -> Result<bool> {
    let mut exists = false;
    edit(db, key, popped(end), |list| {
        let (items, count) = (list.view().items_from(0), count.min(list.view().len()));
        exists = !list.view().is_empty();
        if exists {
            begin(out);
            out.array(count);
        }
        match end {
            Front => items.take(count).for_each(|item| write_item(item, out)),
            Back => items.rev().take(count).for_each(|item| write_item(item, out)),
        }
        list.shorten(end, count);
        Ok(count > 0)
    })?;
    Ok(exists)
}

/// Opens a reply that names the key before its elements.
fn name(key: Key, out: &mut Reply) {
    out.array(2);
    out.bulk(key.bytes);
}

/// For a command that has chosen among keys, or waited.
fn log_pop(db: &Keyspace, key: Key, end: End, count: usize) {
    let command = if end == Front { "LPOP" } else { "RPOP" };
    db.log_as(|log| _ = log.command(command).arg(key.bytes).number(count));
}

const LPOP: Command = Command {
    name: "lpop",
    syntax: "key [count]",
    summary: "Removes and returns the first elements of a list.",
    arity: AtLeast(2),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Delete])],
    run: Handler::Keys(|db, args, out| pop(db, args, Front, out)),
    ..Command::DEFAULT
};

const RPOP: Command = Command {
    name: "rpop",
    syntax: "key [count]",
    summary: "Removes and returns the last elements of a list.",
    arity: AtLeast(2),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Delete])],
    run: Handler::Keys(|db, args, out| pop(db, args, Back, out)),
    ..Command::DEFAULT
};

fn pop(db: &mut Keyspace, args: &mut Args, end: End, out: &mut Reply) -> Result {
    let key = args.key()?;
    match args.optional() {
        Some(_) if !args.is_empty() => return Err(CommandError::WrongArity(args.command().name)),
        Some(count) => {
            if !pop_several(db, key, (end, pop_count(count)?), out, |_| {})? {
                out.null_array();
            }
        }
        None => {
            if !pop_one(db, key, end, out, |_| {})? {
                out.null();
            }
        }
    }
    Ok(())
}

const BLPOP: Command = Command {
    name: "blpop",
    syntax: "key ... timeout",
    summary: "Pops the first element of the first list that has one, waiting if none has.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, Blocking]),
    keys: &[KeySpec::range(1, -2, 1, &[Changes, Access, Delete])],
    run: Handler::Keys(|db, args, out| blocking_pop(db, args, Front, out)),
    ..Command::DEFAULT
};

const BRPOP: Command = Command {
    name: "brpop",
    syntax: "key ... timeout",
    summary: "Pops the last element of the first list that has one, waiting if none has.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, Blocking]),
    keys: &[KeySpec::range(1, -2, 1, &[Changes, Access, Delete])],
    run: Handler::Keys(|db, args, out| blocking_pop(db, args, Back, out)),
    ..Command::DEFAULT
};

fn blocking_pop(db: &mut Keyspace, args: &mut Args, end: End, out: &mut Reply) -> Result {
    let keys = args.some_keys(args.len() - 1)?;
    let intent = intent(Manner::Pop, deadline_after_seconds(args.bytes()?, db.now_ms())?);
    let attempt = move |db: &mut Keyspace, key: Key, out: &mut Reply| {
        let has_popped = pop_one(db, key, end, out, |out| name(key, out))?;
        log_pop(db, key, end, 1);
        Ok(has_popped)
    };
    Wait::unless_ready(db, &keys, intent, out, attempt)
}

/// What `LMPOP` and `BLMPOP` do with each key.
fn pop_named(end: End, count: usize) -> impl Attempt {
    move |db: &mut Keyspace, key: Key, out: &mut Reply| {
        let has_popped = pop_several(db, key, (end, count), out, |out| name(key, out))?;
        log_pop(db, key, end, count);
        Ok(has_popped)
    }
}

const LMPOP: Command = Command {
    name: "lmpop",
    syntax: "numkeys key ... <LEFT | RIGHT> [COUNT count]",
    summary: "Pops elements from the first list that has any.",
    arity: AtLeast(4),
    flags: Flags::of(&[Write]),
    keys: &[KeySpec::counted(1, &[Changes, Access, Delete])],
    run: Handler::Keys(lmpop),
    ..Command::DEFAULT
};

fn lmpop(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let MultiPop { keys, end, count } = MultiPop::parse(args, ENDS)?;
    if !try_each(db, &keys, out, &mut pop_named(end, count))? {
        out.null_array();
    }
    Ok(())
}

const BLMPOP: Command = Command {
    name: "blmpop",
    syntax: "timeout numkeys key ... <LEFT | RIGHT> [COUNT count]",
    summary: "Pops elements from the first list that has any, waiting if none has.",
    arity: AtLeast(5),
    flags: Flags::of(&[Write, Blocking]),
    keys: &[KeySpec::counted(2, &[Changes, Access, Delete])],
    run: Handler::Keys(blmpop),
    ..Command::DEFAULT
};

fn blmpop(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let timeout = args.bytes()?;
    let MultiPop { keys, end, count } = MultiPop::parse(args, ENDS)?;
    let intent = intent(Manner::Pop, deadline_after_seconds(timeout, db.now_ms())?);
    Wait::unless_ready(db, &keys, intent, out, pop_named(end, count))
}
