//! What has expired on a replica. Readers must not see it, and it must be kept, since the primary may
//! have extended its life just before.
//!
//! Invariant: a key that has had elements taken out for a reader is put back before its shard is
//! unlocked.

use levee_store::{Found, OwnedEntry, TableId};

use super::Keyspace;
use crate::waiting::OwnedKey;
use crate::worker::Worker;

/// A key as it was before its expired elements were taken out. It shares their memory.
pub(crate) struct Original {
    table: TableId,
    key: OwnedKey,
    entry: OwnedEntry,
}

/// Hides what has expired of a key, and says whether anything is left to see.
pub(super) fn hide_expired(mut found: Found, table: TableId, worker: &Worker) -> bool {
    let now_ms = worker.expiry_clock_ms();
    if found.is_expired(now_ms) {
        return false;
    }
    let (key, entry) = (worker.engine.store.key(found.entry().key).into(), found.entry().into());
    worker.originals.borrow_mut().push(Original { table, key, entry });
    let (_, is_spent) = found.expire_elements(now_ms, &mut |_| {});
    if is_spent {
        found.remove();
    }
    !is_spent
}

impl Keyspace<'_> {
    #[inline(always)]
    pub(crate) fn put_back_hidden(&mut self) {
        if !self.worker.originals.borrow().is_empty() {
            self.put_back_originals();
        }
    }

    #[cold]
    fn put_back_originals(&mut self) {
        let moment = self.worker.moment();
        // The first is the oldest, if a key has been hidden twice.
        for Original { table, key, entry } in self.worker.originals.take().into_iter().rev() {
            let table = self.shard(key.key()).table_or_new(table, moment.now_ms);
            table.find(key.key()).into_iter().for_each(Found::remove);
            table.adopt(entry, moment);
        }
    }
}
