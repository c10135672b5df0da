//! The slow log: the latest commands that took longer than a threshold.

use std::collections::VecDeque;

use crate::args::Request;
use crate::clients::Profile;

/// How much of a command is kept.
const MAX_ARGS: usize = 32;
const MAX_ARG_BYTES: usize = 128;

#[derive(Default)]
pub(crate) struct SlowLog {
    /// Newest first.
    pub(crate) entries: VecDeque<SlowCommand>,
    next_id: u64,
}

pub(crate) struct SlowCommand {
    pub(crate) id: u64,
    pub(crate) unix_seconds: i64,
    pub(crate) duration_us: i64,
    pub(crate) args: Vec<Vec<u8>>,
    pub(crate) client_address: String,
    pub(crate) client_name: String,
}

impl SlowLog {
    pub(crate) fn record(
        &mut self,
        request: &Request,
        client: &Profile,
        now_ms: i64,
        duration_us: i64,
    ) {
        self.entries.push_front(SlowCommand {
            id: self.next_id,
            unix_seconds: now_ms / 1000,
            duration_us,
            args: abridged(request),
            client_address: client.peer.address.clone(),
            client_name: client.details.lock().name.clone(),
        });
        self.next_id += 1;
    }
}

fn abridged(request: &Request) -> Vec<Vec<u8>> {
    let total = request.args.len();
    let kept = if total > MAX_ARGS { MAX_ARGS - 1 } else { total };
    let abridge = |arg: &[u8]| match arg.split_at_checked(MAX_ARG_BYTES) {
        Some((start, rest)) if !rest.is_empty() => {
            [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
        }
        _ => arg.to_vec(),
    };
    let rest =
        (kept < total).then(|| format!("... ({} more arguments)", total - kept).into_bytes());
    request.redacted_args().take(kept).map(abridge).chain(rest).collect()
}
