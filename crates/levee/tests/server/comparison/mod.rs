//! The same random commands go to levee and to Redis 7.4, and the replies must be the same.
//! With half of the seeds, so must the keyspace events and the invalidations.
//!
//! | Variable | Default | Meaning |
//! | --- | --- | --- |
//! | `LEVEE_TEST_SEEDS` | `0..8` | One seed, or a range of them |
//! | `LEVEE_TEST_REQUESTS` | `5000` | How many requests each seed sends |
//!
//! A new command needs a line in its family's file, in the notation of [`grammar`].

mod arguments;
mod command_table;
mod contents;
mod families;
mod generator;
mod grammar;
mod listener;
mod replay;
mod replicas;
mod rule;
mod run;

use std::env;
use std::ops::Range;

use crate::harness::{Launch, Server, seeds_or};
pub use contents::Contents;
use families::{BASICS, Mix};
use run::compare;

/// A low limit on strings also bounds the work of `LCS` and `SETRANGE`, and is within their reach.
const SHARED_FLAGS: &str = "--proto-max-bulk-len 1mb";

fn start(launch: Launch) -> Server {
    launch.flags(SHARED_FLAGS).start()
}

fn seeds() -> Range<u64> {
    seeds_or(0..8)
}

fn requests_per_seed() -> usize {
    let text = env::var("LEVEE_TEST_REQUESTS");
    text.map_or(5000, |text| text.parse().expect("LEVEE_TEST_REQUESTS is a number"))
}

fn assert_same(
    subject: fn() -> Launch,
    reference: fn() -> Launch,
    flags: &str,
    mix: Mix,
    seeds: impl Iterator<Item = u64>,
) {
    for seed in seeds {
        let [subject, reference] = [subject, reference].map(|launch| start(launch().flags(flags)));
        if let Err(difference) = compare(&subject, &reference, mix, seed, requests_per_seed()) {
            panic!("With the flags [{flags}]: {difference}");
        }
    }
}

/// Compares levee with Redis, sharing the seeds among some sets of flags for both servers.
fn assert_answers_as_redis_does(mix: Mix, settings: &[&str]) {
    assert_answers_as(Launch::reference, mix, settings);
}

/// The same with any `reference`, such as [`Launch::current_redis`].
fn assert_answers_as(reference: fn() -> Launch, mix: Mix, settings: &[&str]) {
    for (position, flags) in settings.iter().enumerate() {
        let turns = [format!("{flags} {}", listener::FLAGS), flags.to_string()];
        for (turn, flags) in turns.iter().enumerate() {
            let share = turn * settings.len() + position;
            let own = seeds().filter(|seed| *seed as usize % (2 * settings.len()) == share);
            assert_same(Launch::levee, reference, flags, mix, own);
        }
    }
}

#[test]
fn levee_answers_as_redis_does() {
    assert_answers_as_redis_does(BASICS, &[""]);
}

/// If this fails, a grammar lets in chance or the clock, and its rule does not allow for that.
#[test]
fn redis_answers_as_redis_does() {
    assert_same(Launch::reference, Launch::reference, listener::FLAGS, BASICS, 0..2);
}

#[test]
fn a_different_reply_is_reported_with_its_seed() {
    let subject = start(Launch::reference().flags("--databases 15"));
    let report = compare(&subject, &start(Launch::reference()), BASICS, 7, 5000).unwrap_err();
    assert!(report.contains("LEVEE_TEST_SEEDS=7"), "{report}");
    assert!(report.contains("DB index is out of range"), "{report}");
}

#[test]
fn a_missing_event_is_reported() {
    let subject = start(Launch::reference().flags("--notify-keyspace-events AKEm"));
    let reference = start(Launch::reference().flags(listener::FLAGS));
    let report = compare(&subject, &reference, BASICS, 0, 5000).unwrap_err();
    assert!(report.contains("the events differ") && report.contains("new"), "{report}");
}

#[test]
fn a_different_keyspace_is_reported() {
    for change in ["DEL k", "SET other v", "APPEND k v", "PERSIST k", "PEXPIREAT k 9000000000001"] {
        let [subject, reference] = [(); 2].map(|()| start(Launch::reference()));
        subject.connect().pipeline(["SELECT 9", "SET k v PXAT 9000000000000", change]);
        reference.connect().pipeline(["SELECT 9", "SET k v PXAT 9000000000000"]);
        let report = compare(&subject, &reference, BASICS, 0, 0).expect_err(change);
        assert!(report.contains("database 9"), "{report}");
    }
}
