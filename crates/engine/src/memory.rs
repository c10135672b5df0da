//! `maxmemory`: what counts against it, and making room under it.

mod caches;

use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering};

use levee_config::{Config, MaxmemoryPolicy};
use levee_store::{Evictor, MemoryUse, NamespaceId, Order, Policy};

pub(crate) use self::caches::max_purged_tags;
use crate::engine::Engine;
use crate::error::{CommandError, Result};
use crate::latency::Event;
use crate::worker::Worker;

/// What is counted for an empty server.
pub(crate) const STARTUP_BYTES: usize = 256 * 1024;

/// The process also needs memory for its code, its buffers and its partly filled pages. An eighth
/// is added to the data for those, up to this, so that even a tiny limit leaves room for keys.
const MAX_FIXED_BYTES: usize = 8 * 1024 * 1024;

/// The most that is evicted for a write before it is known to succeed.
const MAX_EVICTED_AHEAD_BYTES: usize = 16 * 1024;

/// The room between the allocator's blocks that the fixed part allows for.
const USUAL_HEAP_WASTE_BYTES: usize = MAX_FIXED_BYTES / 2;

/// Under a policy that evicts, keys in no namespace make the room until namespaces together have
/// one part in this many of `maxmemory`. Otherwise a full server would never give them any.
const NAMESPACES_SHARE: usize = 4;

/// Flushed tables that a snapshot still needs may go past `maxmemory` by one part in this many.
const SNAPSHOT_SHARE: usize = 32;

const OVER_QUOTA: CommandError =
    CommandError::Fixed("OOM the value is larger than the 'maxmemory' of its namespace.");

#[inline]
fn used_bytes(store: MemoryUse) -> usize {
    let data_bytes = store.charged_bytes + store.excess_bytes;
    STARTUP_BYTES + data_bytes + (data_bytes / 8).min(MAX_FIXED_BYTES)
}

#[derive(Default)]
pub(crate) struct Memory {
    /// Lowering `maxmemory` may call for more eviction than any one write should wait for. Writes
    /// then need only stay under this, while housekeeping brings it down.
    ceiling_bytes: AtomicUsize,
    peak_bytes: AtomicUsize,
    /// The same, but only since spare pages were last released.
    recent_peak_bytes: AtomicUsize,
    /// The number of the namespace that last needed room, which housekeeping goes on making for it.
    last_writer: AtomicUsize,
    /// Room between the allocator's blocks, which nothing compacts.
    heap_waste_bytes: AtomicUsize,
}

impl Engine {
    /// `used_memory`, which is what `maxmemory` limits.
    #[inline]
    pub(crate) fn used_bytes(&self, store: MemoryUse) -> usize {
        let waste_bytes = self.memory.heap_waste_bytes.load(Ordering::Relaxed);
        used_bytes(store) + waste_bytes + self.scripting.held_bytes()
    }
}

impl Memory {
    /// For when the limit or the policy has changed.
    pub(crate) fn restart_from(&self, used_bytes: usize) {
        self.ceiling_bytes.store(used_bytes, Ordering::Relaxed);
    }

    /// Records a reading, and returns the highest so far.
    pub(crate) fn peak_bytes(&self, used_bytes: usize) -> usize {
        self.peak_bytes.fetch_max(used_bytes, Ordering::Relaxed).max(used_bytes)
    }

    pub(crate) fn reset_peak(&self) {
        self.peak_bytes.store(0, Ordering::Relaxed);
    }
}

#[inline]
pub(crate) fn limit_bytes(config: &Config) -> usize {
    if config.maxmemory == 0 { usize::MAX } else { config.maxmemory as usize }
}

/// Refuses a value that would not fit in an empty server, so that no key is evicted for it.
pub(crate) fn check_fits_alone(bytes: usize, config: &Config) -> Result {
    let fits =
        used_bytes(MemoryUse { charged_bytes: bytes, excess_bytes: 0 }) <= limit_bytes(config);
    if fits { Ok(()) } else { Err(CommandError::OutOfMemory) }
}

/// How uses of keys are recorded, and how keys are evicted if they may be.
pub(crate) fn policy(config: &Config) -> (Order, Option<Policy>) {
    let lfu =
        Order::Lfu { log_factor: config.lfu_log_factor, decay_minutes: config.lfu_decay_time };
    let (order, expiring_only) = match config.maxmemory_policy {
        MaxmemoryPolicy::NoEviction => return (Order::Lru, None),
        MaxmemoryPolicy::AllKeysLru => (Order::Lru, false),
        MaxmemoryPolicy::AllKeysLfu => (lfu, false),
        MaxmemoryPolicy::AllKeysRandom => (Order::Random, false),
        MaxmemoryPolicy::AllKeysFifo => (Order::Fifo, false),
        MaxmemoryPolicy::AllKeysS3Fifo => (Order::S3Fifo, false),
        MaxmemoryPolicy::VolatileLru => (Order::Lru, true),
        MaxmemoryPolicy::VolatileLfu => (lfu, true),
        MaxmemoryPolicy::VolatileRandom => (Order::Random, true),
        MaxmemoryPolicy::VolatileTtl => (Order::Ttl, true),
    };
    (order, Some(Policy { order, expiring_only, samples: config.maxmemory_samples }))
}

