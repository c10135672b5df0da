//! Hashes.

mod counters;
mod expiry;
mod fields;
mod fused;
mod listing;

use levee_config::Config;
use levee_protocol::parse_i64;
use levee_store::types::hash::Hash;
use levee_store::{Key, PackLimits, View};

use super::prelude::*;
use crate::persistence::Effects;

pub(super) const COMMANDS: &[&[Command]] =
    &[fields::COMMANDS, counters::COMMANDS, listing::COMMANDS, expiry::COMMANDS, fused::COMMANDS];

const FIELDS_MISSING: CommandError =
    CommandError::Fixed("ERR Mandatory argument FIELDS is missing or not at the right position");
const COUNT_NOT_POSITIVE: CommandError =
    CommandError::Fixed("ERR Number of fields must be a positive integer");
const COUNT_MISMATCH: CommandError =
    CommandError::Fixed("ERR The `numfields` parameter must match the number of arguments");

/// The hash at a key, which is empty if there is none.
#[inline]
fn read<'d>(db: &'d mut Keyspace, key: Key) -> Result<View<'d, Hash>> {
    Ok(db.view(key)?.unwrap_or_default())
}

#[inline]
pub(super) fn pack_limits(config: &Config) -> PackLimits {
    PackLimits {
        max_elements: config.hash_max_listpack_entries,
        max_element_bytes: config.hash_max_listpack_value as usize,
    }
}

/// Logs the expiries of some fields again, after an `HSET` that stands for a write which kept them.
fn log_kept_expiries<'f>(
    db: &Keyspace,
    key: Key,
    fields: impl Iterator<Item = &'f [u8]>,
    log: &mut Effects,
) {
    let hash = db.reread(key).and_then(View::<Hash>::of).unwrap_or_default();
    for field in fields {
        if let Some(at_ms) = hash.expiry_ms(field) {
            log.command("HPEXPIREAT")
                .arg(key.bytes)
                .number(at_ms)
                .arg("FIELDS")
                .arg("1")
                .arg(field);
        }
    }
}

/// Reads the `FIELDS count field ...` that ends a request. Commands word a `bad_count` differently.
fn field_list<'a>(
    args: &mut Args<'a>,
    is_from_log: bool,
    bad_count: CommandError,
) -> Result<impl ExactSizeIterator<Item = &'a [u8]> + use<'a>> {
    // Valkey takes any word there, and logs it.
    if args.keyword().as_deref() != Some(b"FIELDS") && !is_from_log {
        return Err(FIELDS_MISSING);
    }
    let count = args.optional().and_then(parse_i64).filter(|&count| count > 0).ok_or(bad_count)?;
    if count as usize == args.len() { Ok(args.rest().iter()) } else { Err(COUNT_MISMATCH) }
}
