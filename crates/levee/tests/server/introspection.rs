//! What the server says of itself and its keys: `INFO`, `SLOWLOG`, `MEMORY` and `OBJECT`.

use crate::harness::{Client, KB, MB, Reply, Server, noise, wait_until};

#[test]
fn info_has_the_fields_that_monitoring_reads() {
    let server = Server::with("--maxmemory 100mb --maxmemory-policy allkeys-lru");
    let mut clients = server.connect_several();
    let info = clients[0].info("");
    info.check(&[
        ("redis_mode", "standalone"),
        ("process_id", &server.process().id.to_string()),
        ("tcp_port", &server.port.to_string()),
        ("connected_clients", "6"),
        ("maxmemory", "104857600"),
        ("maxmemory_human", "100.00M"),
        ("maxmemory_policy", "allkeys-lru"),
        ("loading", "0"),
        ("role", "master"),
        ("connected_slaves", "0"),
        ("master_repl_offset", "0"),
        ("rdb_last_bgsave_status", "ok"),
        ("cluster_enabled", "0"),
    ]);
    assert_eq!([info["run_id"].len(), info["master_replid"].len()], [40, 40]);
    for name in ["uptime_in_seconds", "used_memory_rss", "used_memory_peak", "used_cpu_user"] {
        assert!(info[name].parse::<f64>().is_ok(), "{name}");
    }
}

#[test]
fn info_gives_only_the_sections_asked_for() {
    let server = Server::start();
    let mut client = server.connect();
    for (sections, expected) in [
        ("memory", &["# Memory"][..]),
        ("KEYSPACE clients", &["# Clients", "# Keyspace"]),
        ("modules", &["# Modules"]),
        ("nosuch", &[]),
    ] {
        let reply = client.call(&format!("INFO {sections}"));
        let headings = reply.text().lines().filter(|line| line.starts_with('#'));
        assert_eq!(Vec::from_iter(headings), expected, "{sections}");
    }
    client.call("HELLO 3");
    client.check(&[("INFO keyspace", "=16\r\ntxt:# Keyspace\r\n\r\n")]);
}

#[test]
fn info_counts_the_keys_of_each_database_in_use() {
    let server = Server::start();
    let mut client = server.connect();
    client.pipeline(["MSET a 1 b 2 c 3", "EXPIRE a 1000", "MOVE b 3"]);
    let keyspace = client.info("keyspace");
    assert!(keyspace["db0"].starts_with("keys=2,expires=1,avg_ttl="), "{keyspace:?}");
    assert!(keyspace["db3"].starts_with("keys=1,expires=0,avg_ttl=0"), "{keyspace:?}");
    assert!(!keyspace.has("db1"));
}

#[test]
fn counters_sum_over_every_connection_until_they_are_reset() {
    let server = Server::start();
    let mut clients = server.connect_several();
    for client in &mut clients {
        client.pipeline(["SET k v", "GET k", "MGET k none none", "GET none", "INCR k", "GET"]);
    }
    let [client, ..] = &mut clients;
    let info = client.info("all");
    info.check(&[
        ("keyspace_hits", "12"),
        ("keyspace_misses", "18"),
        ("total_error_replies", "12"),
        ("errorstat_ERR", "count=12"),
    ]);
    for (command, calls, failures) in [
        ("cmdstat_get", "calls=12,", "rejected_calls=6,failed_calls=0"),
        ("cmdstat_incr", "calls=6,", "rejected_calls=0,failed_calls=6"),
    ] {
        assert!(info[command].starts_with(calls), "{}", &info[command]);
        assert!(info[command].ends_with(failures), "{}", &info[command]);
    }

    client.ok("CONFIG RESETSTAT");
    let info = client.info("all");
    info.check(&[("keyspace_hits", "0"), ("keyspace_misses", "0"), ("connected_clients", "6")]);
    assert!(!info.has("cmdstat_get") && !info.has("errorstat_ERR"));
}

#[test]
fn info_counts_what_clients_watch_and_wait_for() {
    let server = Server::start();
    let [mut observer, mut others @ ..] = server.connect_several();
    observer.ok("XGROUP CREATE s g $ MKSTREAM");
    others[0].ok("WATCH a b");
    others[1].ok("WATCH b c");
    others[2].send("BLPOP x y 0");
    others[3].send("BLPOP y 1000");
    others[4].send("XREADGROUP GROUP g c BLOCK 0 STREAMS s >");
    wait_until("three are blocked", || observer.stat("blocked_clients") == 3);
    observer.info("clients").check(&[
        ("watching_clients", "2"),
        ("total_watched_keys", "3"),
        ("clients_in_timeout_table", "1"),
        ("total_blocking_keys", "3"),
        ("total_blocking_keys_on_nokey", "1"),
    ]);
}

