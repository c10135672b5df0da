//! `MONITOR`: showing clients each command that runs.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use levee_protocol::Encoded;
use parking_lot::Mutex;

use crate::args::Request;
use crate::clients::{Audience, Door, Profile};
use crate::command::Flag;
use crate::host::Host;
use crate::inbox::Notice;
use crate::session::{Client, Context};

#[derive(Default)]
pub(crate) struct Monitors {
    are_present: AtomicBool,
    audience: Mutex<Audience>,
}

impl Monitors {
    #[inline]
    pub(crate) fn are_present(&self) -> bool {
        self.are_present.load(Ordering::Relaxed)
    }

    pub(crate) fn add(&self, client: &Arc<Profile>) {
        let mut audience = self.audience.lock();
        audience.add(client);
        self.are_present.store(true, Ordering::Relaxed);
    }

    pub(crate) fn remove(&self, client: &Profile) {
        let mut audience = self.audience.lock();
        audience.remove(client);
        self.are_present.store(!audience.is_empty(), Ordering::Relaxed);
    }

    /// Shows a command. If its keys are still locked, lines come in the order of their effects.
    #[inline]
    pub(crate) fn show(&self, client: &Client, request: &Request, host: &dyn Host) {
        if self.are_present() && !request.target.command.has(Flag::Admin) {
            self.send(client, request, host);
        }
    }

    #[cold]
    fn send(&self, client: &Client, request: &Request, host: &dyn Host) {
        // The clock is read under the lock, so that times never go back.
        let audience = self.audience.lock();
        let line = line(client, request, host.now_us());
        audience.deliver(&Arc::new(Notice::Plain(Encoded::new(|out| out.status(&line)))), host);
    }
}

fn line(client: &Client, request: &Request, now_us: i64) -> Vec<u8> {
    let peer = &client.profile.peer;
    let (scheme, source) = match client.context {
        Context::Script => ("", "lua"),
        _ if peer.door == Door::Unix => ("unix:", peer.address.trim_end_matches(":0")),
        _ => ("", peer.address.as_str()),
    };
    let (seconds, micros, db) = (now_us / 1_000_000, now_us % 1_000_000, client.db);
    let mut line = format!("{seconds}.{micros:06} [{db} {scheme}{source}]").into_bytes();
    for arg in request.redacted_args() {
        line.extend_from_slice(b" \"");
        arg.iter().for_each(|&byte| escape(byte, &mut line));
        line.push(b'"');
    }
    line
}

fn escape(byte: u8, line: &mut Vec<u8>) {
    match byte {
        0x07 => line.extend_from_slice(br"\a"),
        0x08 => line.extend_from_slice(br"\b"),
        b'\\' | b'"' => line.extend_from_slice(&[b'\\', byte]),
        b' '..=b'~' => line.push(byte),
        _ => _ = write!(line, "{}", byte.escape_ascii()),
    }
}
