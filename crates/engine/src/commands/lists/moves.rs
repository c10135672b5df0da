//! Moving an element from the end of one list to the end of another.

use levee_store::Key;
use levee_store::types::list::{End, Holder, List};

use super::{ENDS, edit, intent, popped, pushed, write_item};
use crate::commands::elements::deadline_after_seconds;
use crate::commands::prelude::*;
use crate::waiting::{Manner, OwnedKey, Wait};

pub(super) const COMMANDS: &[Command] = &[LMOVE, RPOPLPUSH, BLMOVE, BRPOPLPUSH];

const KEYS: &[KeySpec] =
    &[KeySpec::at(1, &[Changes, Access, Delete]), KeySpec::at(2, &[Changes, Insert])];

/// Which end an element leaves, and which it joins.
#[derive(Clone, Copy)]
struct Route {
    from: End,
    to: End,
}

impl Route {
    /// Older commands do not name their ends, and go from the back to the front.
    fn parse(args: &mut Args) -> Result<Self> {
        if args.len() < 2 {
            return Ok(Self { from: End::Back, to: End::Front });
        }
        let mut end = || {
            let given = args.bytes()?;
            let known = ENDS.iter().find(|(name, _)| given.eq_ignore_ascii_case(name));
            known.map(|&(_, end)| end).ok_or(CommandError::Syntax)
        };
        Ok(Self { from: end()?, to: end()? })
    }

    /// Moves an element and answers with it, and says whether there was one.
    fn carry(
        self,
        db: &mut Keyspace,
        source: Key,
        destination: Key,
        out: &mut Reply,
    ) -> Result<bool> {
        let mut holder = Holder::default();
        let list = db.view_for_write::<List>(source)?.unwrap_or_default();
        let Some(item) = list.peek(self.from) else { return Ok(false) };
        let (item, is_rotation) = (holder.hold(item), source.bytes == destination.bytes);
        // The push comes first, since only it can fail.
        edit(db, destination, pushed(self.to), |list| {
            list.shorten(self.from, is_rotation.into());
            list.push(self.to, item);
            Ok(true)
        })?;
        if is_rotation {
            db.announce(source, popped(self.from));
        } else {
            edit(db, source, popped(self.from), |list| {
                list.shorten(self.from, 1);
                Ok(true)
            })?;
        }
        write_item(item, out);
        db.log_as(|log| {
            let name = |end| if end == End::Front { "LEFT" } else { "RIGHT" };
            let mut lmove = log.command("LMOVE");
            lmove.arg(source.bytes).arg(destination.bytes).arg(name(self.from)).arg(name(self.to));
        });
        Ok(true)
    }
}

const LMOVE: Command = Command {
    name: "lmove",
    syntax: "source destination <LEFT | RIGHT> <LEFT | RIGHT>",
    summary: "Moves an element from an end of one list to an end of another, and returns it.",
    arity: Exactly(5),
    flags: Flags::of(&[Write, DenyOom]),
    keys: KEYS,
    run: Handler::Keys(lmove),
    ..Command::DEFAULT
};

const RPOPLPUSH: Command = Command {
    name: "rpoplpush",
    syntax: "source destination",
    summary: "Moves the last element of one list to the front of another, and returns it.",
    arity: Exactly(3),
    flags: Flags::of(&[Write, DenyOom]),
    keys: KEYS,
    run: Handler::Keys(lmove),
    ..Command::DEFAULT
};

fn lmove(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (source, destination) = (args.key()?, args.key()?);
    if !Route::parse(args)?.carry(db, source, destination, out)? {
        out.null();
    }
    Ok(())
}

const BLMOVE: Command = Command {
    name: "blmove",
    syntax: "source destination <LEFT | RIGHT> <LEFT | RIGHT> timeout",
    summary: "Does what `LMOVE` does, waiting for an element if there is none.",
    arity: Exactly(6),
    flags: Flags::of(&[Write, DenyOom, Blocking]),
    keys: KEYS,
    run: Handler::Keys(blmove),
    ..Command::DEFAULT
};

const BRPOPLPUSH: Command = Command {
    name: "brpoplpush",
    syntax: "source destination timeout",
    summary: "Does what `RPOPLPUSH` does, waiting for an element if there is none.",
    arity: Exactly(4),
    flags: Flags::of(&[Write, DenyOom, Blocking]),
    keys: KEYS,
    run: Handler::Keys(blmove),
    ..Command::DEFAULT
};

fn blmove(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (source, destination, route) = (args.key()?, args.key()?, Route::parse(args)?);
    let intent = intent(Manner::Move, deadline_after_seconds(args.bytes()?, db.now_ms())?);
    if route.carry(db, source, destination, out)? {
        return Ok(());
    }
    let destination = OwnedKey::from(destination);
    Err(Wait::on(&[source], intent, move |db: &mut Keyspace, source: Key, out: &mut Reply| {
        route.carry(db, source, destination.key(), out)
    }))
}