#[test]
fn a_wait_that_is_ended_with_an_error_is_a_failed_call() {
    let server = Server::start();
    let (mut admin, mut waiter) = (server.connect(), server.connect());
    let id = waiter.integer("CLIENT ID");
    waiter.send("BLPOP k 0");
    wait_until("it is blocked", || admin.integer(&format!("CLIENT UNBLOCK {id} ERROR")) == 1);
    assert!(waiter.read().is_error());
    let info = admin.info("all");
    info.check(&[("errorstat_UNBLOCKED", "count=1")]);
    assert!(info["cmdstat_blpop"].ends_with("failed_calls=1"), "{}", &info["cmdstat_blpop"]);
}

fn fail_with(client: &mut Client, message: &str) {
    assert!(client.call(&format!("EVAL 'return {{err = ARGV[1]}}' 0 '{message}'")).is_error());
}

#[test]
fn an_error_is_counted_under_its_first_word_if_that_is_short() {
    let server = Server::start();
    let (mut client, longest) = (server.connect(), "L".repeat(30));
    for message in ["alone", &format!("{longest} x"), &format!("{longest}L x"), "a:b#c x"] {
        fail_with(&mut client, message);
    }
    client.info("errorstats").check(&[
        ("errorstat_ERR", "count=2"),
        (&format!("errorstat_{longest}"), "count=1"),
        ("errorstat_a_b_c", "count=1"),
    ]);
}

#[test]
fn too_many_error_codes_turn_their_counts_off_until_a_reset() {
    let server = Server::start();
    let mut clients = server.connect_several();
    (0..128).for_each(|n| fail_with(&mut clients[n % 6], &format!("E{n} invented")));
    let [client, ..] = &mut clients;
    assert_eq!(client.call("INFO errorstats").text().matches(":count=1\r\n").count(), 128);

    fail_with(client, "ANOTHER one");
    let disabled = "# Errorstats\r\nerrorstat_ERRORSTATS_DISABLED:count=1\r\n";
    assert_eq!(client.call("INFO errorstats").text(), disabled);
    assert_eq!(client.stat("total_error_replies"), 129);

    client.ok("CONFIG RESETSTAT");
    fail_with(client, "ANOTHER one");
    client.info("errorstats").check(&[("errorstat_ANOTHER", "count=1")]);
}

#[test]
fn info_counts_scripts_and_functions_with_their_memory() {
    let server = Server::start();
    let (mut client, comment) = (server.connect(), format!("--{}", "-".repeat(10 * KB)));
    let register = |name| format!("redis.register_function(\"{name}\", function() end)");
    client.pipeline([
        format!("SCRIPT LOAD 'return 1 {comment}'"),
        format!("FUNCTION LOAD '#!lua name=lib\n{} {} {comment}'", register("f"), register("g")),
    ]);
    client.info("memory").check(&[
        ("number_of_cached_scripts", "1"),
        ("number_of_functions", "2"),
        ("number_of_libraries", "1"),
    ]);
    for name in ["scripts_eval", "functions", "vm_eval", "vm_functions"] {
        assert!(client.stat(&format!("used_memory_{name}")) > 10 * KB, "{name}");
    }
    assert!(client.call("MEMORY STATS").field("lua.caches").integer() as usize > 10 * KB);
}

fn logged_commands(client: &mut Client, count: i64) -> Vec<String> {
    let words =
        |entry: &Reply| Vec::from_iter(entry.items()[3].items().iter().map(Reply::text)).join(" ");
    client.call(&format!("SLOWLOG GET {count}")).items().iter().map(words).collect()
}

#[test]
fn slowlog_keeps_the_latest_slow_commands_of_every_connection() {
    let server = Server::with("--slowlog-log-slower-than 0 --slowlog-max-len 4");
    let mut clients = server.connect_several();
    for (n, client) in clients.iter_mut().enumerate() {
        client.call(&format!("GET key:{n}"));
    }
    let [client, ..] = &mut clients;
    assert_eq!(logged_commands(client, -1), ["GET key:5", "GET key:4", "GET key:3", "GET key:2"]);

    client.ok("CLIENT SETNAME web");
    let log = client.call("SLOWLOG GET 2");
    let [newest, older] = [0, 1].map(|at| log.items()[at].items());
    assert_eq!(newest[0].integer(), older[0].integer() + 1);
    assert_eq!([newest[4].text(), newest[5].text()], [&client.address().to_string(), "web"]);

    client.check(&[
        ("SLOWLOG LEN", ":4\r\n"),
        ("CONFIG SET slowlog-log-slower-than -1", "+OK\r\n"),
        ("SLOWLOG RESET", "+OK\r\n"),
        ("SLOWLOG LEN", ":0\r\n"),
    ]);
}

