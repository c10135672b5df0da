//! `XINFO`: the state of a stream, its groups and their consumers.

use levee_store::types::stream::{Consumer, Group, Id, Log, Pending};

use super::entries::{write_each, write_entries, write_entry};
use super::ids::write_id;
use super::{count_or_all, no_such_group, view};
use crate::commands::help::help;
use crate::commands::prelude::*;

pub(super) const COMMANDS: &[Command] = &[XINFO];

/// How much of each list `FULL` gives, unless told.
const DEFAULT_COUNT: usize = 10;

/// Stands for a time when a consumer has never been active.
const NEVER: i64 = -1;

const XINFO: Command = Command {
    name: "xinfo",
    summary: "Describes a stream, its groups or their consumers.",
    arity: AtLeast(2),
    subcommands: &[XINFO_STREAM, XINFO_GROUPS, XINFO_CONSUMERS, help("xinfo|help")],
    ..Command::DEFAULT
};

const XINFO_STREAM: Command = Command {
    name: "xinfo|stream",
    syntax: "key [FULL [COUNT count]]",
    summary: "Describes a stream, and with FULL its entries, groups and consumers.",
    arity: AtLeast(3),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(2, &[Reads, Access])],
    run: Handler::Keys(stream),
    ..Command::DEFAULT
};

fn stream(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let stream = view(db, args.key()?)?.ok_or(CommandError::NoSuchKey)?;
    let full_count = match (args.keyword().as_deref(), args.keyword().as_deref(), args.len()) {
        (None, ..) => None,
        (Some(b"FULL"), None, _) => Some(DEFAULT_COUNT),
        (Some(b"FULL"), Some(b"COUNT"), 1) => Some(match args.integer()? {
            ..0 => DEFAULT_COUNT,
            count => count_or_all(count),
        }),
        _ => return Err(args.misused()),
    };

    let log = &stream.log;
    out.map(if full_count.is_some() { 9 } else { 10 });
    out.field("length").integer(log.len());
    out.field("radix-tree-keys").integer(log.node_count());
    // There is no such tree. One would have a root, and at least a node for each key.
    out.field("radix-tree-nodes").integer(log.node_count() + 1);
    write_id(log.last_id, out.field("last-generated-id"));
    write_id(log.max_deleted_id, out.field("max-deleted-entry-id"));
    out.field("entries-added").integer(log.entries_added);
    write_id(log.first_id(), out.field("recorded-first-entry-id"));
    if let Some(count) = full_count {
        write_entries(log.range(Id::ZERO, Id::MAX).take(count), out.field("entries"));
        out.field("groups").array(stream.group_count());
        stream.groups().for_each(|group| write_full_group(group, log, count, out));
        return Ok(());
    }
    out.field("groups").integer(stream.group_count());
    for (name, entry) in [("first-entry", log.first()), ("last-entry", log.last())] {
        match entry {
            Some(entry) => write_entry(&entry, out.field(name)),
            None => out.field(name).null(),
        }
    }
    Ok(())
}

fn write_full_group(group: &Group, log: &Log, count: usize, out: &mut Reply) {
    out.map(7);
    out.field("name").bulk(group.name());
    write_progress(group, log, out);
    out.field("pel-count").integer(group.pending_count());
    write_each(group.pending_from(Id::ZERO).take(count), out.field("pending"), |pending, out| {
        write_pending(pending, Some(group.consumer(pending.owner)), out);
    });
    out.field("consumers").array(group.consumer_count());
    for consumer in group.consumers() {
        out.map(5);
        out.field("name").bulk(consumer.name());
        out.field("seen-time").integer(consumer.seen_ms);
        out.field("active-time").integer(consumer.active_ms.unwrap_or(NEVER));
        out.field("pel-count").integer(consumer.pending_count());
        let owned = group.owned_from(consumer, Id::ZERO).take(count);
        write_each(owned, out.field("pending"), |pending, out| write_pending(pending, None, out));
    }
}

fn write_pending(pending: Pending, owner: Option<&Consumer>, out: &mut Reply) {
    out.array(3 + usize::from(owner.is_some()));
    write_id(pending.id, out);
    if let Some(owner) = owner {
        out.bulk(owner.name());
    }
    out.integer(pending.delivered_ms);
    out.integer(pending.deliveries);
}

/// Three fields of a group.
fn write_progress(Group { progress, .. }: &Group, log: &Log, out: &mut Reply) {
    write_id(progress.last_delivered_id, out.field("last-delivered-id"));
    for (name, count) in [("entries-read", progress.entries_read), ("lag", progress.lag(log))] {
        match count {
            Some(count) => out.field(name).integer(count),
            None => out.field(name).null(),
        }
    }
}

const XINFO_GROUPS: Command = Command {
    name: "xinfo|groups",
    syntax: "key",
    summary: "Lists a stream's groups, with how far each has read.",
    arity: Exactly(3),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(2, &[Reads, Access])],
    run: Handler::Keys(groups),
    ..Command::DEFAULT
};

fn groups(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let stream = view(db, args.key()?)?.ok_or(CommandError::NoSuchKey)?;
    out.array(stream.group_count());
    for group in stream.groups() {
        out.map(6);
        out.field("name").bulk(group.name());
        out.field("consumers").integer(group.consumer_count());
        out.field("pending").integer(group.pending_count());
        write_progress(group, &stream.log, out);
    }
    Ok(())
}

const XINFO_CONSUMERS: Command = Command {
    name: "xinfo|consumers",
    syntax: "key group",
    summary: "Lists a group's consumers, with how long each has been idle.",
    arity: Exactly(4),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(2, &[Reads, Access])],
    tips: &[tips::VARIES],
    run: Handler::Keys(consumers),
    ..Command::DEFAULT
};

fn consumers(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, name, now_ms) = (args.key()?, args.bytes()?, db.now_ms());
    let stream = view(db, key)?.ok_or(CommandError::NoSuchKey)?;
    let group = stream.group(name).ok_or_else(|| no_such_group(key, name))?;
    let since = |at_ms: i64| (now_ms - at_ms).max(0);
    out.array(group.consumer_count());
    for consumer in group.consumers() {
        out.map(4);
        out.field("name").bulk(consumer.name());
        out.field("pending").integer(consumer.pending_count());
        out.field("idle").integer(since(consumer.seen_ms));
        out.field("inactive").integer(consumer.active_ms.map_or(NEVER, since));
    }
    Ok(())
}
