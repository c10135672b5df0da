//! Random commands go to a primary, and its replicas must hold the same.

use std::thread;

use super::replay::{SMALL_FORMS, Workload};
use super::{Contents, SHARED_FLAGS};
use crate::harness::{Launch, Server, seeds_or, wait_until};

/// Replicas of each kind, of which the last joins part of the way through.
fn replicate(primary: Launch, replicas: &[Launch], seed: u64) -> (Contents, Vec<Server>) {
    let forms = if seed.is_multiple_of(2) { SMALL_FORMS } else { "" };
    let primary = primary.eager().flags(SHARED_FLAGS).flags(forms).start();
    let (late, early) = replicas.split_last().unwrap();
    let mut servers = Vec::from_iter(early.iter().map(|it| it.clone().following(&primary)));
    let mut watcher = primary.connect();
    thread::scope(|scope| {
        let workload = scope.spawn(|| Workload::run(&primary, seed));
        wait_until("there is something to send", || {
            watcher.stat("total_commands_processed") > 3000
        });
        drop(watcher);
        servers
            .push(late.clone().flags(&format!("--replicaof 127.0.0.1 {}", primary.port)).start());
        workload.join().unwrap();
    });
    let held = Contents::of(&primary);
    servers.iter().for_each(|server| server.catch_up_with(&primary));
    assert_eq!(primary.syncs()[0], servers.len(), "no replica has had to begin again");
    (held, servers)
}

#[test]
fn every_server_follows_levee_to_what_it_holds() {
    for seed in seeds_or(0..1) {
        let logging = Launch::levee().flags("--appendonly yes");
        let replicas = [logging, Launch::reference(), Launch::valkey(), Launch::levee()];
        let (held, mut servers) = replicate(Launch::levee(), &replicas, seed);
        servers[0].shut_down("");
        servers[0].restart_with("--replicaof no one");
        for (number, server) in servers.iter().enumerate() {
            Contents::of(server).assert_same_as(&held, &format!("replica {number}, seed {seed}"));
        }
    }
}

/// These servers do not pass on all that they hold. So each key must be as it is on them, or on a
/// replica of their own kind.
fn assert_follows(peer: fn() -> Launch, default_seed: u64, shared: fn(Contents) -> Contents) {
    for seed in seeds_or(default_seed..default_seed + 1) {
        let (held, servers) = replicate(peer(), &[peer(), Launch::levee(), peer()], seed);
        let [expected, actual] = [0, 1].map(|at| shared(Contents::of(&servers[at])));
        actual.assert_same_as_either(&expected, &shared(held), &format!("seed {seed}"));
    }
}

#[test]
fn levee_follows_redis() {
    assert_follows(Launch::reference, 1, |all| all);
}

#[test]
fn levee_follows_current_redis() {
    assert_follows(Launch::current_redis, 2, Contents::without_entries_read);
}

#[test]
fn levee_follows_valkey() {
    assert_follows(Launch::valkey, 0, |all| all);
}
