//! Readers that wait for a load: ending their waits early, and passing leases on to them.

use std::sync::atomic::Ordering;

use levee_protocol::RequestWriter;

use super::{Access, Worker};
use crate::cache::Style;
use crate::keyspace::{Annex, Keyspace};
use crate::session::Session;

impl Worker<'_> {
    /// Has a waiting reader answered now, if its time is up or it is in the way of its connection.
    /// It is still asked under the key's lock: a lease may be free, and a nil must be counted.
    pub(super) fn review_lease_wait(&self, Session { client, input, .. }: &mut Session) {
        let Some((waiter, _)) = &client.waiting else { return };
        let (Some(reader), [key]) = (&waiter.reader, &*waiter.keys) else { return };
        let (holder, key, pending) = (&reader.holder, key.key(), input.pending());
        let is_late = holder.is_impatient() || waiter.intent.deadline_ms < Some(self.now_ms());
        let is_in_the_way = match reader.style {
            _ if pending.is_empty() => false,
            Style::WithToken => holder.has_leases(),
            Style::Plain => !are_all_gets(pending, key.bytes, &mut client.repeated_bytes),
        };
        if (is_late || is_in_the_way) && !matches!(self.access, Access::ShutOut(_)) {
            holder.set_impatient(true);
            let db = &mut Keyspace::lock(self, client, [key.hash].into_iter());
            self.serve_waiter(db, key, waiter);
            // What was sent meanwhile has been waiting too.
            holder.set_impatient(is_late);
        }
    }

    /// Gives any slots that have come free to the keys that are next in line. No shard may be locked.
    #[inline]
    pub(super) fn move_lines(&self) {
        let alarm = &self.engine.cache.has_free_slots;
        if alarm.load(Ordering::Relaxed) && !matches!(self.access, Access::ShutOut(_)) {
            alarm.swap(false, Ordering::Acquire);
            self.offer_slots();
        }
    }

    #[cold]
    fn offer_slots(&self) {
        for namespace in self.namespaces().iter() {
            while let Some((number, key, slot)) = namespace.slots.next() {
                let key = key.key();
                let db = &mut Keyspace::lock_one(self, number, key);
                db.with_load(key, |load, _| load.offer(slot));
                self.serve_queue(db, key);
                db.with_load(key, |load, _| load.withdraw_offer());
            }
        }
    }

    /// Lets time pass for `count` of a shard's loads and for all that are awaited, and has the
    /// waiters tried again who could now get a lease.
    pub(super) fn tend_loads(&self, annex: &mut Annex, count: usize) {
        if annex.loads.is_active() {
            annex.loads.tend(count, self.surroundings(), &annex.waiters);
            for (db, key) in annex.waiters.keys_with_readers() {
                let at = self.surroundings().of(db, self.engine.store.key(key));
                if annex.loads.with_existing(&at, |load| load.is_open(self.now_ms())) != Some(false)
                {
                    self.note_changed(db, key);
                }
            }
        }
        annex.account_for_loads(self);
    }
}

/// Whether some input is nothing but `GET`s of one key, the last of which may be unfinished. So many
/// bytes are known to be from an earlier look, and that is brought up to date.
fn are_all_gets(input: &[u8], key: &[u8], known_bytes: &mut usize) -> bool {
    const NAME_END: usize = b"*2\r\n$3\r\nGET".len();
    let mut get = Vec::new();
    RequestWriter::new(&mut get, "GET").arg(key);
    let unknown = &input[*known_bytes..];
    *known_bytes += unknown.len() - unknown.len() % get.len();
    unknown.chunks(get.len()).all(|request| {
        let (name, rest) = request.split_at(request.len().min(NAME_END));
        name.eq_ignore_ascii_case(&get[..name.len()]) && get[name.len()..].starts_with(rest)
    })
}
