//! Changes in a database delete keys.

use super::relay::Relay;
use super::shop::{Cache, FOLLOW, KEYS, QUERY, Shop};
use crate::harness::{Product, wait_until, words};

/// Makes sure that these keys are cached, runs the statements, and waits for the new values.
#[track_caller]
fn change(shop: &mut Shop, cache: &mut Cache, statements: &str, keys: &str, expected: &str) {
    let read = format!("MGET {keys}");
    wait_until("they are cached", || {
        let loads = (cache.ask(&read), cache.figure("loads")).1;
        cache.ask(&read) != expected && cache.figure("loads") == loads
    });
    shop.run(statements);
    cache.until(&read, expected);
}

pub fn every_kind_of_change_deletes_its_keys(product: Product) {
    let shop = &mut Shop::new(product);
    let cache = &mut shop.follower(&format!("{QUERY} {FOLLOW} absent-ttl 1h"));
    cache.check(&[("GET n:3; SELECT 5; GET n:1", "three; OK; one")]);
    change(shop, cache, "UPDATE products SET name = 'uno' WHERE id = 1", "n:1", "uno");
    cache.check(&[("SELECT 0", "OK")]);
    change(shop, cache, "INSERT INTO products VALUES (-4, 'four')", "n:-4", "four");
    change(shop, cache, "UPDATE products SET id = 5 WHERE id = 2", "n:2 n:5", "nil two");
    change(shop, cache, "DELETE FROM products WHERE id = 5", "n:5", "nil");
    let undone = "BEGIN; UPDATE products SET name = 'x' WHERE id = 1; SAVEPOINT s; \
                  DELETE FROM products WHERE id = -4; ROLLBACK TO s; COMMIT";
    change(shop, cache, undone, "n:1 n:-4", "x four");
    assert_eq!(cache.figure("invalidations"), 6);

    let alter = shop
        .either("ALTER name TYPE char(3) USING left(name, 3)", "DROP name, ADD name text FIRST");
    let altered = shop.either("thr", "nil");
    change(shop, cache, &format!("ALTER TABLE products {alter}"), "n:3", altered);
    change(shop, cache, "UPDATE products SET name = 'new' WHERE id = 3", "n:3", "new");
    change(shop, cache, "TRUNCATE products", "n:3", "nil");
    let swap = "CREATE TABLE next (name text, id bigint PRIMARY KEY); INSERT INTO next VALUES ('tres', 3); \
                ALTER TABLE products RENAME TO old; ALTER TABLE next RENAME TO products";
    change(shop, cache, swap, "n:3", "tres");
    change(shop, cache, "DELETE FROM products", "n:3", "nil");
}

pub fn ids_of_every_type_are_followed(product: Product) {
    let shop = &mut Shop::new(product);
    let uuid = "0a1b2c3d-0000-4000-8000-00000000000f";
    let postgres = [
        ("smallint", "-32768"),
        ("uuid", uuid),
        ("char(9)", "ab"),
        ("text", "é"),
        ("numeric(4,2)", "1.50"),
        ("date", "2024-02-29"),
    ];
    let others = [
        ("tinyint unsigned", "255"),
        ("mediumint", "-8388608"),
        ("mediumint unsigned", "16777215"),
        ("int unsigned", "4294967295"),
        ("bigint unsigned", "18446744073709551615"),
        ("char(9)", "ab"),
        ("varchar(300)", "é"),
        ("varchar(9) CHARACTER SET latin1", "é"),
        ("binary(2)", "ab"),
    ];
    let cases = if shop.is_postgres() { &postgres[..] } else { &others };
    let mut options = format!("{QUERY} {FOLLOW}");
    for (at, (id_type, id)) in cases.iter().enumerate() {
        shop.run(&format!("CREATE TABLE t{at} (v int, id {id_type} PRIMARY KEY); INSERT INTO t{at} VALUES (1, '{id}')"));
        options += &format!(
            "\nnamespace t{at} prefix t{at}: origin shop follow t{at} id query 'SELECT v FROM t{at} WHERE id = ?' \
             keys-query 'SELECT id FROM t{at}'"
        );
    }
    let cache = &mut shop.follower(&options);
    for (at, (_, id)) in cases.iter().enumerate() {
        wait_until("it is guarded", || {
            cache.client.call(&format!("CACHE.STATS t{at}")).field("guard_keys").integer() == 1
        });
        cache.check(&[(&format!("GET t{at}:{id}; EXISTS t{at}:{id}"), "1; 1")]);
        shop.run(&format!("UPDATE t{at} SET v = 2"));
        cache.until(&format!("GET t{at}:{id}"), "2");
    }
}

