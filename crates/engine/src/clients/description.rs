//! A client as a line of `CLIENT LIST`, which the ACL log quotes too.

use super::{Details, Door, Profile};
use crate::tracking::Route;

impl Profile {
    pub(crate) fn describe(&self, now_ms: i64) -> String {
        let user = String::from_utf8_lossy(&self.account().name).into_owned();
        let Details { name, library_name, library_version, activity, buffers, .. } =
            &*self.details.lock();
        let (route, [channels, patterns, shard_channels]) =
            (self.route.lock(), activity.subscriptions);
        let flags = [
            (activity.is_monitor, 'O'),
            (activity.is_replica, 'S'),
            (self.peer.door == Door::Primary, 'M'),
            (activity.subscriptions != [0; 3], 'P'),
            (activity.queued_commands.is_some(), 'x'),
            (activity.is_parked, 'b'),
            (route.is_some(), 't'),
            (route.as_ref().is_some_and(|route| route.is_broken), 'R'),
            (route.as_ref().is_some_and(|route| route.is_broadcast), 'B'),
            (self.peer.door == Door::Unix, 'U'),
            (activity.no_evict, 'e'),
            (activity.no_touch, 'T'),
        ];
        let flags: String =
            flags.iter().filter_map(|&(is_set, flag)| is_set.then_some(flag)).collect();
        // Parsers expect every field that Redis has, including those for buffers that levee lacks.
        format!(
            "id={} addr={} laddr={} fd={} name={name} age={} idle={} flags={} db={} sub={channels} \
             psub={patterns} ssub={shard_channels} multi={} watch={} qbuf={} qbuf-free=0 argv-mem=0 \
             multi-mem={} rbs=0 rbp=0 obl=0 oll=0 omem={} tot-mem={} events={} cmd={} user={user} \
             redir={} resp={} lib-name={library_name} lib-ver={library_version}\n",
            self.id,
            self.peer.address,
            self.peer.local_address,
            self.peer.fd,
            seconds_since(self.connected_ms, now_ms),
            seconds_since(activity.last_ms, now_ms),
            if flags.is_empty() { "N" } else { &flags },
            activity.db,
            activity.queued_commands.map_or(-1, |count| count as i64),
            activity.watched_keys,
            buffers.input_bytes,
            buffers.state_bytes,
            buffers.output_bytes,
            buffers.total_bytes(),
            if buffers.output_bytes > 0 { "rw" } else { "r" },
            activity.last_command.unwrap_or("NULL"),
            Route::redirect_id(route.as_ref()),
            activity.resp as u8,
        )
    }
}

pub(crate) fn seconds_since(then_ms: i64, now_ms: i64) -> i64 {
    (now_ms - then_ms).max(0) / 1000
}
