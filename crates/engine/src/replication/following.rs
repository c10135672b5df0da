//! A link to a primary, as the thread that keeps it sees it.

use std::io;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use levee_config::{Address, Config};
use levee_rdb::Limits;

use super::{Inflow, LinkStage, Preview, Upstream};
use crate::clients::Peer;
use crate::handle::Handle;
use crate::host::Host;
use crate::worker::{Load, Worker};

const RETRY_DELAY: Duration = Duration::from_millis(1);

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    /// The server has another primary now, or none, or is stopping.
    #[error("it is no longer wanted")]
    Over,
    #[error("{0}")]
    Broken(String),
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error(
        "it has restarted without its data, so this replica is keeping its own. To make this one the \
         primary, run REPLICAOF NO ONE. To drop its data and follow, run REPLICAOF with the same \
         address again"
    )]
    LostData,
}

type Result<T> = std::result::Result<T, LinkError>;

/// What one connection is to do.
pub struct Plan {
    pub config: Arc<Config>,
    pub value_limits: Limits,
    /// The id and the offset to go on from.
    pub history: Option<(String, u64)>,
    /// Whether the other server is a replica that is to take this one's place.
    pub is_failover: bool,
    /// In a group, this member's id and its primary's.
    pub members: Option<String>,
}

/// Its methods wait for an event loop, so none may be called on one.
pub struct Following {
    pub(crate) handle: Handle,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) upstream: Arc<Upstream>,
}

impl Following {
    pub fn primary(&self) -> &Address {
        &self.upstream.primary
    }

    pub fn plan(&self) -> Result<Plan> {
        self.on_loop(false, |worker, upstream| worker.plan_link(upstream))
    }

    /// Shows a new connection among the clients.
    pub fn connected(&self, peer: Peer) -> Result<()> {
        self.on_loop(false, |worker, upstream| worker.register_link(upstream, peer))
    }

    /// Fails if the connection is to be given up. It waits for nothing.
    pub fn check(&self) -> Result<()> {
        match &self.upstream.status.lock().client {
            _ if self.upstream.is_over() => Err(LinkError::Over),
            Some(client) if client.is_killed() => Err(LinkError::Broken("CLIENT KILL".into())),
            _ => Ok(()),
        }
    }

    pub fn note_heard(&self) {
        self.upstream.status.lock().heard_ms = self.host.now_ms();
    }

    pub fn note_receiving(&self) {
        self.upstream.enter(LinkStage::Receiving, self.host.now_ms());
    }

    /// Records why the link is down, and says whether that is news.
    pub fn note_failure(&self, error: &LinkError) -> bool {
        let stage = match error {
            LinkError::LostData => LinkStage::Holding,
            _ => LinkStage::Connecting,
        };
        self.upstream.enter(stage, self.host.now_ms());
        let (mut status, text) = (self.upstream.status.lock(), Some(error.to_string()));
        if let Some(client) = status.client.take() {
            self.handle.assign(false, move |worker| worker.engine.clients.unregister(&client));
        }
        std::mem::replace(&mut status.error, text.clone()) != text
    }

    /// Whether this replica would now give up its data, whatever it were offered.
    pub fn may_lose_data(&self) -> Result<bool> {
        self.on_loop(false, |worker, upstream| worker.may_lose_data(upstream))
    }

    /// For when the other server has refused to take over.
    pub fn abort_failover(&self) -> Result<()> {
        self.on_loop(true, |worker, _| worker.abort_failover())
    }

    /// Goes on from where this replica is, under the primary's id.
    pub fn resume(&self, id: Option<String>) -> Result<Inflow> {
        self.on_loop(true, |worker, upstream| worker.resume_stream(upstream, id))
    }

    /// Replaces all the data by a snapshot of `len_bytes` that is known to be whole. `step` loads a
    /// little of it, and returns how far it has got unless it has finished. `between` is called on
    /// this thread after each.
    pub fn load<S>(
        &self,
        preview: Preview,
        len_bytes: u64,
        mut step: S,
        mut between: impl FnMut(),
    ) -> Result<Inflow>
    where
        S: FnMut(&mut Worker, &mut Load) -> std::result::Result<Option<u64>, String>,
        S: Send + 'static,
    {
        let offered = preview.clone();
        let begin = move |worker: &mut Worker, upstream: &Upstream| {
            worker.begin_replacing(upstream, &offered, len_bytes)
        };
        let mut load = self.on_loop(true, begin)??;
        loop {
            let has_more;
            (step, load, has_more) = self.on_loop(true, move |worker, _| {
                let has_more = step(worker, &mut load).and_then(|loaded_bytes| {
                    let noted =
                        worker.note_progress(&mut load, loaded_bytes.unwrap_or(len_bytes), true);
                    noted.map(|()| loaded_bytes.is_some()).map_err(|error| error.to_string())
                });
                (step, load, has_more)
            })?;
            between();
            if has_more != Ok(true) {
                let loaded = has_more.map(|_| preview);
                return self.on_loop(true, |worker, it| worker.end_replacing(it, loaded))?;
            }
        }
    }

    /// Runs the whole commands that have arrived.
    pub fn apply(&self, mut inflow: Inflow) -> Result<Inflow> {
        let malformed = |error| LinkError::Broken(format!("its stream is malformed: {error}"));
        inflow.parse().map_err(malformed)?;
        loop {
            let outcome;
            let is_exclusive = inflow.batch.is_exclusive && !inflow.batch.is_empty();
            (outcome, inflow) = self.on_loop(is_exclusive, move |worker, _| {
                (worker.apply_stream(&mut inflow), inflow)
            })?;
            if outcome? {
                inflow.clear_whole();
                return Ok(inflow);
            }
            self.check()?;
            std::thread::sleep(RETRY_DELAY);
        }
    }

    fn on_loop<T: Send + 'static>(
        &self,
        is_exclusive: bool,
        work: impl FnOnce(&mut Worker, &Upstream) -> T + Send + 'static,
    ) -> Result<T> {
        let (upstream, (sender, result)) = (self.upstream.clone(), mpsc::sync_channel(1));
        self.handle.assign(is_exclusive, move |worker| {
            if !upstream.is_over() {
                _ = sender.send(work(worker, &upstream));
            }
        });
        result.recv().map_err(|_| LinkError::Over)
    }
}
