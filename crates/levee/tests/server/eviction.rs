//! `maxmemory`, and which keys each policy gives up. Policies may sample, so tests count shares.

use std::ops::Range;

use crate::harness::{Client, MB, Server, wait_until};

const OOM: &str = "-OOM command not allowed when used memory > 'maxmemory'.\r\n";

const VALUE_BYTES: usize = 1000;
const ROOM_BYTES: usize = 8 * MB;
/// More keys than there is room for, whatever a key costs beyond its value.
const TOO_MANY: usize = 12_000;

const LASTING: &str = "EX 100000";
const PERMANENT: &str = "";

/// A server with room for about 8,000 values.
struct Cache {
    client: Client,
    maxmemory: usize,
    value: String,
    _server: Server,
}

impl Cache {
    fn start(policy: &str) -> Self {
        let server = Server::with(&format!("--maxmemory-policy {policy}"));
        let mut client = server.connect();
        let maxmemory = client.stat("used_memory") + ROOM_BYTES;
        client.ok(&format!("CONFIG SET maxmemory {maxmemory}"));
        Self { client, maxmemory, value: "v".repeat(VALUE_BYTES), _server: server }
    }

    /// Writes keys, none of which may be refused.
    #[track_caller]
    fn write(&mut self, prefix: &str, numbers: Range<usize>, expiry: &str) {
        self.client.for_each(numbers, |n| format!("SET {prefix}:{n} {} {expiry}", self.value));
    }

    /// Writes keys that do not expire until one is refused, and returns how many were stored.
    fn write_until_refused(&mut self, prefix: &str) -> usize {
        for n in 0..TOO_MANY {
            let reply = self.client.call(&format!("SET {prefix}:{n} {}", self.value));
            if reply.is_error() {
                assert_eq!(reply.wire(), OOM);
                return n;
            }
        }
        panic!("no write was refused");
    }

    /// How many of these keys remain. Asking does not count as using them.
    fn remaining(&mut self, prefix: &str, numbers: Range<usize>) -> usize {
        let keys: String = numbers.map(|n| format!(" {prefix}:{n}")).collect();
        self.client.integer(&format!("EXISTS{keys}")) as usize
    }

    /// Writes a hundred keys that are never read for each round, while the oldest 200 keys are
    /// read in every round. Returns what percentage of those hot keys remains.
    fn churn_past_hot_keys(&mut self, rounds: usize) -> usize {
        const HOT: usize = 200;
        self.write("hot", 0..HOT, LASTING);
        self.write("old", 0..5000, LASTING);
        if self.client.setting("maxmemory-policy").ends_with("lru") {
            // Recency is measured in seconds.
            wait_until("the keys have aged", || {
                self.client.integer("OBJECT IDLETIME old:4999") > 0
            });
        }
        for round in 0..rounds {
            self.client.for_each(0..HOT, |n| format!("GET hot:{n}"));
            self.write("new", round * 100..(round + 1) * 100, LASTING);
        }
        assert!(self.client.stat("evicted_keys") > 2000);
        self.remaining("hot", 0..HOT) * 100 / HOT
    }

    #[track_caller]
    fn assert_about_full(&mut self) {
        let used = self.client.stat("used_memory");
        let about = self.maxmemory - ROOM_BYTES / 4..self.maxmemory + ROOM_BYTES / 20;
        assert!(about.contains(&used), "{used} bytes are used of {}", self.maxmemory);
    }
}

fn assert_makes_room_for_every_write(policy: &str) {
    let mut cache = Cache::start(policy);
    cache.write("key", 0..TOO_MANY, PERMANENT);
    cache.assert_about_full();

    // Each of these needs hundreds of victims.
    cache.value = "v".repeat(MB / 4);
    for n in 0..10 {
        cache.write("large", n..n + 1, PERMANENT);
    }
    cache.assert_about_full();

    let counts = cache.client.pipeline(["MULTI", "DBSIZE", "INFO stats", "EXEC"]).remove(3);
    let evicted = TOO_MANY as i64 + 10 - counts.items()[0].integer();
    assert!(counts.items()[1].text().contains(&format!("\nevicted_keys:{evicted}\r")), "{policy}");
}

