//! Machines, with models of their servers and of etcd, under seeded schedules of faults.
//!
//! `LEVEE_TEST_SCHEDULES` says how many to run.

use std::collections::BTreeMap;

use fastrand::Rng;
use levee_config::Address;

use super::*;

const NODES: usize = 3;
/// etcd's place among them, as an end of a link.
const ETCD: usize = NODES;

const STEP_MS: i64 = 50;
const FAULTS_END_MS: i64 = 19_000;
const END_MS: i64 = FAULTS_END_MS + 9000;
const TIMEOUT_MS: i64 = 400;

/// A mistake in how a server carries out its role.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Bug {
    ConfirmsWhileStanding,
    StopsAwaitingOnProposing,
    OutlivesItsLease,
}

/// A history of writes, as the runs of them that each time as a primary has added.
type Data = Vec<(u64, usize)>;

fn len(data: &Data) -> usize {
    data.last().map_or(0, |run| run.1)
}

/// Whether the first `count` writes of `whole` are in `data`.
fn holds(data: &Data, whole: &Data, count: usize) -> bool {
    let term_at = |data: &Data| data.iter().find(|run| run.1 >= count).map(|run| run.0);
    count == 0 || term_at(data) == term_at(whole)
}

struct Node {
    machine: Machine,
    role: Role,
    /// It tells one time as a primary from any other.
    term: u64,
    data: Data,
    is_whole: bool,
    applied_ms: Option<i64>,
    /// By id: how many writes each replica has confirmed, and when they were sent.
    confirmed: BTreeMap<String, (usize, i64)>,
    order: Option<Order>,
    /// The number of the request to etcd that it is waiting for, and until when.
    waiting: Option<(u64, i64)>,
    asleep_until_ms: i64,
}

enum Message {
    Stream { from: usize, id: String, term: u64, data: Data, sent_ms: i64 },
    Ack { id: String, term: u64, count: usize, sent_ms: i64 },
    Request { from: usize, number: u64, request: Request },
    Answer { number: u64, answer: Answer },
}

struct World {
    rng: Rng,
    bug: Option<Bug>,
    now_ms: i64,
    last_number: u64,
    nodes: Vec<Node>,
    etcd: Answer,
    /// For each link, until when it loses everything.
    cut_until_ms: [[i64; NODES + 1]; NODES + 1],
    /// With when each arrives, and where.
    messages: Vec<(i64, usize, Message)>,
    /// The history that has been acknowledged, and how much of it.
    acknowledged: (Data, usize),
    acknowledged_ms: i64,
}

fn address(place: usize) -> Address {
    Address { host: String::new(), port: place as u16 }
}

impl World {
    fn new(seed: u64, bug: Option<Bug>) -> Self {
        let mut world = Self {
            rng: Rng::with_seed(seed),
            bug,
            now_ms: 0,
            last_number: 0,
            nodes: Vec::new(),
            etcd: Answer { revision: 0, record: None },
            cut_until_ms: Default::default(),
            messages: Vec::new(),
            acknowledged: Default::default(),
            acknowledged_ms: 0,
        };
        world.nodes = (0..NODES).map(|place| world.new_node(place)).collect();
        world
    }

    fn number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn new_node(&mut self, place: usize) -> Node {
        let me = Member { id: self.number().to_string(), address: address(place) };
        Node {
            machine: Machine::new(me),
            role: Role::Detached,
            term: 0,
            data: Data::new(),
            is_whole: false,
            applied_ms: None,
            confirmed: BTreeMap::new(),
            order: None,
            waiting: None,
            asleep_until_ms: 0,
        }
    }

    fn run(mut self) -> Result<(), String> {
        while self.now_ms < END_MS {
            self.now_ms += STEP_MS;
            if self.now_ms < FAULTS_END_MS && self.rng.u8(..25) == 0 {
                self.cause_fault();
            }
            self.deliver()?;
            for place in 0..NODES {
                if self.nodes[place].asleep_until_ms <= self.now_ms {
                    self.serve(place)?;
                    self.decide(place);
                }
            }
        }
        let in_sync = self.etcd.record.as_ref().map_or(0, |record| record.in_sync.len());
        match in_sync == NODES - 1 && self.acknowledged_ms > END_MS - 500 {
            true => Ok(()),
            false => Err(format!("the group has not recovered: {:?}", self.etcd)),
        }
    }

