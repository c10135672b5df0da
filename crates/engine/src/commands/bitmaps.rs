//! Strings as bitmaps.

pub(super) mod fields;

use std::ops::Range;

use levee_protocol::parse_i64;
use levee_store::{NewValue, Type};

use super::prelude::*;
use super::strings::substring_range;
use crate::args::{Keyword, integer};
use crate::bits::{self, Operator};
use crate::events::Event;

pub(super) const COMMANDS: &[Command] = &[SETBIT, GETBIT, BITCOUNT, BITPOS, BITOP];

const BAD_OFFSET: CommandError = CommandError::NamedNotAnInteger("bit offset");
const BAD_BIT: CommandError = CommandError::NamedNotAnInteger("bit");
const BAD_WANTED_BIT: CommandError = CommandError::Fixed("ERR The bit argument must be 1 or 0.");
const NOT_OF_SEVERAL: CommandError =
    CommandError::Fixed("ERR BITOP NOT must be called with a single source key.");

/// Reads a number of steps of `step_bits`, which must end within the longest string allowed.
#[inline]
fn bit_offset(text: &[u8], step_bits: u32, db: &Keyspace) -> Result<u64> {
    let steps = parse_i64(text).and_then(|steps| u64::try_from(steps).ok());
    match steps.and_then(|steps| steps.checked_mul(step_bits.into())) {
        Some(offset) if offset / 8 < db.max_string_bytes() => Ok(offset),
        _ => Err(BAD_OFFSET),
    }
}

#[inline]
fn bytes_or_empty(string: Option<Str<'_>>) -> &[u8] {
    string.map_or(&[], Str::bytes)
}

const SETBIT: Command = Command {
    name: "setbit",
    syntax: "key offset bit",
    summary: "Sets or clears a bit of a string, padding it with zeros if need be, and returns the old bit.",
    arity: Exactly(4),
    flags: Flags::of(&[Write, DenyOom, Brief]),
    keys: &[KeySpec::at(1, &[Changes, Access, Update])],
    run: Handler::Keys(setbit),
    ..Command::DEFAULT
};

fn setbit(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    let (at, mask) = bits::locate(bit_offset(args.bytes()?, 1, db)?);
    let bit = match args.bytes()? {
        b"0" => false,
        b"1" => true,
        _ => return Err(BAD_BIT),
    };
    let bytes = bytes_or_empty(db.string_for_write(key)?);
    let (old, len) = (bytes.get(at).map(|byte| byte & mask != 0), bytes.len());
    if old.is_none() {
        db.check_growth(len, at + 1)?;
    }
    if old != Some(bit) {
        db.edit_string(key, at + 1, Event::SetBit, |bytes| {
            bytes[at] = if bit { bytes[at] | mask } else { bytes[at] & !mask };
        });
    }
    out.flag(old == Some(true));
    Ok(())
}

const GETBIT: Command = Command {
    name: "getbit",
    syntax: "key offset",
    summary: "Returns a bit of a string. Those past its end are 0.",
    arity: Exactly(3),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    run: Handler::Keys(getbit),
    ..Command::DEFAULT
};

fn getbit(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    let (at, mask) = bits::locate(bit_offset(args.bytes()?, 1, db)?);
    out.flag(bytes_or_empty(db.string(key)?).get(at).is_some_and(|byte| byte & mask != 0));
    Ok(())
}

/// Part of a string, from one byte or bit to another. Negative ones count from the end.
struct Bounds {
    start: i64,
    end: i64,
    unit_bits: u64,
}

impl Bounds {
    const WHOLE: Self = Self { start: 0, end: -1, unit_bits: 8 };

    fn parse_unit_bits(word: Option<Keyword>) -> Result<u64> {
        match word.as_deref() {
            None | Some(b"BYTE") => Ok(8),
            Some(b"BIT") => Ok(1),
            Some(_) => Err(CommandError::Syntax),
        }
    }

