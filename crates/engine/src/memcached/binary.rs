//! The binary protocol's commands on items.

use levee_protocol::memcached::binary::{Header, Opcode, Status};
use levee_store::Key;

use super::operations::{self, Cas, Count, Mode, Refusal, Store, lifetime};
use super::prelude::*;
use super::reading::{read, read_or_wait};
use crate::error::CommandError;

/// As the expiry of a counter, it says that a missing one is not to be created.
const DO_NOT_CREATE: u32 = u32::MAX;

#[inline]
pub(super) fn header(args: &Args) -> Result<Header> {
    Header::read(word(args, 0)).ok_or(CommandError::Syntax)
}

/// Some bytes of the extras, or zeros if there are none.
#[inline]
pub(super) fn extra<const N: usize>(args: &Args, offset: usize) -> [u8; N] {
    word(args, 2).get(offset..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
}

fn lifetime_at(db: &Keyspace, args: &Args, offset: usize) -> Ttl {
    lifetime(u32::from_be_bytes(extra(args, offset)).into(), db.now_ms())
}

/// Answers a change with the item's CAS and a value. The quiet forms tell only of failure.
pub(super) fn conclude(header: Header, result: Result<(u64, &[u8]), Refusal>, out: &mut Reply) {
    let status = match (result, header.opcode) {
        (Ok(_), _) if header.is_quiet => return,
        (Ok((cas, value)), _) => return out.binary(Status::Ok, cas, value),
        (Err(Refusal::Exists), _) | (Err(Refusal::NotStored), Opcode::Add) => Status::Exists,
        (Err(Refusal::NotFound), _) | (Err(Refusal::NotStored), Opcode::Replace) => {
            Status::NotFound
        }
        (Err(Refusal::NotStored), _) => Status::NotStored,
        (Err(Refusal::NotANumber), _) => Status::NotANumber,
    };
    out.binary_failure(status);
}

#[inline(always)]
fn write_item(header: Header, key: Key, seen: Option<Seen<Str>>, out: &mut Reply) {
    let has_key = matches!(header.opcode, Opcode::GetWithKey | Opcode::GatWithKey);
    let key = if has_key { key.bytes } else { &[] };
    match seen {
        Some(Seen { value, item, .. }) => {
            let value = if header.opcode == Opcode::Touch { Str::Inline(&[]) } else { value };
            out.binary_head(
                Status::Ok,
                item.cas,
                [&item.flags.to_be_bytes(), key],
                value.bytes().len(),
            );
            write_value(value, out);
        }
        None if header.is_quiet => {}
        None if has_key => out.binary_head(Status::NotFound, 0, [&[], key], 0),
        None => out.binary_failure(Status::NotFound),
    }
}

pub(super) fn get(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (header, key) = (header(args)?, args.first_key());
    let respond = move |key: Key, seen: Option<Seen<Str>>, out: &mut Reply| {
        write_item(header, key, seen, out)
    };
    // The quiet forms are how several keys are read, and such a read waits for no lease.
    if header.is_quiet {
        db.await_loads([key].into_iter(), None)?;
        return read(db, key, out, respond);
    }
    read_or_wait(db, key, out, respond)
}

/// With its value or without.
pub(super) fn touch(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (header, key) = (header(args)?, args.first_key());
    let seen = operations::touch(db, key, lifetime_at(db, args, 0));
    write_item(header, key, seen.as_ref().map(Seen::borrowed), out);
    Ok(())
}

pub(super) fn store(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let header = header(args)?;
    let mode = match (header.opcode, header.cas) {
        (Opcode::Add, None) => Mode::Add,
        (Opcode::Replace, _) => Mode::Replace,
        (Opcode::Append, _) => Mode::Append,
        (Opcode::Prepend, _) => Mode::Prepend,
        _ => Mode::Set,
    };
    let store =
        Store::new(mode, u32::from_be_bytes(extra(args, 0)), lifetime_at(db, args, 4), header.cas);
    let result = store.run(db, args.first_key(), args.last_string()?);
    conclude(header, result.map(|changed| (changed.cas, &[][..])), out);
    Ok(())
}

pub(super) fn delete(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let header = header(args)?;
    let result = operations::delete(db, args.first_key(), header.cas);
    conclude(header, result.map(|()| (0, &[][..])), out);
    Ok(())
}

pub(super) fn count(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (header, creates) = (header(args)?, u32::from_be_bytes(extra(args, 16)) != DO_NOT_CREATE);
    let count = Count {
        is_increment: header.opcode == Opcode::Increment,
        delta: u64::from_be_bytes(extra(args, 0)),
        cas: Cas { expected: header.cas, chosen: None },
        initial: creates.then(|| (u64::from_be_bytes(extra(args, 8)), lifetime_at(db, args, 16))),
    };
    let result = count.run(db, args.first_key()).map(|(sum, it)| (it.cas, sum.to_be_bytes()));
    conclude(header, result.as_ref().map(|(cas, sum)| (*cas, &sum[..])).map_err(|it| *it), out);
    Ok(())
}
