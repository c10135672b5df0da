//! A client's replies, put back in the order of its requests.
//!
//! Invariant: each request takes one numbered place, and a reply is sent only once every earlier
//! place has been.

use std::collections::VecDeque;
use std::mem;

use crate::buffer::Buffer;
use crate::{MB, memcached, redis};

/// How many requests a client may have under way: at first, and at most.
const FIRST_WINDOW: usize = 64;
const MAX_WINDOW: usize = 1024;

/// The window shrinks until it holds about this much of replies like the last.
const WINDOW_BYTES: usize = 16 * MB;

/// A client whose unanswered requests come to this must wait.
const MAX_UNANSWERED_BYTES: usize = MB;

/// How the replies to the parts of a request make one.
pub(crate) enum Merge {
    Redis(redis::Merge),
    Memcached(memcached::Merge),
}

/// Which reply a server is to give.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Place {
    request: u32,
    part: u32,
}

impl Place {
    pub(crate) fn part(self, part: usize) -> Self {
        Self { part: part as u32, ..self }
    }
}

enum Slot {
    Awaited,
    Gathering(Box<Gathering>),
    Ready(Vec<u8>),
}

struct Gathering {
    merge: Merge,
    parts: Vec<Vec<u8>>,
    missing: usize,
}

pub(crate) struct Replies {
    pub(crate) output: Buffer,
    /// The first is never `Ready`.
    slots: VecDeque<Slot>,
    /// The number of the request in the first slot.
    first: u32,
    /// Of the replies in `slots`.
    early_bytes: usize,
    unanswered_bytes: usize,
    window: usize,
}

impl Replies {
    pub(crate) fn new() -> Self {
        let (output, slots) = Default::default();
        Self { output, slots, first: 0, early_bytes: 0, unanswered_bytes: 0, window: FIRST_WINDOW }
    }

    /// Whether every request so far has had its effect.
    #[inline]
    pub(crate) fn is_settled(&self) -> bool {
        self.slots.is_empty()
    }

    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        self.slots.len() < self.window && self.unanswered_bytes < MAX_UNANSWERED_BYTES
    }

    #[inline]
    pub(crate) fn held_bytes(&self) -> usize {
        self.output.len() + self.early_bytes
    }

    /// A number that changes whenever the oldest request is answered.
    pub(crate) fn progress(&self) -> u32 {
        self.first
    }

    /// Takes a place for a reply that is known already.
    pub(crate) fn answer(&mut self, reply: &[u8]) {
        if self.slots.is_empty() {
            self.output.tail().extend_from_slice(reply);
        } else {
            self.early_bytes += reply.len();
            self.slots.push_back(Slot::Ready(reply.into()));
        }
    }

    #[inline]
    pub(crate) fn expect(&mut self) -> Place {
        self.push(Slot::Awaited)
    }

    /// Takes one place for `count` replies, which must be at least one.
    pub(crate) fn expect_parts(&mut self, count: usize, merge: Merge) -> Place {
        let gathering = Gathering { merge, parts: vec![Vec::new(); count], missing: count };
        self.push(Slot::Gathering(Box::new(gathering)))
    }

    #[inline]
    fn push(&mut self, slot: Slot) -> Place {
        let request = self.first.wrapping_add(self.slots.len() as u32);
        self.slots.push_back(slot);
        Place { request, part: 0 }
    }

    #[inline]
    pub(crate) fn note_forwarded(&mut self, request_bytes: usize) {
        self.unanswered_bytes += request_bytes;
    }

    /// `request_bytes` is what was noted as forwarded for this place.
    #[inline]
    pub(crate) fn deliver(&mut self, place: Place, request_bytes: usize, reply: &[u8]) {
        self.unanswered_bytes -= request_bytes;
        let index = place.request.wrapping_sub(self.first) as usize;
        let len = match &mut self.slots[index] {
            Slot::Gathering(gathering) => {
                gathering.parts[place.part as usize] = reply.into();
                gathering.missing -= 1;
                self.early_bytes += reply.len();
                if gathering.missing > 0 {
                    return;
                }
                let parts = mem::take(&mut gathering.parts);
                let merged = match &gathering.merge {
                    Merge::Redis(merge) => merge.apply(&parts),
                    Merge::Memcached(merge) => merge.apply(&parts),
                };
                let len = merged.len();
                self.early_bytes =
                    self.early_bytes + len - parts.iter().map(Vec::len).sum::<usize>();
                self.slots[index] = Slot::Ready(merged);
                len
            }
            _ if index == 0 => {
                self.output.tail().extend_from_slice(reply);
                self.pop();
                reply.len()
            }
            slot => {
                self.early_bytes += reply.len();
                *slot = Slot::Ready(reply.into());
                reply.len()
            }
        };
        self.window = match len * self.window {
            ..WINDOW_BYTES => (self.window + 1).min(MAX_WINDOW),
            _ => (WINDOW_BYTES / len).max(1),
        };
        while let Some(Slot::Ready(reply)) = self.slots.front() {
            self.early_bytes -= reply.len();
            self.output.tail().extend_from_slice(reply);
            self.pop();
        }
    }

    #[inline]
    fn pop(&mut self) {
        self.slots.pop_front();
        self.first = self.first.wrapping_add(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_leave_in_the_order_of_their_requests() {
        let mut replies = Replies { first: u32::MAX - 20, ..Replies::new() };
        let mut awaited = Vec::new();
        for number in 0..200_u8 {
            match number % 3 {
                0 => replies.answer(&[number]),
                _ => awaited.push((replies.expect(), number)),
            }
        }
        fastrand::Rng::with_seed(1).shuffle(&mut awaited);
        awaited.into_iter().for_each(|(place, number)| replies.deliver(place, 0, &[number]));
        assert_eq!(replies.output.pending(), Vec::from_iter(0..200));
        assert!(replies.is_settled() && replies.held_bytes() == 200);
    }
}
