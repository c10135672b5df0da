//! What a replica knows of its link to its primary.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use levee_config::Address;
use parking_lot::Mutex;

use crate::clients::Profile;

const DOWN: i64 = i64::MAX;

/// It lasts, through any number of connections, until the server is given another primary or none.
pub(crate) struct Upstream {
    pub(crate) primary: Address,
    /// In a group, the id that the server there must have.
    pub(crate) member: Option<String>,
    pub(crate) status: Mutex<LinkStatus>,
    /// Since when the stage has been `Following`, if it is. Every batch may read it.
    up_since_ms: AtomicI64,
    is_over: AtomicBool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum LinkStage {
    #[default]
    Connecting,
    Receiving,
    Loading,
    Following,
    /// The primary has lost its data, and the replica is keeping its own.
    Holding,
}

#[derive(Default)]
pub(crate) struct LinkStatus {
    pub(crate) stage: LinkStage,
    pub(crate) heard_ms: i64,
    /// `None` if it has never been up.
    pub(crate) down_since_ms: Option<i64>,
    /// Why it is down.
    pub(crate) error: Option<String>,
    /// Whether an operator has asked for this primary's data since it last took any.
    pub(crate) is_ordered: bool,
    /// The connection, as `CLIENT LIST` shows it.
    pub(crate) client: Option<Arc<Profile>>,
}

impl Upstream {
    pub(crate) fn new(primary: Address, member: Option<String>, is_ordered: bool) -> Arc<Self> {
        let status = Mutex::new(LinkStatus { is_ordered, ..LinkStatus::default() });
        Arc::new(Self { primary, member, status, up_since_ms: DOWN.into(), is_over: false.into() })
    }

    /// For a member of a group that follows nobody.
    pub(crate) fn nowhere() -> Arc<Self> {
        let upstream = Self::new(Address { host: "?".into(), port: 0 }, None, false);
        upstream.end();
        upstream
    }

    pub(crate) fn is_up(&self) -> bool {
        self.up_since_ms.load(Ordering::Relaxed) != DOWN
    }

    /// And ever since.
    pub(crate) fn was_up_at(&self, then_ms: i64) -> bool {
        self.up_since_ms.load(Ordering::Relaxed) <= then_ms
    }

    pub(crate) fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }

    /// Every gate must be held, so that nothing of the primary's is applied afterwards.
    pub(crate) fn end(&self) {
        self.is_over.store(true, Ordering::Relaxed);
    }

    pub(crate) fn enter(&self, stage: LinkStage, now_ms: i64) {
        let mut status = self.status.lock();
        if status.stage == LinkStage::Following {
            status.down_since_ms = Some(now_ms);
        }
        if stage == LinkStage::Following {
            (status.error, status.is_ordered) = (None, false);
        }
        (status.stage, status.heard_ms) = (stage, now_ms);
        let up_since_ms = if stage == LinkStage::Following { now_ms } else { DOWN };
        self.up_since_ms.store(up_since_ms, Ordering::Relaxed);
    }
}
