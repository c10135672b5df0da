//! Acting on a string only if it is, or is not, the one that the client expects.

use twox_hash::XxHash3_64;

use super::prelude::*;
use crate::args::Keyword;
use crate::command::KeyFlag;

pub(super) const COMMANDS: &[Command] = &[DIGEST, DELEX, DELIFEQ];

const DIGEST_LEN: usize = 16;

const BAD_DIGEST: CommandError =
    CommandError::Fixed("ERR must be exactly 16 hexadecimal characters");
const BAD_CONDITION: CommandError =
    CommandError::Fixed("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE");
const CONDITION_ON_OTHER_TYPE: CommandError =
    CommandError::Fixed("ERR Key should be of string type if conditions are specified");

/// A way to compare a stored string with an argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Condition {
    by_digest: bool,
    must_match: bool,
}

impl Condition {
    #[inline]
    pub(super) fn named(keyword: &[u8]) -> Option<Self> {
        let (by_digest, must_match) = match keyword {
            b"IFEQ" => (false, true),
            b"IFNE" => (false, false),
            b"IFDEQ" => (true, true),
            b"IFDNE" => (true, false),
            _ => return None,
        };
        Some(Self { by_digest, must_match })
    }

    /// Whether any of the arguments names a condition.
    pub(super) fn is_among(args: levee_protocol::Args) -> bool {
        args.iter().any(|arg| Self::named(&Keyword::new(arg)).is_some())
    }

    /// A string that is missing matches nothing.
    pub(super) fn holds(self, string: Option<Str>, expected: &[u8]) -> Result<bool> {
        let matches = match string.map(Str::bytes) {
            None => false,
            Some(bytes) if !self.by_digest => bytes == expected,
            Some(_) if expected.len() != DIGEST_LEN => return Err(BAD_DIGEST),
            Some(bytes) => digest_of(bytes).eq_ignore_ascii_case(expected),
        };
        Ok(matches == self.must_match)
    }
}

fn digest_of(bytes: &[u8]) -> [u8; DIGEST_LEN] {
    let hash = XxHash3_64::oneshot(bytes);
    std::array::from_fn(|at| b"0123456789abcdef"[(hash << (4 * at) >> 60) as usize])
}

const DIGEST: Command = Command {
    name: "digest",
    syntax: "key",
    summary: "Returns the XXH3 hash of a string in hexadecimal, for `IFDEQ` and `IFDNE`.",
    arity: Exactly(2),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    run: Handler::Keys(digest),
    ..Command::DEFAULT
};

fn digest(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    out.bulk_or_null(db.string(args.key()?)?.map(|string| digest_of(string.bytes())));
    Ok(())
}

const DELEX: Command = Command {
    name: "delex",
    syntax: "key [IFEQ value | IFNE value | IFDEQ digest | IFDNE digest]",
    summary: "Deletes a key if its string meets a condition, and returns 1 if it did.",
    arity: AtLeast(2),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec { exact_flags: Some(delex_key_flags), ..KeySpec::at(1, &[Changes, Delete]) }],
    run: Handler::Keys(delex),
    ..Command::DEFAULT
};

fn delex_key_flags(request: levee_protocol::Args) -> &'static [KeyFlag] {
    if Condition::is_among(request.skip(2)) { &[Changes, Delete] } else { &[Removes, Delete] }
}

fn delex(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    let proceeds = match args.len() {
        0 => true,
        2 => match db.string(key).map_err(|_| CONDITION_ON_OTHER_TYPE)? {
            None => false,
            string => {
                let condition = Condition::named(&Keyword::new(args.bytes()?));
                condition.ok_or(BAD_CONDITION)?.holds(string, args.bytes()?)?
            }
        },
        _ => return Err(CommandError::WrongArity(args.command().name)),
    };
    out.flag(proceeds && db.remove(key));
    db.log_as_deletion(key);
    Ok(())
}

const DELIFEQ: Command = Command {
    name: "delifeq",
    syntax: "key value",
    summary: "Valkey's name for `DELEX` with `IFEQ`.",
    arity: Exactly(3),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Removes, Delete])],
    run: Handler::Keys(delifeq),
    ..Command::DEFAULT
};

fn delifeq(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, expected) = (args.key()?, args.bytes()?);
    let matches = db.string_for_write(key)?.is_some_and(|string| string.bytes() == expected);
    out.flag(matches && db.remove(key));
    db.log_as_deletion(key);
    Ok(())
}
