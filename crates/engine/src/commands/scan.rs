//! Listing keys.

use levee_store::{Entry, MAX_SHARDS, Table, Type};

use super::prelude::*;
use crate::glob;

pub(super) const COMMANDS: &[Command] = &[KEYS, SCAN, RANDOMKEY];

const KEYS: Command = Command {
    name: "keys",
    syntax: "pattern",
    summary: "Returns every key that matches a pattern. The server does nothing else meanwhile.",
    arity: Exactly(2),
    flags: Flags::of(&[ReadOnly, Dangerous, Alone]),
    tips: &[tips::TO_ALL_SHARDS, tips::ANY_ORDER],
    run: Handler::Server(keys),
    ..Command::DEFAULT
};

fn keys(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let filter = Filter { pattern: args.bytes()?, type_name: None, now_ms: call.worker.now_ms() };
    out.array_with(|out| {
        let mut count = 0;
        for shard in call.worker.engine.store.each_shard() {
            let entries = shard.table(call.client.db).into_iter().flat_map(Table::iter);
            count +=
                entries.filter(|entry| filter.accepts(entry)).map(|it| out.bulk(it.key)).count();
        }
        count
    });
    Ok(())
}

struct Filter<'a> {
    pattern: &'a [u8],
    type_name: Option<&'a [u8]>,
    now_ms: i64,
}

impl Filter<'_> {
    fn accepts(&self, entry: &Entry) -> bool {
        let has_type =
            |name: &[u8]| name.eq_ignore_ascii_case(entry.value.type_of().name().as_bytes());
        !entry.is_expired(self.now_ms)
            && self.type_name.is_none_or(has_type)
            && glob::matches(self.pattern, entry.key)
    }
}

/// The options of `SCAN` and its kin.
pub(super) struct ScanOptions<'a> {
    pattern: &'a [u8],
    type_name: Option<&'a [u8]>,
    pub(super) count: usize,
    pub(super) no_values: bool,
}

impl<'a> ScanOptions<'a> {
    /// For a scan `within` a collection of some type, or else of keys.
    pub(super) fn parse(args: &mut Args<'a>, within: Option<Type>) -> Result<Self> {
        let mut options = Self { pattern: b"*", type_name: None, count: 10, no_values: false };
        while let Some(option) = args.keyword() {
            match &*option {
                b"MATCH" => options.pattern = args.bytes()?,
                b"TYPE" if within.is_none() => options.type_name = Some(args.bytes()?),
                b"COUNT" => match args.integer()? {
                    ..1 => return Err(CommandError::Syntax),
                    count => options.count = count as usize,
                },
                b"NOVALUES" if within == Some(Type::Hash) => options.no_values = true,
                b"NOVALUES" => return Err(CommandError::NoValuesOutsideHscan),
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(options)
    }

    pub(super) fn matches(&self, name: &[u8]) -> bool {
        glob::matches(self.pattern, name)
    }
}

/// Begins the reply to a scan. The array of what it found comes next.
pub(super) fn write_cursor(next: u64, out: &mut Reply) {
    out.array(2);
    out.bulk(itoa::Buffer::new().format(next));
}

const SCAN: Command = Command {
    name: "scan",
    syntax: "cursor [MATCH pattern] [COUNT count] [TYPE type]",
    summary: "Returns some keys and a cursor for more. From 0 back to 0, it misses no key that was there throughout.",
    arity: AtLeast(2),
    flags: Flags::of(&[ReadOnly]),
    tips: &[tips::VARIES, tips::SPECIAL_REQUEST, tips::SPECIAL_REPLY],
    run: Handler::Server(scan),
    ..Command::DEFAULT
};

fn scan(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let cursor = parse_cursor(args.bytes()?)?;
    let ScanOptions { pattern, type_name, count, .. } = ScanOptions::parse(args, None)?;
    let filter = Filter { pattern, type_name, now_ms: call.worker.now_ms() };

    // A cursor is a table's own, with the number of its shard in the low bits.
    let store = &call.worker.engine.store;
    let (mut number, mut within) = (cursor as usize % MAX_SHARDS, cursor / MAX_SHARDS as u64);
    let (mut visited, mut names, mut ends) = (0, Vec::new(), vec![0]);
    // Shards stay locked to the end, or one call could see half of another thread's `RENAME`.
    let mut locked = Vec::new();
    while visited < count && number < store.shard_count() {
        if locked.is_empty() || within == 0 {
            locked.push(store.lock(number));
        }
        within = locked[locked.len() - 1].table(call.client.db).map_or(0, |table| {
            table.scan(within, count - visited, |entry| {
                visited += 1;
                if filter.accepts(&entry) {
                    names.extend_from_slice(entry.key);
                    ends.push(names.len());
                }
            })
        });
        number += usize::from(within == 0);
    }
    let next =
        if number < store.shard_count() { within * MAX_SHARDS as u64 + number as u64 } else { 0 };

    write_cursor(next, out);
    out.bulks(ends.array_windows().map(|&[start, end]| &names[start..end]));
    Ok(())
}

pub(super) fn parse_cursor(text: &[u8]) -> Result<u64> {
    let text = str::from_utf8(text.trim_ascii_start()).ok();
    text.and_then(|text| text.parse().ok()).ok_or(CommandError::InvalidCursor)
}

const RANDOMKEY: Command = Command {
    name: "randomkey",
    summary: "Returns a key chosen at random, or nil.",
    arity: Exactly(1),
    flags: Flags::of(&[ReadOnly, Alone]),
    tips: &[tips::TO_ALL_SHARDS, tips::SPECIAL_REPLY, tips::VARIES],
    run: Handler::Server(randomkey),
    ..Command::DEFAULT
};

fn randomkey(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    let (store, db) = (&call.worker.engine.store, call.client.db);
    let mut sizes: Vec<usize> =
        store.each_shard().map(|shard| shard.table(db).map_or(0, Table::len)).collect();
    // Each try that finds an expired key removes it, so this ends.
    for left in (1..=sizes.iter().sum()).rev() {
        let mut position = fastrand::usize(..left);
        let number = sizes
            .iter()
            .take_while(|&&size| position.checked_sub(size).map(|rest| position = rest).is_some())
            .count();
        let shard = store.lock(number);
        let table = shard.table(db).expect("the shard has keys");
        let name = table.random_entry().expect("the table has keys").key.to_vec();
        drop(shard);
        let key = store.key(&name);
        if Keyspace::lock(call.worker, call.client, [key.hash].into_iter()).contains(key) {
            out.bulk(name);
            return Ok(());
        }
        sizes[number] -= 1;
    }
    out.null();
    Ok(())
}