#[test]
fn noeviction_refuses_writes_until_keys_are_deleted() {
    let mut cache = Cache::start("noeviction");
    let stored = cache.write_until_refused("key");
    cache.assert_about_full();

    // Well past the limit, so that no small write can find a corner to fit in.
    cache.client.ok(&format!("CONFIG SET maxmemory {}", cache.maxmemory - MB));
    cache.client.check(&[
        ("SET k v", OOM),
        ("APPEND key:0 v", OOM),
        ("INCR n", OOM),
        ("COPY key:0 k", OOM),
        ("STRLEN key:0", ":1000\r\n"),
        ("MULTI", "+OK\r\n"),
        ("SET k v", OOM),
        ("EXEC", "-EXECABORT Transaction discarded because of previous errors.\r\n"),
    ]);
    assert_eq!(cache.remaining("key", 0..stored), stored);

    cache.client.for_each(0..stored / 2, |n| format!("DEL key:{n}"));
    cache.write("again", 0..1000, PERMANENT);
    assert_eq!(cache.client.stat("evicted_keys"), 0);
}

#[test]
fn no_write_is_refused_while_any_key_can_be_evicted() {
    for policy in ["allkeys-lru", "allkeys-lfu", "allkeys-random"] {
        assert_makes_room_for_every_write(policy);
    }
}

#[test]
fn volatile_policies_evict_only_keys_that_expire() {
    for policy in ["volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"] {
        let mut cache = Cache::start(policy);
        cache.write("permanent", 0..5000, PERMANENT);
        cache.write("volatile", 0..5000, LASTING);
        cache.assert_about_full();

        let stored = cache.write_until_refused("more");
        assert_eq!(cache.remaining("volatile", 0..5000), 0, "{policy}");
        assert_eq!(cache.client.integer("DBSIZE") as usize, 5000 + stored, "{policy}");
    }
}

#[test]
fn keys_are_evicted_from_a_database_other_than_the_one_written() {
    let mut cache = Cache::start("volatile-lru");
    cache.write("volatile", 0..TOO_MANY, LASTING);
    cache.client.ok("SELECT 1");
    cache.write("permanent", 0..4000, PERMANENT);
    cache.assert_about_full();
}

/// Evicting at random would leave about 65% of them.
fn assert_keeps_hot_keys(policy: &str) {
    let percent = Cache::start(policy).churn_past_hot_keys(60);
    assert!(percent >= 85, "{policy} kept {percent}% of the hot keys");
}

#[test]
fn lru_keeps_hot_keys() {
    assert_keeps_hot_keys("allkeys-lru");
    assert_keeps_hot_keys("volatile-lru");
}

#[test]
fn lfu_keeps_hot_keys() {
    assert_keeps_hot_keys("allkeys-lfu");
    assert_keeps_hot_keys("volatile-lfu");
}

#[test]
fn volatile_ttl_evicts_the_keys_that_expire_soonest() {
    let mut cache = Cache::start("volatile-ttl");
    cache.write("late", 0..1000, "EX 900000");
    cache.write("soon", 0..TOO_MANY, "EX 1000");
    let remaining = cache.remaining("late", 0..1000);
    assert!(remaining >= 950, "{remaining} of 1000 remain");
}

#[test]
fn lowering_maxmemory_evicts_with_no_further_write() {
    let mut cache = Cache::start("allkeys-lru");
    cache.write("key", 0..TOO_MANY, PERMANENT);
    cache.maxmemory -= ROOM_BYTES / 2;
    cache.client.ok(&format!("CONFIG SET maxmemory {}", cache.maxmemory));
    wait_until("half the keys are gone", || {
        cache.client.stat("used_memory") < cache.maxmemory + ROOM_BYTES / 20
    });
    cache.assert_about_full();
}

#[test]
fn a_new_policy_applies_to_the_keys_already_stored() {
    let mut cache = Cache::start("noeviction");
    let stored = cache.write_until_refused("old");
    cache.client.ok("CONFIG SET maxmemory-policy allkeys-lfu");
    cache.write("new", 0..4000, PERMANENT);
    assert!(cache.remaining("old", 0..stored) < stored);
    cache.assert_about_full();
}

mod beyond_redis {
    use super::*;

    #[test]
    fn the_fifo_policies_refuse_no_write() {
        assert_makes_room_for_every_write("allkeys-fifo");
        assert_makes_room_for_every_write("allkeys-s3fifo");
    }

    #[test]
    fn s3fifo_keeps_hot_keys() {
        assert_keeps_hot_keys("allkeys-s3fifo");
    }

    /// Evicting at random would leave about 40% of them.
    #[test]
    fn fifo_drops_the_oldest_keys_though_they_are_read() {
        let percent = Cache::start("allkeys-fifo").churn_past_hot_keys(100);
        assert!(percent <= 15, "{percent}% of the oldest keys remain");
    }
}
