//! Adding and removing entries.

use levee_store::types::stream::{Id, NodeLimits, Stream};

use super::ids::{self, IdText, NewId, write_id};
use super::trim::TrimOptions;
use crate::args::Keyword;
use crate::commands::prelude::*;
use crate::events::Event;
use crate::keyspace::Change;

pub(super) const COMMANDS: &[Command] = &[XADD, XTRIM, XDEL, XSETID];

const ZERO_ID: CommandError =
    CommandError::Fixed("ERR The ID specified in XADD must be greater than 0-0");
const ID_TOO_SMALL: CommandError = CommandError::Fixed(
    "ERR The ID specified in XADD is equal or smaller than the target stream top item",
);
const IDS_EXHAUSTED: CommandError = CommandError::Fixed(
    "ERR The stream has exhausted the last possible ID, unable to add more items",
);

const XADD: Command = Command {
    name: "xadd",
    syntax: "key [NOMKSTREAM] [<MAXLEN | MINID> [= | ~] threshold [LIMIT count]] <* | id> <field value> ...",
    summary: "Appends an entry to a stream, and may trim the stream.",
    arity: AtLeast(5),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Update])],
    tips: &[tips::VARIES],
    run: Handler::Keys(xadd),
    ..Command::DEFAULT
};

fn xadd(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    let (mut options, mut may_create) = (TrimOptions::new(db), true);
    let wanted = loop {
        match args.optional() {
            Some(word @ [b'A'..=b'z', ..]) => match &*Keyword::new(word) {
                b"NOMKSTREAM" => may_create = false,
                keyword if options.read(keyword, args)? => {}
                _ => break NewId::parse(word)?,
            },
            Some(word) => break NewId::parse(word)?,
            None => break NewId::Next,
        }
    };
    let (config, now_ms) = (db.config(), db.now_ms());
    let trim = options.optional(config)?;
    if args.is_empty() {
        return Err(CommandError::WrongArity(XADD.name));
    }
    args.expect_groups_of(2)?;
    if matches!(wanted, NewId::Exactly(Id::ZERO)) {
        return Err(ZERO_ID);
    }
    let rest = args.rest();
    let word = |position| rest.get(position).unwrap_or_default();
    let fields = (0..rest.len() / 2).map(|number| (word(2 * number), word(2 * number + 1)));
    let limits = NodeLimits {
        max_entries: config.stream_node_max_entries,
        max_bytes: config.stream_node_max_bytes as usize,
    };

    let (mut added, mut trimmed_to) = (Id::ZERO, None);
    db.edit::<Stream, _>(key, Event::XAdd, |body| {
        if !may_create && body.existing().is_none() {
            out.null();
            return Ok(false);
        }
        let log = &mut body.large().log;
        let Some(id) = wanted.after(log.last_id, now_ms) else {
            return Err(if log.last_id == Id::MAX { IDS_EXHAUSTED } else { ID_TOO_SMALL });
        };
        log.push(id, fields, limits);
        added = id;
        trimmed_to = trim.is_some_and(|trim| log.trim(trim) > 0).then(|| log.len());
        write_id(id, out);
        Ok(true)
    })?;
    db.log_as(|log| {
        let mut add = log.command("XADD");
        add.arg(key.bytes);
        if let Some(len) = trimmed_to {
            add.arg("MAXLEN").number(len);
        }
        add.arg(IdText::of(added)).args(rest);
    });
    if trimmed_to.is_some() {
        db.announce(key, Event::XTrim);
    }
    Ok(())
}

const XTRIM: Command = Command {
    name: "xtrim",
    syntax: "key <MAXLEN | MINID> [= | ~] threshold [LIMIT count]",
    summary: "Removes a stream's oldest entries, and returns how many.",
    arity: AtLeast(4),
    flags: Flags::of(&[Write]),
    keys: &[KeySpec::at(1, &[Changes, Delete])],
    tips: &[tips::VARIES],
    run: Handler::Keys(xtrim),
    ..Command::DEFAULT
};

