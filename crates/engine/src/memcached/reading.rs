//! A plain read of an item, under whatever its namespace does for a plain `GET`.

use levee_store::Key;

use super::prelude::*;
use crate::cache::{Reader, Style};
use crate::keyspace::Answer;
use crate::waiting::Wait;

/// Writes the reply for one key.
pub(super) trait Respond: Fn(Key, Option<Seen<Str>>, &mut Reply) {}

impl<F: Fn(Key, Option<Seen<Str>>, &mut Reply)> Respond for F {}

/// Answers at once. Any loads from an origin must have been [awaited](Keyspace::await_loads).
#[inline(always)]
pub(super) fn read(db: &mut Keyspace, key: Key, out: &mut Reply, respond: impl Respond) -> Result {
    if db.is_read_through(key) {
        let answer = db.read_through(key)?;
        finish(db, key, answer, out, &respond);
    } else if db.is_cache_aside(key) {
        let (reader, _) = db.reader(key, Style::Plain, Some(0));
        ask(db, key, &reader, out, &respond)?;
    } else {
        let seen = db.read_item(key, true);
        let stat = stat_for(seen.is_some());
        respond(key, seen, out);
        db.count_stat(stat);
    }
    Ok(())
}

/// The same for a request's only key, which may wait for someone else's load.
#[inline(always)]
pub(super) fn read_or_wait(
    db: &mut Keyspace,
    key: Key,
    out: &mut Reply,
    respond: impl Respond + Send + 'static,
) -> Result {
    db.await_loads([key].into_iter(), None)?;
    if !db.is_cache_aside(key) || db.is_read_through(key) {
        return read(db, key, out, respond);
    }
    let (reader, deadline_ms) = db.reader(key, Style::Plain, None);
    if ask(db, key, &reader, out, &respond)? {
        return Ok(());
    }
    let waiting = Reader { has_waited: true, ..reader.clone() };
    let attempt =
        move |db: &mut Keyspace, key: Key, out: &mut Reply| ask(db, key, &waiting, out, &respond);
    Err(Wait::for_load(key, reader, deadline_ms, attempt))
}

/// Says whether it has answered.
fn ask(
    db: &mut Keyspace,
    key: Key,
    reader: &Reader,
    out: &mut Reply,
    respond: &dyn Respond,
) -> Result<bool> {
    Ok(db.ask(key, reader)?.map(|answer| finish(db, key, answer, out, respond)).is_some())
}

fn finish(db: &mut Keyspace, key: Key, answer: Answer, out: &mut Reply, respond: &dyn Respond) {
    let seen = match answer {
        Answer::Hit(value) | Answer::Stale(value) => Some(db.item_holding(key, value)),
        Answer::Refresh(..) | Answer::Load(_) | Answer::Absent | Answer::Busy => None,
    };
    db.count_stat(stat_for(seen.is_some()));
    respond(key, seen.as_ref().map(Seen::borrowed), out);
}

#[inline]
pub(super) fn stat_for(is_hit: bool) -> Stat {
    if is_hit { Stat::GetHits } else { Stat::GetMisses }
}
