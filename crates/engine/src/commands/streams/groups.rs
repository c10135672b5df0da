//! `XGROUP`: creating and removing groups and consumers.

use levee_store::Key;
use levee_store::types::stream::{Group, Id, Log, Progress, Stream};

use super::{edit_group, ids, no_such_group};
use crate::commands::help::help;
use crate::commands::prelude::*;
use crate::events::Event;
use crate::keyspace::Change;

pub(super) const COMMANDS: &[Command] = &[XGROUP];

const KEY_REQUIRED: CommandError = CommandError::Fixed(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to \
     use the MKSTREAM option to create an empty stream automatically.",
);
const NAME_TAKEN: CommandError =
    CommandError::Fixed("BUSYGROUP Consumer Group name already exists");
const NEGATIVE_ENTRIES_READ: CommandError =
    CommandError::Fixed("ERR value for ENTRIESREAD must be positive or -1");

const XGROUP: Command = Command {
    name: "xgroup",
    summary: "Manages a stream's consumer groups.",
    arity: AtLeast(2),
    subcommands: &[
        XGROUP_CREATE,
        XGROUP_SETID,
        XGROUP_DESTROY,
        XGROUP_CREATECONSUMER,
        XGROUP_DELCONSUMER,
        help("xgroup|help"),
    ],
    ..Command::DEFAULT
};

const XGROUP_CREATE: Command = Command {
    name: "xgroup|create",
    syntax: "key group <id | $> [MKSTREAM] [ENTRIESREAD entries-read]",
    summary: "Creates a group, which will be given the entries after an id.",
    arity: AtLeast(5),
    flags: Flags::of(&[Write, DenyOom]),
    keys: &[KeySpec::at(2, &[Changes, Insert])],
    run: Handler::Keys(create),
    ..Command::DEFAULT
};

fn create(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, name, id) = (args.key()?, args.bytes()?, args.bytes()?);
    let has_too_many = args.len() > 3;
    let Options { makes_stream, entries_read } = Options::parse(db, args, true)?;
    db.edit::<Stream, _>(key, Event::XGroupCreate, |body| {
        let last_id = body.existing().map(|stream| stream.log.last_id);
        let last_delivered_id = match id {
            _ if last_id.is_none() && !makes_stream => return Err(KEY_REQUIRED),
            _ if has_too_many => return Err(args.misused()),
            b"$" => last_id.unwrap_or(Id::ZERO),
            _ => ids::parse(id)?,
        };
        if !body.large().create_group(name, Progress { last_delivered_id, entries_read }) {
            return Err(NAME_TAKEN);
        }
        out.ok();
        Ok(Change::Announced)
    })
}

const XGROUP_SETID: Command = Command {
    name: "xgroup|setid",
    syntax: "key group <id | $> [ENTRIESREAD entries-read]",
    summary: "Sets the id after which a group will be given entries.",
    arity: AtLeast(5),
    flags: Flags::of(&[Write]),
    keys: &[KeySpec::at(2, &[Changes, Update])],
    run: Handler::Keys(setid),
    ..Command::DEFAULT
};

fn setid(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, name, id) = (args.key()?, args.bytes()?, args.bytes()?);
    let has_too_many = args.len() > 2;
    let Options { entries_read, .. } = Options::parse(db, args, false)?;
    edit_existing(db, key, name, Some(Event::XGroupSetId), |group, log| {
        let last_delivered_id = match id {
            _ if has_too_many => return Err(args.misused()),
            b"$" => log.last_id,
            _ => ids::parse_or_extreme(id, 0)?,
        };
        group.progress = Progress { last_delivered_id, entries_read };
        out.ok();
        Ok(())
    })
}

#[derive(Default)]
struct Options {
    makes_stream: bool,
    entries_read: Option<i64>,
}

impl Options {
    fn parse(db: &Keyspace, args: &mut Args, is_creating: bool) -> Result<Self> {
        let mut options = Self::default();
        while let Some(keyword) = args.keyword() {
            match (&*keyword, args.len()) {
                (b"MKSTREAM", _) if is_creating => options.makes_stream = true,
                (b"ENTRIESREAD", 1..) => match args.integer()? {
                    // Redis and Valkey log a count that has wrapped around.
                    ..-1 if !db.is_loading() => return Err(NEGATIVE_ENTRIES_READ),
                    count => options.entries_read = (count >= 0).then_some(count),
                },
                _ => return Err(args.misused()),
            }
        }
        Ok(options)
    }
}

const XGROUP_DESTROY: Command = Command {
    name: "xgroup|destroy",
    syntax: "key group",
    summary: "Removes a group, with its consumers and its pending list.",
    arity: Exactly(4),
    flags: Flags::of(&[Write]),
    keys: &[KeySpec::at(2, &[Changes, Delete])],
    run: Handler::Keys(destroy),
    ..Command::DEFAULT
};

fn destroy(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, name, mut removed) = (args.key()?, args.bytes()?, None);
    db.edit::<Stream, _>(key, Event::XGroupDestroy, |body| {
        removed = body.existing().ok_or(KEY_REQUIRED)?.remove_group(name);
        Ok(if removed.is_some() { Change::Announced } else { Change::None })
    })?;
    out.flag(removed.is_some());
    if let Some(removed) = removed {
        db.dispose(removed);
        db.wake(key);
    }
    Ok(())
}

const XGROUP_CREATECONSUMER: Command = Command {
    name: "xgroup|createconsumer",
    syntax: "key group consumer",
    summary: "Adds a consumer to a group, unless it is there.",
    arity: Exactly(5),
    flags: Flags::of(&[Write, DenyOom]),
    keys: &[KeySpec::at(2, &[Changes, Insert])],
    run: Handler::Keys(createconsumer),
    ..Command::DEFAULT
};

fn createconsumer(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, name, consumer, now_ms) = (args.key()?, args.bytes()?, args.bytes()?, db.now_ms());
    edit_existing(db, key, name, None, |group, _| {
        let is_new = group.consumer_named(consumer).is_none();
        if is_new {
            group.see_consumer(consumer, now_ms);
        }
        out.flag(is_new);
        Ok(())
    })
}

const XGROUP_DELCONSUMER: Command = Command {
    name: "xgroup|delconsumer",
    syntax: "key group consumer",
    summary: "Removes a consumer, and returns how many entries it had pending.",
    arity: Exactly(5),
    flags: Flags::of(&[Write]),
    keys: &[KeySpec::at(2, &[Changes, Delete])],
    run: Handler::Keys(delconsumer),
    ..Command::DEFAULT
};

fn delconsumer(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    edit_existing(db, args.key()?, args.bytes()?, None, |group, _| {
        out.integer(group.remove_consumer(args.bytes()?));
        Ok(())
    })
}

fn edit_existing(
    db: &mut Keyspace,
    key: Key,
    name: &[u8],
    event: Option<Event>,
    edit: impl FnOnce(&mut Group, &Log) -> Result,
) -> Result {
    let found = edit_group(db, key, name, event, edit)?;
    found.ok_or_else(|| if db.contains(key) { no_such_group(key, name) } else { KEY_REQUIRED })
}
