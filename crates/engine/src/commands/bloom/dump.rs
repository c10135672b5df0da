//! Saving and restoring a filter in pieces.
//!
//! The iterator that comes with a piece is one more than the number of blocks up to its end. So the
//! header's is 1, and each says both where its own piece goes and where the next one starts.

use levee_protocol::parse_i64;
use levee_store::types::bloom::{BadDump, Bloom, Header};
use levee_store::{Body, Collection};

use super::{NOT_FOUND, find};
use crate::commands::prelude::*;

pub(in crate::commands) const COMMANDS: &[Command] = &[BF_SCANDUMP, BF_LOADCHUNK];

const BAD_ITERATOR: CommandError = CommandError::Fixed("ERR invalid iterator");

impl From<BadDump> for CommandError {
    fn from(_: BadDump) -> Self {
        Self::Fixed("ERR received bad data")
    }
}

fn iterator(args: &mut Args) -> Result<usize> {
    parse_i64(args.bytes()?).and_then(|number| number.try_into().ok()).ok_or(BAD_ITERATOR)
}

const BF_SCANDUMP: Command = Command {
    name: "bf.scandump",
    syntax: "key iterator",
    summary: "Returns the next piece of a Bloom filter, for BF.LOADCHUNK.",
    arity: Exactly(3),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    run: Handler::Keys(scandump),
    ..Command::DEFAULT
};

fn scandump(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, iterator) = (args.key()?, iterator(args)?);
    let bloom = find(db, key)?.ok_or(NOT_FOUND)?;
    let piece = match iterator.checked_sub(1) {
        None => Some((0, bloom.dump_header())),
        Some(start) => bloom.dump_run(start),
    };
    let (next, bytes) = piece.map(|(end, bytes)| (end + 1, bytes)).unwrap_or_default();
    out.array(2);
    out.integer(next);
    out.bulk(bytes);
    Ok(())
}

const BF_LOADCHUNK: Command = Command {
    name: "bf.loadchunk",
    syntax: "key iterator data",
    summary: "Restores a piece of a Bloom filter that BF.SCANDUMP gave.",
    arity: Exactly(4),
    flags: Flags::of(&[Write, DenyOom]),
    keys: &[KeySpec::at(1, &[Changes, Update])],
    run: Handler::Keys(loadchunk),
    ..Command::DEFAULT
};

fn loadchunk(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, iterator, piece) = (args.key()?, iterator(args)?, args.bytes()?);
    match iterator.checked_sub(1).ok_or(BAD_ITERATOR)? {
        0 => {
            db.view_for_write::<Bloom>(key)?;
            let header = Header::parse(piece)?;
            db.check_fits_alone(header.filter_bytes())?;
            db.put_collection(key, Body::Large(Box::new(header.into_filter())), None);
        }
        end => db.edit(key, None, |body| {
            let bloom: &mut Bloom = body.large();
            if bloom.is_spent() {
                return Err(NOT_FOUND);
            }
            bloom.load_run(end, piece)?;
            Ok(true)
        })?,
    }
    out.ok();
    Ok(())
}
