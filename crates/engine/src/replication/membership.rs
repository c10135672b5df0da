//! A server's place in a group, as the thread that decides it sees the server.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use levee_config::Address;

use super::Replication;
use crate::handle::Handle;
use crate::host::Host;

/// A primary serves for this long after making a request that every awaited replica has confirmed.
/// No replica may stand for election until it has heard nothing for longer.
pub const LEASE_MS: i64 = 1500;

const LOADING_DELAY: Duration = Duration::from_millis(10);

/// One run of a process.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Member {
    pub id: String,
    pub address: Address,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Role {
    /// It takes no writes, and confirms none.
    Detached,
    /// Unless the primary `is_trusted` to have all that was acknowledged, a replica guards its data.
    Replica { primary: Member, is_trusted: bool },
    /// It answers once the members with these ids have confirmed. While it `is_handing_over`, writes
    /// wait and the stream stands still.
    Primary { awaited: Vec<String>, is_handing_over: bool },
}

/// What an operator has asked for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Order {
    /// To the member with this id.
    HandOver(String),
    /// Whatever the group's other members have.
    TakeOver,
}

/// Times are by the steady clock, unless they say otherwise.
#[derive(Debug, Clone, Default)]
pub struct Observation {
    pub now_ms: i64,
    /// A primary has been asking for confirmations, and reading them, ever since this time.
    pub attentive_since_ms: i64,
    pub may_stand: bool,
    /// Whether its data is all that some primary had at some point.
    pub is_whole: bool,
    /// Whether it has a connection on which it is following a primary.
    pub is_linked: bool,
    /// When it last applied some of a primary's stream.
    pub applied_ms: Option<i64>,
    /// When its data was last known to be a primary's, in Unix milliseconds. It is 0 for no data.
    pub fresh_ms: i64,
    pub peers: Vec<Peer>,
    pub order: Option<Order>,
}

/// A member that is connected to this one as a replica.
#[derive(Debug, Clone)]
pub struct Peer {
    pub id: String,
    /// It has every write that was acknowledged before this time.
    pub confirmed_ms: Option<i64>,
    pub has_everything: bool,
    pub address: Address,
}

/// What clients are told of the group.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct View {
    pub epoch: u64,
    pub primary: Option<Member>,
    pub in_sync: Vec<Member>,
    pub etcd_error: Option<String>,
}

pub struct Membership {
    pub id: String,
    pub(crate) handle: Handle,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) replication: Arc<Replication>,
}

impl Membership {
    /// It waits for no event loop.
    pub fn observe(&self) -> Observation {
        let (order, stream) = (self.replication.order.lock().take(), self.replication.lock());
        let peers = stream.replicas.iter().filter_map(|replica| {
            Some(Peer {
                id: replica.member.clone()?,
                confirmed_ms: replica.confirmed_ms,
                has_everything: replica.applied == Some(stream.offset),
                address: replica.address.clone(),
            })
        });
        let now_ms = self.host.steady_ms();
        Observation {
            now_ms,
            attentive_since_ms: stream
                .awaited
                .as_ref()
                .map_or(now_ms, |it| it.attentive_since_ms(now_ms)),
            may_stand: stream.may_stand,
            is_whole: stream.backlog.is_some(),
            is_linked: stream.link.upgrade().is_some_and(|link| link.is_up() && !link.is_over()),
            applied_ms: stream.applied_ms,
            fresh_ms: stream.fresh_ms,
            peers: peers.collect(),
            order,
        }
    }

    /// Returns once the server has that role, which is not while it is loading. It says whether the
    /// server is still running.
    pub fn assume(&self, role: &Role) -> bool {
        loop {
            let (role, (sender, result)) = (role.clone(), mpsc::sync_channel(1));
            self.handle.assign(true, move |worker| {
                _ = sender.send((!worker.is_loading()).then(|| worker.assume(role)));
            });
            match result.recv() {
                Ok(None) => std::thread::sleep(LOADING_DELAY),
                result => return result.is_ok(),
            }
        }
    }

    pub fn show(&self, view: View) {
        let old = std::mem::replace(&mut *self.replication.view.lock(), view.clone());
        if let Some((old, new)) = old.primary.zip(view.primary).filter(|(old, new)| old != new) {
            self.handle
                .assign(false, move |worker| worker.announce_switch(old.address, new.address));
        }
    }
}
