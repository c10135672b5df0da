//! The meta commands.

mod get;

use levee_protocol::memcached::meta::{Flags, encode_key, flag_words};
use levee_protocol::memcached::text::Verb;
use levee_store::{Item, Key, NewValue};
use smallvec::{SmallVec, smallvec};

pub(super) use self::get::get;
use super::operations::{self, Cas, Changed, Count, Mode, Refusal, Store, lifetime};
use super::prelude::*;
use super::text::NOT_A_NUMBER;
use crate::cache::Admission;

/// Runs a command whose flags are good, or says what is wrong with them.
#[inline(always)]
fn with_flags<'a>(
    verb: Verb,
    args: &Args<'a>,
    out: &mut Reply,
    run: impl FnOnce(Flags<'a>, &mut Reply) -> Result,
) -> Result {
    match Flags::of(verb, args.request().args) {
        Ok(flags) => run(flags, out),
        Err(fault) => refuse(fault, out),
    }
}

fn refuse(fault: &str, out: &mut Reply) -> Result {
    out.raw("CLIENT_ERROR ").text_line(fault);
    Ok(())
}

fn cas_of(flags: &Flags) -> Cas {
    Cas { expected: flags.number(b'C'), chosen: flags.number(b'E') }
}

fn lifetime_of(db: &Keyspace, flags: &Flags, letter: u8) -> Option<Ttl> {
    flags.number(letter).map(|exptime| lifetime(exptime, db.now_ms()))
}

/// -1 is for ever.
fn seconds_left(expiry_ms: Option<i64>, now_ms: i64) -> i128 {
    expiry_ms.map_or(-1, |at_ms| ((at_ms - now_ms).max(0) + 999) / 1000).into()
}

/// A reply without a value. `figure` is for the flags that ask about the item.
fn conclude(
    result: Result<(), Refusal>,
    flags: &Flags,
    key: Key,
    out: &mut Reply,
    figure: impl Fn(u8) -> Option<i128>,
) -> Result {
    let code = match result {
        Ok(()) if flags.has(b'q') => return Ok(()),
        Ok(()) => "HD",
        Err(Refusal::NotStored) => "NS",
        Err(Refusal::Exists) => "EX",
        Err(Refusal::NotFound) => "NF",
        Err(Refusal::NotANumber) => {
            out.text_line(NOT_A_NUMBER);
            return Ok(());
        }
    };
    flags.echo(key.bytes, out.raw(code), figure);
    out.raw(b"\r\n");
    Ok(())
}

pub(super) fn set(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    with_flags(Verb::MetaSet, args, out, |flags, out| {
        let mode = match flags.token(b'M') {
            None | Some(b"S") => Mode::Set,
            Some(b"E") => Mode::Add,
            Some(b"R") => Mode::Replace,
            Some(b"A") => Mode::Append,
            Some(b"P") => Mode::Prepend,
            Some(_) => return refuse("invalid mode for ms M token", out),
        };
        let store = Store {
            mode,
            flags: flags.number(b'F').unwrap_or(0),
            ttl: lifetime_of(db, &flags, b'T').unwrap_or(Ttl::Never),
            cas: cas_of(&flags),
            accepts_older: flags.has(b'I'),
            created_ttl: lifetime_of(db, &flags, b'N'),
        };
        let key = args.first_key();
        let result = store.run(db, key, args.last_string()?);
        conclude(result.map(drop), &flags, key, out, |letter| match letter {
            b'c' => Some(result.map_or(0, |changed| changed.cas).into()),
            b's' => Some(result.ok()?.len as i128),
            _ => None,
        })
    })
}

pub(super) fn delete(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    with_flags(Verb::MetaDelete, args, out, |flags, out| {
        let (key, cas) = (args.first_key(), cas_of(&flags));
        let result = operations::check_deletion(db, key, cas).map(|old| {
            let (is_stale, is_emptied) = (flags.has(b'I'), flags.has(b'x'));
            let ttl = lifetime_of(db, &flags, b'T');
            // Nobody is told to reload what levee loads for itself, so it would stay stale.
            if !(is_stale || is_emptied) || db.is_read_through(key) {
                db.remove_item(key);
                return;
            }
            db.invalidate_item(key);
            if is_emptied {
                let item =
                    Item { flags: flags.number(b'F').unwrap_or(0), is_stale, ..Item::default() };
                let (empty, ttl) = (NewValue::string(b""), ttl.unwrap_or(Ttl::Never));
                operations::put(db, key, empty, ttl, (item, cas), Admission::Write);
            } else {
                let item = Item { cas: cas.next(db, key), is_stale, is_claimed: false, ..old };
                db.relabel_item(key, ttl.unwrap_or(Ttl::Keep), item);
            }
        });
        conclude(result, &flags, key, out, |_| None)
    })
}

