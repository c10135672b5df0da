//! A group of consumers, and the entries that they have been given but have not acknowledged.
//!
//! Invariant: an id is in the group's pending list exactly when it is in that of the one consumer
//! which the group's record names. Records name consumers by number, so they own no memory.

use triomphe::Arc;

use super::tree::{Item, Tree};
use super::{ARC_COUNT_BYTES, Entry, Id, Log, Progress};
use crate::heap::allocation_bytes;

type Name = Arc<[u8]>;

fn name_bytes(name: &Name) -> usize {
    allocation_bytes(ARC_COUNT_BYTES + name.len())
}

#[derive(Debug, Clone)]
pub struct Group {
    name: Name,
    pub progress: Progress,
    pending: Tree<Pending>,
    consumers: Tree<Consumer>,
    roster: Tree<Listing>,
}

/// Stands for a consumer of one group, until that consumer is removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConsumerNumber(u64);

#[derive(Debug, Clone)]
pub struct Consumer {
    number: ConsumerNumber,
    name: Name,
    /// When it last tried to read or claim.
    pub seen_ms: i64,
    /// When it last became the owner of an entry.
    pub active_ms: Option<i64>,
    pending: Tree<Id>,
}

/// Finds a consumer by name.
#[derive(Debug, Clone)]
struct Listing {
    name: Name,
    number: ConsumerNumber,
}

/// An entry that awaits acknowledgement. It may since have been deleted from the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pending {
    pub id: Id,
    pub owner: ConsumerNumber,
    pub delivered_ms: i64,
    /// Clients can set it, so it wraps.
    pub deliveries: i64,
}

impl Pending {
    /// Zero if the clock has been set back.
    pub fn idle_ms(&self, now_ms: i64) -> i64 {
        (now_ms - self.delivered_ms).max(0)
    }
}

impl Consumer {
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }

    pub fn pending_ids(&self) -> impl Iterator<Item = Id> {
        self.pending.iter().copied()
    }
}

const LISTED: &str = "a group's lists agree with each other";

/// Reading.
impl Group {
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn consumer_count(&self) -> usize {
        self.consumers.len()
    }

    /// In order of name.
    pub fn consumers(&self) -> impl Iterator<Item = &Consumer> {
        self.roster.iter().map(|listing| self.consumer(listing.number))
    }

    pub fn consumer(&self, number: ConsumerNumber) -> &Consumer {
        self.consumers.get(&number).expect(LISTED)
    }

    pub fn consumer_named(&self, name: &[u8]) -> Option<&Consumer> {
        self.roster.get(name).map(|listing| self.consumer(listing.number))
    }

    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }

    pub fn pending(&self, id: Id) -> Option<Pending> {
        self.pending.get(&id).copied()
    }

    /// The least and the greatest id that is pending.
    pub fn pending_bounds(&self) -> Option<[Id; 2]> {
        Some([self.pending.first()?.id, self.pending.last()?.id])
    }

    pub fn pending_from(&self, first: Id) -> impl Iterator<Item = Pending> {
        self.pending.skipping(move |id| *id < first).copied()
    }

    /// The same, for one consumer.
    pub fn owned_from(&self, owner: &Consumer, first: Id) -> impl Iterator<Item = Pending> {
        owner.pending.skipping(move |id| *id < first).map(|&id| self.pending(id).expect(LISTED))
    }
}

/// Writing.
impl Group {
    pub(super) fn new(name: &[u8], progress: Progress) -> Self {
        let (pending, consumers, roster) = Default::default();
        Self { name: name.into(), progress, pending, consumers, roster }
    }

    /// Records that a consumer has been seen, creating it if need be.
    #[inline]
    pub fn see_consumer(&mut self, name: &[u8], now_ms: i64) -> ConsumerNumber {
        if let Some(&Listing { number, .. }) = self.roster.get(name) {
            self.edit_consumer(number, |consumer| consumer.seen_ms = now_ms);
            return number;
        }
        let number = ConsumerNumber(self.consumers.last().map_or(0, |last| last.number.0 + 1));
        let (name, pending) = (Name::from(name), Tree::default());
        self.roster.insert(Listing { name: name.clone(), number });
        self.consumers.insert(Consumer { number, name, seen_ms: now_ms, active_ms: None, pending });
        number
    }

