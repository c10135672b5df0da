//! What a replica knows of its link to its primary.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use levee_config::Primary;
use parking_lot::Mutex;

use crate::clients::Profile;

/// It lasts, through any number of connections, until the server is given another primary or none.
pub(crate) struct Upstream {
    pub(crate) primary: Primary,
    pub(crate) status: Mutex<LinkStatus>,
    /// Whether the stage is `Following`. Every batch may read it.
    is_up: AtomicBool,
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
    /// Whether a command of the stream has failed, so that only a snapshot will do.
    pub(crate) has_diverged: bool,
    /// The connection, as `CLIENT LIST` shows it.
    pub(crate) client: Option<Arc<Profile>>,
}

impl Upstream {
    pub(crate) fn new(primary: Primary, is_ordered: bool) -> Arc<Self> {
        let status = Mutex::new(LinkStatus { is_ordered, ..LinkStatus::default() });
        let (is_up, is_over) = Default::default();
        Arc::new(Self { primary, status, is_up, is_over })
    }

    pub(crate) fn is_up(&self) -> bool {
        self.is_up.load(Ordering::Relaxed)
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
            (status.error, status.is_ordered, status.has_diverged) = (None, false, false);
        }
        (status.stage, status.heard_ms) = (stage, now_ms);
        self.is_up.store(stage == LinkStage::Following, Ordering::Relaxed);
    }
}
