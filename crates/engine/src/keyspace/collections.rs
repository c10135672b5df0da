//! Reading and changing the values that are made of elements.

use levee_store::{Body, Collection, Key, Object, Type, Value, View};

use super::{Keyspace, Ttl};
use crate::error::{CommandError, Result};
use crate::stats::Counter;

/// What an edit has done.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    None,
    /// Bookkeeping that does not count as a change for `WATCH` or for blocked clients.
    Quiet,
    Made,
}

impl From<bool> for Change {
    fn from(is_made: bool) -> Self {
        if is_made { Self::Made } else { Self::None }
    }
}

/// A value as a `T`, or the error for its being something else.
#[inline]
pub(crate) fn view_as<T: Collection>(value: Value<'_>) -> Result<View<'_, T>> {
    match View::of(value) {
        Some(view) => Ok(view),
        None => Err(CommandError::WrongType),
    }
}

impl Keyspace<'_> {
    /// Looks a collection up for a client to see, as [`read`](Self::read) does.
    #[inline]
    pub(crate) fn view<T: Collection>(&mut self, key: Key) -> Result<Option<View<'_, T>>> {
        self.read(key).map(view_as).transpose()
    }

    #[inline]
    pub(crate) fn view_for_write<T: Collection>(
        &mut self,
        key: Key,
    ) -> Result<Option<View<'_, T>>> {
        self.read_for_write(key).map(view_as).transpose()
    }

    /// [`read`](Self::read) for several keys, whose values can then be used together.
    pub(crate) fn read_all(&mut self, keys: &[Key]) -> Vec<Option<Value<'_>>> {
        keys.iter().for_each(|&key| _ = self.read(key));
        keys.iter().map(|&key| self.reread(key)).collect()
    }

    /// The value of a key that this command has read, and so has not expired. It counts as nothing.
    pub(crate) fn reread(&self, key: Key) -> Option<Value<'_>> {
        self.shard_ref(key).table(self.db)?.get(key)
    }

    /// The type of a key's value. It counts as nothing.
    pub(crate) fn type_of(&mut self, key: Key) -> Option<Type> {
        self.find(key, false).map(|found| found.type_of())
    }

    /// Lets `edit` change a collection, which is empty if there is no such key. The key is created
    /// if it then has elements, and deleted if it has none.
    ///
    /// `edit` says whether it has changed anything, and must not have if it fails.
    #[inline]
    pub(crate) fn edit<T: Collection, C: Into<Change>>(
        &mut self,
        key: Key,
        edit: impl FnOnce(&mut Body<T>) -> Result<C>,
    ) -> Result {
        let mut outcome = Ok(Change::None);
        let run = |body: &mut Body<T>| {
            outcome = edit(body).map(Into::into);
            matches!(outcome, Ok(Change::Quiet | Change::Made))
        };
        match self.find(key, self.touches) {
            Some(found) if found.type_of() == T::type_tag() => found.edit(key, run),
            Some(_) => return Err(CommandError::WrongType),
            None => {
                let mut body = Body::default();
                if run(&mut body) {
                    self.put_collection(key, body);
                }
                return outcome.map(drop);
            }
        }
        if outcome? == Change::Made {
            self.changed(key);
        }
        Ok(())
    }

    /// For elements that a command has deleted by giving them a time that has come.
    pub(crate) fn count_expired_elements(&self, count: usize) {
        self.worker.count(Counter::ExpiredElements, count);
    }

    /// Has a key's blocked clients tried again, after a quiet change that concerns them.
    pub(crate) fn wake(&mut self, key: Key) {
        let db = self.db;
        if self.annex(key).waiters.on(db, key.bytes).is_some() {
            self.worker.note_changed(db, key.bytes);
        }
    }

    /// Frees what has been cut out of a collection, in steps if it is large.
    pub(crate) fn dispose<T: Collection>(&self, part: T) {
        self.worker.engine.store.dispose(Object::Collection(T::type_tag(), Box::new(part)));
    }

    /// Stores a collection under a key, whatever was there. An empty one deletes the key.
    pub(crate) fn put_collection<T: Collection>(&mut self, key: Key, body: Body<T>) {
        match body.into_value(&mut Vec::new()) {
            Some(value) => self.put(key, value, Ttl::Never),
            None => _ = self.remove(key),
        }
    }
}
