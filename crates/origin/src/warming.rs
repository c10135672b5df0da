//! Loading keys before they are asked for.
//!
//! It takes only a share of the origin's slots, and each for only a moment, so readers come first.

use std::collections::{BTreeMap, VecDeque};
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::join_all;
use levee_engine::Handle;
use levee_engine::origin::Order;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{self, sleep};

use crate::address::Protocol;
use crate::at_desk;
use crate::connection::Found;
use crate::fault::{Kind, Result};
use crate::loading::{self, Turn};
use crate::supplier::Supplier;

/// The most that may wait to be warmed in one namespace, and that are taken from `keys-query`.
pub(crate) const MAX_QUEUED_IDS: usize = 10_000_000;

/// A database is asked about several ids at once: twice as many after a batch that took less than
/// this beyond the quickest, which is a round trip, and half as many after one that took more.
const BATCH_TIME: Duration = Duration::from_millis(20);
const MAX_BATCH_IDS: usize = 256;

/// MySQL and MariaDB take longer for each part of a union that has more.
const MAX_UNION_IDS: usize = 64;

/// Few enough to fit in a socket's buffer, since all of a batch is sent before anything is read.
const MAX_BATCH_BYTES: usize = 32 * 1024;

/// Warming waits this long for an origin that is failing, a second at a time.
const PATIENCE: Duration = Duration::from_secs(300);
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub(crate) enum Warming {
    Listed {
        db: usize,
        ids: Vec<Bytes>,
    },
    Everything {
        db: usize,
    },
    /// Only those that are missing, unless they are to be `reloaded`.
    Hottest {
        is_reloaded: bool,
    },
}

impl Warming {
    /// It is counted as under way from now on.
    pub(crate) fn asked_for(supplier: &Supplier, db: usize, ids: Vec<Bytes>) -> Self {
        supplier.counts.warmings.fetch_add(1, Relaxed);
        supplier.counts.unwarmed.fetch_add(ids.len(), Relaxed);
        match supplier.supply.keys_query {
            _ if !ids.is_empty() => Self::Listed { db, ids },
            Some(_) => Self::Everything { db },
            None => Self::Hottest { is_reloaded: true },
        }
    }
}

/// Runs a namespace's warmings. That of the hottest keys does not wait for any other.
pub(crate) async fn serve(
    supplier: Arc<Supplier>,
    mut asked: mpsc::Receiver<Warming>,
    engine: Handle,
) {
    if supplier.supply.query.is_none() {
        return;
    }
    let warmer = Warmer { supplier: &supplier, engine: &engine };
    let after_purges = async {
        loop {
            supplier.counts.warmings.fetch_add(1, Relaxed);
            warmer.run(Warming::Hottest { is_reloaded: false }).await;
            supplier.was_purged.notified().await;
        }
    };
    let on_schedule = async {
        let Some(period) = supplier.supply.warm_every else { return pending().await };
        let mut schedule = time::interval(period);
        schedule.set_missed_tick_behavior(time::MissedTickBehavior::Skip);
        loop {
            schedule.tick().await;
            warmer.run(Warming::asked_for(&supplier, supplier.db, Vec::new())).await;
        }
    };
    let on_request = async {
        while let Some(warming) = asked.recv().await {
            warmer.run(warming).await;
        }
    };
    tokio::select! { () = after_purges => {}, () = on_schedule => {}, () = on_request => {} }
}

struct Warmer<'a> {
    supplier: &'a Supplier,
    engine: &'a Handle,
}

/// What is left of one warming of one database.
struct Work {
    db: usize,
    is_reloaded: bool,
    ids: Mutex<VecDeque<Bytes>>,
    stored_bytes: Mutex<usize>,
}

