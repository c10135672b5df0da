//! Taking members from either end, at once or as soon as there are any.

use levee_store::types::sorted_set::SortedSet;
use levee_store::{Body, Key, Type};

use super::Order::{Ascending, Descending};
use super::{Layout, Order};
use crate::commands::elements::{MultiPop, deadline_after_seconds, pop_count};
use crate::commands::prelude::*;
use crate::events::Event;
use crate::waiting::{Attempt, Intent, Manner, Wait, try_each};

pub(super) const COMMANDS: &[Command] = &[ZPOPMIN, ZPOPMAX, BZPOPMIN, BZPOPMAX, ZMPOP, BZMPOP];

/// Removes up to `count` members, and says whether there were any. If so, it writes them after
/// whatever `begin` writes, which is told how many there are.
#[inline]
fn pop(
    db: &mut Keyspace,
    key: Key,
    (order, count): (Order, usize),
    layout: Layout,
    out: &mut Reply,
    begin: impl FnOnce(usize, &mut Reply),
) -> Result<bool> {
    let mut has_popped = false;
    let event = if order == Ascending { Event::ZPopMin } else { Event::ZPopMax };
    db.edit(key, event, |set: &mut Body<SortedSet>| {
        let ranks = order.pick(0..set.view().len(), 0..count);
        has_popped = !ranks.is_empty();
        if has_popped {
            begin(ranks.len(), out);
            order.walk(set.view(), ranks.clone()).for_each(|scored| layout.write(scored, out));
            set.remove_range(ranks);
        }
        Ok(has_popped)
    })?;
    let command = if order == Ascending { "ZPOPMIN" } else { "ZPOPMAX" };
    db.log_as(|log| _ = log.command(command).arg(key.bytes).number(count));
    Ok(has_popped)
}

fn until(deadline_ms: Option<i64>) -> Intent {
    Intent { awaits: Type::SortedSet, manner: Manner::Pop, deadline_ms }
}

const ZPOPMIN: Command = Command {
    name: "zpopmin",
    syntax: "key [count]",
    summary: "Removes and returns the members with the lowest scores.",
    arity: AtLeast(2),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Delete])],
    run: Handler::Keys(|db, args, out| zpop(db, args, Ascending, out)),
    ..Command::DEFAULT
};

const ZPOPMAX: Command = Command {
    name: "zpopmax",
    syntax: "key [count]",
    summary: "Removes and returns the members with the highest scores.",
    arity: AtLeast(2),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Delete])],
    run: Handler::Keys(|db, args, out| zpop(db, args, Descending, out)),
    ..Command::DEFAULT
};

fn zpop(db: &mut Keyspace, args: &mut Args, order: Order, out: &mut Reply) -> Result {
    let (key, count) = (args.key()?, args.optional());
    args.finish()?;
    let (count, layout) = match count {
        Some(count) => (pop_count(count)?, Layout::new(true, out)),
        None => (1, Layout::Flat),
    };
    if !pop(db, key, (order, count), layout, out, |len, out| layout.begin(len, out))? {
        out.array(0);
    }
    Ok(())
}

const BZPOPMIN: Command = Command {
    name: "bzpopmin",
    syntax: "key ... timeout",
    summary: "Pops the lowest member of the first sorted set that has one, waiting if none has.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, Blocking, Fast]),
    keys: &[KeySpec::range(1, -2, 1, &[Changes, Access, Delete])],
    run: Handler::Keys(|db, args, out| bzpop(db, args, Ascending, out)),
    ..Command::DEFAULT
};

const BZPOPMAX: Command = Command {
    name: "bzpopmax",
    syntax: "key ... timeout",
    summary: "Pops the highest member of the first sorted set that has one, waiting if none has.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, Blocking, Fast]),
    keys: &[KeySpec::range(1, -2, 1, &[Changes, Access, Delete])],
    run: Handler::Keys(|db, args, out| bzpop(db, args, Descending, out)),
    ..Command::DEFAULT
};

fn bzpop(db: &mut Keyspace, args: &mut Args, order: Order, out: &mut Reply) -> Result {
    let keys = args.some_keys(args.len() - 1)?;
    let intent = until(deadline_after_seconds(args.bytes()?, db.now_ms())?);
    Wait::unless_ready(
        db,
        &keys,
        intent,
        out,
        move |db: &mut Keyspace, key: Key, out: &mut Reply| {
            pop(db, key, (order, 1), Layout::Flat, out, |_, out| {
                out.array(3);
                out.bulk(key.bytes);
            })
        },
    )
}

const ENDS: [(&[u8], Order); 2] = [(b"MIN", Ascending), (b"MAX", Descending)];

/// What `ZMPOP` and `BZMPOP` do with each key.
fn pop_named(order: Order, count: usize) -> impl Attempt {
    move |db: &mut Keyspace, key: Key, out: &mut Reply| {
        pop(db, key, (order, count), Layout::Pairs, out, |len, out| {
            out.array(2);
            out.bulk(key.bytes);
            out.array(len);
        })
    }
}

const ZMPOP: Command = Command {
    name: "zmpop",
    syntax: "numkeys key ... <MIN | MAX> [COUNT count]",
    summary: "Pops members from the first sorted set that has any.",
    arity: AtLeast(4),
    flags: Flags::of(&[Write]),
    keys: &[KeySpec::counted(1, &[Changes, Access, Delete])],
    run: Handler::Keys(zmpop),
    ..Command::DEFAULT
};

fn zmpop(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let MultiPop { keys, end, count } = MultiPop::parse(args, ENDS)?;
    if !try_each(db, &keys, out, &mut pop_named(end, count))? {
        out.null_array();
    }
    Ok(())
}

const BZMPOP: Command = Command {
    name: "bzmpop",
    syntax: "timeout numkeys key ... <MIN | MAX> [COUNT count]",
    summary: "Pops members from the first sorted set that has any, waiting if none has.",
    arity: AtLeast(5),
    flags: Flags::of(&[Write, Blocking]),
    keys: &[KeySpec::counted(2, &[Changes, Access, Delete])],
    run: Handler::Keys(bzmpop),
    ..Command::DEFAULT
};

fn bzmpop(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let timeout = args.bytes()?;
    let MultiPop { keys, end, count } = MultiPop::parse(args, ENDS)?;
    let intent = until(deadline_after_seconds(timeout, db.now_ms())?);
    Wait::unless_ready(db, &keys, intent, out, pop_named(end, count))
}
