//! Deleting the keys of the rows that a database changes.
//!
//! A feed is never resumed. Each starts from the present, with its namespaces empty.
//!
//! Invariant: a key is deleted only once queries can see the change. So a load that begins after
//! that gets the new row, and one that began before it is not stored.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::join_all;
use levee_config::Follow;
use levee_engine::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout_at};

use crate::address::Protocol;
use crate::fault::{Fault, Result};
use crate::feed::{Changes, Feed, Monitor};
use crate::origin::{Origin, within};
use crate::supplier::Supplier;
use crate::{at_desk, guard, mysql, postgres};

/// How many transactions may wait to be read, and how many to become visible.
const MAX_UNREAD: usize = 64;
const MAX_INVISIBLE: usize = 4096;

/// About a third of a millisecond of an event loop's time.
const IDS_PER_ERRAND: usize = 256;

const VISIBILITY_INTERVAL: Duration = Duration::from_millis(2);
const INSPECTION_INTERVAL: Duration = Duration::from_millis(250);

/// How often a new connection is made, to see that the address still leads to the same server.
const PROBE_INTERVAL: Duration = Duration::from_secs(5);

/// While there is no feed, whatever clients store is dropped this often.
const SWEEP_INTERVAL: Duration = Duration::from_millis(100);

const MIN_RETRY_DELAY: Duration = Duration::from_millis(20);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(1);

pub(crate) async fn follow(origin: Arc<Origin>, suppliers: Vec<Arc<Supplier>>, engine: Handle) {
    let tables = suppliers.iter().flat_map(|it| it.supply.follows.iter().map(move |to| (it, to)));
    let (owners, follows) = tables.map(|(owner, follow)| (&**owner, follow.clone())).unzip();
    let follower =
        Follower { origin: &origin, suppliers: &suppliers, engine: &engine, follows, owners };
    let guards = suppliers.iter().filter_map(|supplier| {
        Some(guard::build(supplier, supplier.supply.keys_query.as_deref()?, &engine))
    });
    tokio::join!(follower.run(), follower.sweep(), join_all(guards));
}

struct Follower<'a> {
    origin: &'a Origin,
    suppliers: &'a [Arc<Supplier>],
    engine: &'a Handle,
    follows: Vec<Follow>,
    /// The namespace of each of those.
    owners: Vec<&'a Supplier>,
}

