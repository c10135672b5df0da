//! Unions, intersections and differences. A plain set counts as one whose scores are all 1.

use std::collections::HashMap;

use levee_protocol::parse_i64;
use levee_store::types::pack::Element;
use levee_store::types::set::Set;
use levee_store::types::sorted_set::{Scored, SortedSet};
use levee_store::{Body, Type, Value, View};

use super::{Layout, pack_limits};
use crate::commands::prelude::*;
use crate::double;
use crate::events::Event;
use crate::keyspace::view_as;

pub(super) const COMMANDS: &[Command] =
    &[ZUNION, ZINTER, ZDIFF, ZUNIONSTORE, ZINTERSTORE, ZDIFFSTORE, ZINTERCARD];

const NOT_A_WEIGHT: CommandError = CommandError::Fixed("ERR weight value is not a float");
const NEGATIVE_LIMIT: CommandError = CommandError::Fixed("ERR LIMIT can't be negative");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Operation {
    Union,
    Intersection,
    Difference,
}

/// What becomes of the result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Returned,
    Stored,
    Counted,
}

#[derive(Debug, Clone, Copy)]
enum Aggregate {
    Sum,
    Min,
    Max,
}

impl Aggregate {
    fn parse(args: &mut Args) -> Result<Self> {
        match args.keyword().as_deref() {
            Some(b"SUM") => Ok(Self::Sum),
            Some(b"MIN") => Ok(Self::Min),
            Some(b"MAX") => Ok(Self::Max),
            _ => Err(CommandError::Syntax),
        }
    }

    /// `next` may be NaN, but the result never is.
    fn apply(self, so_far: f64, next: f64) -> f64 {
        match self {
            Self::Sum => nan_as_zero(so_far + next),
            Self::Min if next < so_far => next,
            Self::Max if next > so_far => next,
            Self::Min | Self::Max => so_far,
        }
    }
}

fn nan_as_zero(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

/// An input of either type. Whichever it is not is empty.
#[derive(Clone, Copy)]
struct Input<'a> {
    sorted: View<'a, SortedSet>,
    plain: View<'a, Set>,
    weight: f64,
}

impl<'a> Input<'a> {
    fn new(value: Option<Value<'a>>) -> Result<Self> {
        let empty = Self { sorted: View::default(), plain: View::default(), weight: 1.0 };
        let Some(value) = value else { return Ok(empty) };
        Ok(match View::of(value) {
            Some(plain) => Self { plain, ..empty },
            None => Self { sorted: view_as(value)?, ..empty },
        })
    }

    fn len(self) -> usize {
        self.sorted.len() + self.plain.len()
    }

    /// A member's weighted score, which is NaN for infinity times zero.
    fn score(self, member: &[u8]) -> Option<f64> {
        if self.sorted.is_empty() {
            self.plain.contains(member).then_some(self.weight)
        } else {
            self.sorted.score(member).map(|score| score * self.weight)
        }
    }

    /// The members with their weighted scores, none of which is NaN.
    fn iter(self) -> impl Iterator<Item = Scored<'a>> {
        let members = self.sorted.iter().chain(self.plain.iter().map(|member| (member, 1.0)));
        members.map(move |(member, score)| (member, nan_as_zero(score * self.weight)))
    }
}

struct Query<'a> {
    operation: Operation,
    /// At least one. Except in a difference, the smallest come first.
    inputs: Vec<Input<'a>>,
    aggregate: Aggregate,
    with_scores: bool,
    limit: usize,
}

