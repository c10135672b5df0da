//! The classic text commands.

use levee_protocol::memcached::text::Verb;
use levee_store::Key;

use super::operations::{self, Cas, Count, Mode, Refusal, Store, lifetime};
use super::prelude::*;
use super::reading::{read, read_or_wait};

pub(super) const NOT_A_NUMBER: &str =
    "CLIENT_ERROR cannot increment or decrement non-numeric value";

/// A number that the parser has checked.
#[inline]
fn checked<T: TryFrom<i128> + Default>(args: &Args, position: usize) -> T {
    number(word(args, position)).unwrap_or_default()
}

fn write_refusal(refusal: Refusal, out: &mut Reply) {
    out.text_line(match refusal {
        Refusal::NotStored => "NOT_STORED",
        Refusal::Exists => "EXISTS",
        Refusal::NotFound => "NOT_FOUND",
        Refusal::NotANumber => NOT_A_NUMBER,
    });
}

#[inline(always)]
fn write_item(key: Key, seen: Option<Seen<Str>>, has_cas: bool, out: &mut Reply) {
    let Some(Seen { value, item, .. }) = seen else { return };
    out.raw(b"VALUE ").raw(key.bytes).raw(b" ").decimal(item.flags);
    out.raw(b" ").decimal(value.bytes().len());
    if has_cas {
        out.raw(b" ").decimal(item.cas);
    }
    write_value(value, out.raw(b"\r\n"));
    out.raw(b"\r\n");
}

/// `get` and `gets`.
pub(super) fn get(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let has_cas = word(args, 0) == b"gets";
    if args.len() == 1 {
        return read_or_wait(db, args.first_key(), out, move |key, seen, out| {
            write_item(key, seen, has_cas, out);
            out.raw(b"END\r\n");
        });
    }
    db.await_loads(args.declared_keys(), None)?;
    for key in args.declared_keys() {
        read(db, key, out, |key, seen, out| write_item(key, seen, has_cas, out))?;
    }
    out.raw(b"END\r\n");
    Ok(())
}

/// `gat` and `gats`.
pub(super) fn get_and_touch(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (has_cas, ttl) = (word(args, 0) == b"gats", lifetime(checked(args, 1), db.now_ms()));
    for key in args.declared_keys() {
        let seen = operations::touch(db, key, ttl);
        write_item(key, seen.as_ref().map(Seen::borrowed), has_cas, out);
    }
    out.raw(b"END\r\n");
    Ok(())
}

pub(super) fn touch(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let seen = operations::touch(db, args.first_key(), lifetime(checked(args, 2), db.now_ms()));
    out.text_line(if seen.is_some() { "TOUCHED" } else { "NOT_FOUND" });
    Ok(())
}

/// Each command that has a value.
pub(super) fn store(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (mode, expected) = match Verb::named(word(args, 0)) {
        Some(Verb::Add) => (Mode::Add, None),
        Some(Verb::Replace) => (Mode::Replace, None),
        Some(Verb::Append) => (Mode::Append, None),
        Some(Verb::Prepend) => (Mode::Prepend, None),
        Some(Verb::Cas) => (Mode::Set, Some(checked(args, 5))),
        _ => (Mode::Set, None),
    };
    let store =
        Store::new(mode, checked(args, 2), lifetime(checked(args, 3), db.now_ms()), expected);
    match store.run(db, args.first_key(), args.last_string()?) {
        Ok(_) => out.text_line("STORED"),
        Err(refusal) => write_refusal(refusal, out),
    }
    Ok(())
}

pub(super) fn delete(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    match operations::delete(db, args.first_key(), None) {
        Ok(()) => out.text_line("DELETED"),
        Err(refusal) => write_refusal(refusal, out),
    }
    Ok(())
}

/// `incr` and `decr`.
pub(super) fn count(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (is_increment, delta) = (word(args, 0) == b"incr", checked(args, 2));
    let count = Count { is_increment, delta, cas: Cas::default(), initial: None };
    match count.run(db, args.first_key()) {
        Ok((sum, _)) => out.text_line(itoa::Buffer::new().format(sum)),
        Err(refusal) => write_refusal(refusal, out),
    }
    Ok(())
}
