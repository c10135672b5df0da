//! `mg`.

use bytes::Bytes;
use levee_protocol::memcached::meta::Flags;
use levee_protocol::memcached::text::Verb;
use levee_store::{Item, Key, NewValue};

use super::super::operations::put;
use super::super::prelude::*;
use super::super::reading::{read_or_wait, stat_for};
use super::{Expiry, cas_of, lifetime_of, seconds_left, with_flags};
use crate::acl::HeldRequest;
use crate::cache::Admission;

pub(in super::super) fn get(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    with_flags(Verb::MetaGet, args, out, |flags, out| {
        let (key, now_ms) = (args.first_key(), db.now_ms());
        let can_win = flags.has(b'N') || flags.has(b'R');
        let is_plain = !can_win && !flags.has(b'T');
        let is_marked = |seen: Seen<Str>| seen.item.is_stale || seen.item.is_claimed;
        if db.is_read_through(key)
            || is_plain && db.is_cache_aside(key) && !db.item(key).is_some_and(is_marked)
        {
            let request = HeldRequest::new(args.request().target, args.request().args);
            return read_or_wait(db, key, out, move |key, seen, out| {
                if let Ok(flags) = Flags::of(Verb::MetaGet, request.args()) {
                    write(&flags, key, seen, now_ms, "", out);
                }
            });
        }

        let seen = db.read_item(key, !flags.has(b'u'));
        let is_hit = seen.is_some();
        if is_plain && !seen.clone().is_some_and(is_marked) {
            write(&flags, key, seen, now_ms, "", out);
        } else {
            let kept = seen.map(Seen::kept);
            change_and_write(db, &flags, key, kept, can_win, out);
        }
        let touch_stat = if is_hit { Stat::TouchHits } else { Stat::TouchMisses };
        db.count_stat(if flags.has(b'T') { touch_stat } else { stat_for(is_hit) });
        Ok(())
    })
}

fn change_and_write(
    db: &mut Keyspace,
    flags: &Flags,
    key: Key,
    stored: Option<Seen<Bytes>>,
    can_win: bool,
    out: &mut Reply,
) {
    let (now_ms, is_use) = (db.now_ms(), !flags.has(b'u'));
    let mut expiry = Expiry::new(stored.as_ref().and_then(|seen| seen.expiry_ms));
    let (mut seen, is_new) = match stored {
        Some(seen) => (seen, false),
        None if can_win && let Some(seen) = db.expired_item(key) => {
            expiry = Expiry::new(Some(now_ms));
            (Seen { item: Item { is_stale: true, ..seen.item }, ..seen }, false)
        }
        None if let Some(ttl) = lifetime_of(db, flags, b'N') => {
            let (item, empty) =
                (Item { is_fetched: is_use, ..Item::default() }, NewValue::string(b""));
            let changed = put(db, key, empty, ttl, (item, cas_of(flags)), Admission::Write);
            if flags.position(b'T') < flags.position(b'N')
                && let Some(Ttl::Until(at_ms)) = lifetime_of(db, flags, b'T')
            {
                expiry.set(flags, b'T', Some(at_ms));
            }
            expiry.set(flags, b'N', changed.expiry_ms);
            let item = Item { cas: changed.cas, ..Item::default() };
            (Seen { item, ..Seen::unstored(Bytes::new()) }, true)
        }
        None => return write(flags, key, None, now_ms, "", out),
    };
    let item = seen.item;
    if let Some(ttl) = lifetime_of(db, flags, b'T').filter(|_| expiry.yields_to(flags, b'T')) {
        let touched = Item { is_fetched: item.is_fetched || is_use, ..item };
        expiry.set(flags, b'T', db.relabel_item(key, ttl, touched));
    }

    let is_ending = match (expiry.seen_by(flags, b'R'), lifetime_of(db, flags, b'R')) {
        (Some(at_ms), Some(Ttl::Until(soon_ms))) => {
            seconds_left(Some(at_ms), now_ms) < seconds_left(Some(soon_ms), now_ms)
        }
        _ => false,
    };
    let needs_load =
        is_new || is_ending || item.is_stale || item.is_claimed || can_win && seen.is_due;
    let marks = match (needs_load.then(|| db.claim_item(key, item)), item.is_stale) {
        (None, _) => "",
        (Some(true), false) => " W",
        (Some(true), true) => " X W",
        (Some(false), false) => " Z",
        (Some(false), true) => " Z X",
    };
    seen.expiry_ms = expiry.seen_by(flags, b't');
    write(flags, key, Some(seen.borrowed()), now_ms, marks, out);
}

#[inline(always)]
fn write(
    flags: &Flags,
    key: Key,
    seen: Option<Seen<Str>>,
    now_ms: i64,
    marks: &str,
    out: &mut Reply,
) {
    let Some(Seen { value, item, expiry_ms, idle_seconds, .. }) = seen else {
        if !flags.has(b'q') {
            flags.echo(key.bytes, out.raw("EN"), |_| None);
            out.raw(b"\r\n");
        }
        return;
    };
    let has_value = flags.has(b'v') && flags.number(b'C') != Some(item.cas);
    let _ = if has_value { out.raw("VA ").decimal(value.bytes().len()) } else { out.raw("HD") };
    flags.echo(key.bytes, out, |letter| match letter {
        b'c' => Some(item.cas.into()),
        b'f' => Some(item.flags.into()),
        b'h' => Some(item.is_fetched.into()),
        b'l' => Some(idle_seconds.into()),
        b's' => Some(value.bytes().len() as i128),
        b't' => Some(seconds_left(expiry_ms, now_ms)),
        _ => None,
    });
    out.raw(marks).raw(b"\r\n");
    if has_value {
        write_value(value, out);
        out.raw(b"\r\n");
    }
}
