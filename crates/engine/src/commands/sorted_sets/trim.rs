//! Removing a range of members.

use levee_store::Body;
use levee_store::types::sorted_set::SortedSet;

use super::bounds::{Bounds, By};
use crate::commands::prelude::*;
use crate::events::Event;

pub(super) const COMMANDS: &[Command] = &[ZREMRANGEBYRANK, ZREMRANGEBYSCORE, ZREMRANGEBYLEX];

const ZREMRANGEBYRANK: Command = Command {
    name: "zremrangebyrank",
    syntax: "key start stop",
    summary: "Removes the members in a range of ranks, and returns how many.",
    arity: Exactly(4),
    flags: Flags::of(&[Write]),
    keys: &[KeySpec::at(1, &[Changes, Delete])],
    run: Handler::Keys(|db, args, out| remove_range(db, args, By::Rank, out)),
    ..Command::DEFAULT
};

const ZREMRANGEBYSCORE: Command = Command {
    name: "zremrangebyscore",
    syntax: "key min max",
    summary: "Removes the members in a range of scores, and returns how many.",
    arity: Exactly(4),
    flags: Flags::of(&[Write]),
    keys: &[KeySpec::at(1, &[Changes, Delete])],
    run: Handler::Keys(|db, args, out| remove_range(db, args, By::Score, out)),
    ..Command::DEFAULT
};

const ZREMRANGEBYLEX: Command = Command {
    name: "zremrangebylex",
    syntax: "key min max",
    summary: "Removes the members in a range of names, where all scores are equal, and returns how many.",
    arity: Exactly(4),
    flags: Flags::of(&[Write]),
    keys: &[KeySpec::at(1, &[Changes, Delete])],
    run: Handler::Keys(|db, args, out| remove_range(db, args, By::Name, out)),
    ..Command::DEFAULT
};

fn remove_range(db: &mut Keyspace, args: &mut Args, by: By, out: &mut Reply) -> Result {
    let (key, bounds) = (args.key()?, Bounds::next(by, args)?);
    let mut is_everything = false;
    let event = match by {
        By::Rank => Event::ZRemRangeByRank,
        By::Score => Event::ZRemRangeByScore,
        By::Name => Event::ZRemRangeByLex,
    };
    let mut removed = 0..0;
    db.edit(key, event, |set: &mut Body<SortedSet>| {
        let ranks = bounds.ranks(set.view());
        out.integer(ranks.len());
        is_everything = !ranks.is_empty() && ranks.len() == set.view().len();
        let is_part = !ranks.is_empty() && !is_everything;
        removed = ranks.clone();
        if is_part {
            set.remove_range(ranks);
        }
        Ok(is_part)
    })?;
    if is_everything {
        db.remove_elements(key, event);
    }
    // Among different scores, what a range of names finds depends on the set's layout.
    if by == By::Name {
        db.log_as(|log| {
            log.command("ZREMRANGEBYRANK")
                .arg(key.bytes)
                .number(removed.start)
                .number(removed.end - 1);
        });
    }
    Ok(())
}
