//! What `WAIT` and `WAITAOF` wait for: every write that any client had made by then.

use std::sync::OnceLock;

use levee_protocol::Reply;

use crate::clients::ClientAddress;

pub(crate) struct AckWait {
    pub(crate) client: ClientAddress,
    pub(crate) replicas: i64,
    pub(crate) durability: Durability,
    /// The number of the feed's next record, when it began.
    pub(crate) feed_end: u64,
    /// Where that is in the stream, once every record before it has been merged.
    pub(crate) offset: OnceLock<u64>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Durability {
    Applied,
    /// In a log that has been synced. This server's own ended at `log_end`.
    Synced {
        log_end: u64,
        needs_own: bool,
    },
}

pub(crate) struct AckCounts {
    /// Whether this server has it on disk, if that was asked.
    pub(crate) own: Option<bool>,
    pub(crate) replicas: usize,
    pub(crate) are_enough: bool,
}

impl AckCounts {
    pub(crate) fn write(self, out: &mut Reply) {
        if let Some(own) = self.own {
            out.array(2);
            out.flag(own);
        }
        out.integer(self.replicas);
    }
}
