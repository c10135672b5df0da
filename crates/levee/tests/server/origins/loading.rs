//! Reading through to a database.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::shop::{Cache, FOLLOW, QUERY, Shop};
use crate::harness::{Product, wait_until, words};

pub fn a_thousand_clients_that_miss_one_key_cause_one_query(product: Product) {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let mut shop = Shop::new(product);
    let mut cache = shop.levee(QUERY);
    let mut locker = shop.database.sql(&shop.name);
    locker.run(shop.either("BEGIN; LOCK products", "LOCK TABLES products WRITE"));
    let mut clients = Vec::from_iter((0..1000).map(|_| cache.server.connect()));
    clients.iter_mut().for_each(|client| client.send("GET n:1"));
    cache.until_figure("loads_saved", 999);
    let waiting = shop.either(
        "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()",
        "SELECT count(*) FROM information_schema.PROCESSLIST WHERE STATE LIKE 'Waiting for table%' AND DB = DATABASE()",
    );
    wait_until("the query is waiting", || shop.run(waiting) == "1");
    drop(locker);
    clients.iter_mut().for_each(|client| assert_eq!(client.read().text(), "one"));
    assert_eq!(["loads", "fills", "misses"].map(|name| cache.figure(name)), [1, 1, 1000]);
}

pub fn each_kind_of_read_goes_through(product: Product) {
    let mut shop = Shop::new(product);
    shop.stock(3000);
    let several =
        "namespace all prefix all: origin shop query 'SELECT id FROM products WHERE id > ?;'";
    let mut cache = shop.levee(&format!("{QUERY} ttl 1h\n{several}"));
    let cannot_wait =
        "-ORIGIN the key is being loaded, and a script or a transaction cannot wait for that";
    cache.check(&[
        ("EXISTS n:1; GET n:1; EXISTS n:1; GET n:9", "0; one; 1; nil"),
        ("SET plain v; MGET n:2 plain n:8 n:2 n:1", "OK; two v nil two one"),
        ("CACHE.GET n:3; CACHE.GET n:7", "hit three nil; absent nil nil"),
        (
            "GET n:1001; DEL n:1001; SET n:1002 own; GET n:1002; GET n:1001",
            "1001; 1; OK; own; 1001",
        ),
        ("CACHE.GET n:1003 WAIT 0", "busy nil nil"),
        ("MULTI; GET n:1004; GET n:1; EXEC", &format!("OK; QUEUED; QUEUED; {cannot_wait} one")),
        ("GET all:1", "-ORIGIN shop: the query gave more than one row"),
        ("SELECT 1; GET n:1; DBSIZE; SELECT 0", "OK; one; 1; OK"),
    ]);
    assert!(cache.ask("EVAL 'return redis.call(\"get\", \"n:1005\")' 0").starts_with(cannot_wait));
    cache.until("EXISTS n:1003 n:1004 n:1005", "3");
    assert!((3500..=3600).contains(&cache.client.integer("TTL n:1")));

    let ids = Vec::from_iter((2000..4000).map(|id| id.to_string()));
    let replies = cache.client.pipeline(ids[..1000].iter().map(|id| format!("GET n:{id}")));
    assert_eq!(Vec::from_iter(replies.iter().map(words)), ids[..1000]);
    assert_eq!(cache.ask(&format!("MGET n:{}", ids.join(" n:"))), ids.join(" "));
}

pub fn every_type_comes_through_exactly(product: Product) {
    let mut shop = Shop::new(product);
    let columns = [
        ("bigint", "bigint", "-9223372036854775808", "-9223372036854775808"),
        ("numeric(20)", "bigint unsigned", "18446744073709551615", "18446744073709551615"),
        (
            "numeric(40,10)",
            "decimal(40,10)",
            "123456789012345678901234567890.0123456780",
            "123456789012345678901234567890.0123456780",
        ),
        ("float8", "double", "0.30000000000000004", "0.30000000000000004"),
        ("real", "float", "0.1", "0.1"),
        ("date", "date", "'2024-02-29'", "\"2024-02-29\""),
        (
            "timestamp",
            "datetime(6)",
            "'2024-02-29 23:59:58.000123'",
            "\"2024-02-29T23:59:58.000123\"",
        ),
        ("time", "time(2)", "'01:02:03.45'", "\"01:02:03.45\""),
        ("text", "text", "NULL", "null"),
        ("text", "text", "'\"é😀\n'", "\"\\\"é😀\\n\""),
        ("jsonb", "json", "'{\"a\": [1, null]}'", "{\"a\": [1, null]}"),
        ("bytea", "blob", shop.either("'\\x00ff27'", "x'00ff27'"), "\"\\\\x00ff27\""),
    ];
    let types = columns.map(|(postgres, others, ..)| shop.either(postgres, others));
    let names = || (0..columns.len()).map(|at| format!("c{at}"));
    let declared =
        Vec::from_iter(names().zip(types).map(|(name, it)| format!("{name} {it}"))).join(",");
    shop.run(&format!("CREATE TABLE things (id int PRIMARY KEY, {declared})"));
    let values = columns.map(|it| it.2).join(",");
    shop.run(&format!(
        "INSERT INTO things VALUES {}",
        Vec::from_iter((1..9).map(|id| format!("({id}, {values})"))).join(",")
    ));

    let query =
        |columns: &str| format!("origin shop query 'SELECT {columns} FROM things WHERE id = ?'");
    let single =
        ["c2", "c8", "c9", "c11"].map(|it| format!("namespace {it} prefix {it}: {}", query(it)));
    let all = query(&Vec::from_iter(names()).join(", "));
    let mut cache =
        shop.follower(&format!("{all} max-loads 1 follow things id\n{}", single.join("\n")));
    let fields = names().zip(columns).map(|(name, it)| format!("\"{name}\":{}", it.3));
    let json = format!("{{{}}}", Vec::from_iter(fields).join(","));
    cache.check(&[
        ("GET n:1", &json),
        ("MGET c2:1 c8:1 c9:1", &format!("{} nil \"é😀\n", columns[2].3)),
    ]);
    assert_eq!(cache.client.call("GET c11:1").bytes(), b"\x00\xff'");

    // Warming asks for several rows at once, and the feed must read every type.
    cache.check(&[("CACHE.WARM n n:2 n:3 n:4 n:5 n:6 n:7 n:8", "OK")]);
    cache.until_figure("warmed", 7);
    (2..9).for_each(|id| cache.check(&[(&format!("GET n:{id}"), &json)]));
    shop.run("DELETE FROM things WHERE id = 8");
    cache.until("EXISTS n:7 n:8", "1");
}

