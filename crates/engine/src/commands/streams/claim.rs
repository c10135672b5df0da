//! Taking over the entries that another consumer has left pending.

use levee_store::types::stream::{ConsumerNumber, Entry, Group, Id, Log, Pending};

use super::effects::Visit;
use super::entries::{write_each, write_entries};
use super::ids::{self, write_id};
use super::{consume, edit_group, integer_or, no_such_key_or_group};
use crate::commands::prelude::*;

pub(super) const COMMANDS: &[Command] = &[XCLAIM, XAUTOCLAIM];

const BAD_COUNT: CommandError = CommandError::Fixed("ERR COUNT must be > 0");

/// How many pending entries `XAUTOCLAIM` looks at for each that it is asked for.
const TRIES_PER_CLAIM: usize = 10;
const MAX_COUNT: i64 = i64::MAX / 16;

const XCLAIM: Command = Command {
    name: "xclaim",
    syntax: "key group consumer min-idle-time id ... [IDLE ms] [TIME unix-time-milliseconds] [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID id]",
    summary: "Gives a consumer those of some pending entries that have been idle for long enough.",
    arity: AtLeast(6),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Update])],
    tips: &[tips::VARIES],
    run: Handler::Keys(xclaim),
    ..Command::DEFAULT
};

fn xclaim(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, name, consumer, now_ms) = (args.key()?, args.bytes()?, args.bytes()?, db.now_ms());
    let (mut visit, is_from_log) = (Visit::new(db), db.is_loading());
    let found = consume(db, key, name, |group, log| {
        let mut terms = Terms::new(number(args, "min-idle-time")?, now_ms);
        let ids = args.rest().iter().map_while(|text| ids::parse(text).ok());
        let ids = Vec::from_iter(ids.inspect(|_| _ = args.optional()));
        let mut last_id = Id::ZERO;
        while let Some(keyword) = args.keyword() {
            match (&*keyword, args.len()) {
                (b"FORCE", _) => terms.is_forced = true,
                (b"JUSTID", _) => terms.just_ids = true,
                (b"IDLE", 1..) => terms.backdate(now_ms.wrapping_sub(number(args, "IDLE option")?)),
                // A log has what was recorded, even if the clock has gone back or the count wrapped.
                (b"TIME", 1..) if is_from_log => terms.delivered_ms = args.integer()?.max(0),
                (b"RETRYCOUNT", 1..) if is_from_log => terms.deliveries = Some(args.integer()?),
                (b"TIME", 1..) => terms.backdate(number(args, "TIME option")?),
                (b"RETRYCOUNT", 1..) => {
                    terms.deliveries = Some(number(args, "RETRYCOUNT option")?).filter(|&n| n >= 0);
                }
                (b"LASTID", 1..) => last_id = ids::parse(args.bytes()?)?,
                _ => {
                    let before = "Unrecognized XCLAIM option '";
                    return Err(CommandError::quoting(before, keyword.given, "'"));
                }
            }
        }

        visit.begin(group);
        group.progress.last_delivered_id = last_id.max(group.progress.last_delivered_id);
        let owner = group.see_consumer(consumer, now_ms);
        let claimed =
            ids.into_iter().filter_map(|id| match terms.claim(group, log, id, owner, &mut visit) {
                Outcome::Claimed(entry) => Some(entry),
                Outcome::Left | Outcome::Deleted => None,
            });
        terms.write(claimed, out);
        Ok(())
    });
    visit.log(db, key, name, consumer);
    found?.ok_or_else(|| no_such_key_or_group(key, name, ""))
}

const XAUTOCLAIM: Command = Command {
    name: "xautoclaim",
    syntax: "key group consumer min-idle-time start [COUNT count] [JUSTID]",
    summary: "Gives a consumer the next pending entries that have been idle for long enough.",
    arity: AtLeast(6),
    flags: Flags::of(&[Write, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Delete])],
    tips: &[tips::VARIES],
    run: Handler::Keys(xautoclaim),
    ..Command::DEFAULT
};

