//! Asking for the memory that a window's requests will need, a step at a time.

use levee_protocol::Args;
use levee_store::types::dict::Field;
use levee_store::{Prefetch, Step, Table};
use smallvec::SmallVec;

use super::{Batch, Parsed};
use crate::args::KeyArg;
use crate::worker::Worker;

/// Prefetches are started this many keys at a time. Many more would only wait for each other.
pub(crate) const BURST_KEYS: usize = 16;

/// The most that is prefetched for one request.
const MAX_PREFETCHED_KEYS: usize = 256;

impl Worker<'_> {
    #[inline(always)]
    pub(super) fn look_ahead(&self, batch: &Batch, parsed: &Parsed) {
        if batch.with_entries.get() < parsed.keys.end() + BURST_KEYS {
            self.prefetch_entries(
                batch,
                (parsed.keys.end() + BURST_KEYS).next_multiple_of(BURST_KEYS),
            );
        }
    }

    #[inline(never)]
    pub(super) fn prefetch_buckets(&self, batch: &Batch) {
        let from = batch.with_buckets.replace(batch.keys.len());
        self.prefetch(&batch.keys[from..], |key| self.peek(key, |table| table.buckets(key.hash)));
    }

    #[inline(never)]
    fn prefetch_entries(&self, batch: &Batch, up_to: usize) {
        let from = batch.with_entries.replace(up_to);
        let keys = batch.keys.get(from..up_to.min(batch.keys.len())).unwrap_or_default();
        self.prefetch(keys, |key| {
            let (hint, entry) = self.peek(key, |table| table.likely_entry(key.hash))?;
            key.hint.set(hint);
            Some(entry)
        });
    }

    /// For commands that come in no window. Nearly every write has its key first.
    pub(crate) fn prefetch_writes<'a>(&self, commands: impl Iterator<Item = Args<'a>>, db: usize) {
        let with_keys = commands.filter(|args| args.len() > 1);
        let keys: SmallVec<[_; BURST_KEYS]> =
            with_keys.map(|args| self.key_arg(args, 1, db)).collect();
        self.prefetch(&keys, |key| self.peek(key, |table| table.buckets(key.hash)));
        self.prefetch(&keys, |key| self.peek(key, |table| table.likely_entry(key.hash).1));
    }

    /// For requests whose entries have been prefetched: the rest of a packed collection, or the
    /// further steps to an element of a large one.
    #[inline(never)]
    pub(super) fn prefetch_elements(&self, batch: &Batch, requests: &[Parsed], input: &[u8]) {
        let in_large = |parsed: &Parsed| {
            let key = parsed.keys.of(&batch.keys).first()?;
            let hint = key.hint.get()?;
            self.peek(key, |table| table.prefetch_collection(hint)).filter(|&is_large| is_large)?;
            let element =
                batch.args.args(parsed.frame, input).get(parsed.target?.command.element_at?)?;
            Some((key, hint, Field::from(element)))
        };
        let elements: SmallVec<[_; BURST_KEYS]> = requests.iter().filter_map(in_large).collect();
        for step in [Step::First, Step::Second, Step::Third] {
            self.prefetch(&elements, |&(key, hint, element)| {
                self.peek(key, |table| table.element_lines(hint, element, step))
            });
        }
    }

    /// Looks at a key's table. It is only for a hint, so it is not worth waiting for.
    #[inline(always)]
    fn peek<T>(&self, key: &KeyArg, look: impl FnOnce(&Table) -> T) -> Option<T> {
        let store = &self.engine.store;
        store.try_lock(store.shard_of(key.hash))?.table(key.route.table()).map(look)
    }

    #[inline(always)]
    fn prefetch<T>(&self, items: &[T], wanted: impl Fn(&T) -> Option<Prefetch>) {
        let mut burst = [Prefetch::nothing(); BURST_KEYS];
        for items in items[..items.len().min(MAX_PREFETCHED_KEYS)].chunks(BURST_KEYS) {
            for (item, prefetch) in items.iter().zip(&mut burst) {
                if let Some(wanted) = wanted(item) {
                    *prefetch = wanted;
                }
            }
            burst.iter().for_each(|prefetch| prefetch.start());
        }
    }
}