pub fn a_load_that_a_change_overtakes_is_not_kept(product: Product) {
    let mut shop = Shop::new(product);
    // The query reads its row, and then waits for a lock.
    let (gate, hold) = match product {
        Product::Postgres => {
            ("pg_advisory_xact_lock(1)::text".to_owned(), "SELECT pg_advisory_lock(1)".to_owned())
        }
        _ => (
            "LEFT(GET_LOCK(DATABASE(), 60) + RELEASE_LOCK(DATABASE()), 0)".into(),
            "SELECT GET_LOCK(DATABASE(), 60)".into(),
        ),
    };
    let mut cache = shop.follower(&format!(
        "query 'SELECT concat(name, {gate}) FROM products WHERE id = ?' {FOLLOW}"
    ));
    let mut holder = shop.database.sql(&shop.name);
    holder.run(&hold);
    let [mut early, mut late, ..] = cache.server.connect_several();
    early.send("GET n:1");
    let waiting = shop.either(
        "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'advisory' AND datname = current_database()",
        "SELECT count(*) FROM information_schema.PROCESSLIST WHERE STATE = 'User lock' AND DB = DATABASE()",
    );
    wait_until("it has read the row", || shop.run(waiting) == "1");
    shop.run("UPDATE products SET name = 'new' WHERE id = 1");
    cache.until_figure("invalidations", 1);
    late.send("GET n:1");
    wait_until("there is a second query", || shop.run(waiting) == "2");
    drop(holder);
    assert!(["one", "new"].contains(&early.read().text()) && late.read().text() == "new");
    cache.until_figure("fills_refused", 1);
    cache.check(&[("GETRANGE n:1 0 -1", "new")]);
}

pub fn a_namespace_without_a_query_is_followed_too(product: Product) {
    let mut shop = Shop::new(product);
    let mut cache = Cache::of(
        shop.launch("", &format!("{FOLLOW} db 0 cache-aside yes lease 1h"))
            .flags("--save '3600 1'")
            .load(),
    );
    cache.until_figure("following", 1);
    cache.check(&[("GET n:1; SET n:1 one; GET n:2; SET n:3 three", "nil; OK; nil; OK")]);
    shop.run("UPDATE products SET name = 'new' WHERE id < 3");
    cache.until_figure("invalidations", 2);
    cache.check(&[("SET n:2 two; EXISTS n:1 n:2 n:3; SET plain v", "OK; 1; OK")]);
    cache.check(&[("SWAPDB 0 1; SWAPDB 0 1; KEYS *; SET n:3 three", "OK; OK; plain; OK")]);
    cache.server.shut_down("");
    cache.restart();
    cache.check(&[("KEYS *", "plain")]);
}

pub fn the_guard_answers_for_missing_rows_and_never_for_others(product: Product) {
    let mut shop = Shop::new(product);
    shop.stock(20_000);
    let mut cache = shop.levee(&format!("{QUERY} {FOLLOW} {KEYS}"));
    // Rows come while it is being built.
    let mut count = 0;
    wait_until("it is built", || {
        count += 1;
        shop.run(&format!("INSERT INTO products VALUES (-{count}, 'late')"));
        cache.check(&[(&format!("GET n:{}", 20_999 - count), &(20_999 - count).to_string())]);
        cache.figure("guard_keys") > 0
    });
    (1..=count).for_each(|id| cache.until(&format!("GET n:-{id}"), "late"));
    let loads = cache.figure("loads");
    let replies = cache.client.pipeline((100_000..120_000).map(|id| format!("GET n:{id}")));
    assert!(replies.iter().all(|reply| reply.is_nil()) && cache.figure("loads") - loads < 200);

    let mut tracker = cache.server.connect();
    tracker.call("HELLO 3");
    tracker.ok("CLIENT TRACKING ON");
    assert!(tracker.call("GET n:7").is_nil());
    shop.run("INSERT INTO products VALUES (7, 'seven')");
    assert_eq!(words(&tracker.read()), "invalidate n:7");
    cache.check(&[("GET n:7", "seven")]);
}

