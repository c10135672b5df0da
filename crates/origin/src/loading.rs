//! Carrying out orders: waiting for a turn, asking the origin, and handing back what it says.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use levee_engine::Handle;
use levee_engine::origin::Order;
use tokio::sync::{SemaphorePermit, mpsc};
use tokio::time::timeout;

use crate::address::Protocol;
use crate::connection::Found;
use crate::fault::{Fault, Result};
use crate::supplier::Supplier;

pub(crate) const QUEUE_IS_FULL: &str = "too many loads are waiting";
pub(crate) const BREAKER_IS_OPEN: &str = "it has been failing, and is being left alone for now";
const WAITED_IN_VAIN: &str = "the load has waited too long for its turn";

/// How long a database has to cancel a query, once that is certainly due.
const CANCEL_TIME: Duration = Duration::from_secs(1);

/// Runs the loads that readers ask for.
pub(crate) async fn serve(
    supplier: Arc<Supplier>,
    mut orders: mpsc::UnboundedReceiver<Order>,
    engine: Handle,
) {
    while let Some(order) = orders.recv().await {
        let (supplier, engine) = (supplier.clone(), engine.clone());
        tokio::spawn(async move { load(&supplier, order, &engine).await });
    }
}

async fn load(supplier: &Supplier, order: Order, engine: &Handle) {
    let origin = &supplier.origin;
    let leave_queue = || _ = origin.pending.fetch_sub(1, Relaxed);
    let turn = timeout(order.max_wait(), Turn::take(supplier)).await;
    match turn.unwrap_or(Err(WAITED_IN_VAIN)) {
        Ok(turn) => {
            let finish = |mut orders: Vec<Order>, result: Result<Vec<Found>>, took| {
                leave_queue();
                let found = result.and_then(|mut found| found.remove(0));
                match (orders.remove(0), found) {
                    (order, Ok(value)) => {
                        engine.send(order.thread(), move |desk| desk.land(order, value, took));
                    }
                    (order, Err(fault)) => fail(supplier, order, &fault),
                }
            };
            turn.fetch(vec![order], finish).await;
        }
        Err(brief) => {
            leave_queue();
            order.fail(origin.failure(brief, true));
        }
    }
}

pub(crate) fn fail(supplier: &Supplier, order: Order, fault: &Fault) {
    let (origin, name) = (&supplier.origin, &supplier.name);
    supplier.counts.load_errors.fetch_add(1, Relaxed);
    origin.warn_sparingly(format_args!("a load for the namespace '{name}' failed: {fault}"));
    order.fail(origin.failure(&fault.brief, false));
}

/// The right to have one query under way.
pub(crate) struct Turn<'a> {
    supplier: &'a Supplier,
    _slots: [Option<SemaphorePermit<'a>>; 2],
}

impl<'a> Turn<'a> {
    /// Turns are given in order of arrival.
    pub(crate) async fn take(supplier: &'a Supplier) -> Result<Self, &'static str> {
        let origin = &supplier.origin;
        let _slots = [supplier.slots.acquire().await.ok(), origin.slots.acquire().await.ok()];
        let is_admitted = origin.breaker.lock().admit(Instant::now(), origin.options.timeout);
        if is_admitted { Ok(Self { supplier, _slots }) } else { Err(BREAKER_IS_OPEN) }
    }

    /// Asks about some orders, and gives them to `finish` with the result and the time that it took.
    /// After a timeout, the turn then lasts until the query has really ended.
    pub(crate) async fn fetch<T>(
        self,
        orders: Vec<Order>,
        finish: impl FnOnce(Vec<Order>, Result<Vec<Found>>, Duration) -> T,
    ) -> T {
        let (origin, started) = (&self.supplier.origin, Instant::now());
        let ids: Vec<Vec<u8>> = orders.iter().map(|order| order.id().into()).collect();
        let ids: Vec<&[u8]> = ids.iter().map(Vec::as_slice).collect();
        orders.iter().for_each(Order::start);

        let (limit, mut query) = (origin.options.timeout, pin!(origin.fetch(self.supplier, &ids)));
        let answer = timeout(limit, &mut query).await.ok();
        let (has_ended, took) = (answer.is_some(), started.elapsed());
        // MySQL may end a query that it cancels with a made-up row instead of an error.
        let result = answer.filter(|_| took < limit).unwrap_or_else(|| Err(Fault::timed_out()));
        origin.record(result.as_ref().err());
        let finished = finish(orders, result, took);
        // A request by HTTP is cancelled by closing its connection.
        if !has_ended && origin.address.protocol != Protocol::Http {
            _ = timeout(limit + CANCEL_TIME, query).await;
        }
        finished
    }
}
