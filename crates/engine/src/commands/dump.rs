//! `DUMP` and `RESTORE`: a value in the form that a snapshot holds it.

use levee_config::Config;
use levee_rdb::{Limits, Problem};
use levee_store::NewValue;
use levee_store::types::list::ListpackLimit;

use super::prelude::*;
use super::{hashes, sets, sorted_sets};
use crate::events::Event;
use crate::{memory, persistence};

pub(super) const COMMANDS: &[Command] = &[DUMP, RESTORE];

const BUSY_KEY: CommandError = CommandError::Fixed("BUSYKEY Target key name already exists.");
const BAD_TTL: CommandError = CommandError::Fixed("ERR Invalid TTL value, must be >= 0");
const BAD_IDLE_TIME: CommandError = CommandError::Fixed("ERR Invalid IDLETIME value, must be >= 0");
const BAD_FREQUENCY: CommandError =
    CommandError::Fixed("ERR Invalid FREQ value, must be >= 0 and <= 255");
const BAD_TRAILER: CommandError =
    CommandError::Fixed("ERR DUMP payload version or checksum are wrong");
const BAD_DATA: CommandError = CommandError::Fixed("ERR Bad data format");

const DUMP: Command = Command {
    name: "dump",
    syntax: "key",
    summary: "Returns a key's value in the snapshot format, for RESTORE.",
    arity: Exactly(2),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    tips: &[tips::VARIES],
    run: Handler::Keys(dump),
    ..Command::DEFAULT
};

fn dump(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let config = db.config();
    let payload = db.read(args.key()?).map(|value| persistence::payload(value, config));
    match payload.transpose().map_err(CommandError::other)? {
        Some(payload) => out.shared_bulk(payload.into()),
        None => out.null(),
    }
    Ok(())
}

const RESTORE: Command = Command {
    name: "restore",
    syntax: "key ttl-ms payload [REPLACE] [ABSTTL] [IDLETIME seconds | FREQ frequency]",
    summary: "Creates a key from what DUMP gave, here or on Redis or Valkey.",
    arity: AtLeast(4),
    flags: Flags::of(&[Write, DenyOom, Dangerous]),
    keys: &[KeySpec::at(1, &[Overwrites, Update])],
    run: Handler::Keys(restore),
    ..Command::DEFAULT
};

fn restore(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, ttl, payload) = (args.key()?, args.bytes()?, args.bytes()?);
    let options = Options::parse(args)?;
    if !options.replaces && db.read_for_write(key).is_some() {
        return Err(BUSY_KEY);
    }
    let ttl = match crate::args::integer(ttl)? {
        ..0 => return Err(BAD_TTL),
        0 => Ttl::Never,
        at_ms if options.is_absolute => Ttl::Until(at_ms),
        ttl_ms => Ttl::Until(db.now_ms().saturating_add(ttl_ms)),
    };

    let max_bytes = if db.is_loading() { usize::MAX } else { memory::limit_bytes(db.config()) };
    let mut buffer = Vec::new();
    let value = levee_rdb::restore(payload, value_limits(db.config()), max_bytes, &mut buffer)
        .map_err(refusal)?;
    if let NewValue::Object(object) = &value {
        let old_bytes = db.key_bytes(key).unwrap_or(0);
        db.check_growth(old_bytes, object.heap_bytes())?;
    }
    db.put_copy(key, value, ttl, None, Event::Restore);
    // This comes before the next lookup, which logs any fields that it finds to have expired.
    if db.is_logging() && is_portable(payload) && db.reread(key).is_some() {
        db.log_as_payload(key, payload, ttl);
    } else {
        db.log_as_value(key, ttl);
    }
    db.recall_usage(key, options.idle_s, options.frequency);
    out.ok();
    Ok(())
}

/// Whether a payload is in a format that both Redis and Valkey read.
fn is_portable(payload: &[u8]) -> bool {
    const LAST_SHARED_FORMAT: u16 = 11;
    let trailer = payload.last_chunk::<10>();
    trailer.is_some_and(|&[low, high, ..]| u16::from_le_bytes([low, high]) <= LAST_SHARED_FORMAT)
}

#[derive(Default)]
struct Options {
    replaces: bool,
    is_absolute: bool,
    idle_s: Option<u64>,
    frequency: Option<u8>,
}

impl Options {
    fn parse(args: &mut Args) -> Result<Self> {
        let mut options = Self::default();
        while let Some(option) = args.keyword() {
            match &*option {
                b"REPLACE" => options.replaces = true,
                b"ABSTTL" => options.is_absolute = true,
                b"IDLETIME" if options.frequency.is_none() => {
                    options.idle_s = Some(args.integer()?.try_into().or(Err(BAD_IDLE_TIME))?);
                }
                b"FREQ" if options.idle_s.is_none() => {
                    options.frequency = Some(args.integer()?.try_into().or(Err(BAD_FREQUENCY))?);
                }
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(options)
    }
}

pub(crate) fn value_limits(config: &Config) -> Limits {
    Limits {
        hash: hashes::pack_limits(config),
        list: ListpackLimit(config.list_max_listpack_size),
        set: sets::limits(config),
        sorted_set: sorted_sets::pack_limits(config),
    }
}

fn refusal(problem: Problem) -> CommandError {
    match problem {
        Problem::Version(_) | Problem::Checksum => BAD_TRAILER,
        Problem::TooLarge => CommandError::OutOfMemory,
        Problem::Unsupported(_) => CommandError::other(format_args!("Bad data format: {problem}")),
        _ => BAD_DATA,
    }
}
