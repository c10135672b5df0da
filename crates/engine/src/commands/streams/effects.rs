//! What is logged when a consumer reads or claims: the state in which it leaves its group.
//!
//! As in Redis, the times at which a consumer was last seen and last active are not logged.

use levee_store::types::stream::{Group, Id, Pending, Progress, Stream};
use levee_store::{Key, View};

use super::ids::IdText;
use crate::commands::prelude::*;
use crate::keyspace::MAX_LOGGED_ELEMENTS;
use crate::persistence::Effects;

/// One consumer's dealings with its group. It keeps nothing if there is no log.
pub(super) struct Visit(Option<Notes>);

#[derive(Default)]
struct Notes {
    progress_before: Progress,
    consumers_before: usize,
    /// The entries that it has been given, and those that are no longer pending.
    ids: Vec<Id>,
}

impl Visit {
    #[inline]
    pub(super) fn new(db: &Keyspace) -> Self {
        Self(db.is_logging().then(Notes::default))
    }

    /// Call it before the group changes.
    #[inline]
    pub(super) fn begin(&mut self, group: &Group) {
        if let Some(notes) = &mut self.0 {
            notes.progress_before = group.progress;
            notes.consumers_before = group.consumer_count();
        }
    }

    #[inline]
    pub(super) fn note(&mut self, id: Id) {
        if let Some(notes) = &mut self.0 {
            notes.ids.push(id);
        }
    }

    #[inline]
    pub(super) fn log(self, db: &Keyspace, key: Key, group: &[u8], consumer: &[u8]) {
        let Some(notes) = self.0 else { return };
        db.log_as(|log| {
            let stream = db.reread(key).and_then(View::<Stream>::of).and_then(View::stream);
            if let Some(group) = stream.and_then(|stream| stream.group(group)) {
                notes.describe(key.bytes, group, consumer, log);
            }
        });
    }
}

impl Notes {
    fn describe(&self, key: &[u8], group: &Group, consumer: &[u8], log: &mut Effects) {
        let name = group.name();
        if group.consumer_count() > self.consumers_before {
            log.command("XGROUP").arg("CREATECONSUMER").arg(key).arg(name).arg(consumer);
        }
        let delivery = |id| group.pending(id).map(|it: Pending| (it.delivered_ms, it.deliveries));
        let alike = self.ids.chunk_by(|&a, &b| delivery(a) == delivery(b));
        for ids in alike.flat_map(|ids| ids.chunks(MAX_LOGGED_ELEMENTS)) {
            let texts = ids.iter().map(|&id| IdText::of(id));
            let Some((at_ms, count)) = delivery(ids[0]) else {
                texts.fold(log.command("XACK").arg(key).arg(name), |it, id| it.arg(id));
                continue;
            };
            let mut claim = log.command("XCLAIM");
            texts.fold(claim.arg(key).arg(name).arg(consumer).arg("0"), |it, id| it.arg(id));
            claim.arg("TIME").number(at_ms).arg("RETRYCOUNT").number(count);
            claim.arg("FORCE").arg("JUSTID");
        }
        let Progress { last_delivered_id, entries_read } = group.progress;
        if last_delivered_id != self.progress_before.last_delivered_id {
            let mut set = log.command("XGROUP");
            set.arg("SETID").arg(key).arg(name).arg(IdText::of(last_delivered_id));
            set.arg("ENTRIESREAD").number(entries_read.unwrap_or(-1).max(-1));
        }
    }
}