fn xtrim(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, mut options) = (args.key()?, TrimOptions::new(db));
    while let Some(keyword) = args.keyword() {
        if !options.read(&keyword, args)? {
            return Err(CommandError::Syntax);
        }
    }
    let (trim, mut len) = (options.required(db.config())?, 0);
    db.edit::<Stream, _>(key, Event::XTrim, |body| {
        let removed = body.existing().map_or(0, |stream| stream.log.trim(trim));
        len = body.existing().map_or(0, |stream| stream.log.len());
        out.integer(removed);
        Ok(removed > 0)
    })?;
    // What `~` removes depends on where the nodes end.
    db.log_as(|log| _ = log.command("XTRIM").arg(key.bytes).arg("MAXLEN").number(len));
    Ok(())
}

const XDEL: Command = Command {
    name: "xdel",
    syntax: "key id ...",
    summary: "Removes entries by id, and returns how many there were.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Delete])],
    run: Handler::Keys(xdel),
    ..Command::DEFAULT
};

fn xdel(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    db.edit::<Stream, _>(args.key()?, Event::XDel, |body| {
        let removed = match body.existing() {
            Some(stream) => {
                ids::parse_all(args.rest())?.filter(|&id| stream.log.delete(id)).count()
            }
            None => 0,
        };
        out.integer(removed);
        Ok(removed > 0)
    })
}

const NEGATIVE_ADDED: CommandError = CommandError::Fixed("ERR entries_added must be positive");
const ADDED_BELOW_LENGTH: CommandError = CommandError::Fixed(
    "ERR The entries_added specified in XSETID is smaller than the target stream length",
);
const BELOW_GIVEN_DELETED: CommandError = CommandError::Fixed(
    "ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id",
);
const BELOW_DELETED: CommandError = CommandError::Fixed(
    "ERR The ID specified in XSETID is smaller than current max_deleted_entry_id",
);
const BELOW_LAST_ENTRY: CommandError = CommandError::Fixed(
    "ERR The ID specified in XSETID is smaller than the target stream top item",
);

const XSETID: Command = Command {
    name: "xsetid",
    syntax: "key last-id [ENTRIESADDED entries-added] [MAXDELETEDID max-deleted-id]",
    summary: "Sets a stream's last id, and the counters from which lag is worked out.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Update])],
    run: Handler::Keys(xsetid),
    ..Command::DEFAULT
};

fn xsetid(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, last_id) = (args.key()?, ids::parse(args.bytes()?)?);
    let (mut entries_added, mut max_deleted_id) = (None, Id::ZERO);
    while let Some(keyword) = args.keyword() {
        match &*keyword {
            b"ENTRIESADDED" => match args.integer()? {
                ..0 => return Err(NEGATIVE_ADDED),
                count => entries_added = Some(count),
            },
            b"MAXDELETEDID" => match ids::parse(args.bytes()?)? {
                id if id > last_id => return Err(BELOW_GIVEN_DELETED),
                id => max_deleted_id = id,
            },
            _ => return Err(CommandError::Syntax),
        }
    }
    db.edit::<Stream, _>(key, Event::XSetId, |body| {
        let log = &mut body.existing().ok_or(CommandError::NoSuchKey)?.log;
        if last_id < log.max_deleted_id {
            return Err(BELOW_DELETED);
        } else if log.last().is_some_and(|entry| last_id < entry.id) {
            return Err(BELOW_LAST_ENTRY);
        } else if entries_added.is_some_and(|count| count < log.len() as i64) {
            return Err(ADDED_BELOW_LENGTH);
        }
        log.last_id = last_id;
        log.entries_added = entries_added.unwrap_or(log.entries_added);
        if max_deleted_id != Id::ZERO {
            log.max_deleted_id = max_deleted_id;
        }
        out.ok();
        Ok(Change::Announced)
    })
}
