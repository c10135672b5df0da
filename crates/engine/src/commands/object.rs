//! `OBJECT`: how a key is stored and used.

use levee_protocol::parse_i64;
use levee_store::types::set;
use levee_store::{Kind, Object, Order, Type, Value};

use super::help::help;
use super::prelude::*;

pub(super) const COMMANDS: &[Command] = &[OBJECT];

const OBJECT: Command = Command {
    name: "object",
    summary: "Tells how a key is stored and used.",
    arity: AtLeast(2),
    subcommands: &[
        OBJECT_ENCODING,
        OBJECT_IDLETIME,
        OBJECT_FREQ,
        OBJECT_REFCOUNT,
        help("object|help"),
    ],
    ..Command::DEFAULT
};

const OBJECT_ENCODING: Command = Command {
    name: "object|encoding",
    syntax: "key",
    summary: "Returns the name of the encoding that Redis would give the value.",
    arity: Exactly(3),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(2, &[Reads])],
    tips: &[tips::VARIES],
    run: Handler::Keys(encoding),
    ..Command::DEFAULT
};

fn encoding(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    out.bulk_or_null(db.inspect(args.key()?).map(|entry| match entry.value {
        Value::Inline(Kind::String, bytes) if parse_i64(bytes).is_some() => "int",
        Value::Inline(Kind::String, bytes) if bytes.len() <= 44 => "embstr",
        Value::Inline(Kind::String | Kind::EditedString, _) | Value::Object(Object::String(_)) => {
            "raw"
        }
        Value::Inline(Kind::Packed(Type::Set), packed) => set::packed_encoding(packed),
        Value::Inline(Kind::Packed(_), _) => "listpack",
        Value::Object(Object::Collection(_, collection)) => collection.encoding(),
    }));
    Ok(())
}

const OBJECT_IDLETIME: Command = Command {
    name: "object|idletime",
    syntax: "key",
    summary: "Returns the seconds since a key was last used.",
    arity: Exactly(3),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(2, &[Reads])],
    tips: &[tips::VARIES],
    run: Handler::Keys(idletime),
    ..Command::DEFAULT
};

fn idletime(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    match (db.inspect(key).map(|entry| entry.usage), db.moment(key).order) {
        (None, _) => out.null(),
        (Some(_), Order::Lfu { .. }) => return Err(CommandError::IdleTimeUntracked),
        (Some(usage), _) => out.integer(usage.idle_ms(db.moment(key)) / 1000),
    }
    Ok(())
}

const OBJECT_FREQ: Command = Command {
    name: "object|freq",
    syntax: "key",
    summary: "Returns a key's logarithmic count of uses, under an LFU policy.",
    arity: Exactly(3),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(2, &[Reads])],
    tips: &[tips::VARIES],
    run: Handler::Keys(freq),
    ..Command::DEFAULT
};

fn freq(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    match (db.inspect(key).map(|entry| entry.usage), db.moment(key).order) {
        (None, _) => out.null(),
        (Some(usage), Order::Lfu { decay_minutes, .. }) => {
            out.integer(usage.frequency(db.now_ms(), decay_minutes));
        }
        (Some(_), _) => return Err(CommandError::FrequencyUntracked),
    }
    Ok(())
}

const OBJECT_REFCOUNT: Command = Command {
    name: "object|refcount",
    syntax: "key",
    summary: "Returns 1 for a key that exists.",
    arity: Exactly(3),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(2, &[Reads])],
    tips: &[tips::VARIES],
    run: Handler::Keys(refcount),
    ..Command::DEFAULT
};

fn refcount(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    if db.inspect(args.key()?).is_some() {
        out.integer(1)
    } else {
        out.null()
    }
    Ok(())
}