impl Follower<'_> {
    async fn run(&self) {
        let (mut last_fault, mut delay) = (None, MIN_RETRY_DELAY);
        loop {
            let (started, mut has_followed) = (Instant::now(), false);
            let Err(fault) = match self.origin.address.protocol {
                Protocol::Postgres => {
                    self.session::<postgres::Replication>(&mut has_followed).await
                }
                _ => self.session::<mysql::Binlog>(&mut has_followed).await,
            };
            self.origin.stop_following();
            if has_followed {
                self.suppliers.iter().for_each(|supplier| supplier.guard.lower());
                self.purge(self.suppliers.iter().map(|it| &**it)).await;
            }
            if has_followed || last_fault.as_ref() != Some(&fault) {
                self.origin.warn(format_args!(
                    "its changes cannot be followed, so what follows them is not cached: {fault}"
                ));
            }
            last_fault = Some(fault);
            let has_lasted = started.elapsed() > MAX_RETRY_DELAY;
            delay = if has_lasted { MIN_RETRY_DELAY } else { MAX_RETRY_DELAY.min(2 * delay) };
            sleep(delay).await;
        }
    }

    async fn session<F: Feed>(&self, has_followed: &mut bool) -> Result<Infallible> {
        let (origin, limit) = (self.origin, self.origin.options.feed_timeout);
        let (mut feed, mut monitor) = F::open(origin, &self.follows).await?;
        origin.follow(monitor.identity());
        let (sender, unread) = mpsc::channel(MAX_UNREAD);
        let read = async {
            loop {
                let silence = |_| Fault::unreachable("the feed is silent past feed-timeout");
                if let Some(commit) =
                    tokio::time::timeout(limit, feed.next()).await.map_err(silence)??
                {
                    _ = sender.send(commit).await;
                }
            }
        };
        let apply = async {
            self.start_afresh(self.suppliers.iter().map(|it| &**it).collect()).await;
            *has_followed = true;
            origin.is_followed.send_replace(true);
            tracing::info!("Origin '{}': following its changes", origin.options.name);
            self.apply(&mut monitor, unread).await
        };
        let probe = async {
            loop {
                sleep(PROBE_INTERVAL).await;
                // A server that refuses new connections may yet be feeding.
                _ = within(limit, origin.connect(limit)).await;
            }
        };
        let moved = async {
            origin.has_moved.notified().await;
            Err(Fault::unreachable("another server now answers at its address"))
        };
        tokio::select! { it = read => it, it = apply => it, it = probe => it, it = moved => it }
    }

    async fn apply<Mark>(
        &self,
        monitor: &mut impl Monitor<Mark>,
        mut unread: mpsc::Receiver<(Mark, Changes)>,
    ) -> Result<Infallible> {
        let limit = self.origin.options.feed_timeout;
        let (mut invisible, mut next_inspection) = (Vec::new(), Instant::now());
        loop {
            let soon = Instant::now() + VISIBILITY_INTERVAL;
            let until = if invisible.is_empty() { next_inspection } else { soon };
            _ = timeout_at(until.into(), unread.recv_many(&mut invisible, MAX_UNREAD)).await;
            if !invisible.is_empty() {
                let is_visible = within(limit, monitor.visible()).await?;
                let visible = invisible.extract_if(.., |(mark, _)| is_visible(mark));
                self.invalidate(visible.map(|(_, changes)| changes).collect()).await;
            }
            if invisible.len() > MAX_INVISIBLE {
                return Err(Fault::unreachable("its commits are not becoming visible"));
            }
            if Instant::now() >= next_inspection {
                let started = Instant::now();
                within(limit, monitor.inspect()).await?;
                next_inspection = Instant::now() + INSPECTION_INTERVAL.max(10 * started.elapsed());
            }
        }
    }

    async fn invalidate(&self, all: Vec<Changes>) {
        let (mut ids, mut wholes) = (BTreeMap::<usize, Vec<Bytes>>::new(), BTreeSet::new());
        for changes in all {
            changes.ids.into_iter().for_each(|(table, id)| ids.entry(table).or_default().push(id));
            wholes.extend(changes.wholes);
        }
        for (table, ids) in ids.into_iter().filter(|(table, _)| !wholes.contains(table)) {
            let owner = self.owners[table];
            ids.iter().for_each(|id| owner.guard.add(id));
            for chunk in ids.chunks(IDS_PER_ERRAND) {
                let (name, chunk) = (owner.name.clone(), chunk.to_vec());
                at_desk(self.engine, move |desk| desk.invalidate(&name, &chunk)).await;
            }
            owner.counts.invalidations.fetch_add(ids.len() as u64, Relaxed);
        }
        if !wholes.is_empty() {
            self.start_afresh(wholes.into_iter().map(|table| self.owners[table]).collect()).await;
        }
    }

    async fn start_afresh(&self, suppliers: Vec<&Supplier>) {
        let guarded = suppliers.iter().filter(|supplier| supplier.supply.keys_query.is_some());
        guarded.for_each(|supplier| supplier.guard.renew());
        self.purge(suppliers).await;
    }

    async fn purge(&self, suppliers: impl IntoIterator<Item = &Supplier>) {
        let (done, is_done) = oneshot::channel();
        let names = suppliers.into_iter().map(|supplier| supplier.name.clone()).collect();
        self.engine.purge(names, move || _ = done.send(()));
        _ = is_done.await;
    }

    /// levee stores nothing that it loads while there is no feed, but clients go on storing.
    async fn sweep(&self) {
        let mut is_followed = self.origin.is_followed.subscribe();
        loop {
            sleep(SWEEP_INTERVAL).await;
            _ = is_followed.wait_for(|&is_followed| !is_followed).await;
            for supplier in self.suppliers {
                let name = supplier.name.clone();
                let is_holding = at_desk(self.engine, move |desk| desk.held_bytes(&name) > 0).await;
                if is_holding && !*is_followed.borrow() {
                    self.purge([&**supplier]).await;
                }
            }
        }
    }
}
