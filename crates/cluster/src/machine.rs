//! What one member does, given what it sees of its server and of the record. It has no socket or clock.
//!
//! Invariant: whoever is in sync in the record, or may be in one that is yet to commit, has every
//! acknowledged write. So the primary awaits a replica before it proposes to add it, and until it has
//! seen it removed.
//!
//! Invariant: a replica stops confirming before it stands, and stands only once the primary's lease
//! must have lapsed. So a deposed primary can answer nothing.
//!
//! A swap that has not been answered may still commit. It is sent again until the revision has changed,
//! and nothing is done meanwhile that either outcome would rule out.

#[cfg(test)]
mod simulation;

use std::collections::BTreeMap;

use levee_engine::replication::{LEASE_MS, Member, Observation, Order, Peer, Role};

use crate::record::Record;

/// A replica that has heard nothing for this long stands for election.
const SILENCE_MS: i64 = LEASE_MS + 500;

/// One that has confirmed nothing for this long is removed, which is before the lease lapses.
const SLOW_MS: i64 = LEASE_MS - 500;

/// One that is no further behind than this is awaited, on its way to being added.
const CLOSE_MS: i64 = 250;

/// A handover is given up after this long, before any replica could be taken for slow.
const HANDOVER_MS: i64 = SLOW_MS - 200;

/// The primary asks for a confirmation ten times a second, so after this long something is amiss.
const UNEASY_MS: i64 = 300;

/// A group is founded once it has had no record for this long, in which a primary would restore one.
const VACANCY_MS: i64 = 3 * CALM_READ_MS;

/// The record is read this often while all is well, and otherwise between the other two.
const CALM_READ_MS: i64 = 1000;
const MIN_READ_MS: i64 = 10;
const MAX_READ_MS: i64 = 200;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Request {
    Read,
    /// Replaces the record if it has this revision, which is 0 if there is none.
    Swap {
        revision: u64,
        record: Record,
    },
}

/// The record as it is after a request.
#[derive(Debug, Clone)]
pub(crate) struct Answer {
    pub(crate) revision: u64,
    pub(crate) record: Option<Record>,
}

pub(crate) struct Machine {
    me: Member,
    /// Whether a record has named this run. Another at its address is then no forerunner of it.
    has_been_member: bool,
    /// Since when etcd has been known to have no record.
    vacant_since_ms: Option<i64>,
    /// The last that there was, though etcd may have lost it since.
    record: Option<Record>,
    /// `None` until etcd has answered.
    revision: Option<u64>,
    /// What is to replace that revision.
    proposal: Option<Record>,
    /// What the last step asked for, which the server now has.
    role: Role,
    epoch: Epoch,
    /// That of the last primary whose data this server has had.
    lineage: Option<String>,
    now_ms: i64,
    asked_ms: Option<i64>,
    /// When the last request that etcd answered was made.
    answered_ms: Option<i64>,
}

/// What is forgotten with each new primary.
#[derive(Default)]
struct Epoch {
    began_ms: i64,
    /// The replicas that the primary awaits, and since when if that has taken effect.
    awaited: BTreeMap<String, Option<i64>>,
    /// The latest that each has confirmed, which outlasts its connection.
    confirmed_ms: BTreeMap<String, i64>,
    /// To whom, and since when.
    handover: Option<(String, i64)>,
    is_taking_over: bool,
}

impl Machine {
    pub(crate) fn new(me: Member) -> Self {
        Self {
            me,
            has_been_member: false,
            vacant_since_ms: None,
            record: None,
            revision: None,
            proposal: None,
            role: Role::Detached,
            epoch: Epoch::default(),
            lineage: None,
            now_ms: 0,
            asked_ms: None,
            answered_ms: None,
        }
    }

    /// Takes the answer to the last step's request.
    pub(crate) fn hear(&mut self, Answer { revision, record }: Answer) {
        self.answered_ms = self.asked_ms;
        if self.revision.replace(revision) != Some(revision) {
            self.proposal = None;
        }
        let Some(record) = record else {
            self.vacant_since_ms.get_or_insert(self.now_ms);
            return;
        };
        self.has_been_member |= record.members().any(|it| *it == self.me);
        let term = |it: &Record| (it.epoch, it.primary.clone());
        if self.record.as_ref().map(term) != Some(term(&record)) {
            self.epoch = Epoch { began_ms: self.now_ms, ..Epoch::default() };
        }
        self.record = Some(record);
    }