    fn cause_fault(&mut self) {
        let (place, other) = (self.rng.usize(..NODES), self.rng.usize(..=NODES));
        let until_ms = (self.now_ms + self.rng.i64(0..5000)).min(FAULTS_END_MS);
        let mut cut = |from: usize, to: usize| self.cut_until_ms[from][to] = until_ms;
        match self.rng.u8(..8) {
            0 => cut(place, other),
            1 => cut(other, place),
            2 => (0..=NODES).for_each(|it| _ = (cut(other, it), cut(it, other))),
            3 => (0..NODES).for_each(|it| _ = (cut(place, it), cut(it, place))),
            4 => self.nodes[place].asleep_until_ms = until_ms,
            5 => self.nodes[place] = Node { asleep_until_ms: until_ms, ..self.new_node(place) },
            _ => {
                let heir = self.nodes[other % NODES].machine.me.id.clone();
                self.nodes[place].order = Some(Order::HandOver(heir));
            }
        }
    }

    fn send(&mut self, from: usize, to: usize, message: Message) {
        // A request may commit long after its sender has given it up.
        let is_late = to == ETCD && self.now_ms < FAULTS_END_MS && self.rng.u8(..8) == 0;
        let delay_ms = self.rng.i64(0..if is_late { 3000 } else { STEP_MS });
        if self.cut_until_ms[from][to] <= self.now_ms {
            self.messages.push((self.now_ms + delay_ms, to, message));
        }
    }

    fn deliver(&mut self) -> Result<(), String> {
        let (now_ms, nodes) = (self.now_ms, &self.nodes);
        let is_due = |(at_ms, to, _): &mut (i64, usize, _)| {
            *at_ms <= now_ms && nodes.get(*to).is_none_or(|node| node.asleep_until_ms <= now_ms)
        };
        for (_, to, message) in Vec::from_iter(self.messages.extract_if(.., is_due)) {
            match message {
                Message::Request { from, number, request } => {
                    self.commit(request)?;
                    self.send(ETCD, from, Message::Answer { number, answer: self.etcd.clone() });
                }
                Message::Answer { number, answer } => {
                    if self.nodes[to].waiting.take_if(|it| it.0 == number).is_some() {
                        self.nodes[to].machine.hear(answer);
                    }
                }
                Message::Stream { from, id, term, data, sent_ms } => {
                    self.apply(to, (from, &id, term), data, sent_ms);
                }
                Message::Ack { id, term, count, sent_ms } if self.nodes[to].term == term => {
                    let known = self.nodes[to].confirmed.entry(id).or_default();
                    *known = (count, sent_ms).max(*known);
                }
                Message::Ack { .. } => {}
            }
        }
        Ok(())
    }

    fn commit(&mut self, request: Request) -> Result<(), String> {
        let Request::Swap { revision, record } = request else { return Ok(()) };
        if revision != self.etcd.revision {
            return Ok(());
        }
        if let Some(old) = self.etcd.record.as_ref().filter(|old| old.lineage != record.lineage) {
            if self.nodes.iter().any(|node| old.members().any(|it| *it == node.machine.me)) {
                return Err(
                    "the group has begun again, though a member in sync has survived".into()
                );
            }
            self.acknowledged = Default::default();
        }
        self.etcd = Answer { revision: self.number(), record: Some(record) };
        Ok(())
    }

    fn apply(&mut self, to: usize, (from, id, term): (usize, &str, u64), data: Data, sent_ms: i64) {
        let node = &self.nodes[to];
        let is_following = matches!(&node.role, Role::Replica { primary, .. } if primary.id == id);
        let is_careless =
            self.bug == Some(Bug::ConfirmsWhileStanding) && node.role == Role::Detached;
        // A connection does not outlast its primary's term.
        let is_old = self.nodes[from].term > term;
        let node = &mut self.nodes[to];
        let count = len(&data);
        if is_following && !is_old {
            if !holds(&node.data, &data, count) || node.data.last().map(|it| it.0) != Some(term) {
                node.data = data;
            }
            (node.is_whole, node.applied_ms) = (true, Some(self.now_ms));
        } else if !is_careless {
            return;
        }
        let id = node.machine.me.id.clone();
        self.send(to, from, Message::Ack { id, term, count, sent_ms });
    }

