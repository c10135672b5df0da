//! Reading and changing the values that are made of elements.

use levee_store::{Body, Collection, Key, Object, Type, Value, View};

use super::{Event, Keyspace, Ttl};
use crate::error::{CommandError, Result};
use crate::stats::Counter;

/// What an edit has done.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    None,
    /// Bookkeeping that does not count as a change for `WATCH` or for blocked clients.
    Quiet,
    /// The same, but it has an event.
    Announced,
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

    /// [`read`](Self::read) for several keys, whose values can then be used together. It stops at
    /// the first that has none of the `types`.
    pub(crate) fn read_all(
        &mut self,
        keys: &[Key],
        types: &[Type],
    ) -> Result<Vec<Option<Value<'_>>>> {
        for &key in keys {
            if self.read(key).is_some_and(|value| !types.contains(&value.type_of())) {
                return Err(CommandError::WrongType);
            }
        }
        Ok(keys.iter().map(|&key| self.reread(key)).collect())
    }

    /// The value of a key that this command has read, and so has not expired. It counts as nothing.
    pub(crate) fn reread(&self, key: Key) -> Option<Value<'_>> {
        Some(self.shard_ref(key).table(self.home(key))?.get(key)?.value)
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
        event: impl Into<Option<Event>>,
        edit: impl FnOnce(&mut Body<T>) -> Result<C>,
    ) -> Result {
        self.edit_and_name(key, |body| Ok((edit(body)?.into(), event.into())))
    }

    /// The same, for an `edit` that knows its event only once it has run.
    #[inline]
    pub(crate) fn edit_and_name<T: Collection>(
        &mut self,
        key: Key,
        edit: impl FnOnce(&mut Body<T>) -> Result<(Change, Option<Event>)>,
    ) -> Result {
        let mut outcome = Ok((Change::None, None));
        let run = |body: &mut Body<T>| {
            outcome = edit(body);
            outcome.as_ref().is_ok_and(|&(change, _)| change != Change::None)
        };
        match self.find(key, self.touches) {
            Some(found) if found.type_of() == T::type_tag() => found.edit(key, run),
            Some(_) => return Err(CommandError::WrongType),
            None => {
                let mut body = Body::default();
                if run(&mut body) {
                    self.put_collection(key, body, outcome?.1);
                    return Ok(());
                }
                return outcome.map(drop);
            }
        }
        let (change, event) = outcome?;
        match change {
            Change::Made => self.changed(key, None),
            Change::Quiet | Change::Announced => self.changed_quietly(key),
            Change::None => {}
        }
        if self.worker.publishes_events
            && let (Change::Announced | Change::Made, Some(event)) = (change, event)
        {
            self.announce_edit(key, event);
        }
        Ok(())
    }

    #[cold]
    fn announce_edit(&self, key: Key, event: Event) {
        self.announce(key, event);
        if self.reread(key).is_none() {
            self.announce(key, Event::Del);
        }
    }

    /// Takes every element from a collection, if there is one. A large one is freed in steps.
    pub(crate) fn remove_elements(&mut self, key: Key, event: Event) {
        if self.change(key, event, |found| found.remove()) {
            self.announce(key, Event::Del);
        }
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
    pub(crate) fn put_collection<T: Collection>(
        &mut self,
        key: Key,
        body: Body<T>,
        event: impl Into<Option<Event>>,
    ) {
        match body.into_value(&mut Vec::new()) {
            Some(value) => self.put(key, value, Ttl::Never, event),
            None => _ = self.remove(key),
        }
    }
}
