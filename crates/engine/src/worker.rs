//! One thread's way into the engine.

mod batch;
mod blocking;
mod dispatch;
mod gates;
mod housekeeping;
mod listening;
mod permissions;
mod recording;
mod scripts;
mod sessions;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;

use levee_config::Config;
use levee_store::{Evictor, Moment, Order, Policy};
use parking_lot::MutexGuard;

use self::batch::Batch;
pub use self::gates::StandIn;
pub(crate) use self::gates::{Access, Busy, Gates};
use crate::command_stats::{Calls, CommandStats, Count};
use crate::engine::{Engine, Pause, Rules};
use crate::events::Events;
use crate::inbox::Notice;
use crate::memory;
use crate::session::Client;
use crate::stats::{Counter, Counters};
use crate::tracking::Changes;
use crate::waiting::OwnedKey;

/// Runs commands and housekeeping on the calling thread.
pub struct Worker<'e> {
    pub(crate) engine: &'e Engine,
    pub(crate) counters: &'e Counters,
    pub(crate) command_stats: &'e CommandStats,
    calls: &'e [Calls<Count>],
    /// The clock is read for each window of requests, and after any command that may be slow.
    now_ms: Cell<i64>,
    now_us: Cell<i64>,
    order: Order,
    pub(crate) policy: Option<Policy>,
    pub(crate) evictor: Evictor,
    /// The keys, with their databases, that have changed and whose waiters are yet to be served.
    pub(crate) changed_keys: RefCell<VecDeque<(usize, OwnedKey)>>,
    /// The id of the client whose command is running, if that client is tracking.
    pub(crate) actor: Cell<Option<u64>>,
    changes: RefCell<Changes>,
    /// Keyspace events that are yet to be published.
    pub(crate) events: RefCell<Events>,
    spare_notices: Cell<Vec<Arc<Notice>>>,
    number: usize,
    rules: Rules,
    max_quick_bytes: usize,
    /// None between batches, this worker's own during one, and all of them while it runs alone.
    gates: Vec<MutexGuard<'e, ()>>,
    pub(crate) access: Access,
    stand_in: Option<StandIn<'e>>,
    /// Lent out while it is being run.
    batch: Option<Box<Batch>>,
    /// The shard that housekeeping is at.
    tending: usize,
}

/// What a command that is not about keys has to work with.
pub(crate) struct Call<'a, 'e> {
    pub(crate) worker: &'a mut Worker<'e>,
    pub(crate) client: &'a mut Client,
}

impl<'e> Worker<'e> {
    /// There must be one thread for each `number` below the `threads` setting.
    pub fn new(engine: &'e Engine, number: usize, stand_in: Option<StandIn<'e>>) -> Self {
        let rules = engine.rules();
        let (order, policy) = memory::policy(&rules.config);
        Self {
            engine,
            counters: engine.stats.of_thread(number),
            command_stats: &engine.command_stats[number],
            calls: &engine.command_stats[number].commands,
            now_ms: Cell::new(engine.started_ms),
            now_us: Cell::new(engine.started_ms * 1000),
            order,
            policy,
            evictor: Evictor::default(),
            changed_keys: RefCell::default(),
            actor: Cell::new(None),
            changes: RefCell::default(),
            events: RefCell::default(),
            spare_notices: Cell::default(),
            number,
            max_quick_bytes: recording::max_quick_bytes(&rules.config),
            rules,
            gates: Vec::new(),
            access: Access::Shared,
            stand_in,
            batch: None,
            tending: number,
        }
    }

    /// The settings, as of this worker's last batch.
    #[inline]
    pub fn config(&self) -> &Config {
        &self.rules.config
    }

    #[inline]
    pub fn count(&self, counter: Counter, amount: usize) {
        self.counters.add(counter, amount);
    }

    #[inline]
    pub(crate) fn now_ms(&self) -> i64 {
        self.now_ms.get()
    }

    pub(crate) fn now_us(&self) -> i64 {
        self.now_us.get()
    }

    #[inline]
    pub(crate) fn moment(&self) -> Moment {
        Moment { now_ms: self.now_ms(), order: self.order }
    }

    /// Makes sure that a command does not run at an earlier time than the last one in its shard,
    /// as it would if another thread had read the clock since this one did.
    #[inline(always)]
    pub(crate) fn follow(&self, last_ms: &mut i64) {
        if *last_ms > self.now_ms() {
            self.read_clock();
        }
        *last_ms = self.now_ms();
    }

    #[inline]
    fn read_clock(&self) {
        self.set_clock(self.engine.host.now_ns());
    }

    #[inline]
    fn set_clock(&self, now_ns: i64) {
        self.now_us.set(now_ns / 1000);
        self.now_ms.set(now_ns / 1_000_000);
    }

    /// The `CLIENT PAUSE` that is in force.
    #[inline]
    pub(crate) fn pause(&self) -> Option<Pause> {
        self.rules.pause
    }

    /// Changes the rules for every thread. The worker must be running alone.
    pub(crate) fn change_rules(&mut self, change: impl FnOnce(&mut Rules)) {
        self.engine.change_rules(change);
        self.adopt_rules();
    }

    /// Reads the clock, and takes up any change of the rules.
    #[inline]
    fn catch_up(&mut self) {
        self.read_clock();
        if !self.engine.is_current(&self.rules) {
            self.adopt_rules();
        }
        self.rules.pause.take_if(|pause| pause.until_ms <= self.now_ms.get());
    }

    #[cold]
    fn adopt_rules(&mut self) {
        self.rules = self.engine.rules();
        (self.order, self.policy) = memory::policy(self.config());
        self.max_quick_bytes = recording::max_quick_bytes(self.config());
    }
}
