//! What the replicas that a group's primary awaits have confirmed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};

use super::{LEASE_MS, Stream};

/// A replica that confirms a request later than this is of no use to wait for.
const MAX_MARK_AGE_MS: i64 = 4 * LEASE_MS;

/// A primary that has asked for no confirmation for this long was stalled, or is stopping.
const STALL_MS: i64 = 400;

/// A request for acknowledgement.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Mark {
    /// Where it ends.
    pub(crate) offset: u64,
    /// How many of the feed's records come before it.
    pub(crate) records: u64,
    pub(crate) at_ms: i64,
}

/// For every thread to read. They last for one time as the primary.
#[derive(Default)]
pub(crate) struct Confirmations {
    /// How many of the feed's records every awaited replica has.
    records: AtomicU64,
    /// Until when no other member can have been elected, by the steady clock.
    lease_ms: AtomicI64,
    pub(crate) is_handing_over: AtomicBool,
    pub(crate) is_over: AtomicBool,
}

impl Confirmations {
    #[inline]
    pub(crate) fn records(&self) -> u64 {
        self.records.load(Ordering::Acquire)
    }

    #[inline]
    pub(crate) fn lease_ms(&self) -> i64 {
        self.lease_ms.load(Ordering::Relaxed)
    }
}

pub(crate) struct Awaited {
    pub(crate) confirmations: Arc<Confirmations>,
    /// Whether replies wait for them.
    pub(crate) is_synchronous: bool,
    /// By id, the last mark that each has confirmed. That outlasts its connection.
    members: BTreeMap<String, Option<Mark>>,
    marks: VecDeque<Mark>,
    began_ms: i64,
    /// When the primary's loop last ticked, and since when it has done so steadily.
    ticked_ms: i64,
    steady_since_ms: i64,
}

impl Awaited {
    pub(crate) fn new(now_ms: i64) -> Self {
        let (confirmations, members, marks) = Default::default();
        Self {
            confirmations,
            is_synchronous: true,
            members,
            marks,
            began_ms: now_ms,
            ticked_ms: now_ms,
            steady_since_ms: now_ms,
        }
    }

    pub(crate) fn tick(&mut self, now_ms: i64) {
        (self.steady_since_ms, self.ticked_ms) = (self.attentive_since_ms(now_ms), now_ms);
    }

    pub(super) fn attentive_since_ms(&self, now_ms: i64) -> i64 {
        if now_ms - self.ticked_ms > STALL_MS { now_ms } else { self.steady_since_ms }
    }

    pub(crate) fn len(&self) -> usize {
        self.members.len()
    }

    pub(crate) fn has(&self, id: &str) -> bool {
        self.members.contains_key(id)
    }

    pub(super) fn holds_replies(&self) -> bool {
        self.is_synchronous && !self.members.is_empty()
    }

    pub(super) fn mark(&mut self, mark: Mark) {
        while self.marks.pop_front_if(|it| it.at_ms < mark.at_ms - MAX_MARK_AGE_MS).is_some() {}
        self.marks.push_back(mark);
    }

    fn last_mark_within(&self, offset: u64) -> Option<Mark> {
        let count = self.marks.partition_point(|mark| mark.offset <= offset);
        self.marks.get(count.checked_sub(1)?).copied()
    }

    /// Says whether more replies may now be sent.
    fn publish(&self) -> bool {
        let (mut records, mut lease_ms) = (u64::MAX, i64::MAX);
        for mark in self.members.values() {
            records = records.min(mark.map_or(0, |mark| mark.records));
            lease_ms = lease_ms.min(mark.map_or(self.began_ms, |mark| mark.at_ms + LEASE_MS));
        }
        self.confirmations.lease_ms.store(lease_ms, Ordering::Relaxed);
        self.confirmations.records.swap(records, Ordering::AcqRel) < records
    }
}

impl Stream {
    /// Changes who is awaited. No worker may be running.
    pub(crate) fn await_members(&mut self, ids: Vec<String>) {
        let Some(awaited) = &mut self.awaited else { return };
        let progress = |id: &String| {
            let own = self.replicas.iter().filter(|it| it.member.as_ref() == Some(id));
            let applied = own.filter_map(|replica| replica.applied).max();
            awaited.members.get(id).copied().unwrap_or_else(|| awaited.last_mark_within(applied?))
        };
        awaited.members = ids.into_iter().map(|id| (id.clone(), progress(&id))).collect();
        awaited.publish();
        self.ask_again();
        self.host.rouse();
    }

    /// Takes note of a replica's acknowledgement.
    pub(crate) fn confirm(&mut self, client_id: u64) {
        let replica = self.replicas.iter_mut().find(|replica| replica.client.id == client_id);
        let Some((replica, awaited)) = replica.zip(self.awaited.as_mut()) else { return };
        let Some(mark) = replica.applied.and_then(|it| awaited.last_mark_within(it)) else {
            return;
        };
        replica.confirmed_ms = Some(mark.at_ms);
        if let Some(last) = replica.member.as_ref().and_then(|id| awaited.members.get_mut(id)) {
            *last = Some(mark);
            if awaited.publish() {
                self.host.rouse();
            }
        }
    }
}
