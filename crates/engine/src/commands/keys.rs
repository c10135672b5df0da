//! Commands on keys of any type.

use super::prelude::*;
use crate::events::Event;

pub(super) const COMMANDS: &[Command] =
    &[DEL, UNLINK, EXISTS, TOUCH, TYPE, RENAME, RENAMENX, MOVE, COPY];

const DEL: Command = Command {
    name: "del",
    syntax: "key ...",
    summary: "Deletes keys, and returns how many existed. A large value is freed in the background.",
    arity: AtLeast(2),
    flags: Flags::of(&[Write, Brief]),
    keys: &[KeySpec::from(1, &[Removes, Delete])],
    tips: &[tips::TO_EACH_KEYS_SHARD, tips::SUM_REPLIES],
    run: Handler::Keys(del),
    ..Command::DEFAULT
};

const UNLINK: Command = Command {
    name: "unlink",
    syntax: "key ...",
    summary: "The same as `DEL`.",
    arity: AtLeast(2),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::from(1, &[Removes, Delete])],
    tips: &[tips::TO_EACH_KEYS_SHARD, tips::SUM_REPLIES],
    run: Handler::Keys(del),
    ..Command::DEFAULT
};

fn del(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    out.integer(args.keys().filter(|&key| db.remove(key)).count());
    Ok(())
}

const EXISTS: Command = Command {
    name: "exists",
    syntax: "key ...",
    summary: "Returns how many of the keys exist.",
    arity: AtLeast(2),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::from(1, &[Reads])],
    tips: &[tips::TO_EACH_KEYS_SHARD, tips::SUM_REPLIES],
    run: Handler::Keys(exists),
    ..Command::DEFAULT
};

fn exists(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    out.integer(args.keys().filter(|&key| db.read_entry(key).is_some()).count());
    Ok(())
}

const TOUCH: Command = Command {
    name: "touch",
    syntax: "key ...",
    summary: "Marks keys as used, and returns how many exist.",
    arity: AtLeast(2),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::from(1, &[Reads])],
    tips: &[tips::TO_EACH_KEYS_SHARD, tips::SUM_REPLIES],
    run: Handler::Keys(touch),
    ..Command::DEFAULT
};

fn touch(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    // This is the one command that `CLIENT NO-TOUCH` does not apply to.
    let touches = std::mem::replace(&mut db.touches, true);
    out.integer(args.keys().filter(|&key| db.read(key).is_some()).count());
    db.touches = touches;
    Ok(())
}

const TYPE: Command = Command {
    name: "type",
    syntax: "key",
    summary: "Returns the type of the value at a key, or `none`.",
    arity: Exactly(2),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads])],
    run: Handler::Keys(type_of),
    ..Command::DEFAULT
};

fn type_of(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    out.simple(db.read_entry(args.key()?).map_or("none", |entry| entry.value.type_of().name()));
    Ok(())
}

const RENAMED: [Event; 2] = [Event::RenameFrom, Event::RenameTo];

const RENAME: Command = Command {
    name: "rename",
    syntax: "key new-key",
    summary: "Renames a key, replacing any that has the new name.",
    arity: Exactly(3),
    flags: Flags::of(&[Write, Brief]),
    keys: &[KeySpec::at(1, &[Changes, Access, Delete]), KeySpec::at(2, &[Overwrites, Update])],
    run: Handler::Keys(rename),
    ..Command::DEFAULT
};

fn rename(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (from, to) = (args.key()?, args.key()?);
    db.read_for_write(from).ok_or(CommandError::NoSuchKey)?;
    if from.bytes != to.bytes {
        db.transfer(from, (db.db, to), RENAMED);
    }
    out.ok();
    Ok(())
}

const RENAMENX: Command = Command {
    name: "renamenx",
    syntax: "key new-key",
    summary: "Renames a key unless the new name is taken, and returns 1 if it did.",
    arity: Exactly(3),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Delete]), KeySpec::at(2, &[Overwrites, Insert])],
    run: Handler::Keys(renamenx),
    ..Command::DEFAULT
};

fn renamenx(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (from, to) = (args.key()?, args.key()?);
    db.read_for_write(from).ok_or(CommandError::NoSuchKey)?;
    out.flag(!db.contains(to) && db.transfer(from, (db.db, to), RENAMED));
    Ok(())
}

const MOVE: Command = Command {
    name: "move",
    syntax: "key db",
    summary: "Moves a key to another database unless it exists there, and returns 1 if it did.",
    arity: Exactly(3),
    flags: Flags::of(&[Write, Fast, MovesKeys]),
    keys: &[KeySpec::at(1, &[Changes, Access, Update])],
    run: Handler::Keys(move_key),
    ..Command::DEFAULT
};

fn move_key(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, to_db) = (args.key()?, args.database(db.config().databases)?);
    if to_db == db.db {
        return Err(CommandError::SameObject);
    }
    let moves = db.contains(key) && !db.in_db(to_db, |db| db.contains(key));
    out.flag(moves && db.transfer(key, (to_db, key), [Event::MoveFrom, Event::MoveTo]));
    Ok(())
}

const COPY: Command = Command {
    name: "copy",
    syntax: "key new-key [DB db] [REPLACE]",
    summary: "Copies a value and its expiry to another key, and returns 1 if it did.",
    arity: AtLeast(3),
    flags: Flags::of(&[Write, DenyOom, MovesKeys]),
    keys: &[KeySpec::at(1, &[Reads, Access]), KeySpec::at(2, &[Overwrites, Update])],
    run: Handler::Keys(copy),
    ..Command::DEFAULT
};

fn copy(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (from, to) = (args.key()?, args.key()?);
    let (mut to_db, mut replace) = (db.db, false);
    while let Some(option) = args.keyword() {
        match &*option {
            b"REPLACE" => replace = true,
            b"DB" => to_db = args.database(db.config().databases)?,
            _ => return Err(CommandError::Syntax),
        }
    }
    if to_db == db.db && from.bytes == to.bytes {
        return Err(CommandError::SameObject);
    }

    let mut buffer = Vec::new();
    let Some(value) = db.read(from) else {
        out.flag(false);
        return Ok(());
    };
    let (value, ttl) = (value.copy_into(&mut buffer), db.ttl(from).unwrap_or(Ttl::Never));
    let original = db.original(from);
    db.in_db(to_db, |db| {
        let copies = replace || !db.contains(to);
        if copies {
            db.put_copy(to, value, ttl, Some(original), Event::CopyTo);
        }
        out.flag(copies);
    });
    Ok(())
}
