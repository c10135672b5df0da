//! What levee promises and Redis does not, or does in another way.

mod always;
mod crashes;
mod failures;
mod instants;
mod starting;
mod stopping;

use rustix::process::Signal;

use super::*;
use crate::harness::{FaultyDisk, KB, Launch, MB, wait_until};

const HOLD_SNAPSHOT: &str = "hold write snapshot";
const HOLD_SYNC: &str = "hold sync log";

/// Starts a script that runs until it is killed, and returns once other clients are told so.
fn run_away(server: &Server, client: &mut Client, first: &str) {
    let mut other = server.connect();
    other.ok("CONFIG SET busy-reply-threshold 10");
    client.send(&format!("EVAL '{first} while true do end' 0"));
    wait_until("the server is busy", || other.call("PING").is_error());
}

/// Has a server of one thread find everything that `send` sends in a single turn.
fn in_one_turn(server: &Server, send: impl FnOnce()) {
    server.process().signal(Signal::STOP);
    wait_until("it has stopped", || server.process().is_stopped());
    send();
    server.process().signal(Signal::CONT);
}

/// Adds `count` keys of a kilobyte that does not compress.
fn add_bulk(client: &mut Client, count: usize) {
    let value = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(KB));
    client.for_each(0..count, |n| format!("SET bulk:{n} {value}"));
}
