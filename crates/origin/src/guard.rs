//! A Bloom filter of the ids that exist, which answers for nearly all that do not.
//!
//! Invariant: it has every id that `keys-query` would give, but for changes that the feed has yet
//! to bring. It takes the feed's ids from before its query starts, and answers only once that ends.

use std::num::NonZeroU16;
use std::time::Duration;

use levee_engine::Handle;
use levee_store::types::Collection;
use levee_store::types::bloom::{Bloom, Item, Spec};
use parking_lot::RwLock;
use tokio::sync::watch;

use crate::supplier::Supplier;

const SPEC: Spec = Spec { error_rate: 0.005, capacity: 1 << 16, expansion: NonZeroU16::new(2) };

const RETRY_DELAY: Duration = Duration::from_secs(10);

/// Ids are never taken out. So it is built again once it has this many times as many as at first.
const MAX_GROWTH: u64 = 2;

#[derive(Default)]
pub(crate) struct Guard {
    /// There is none while changes are being missed, or if it has outgrown what a filter can be.
    filter: RwLock<Option<Filter>>,
    /// Announces each new filter.
    epoch: watch::Sender<u64>,
}

struct Filter {
    bloom: Bloom,
    epoch: u64,
    /// How many ids it had when its query ended, once that has.
    built_keys: Option<u64>,
}

impl Guard {
    pub(crate) fn rules_out(&self, id: &[u8]) -> bool {
        self.with_built(|filter| !filter.bloom.contains(Item::of(id))).unwrap_or(false)
    }

    /// It is 0 unless the guard is answering.
    pub(crate) fn keys(&self) -> u64 {
        self.with_built(|filter| filter.bloom.item_count()).unwrap_or(0)
    }

    fn with_built<T>(&self, read: impl FnOnce(&Filter) -> T) -> Option<T> {
        self.filter.read().as_ref().filter(|it| it.built_keys.is_some()).map(read)
    }

    pub(crate) fn add(&self, id: &[u8]) {
        let mut filter = self.filter.write();
        filter.take_if(|it| it.bloom.insert(Item::of(id), |_| true).is_err());
    }

    pub(crate) fn lower(&self) {
        *self.filter.write() = None;
    }

    /// Starts on a new filter. Every change from now on must be [added](Self::add).
    pub(crate) fn renew(&self) {
        let mut filter = self.filter.write();
        self.epoch.send_modify(|epoch| *epoch += 1);
        let (bloom, epoch) = (Bloom::new(SPEC, |_| true).ok(), *self.epoch.borrow());
        *filter = bloom.map(|bloom| Filter { bloom, epoch, built_keys: None });
    }

    fn is_building(&self, epoch: u64) -> bool {
        self.filter.read().as_ref().is_some_and(|it| it.epoch == epoch && it.built_keys.is_none())
    }

    fn has_outgrown(&self) -> bool {
        let limit = |it: &Filter| it.built_keys.unwrap_or(0).max(SPEC.capacity) * MAX_GROWTH;
        self.with_built(|filter| filter.bloom.item_count() > limit(filter)).unwrap_or(false)
    }

    fn heap_bytes(&self) -> usize {
        self.filter.read().as_ref().map_or(0, |filter| filter.bloom.heap_bytes())
    }
}

/// Runs `keys-query` for each new filter, and has the filter's memory counted.
pub(crate) async fn build(supplier: &Supplier, keys_query: &str, engine: &Handle) {
    let Supplier { guard, origin, name, .. } = supplier;
    let (mut epochs, mut charged_bytes) = (guard.epoch.subscribe(), 0);
    loop {
        let epoch = *epochs.borrow_and_update();
        if guard.is_building(epoch) {
            let mut take = |id: &[u8]| {
                guard.add(id);
                guard.is_building(epoch)
            };
            match origin.list(keys_query, &mut take).await {
                Ok(()) => {
                    if let Some(filter) =
                        guard.filter.write().as_mut().filter(|it| it.epoch == epoch)
                    {
                        filter.built_keys = Some(filter.bloom.item_count());
                    }
                }
                Err(fault) => {
                    origin.warn(format_args!("the keys-query of '{name}' failed: {fault}"))
                }
            }
        } else if guard.has_outgrown() {
            guard.renew();
        }
        let (before, after) = (charged_bytes, guard.heap_bytes());
        if before != after {
            charged_bytes = after;
            engine.send(0, move |desk| desk.recharge(before, after));
        }
        _ = tokio::time::timeout(RETRY_DELAY, epochs.changed()).await;
    }
}
