//! Neighbouring elements, as a row of one-byte slots and a row of bodies.
//!
//! | Slot | Body |
//! | --- | --- |
//! | `0x00..=0xd7` | A string of that many bytes |
//! | `0xd8..=0xdf` | A signed integer in one to eight bytes |
//! | `0xe0..=0xff` | A longer string, with the low byte of its length on either side. The slot has the rest |
//!
//! Invariant: the bodies are in the opposite order to the slots. So the two rows can grow towards
//! each other into one gap, whichever end of the run is pushed to.

use std::ops::Range;

use super::{End, Item};

const INTEGER: u8 = 0xd8;
const LONG: u8 = 0xe0;

/// The most bytes that a run takes. With a reference count, that is a size that allocators have.
pub(super) const MAX_RUN_BYTES: usize = 8192 - size_of::<usize>();

/// The longest string that fits in a run.
const MAX_TEXT_BYTES: usize = MAX_RUN_BYTES - 3;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Run<'a> {
    pub(super) slots: &'a [u8],
    pub(super) bodies: &'a [u8],
}

/// An item that is about to be written to a run.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    item: Item<'a>,
    pub(super) slot: u8,
    pub(super) body_bytes: usize,
}

impl<'a> Record<'a> {
    /// `None` if the item is too long for a run.
    #[inline]
    pub(super) fn of(item: Item<'a>) -> Option<Self> {
        let (slot, body_bytes) = match item {
            Item::Text(text) if text.len() < INTEGER.into() => (text.len() as u8, text.len()),
            Item::Text(text) if text.len() <= MAX_TEXT_BYTES => {
                (LONG + (text.len() >> 8) as u8, text.len() + 2)
            }
            Item::Integer(value) => {
                let extra_bytes = (64 - (value ^ value >> 63).leading_zeros() as u8) / 8;
                (INTEGER + extra_bytes, usize::from(extra_bytes) + 1)
            }
            Item::Text(_) | Item::Huge(_) => return None,
        };
        Some(Self { item, slot, body_bytes })
    }

    #[inline]
    pub(super) fn bytes(&self) -> usize {
        1 + self.body_bytes
    }

    /// Fills `body`, which must be `body_bytes` long.
    #[inline]
    pub(super) fn write_body(&self, body: &mut [u8]) {
        match (self.item, body) {
            (Item::Text(text), [before, body @ .., after]) if self.slot >= LONG => {
                (*before, *after) = (text.len() as u8, text.len() as u8);
                body.copy_from_slice(text);
            }
            (Item::Text(text), body) => body.copy_from_slice(text),
            (Item::Integer(value), body) => {
                body.copy_from_slice(&value.to_le_bytes()[..body.len()]);
            }
            (Item::Huge(_), _) => unreachable!("a huge item has no record"),
        }
    }
}

