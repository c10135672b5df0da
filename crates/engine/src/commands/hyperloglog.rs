//! Estimating how many distinct elements have been seen.

use levee_store::{Key, NewValue};

use super::prelude::*;
use crate::events::Event;
use crate::hyperloglog::{self, Corrupt, Draft, Observation, Sketch, Union};

pub(super) const COMMANDS: &[Command] = &[PFADD, PFCOUNT, PFMERGE];

const NOT_A_SKETCH: CommandError =
    CommandError::Fixed("WRONGTYPE Key is not a valid HyperLogLog string value.");

impl From<Corrupt> for CommandError {
    fn from(_: Corrupt) -> Self {
        Self::Fixed("INVALIDOBJ Corrupted HLL object detected")
    }
}

#[inline]
fn as_sketch(string: Option<Str<'_>>) -> Result<Option<Sketch<'_>>> {
    string.map(|string| Sketch::parse(string.bytes()).ok_or(NOT_A_SKETCH)).transpose()
}

fn max_sparse_bytes(db: &Keyspace) -> usize {
    db.config().hll_sparse_max_bytes.try_into().unwrap_or(usize::MAX)
}

fn store(db: &mut Keyspace, key: Key, draft: Draft) {
    db.revise(key, NewValue::edited_string(&mut draft.into_bytes()), Event::PfAdd);
}

const PFADD: Command = Command {
    name: "pfadd",
    syntax: "key [element ...]",
    summary: "Adds elements to a HyperLogLog, and returns 1 if that changed it.",
    arity: AtLeast(2),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Insert])],
    run: Handler::Keys(pfadd),
    ..Command::DEFAULT
};

fn pfadd(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, max_sparse_bytes) = (args.key()?, max_sparse_bytes(db));
    let mut observations = args.rest().iter().map(Observation::of);
    let existing = as_sketch(db.string_for_write(key)?)?;

    // Most elements change nothing, and then the sketch is only read.
    let mut first_change = None;
    if let Some(sketch) = existing {
        while first_change.is_none() {
            let Some(observation) = observations.next() else {
                out.flag(false);
                return Ok(());
            };
            first_change = sketch.is_raised_by(observation)?.then_some(observation);
        }
    }

    let mut observations = first_change.into_iter().chain(observations);
    let sketch = existing.unwrap_or(Sketch::EMPTY);
    if sketch.is_dense() {
        db.edit_string(key, 0, Event::PfAdd, |sketch| {
            observations.for_each(|observation| hyperloglog::record_in_dense(sketch, observation));
        });
    } else {
        let mut draft = Draft::of(sketch, max_sparse_bytes)?;
        observations.try_for_each(|observation| draft.record(observation))?;
        store(db, key, draft);
    }
    out.flag(true);
    Ok(())
}

const PFCOUNT: Command = Command {
    name: "pfcount",
    syntax: "key ...",
    summary: "Estimates how many distinct elements have been added to any of some HyperLogLogs.",
    arity: AtLeast(2),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::from(1, &[Changes, Access])],
    // It keeps the estimate in the value.
    may_write: |_, _| true,
    run: Handler::Keys(pfcount),
    ..Command::DEFAULT
};

fn pfcount(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    out.integer(if args.len() == 1 {
        estimate_one(db, args.key()?)
    } else {
        estimate_union(db, args)
    }?);
    Ok(())
}

fn estimate_one(db: &mut Keyspace, key: Key) -> Result<i64> {
    let Some(sketch) = as_sketch(db.string(key)?)? else { return Ok(0) };
    if let Some(estimate) = sketch.cached_estimate() {
        return Ok(estimate);
    }
    let estimate = sketch.estimate()?;
    db.edit_string(key, 0, None, |sketch| hyperloglog::cache_estimate(sketch, estimate));
    Ok(estimate)
}

/// Kept apart, so that counting one key does not pay for the union's 16 kB of stack.
#[inline(never)]
fn estimate_union(db: &mut Keyspace, args: &Args) -> Result<i64> {
    let mut union = Union::default();
    add_every_key(db, args, &mut union)?;
    Ok(union.estimate()?)
}

fn add_every_key(db: &mut Keyspace, args: &Args, union: &mut Union) -> Result {
    for key in args.declared_keys() {
        if let Some(sketch) = as_sketch(db.string(key)?)? {
            union.add(sketch)?;
        }
    }
    Ok(())
}

const PFMERGE: Command = Command {
    name: "pfmerge",
    syntax: "destination [source ...]",
    summary: "Adds to a HyperLogLog every element that others have seen.",
    arity: AtLeast(2),
    flags: Flags::of(&[Write, DenyOom]),
    keys: &[KeySpec::at(1, &[Changes, Access, Insert]), KeySpec::from(2, &[Reads, Access])],
    run: Handler::Keys(pfmerge),
    ..Command::DEFAULT
};

fn pfmerge(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (destination, max_sparse_bytes) = (args.key()?, max_sparse_bytes(db));
    let mut union = Union::default();
    add_every_key(db, args, &mut union)?;

    let sketch = as_sketch(db.string_for_write(destination)?)?.unwrap_or(Sketch::EMPTY);
    if sketch.is_dense() {
        db.edit_string(destination, 0, Event::PfAdd, |sketch| union.write_over_dense(sketch));
    } else {
        let mut draft = Draft::of(sketch, max_sparse_bytes)?;
        draft.raise_to(&union)?;
        store(db, destination, draft);
    }
    out.ok();
    Ok(())
}
