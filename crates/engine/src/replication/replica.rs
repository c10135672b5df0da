//! What a server knows of one of its replicas.

use std::sync::Arc;

use levee_config::Address;

use crate::clients::Profile;

/// What a client has said of itself by `REPLCONF`.
#[derive(Default)]
pub(crate) struct Introduction {
    pub(crate) host: Option<String>,
    pub(crate) port: u16,
    pub(crate) is_levee: bool,
    pub(crate) wants_only_snapshot: bool,
    /// Its id in this server's group.
    pub(crate) member: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wish {
    /// `PSYNC`: it knows of offsets, and acknowledges them.
    Stream,
    /// `SYNC`: it does neither.
    BareStream,
    Snapshot,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// For its turn to have a snapshot taken.
    Waiting,
    Saving,
    Sending,
    /// It is being sent what was put aside in the meantime.
    CatchingUp,
    /// Its transfer is over, or it needed none.
    Live,
}

pub(crate) struct Replica {
    pub(crate) client: Arc<Profile>,
    /// Where it says that it listens.
    pub(crate) address: Address,
    pub(crate) wish: Wish,
    /// Whether it has asked by `PSYNC`, even if only for a snapshot.
    pub(crate) expects_offsets: bool,
    pub(crate) is_levee: bool,
    pub(crate) member: Option<String>,
    /// When the latest request was made that a member has confirmed, by the steady clock.
    pub(crate) confirmed_ms: Option<i64>,
    pub(crate) stage: Stage,
    /// What it is sent before anything more of the backlog.
    pub(crate) outbox: Vec<u8>,
    /// How far the backlog has been taken for it, once that has begun.
    pub(crate) cursor: Option<u64>,
    /// How far it has said that it has applied the stream, and has it on disk.
    pub(crate) applied: Option<u64>,
    pub(crate) synced: Option<u64>,
    /// When it last gave a sign of life.
    pub(crate) heard_ms: i64,
    /// Whether its connection must be woken to send it more.
    pub(crate) is_asleep: bool,
}

impl Replica {
    pub(crate) fn new(
        client: Arc<Profile>,
        introduction: Introduction,
        wish: Wish,
        now_ms: i64,
    ) -> Self {
        let Introduction { host, port, is_levee, wants_only_snapshot, member } = introduction;
        let seen = client.peer.address.rsplit_once(':').map_or("", |(host, _)| host);
        let host = host.unwrap_or_else(|| seen.trim_matches(['[', ']']).into());
        Self {
            address: Address { host, port },
            wish: if wants_only_snapshot { Wish::Snapshot } else { wish },
            expects_offsets: wish == Wish::Stream,
            client,
            is_levee,
            member,
            confirmed_ms: None,
            stage: Stage::Waiting,
            outbox: Vec::new(),
            cursor: None,
            applied: None,
            synced: None,
            heard_ms: now_ms,
            is_asleep: false,
        }
    }

    /// Whether it has been given a whole snapshot, or needed none.
    pub(crate) fn is_online(&self) -> bool {
        self.stage >= Stage::CatchingUp
    }

    pub(crate) fn lag_seconds(&self, now_ms: i64) -> i64 {
        (now_ms - self.heard_ms).max(0) / 1000
    }

    /// As Redis's `INFO` names it.
    pub(crate) fn state_name(&self) -> &'static str {
        match self.stage {
            Stage::Waiting | Stage::Saving => "wait_bgsave",
            Stage::Sending => "send_bulk",
            Stage::CatchingUp | Stage::Live => "online",
        }
    }
}