    /// Returns the role that the server must take, and then what is to be asked of etcd.
    pub(crate) fn step(&mut self, seen: &Observation) -> (Role, Option<Request>) {
        self.now_ms = seen.now_ms;
        let (role, calm_until_ms) = match self.record.clone() {
            Some(record) if record.primary == self.me => self.lead(&record, seen),
            Some(record) => self.follow(&record, seen),
            None => {
                let is_vacant =
                    self.vacant_since_ms.is_some_and(|it| it <= self.now_ms - VACANCY_MS);
                if is_vacant && seen.may_stand {
                    self.propose(Record::founded_by(self.me.clone(), 1));
                }
                (Role::Detached, 0)
            }
        };
        self.role = role.clone();
        (role, self.request(calm_until_ms))
    }

    fn propose(&mut self, record: Record) {
        if self.proposal.is_none() {
            (self.proposal, self.asked_ms) = (Some(record), None);
        }
    }

    fn request(&mut self, calm_until_ms: i64) -> Option<Request> {
        let pause_ms = match self.now_ms.saturating_sub(calm_until_ms) {
            ..0 if self.proposal.is_none() => CALM_READ_MS,
            ..0 => MAX_READ_MS,
            uneasy_ms => (uneasy_ms / 8).clamp(MIN_READ_MS, MAX_READ_MS),
        };
        if self.asked_ms.is_some_and(|asked_ms| self.now_ms < asked_ms + pause_ms) {
            return None;
        }
        self.asked_ms = Some(self.now_ms);
        Some(match self.revision.zip(self.proposal.clone()) {
            Some((revision, record)) => Request::Swap { revision, record },
            None => Request::Read,
        })
    }
}

/// As the primary. With each role goes the time until which all is known to be well.
impl Machine {
    fn lead(&mut self, record: &Record, seen: &Observation) -> (Role, i64) {
        self.lineage = Some(record.lineage.clone());
        if self.revision == Some(0) {
            self.propose(record.clone());
        }
        self.note_replicas(record, &seen.peers);
        self.hand_over(record, seen);
        if self.proposal.as_ref().is_some_and(|it| it.primary != self.me) {
            return (Role::Detached, self.now_ms);
        }
        self.revise_in_sync(record, seen);

        let awaited = Vec::from_iter(self.epoch.awaited.keys().cloned());
        let heard_ms = awaited.iter().map(|id| self.heard_from_ms(id)).min();
        let is_handing_over = self.epoch.handover.is_some();
        (Role::Primary { awaited, is_handing_over }, heard_ms.map_or(i64::MAX, |it| it + UNEASY_MS))
    }

    fn note_replicas(&mut self, record: &Record, peers: &[Peer]) {
        let (now_ms, Epoch { awaited, confirmed_ms, .. }) = (self.now_ms, &mut self.epoch);
        awaited.values_mut().for_each(|since_ms| _ = since_ms.get_or_insert(now_ms));
        record.in_sync.iter().for_each(|it| _ = awaited.entry(it.id.clone()).or_default());
        for peer in peers {
            let Some(at_ms) = peer.confirmed_ms else { continue };
            confirmed_ms
                .entry(peer.id.clone())
                .and_modify(|it| *it = at_ms.max(*it))
                .or_insert(at_ms);
            if at_ms >= now_ms - CLOSE_MS {
                awaited.entry(peer.id.clone()).or_default();
            }
        }
        confirmed_ms.retain(|id, _| awaited.contains_key(id));
    }

    /// One that has confirmed nothing is given its time from when it was first awaited.
    fn heard_from_ms(&self, id: &str) -> i64 {
        let since_ms = self.epoch.awaited.get(id).copied().flatten().unwrap_or(self.now_ms);
        self.epoch.confirmed_ms.get(id).copied().unwrap_or(since_ms)
    }

    fn revise_in_sync(&mut self, record: &Record, seen: &Observation) {
        // A primary that stalls must not blame its replicas, or none could take its place.
        let is_slow =
            |id: &str| self.heard_from_ms(id).max(seen.attentive_since_ms) < self.now_ms - SLOW_MS;
        let is_in = |record: &Record, id: &str| record.in_sync.iter().any(|it| it.id == id);
        let has_caught_up = |peer: &&Peer| {
            let since_ms = self.epoch.awaited.get(&peer.id).copied().flatten();
            !is_in(record, &peer.id) && since_ms.is_some_and(|it| peer.confirmed_ms > Some(it))
        };
        let mut in_sync = record.in_sync.clone();
        for Peer { id, address, .. } in seen.peers.iter().filter(has_caught_up) {
            // Its last connection may not have been closed yet.
            in_sync.retain(|member| member.id != *id);
            in_sync.push(Member { id: id.clone(), address: address.clone() });
        }
        in_sync.retain(|member| !is_slow(&member.id));

        let is_free = |id: &&String| {
            is_slow(id) && ![record].into_iter().chain(&self.proposal).any(|it| is_in(it, id))
        };
        for id in Vec::from_iter(self.epoch.awaited.keys().filter(is_free).cloned()) {
            self.epoch.awaited.remove(&id);
        }
        if in_sync != record.in_sync {
            self.propose(record.with_in_sync(in_sync));
        }
    }

