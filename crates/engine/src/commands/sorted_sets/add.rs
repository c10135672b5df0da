//! Adding members and changing their scores.

use levee_store::types::sorted_set::SortedSet;
use levee_store::{Body, Key};

use super::pack_limits;
use crate::args::Keyword;
use crate::commands::prelude::*;
use crate::double;
use crate::events::Event;
use crate::keyspace::Change;

pub(super) const COMMANDS: &[Command] = &[ZADD, ZINCRBY];

const NX_WITH_XX: CommandError =
    CommandError::Fixed("ERR XX and NX options at the same time are not compatible");
const CLASHING_CONDITIONS: CommandError =
    CommandError::Fixed("ERR GT, LT, and/or NX options at the same time are not compatible");
const SEVERAL_INCREMENTS: CommandError =
    CommandError::Fixed("ERR INCR option supports a single increment-element pair");
const NOT_A_NUMBER: CommandError = CommandError::Fixed("ERR resulting score is not a number (NaN)");

/// The options of `ZADD`.
#[derive(Debug, Clone, Copy, Default)]
pub(in crate::commands) struct AddOptions {
    pub(in crate::commands) only_new: bool,
    pub(in crate::commands) only_existing: bool,
    pub(in crate::commands) only_greater: bool,
    pub(in crate::commands) only_less: bool,
    pub(in crate::commands) counts_changes: bool,
    pub(in crate::commands) increments: bool,
}

impl AddOptions {
    /// Reads options for as long as there are any.
    #[inline]
    fn parse(mut self, args: &mut Args) -> Result<Self> {
        let may_be_option = |word: &&[u8]| word.first().is_some_and(u8::is_ascii_alphabetic);
        while let Some(word) = args.rest().get(0).filter(may_be_option) {
            match &*Keyword::new(word) {
                b"NX" => self.only_new = true,
                b"XX" => self.only_existing = true,
                b"GT" => self.only_greater = true,
                b"LT" => self.only_less = true,
                b"CH" => self.counts_changes = true,
                b"INCR" => self.increments = true,
                _ => break,
            }
            args.optional();
        }
        let conditions = [self.only_new, self.only_greater, self.only_less];
        if args.is_empty() || !args.len().is_multiple_of(2) {
            Err(CommandError::Syntax)
        } else if self.only_new && self.only_existing {
            Err(NX_WITH_XX)
        } else if conditions.into_iter().filter(|&is_given| is_given).count() > 1 {
            Err(CLASHING_CONDITIONS)
        } else if self.increments && args.len() > 2 {
            Err(SEVERAL_INCREMENTS)
        } else {
            Ok(self)
        }
    }

    /// The score that a member should have, which may be NaN, unless a condition rules it out.
    #[inline]
    fn resolve(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else { return (!self.only_existing).then_some(given) };
        let new = if self.increments { old + given } else { given };
        let is_ruled_out =
            self.only_new || self.only_greater && new <= old || self.only_less && new >= old;
        (!is_ruled_out).then_some(new)
    }
}

const ZADD: Command = Command {
    name: "zadd",
    syntax: "key [NX | XX] [GT | LT] [CH] [INCR] <score member> ...",
    summary: "Adds members to a sorted set, or changes their scores.",
    arity: AtLeast(4),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Update])],
    element_at: Some(3),
    run: Handler::Keys(|db, args, out| zadd(db, args, AddOptions::default(), out)),
    ..Command::DEFAULT
};

const ZINCRBY: Command = Command {
    name: "zincrby",
    syntax: "key increment member",
    summary: "Adds an amount to a member's score, which starts at zero.",
    arity: Exactly(4),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Update])],
    element_at: Some(3),
    run: Handler::Keys(zincrby),
    ..Command::DEFAULT
};

fn zincrby(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    zadd(db, args, AddOptions { increments: true, ..AddOptions::default() }, out)
}

fn zadd(db: &mut Keyspace, args: &mut Args, implied: AddOptions, out: &mut Reply) -> Result {
    let key = args.key()?;
    let options = implied.parse(args)?;
    let count = args.len() / 2;
    let mut member = || {
        let score = double::argument(args.bytes()?)?;
        Ok((args.bytes()?, score))
    };
    if count == 1 {
        add(db, key, options, &[member()?], out)
    } else {
        add(db, key, options, &(0..count).map(|_| member()).collect::<Result<Vec<_>>>()?, out)
    }
}

/// Does what `ZADD` does once its arguments are read, and replies as it does. If the options say to
/// increment, there must be just one member.
pub(in crate::commands) fn add(
    db: &mut Keyspace,
    key: Key,
    options: AddOptions,
    members: &[(&[u8], f64)],
    out: &mut Reply,
) -> Result {
    let limits = pack_limits(db.config());
    let (mut added, mut changed, mut last_score) = (0_usize, 0, None);
    let event = if options.increments { Event::ZIncr } else { Event::ZAdd };
    db.edit(key, event, |set: &mut Body<SortedSet>| {
        let is_unpacked = set.prepare_for(members.len(), 0, limits);
        for &(member, given) in members {
            set.update(member, limits, |old| {
                last_score = options.resolve(old, given);
                let new = last_score.filter(|&new| !new.is_nan() && Some(new) != old)?;
                added += usize::from(old.is_none());
                changed += 1;
                Some(new)
            });
        }
        Ok(if changed == 0 && is_unpacked { Change::Quiet } else { Change::from(changed > 0) })
    })?;
    match (options.increments, last_score) {
        (false, _) => out.integer(if options.counts_changes { changed } else { added }),
        (true, Some(score)) if score.is_nan() => return Err(NOT_A_NUMBER),
        (true, Some(score)) => double::write(score, out),
        (true, None) => out.null(),
    }
    Ok(())
}