impl Worker<'_> {
    /// Makes room for a write of about `incoming_bytes`, or refuses it. No shard may be locked.
    ///
    /// A large write may yet fail, and its bytes are in memory already. So keys are evicted for it
    /// only once it has been stored, by calling this again with nothing incoming.
    #[inline]
    pub(crate) fn make_room(&mut self, incoming_bytes: usize, writer: NamespaceId) -> Result {
        if (writer != NamespaceId::NONE || self.engine.store.absence_bytes() > 0) && self.evicts() {
            self.keep_to_shares(writer, incoming_bytes);
        }
        if self.has_room(incoming_bytes) {
            return Ok(());
        }
        check_fits_alone(incoming_bytes, self.config())?;
        let last_writer = &self.engine.memory.last_writer;
        if last_writer.load(Ordering::Relaxed) != writer.number() {
            last_writer.store(writer.number(), Ordering::Relaxed);
        }
        // No cache is emptied for a write that would be refused all the same.
        let (ahead_bytes, writer) =
            match writer != NamespaceId::NONE || self.can_fit(incoming_bytes) {
                true => (incoming_bytes.min(MAX_EVICTED_AHEAD_BYTES), Some(writer)),
                false => (incoming_bytes, None),
            };
        self.timed(Event::EvictionCycle, |worker| worker.reclaim_for(ahead_bytes, writer))
    }

    /// The same for a namespace, where a write that finds no room is evicted once it has been made.
    /// Only one that `is_one_value` and could never be kept is refused.
    pub(crate) fn make_room_in_cache(
        &mut self,
        incoming_bytes: usize,
        writer: NamespaceId,
        is_one_value: bool,
    ) -> Result {
        let quota = self.namespaces().get(writer).options.maxmemory;
        if is_one_value && quota.is_some_and(|quota| incoming_bytes as u64 > quota) {
            return Err(OVER_QUOTA);
        }
        check_fits_alone(incoming_bytes, self.config())?;
        _ = self.make_room(incoming_bytes, writer);
        Ok(())
    }

    #[inline]
    pub(crate) fn may_evict(&self) -> bool {
        self.policy.is_some() || self.engine.store.cache_bytes() > 0 && self.evicts()
    }

    /// A log has a deletion for each key that was evicted, and so has a primary's.
    #[inline]
    pub(crate) fn evicts(&self) -> bool {
        !self.is_loading() && !self.is_replica()
    }

    /// Whether evicting all that may be evicted would make this much room.
    pub(crate) fn can_fit(&self, incoming_bytes: usize) -> bool {
        let store = &self.engine.store;
        let charged_bytes = store.memory_use().charged_bytes.saturating_sub(store.cache_bytes());
        let kept_bytes = self.engine.used_bytes(MemoryUse { charged_bytes, excess_bytes: 0 });
        self.policy.is_some()
            || store.cache_bytes() > 0 && kept_bytes + incoming_bytes <= limit_bytes(self.config())
    }

    /// What is still being freed is counted here, so that writes cannot outrun the freeing.
    #[inline]
    pub(crate) fn has_room(&self, incoming_bytes: usize) -> bool {
        let held_bytes = self.used_bytes() + self.engine.store.garbage_bytes();
        held_bytes + incoming_bytes <= limit_bytes(self.config())
    }

    /// Whether writers must wait for a snapshot to copy tables that were flushed during it. No key
    /// is evicted and no write refused for their sake.
    pub(crate) fn is_room_held_by_snapshot(&self) -> bool {
        let slack_bytes = limit_bytes(self.config()) / SNAPSHOT_SHARE;
        let over_bytes = self.engine.store.departed_bytes().saturating_sub(slack_bytes);
        over_bytes > 0 && !self.has_room(over_bytes)
    }

    /// Whether a value may grow by far more than the request that asks for it. With a policy that
    /// evicts, room is made afterwards, but a transaction must not run away before then.
    pub(crate) fn check_growth(&self, old_bytes: usize, new_bytes: usize) -> Result {
        if self.is_replaying() {
            return Ok(());
        }
        let (limit, growth) = (limit_bytes(self.config()), new_bytes.saturating_sub(old_bytes));
        let ceiling = self.target_bytes().saturating_add(if self.policy.is_some() {
            limit
        } else {
            self.engine.store.cache_bytes()
        });
        if growth > MAX_EVICTED_AHEAD_BYTES && self.used_bytes().saturating_add(growth) > ceiling {
            return Err(CommandError::OutOfMemory);
        }
        if growth > 0 { check_fits_alone(new_bytes, self.config()) } else { Ok(()) }
    }

    /// Whether memory is so far over the limit that even a transaction may add no more. Nothing is
    /// evicted during one, and a few short commands can copy a great deal.
    pub(crate) fn has_run_away(&self) -> bool {
        !self.is_replaying() && self.used_bytes() / 2 > self.target_bytes().max(MAX_FIXED_BYTES)
    }

    /// Counts the room between the allocator's blocks against `maxmemory`. Evicting keys may widen
    /// that room before it closes it, so it never counts for more than half.
    pub fn report_heap_waste(&self, bytes: usize) {
        let counted =
            bytes.saturating_sub(USUAL_HEAP_WASTE_BYTES).min(limit_bytes(self.config()) / 2);
        let shared = &self.engine.memory.heap_waste_bytes;
        // Every write reads this, so it is written only to change it.
        if shared.load(Ordering::Relaxed) != counted {
            shared.store(counted, Ordering::Relaxed);
        }
    }

    /// Gives back the pages that are kept for reuse, once most of the data has gone.
    pub(crate) fn release_spares_if_emptied(&self) {
        let (peak, used_bytes) = (&self.engine.memory.recent_peak_bytes, self.used_bytes());
        if used_bytes < peak.fetch_max(used_bytes, Ordering::Relaxed) / 8
            && self.engine.store.garbage_bytes() == 0
        {
            peak.store(used_bytes, Ordering::Relaxed);
            levee_store::release_spare_pages();
        }
    }

    /// What writes must stay under.
    fn target_bytes(&self) -> usize {
        limit_bytes(self.config()).max(self.engine.memory.ceiling_bytes.load(Ordering::Relaxed))
    }

    /// Takes a step back towards the limit, and says whether it took one.
    pub(crate) fn reclaim_in_background(&mut self) -> bool {
        let over_bytes = self.used_bytes().saturating_sub(limit_bytes(self.config()));
        let last_writer = NamespaceId::new(self.engine.memory.last_writer.load(Ordering::Relaxed));
        let mut writers = [last_writer, NamespaceId::NONE].into_iter();
        let stepped =
            over_bytes > 0 && writers.any(|writer| self.reclaim(over_bytes, Some(writer)));
        let ceiling = &self.engine.memory.ceiling_bytes;
        if ceiling.load(Ordering::Relaxed) > 0 {
            ceiling.fetch_min(if stepped { self.used_bytes() } else { 0 }, Ordering::Relaxed);
        }
        stepped | (self.engine.store.cache_bytes() > 0 && self.evicts() && self.trim_caches())
    }

    #[inline]
    pub(crate) fn used_bytes(&self) -> usize {
        self.engine.used_bytes(self.engine.store.memory_use())
    }

    fn reclaim_for(&mut self, incoming_bytes: usize, writer: Option<NamespaceId>) -> Result {
        let (store, limit, target) =
            (&self.engine.store, limit_bytes(self.config()), self.target_bytes());
        while self.used_bytes() + store.garbage_bytes() + incoming_bytes > target
            && store.collect_garbage()
        {}
        if self.used_bytes() + incoming_bytes <= limit {
            return Ok(());
        }
        let mut over_bytes = (self.used_bytes() + incoming_bytes).saturating_sub(target);
        while self.reclaim(over_bytes.max(1), writer) {
            over_bytes = (self.used_bytes() + incoming_bytes).saturating_sub(target);
            if over_bytes == 0 {
                return Ok(());
            }
        }
        if writer.is_some_and(|writer| writer != NamespaceId::NONE) {
            return Err(CommandError::OutOfMemory);
        }
        // The running total lags a little, and a refusal must not rest on that.
        let fits = self.engine.used_bytes(store.settle()) + incoming_bytes <= limit;
        if fits { Ok(()) } else { Err(CommandError::OutOfMemory) }
    }

    /// Takes one step towards freeing `wanted_bytes`, unless there is none to take. Keys are evicted
    /// only for a `writer`.
    fn reclaim(&mut self, wanted_bytes: usize, writer: Option<NamespaceId>) -> bool {
        let store = &self.engine.store;
        if store.memory_use().excess_bytes > 0 && self.evictor.compact(store) {
            return true;
        }
        let Some(writer) = writer.filter(|_| self.evicts()) else { return false };
        let are_caches_small = store.cache_bytes() < limit_bytes(self.config()) / NAMESPACES_SHARE;
        are_caches_small && self.evict_by_policy(wanted_bytes)
            || self.evict_from_caches(writer, wanted_bytes)
            || !are_caches_small
                && writer == NamespaceId::NONE
                && self.evict_by_policy(wanted_bytes)
    }

    fn evict_by_policy(&mut self, wanted_bytes: usize) -> bool {
        self.policy.is_some_and(|policy| {
            self.with_evictor(|worker, evictor| {
                let (store, now_ms) = (&worker.engine.store, worker.now_ms());
                evictor.evict(store, policy, now_ms, wanted_bytes, |annex, removal| {
                    annex.key_evicted(removal, worker);
                })
            })
        })
    }

    /// The evictor is lent out, so that the keys it drops can be reported to this worker.
    fn with_evictor(&mut self, evict: impl FnOnce(&Self, &mut Evictor) -> bool) -> bool {
        let mut evictor = mem::take(&mut self.evictor);
        let stepped = evict(self, &mut evictor);
        self.evictor = evictor;
        stepped
    }
}
