//! One thread's way into the engine.

mod batch;
mod blocking;
mod dispatch;
mod housekeeping;
mod recording;
mod sessions;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use levee_config::Config;
use levee_store::{Evictor, Moment, Order, Policy};
use parking_lot::MutexGuard;

use self::batch::Batch;
use crate::command_stats::{Calls, CommandStats, Count};
use crate::engine::{Engine, Pause, Rules};
use crate::memory;
use crate::session::Client;
use crate::stats::{Counter, Counters};
use crate::waiting::OwnedKey;

/// Runs commands and housekeeping on the calling thread.
pub struct Worker<'e> {
    pub(crate) engine: &'e Engine,
    pub(crate) counters: &'e Counters,
    pub(crate) command_stats: &'e CommandStats,
    calls: &'e [Calls<Count>],
    /// The clock is read for each window of requests, and after any command that may be slow.
    now_ms: Cell<i64>,
    order: Order,
    pub(crate) policy: Option<Policy>,
    pub(crate) evictor: Evictor,
    /// The keys, with their databases, that have changed and whose waiters are yet to be served.
    pub(crate) changed_keys: RefCell<VecDeque<(usize, OwnedKey)>>,
    number: usize,
    rules: Rules,
    max_quick_bytes: usize,
    /// None between batches, this worker's own during one, and all of them while it runs alone.
    gates: Vec<MutexGuard<'e, ()>>,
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
    /// There must be one worker for each `number` below the `threads` setting.
    pub fn new(engine: &'e Engine, number: usize) -> Self {
        let rules = engine.rules();
        let (order, policy) = memory::policy(&rules.config);
        Self {
            engine,
            counters: engine.stats.of_thread(number),
            command_stats: &engine.command_stats[number],
            calls: &engine.command_stats[number].commands,
            now_ms: Cell::new(engine.started_ms),
            order,
            policy,
            evictor: Evictor::default(),
            changed_keys: RefCell::default(),
            number,
            max_quick_bytes: recording::max_quick_bytes(&rules.config),
            rules,
            gates: Vec::new(),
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
        self.now_ms.set(self.engine.host.now_ms());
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

    /// Does some work with this worker's gate held.
    #[inline]
    fn through_gate<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.gates.push(self.engine.gates[self.number].lock());
        self.catch_up();
        let result = work(self);
        // Keys that have expired or been evicted.
        self.serve_any_waiters();
        self.gates.clear();
        result
    }

    /// Does some work while every other worker waits at its gate. No shard may be locked.
    pub(crate) fn alone<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        if self.gates.len() == self.engine.gates.len() {
            return work(self);
        }
        // Two workers that each kept their own gate would wait for each other for ever.
        self.gates.clear();
        self.gates.extend(self.engine.gates.iter().map(|gate| gate.lock()));
        self.catch_up();
        let result = work(self);
        self.gates.swap(0, self.number);
        self.gates.truncate(1);
        result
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