pub fn an_id_is_never_code_and_has_one_spelling(product: Product) {
    let mut shop = Shop::new(product);
    shop.run(&format!(
        "CREATE TABLE users (login {} PRIMARY KEY, age int)",
        shop.either("text", "varchar(20)")
    ));
    shop.run("INSERT INTO users VALUES ('Zoé', 30), ('o''hara', 40)");
    shop.run("INSERT INTO products VALUES (0, 'zero'), (9007199254740992, 'even'), (9007199254740993, 'odd')");
    let users = "namespace u prefix u: origin shop query 'SELECT age FROM users WHERE lower(login) = lower(?)' follow users login";
    for follow in ["", FOLLOW] {
        let mut cache = shop.levee(&format!("{QUERY} {follow}\n{users}"));
        for id in [
            "01",
            "+1",
            "1 ",
            " 1",
            "1.0",
            "1e0",
            "1abc",
            "abc",
            "",
            "-0",
            "1 OR 1=1",
            "1\0",
            "99999999999999999999",
        ] {
            let reply = cache.client.call_binary(&[b"GET", format!("n:{id}").as_bytes()]);
            assert_eq!(words(&reply), "nil", "{id} {follow}");
        }
        for (id, expected) in [
            ("Zoé", "30"),
            ("o'hara", "40"),
            ("zoé", "nil"),
            ("Zoe", "nil"),
            ("Zoé ", "nil"),
            ("' OR ''='", "nil"),
        ] {
            let reply = cache.client.call_binary(&[b"GET", format!("u:{id}").as_bytes()]);
            assert_eq!(words(&reply), expected, "{id}");
        }
        assert!(cache.client.call_binary(&[b"GET", b"u:\xff"]).is_nil());
        cache.check(&[("MGET n:0 n:9007199254740993", "zero odd")]);
        assert!(cache.ask(&format!("GET n:{}", "1".repeat(5000))).contains("at most 4096 bytes"));
    }
}

pub fn a_cold_cache_keeps_to_max_loads(product: Product) {
    let mut shop = Shop::new(product);
    shop.stock(60);
    let mut cache =
        Cache::of(shop.launch("max-loads 3 max-queue 37", &shop.slow_query(0.1)).load());
    let mut client = cache.server.connect();
    cache.check(&[("GET n:1", "one")]);
    client.write(String::from_iter((1000..1040).map(|id| format!("GET n:{id}\r\n"))));
    let mut most = 0;
    wait_until("all are loaded", || {
        most = most.max(shop.sleepers());
        cache.check(&[("GET n:1", "one")]);
        cache.figure("keys") == 41
    });
    assert_eq!(most, 3);
    (1000..1040).for_each(|id| assert_eq!(client.read().integer(), id));

    cache.check(&[("CACHE.PURGE PREFIX n:10", "OK")]);
    let keys = Vec::from_iter((1000..1060).map(|id| format!("n:{id}"))).join(" ");
    cache.check(&[(&format!("MGET {keys}"), "-ORIGIN shop: too many loads are waiting")]);
    assert_eq!(cache.figure("shed"), 1);
}

pub fn a_slow_query_is_cancelled(product: Product) {
    let mut shop = Shop::new(product);
    let mut cache = Cache::of(shop.launch("timeout 1s", &shop.slow_query(600.0)).load());
    let mut client = cache.server.connect();
    wait_until("a query runs", || {
        cache.ask("CACHE.GET n:1 WAIT 0");
        shop.sleepers() == 1
    });
    client.send("GET n:2");
    assert_eq!(words(&client.read()), "-ORIGIN shop: no answer came in time");
    wait_until("it has ended", || shop.sleepers() == 0);
    assert_eq!(["keys", "absences"].map(|name| cache.figure(name)), [0, 0]);
}
