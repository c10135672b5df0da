//! A run as the value of an entry: the number of elements in two bytes, the slots, and the bodies.

use std::ops::Range;

use super::run::{self, Record, Run};

const COUNT_BYTES: usize = size_of::<u16>();

#[inline]
pub(super) fn run(packed: &[u8]) -> Run<'_> {
    let Some((len, rows)) = packed.split_first_chunk() else { return Run::default() };
    let (slots, bodies) = rows.split_at(u16::from_le_bytes(*len).into());
    Run { slots, bodies }
}

pub(super) fn join(runs: &[Run]) -> Vec<u8> {
    let (len, bytes) = run::measure(runs);
    let mut packed = vec![0; COUNT_BYTES + bytes];
    let (slots, bodies) = packed[COUNT_BYTES..].split_at_mut(len);
    run::join(runs, slots, bodies);
    set_len(&mut packed, len);
    packed
}

/// A run of `len` records, which take `bytes` in all.
pub(super) fn of<'a>(
    records: impl Iterator<Item = Record<'a>>,
    len: usize,
    bytes: usize,
) -> Vec<u8> {
    let mut packed = vec![0; COUNT_BYTES + bytes];
    let (slots, mut bodies) = packed[COUNT_BYTES..].split_at_mut(len);
    for (slot, record) in slots.iter_mut().zip(records) {
        *slot = record.slot;
        let body = bodies.split_off_mut(bodies.len() - record.body_bytes..);
        record.write_body(body.expect("the records were measured"));
    }
    set_len(&mut packed, len);
    packed
}

/// Puts `record`, if there is one, in the place of the elements in `old`.
#[inline]
pub(super) fn splice(packed: &mut Vec<u8>, old: Range<usize>, record: Option<Record>) {
    if packed.is_empty() {
        packed.extend_from_slice(&[0; COUNT_BYTES]);
    }
    let (before, after) = run(packed).around(old.clone());
    let len = before.len() + usize::from(record.is_some()) + after.len();
    let bodies_start = COUNT_BYTES + old.end + after.len();
    let old_bodies = bodies_start + after.bodies.len()..packed.len() - before.bodies.len();
    let old_slots = COUNT_BYTES + old.start..COUNT_BYTES + old.end;
    if let Some(record) = record {
        record.write_body(resize_part(packed, old_bodies, record.body_bytes));
        resize_part(packed, old_slots, 1)[0] = record.slot;
    } else {
        packed.drain(old_bodies);
        packed.drain(old_slots);
    }
    set_len(packed, len);
}

#[inline]
fn resize_part(bytes: &mut Vec<u8>, part: Range<usize>, part_len: usize) -> &mut [u8] {
    let (old_len, new_len) = (bytes.len(), bytes.len() - part.len() + part_len);
    if new_len != old_len {
        bytes.resize(new_len.max(old_len), 0);
        bytes.copy_within(part.end..old_len, part.start + part_len);
        bytes.truncate(new_len);
    }
    &mut bytes[part.start..][..part_len]
}

#[inline]
fn set_len(packed: &mut Vec<u8>, len: usize) {
    match len {
        0 => packed.clear(),
        _ => packed[..COUNT_BYTES].copy_from_slice(&(len as u16).to_le_bytes()),
    }
}
