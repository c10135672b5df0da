//! Hashes. Where fields expire, Redis and Valkey each have forms of their own.
//!
//! | Form | Holds |
//! | --- | --- |
//! | Redis's, small | The earliest time, and a listpack of each field, value, and time or zero |
//! | Redis's, large | The earliest time. Before each field, zero or one more than its distance from that |
//! | Valkey's | After each value, its time or -1 |
//!
//! Fields whose time has come are loaded like any other, and the store then expires them.

use std::io::{self, BufRead, ErrorKind, Write};

use levee_store::types::hash::{Hash, MAX_EXPIRY_MS, OldExpiry};
use levee_store::{Body, Collection, PackLimits, View};

use super::Source;
use super::batch::{Slot, names, prefetch};
use crate::compact::listpack::Listpack;
use crate::compact::{Cell, Form, rows};
use crate::error::{Problem, Result, ensure};
use crate::format::{Version, tag};
use crate::input::Input;
use crate::output::Output;

const REPEATED: &str = "a hash with a field twice";
const BAD_TIME: Problem = Problem::Malformed("a field with an impossible expiry");

const NEVER_IN_REDIS: i64 = 0;
const NEVER_IN_VALKEY: i64 = -1;

impl<R: BufRead> Source<'_, R> {
    pub fn hash(&mut self, tag: u8) -> Result<Body<Hash>> {
        let earliest_ms = if tag == tag::EXPIRING_HASH { self.input.time_ms()? } else { 0 };
        let (count, limits) = (self.input.length()?, self.limits.hash);
        let mut hash = Body::<Hash>::default();
        hash.expect(count as usize, limits);
        let read = |input: &mut Input<R>, slot: &mut Slot| {
            let distance = if tag == tag::EXPIRING_HASH { input.length()? } else { 0 };
            input.string(&mut slot.name)?;
            input.string(&mut slot.value)?;
            slot.expiry_ms = match distance.checked_sub(1) {
                Some(distance) => Some(expiry_ms(earliest_ms.saturating_add_unsigned(distance))?),
                None if tag != tag::VALKEY_EXPIRING_HASH => None,
                None => match input.time_ms()? {
                    NEVER_IN_VALKEY => None,
                    at_ms => Some(expiry_ms(at_ms)?),
                },
            };
            Ok(())
        };
        self.batch.fill(&mut hash, self.input, count, read, |hash, slots| {
            prefetch(hash, &names(slots));
            for slot in slots {
                ensure(hash.set(&slot.name, &slot.value, OldExpiry::Keep, limits), REPEATED)?;
                if slot.expiry_ms.is_some() {
                    hash.set_expiry(&slot.name, slot.expiry_ms);
                }
            }
            Ok(())
        })?;
        Ok(hash)
    }

    pub fn compact_hash(&mut self, form: Form) -> Result<Body<Hash>> {
        let limits = self.limits.hash;
        from_rows::<2>(rows(&form.cells(self.string()?)?)?, limits)
    }

    pub fn compact_expiring_hash(&mut self) -> Result<Body<Hash>> {
        let (_earliest_ms, limits) = (self.input.time_ms()?, self.limits.hash);
        let cells = Form::Listpack.cells(self.string()?)?;
        let rows = rows(&cells)?;
        let mut hash = from_rows(rows, limits)?;
        hash.allow_expiries();
        // A field goes before those with the same time, so this keeps their order.
        for [field, _, time] in rows.iter().rev() {
            match time.integer().ok_or(BAD_TIME)? {
                NEVER_IN_REDIS => {}
                at_ms => hash.set_expiry(&field.text(), Some(expiry_ms(at_ms)?)),
            }
        }
        Ok(hash)
    }
}

/// Each row begins with a field and its value.
#[inline]
fn from_rows<const N: usize>(rows: &[[Cell; N]], limits: PackLimits) -> Result<Body<Hash>> {
    let pairs = Vec::from_iter(rows.iter().map(|row| (row[0].text(), row[1].text())));
    let hash = Body::from_pairs(&pairs, limits);
    ensure(hash.view().len() == pairs.len(), REPEATED)?;
    Ok(hash)
}

