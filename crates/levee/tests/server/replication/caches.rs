//! What only levee knows, from one levee to another and as far as Redis can follow it.

use crate::harness::{Client, Launch, Server, wait_until, words};

fn cache() -> Launch {
    let namespaces = "namespace n prefix n: ttl 1h jitter 50% cache-aside yes absent-ttl 1h";
    Launch::levee().config(namespaces).with_memcached_port()
}

fn fill(client: &mut Client, key: &str, rest: &str) {
    let token = client.call(&format!("CACHE.GET {key}")).items()[2].text().to_owned();
    assert_eq!(client.integer(&format!("CACHE.FILL {key} {token} {rest}")), 1);
}

fn populate(server: &Server, suffix: &str) {
    let mut client = server.connect();
    fill(&mut client, &format!("n:tagged{suffix}"), "VALUE v TAGS t");
    fill(&mut client, &format!("n:absent{suffix}"), "ABSENT");
    client.ok(&format!("SET n:plain{suffix} v"));
    client.ok(&format!("CACHE.NAMESPACE SET made{suffix} prefix made{suffix}:"));
    server.connect_memcached().check(&[(&format!("set item{suffix} 77 1000 1|v"), "STORED")]);
}

#[test]
fn tags_absences_lifetimes_and_items_come_by_snapshot_and_by_stream() {
    let primary = cache().start();
    populate(&primary, "1");
    let mut replica = cache().flags("--appendonly yes --appendfsync always").following(&primary);
    populate(&primary, "2");
    primary.connect().call("WAITAOF 0 1 0");
    let view = |server: &Server| {
        let reads = ["CACHE.GET n:tagged#", "CACHE.GET n:absent#", "PEXPIRETIME n:plain#"];
        let reads = ["1", "2"].map(|suffix| reads.map(|it| it.replace('#', suffix))).concat();
        let mut seen = Vec::from_iter(server.connect().pipeline(reads).iter().map(words));
        seen.push(words(&server.connect().call("CACHE.NAMESPACE LIST")));
        seen.push(server.connect_memcached().call("gets item1 item2"));
        seen
    };
    assert_eq!(view(&replica), view(&primary));
    assert!(view(&replica)[4].starts_with("absent"));

    primary.connect().pipeline(["CACHE.PURGE TAG t", "WAITAOF 0 1 0"]);
    assert_eq!(replica.connect().integer("EXISTS n:tagged1 n:tagged2 n:plain1"), 1);
    primary.connect().pipeline(["CACHE.PURGE NAMESPACE n", "WAITAOF 0 1 0"]);
    assert_eq!(replica.connect().integer("DBSIZE"), 0);
    assert_eq!(primary.syncs(), [1, 0]);
    let items = primary.connect_memcached().call("gets item1 item2");
    drop(primary);
    replica.restart_with("--replicaof no one");
    assert_eq!(replica.connect().integer("DBSIZE"), 0);
    assert_eq!(replica.connect_memcached().call("gets item1 item2"), items);
}

#[test]
fn only_a_primary_grants_leases() {
    let primary = cache().start();
    let replica = cache().following(&primary);
    let [mut one, mut other] = [replica.connect(), replica.connect()];
    assert!(one.call("GET n:k").is_nil() && other.call("GET n:k").is_nil());
    assert!(one.round_trip("CACHE.GET n:k").starts_with("-READONLY"));
    assert!(replica.connect_memcached().call("set k 0 0 1|v").starts_with("SERVER_ERROR READONLY"));
    one.ok("REPLICAOF NO ONE");
    fill(&mut one, "n:k", "VALUE v");
}

#[test]
fn a_lease_does_not_outlive_a_time_as_a_replica() {
    let (server, other) = (cache().start(), cache().start());
    let mut client = server.connect();
    let token = client.call("CACHE.GET n:k").items()[2].text().to_owned();
    client.pipeline([
        "MULTI",
        &format!("REPLICAOF 127.0.0.1 {}", other.port),
        "REPLICAOF NO ONE",
        "EXEC",
    ]);
    assert_eq!(client.integer(&format!("CACHE.FILL n:k {token} VALUE old")), 0);
}

#[test]
fn a_replica_frees_expired_absences_and_keeps_no_stale_value_from_its_time_as_primary() {
    let launch = || Launch::levee().config("namespace n prefix n: stale 1h");
    let (first, heir) = (launch().start(), launch().start());
    heir.follow(&first);
    let mut client = first.connect();
    client.ok("SET n:old v PX 1");
    wait_until("it expires", || client.integer("EXISTS n:old") == 0);
    fill(&mut client, "n:none", "ABSENT PX 200");
    heir.catch_up_with(&first);
    wait_until("it is freed", || heir.connect().stat("cache_absences") == 0);
    assert!(heir.connect().round_trip("CACHE.NAMESPACE DEL n").starts_with("-READONLY"));

    heir.connect().ok("REPLICAOF NO ONE");
    first.follow(&heir);
    assert!(client.round_trip("CACHE.GET n:old").starts_with("-READONLY"));
}

#[test]
fn after_a_promotion_redis_gets_a_snapshot_if_it_may_have_missed_a_sweep() {
    let first = cache().start();
    let (heir, redis) = (cache().following(&first), Launch::reference().following(&first));
    populate(&first, "");
    // A pause holds back the primary's own sweep.
    first.connect().pipeline(["MULTI", "CACHE.PURGE TAG t", "CLIENT PAUSE 100000 WRITE", "EXEC"]);
    [&heir, &redis].iter().for_each(|replica| replica.catch_up_with(&first));
    assert_eq!(heir.connect().integer("EXISTS n:tagged"), 0);
    heir.connect().ok("REPLICAOF NO ONE");
    redis.follow(&heir);
    assert_eq!(redis.connect().integer("EXISTS n:tagged n:plain"), 1);
}

#[test]
fn a_redis_replica_keeps_nothing_that_has_been_purged() {
    let primary = cache().start();
    let replica = Launch::reference().following(&primary);
    populate(&primary, "");
    replica.catch_up_with(&primary);
    let (mut writer, mut reader) = (primary.connect(), replica.connect());
    assert_eq!(reader.integer("DBSIZE"), 2);
    writer.ok("CACHE.PURGE TAG t");
    wait_until("it is swept", || reader.integer("DBSIZE") == 1);
    writer.ok("CACHE.PURGE NAMESPACE n");
    replica.catch_up_with(&primary);
    assert_eq!(reader.integer("DBSIZE"), 0);
}

#[test]
fn a_replica_tells_its_own_clients_of_changes() {
    let primary = Server::start();
    let replica = Launch::levee().flags("--notify-keyspace-events KA").following(&primary);
    let [mut tracker, mut listener, mut reader] = [(); 3].map(|()| replica.connect());
    tracker.pipeline(["HELLO 3", "CLIENT TRACKING ON", "XLEN s"]);
    listener.call("SUBSCRIBE __keyspace@0__:s");
    reader.send("XREAD BLOCK 0 STREAMS s 0");
    primary.connect().call("XADD s 1-1 a b");
    assert_eq!(words(&tracker.read()), "invalidate s");
    assert_eq!(words(&listener.read()), "message __keyspace@0__:s xadd");
    assert_eq!(words(&reader.read()), "s 1-1 a b");
}
