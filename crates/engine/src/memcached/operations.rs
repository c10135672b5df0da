//! The changes that memcached's three protocols can ask for.

use bytes::Bytes;
use levee_protocol::memcached::ITEM_HEADER_BYTES;
use levee_store::{Item, Key, NewValue};

use super::prelude::*;
use crate::cache::Admission;

/// A longer time is a Unix time.
const MAX_RELATIVE_SECONDS: i64 = 30 * 24 * 3600;

/// Some centuries, which the store's shorter form of a time can hold.
const MAX_UNIX_SECONDS: i64 = 1 << 36;

/// When an `exptime` ends.
#[inline]
pub(super) fn lifetime(exptime: i64, now_ms: i64) -> Ttl {
    match exptime {
        0 => Ttl::Never,
        ..0 => Ttl::Until(1),
        1..=MAX_RELATIVE_SECONDS => Ttl::Until(now_ms + 1000 * exptime),
        _ => Ttl::Until(1000 * exptime.min(MAX_UNIX_SECONDS) - 1),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Set,
    Add,
    Replace,
    Append,
    Prepend,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Refusal {
    NotStored,
    /// It has another CAS.
    Exists,
    NotFound,
    NotANumber,
}

/// An item as a change has left it.
#[derive(Clone, Copy)]
pub(super) struct Changed {
    pub(super) cas: u64,
    pub(super) len: usize,
    pub(super) expiry_ms: Option<i64>,
}

/// The CAS that an item must have, and the one that it is to get in place of the next.
#[derive(Clone, Copy, Default)]
pub(super) struct Cas {
    pub(super) expected: Option<u64>,
    pub(super) chosen: Option<u64>,
}

impl Cas {
    fn check(self, item: Item) -> Result<(), Refusal> {
        if self.expected.is_none_or(|cas| cas == item.cas) { Ok(()) } else { Err(Refusal::Exists) }
    }

    #[inline]
    pub(super) fn next(self, db: &mut Keyspace, key: Key) -> u64 {
        self.chosen.unwrap_or_else(|| db.next_cas(key))
    }
}

pub(super) struct Store {
    pub(super) mode: Mode,
    pub(super) flags: u32,
    pub(super) ttl: Ttl,
    pub(super) cas: Cas,
    /// Whether a value with an older CAS is stored all the same, as stale.
    pub(super) accepts_older: bool,
    /// The lifetime of an item that an append or a prepend creates. Without one they create none.
    pub(super) created_ttl: Option<Ttl>,
}

impl Store {
    #[inline]
    pub(super) fn new(mode: Mode, flags: u32, ttl: Ttl, expected: Option<u64>) -> Self {
        let cas = Cas { expected, chosen: None };
        Self { mode, flags, ttl, cas, accepts_older: false, created_ttl: None }
    }

    #[inline]
    pub(super) fn run(
        &self,
        db: &mut Keyspace,
        key: Key,
        value: NewValue,
    ) -> Result<Changed, Refusal> {
        db.count_stat(Stat::Sets);
        let plain = Item { flags: self.flags, ..Item::default() };
        let (item, ttl, admission) = match (self.mode, self.cas.expected) {
            (Mode::Append | Mode::Prepend, _) => return self.join(db, key, value),
            (Mode::Set | Mode::Replace, Some(expected)) => self.swap(db, key, expected)?,
            (mode, _) => {
                let admission = db.admit(key);
                match mode {
                    Mode::Add if !db.is_vacant(key, admission) => return Err(Refusal::NotStored),
                    Mode::Replace if db.item(key).is_none() => return Err(Refusal::NotStored),
                    _ => (plain, self.ttl, admission),
                }
            }
        };
        Ok(put(db, key, value, ttl, (item, self.cas), admission))
    }

    fn swap(
        &self,
        db: &mut Keyspace,
        key: Key,
        expected: u64,
    ) -> Result<(Item, Ttl, Admission), Refusal> {
        let plain = Item { flags: self.flags, ..Item::default() };
        let (stat, result) = match db.item(key).map(|seen| seen.item) {
            None => (Stat::CasMisses, Err(Refusal::NotFound)),
            Some(old) if old.cas == expected => {
                let admission = if old.is_claimed { Admission::Fill } else { Admission::Write };
                (Stat::CasHits, Ok((plain, self.ttl, admission)))
            }
            Some(Item { cas, is_claimed, .. }) if self.accepts_older && expected < cas => {
                let stale = Item { is_stale: true, is_claimed, ..plain };
                (Stat::CasHits, Ok((stale, Ttl::Keep, Admission::Write)))
            }
            Some(_) => (Stat::CasMismatches, Err(Refusal::Exists)),
        };
        db.count_stat(stat);
        result
    }

    fn join(&self, db: &mut Keyspace, key: Key, value: NewValue) -> Result<Changed, Refusal> {
        let room = (db.config().memcached_max_item_size as usize)
            .saturating_sub(ITEM_HEADER_BYTES + key.bytes.len());
        let Some(old) = db.item(key) else {
            let (item, ttl) = (Item { flags: self.flags, ..Item::default() }, self.created_ttl);
            return Ok(put(
                db,
                key,
                value,
                ttl.ok_or(Refusal::NotStored)?,
                (item, self.cas),
                Admission::Write,
            ));
        };
        self.cas.check(old.item)?;
        let mut parts = [old.value.bytes(), bytes_of(&value)];
        if parts[0].len() + parts[1].len() > room {
            return Err(Refusal::NotStored);
        } else if self.mode == Mode::Prepend {
            parts.reverse();
        }
        let (mut joined, item) =
            (parts.concat(), Item { flags: old.item.flags, ..Item::default() });
        Ok(put(
            db,
            key,
            NewValue::edited_string(&mut joined),
            Ttl::Keep,
            (item, self.cas),
            Admission::Write,
        ))
    }
}

#[inline]
fn bytes_of<'a>(value: &'a NewValue) -> &'a [u8] {
    Str::of(value.as_value()).map_or(&[], Str::bytes)
}