    fn hand_over(&mut self, record: &Record, seen: &Observation) {
        if let Some(Order::HandOver(heir)) = &seen.order {
            self.epoch.handover.get_or_insert((heir.clone(), self.now_ms));
        }
        let is_decided = self.proposal.as_ref().is_some_and(|it| it.primary != self.me);
        self.epoch
            .handover
            .take_if(|(_, since_ms)| !is_decided && *since_ms < self.now_ms - HANDOVER_MS);
        let Some((heir, _)) = &self.epoch.handover else { return };
        let has_everything =
            |id: &String| seen.peers.iter().any(|it| it.id == *id && it.has_everything);
        if let Some(heir) = record.in_sync.iter().find(|member| member.id == *heir)
            && matches!(self.role, Role::Primary { is_handing_over: true, .. })
            && self.epoch.awaited.keys().all(has_everything)
        {
            let mut next = record.led_by(heir);
            next.in_sync.push(self.me.clone());
            self.propose(next);
        }
    }
}

/// As any other member.
impl Machine {
    fn follow(&mut self, record: &Record, seen: &Observation) -> (Role, i64) {
        let applied_ms = seen.applied_ms.filter(|&at_ms| at_ms > self.epoch.began_ms);
        let is_trusted = match &self.role {
            // Changing its mind would restart the link.
            Role::Replica { primary, is_trusted } if *primary == record.primary => {
                if applied_ms.is_some() {
                    self.lineage = Some(record.lineage.clone());
                }
                *is_trusted
            }
            _ => self.lineage.as_ref() == Some(&record.lineage),
        };
        let following = Role::Replica { primary: record.primary.clone(), is_trusted };
        let heard_ms = applied_ms.unwrap_or(self.epoch.began_ms);
        let calm_until_ms = if seen.is_linked { heard_ms + UNEASY_MS } else { heard_ms };
        self.epoch.is_taking_over |= seen.order == Some(Order::TakeOver);

        // It must not stop confirming for the sake of an election that etcd could not record.
        let hears_etcd = self.answered_ms >= Some(self.now_ms - 2 * MAX_READ_MS);
        let is_abandoned = self.now_ms - heard_ms >= SILENCE_MS && hears_etcd;
        let is_fit = seen.may_stand && seen.is_whole && record.in_sync.contains(&self.me);
        let is_standing = self.proposal.as_ref().is_some_and(|it| it.primary == self.me);
        if is_standing || self.epoch.is_taking_over || is_abandoned && is_fit {
            // Only now is it certain that nothing has been confirmed since `heard_ms`.
            if self.role == Role::Detached && is_abandoned {
                let others = if is_fit { record.in_sync.clone() } else { Vec::new() };
                self.propose(record.with_in_sync(others).led_by(&self.me));
            }
            return (Role::Detached, calm_until_ms);
        }
        if is_abandoned && !self.has_been_member {
            self.report_return(record, seen.fresh_ms);
        }
        (following, calm_until_ms)
    }

    /// Tells the group that the member which had this address is gone. Once they all are, the one
    /// with the freshest data goes on.
    fn report_return(&mut self, record: &Record, fresh_ms: i64) {
        let is_replaced = |old: &Member| old.address == self.me.address && *old != self.me;
        if !record.members().any(is_replaced) || record.returned.iter().any(|it| it.0 == self.me) {
            return;
        }
        let mut next = record.clone();
        next.returned.retain(|(member, _)| member.address != self.me.address);
        next.returned.push((self.me.clone(), fresh_ms));
        let successor = |old: &Member| next.returned.iter().find(|it| it.0.address == old.address);
        // Of equals, the first is the last primary's.
        let freshest =
            record.members().map(successor).collect::<Option<Vec<_>>>().and_then(|all| {
                all.into_iter().rev().max_by_key(|(_, fresh_ms)| *fresh_ms).map(|it| it.0.clone())
            });
        self.propose(freshest.map_or(next, |it| Record::founded_by(it, record.epoch + 1)));
    }
}
