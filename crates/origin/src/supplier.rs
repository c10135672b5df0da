//! One namespace's use of an origin.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Instant;

use bytes::Bytes;
use levee_config::{Namespace, Supply};
use levee_engine::origin::{Order, Source};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, mpsc};

use crate::address::Protocol;
use crate::guard::Guard;
use crate::hottest::Hottest;
use crate::http;
use crate::loading::{BREAKER_IS_OPEN, QUEUE_IS_FULL};
use crate::origin::Origin;
use crate::warming::{MAX_QUEUED_IDS, Warming};

const MAX_QUEUED_WARMINGS: usize = 4096;
const TOO_MUCH_WARMING: &str = "too much is already waiting to be warmed in that namespace";

pub(crate) struct Supplier {
    /// Unique in the process.
    pub(crate) number: usize,
    pub(crate) name: String,
    /// The database that is warmed on a schedule.
    pub(crate) db: usize,
    pub(crate) supply: Supply,
    pub(crate) origin: Arc<Origin>,
    /// For the namespace's own `max-loads`.
    pub(crate) slots: Semaphore,
    pub(crate) guard: Guard,
    pub(crate) hottest: Mutex<Hottest>,
    pub(crate) was_purged: Notify,
    pub(crate) counts: Counts,
    orders: mpsc::UnboundedSender<Order>,
    warmings: mpsc::Sender<Warming>,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) load_errors: AtomicU64,
    pub(crate) invalidations: AtomicU64,
    pub(crate) warmed: AtomicU64,
    /// Warmings that have been asked for and have not ended, and the ids that they have yet to load.
    pub(crate) warmings: AtomicUsize,
    pub(crate) unwarmed: AtomicUsize,
}

/// What the event loops have sent to a supplier.
pub(crate) struct Inbox {
    /// The origin's `max-queue` bounds them.
    pub(crate) orders: mpsc::UnboundedReceiver<Order>,
    pub(crate) warmings: mpsc::Receiver<Warming>,
}

impl Supplier {
    pub(crate) fn new(
        number: usize,
        namespace: &Namespace,
        origin: Arc<Origin>,
    ) -> Result<(Arc<Self>, Inbox), String> {
        if origin.address.protocol == Protocol::Http {
            http::check(&namespace.supply)?;
        }
        let (orders, warmings) = (mpsc::unbounded_channel(), mpsc::channel(MAX_QUEUED_WARMINGS));
        let max_loads = namespace.max_loads.unwrap_or(usize::MAX).min(origin.options.max_loads);
        let supplier = Self {
            number,
            name: namespace.name.clone(),
            db: namespace.scope.db.unwrap_or(0),
            supply: namespace.supply.clone(),
            origin,
            slots: Semaphore::new(max_loads),
            guard: Guard::default(),
            hottest: Mutex::default(),
            was_purged: Notify::new(),
            counts: Counts::default(),
            orders: orders.0,
            warmings: warmings.0,
        };
        Ok((Arc::new(supplier), Inbox { orders: orders.1, warmings: warmings.1 }))
    }

    pub(crate) fn query(&self) -> &str {
        self.supply.query.as_deref().expect("only a namespace with a query loads")
    }

    pub(crate) fn is_following(&self) -> bool {
        !self.supply.follows.is_empty()
    }

    pub(crate) async fn until_trusted(&self) {
        _ = self.origin.is_followed.subscribe().wait_for(|&it| it || !self.is_following()).await;
    }
}

impl Source for Supplier {
    fn is_trusted(&self) -> bool {
        !self.is_following() || *self.origin.is_followed.borrow()
    }

    fn rules_out(&self, id: &[u8]) -> bool {
        self.guard.rules_out(id) && self.is_trusted()
    }

    fn load(&self, order: Order) -> bool {
        let Origin { options, pending, breaker, .. } = &*self.origin;
        let queue = |count| (count < options.max_loads + options.max_queue).then_some(count + 1);
        if breaker.lock().is_resting(Instant::now()) {
            order.fail(self.origin.failure(BREAKER_IS_OPEN, true));
        } else if pending.try_update(Relaxed, Relaxed, queue).is_err() {
            order.fail(self.origin.failure(QUEUE_IS_FULL, true));
        } else {
            return self.orders.send(order).is_ok();
        }
        false
    }

    fn warm(&self, db: usize, ids: Vec<Bytes>) -> Result<(), &'static str> {
        let has_room = self.counts.unwarmed.load(Relaxed) + ids.len() <= MAX_QUEUED_IDS;
        let place =
            self.warmings.try_reserve().ok().filter(|_| has_room).ok_or(TOO_MUCH_WARMING)?;
        place.send(Warming::asked_for(self, db, ids));
        Ok(())
    }

    fn note_read(&self, db: usize, id: &[u8], weight: u32) {
        // It is only a sample, and not worth an event loop's wait.
        if let Some(mut hottest) = self.hottest.try_lock() {
            hottest.add(db, id, weight.into());
        }
    }

    fn note_purge(&self) {
        self.was_purged.notify_one();
    }

    fn figures(&self) -> Vec<(&'static str, u64)> {
        let Counts { load_errors, invalidations, warmed, warmings, unwarmed } = &self.counts;
        let Origin { options, pending, breaker, .. } = &*self.origin;
        vec![
            ("has_query", self.supply.query.is_some().into()),
            ("followed_tables", self.supply.follows.len() as u64),
            ("load_errors", load_errors.load(Relaxed)),
            ("origin_queue", pending.load(Relaxed).saturating_sub(options.max_loads) as u64),
            ("origin_down", breaker.lock().is_tripped().into()),
            ("following", (self.is_following() && self.is_trusted()).into()),
            ("invalidations", invalidations.load(Relaxed)),
            ("guard_keys", self.guard.keys()),
            ("warming", warmings.load(Relaxed) as u64),
            ("warm_pending", unwarmed.load(Relaxed) as u64),
            ("warmed", warmed.load(Relaxed)),
        ]
    }
}