impl Warmer<'_> {
    async fn run(&self, warming: Warming) {
        let Supplier { counts, hottest, .. } = self.supplier;
        self.supplier.until_trusted().await;
        let (lists, is_reloaded, are_counted) = match warming {
            Warming::Listed { db, ids } => (BTreeMap::from([(db, ids)]), true, true),
            Warming::Everything { db } => (BTreeMap::from([(db, self.list().await)]), true, false),
            Warming::Hottest { is_reloaded } => (hottest.lock().by_database(), is_reloaded, false),
        };
        for (db, ids) in lists {
            counts.unwarmed.fetch_add(if are_counted { 0 } else { ids.len() }, Relaxed);
            let work =
                Work { db, is_reloaded, ids: Mutex::new(ids.into()), stored_bytes: 0.into() };
            let lanes = self.supplier.origin.warming_lanes;
            join_all((0..lanes).map(|_| self.work_through(&work))).await;
        }
        counts.warmings.fetch_sub(1, Relaxed);
    }

    async fn list(&self) -> Vec<Bytes> {
        let Supplier { origin, supply, name, .. } = self.supplier;
        let (keys_query, started) =
            (supply.keys_query.as_deref().unwrap_or_default(), Instant::now());
        loop {
            let mut ids = Vec::new();
            let mut take = |id: &[u8]| {
                ids.push(Bytes::copy_from_slice(id));
                ids.len() < MAX_QUEUED_IDS
            };
            match origin.list(keys_query, &mut take).await {
                Ok(()) => return ids,
                Err(fault) if fault.kind == Kind::Unreachable && started.elapsed() < PATIENCE => {
                    sleep(RETRY_DELAY).await;
                }
                Err(fault) => {
                    self.supplier.counts.load_errors.fetch_add(1, Relaxed);
                    origin.warn(format_args!("the keys-query of '{name}' failed: {fault}"));
                    return Vec::new();
                }
            }
        }
    }

    async fn work_through(&self, work: &Work) {
        let origin = &self.supplier.origin;
        let max_len = match origin.address.protocol {
            Protocol::Postgres => MAX_BATCH_IDS,
            Protocol::Mysql => MAX_UNION_IDS,
            Protocol::Http => 1,
        };
        let (mut len, mut quickest, mut succeeded) = (1, Duration::MAX, Instant::now());
        while !work.ids.lock().is_empty() {
            self.supplier.until_trusted().await;
            let ids = work.take(len);
            match self.warm(work, &ids).await {
                Ok(took) => {
                    self.supplier.counts.unwarmed.fetch_sub(ids.len(), Relaxed);
                    quickest = quickest.min(took.unwrap_or(Duration::MAX));
                    let is_quick = took.is_none_or(|took| took - quickest < BATCH_TIME);
                    len = if is_quick { max_len.min(2 * len) } else { len.div_ceil(2) };
                    succeeded = Instant::now();
                }
                Err(kind) => {
                    // One id may have spoilt it for the rest, so they are tried singly.
                    ids.into_iter().rev().for_each(|id| work.ids.lock().push_front(id));
                    len = 1;
                    if kind == Kind::Unreachable {
                        sleep(RETRY_DELAY).await;
                    }
                }
            }
            if succeeded.elapsed() > PATIENCE {
                self.abandon(work, "its origin is failing");
            }
        }
    }

    /// Returns how long the origin took if it was asked, or else why the ids are to be tried again.
    async fn warm(&self, work: &Work, ids: &[Bytes]) -> Result<Option<Duration>, Kind> {
        let (supplier, &Work { db, is_reloaded, .. }) = (self.supplier, work);
        let _share = supplier.origin.warming_slots.acquire().await;
        // Readers join these orders, so none is made until it can be carried out.
        let turn = Turn::take(supplier).await.map_err(|_| Kind::Unreachable)?;
        let (name, wanted) = (supplier.name.clone(), ids.to_vec());
        let orders = at_desk(self.engine, move |desk| desk.order(&name, db, &wanted, is_reloaded));
        let orders = orders.await;
        if orders.is_empty() {
            return Ok(None);
        }
        let finish = |orders: Vec<Order>, result: Result<Vec<Found>>, took| match result {
            Ok(found) => Ok((orders.into_iter().zip(found).collect(), took)),
            Err(fault) if orders.len() == 1 && fault.kind != Kind::Unreachable => {
                Ok((orders.into_iter().zip([Err(fault)]).collect(), took))
            }
            Err(fault) => {
                let failure = supplier.origin.failure(&fault.brief, false);
                orders.into_iter().for_each(|order| order.fail(failure.clone()));
                Err(fault.kind)
            }
        };
        let (answers, took) = turn.fetch(orders, finish).await?;
        self.store(work, answers, took).await;
        Ok(Some(took))
    }

    async fn store(&self, work: &Work, answers: Vec<(Order, Found)>, took: Duration) {
        let mut values = Vec::new();
        for (order, found) in answers {
            match found {
                Ok(value) => values.push((order, value)),
                Err(fault) => loading::fail(self.supplier, order, &fault),
            }
        }
        let bytes = values.iter().flat_map(|(_, value)| value).map(Bytes::len).sum::<usize>();
        let (name, count) = (self.supplier.name.clone(), values.len());
        let earlier_bytes = *work.stored_bytes.lock();
        let held_bytes = at_desk(self.engine, move |desk| {
            values.into_iter().for_each(|(order, value)| desk.land(order, value, took));
            desk.has_evicted(&name).then(|| desk.held_bytes(&name))
        });
        if held_bytes.await.is_some_and(|held_bytes| held_bytes < earlier_bytes) {
            self.abandon(work, "it is evicting what it has just loaded");
        }
        *work.stored_bytes.lock() += bytes;
        self.supplier.counts.warmed.fetch_add(count as u64, Relaxed);
    }

    fn abandon(&self, work: &Work, why: &str) {
        let (Supplier { origin, name, counts, .. }, left) =
            (self.supplier, std::mem::take(&mut *work.ids.lock()).len());
        counts.unwarmed.fetch_sub(left, Relaxed);
        if left > 0 {
            origin.warn(format_args!("'{name}' is left with {left} keys not warmed, since {why}"));
        }
    }
}

impl Work {
    fn take(&self, len: usize) -> Vec<Bytes> {
        let (mut ids, mut bytes) = (self.ids.lock(), 0);
        let mut next = || {
            ids.pop_front_if(|id| {
                bytes += id.len();
                bytes == id.len() || bytes <= MAX_BATCH_BYTES
            })
        };
        (0..len).map_while(|_| next()).collect()
    }
}