pub(super) fn count(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    with_flags(Verb::MetaArithmetic, args, out, |flags, out| {
        let is_increment = match flags.token(b'M') {
            None | Some(b"I" | b"+") => true,
            Some(b"D" | b"-") => false,
            Some(_) => return refuse("invalid mode for ma M token", out),
        };
        let count = Count {
            is_increment,
            delta: flags.number(b'D').unwrap_or(1),
            cas: Cas { expected: flags.number(b'C').filter(|&cas| cas != 0), ..cas_of(&flags) },
            initial: lifetime_of(db, &flags, b'N')
                .map(|ttl| (flags.number(b'J').unwrap_or(0), ttl)),
        };
        let (key, now_ms) = (args.first_key(), db.now_ms());
        let is_new = db.item(key).is_none();
        let (sum, Changed { cas, expiry_ms, .. }) = match count.run(db, key) {
            Ok(counted) => counted,
            Err(refusal) => return conclude(Err(refusal), &flags, key, out, |_| None),
        };
        let mut expiry = Expiry::new(if is_new { None } else { expiry_ms });
        if is_new {
            expiry.set(&flags, b'N', expiry_ms);
        }
        if let Some(ttl) = lifetime_of(db, &flags, b'T').filter(|_| expiry.yields_to(&flags, b'T'))
            && let Some(item) = db.item(key).map(|seen| seen.item)
        {
            expiry.set(&flags, b'T', db.relabel_item(key, ttl, item));
        }
        if flags.has(b'q') && !is_new {
            return Ok(());
        }
        let text = sum.to_string();
        let _ = if flags.has(b'v') { out.raw("VA ").decimal(text.len()) } else { out.raw("HD") };
        flags.echo(key.bytes, out, |letter| match letter {
            b'c' => Some(cas.into()),
            b't' => Some(seconds_left(expiry.seen_by(&flags, b't'), now_ms)),
            _ => None,
        });
        out.raw(b"\r\n");
        if flags.has(b'v') {
            out.text_line(&text);
        }
        Ok(())
    })
}

/// An item's expiry as flags change it. They take effect in order, so one that comes before `T` sees
/// the expiry from before.
struct Expiry {
    /// After the flag at each position, where `None` is before them all.
    steps: SmallVec<[(Option<usize>, Option<i64>); 3]>,
}

impl Expiry {
    fn new(expiry_ms: Option<i64>) -> Self {
        Self { steps: smallvec![(None, expiry_ms)] }
    }

    /// Whether a flag comes after those that have set it.
    fn yields_to(&self, flags: &Flags, letter: u8) -> bool {
        self.steps.iter().all(|&(position, _)| position < flags.position(letter))
    }

    fn set(&mut self, flags: &Flags, letter: u8, expiry_ms: Option<i64>) {
        self.steps.push((flags.position(letter), expiry_ms));
    }

    fn seen_by(&self, flags: &Flags, letter: u8) -> Option<i64> {
        self.steps.iter().rfind(|&&(position, _)| position < flags.position(letter))?.1
    }
}

pub(super) fn debug(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, now_ms) = (args.first_key(), db.now_ms());
    let is_encoded = flag_words(Verb::MetaDebug, args.request().args).get(0) == Some(b"b");
    let bytes = db.key_bytes(key).unwrap_or(0);
    let Some(Seen { item, expiry_ms, idle_seconds, .. }) = db.item(key) else {
        out.text_line("EN");
        return Ok(());
    };
    let (exp, cas) = (seconds_left(expiry_ms, now_ms), item.cas);
    let fetch = if item.is_fetched { "yes" } else { "no" };
    out.raw("ME ").raw(if is_encoded { encode_key(key.bytes).into() } else { key.bytes.to_vec() });
    out.text_line(&format!(
        " exp={exp} la={idle_seconds} cas={cas} fetch={fetch} cls=1 size={bytes}"
    ));
    Ok(())
}