impl<'a> Query<'a> {
    fn parse(
        db: &'a mut Keyspace,
        args: &mut Args,
        operation: Operation,
        outcome: Outcome,
    ) -> Result<Self> {
        let keys = match args.integer()? {
            ..1 => return Err(no_inputs(args.command())),
            count => args.some_keys(count as usize)?,
        };
        let values = db.read_all(&keys, &[Type::SortedSet, Type::Set])?;
        let inputs = values.into_iter().map(Input::new).collect::<Result<_>>()?;
        let mut query = Self {
            operation,
            inputs,
            aggregate: Aggregate::Sum,
            with_scores: false,
            limit: usize::MAX,
        };
        let combines_scores = operation != Operation::Difference && outcome != Outcome::Counted;
        while let Some(option) = args.keyword() {
            match &*option {
                b"WEIGHTS" if combines_scores && args.len() >= keys.len() => {
                    for input in &mut query.inputs {
                        input.weight = double::parse(args.bytes()?).ok_or(NOT_A_WEIGHT)?;
                    }
                }
                b"AGGREGATE" if combines_scores => query.aggregate = Aggregate::parse(args)?,
                b"WITHSCORES" if outcome == Outcome::Returned => query.with_scores = true,
                b"LIMIT" if outcome == Outcome::Counted => match parse_i64(args.bytes()?) {
                    Some(0) => query.limit = usize::MAX,
                    Some(limit @ 1..) => query.limit = limit as usize,
                    _ => return Err(NEGATIVE_LIMIT),
                },
                _ => return Err(CommandError::Syntax),
            }
        }
        // Besides saving work, this makes sums round as they do in Redis.
        if operation != Operation::Difference {
            query.inputs.sort_by_key(|input| input.len());
        }
        Ok(query)
    }

    /// Whether another server might combine the inputs in another order, and round differently.
    fn has_ties(&self) -> bool {
        let is_tie = |[a, b]: &[Input; 2]| a.len() == b.len() && a.len() > 0;
        self.operation != Operation::Difference && self.inputs.array_windows().any(is_tie)
    }

    /// The result, in order.
    fn members(&self) -> Vec<Scored<'a>> {
        let mut members = match self.operation {
            Operation::Union => self.union(),
            Operation::Intersection => self.intersection().collect(),
            Operation::Difference => self.difference(),
        };
        members.sort_unstable_by(|(member, score), (other, other_score)| {
            let by_score = score.partial_cmp(other_score).expect("no score is NaN");
            by_score.then_with(|| member[..].cmp(other))
        });
        members
    }

    fn union(&self) -> Vec<Scored<'a>> {
        let largest = self.inputs.last().map_or(0, |input| input.len());
        let mut scores = HashMap::<Element, f64>::with_capacity(largest);
        for (member, score) in self.inputs.iter().flat_map(|input| input.iter()) {
            let entry = scores.entry(member);
            entry
                .and_modify(|so_far| *so_far = self.aggregate.apply(*so_far, score))
                .or_insert(score);
        }
        scores.into_iter().collect()
    }

    fn intersection(&self) -> impl Iterator<Item = Scored<'a>> {
        self.inputs[0].iter().filter_map(|(member, score)| {
            let combine =
                |so_far, input: &Input| Some(self.aggregate.apply(so_far, input.score(&member)?));
            Some((member, self.inputs[1..].iter().try_fold(score, combine)?))
        })
    }

    fn difference(&self) -> Vec<Scored<'a>> {
        let (first, others) = (self.inputs[0], &self.inputs[1..]);
        let others_len: usize = others.iter().map(|input| input.len()).sum();
        // Many small inputs are quicker to go through than to search for every member.
        if first.len() + others_len < first.len().saturating_mul(others.len()) / 2 {
            let mut left: HashMap<Element, f64> = first.iter().collect();
            others.iter().flat_map(|input| input.iter()).for_each(|(it, _)| _ = left.remove(&it));
            return left.into_iter().collect();
        }
        let is_elsewhere = |member: &[u8]| others.iter().any(|input| input.score(member).is_some());
        first.iter().filter(|(member, _)| !is_elsewhere(member)).collect()
    }
}

fn no_inputs(command: &Command) -> CommandError {
    let message = format!("ERR at least 1 input key is needed for '{}' command", command.name);
    CommandError::Composed(message.into_bytes().into())
}

const ZUNION: Command = Command {
    name: "zunion",
    syntax: "numkeys key ... [WEIGHTS weight ...] [AGGREGATE <SUM | MIN | MAX>] [WITHSCORES]",
    summary: "Returns the members that are in any of some sorted sets or sets.",
    arity: AtLeast(3),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::counted(1, &[Reads, Access])],
    run: Handler::Keys(|db, args, out| combine(db, args, Operation::Union, out)),
    ..Command::DEFAULT
};

