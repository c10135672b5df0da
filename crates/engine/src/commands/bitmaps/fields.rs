//! Strings as arrays of integers of any width.

use levee_protocol::parse_i64;
use smallvec::SmallVec;

use super::{bit_offset, bytes_or_empty};
use crate::args::Keyword;
use crate::bits::{Field, Overflow};
use crate::command::KeyFlag;
use crate::commands::prelude::*;
use crate::events::Event;

pub(crate) const COMMANDS: &[Command] = &[BITFIELD, BITFIELD_RO];

const BAD_TYPE: CommandError = CommandError::Fixed(
    "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.",
);
const BAD_OVERFLOW: CommandError = CommandError::Fixed("ERR Invalid OVERFLOW type specified");
const ONLY_GET: CommandError =
    CommandError::Fixed("ERR BITFIELD_RO only supports the GET subcommand");

const BITFIELD: Command = Command {
    name: "bitfield",
    syntax: "key [GET type offset | SET type offset value | INCRBY type offset increment | OVERFLOW <WRAP | SAT | FAIL>] ...",
    summary: "Reads, sets and adds to integers within a string. A type is like `u4` or `i64`, and an offset like `#2` counts whole fields.",
    arity: AtLeast(2),
    flags: Flags::of(&[Write, DenyOom, Brief]),
    keys: &[KeySpec {
        exact_flags: Some(bitfield_key_flags),
        ..KeySpec::at(1, &[Changes, Access, Update])
    }],
    run: Handler::Keys(bitfield),
    ..Command::DEFAULT
};

const BITFIELD_RO: Command = Command {
    name: "bitfield_ro",
    syntax: "key [GET type offset] ...",
    summary: "Reads integers within a string.",
    arity: AtLeast(2),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    run: Handler::Keys(bitfield),
    ..Command::DEFAULT
};

fn bitfield_key_flags(request: levee_protocol::Args) -> &'static [KeyFlag] {
    let mut rest = request.skip(2);
    while let Some(word) = rest.get(0) {
        rest = match &*Keyword::new(word) {
            b"GET" if rest.len() >= 3 => rest.skip(3),
            b"OVERFLOW" if rest.len() >= 2 => rest.skip(2),
            _ => return &[Changes, Access, Update],
        };
    }
    &[Reads, Access]
}

fn bitfield(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    let mut steps = Steps::new();
    parse_steps(db, args, &mut steps)?;
    let writes = steps.iter().filter(|step| !matches!(step.action, Action::Get));
    out.array(steps.len());

    let Some(min_len) = writes.map(|step| step.field.end_bytes()).max() else {
        let bytes = bytes_or_empty(db.string(key)?);
        steps.iter().for_each(|step| out.integer(step.field.read(bytes)));
        return Ok(());
    };
    if args.command().has(ReadOnly) {
        return Err(ONLY_GET);
    }
    let len = bytes_or_empty(db.string_for_write(key)?).len();
    let grows = len < min_len;
    if grows {
        db.check_growth(len, min_len)?;
        db.edit_string(key, min_len, None, |_| {});
    }
    db.edit_string_if(key, Event::SetBit, |bytes| {
        steps.iter().fold(false, |is_changed, step| step.run(bytes, grows, out) | is_changed)
    });
    Ok(())
}

type Steps = SmallVec<[Step; 8]>;

struct Step {
    field: Field,
    action: Action,
    overflow: Overflow,
}

#[derive(Clone, Copy)]
enum Action {
    Get,
    Set(i64),
    Add(i64),
}

impl Step {
    /// Answers for one step, and says whether it changed the string. If that has grown for this
    /// request, so has any write that is not refused.
    fn run(&self, bytes: &mut [u8], has_grown: bool, out: &mut Reply) -> bool {
        let old = self.field.read(bytes);
        let wanted = match self.action {
            Action::Get => old.into(),
            Action::Set(value) if self.field.is_signed => value.into(),
            // As in Redis, a negative number is too large for an unsigned field, not too small.
            Action::Set(value) => value.cast_unsigned().into(),
            Action::Add(amount) => i128::from(old) + i128::from(amount),
        };
        let Some(new) = self.field.fit(wanted, self.overflow) else {
            out.null();
            return false;
        };
        out.integer(if matches!(self.action, Action::Set(_)) { old } else { new });
        if new != old {
            self.field.write(bytes, new);
        }
        new != old || has_grown && !matches!(self.action, Action::Get)
    }
}

fn parse_steps(db: &Keyspace, args: &mut Args, steps: &mut Steps) -> Result {
    let mut overflow = Overflow::Wrap;
    while let Some(word) = args.keyword() {
        let (field, action) = match (&*word, args.len()) {
            (b"GET", 2..) => (parse_field(db, args)?, Action::Get),
            (b"SET", 3..) => (parse_field(db, args)?, Action::Set(args.integer()?)),
            (b"INCRBY", 3..) => (parse_field(db, args)?, Action::Add(args.integer()?)),
            (b"OVERFLOW", 1..) => {
                overflow = match args.keyword().as_deref() {
                    Some(b"WRAP") => Overflow::Wrap,
                    Some(b"SAT") => Overflow::Saturate,
                    Some(b"FAIL") => Overflow::Fail,
                    _ => return Err(BAD_OVERFLOW),
                };
                continue;
            }
            _ => return Err(CommandError::Syntax),
        };
        steps.push(Step { field, action, overflow });
    }
    Ok(())
}

fn parse_field(db: &Keyspace, args: &mut Args) -> Result<Field> {
    let (is_signed, width_bits) = match args.bytes()? {
        [b'i', width @ ..] if let Some(bits @ 1..=64) = parse_i64(width) => (true, bits as u32),
        [b'u', width @ ..] if let Some(bits @ 1..=63) = parse_i64(width) => (false, bits as u32),
        _ => return Err(BAD_TYPE),
    };
    let offset_bits = match args.bytes()? {
        [b'#', fields @ ..] => bit_offset(fields, width_bits, db)?,
        bits => bit_offset(bits, 1, db)?,
    };
    Ok(Field { offset_bits, width_bits, is_signed })
}