#[inline]
pub(super) fn put(
    db: &mut Keyspace,
    key: Key,
    value: NewValue,
    ttl: Ttl,
    (item, cas): (Item, Cas),
    admission: Admission,
) -> Changed {
    let (cas, len) = (cas.next(db, key), bytes_of(&value).len());
    db.count_stat(Stat::Stored);
    Changed { cas, len, expiry_ms: db.put_item(key, value, ttl, Item { cas, ..item }, admission) }
}

pub(super) struct Count {
    pub(super) is_increment: bool,
    pub(super) delta: u64,
    pub(super) cas: Cas,
    /// What a missing item is created with, if anything.
    pub(super) initial: Option<(u64, Ttl)>,
}

impl Count {
    /// Returns the new number too. It wraps at the top, and stops at zero.
    pub(super) fn run(&self, db: &mut Keyspace, key: Key) -> Result<(u64, Changed), Refusal> {
        let [hit, miss] = match self.is_increment {
            true => [Stat::IncrHits, Stat::IncrMisses],
            false => [Stat::DecrHits, Stat::DecrMisses],
        };
        let (sum, width, item, ttl) = match (db.item(key), self.initial) {
            (Some(Seen { value, item, .. }), _) => {
                let width = value.bytes().len();
                // memcached looks at the CAS only of a value that could be a number.
                if width > 0 {
                    self.cas.check(item)?;
                }
                let old: u64 = number(value.bytes()).ok_or(Refusal::NotANumber)?;
                db.count_stat(hit);
                match self.is_increment {
                    true => (old.wrapping_add(self.delta), width, item, Ttl::Keep),
                    false => (old.saturating_sub(self.delta), width, item, Ttl::Keep),
                }
            }
            (None, Some((initial, ttl))) => (initial, 0, Item::default(), ttl),
            (None, None) => {
                db.count_stat(miss);
                return Err(Refusal::NotFound);
            }
        };
        // As in memcached, a number that fits is padded to its old length, and is the same item.
        let mut text = Vec::from(itoa::Buffer::new().format(sum));
        let item =
            if text.len() <= width { item } else { Item { flags: item.flags, ..Item::default() } };
        text.resize(text.len().max(width), b' ');
        Ok((sum, put(db, key, NewValue::string(&text), ttl, (item, self.cas), Admission::Write)))
    }
}

/// Gives an item a new lifetime, and returns it as it was.
pub(super) fn touch(db: &mut Keyspace, key: Key, ttl: Ttl) -> Option<Seen<Bytes>> {
    let seen = db.read_item(key, true).map(Seen::kept);
    db.count_stat(if seen.is_some() { Stat::TouchHits } else { Stat::TouchMisses });
    seen.inspect(|seen| _ = db.relabel_item(key, ttl, Item { is_fetched: true, ..seen.item }))
}

/// Checks that there is an item to delete, in one way or another, and returns it. One that is not
/// there is invalidated all the same.
pub(super) fn check_deletion(db: &mut Keyspace, key: Key, cas: Cas) -> Result<Item, Refusal> {
    let result = match db.item(key).map(|seen| seen.item) {
        Some(item) => cas.check(item).map(|()| item),
        None => {
            db.remove_item(key);
            Err(Refusal::NotFound)
        }
    };
    db.count_stat(if result.is_ok() { Stat::DeleteHits } else { Stat::DeleteMisses });
    result
}

pub(super) fn delete(db: &mut Keyspace, key: Key, expected: Option<u64>) -> Result<(), Refusal> {
    check_deletion(db, key, Cas { expected, chosen: None }).map(|_| _ = db.remove_item(key))
}