    fn bits_of(&self, bytes: &[u8]) -> Range<u64> {
        let units = substring_range(self.start, self.end, bytes.len() as u64 * 8 / self.unit_bits);
        units.start * self.unit_bits..units.end * self.unit_bits
    }
}

const BITCOUNT: Command = Command {
    name: "bitcount",
    syntax: "key [start end [BYTE | BIT]]",
    summary: "Counts the bits that are set in a string, or in part of it.",
    arity: AtLeast(2),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    run: Handler::Keys(bitcount),
    ..Command::DEFAULT
};

fn bitcount(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    let bounds = match args.len() {
        0 => Bounds::WHOLE,
        2 | 3 => Bounds {
            start: args.integer()?,
            end: args.integer()?,
            unit_bits: Bounds::parse_unit_bits(args.keyword())?,
        },
        _ => return Err(CommandError::Syntax),
    };
    let bytes = bytes_or_empty(db.string(key)?);
    let is_backwards = bounds.end < bounds.start && bounds.start < 0;
    out.integer(if is_backwards { 0 } else { bits::count(bytes, bounds.bits_of(bytes)) });
    Ok(())
}

const BITPOS: Command = Command {
    name: "bitpos",
    syntax: "key bit [start [end [BYTE | BIT]]]",
    summary: "Returns the position of the first bit that is 1, or that is 0, or -1 if there is none.",
    arity: AtLeast(3),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    run: Handler::Keys(bitpos),
    ..Command::DEFAULT
};

fn bitpos(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    let wanted = match args.integer()? {
        bit @ (0 | 1) => bit == 1,
        _ => return Err(BAD_WANTED_BIT),
    };
    if args.len() > 3 {
        return Err(CommandError::Syntax);
    }
    let start = args.optional().map_or(Ok(0), integer)?;
    let end = args.optional();
    let unit_bits = Bounds::parse_unit_bits(args.keyword())?;
    let bounds = Bounds { start, end: end.map_or(Ok(-1), integer)?, unit_bits };

    let position = match db.string(key)?.map(Str::bytes) {
        None => (!wanted).then_some(0),
        Some(bytes) => {
            let range = bounds.bits_of(bytes);
            // With no end given, the search runs on into the zeros that follow the string.
            let beyond = (!wanted && end.is_none() && !range.is_empty()).then_some(range.end);
            bits::position(bytes, range, wanted).or(beyond)
        }
    };
    out.integer(position.map_or(-1, u64::cast_signed));
    Ok(())
}

const BITOP: Command = Command {
    name: "bitop",
    syntax: "<AND | OR | XOR | NOT> destination key ...",
    summary: "Combines strings bit by bit, stores the result, and returns its length.",
    arity: AtLeast(4),
    flags: Flags::of(&[Write, DenyOom]),
    keys: &[KeySpec::at(2, &[Overwrites, Update]), KeySpec::from(3, &[Reads, Access])],
    run: Handler::Keys(bitop),
    ..Command::DEFAULT
};

fn bitop(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let operator = match args.keyword().as_deref() {
        Some(b"AND") => Operator::And,
        Some(b"OR") => Operator::Or,
        Some(b"XOR") => Operator::Xor,
        Some(b"NOT") if args.len() == 2 => Operator::Not,
        Some(b"NOT") => return Err(NOT_OF_SEVERAL),
        _ => return Err(CommandError::Syntax),
    };
    let destination = args.key()?;
    let values = db.read_all(&args.some_keys(args.len())?, &[Type::String])?;
    let sources =
        values.into_iter().map(|value| value.map(Str::of).transpose().map(bytes_or_empty));
    let mut result = operator.apply(sources.collect::<Result<_>>()?);

    out.integer(result.len());
    if result.is_empty() {
        db.remove(destination);
    } else {
        db.put(destination, NewValue::edited_string(&mut result), Ttl::Never, Event::Set);
    }
    Ok(())
}