impl<'a> Run<'a> {
    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.slots.len() + self.bodies.len()
    }

    /// The elements before `index`, and the rest.
    #[inline]
    pub(super) fn split_at(self, index: usize) -> (Self, Self) {
        let (before, after) = self.slots.split_at(index);
        let boundary = if before.len() <= after.len() {
            Self { slots: before, ..self }.bodies_beyond(End::Front)
        } else {
            self.bodies.len() - Self { slots: after, ..self }.bodies_beyond(End::Back)
        };
        let (low, high) = self.bodies.split_at(boundary);
        (Self { slots: before, bodies: high }, Self { slots: after, bodies: low })
    }

    /// The elements before `range`, and those after it.
    #[inline]
    pub(super) fn around(self, range: Range<usize>) -> (Self, Self) {
        let (before, rest) = self.split_at(range.start);
        (before, rest.split_at(range.len()).1)
    }

    /// The pieces that are left, in order, once up to `limit` of the elements that equal `unwanted`
    /// are taken out, nearest to `end` first. Empty if there are none to take.
    pub(super) fn without(mut self, unwanted: Item, end: End, limit: usize) -> Vec<Self> {
        let mut pieces = Vec::new();
        while pieces.len() < limit {
            let is_unwanted = |item| item == unwanted;
            let found = match end {
                End::Front => self.clone().position(is_unwanted),
                End::Back => self.clone().rposition(is_unwanted),
            };
            let Some(index) = found else { break };
            let (near, far) = end.near_and_far(self.around(index..index + 1));
            pieces.push(near);
            self = far;
        }
        if !pieces.is_empty() {
            pieces.push(self);
        }
        if end == End::Back {
            pieces.reverse();
        }
        pieces
    }

    #[inline(always)]
    pub(super) fn pop(&mut self, end: End) -> Option<Item<'a>> {
        let (slot, body) = self.pop_record(end)?;
        Some(match slot {
            ..INTEGER => Item::Text(body),
            INTEGER..LONG => {
                let sign = i64::from(body[body.len() - 1].cast_signed() >> 7);
                Item::Integer(body.iter().rfold(sign, |value, &byte| value << 8 | i64::from(byte)))
            }
            LONG.. => Item::Text(&body[1..body.len() - 1]),
        })
    }

    #[inline(always)]
    fn pop_record(&mut self, end: End) -> Option<(u8, &'a [u8])> {
        let slot = *match end {
            End::Front => self.slots.split_off_first()?,
            End::Back => self.slots.split_off_last()?,
        };
        let body_bytes = if slot < LONG {
            short_body_bytes(slot).into()
        } else {
            let low = if end == End::Front { self.bodies.last()? } else { self.bodies.first()? };
            usize::from(u16::from_be_bytes([slot - LONG, *low])) + 2
        };
        let body = match end {
            End::Front => self.bodies.split_off(self.bodies.len() - body_bytes..)?,
            End::Back => self.bodies.split_off(..body_bytes)?,
        };
        Some((slot, body))
    }

    /// How many bytes of bodies are left over when those of the slots are taken from `end`.
    #[inline]
    fn bodies_beyond(mut self, end: End) -> usize {
        // Without long strings the bodies need not be read, and both loops become vector code.
        if self.slots.len() > 4 && self.slots.iter().fold(0, |max, &slot| slot.max(max)) < LONG {
            let lengths = self.slots.iter().map(|&slot| u16::from(short_body_bytes(slot)));
            return self.bodies.len() - usize::from(lengths.fold(0, u16::wrapping_add));
        }
        while self.pop_record(end).is_some() {}
        self.bodies.len()
    }
}

#[inline(always)]
fn short_body_bytes(slot: u8) -> u8 {
    if slot < INTEGER { slot } else { slot - (INTEGER - 1) }
}

/// Writes the slots and the bodies of several runs as those of one. Both must fit exactly.
pub(super) fn join(runs: &[Run], mut slots: &mut [u8], mut bodies: &mut [u8]) {
    for run in runs {
        let (run_slots, later_slots) = slots.split_at_mut(run.slots.len());
        let (later_bodies, run_bodies) = bodies.split_at_mut(bodies.len() - run.bodies.len());
        run_slots.copy_from_slice(run.slots);
        run_bodies.copy_from_slice(run.bodies);
        (slots, bodies) = (later_slots, later_bodies);
    }
}

/// How many elements several runs have, and how many bytes they take.
pub(super) fn measure(runs: &[Run]) -> (usize, usize) {
    runs.iter().fold((0, 0), |(len, bytes), run| (len + run.len(), bytes + run.bytes()))
}

impl<'a> Iterator for Run<'a> {
    type Item = Item<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Item<'a>> {
        self.pop(End::Front)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.slots.len(), Some(self.slots.len()))
    }
}

impl DoubleEndedIterator for Run<'_> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.pop(End::Back)
    }
}

impl ExactSizeIterator for Run<'_> {}