#[test]
fn slowlog_hides_passwords_and_shortens_long_commands() {
    let server = Server::with("--slowlog-log-slower-than 0");
    let mut client = server.connect();
    for (request, logged) in [
        ("CONFIG SET requirepass secret".into(), "CONFIG SET requirepass (redacted)".into()),
        ("AUTH secret".into(), "AUTH (redacted)".into()),
        ("AUTH default secret".into(), "AUTH (redacted) (redacted)".into()),
        ("HELLO 2 AUTH default secret".into(), "HELLO 2 AUTH (redacted) (redacted)".into()),
        (format!("GET {}", "k".repeat(130)), format!("GET {}... (2 more bytes)", "k".repeat(128))),
        (
            format!("DEL{}", " k".repeat(40)),
            format!("DEL{} ... (10 more arguments)", " k".repeat(30)),
        ),
    ] {
        client.call(&request);
        assert_eq!(logged_commands(&mut client, 1), [logged]);
    }
}

#[test]
fn memory_usage_follows_the_size_of_the_value() {
    let server = Server::start();
    let mut client = server.connect();
    for len in [10, KB, 100 * KB, MB] {
        client.call_binary(&[b"SET", b"k", &noise(len)]);
        let usage = client.integer("MEMORY USAGE k SAMPLES 0") as usize;
        assert!((len..2 * len + 100).contains(&usage), "{usage} bytes for a value of {len}");
    }
    client
        .check(&[("MEMORY USAGE none", "$-1\r\n"), ("MEMORY USAGE k X", "-ERR syntax error\r\n")]);
}

#[test]
fn memory_stats_account_for_the_keys() {
    let server = Server::start();
    let mut client = server.connect();
    let value = "v".repeat(KB);
    client.for_each(0..2000, |n| format!("SET key:{n} {value}"));
    let stats = client.call("MEMORY STATS");
    assert_eq!(stats.field("keys.count").integer(), 2000);
    for name in ["dataset.bytes", "total.allocated", "peak.allocated"] {
        assert!(stats.field(name).integer() as usize >= 2000 * KB, "{name}");
    }
}

#[test]
fn object_encoding_follows_the_bytes_and_whether_they_were_edited() {
    let server = Server::start();
    let mut client = server.connect();
    for (change, encoding) in [
        ("SET k 123456", "int"),
        ("SET k -9223372036854775808", "int"),
        ("SET k 9223372036854775808", "embstr"),
        ("SET k 007", "embstr"),
        ("SET k ''", "embstr"),
        (&format!("SET k {}", "v".repeat(44)), "embstr"),
        (&format!("SET k {}", "v".repeat(45)), "raw"),
        ("SET k 123456", "int"),
        ("APPEND k 7", "raw"),
        ("INCR k", "int"),
        ("SETRANGE k 0 9", "raw"),
        ("SET k v", "embstr"),
    ] {
        client.call(change);
        assert_eq!(client.call("OBJECT ENCODING k").text(), encoding, "{change}");
        assert_eq!(client.integer("OBJECT REFCOUNT k"), 1, "{change}");
    }
}

#[test]
fn object_freq_grows_with_use_under_lfu() {
    let server = Server::with("--maxmemory-policy allkeys-lfu");
    let mut client = server.connect();
    client.ok("MSET hot v cold v");
    client.for_each(0..1000, |_| "GET hot".into());
    assert!(client.integer("OBJECT FREQ hot") > client.integer("OBJECT FREQ cold"));
    assert!(client.call("OBJECT IDLETIME hot").is_error());
}

mod beyond_redis {
    use super::*;

    /// Client libraries decide what to send by the name and version of the server.
    #[test]
    fn levee_presents_itself_as_redis_7_4() {
        let server = Server::start();
        let mut client = server.connect();
        let hello = client.call("HELLO");
        assert_eq!(["server", "version"].map(|name| hello.field(name).text()), ["redis", "7.4.0"]);
        assert_eq!(hello.field("id").integer(), client.integer("CLIENT ID"));
        client
            .info("server")
            .check(&[("redis_version", "7.4.0"), ("levee_version", env!("CARGO_PKG_VERSION"))]);
    }

    #[test]
    fn small_integers_are_not_shared_between_keys() {
        let server = Server::start();
        server.connect().check(&[("MSET a 1 b 1", "+OK\r\n"), ("OBJECT REFCOUNT a", ":1\r\n")]);
    }
}
