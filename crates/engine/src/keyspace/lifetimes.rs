//! What a namespace does to the lifetimes of its keys: `ttl`, `jitter` and `refresh-early`.
//!
//! The log has a request as it came, so an expiry that was chosen here is logged after it. None is
//! chosen while a log is replayed.

use levee_store::{Key, NewValue, OwnedNote, TableId, Type};

use super::{Keyspace, Ttl};

impl Keyspace<'_> {
    /// Stores a value with the lifetime that its namespace gives it.
    #[inline(never)]
    pub(super) fn store_shaped(&mut self, home: TableId, key: Key, value: NewValue, ttl: Ttl) {
        let (namespace, expiry_ms) = (self.worker.namespace(home), self.shaped(home, key, ttl));
        let is_refreshed = namespace.refreshes_any_string()
            && expiry_ms.is_some()
            && value.as_value().type_of() == Type::String;
        let refresh_ms = is_refreshed.then(|| namespace.refresh_ms(expiry_ms, self.now_ms()));
        let note = refresh_ms.map(|ms| OwnedNote::new(ms, 0, &[])).unwrap_or_default();
        self.store_exactly(home, key, value, expiry_ms.into(), note.as_note());
    }

    /// When a value expires that is about to be stored with this `ttl`.
    pub(super) fn shaped(&mut self, home: TableId, key: Key, ttl: Ttl) -> Option<i64> {
        let (namespace, now_ms) = (self.worker.namespace(home), self.now_ms());
        let asked_ms = match ttl {
            Ttl::Keep if let Some(found) = self.find(key, false) => return found.expiry_ms(),
            Ttl::Keep | Ttl::Never => None,
            Ttl::Until(at_ms) => Some(at_ms),
        };
        if self.is_loading() {
            return asked_ms;
        }
        let at_ms = namespace.jittered(asked_ms.or(namespace.default_expiry_ms(now_ms))?, now_ms);
        self.log_if_changed(key, asked_ms, at_ms);
        Some(at_ms)
    }

    /// What an existing key's expiry and note become when it is told to expire at `asked_ms`.
    #[inline(never)]
    pub(super) fn reshaped(&mut self, key: Key, asked_ms: Option<i64>) -> (Option<i64>, OwnedNote) {
        let (worker, home, now_ms) = (self.worker, self.home(key), self.now_ms());
        let Some(found) = self.find(key, false) else { return (asked_ms, OwnedNote::default()) };
        let (namespace, note) = (worker.namespace(home), found.note());
        // A lifetime that is being extended is never shortened.
        let least_ms = found.expiry_ms().filter(|&old_ms| Some(old_ms) <= asked_ms);
        let expiry_ms = match asked_ms {
            Some(at_ms) if !worker.is_replaying() => {
                least_ms.max(Some(namespace.jittered(at_ms, now_ms)))
            }
            _ => asked_ms,
        };
        let is_refreshed = note.refresh_ms() > 0
            || namespace.refreshes_any_string() && found.type_of() == Type::String;
        let note = match is_refreshed {
            true => {
                OwnedNote::new(namespace.refresh_ms(expiry_ms, now_ms), note.stamp(), note.tags())
                    .with_item(note.item())
            }
            false => note.into(),
        };
        expiry_ms.into_iter().for_each(|at_ms| self.log_if_changed(key, asked_ms, at_ms));
        (expiry_ms, note)
    }

    fn log_if_changed(&self, key: Key, asked_ms: Option<i64>, at_ms: i64) {
        if asked_ms != Some(at_ms) {
            self.log_afterwards("PEXPIREAT", |command| _ = command.arg(key.bytes).number(at_ms));
        }
    }
}
