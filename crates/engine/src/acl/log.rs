//! The ACL log: the latest requests and logins that were denied.
//!
//! Anyone who can connect can add to it, so it is bounded in bytes as well as in entries.

use std::collections::VecDeque;

use super::denial::Reason;

/// How much of a key, a channel, a user's name or a client's description is kept.
const MAX_TEXT_BYTES: usize = 2048;

const MAX_LOG_BYTES: usize = 8 << 20;

/// An incident is counted with one like it, if that is among this many entries and this recent.
const REPEAT_ENTRIES: usize = 10;
const REPEAT_MS: i64 = 60_000;

/// What a denied request was part of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    TopLevel,
    Transaction,
    Script,
}

impl Origin {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::TopLevel => "toplevel",
            Self::Transaction => "multi",
            Self::Script => "lua",
        }
    }
}

#[derive(PartialEq, Eq)]
pub(crate) struct Incident {
    pub(crate) reason: Reason,
    pub(crate) origin: Origin,
    pub(crate) object: Box<[u8]>,
    pub(crate) username: Box<[u8]>,
}

impl Incident {
    pub(crate) fn new(reason: Reason, origin: Origin, object: &[u8], username: &[u8]) -> Self {
        Self { reason, origin, object: abridged(object), username: abridged(username) }
    }
}

fn abridged(text: &[u8]) -> Box<[u8]> {
    text[..text.len().min(MAX_TEXT_BYTES)].into()
}

pub(crate) struct Entry {
    pub(crate) incident: Incident,
    pub(crate) id: u64,
    pub(crate) count: u64,
    pub(crate) created_ms: i64,
    pub(crate) updated_ms: i64,
    /// The latest client's line of `CLIENT LIST`.
    pub(crate) client: Box<[u8]>,
}

impl Entry {
    fn len_bytes(&self) -> usize {
        let Incident { object, username, .. } = &self.incident;
        size_of::<Self>() + object.len() + username.len() + self.client.len()
    }
}

#[derive(Default)]
pub(crate) struct Log {
    /// Newest first.
    entries: VecDeque<Entry>,
    bytes: usize,
    next_id: u64,
}

impl Log {
    pub(crate) fn entries(&self) -> impl ExactSizeIterator<Item = &Entry> {
        self.entries.iter()
    }

    pub(crate) fn clear(&mut self) {
        (self.entries, self.bytes) = (VecDeque::new(), 0);
    }

    pub(crate) fn record(
        &mut self,
        incident: Incident,
        client: &[u8],
        now_ms: i64,
        max_len: usize,
    ) {
        let is_repeated =
            |entry: &Entry| entry.incident == incident && now_ms - entry.updated_ms <= REPEAT_MS;
        let earlier = self.entries.iter().take(REPEAT_ENTRIES).position(is_repeated);
        let (id, count, created_ms) = match earlier.and_then(|position| self.remove(position)) {
            Some(earlier) => (earlier.id, earlier.count + 1, earlier.created_ms),
            None => {
                self.next_id += 1;
                (self.next_id - 1, 1, now_ms)
            }
        };
        let entry =
            Entry { incident, id, count, created_ms, updated_ms: now_ms, client: abridged(client) };
        self.bytes += entry.len_bytes();
        self.entries.push_front(entry);
        while self.entries.len() > max_len || self.bytes > MAX_LOG_BYTES {
            self.remove(self.entries.len() - 1);
        }
    }

    fn remove(&mut self, position: usize) -> Option<Entry> {
        self.entries.remove(position).inspect(|entry| self.bytes -= entry.len_bytes())
    }
}