/// Valkey allows times after the year 4199, which are as good as that.
fn expiry_ms(at_ms: i64) -> Result<i64> {
    if at_ms < 0 { Err(BAD_TIME) } else { Ok(at_ms.min(MAX_EXPIRY_MS)) }
}

pub fn write(
    hash: View<Hash>,
    version: Version,
    out: &mut Output<impl Write>,
    scratch: &mut Vec<u8>,
) -> io::Result<()> {
    let (layout, mut fields) = (Layout::begin(hash, version, out)?, hash.iter_with_expiries());
    if !layout.is_listpack() {
        return fields
            .try_for_each(|((field, value), at_ms)| layout.write(&field, &value, at_ms, out));
    }
    let mut listpack = Listpack::new(scratch);
    fields.for_each(|((field, value), at_ms)| {
        listpack.text(&field);
        listpack.text(&value);
        if layout.tag == tag::EXPIRING_HASH_LISTPACK {
            listpack.integer(at_ms.map_or(NEVER_IN_REDIS, |at_ms| at_ms.max(layout.earliest_ms)));
        }
    });
    out.string(listpack.finish()?)
}

pub fn drain(
    hash: Hash,
    version: Version,
    out: &mut Output<impl Write>,
    scratch: &mut Vec<u8>,
) -> io::Result<()> {
    if hash.is_small() {
        return write(View::Large(&hash), version, out, scratch);
    }
    let layout = Layout::begin(View::Large(&hash), version, out)?;
    hash.drain(|field, value, at_ms| layout.write(field, value, at_ms, out))
}

/// How the fields of one hash are written.
#[derive(Clone, Copy)]
struct Layout {
    tag: u8,
    earliest_ms: i64,
}

impl Layout {
    /// Writes what comes before the fields.
    fn begin(hash: View<Hash>, version: Version, out: &mut Output<impl Write>) -> io::Result<Self> {
        let (earliest_ms, is_small) = match hash {
            View::Packed(_) => (None, true),
            View::Large(it) => (it.next_expiry_ms().map(|at_ms| at_ms.max(1)), it.is_small()),
        };
        let tag = match (earliest_ms, is_small) {
            (None, true) => tag::HASH_LISTPACK,
            (None, false) => tag::HASH,
            _ if version == Version::VALKEY_9 => tag::VALKEY_EXPIRING_HASH,
            _ if version < Version::REDIS_7_4 => {
                let why = format!("format {} has no hash fields that expire", version.number());
                return Err(io::Error::new(ErrorKind::InvalidInput, why));
            }
            (_, true) => tag::EXPIRING_HASH_LISTPACK,
            (_, false) => tag::EXPIRING_HASH,
        };
        let layout = Self { tag, earliest_ms: earliest_ms.unwrap_or_default() };
        out.begin(tag)?;
        if let tag::EXPIRING_HASH | tag::EXPIRING_HASH_LISTPACK = tag {
            out.time_ms(layout.earliest_ms)?;
        }
        if !layout.is_listpack() {
            out.count(hash.len())?;
        }
        Ok(layout)
    }

    fn is_listpack(self) -> bool {
        matches!(self.tag, tag::HASH_LISTPACK | tag::EXPIRING_HASH_LISTPACK)
    }

    /// A field that is not in a listpack.
    #[inline]
    fn write(
        self,
        field: &[u8],
        value: &[u8],
        at_ms: Option<i64>,
        out: &mut Output<impl Write>,
    ) -> io::Result<()> {
        let at_ms = at_ms.map(|at_ms| at_ms.max(self.earliest_ms));
        if self.tag == tag::EXPIRING_HASH {
            out.length(at_ms.map_or(0, |at_ms| at_ms.abs_diff(self.earliest_ms) + 1))?;
        }
        out.string(field)?;
        out.string(value)?;
        if self.tag == tag::VALKEY_EXPIRING_HASH {
            out.time_ms(at_ms.unwrap_or(NEVER_IN_VALKEY))?;
        }
        Ok(())
    }
}