    /// A primary takes a write, answers what it may, and sends its stream.
    fn serve(&mut self, place: usize) -> Result<(), String> {
        let node = &mut self.nodes[place];
        let Role::Primary { awaited, is_handing_over } = &node.role else { return Ok(()) };
        let mut awaited = Vec::from_iter(awaited);
        if let (Some(Bug::StopsAwaitingOnProposing), Some(it)) = (self.bug, &node.machine.proposal)
        {
            awaited.retain(|id| it.in_sync.iter().any(|member| member.id == **id));
        }
        let progress = |id: &&String| node.confirmed.get(*id).copied().unwrap_or((0, i64::MIN));
        let heard_ms = awaited.iter().map(|id| progress(id).1).min().unwrap_or(self.now_ms);
        if heard_ms + LEASE_MS > self.now_ms || self.bug == Some(Bug::OutlivesItsLease) {
            if !holds(&node.data, &self.acknowledged.0, self.acknowledged.1) {
                return Err(format!("at {} ms a primary lacks an acknowledged write", self.now_ms));
            }
            node.data.last_mut().expect("a primary has a run").1 += usize::from(!is_handing_over);
        }
        let safe = awaited.iter().map(|id| progress(id).0).min().unwrap_or(len(&node.data));
        if safe > self.acknowledged.1 {
            if !holds(&node.data, &self.acknowledged.0, self.acknowledged.1) {
                return Err(format!("at {} ms two histories are acknowledged", self.now_ms));
            }
            (self.acknowledged, self.acknowledged_ms) = ((node.data.clone(), safe), self.now_ms);
        }
        let (id, term, data) = (node.machine.me.id.clone(), node.term, node.data.clone());
        for to in (0..NODES).filter(|&to| to != place) {
            let (id, data, sent_ms) = (id.clone(), data.clone(), self.now_ms);
            self.send(place, to, Message::Stream { from: place, id, term, data, sent_ms });
        }
        Ok(())
    }

    /// As the real thread does, it takes no step while it waits for etcd.
    fn decide(&mut self, place: usize) {
        let (now_ms, number, node) = (self.now_ms, self.number(), &self.nodes[place]);
        if node.waiting.is_some_and(|(_, until_ms)| now_ms < until_ms) {
            return;
        }
        let peers = self.nodes.iter().filter_map(|other| {
            let Member { id, address } = other.machine.me.clone();
            let &(count, at_ms) = node.confirmed.get(&id)?;
            Some(Peer {
                id,
                address,
                confirmed_ms: Some(at_ms),
                has_everything: count == len(&node.data),
            })
        });
        let seen = Observation {
            now_ms,
            attentive_since_ms: node.asleep_until_ms,
            may_stand: true,
            is_whole: node.is_whole,
            is_linked: node.applied_ms >= Some(now_ms - 2 * STEP_MS),
            applied_ms: node.applied_ms,
            fresh_ms: node.applied_ms.unwrap_or(0),
            peers: peers.collect(),
            order: node.order.clone(),
        };
        let node = &mut self.nodes[place];
        let (role, request) = node.machine.step(&seen);
        let [was_primary, is_primary] =
            [&node.role, &role].map(|it| matches!(it, Role::Primary { .. }));
        if is_primary != was_primary {
            (node.term, node.is_whole) = (number, true);
            node.confirmed.clear();
            node.data.extend(is_primary.then_some((number, len(&node.data))));
        }
        (node.role, node.order) = (role, None);
        node.waiting = request.is_some().then_some((number, now_ms + TIMEOUT_MS));
        if let Some(request) = request {
            self.send(place, ETCD, Message::Request { from: place, number, request });
        }
    }
}

fn first_failure(bug: Option<Bug>) -> Option<String> {
    let count = std::env::var("LEVEE_TEST_SCHEDULES").map_or(3000, |it| it.parse().unwrap());
    (0..count)
        .find_map(|seed| World::new(seed, bug).run().err().map(|it| format!("seed {seed}: {it}")))
}

#[test]
fn no_schedule_loses_a_write_or_serves_a_stale_one_and_the_group_recovers() {
    assert_eq!(first_failure(None), None);
}

#[test]
fn each_planted_bug_is_caught() {
    for bug in [Bug::ConfirmsWhileStanding, Bug::StopsAwaitingOnProposing, Bug::OutlivesItsLease] {
        let failure = first_failure(Some(bug));
        assert!(
            failure.as_ref().is_some_and(|it| it.contains("acknowledged")),
            "{bug:?}: {failure:?}"
        );
    }
}
