//! Reading fields without knowing their names.

use levee_protocol::Resp;
use levee_store::Type;
use levee_store::types::hash::{Hash, Pair};

use super::read;
use crate::commands::elements::{choose_distinct, random_count_and_option, write_repeatedly};
use crate::commands::prelude::*;
use crate::commands::scan::{ScanOptions, parse_cursor, write_cursor};

pub(super) const COMMANDS: &[Command] = &[HKEYS, HVALS, HGETALL, HSCAN, HRANDFIELD];

const HKEYS: Command = Command {
    name: "hkeys",
    syntax: "key",
    summary: "Returns every field.",
    arity: Exactly(2),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    tips: &[tips::ANY_ORDER],
    run: Handler::Keys(hkeys),
    ..Command::DEFAULT
};

fn hkeys(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let hash = read(db, args.key()?)?;
    out.array(hash.len());
    hash.iter().for_each(|(field, _)| out.bulk(field));
    Ok(())
}

const HVALS: Command = Command {
    name: "hvals",
    syntax: "key",
    summary: "Returns every value.",
    arity: Exactly(2),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    tips: &[tips::ANY_ORDER],
    run: Handler::Keys(hvals),
    ..Command::DEFAULT
};

fn hvals(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let hash = read(db, args.key()?)?;
    out.array(hash.len());
    hash.iter().for_each(|(_, value)| out.bulk(value));
    Ok(())
}

const HGETALL: Command = Command {
    name: "hgetall",
    syntax: "key",
    summary: "Returns every field with its value.",
    arity: Exactly(2),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    tips: &[tips::ANY_ORDER],
    run: Handler::Keys(hgetall),
    ..Command::DEFAULT
};

fn hgetall(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let hash = read(db, args.key()?)?;
    out.map(hash.len());
    hash.iter().for_each(|pair| Shape::Flat.write(pair, out));
    Ok(())
}

const HSCAN: Command = Command {
    name: "hscan",
    syntax: "key cursor [MATCH pattern] [COUNT count] [NOVALUES]",
    summary: "Returns some fields with their values, and a cursor for more.",
    arity: AtLeast(3),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    tips: &[tips::VARIES],
    run: Handler::Keys(hscan),
    ..Command::DEFAULT
};

fn hscan(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, cursor) = (args.key()?, parse_cursor(args.bytes()?)?);
    let Some(hash) = db.view::<Hash>(key)? else {
        write_cursor(0, out);
        out.array(0);
        return Ok(());
    };
    let options = ScanOptions::parse(args, Some(Type::Hash))?;
    let mut found = Vec::with_capacity(hash.len().min(64));
    let next = hash.scan(cursor, options.count, |pair| {
        if options.matches(&pair.0) {
            found.push(pair);
        }
    });
    write_cursor(next, out);
    (if options.no_values { Shape::Field } else { Shape::Flat }).write_all(found, out);
    Ok(())
}

const HRANDFIELD: Command = Command {
    name: "hrandfield",
    syntax: "key [count [WITHVALUES]]",
    summary: "Returns fields chosen at random: different ones, unless the count is negative.",
    arity: AtLeast(2),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    tips: &[tips::VARIES],
    run: Handler::Keys(hrandfield),
    ..Command::DEFAULT
};

fn hrandfield(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    if args.is_empty() {
        out.bulk_or_null(read(db, key)?.random().map(|(field, _)| field));
        return Ok(());
    }
    let (count, with_values) = random_count_and_option(args, b"WITHVALUES")?;
    let shape = match out.resp {
        _ if !with_values => Shape::Field,
        Resp::Two => Shape::Flat,
        Resp::Three => Shape::Nested,
    };
    let hash = read(db, key)?;
    let mut sampler = hash.sampler();
    let mut random = || sampler().expect("the hash has fields");
    if count >= 0 || hash.is_empty() {
        let count = count.unsigned_abs() as usize;
        let chosen = choose_distinct(count, hash.len(), hash.iter(), random, |pair| pair.0);
        shape.write_all(chosen, out);
    } else {
        out.array(count.unsigned_abs() as usize * shape.items());
        write_repeatedly(count.unsigned_abs(), out, |out| shape.write(random(), out))?;
    }
    Ok(())
}

/// How a pair appears in an array.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Field,
    /// The field and then the value.
    Flat,
    /// An array of the two.
    Nested,
}

impl Shape {
    fn items(self) -> usize {
        if self == Self::Flat { 2 } else { 1 }
    }

    #[inline]
    fn write(self, (field, value): Pair, out: &mut Reply) {
        if self == Self::Nested {
            out.array(2);
        }
        out.bulk(field);
        if self != Self::Field {
            out.bulk(value);
        }
    }

    fn write_all(self, pairs: Vec<Pair>, out: &mut Reply) {
        out.array(pairs.len() * self.items());
        pairs.into_iter().for_each(|pair| self.write(pair, out));
    }
}