fn xautoclaim(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, name, consumer, now_ms) = (args.key()?, args.bytes()?, args.bytes()?, db.now_ms());
    // A miss counts even if the request is then refused.
    db.read_entry(key);
    let mut terms = Terms::new(number(args, "min-idle-time")?, now_ms);
    let (start, mut count) = (ids::parse_start(args.bytes()?)?, 100);
    while let Some(keyword) = args.keyword() {
        match (&*keyword, args.len()) {
            (b"JUSTID", _) => terms.just_ids = true,
            (b"COUNT", 1..) => match integer_or(args, BAD_COUNT)? {
                given @ 1..=MAX_COUNT => count = given as usize,
                _ => return Err(BAD_COUNT),
            },
            _ => return Err(CommandError::Syntax),
        }
    }

    let mut visit = Visit::new(db);
    let found = edit_group(db, key, name, None, |group, log| {
        visit.begin(group);
        let owner = group.see_consumer(consumer, now_ms);
        let pending_from = |group: &Group, first| Some(group.pending_from(first).next()?.id);
        let (mut claimed, mut deleted) = (Vec::new(), Vec::new());
        let mut cursor = pending_from(group, start);
        for _ in 0..count * TRIES_PER_CLAIM {
            let Some(id) = cursor.filter(|_| claimed.len() + deleted.len() < count) else { break };
            match terms.claim(group, log, id, owner, &mut visit) {
                Outcome::Claimed(entry) => claimed.push(entry),
                Outcome::Deleted => deleted.push(id),
                Outcome::Left => {}
            }
            cursor = id.next().and_then(|next| pending_from(group, next));
        }
        out.array(3);
        write_id(cursor.unwrap_or(Id::ZERO), out);
        terms.write(claimed.into_iter(), out);
        write_each(deleted.into_iter(), out, write_id);
        Ok(())
    });
    visit.log(db, key, name, consumer);
    found?.ok_or_else(|| no_such_key_or_group(key, name, ""))
}

fn number(args: &mut Args, what: &str) -> Result<i64> {
    args.integer().map_err(|_| {
        let command = args.command().name.to_ascii_uppercase();
        CommandError::other(format_args!("Invalid {what} argument for {command}"))
    })
}

/// Which entries may be claimed, and what is recorded of them.
struct Terms {
    min_idle_ms: i64,
    now_ms: i64,
    delivered_ms: i64,
    /// To be recorded in place of the true count.
    deliveries: Option<i64>,
    /// Whether an entry is claimed even if it is not pending.
    is_forced: bool,
    just_ids: bool,
}

enum Outcome<'a> {
    Claimed(Entry<'a>),
    Left,
    /// The entry is no longer in the stream, and so no longer pending.
    Deleted,
}

impl Terms {
    fn new(min_idle_ms: i64, now_ms: i64) -> Self {
        let (delivered_ms, deliveries) = (now_ms, None);
        Self { min_idle_ms, now_ms, delivered_ms, deliveries, is_forced: false, just_ids: false }
    }

    /// A time that cannot be right is ignored, since it may come from a clock that differs.
    fn backdate(&mut self, at_ms: i64) {
        self.delivered_ms = if (0..self.now_ms).contains(&at_ms) { at_ms } else { self.now_ms };
    }

    fn claim<'a>(
        &self,
        group: &mut Group,
        log: &'a Log,
        id: Id,
        owner: ConsumerNumber,
        visit: &mut Visit,
    ) -> Outcome<'a> {
        let Some(entry) = log.get(id) else {
            if group.acknowledge(id) {
                visit.note(id);
            }
            return Outcome::Deleted;
        };
        let before = match group.pending(id) {
            Some(pending) if pending.idle_ms(self.now_ms) >= self.min_idle_ms => pending.deliveries,
            None if self.is_forced => 1,
            _ => return Outcome::Left,
        };
        let deliveries = self.deliveries.unwrap_or(before.wrapping_add((!self.just_ids).into()));
        group.assign(
            Pending { id, owner, delivered_ms: self.delivered_ms, deliveries },
            self.now_ms,
        );
        visit.note(id);
        Outcome::Claimed(entry)
    }

    fn write<'a>(&self, claimed: impl Iterator<Item = Entry<'a>>, out: &mut Reply) {
        if self.just_ids {
            write_each(claimed.map(|entry| entry.id), out, write_id);
        } else {
            write_entries(claimed, out);
        }
    }
}
