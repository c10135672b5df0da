//! Acknowledging entries, and listing those that have not been.

use levee_store::types::stream::{Group, Id, Pending};

use super::entries::write_each;
use super::ids::{self, write_id};
use super::{consume, no_such_key_or_group, view};
use crate::commands::prelude::*;

pub(super) const COMMANDS: &[Command] = &[XACK, XPENDING];

const XACK: Command = Command {
    name: "xack",
    syntax: "key group id ...",
    summary: "Takes entries off a group's pending list, and returns how many were on it.",
    arity: AtLeast(4),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Update])],
    run: Handler::Keys(xack),
    ..Command::DEFAULT
};

fn xack(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let count = consume(db, args.key()?, args.bytes()?, |group, _| {
        Ok(ids::parse_all(args.rest())?.filter(|&id| group.acknowledge(id)).count())
    });
    out.integer(count?.unwrap_or(0));
    Ok(())
}

const XPENDING: Command = Command {
    name: "xpending",
    syntax: "key group [[IDLE min-idle-time] start end count [consumer]]",
    summary: "Sums up a group's pending entries, or lists some of them.",
    arity: AtLeast(3),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    tips: &[tips::VARIES],
    run: Handler::Keys(xpending),
    ..Command::DEFAULT
};

fn xpending(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, name, now_ms) = (args.key()?, args.bytes()?, db.now_ms());
    let query = (!args.is_empty()).then(|| Query::parse(args)).transpose()?;
    let group = view(db, key)?.and_then(|stream| stream.group(name));
    let group = group.ok_or_else(|| no_such_key_or_group(key, name, ""))?;
    let Some(query) = query else {
        write_summary(group, out);
        return Ok(());
    };
    match query.consumer.map(|name| group.consumer_named(name)) {
        None => query.write(group, group.pending_from(query.first), now_ms, out),
        Some(Some(owner)) => query.write(group, group.owned_from(owner, query.first), now_ms, out),
        Some(None) => out.array(0),
    }
    Ok(())
}

fn write_summary(group: &Group, out: &mut Reply) {
    out.array(4);
    out.integer(group.pending_count());
    let Some(bounds) = group.pending_bounds() else {
        out.null();
        out.null();
        return out.null_array();
    };
    bounds.into_iter().for_each(|id| write_id(id, out));
    let owners = group.consumers().filter(|consumer| consumer.pending_count() > 0);
    write_each(owners, out, |owner, out| {
        out.array(2);
        out.field(owner.name()).bulk(itoa::Buffer::new().format(owner.pending_count()));
    });
}

struct Query<'a> {
    min_idle_ms: i64,
    first: Id,
    last: Id,
    count: usize,
    consumer: Option<&'a [u8]>,
}

impl<'a> Query<'a> {
    /// As in Redis, a few arguments too many are ignored.
    fn parse(args: &mut Args<'a>) -> Result<Self> {
        if !(3..=6).contains(&args.len()) {
            return Err(CommandError::Syntax);
        }
        let (mut start, mut min_idle_ms) = (args.bytes()?, 0);
        if start.eq_ignore_ascii_case(b"IDLE") {
            min_idle_ms = args.integer()?;
            start = args.bytes()?;
        }
        let (end, count) = (args.bytes()?, args.integer()?.try_into().unwrap_or(0));
        let (first, last) = (ids::parse_start(start)?, ids::parse_end(end)?);
        Ok(Self { min_idle_ms, first, last, count, consumer: args.optional() })
    }

    fn write(
        &self,
        group: &Group,
        all: impl Iterator<Item = Pending>,
        now_ms: i64,
        out: &mut Reply,
    ) {
        let is_idle = |it: &Pending| it.idle_ms(now_ms) >= self.min_idle_ms;
        let chosen = all.take_while(|it| it.id <= self.last).filter(is_idle).take(self.count);
        write_each(chosen, out, |pending, out| {
            out.array(4);
            write_id(pending.id, out);
            out.bulk(group.consumer(pending.owner).name());
            out.integer(pending.idle_ms(now_ms));
            out.integer(pending.deliveries);
        });
    }
}