pub fn what_only_one_product_does_is_followed(product: Product) {
    // Some of these would empty the namespaces of other tests on the same server.
    let shop = &mut Shop::private(product);
    if shop.is_postgres() {
        shop.run(
            "DROP TABLE products; CREATE TABLE products (id bigint PRIMARY KEY, name text) PARTITION BY HASH (id); \
             CREATE TABLE part PARTITION OF products FOR VALUES WITH (MODULUS 1, REMAINDER 0); \
             INSERT INTO products VALUES (1, 'one')",
        );
    }
    let cache = &mut shop.follower(&format!("{QUERY} {FOLLOW}"));
    if !shop.is_postgres() {
        let reset =
            if product == Product::Mysql { "RESET BINARY LOGS AND GTIDS" } else { "RESET MASTER" };
        for name in ["first", "second"] {
            change(
                shop,
                cache,
                &format!("{reset}; UPDATE products SET name = '{name}' WHERE id = 1"),
                "n:1",
                name,
            );
            shop.stock(50);
            change(
                shop,
                cache,
                "DELETE FROM products WHERE id > 3; UPDATE products SET name = 'one'",
                "n:1",
                "one",
            );
        }
    }
    let count_cuts = |cache: &Cache| cache.server.output().matches("cannot be followed").count();
    cache.until("GET n:1; EXISTS n:1", "one; 1");
    let earlier_cuts = count_cuts(cache);
    let minimal = "SET binlog_row_image = MINIMAL; UPDATE products SET name = '#' WHERE id = 1";
    let by_statement = "SET binlog_format = STATEMENT; UPDATE products SET name = '#' WHERE id = 1; SET binlog_format = ROW";
    let two_phase = "XA START 'x'; UPDATE products SET name = '#' WHERE id = 1; XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'";
    let rotated = "FLUSH BINARY LOGS; UPDATE products SET name = '#' WHERE id = 1";
    let cases: &[&str] = match product {
        Product::Postgres => &[
            "UPDATE part SET name = '#'",
            "BEGIN; UPDATE products SET name = '#'; PREPARE TRANSACTION 'x'; COMMIT PREPARED 'x'",
            "BEGIN; INSERT INTO products SELECT generate_series(2, 100100); UPDATE products SET name = '#' WHERE id = 1; COMMIT",
        ],
        Product::Mysql => &[
            rotated,
            "SET binlog_transaction_compression = ON; UPDATE products SET name = '#' WHERE id = 1",
            "SET gtid_next = 'AUTOMATIC:tag'; UPDATE products SET name = '#' WHERE id = 1; SET gtid_next = 'AUTOMATIC'",
            minimal,
            two_phase,
            by_statement,
            rotated,
        ],
        Product::Mariadb => &[rotated, minimal, two_phase, by_statement, rotated],
    };
    for (at, case) in cases.iter().enumerate() {
        change(shop, cache, &case.replace('#', &at.to_string()), "n:1", &at.to_string());
    }
    assert_eq!(count_cuts(cache) - earlier_cuts, usize::from(!shop.is_postgres()));
    let last =
        shop.either("TRUNCATE part", "ALTER TABLE products ENGINE = MyISAM; DELETE FROM products");
    change(shop, cache, last, "n:1", "nil");
    change(shop, cache, "INSERT INTO products VALUES (1, 'back')", "n:1", "back");
}

pub fn a_silent_feed_or_another_server_empties_the_namespace(product: Product) {
    let (mut shop, mut other) = (Shop::new(product), Shop::private(product));
    let relay = Relay::to(shop.port);
    shop.port = relay.port;
    let config =
        shop.config("?sslmode=disable feed-timeout 2s timeout 20s", &format!("{QUERY} {FOLLOW}"));
    let cache = &mut Cache::of(shop.launch("", "").config(&config).load());
    cache.until("GET n:1; EXISTS n:1", "one; 1");
    relay.silence_feeds();
    shop.run("UPDATE products SET name = 'unheard'");
    cache.until("GET n:1; EXISTS n:1", "unheard; 1");
    cache.until_logged("silent past feed-timeout");

    let name = &shop.name;
    other.run(&format!("CREATE DATABASE {name}"));
    other.name = name.clone();
    other.reconnect();
    other.run("CREATE TABLE products (id bigint PRIMARY KEY, name text); INSERT INTO products VALUES (1, 'promoted')");
    if other.is_postgres() {
        other.run("CREATE PUBLICATION own FOR TABLE products");
    }
    relay.lead_to(other.port);
    cache.until("GET n:1; EXISTS n:1", "promoted; 1");
    change(&mut other, cache, "DELETE FROM products", "n:1", "nil");
    if shop.is_postgres() {
        let slots = "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()";
        assert_eq!(other.run(slots), "1");
        cache.server.kill();
        wait_until("the slots have gone", || shop.run(slots) == "0" && other.run(slots) == "0");
    }
}

#[test]
fn a_replica_loads_nothing_and_once_promoted_serves_no_row_that_has_changed() {
    let (shop, options) = (&mut Shop::new(Product::Postgres), format!("{QUERY} {FOLLOW}"));
    let mut primary = shop.follower(&options);
    let mut replica = Cache::of(shop.launch("", &options).following(&primary.server));
    replica.until_figure("following", 1);
    primary.check(&[("GET n:1; GET n:2; WAIT 1 0", "one; two; 1")]);
    let refusal = "-ORIGIN the key is missing, and only a primary loads from an origin";
    replica.check(&[("GET n:1", "one"), ("GET n:3", refusal)]);
    shop.run("DELETE FROM products WHERE id = 2");
    replica.until("EXISTS n:2", "0");

    primary.server.kill();
    shop.run("UPDATE products SET name = 'uno' WHERE id = 1");
    replica.check(&[("REPLICAOF NO ONE; GET n:1; GET n:3", "OK; uno; three")]);
}