    /// Sets when a consumer last became the owner of an entry, as [`assign`](Self::assign) does.
    pub fn set_active(&mut self, consumer: ConsumerNumber, active_ms: Option<i64>) {
        self.edit_consumer(consumer, |consumer| consumer.active_ms = active_ms);
    }

    /// Removes a consumer and its pending entries, and returns how many of those there were.
    pub fn remove_consumer(&mut self, name: &[u8]) -> usize {
        let Some(listing) = self.roster.remove(name) else { return 0 };
        let consumer = self.consumers.remove(&listing.number).expect(LISTED);
        consumer.pending.iter().for_each(|id| _ = self.pending.remove(id));
        consumer.pending.len()
    }

    /// Takes the entries that the group has yet to be given, and makes each pending for `owner`
    /// if there is one. Only those that are iterated over are taken.
    #[inline]
    pub fn deliver<'a>(
        &mut self,
        log: &'a Log,
        owner: Option<ConsumerNumber>,
        now_ms: i64,
    ) -> impl Iterator<Item = Entry<'a>> {
        let mut first_id = None;
        log.after(self.progress.last_delivered_id).inspect(move |&Entry { id, .. }| {
            self.progress.advance(id, log, *first_id.get_or_insert_with(|| log.first_id()));
            if let Some(owner) = owner {
                self.assign(Pending { id, owner, delivered_ms: now_ms, deliveries: 1 }, now_ms);
            }
        })
    }

    /// Records that a pending entry has been given to its owner once more.
    pub fn redeliver(&mut self, id: Id, now_ms: i64) {
        self.pending.edit(&id, |pending| {
            pending.delivered_ms = now_ms;
            pending.deliveries = pending.deliveries.wrapping_add(1);
        });
    }

    /// Makes an entry pending, and takes it from any other owner.
    #[inline]
    pub fn assign(&mut self, new: Pending, now_ms: i64) {
        let old_owner = self.pending.edit(&new.id, |old| std::mem::replace(old, new).owner);
        match old_owner {
            None => self.pending.insert(new),
            Some(owner) if owner != new.owner => self.disown(owner, new.id),
            Some(_) => {}
        }
        self.edit_consumer(new.owner, |consumer| {
            consumer.active_ms = Some(now_ms);
            if old_owner != Some(new.owner) {
                consumer.pending.insert(new.id);
            }
        });
    }

    /// Says whether the entry was pending.
    #[inline]
    pub fn acknowledge(&mut self, id: Id) -> bool {
        self.pending.remove(&id).inspect(|pending| self.disown(pending.owner, id)).is_some()
    }

    fn disown(&mut self, owner: ConsumerNumber, id: Id) {
        self.edit_consumer(owner, |consumer| _ = consumer.pending.remove(&id));
    }

    #[inline]
    fn edit_consumer(&mut self, number: ConsumerNumber, edit: impl FnOnce(&mut Consumer)) {
        self.consumers.edit(&number, edit).expect(LISTED);
    }

    #[cfg(test)]
    pub(super) fn check(&self) {
        self.pending.check();
        self.consumers.check();
        self.roster.check();
        for consumer in self.consumers() {
            consumer.pending.check();
            assert!(self.owned_from(consumer, Id::ZERO).all(|it| it.owner == consumer.number));
        }
        assert_eq!(self.pending.len(), self.consumers().map(Consumer::pending_count).sum());
    }
}

impl Item for Group {
    type Key = Name;

    fn key(&self) -> &Name {
        &self.name
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        let lists = self.pending.heap_bytes() + self.consumers.heap_bytes();
        name_bytes(&self.name) + lists + self.roster.heap_bytes()
    }

    fn discard(&mut self, bytes: usize) {
        self.pending.discard(bytes);
        self.consumers.discard(bytes);
        self.roster.discard(bytes);
    }
}

impl Item for Consumer {
    type Key = ConsumerNumber;

    fn key(&self) -> &ConsumerNumber {
        &self.number
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        self.pending.heap_bytes()
    }

    fn discard(&mut self, bytes: usize) {
        self.pending.discard(bytes);
    }
}

impl Item for Listing {
    type Key = Name;

    fn key(&self) -> &Name {
        &self.name
    }

    /// The consumer shares the name, which is counted here.
    fn heap_bytes(&self) -> usize {
        name_bytes(&self.name)
    }
}

impl Item for Pending {
    type Key = Id;

    fn key(&self) -> &Id {
        &self.id
    }
}

impl Item for Id {
    type Key = Self;

    fn key(&self) -> &Self {
        self
    }
}
