//! Replicas, between levee, Redis and Valkey in every direction.

#[path = "replication"]
mod beyond_redis {
    mod caches;
    mod losses;
    mod sentinel;
    mod snapshots;
}
mod links;
mod roles;

use crate::harness::{Launch, Server};

fn pair() -> (Server, Server) {
    let primary = Launch::levee().eager().start();
    let replica = Launch::levee().following(&primary);
    (primary, replica)
}

/// levee with itself, and on either side of Redis.
fn every_pairing(test: impl Fn(Launch, Launch)) {
    let [levee, redis] = [Launch::levee(), Launch::reference()].map(Launch::eager);
    for (primary, replica) in [(&levee, &levee), (&levee, &redis), (&redis, &levee)] {
        test(primary.clone(), replica.clone());
    }
}

/// Ends a replica's connection, and keeps it from making another until `meanwhile` has returned.
fn while_cut_off(primary: &Server, replica: &Server, meanwhile: impl FnOnce()) {
    let _frozen = replica.process().freeze();
    assert_eq!(primary.connect().integer("CLIENT KILL TYPE replica"), 1);
    meanwhile();
}