const ZINTER: Command = Command {
    name: "zinter",
    syntax: "numkeys key ... [WEIGHTS weight ...] [AGGREGATE <SUM | MIN | MAX>] [WITHSCORES]",
    summary: "Returns the members that are in all of some sorted sets or sets.",
    arity: AtLeast(3),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::counted(1, &[Reads, Access])],
    run: Handler::Keys(|db, args, out| combine(db, args, Operation::Intersection, out)),
    ..Command::DEFAULT
};

const ZDIFF: Command = Command {
    name: "zdiff",
    syntax: "numkeys key ... [WITHSCORES]",
    summary: "Returns the members of the first sorted set or set that are in none of the others.",
    arity: AtLeast(3),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::counted(1, &[Reads, Access])],
    run: Handler::Keys(|db, args, out| combine(db, args, Operation::Difference, out)),
    ..Command::DEFAULT
};

fn combine(db: &mut Keyspace, args: &mut Args, operation: Operation, out: &mut Reply) -> Result {
    let query = Query::parse(db, args, operation, Outcome::Returned)?;
    Layout::new(query.with_scores, out).write_all(query.members().into_iter(), out);
    Ok(())
}

const ZUNIONSTORE: Command = Command {
    name: "zunionstore",
    syntax: "destination numkeys key ... [WEIGHTS weight ...] [AGGREGATE <SUM | MIN | MAX>]",
    summary: "Stores what `ZUNION` would return, and returns how many members that is.",
    arity: AtLeast(4),
    flags: Flags::of(&[Write, DenyOom]),
    keys: &[KeySpec::at(1, &[Overwrites, Update]), KeySpec::counted(2, &[Reads, Access])],
    run: Handler::Keys(|db, args, out| store(db, args, Operation::Union, out)),
    ..Command::DEFAULT
};

const ZINTERSTORE: Command = Command {
    name: "zinterstore",
    syntax: "destination numkeys key ... [WEIGHTS weight ...] [AGGREGATE <SUM | MIN | MAX>]",
    summary: "Stores what `ZINTER` would return, and returns how many members that is.",
    arity: AtLeast(4),
    flags: Flags::of(&[Write, DenyOom]),
    keys: &[KeySpec::at(1, &[Overwrites, Update]), KeySpec::counted(2, &[Reads, Access])],
    run: Handler::Keys(|db, args, out| store(db, args, Operation::Intersection, out)),
    ..Command::DEFAULT
};

const ZDIFFSTORE: Command = Command {
    name: "zdiffstore",
    syntax: "destination numkeys key ...",
    summary: "Stores what `ZDIFF` would return, and returns how many members that is.",
    arity: AtLeast(4),
    flags: Flags::of(&[Write, DenyOom]),
    keys: &[KeySpec::at(1, &[Overwrites, Update]), KeySpec::counted(2, &[Reads, Access])],
    run: Handler::Keys(|db, args, out| store(db, args, Operation::Difference, out)),
    ..Command::DEFAULT
};

fn store(db: &mut Keyspace, args: &mut Args, operation: Operation, out: &mut Reply) -> Result {
    let (destination, limits) = (args.key()?, pack_limits(db.config()));
    let query = Query::parse(db, args, operation, Outcome::Stored)?;
    let (members, has_ties) = (query.members(), query.has_ties());
    out.integer(members.len());
    let set = Body::<SortedSet>::from_members(&members, limits);
    let event = match operation {
        Operation::Union => Event::ZUnionStore,
        Operation::Intersection => Event::ZInterStore,
        Operation::Difference => Event::ZDiffStore,
    };
    db.put_collection(destination, set, event);
    if has_ties {
        db.log_as_value(destination, Ttl::Never);
    }
    Ok(())
}

const ZINTERCARD: Command = Command {
    name: "zintercard",
    syntax: "numkeys key ... [LIMIT limit]",
    summary: "Returns how many members `ZINTER` would return, counting no further than a limit.",
    arity: AtLeast(3),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::counted(1, &[Reads, Access])],
    run: Handler::Keys(zintercard),
    ..Command::DEFAULT
};

fn zintercard(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let query = Query::parse(db, args, Operation::Intersection, Outcome::Counted)?;
    out.integer(query.intersection().take(query.limit).count());
    Ok(())
}
