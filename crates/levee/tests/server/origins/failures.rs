//! Databases that are down, slow to show their commits, or killed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::relay::Relay;
use super::setup::{assert_sound, cure};
use super::shop::{Cache, FOLLOW, KEYS, QUERY, Shop};
use crate::harness::{Client, Product, seeds_or, wait_until, words};

pub fn a_server_that_is_not_set_up_or_not_there_is_survived(product: Product) {
    let shop = &mut Shop::private(product);
    let plain = "namespace s prefix s: origin shop ttl 50ms stale 1h query 'SELECT name FROM products WHERE id = ?'";
    let mut cache = shop.follower(&format!("{QUERY} {FOLLOW} stale 1h\n{plain}"));
    cache.check(&[("MGET n:1 s:1", "one one")]);
    shop.database.kill();
    cache.until("EXISTS n:1 s:1", "0");
    cache.check(&[("GET s:1; CACHE.GET s:1", "one; stale one nil")]);
    cache.until("GET n:1", "-ORIGIN shop: it has been failing, and is being left alone for now");
    assert_eq!(["origin_down", "following", "absences"].map(|name| cache.figure(name)), [1, 0, 0]);

    // It loads again, but keeps nothing that it cannot follow.
    shop.database.start(match product {
        Product::Postgres => "-c wal_level=replica",
        Product::Mysql => "--gtid-mode=OFF --binlog-format=MIXED",
        Product::Mariadb => "--binlog-format=MIXED",
    });
    shop.reconnect();
    cache.until("GET n:1; EXISTS n:1", "one; 0");
    cache.check(&[("SET n:2 own", "OK")]);
    cache.until("EXISTS n:2", "0");
    cache.until_logged(shop.either("ALTER SYSTEM SET wal_level = logical", "binlog_format = ROW"));
    match product {
        Product::Postgres => {
            shop.database.kill();
            shop.database.start("");
            shop.reconnect();
        }
        Product::Mysql => {
            ["binlog_format", "gtid_mode"].iter().for_each(|it| cure(shop, FOLLOW, it))
        }
        Product::Mariadb => cure(shop, FOLLOW, "binlog_format"),
    }
    cache.until("GET n:1; EXISTS n:1", "one; 1");

    shop.run(shop.either(
        "ALTER ROLE levee NOREPLICATION",
        "REVOKE REPLICATION SLAVE ON *.* FROM levee@'127.0.0.1'",
    ));
    cure(shop, FOLLOW, shop.either("REPLICATION;", "GRANT REPLICATION SLAVE"));
    assert_sound(shop, FOLLOW);
}

pub fn a_commit_that_queries_cannot_see_yet_leaves_no_old_row(product: Product) {
    let mut shop = Shop::private(product);
    let mut cache = shop.follower(&format!("{QUERY} {FOLLOW}"));
    // Each is made to wait for a replica that it does not have.
    let (hold, held, release) = match product {
        Product::Postgres => (
            "ALTER SYSTEM SET synchronous_standby_names = 'none'; SELECT pg_reload_conf()",
            "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'",
            "ALTER SYSTEM RESET synchronous_standby_names; SELECT pg_reload_conf()",
        ),
        Product::Mysql => (
            "INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'; \
             SET GLOBAL rpl_semi_sync_source_timeout = 600000, GLOBAL rpl_semi_sync_source_enabled = ON",
            "SELECT count(*) FROM information_schema.PROCESSLIST WHERE STATE LIKE '%semi-sync%'",
            "SET GLOBAL rpl_semi_sync_source_enabled = OFF",
        ),
        Product::Mariadb => (
            "SET GLOBAL rpl_semi_sync_master_timeout = 600000, GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC, \
             GLOBAL rpl_semi_sync_master_enabled = ON",
            "SELECT count(*) FROM information_schema.PROCESSLIST WHERE STATE LIKE '%semi-sync%'",
            "SET GLOBAL rpl_semi_sync_master_enabled = OFF",
        ),
    };
    shop.run(hold);
    let mut writer = shop.database.sql(&shop.name);
    // A reload of PostgreSQL's settings takes effect a moment later.
    wait_until("a commit is held", || {
        writer.send("UPDATE products SET name = concat(name, '+') WHERE id = 1");
        let old = shop.run("SELECT name FROM products WHERE id = 1");
        let mut is_held = false;
        wait_until("it is held or done", || {
            is_held = shop.run(held) == "1";
            is_held
                || shop.is_postgres() && shop.run("SELECT name FROM products WHERE id = 1") != old
        });
        is_held
    });
    let old = shop.run("SELECT name FROM products WHERE id = 1");
    for _ in 0..50 {
        cache.ask("DEL n:1");
        cache.check(&[("GET n:1", &old)]);
    }
    shop.run(release);
    cache.until("GET n:1", &format!("{old}+"));
    assert!(!cache.server.output().contains("cannot be followed"));
}

pub fn nothing_differs_from_its_row_once_the_killing_stops(product: Product) {
    const IDS: u32 = 40;
    let mut shop = Shop::private(product);
    let relay = Relay::to(shop.port);
    shop.port = relay.port;
    let config = shop.config(
        "?sslmode=disable timeout 20s feed-timeout 20s",
        &format!("{QUERY} {FOLLOW} {KEYS} absent-ttl 1h"),
    );
    let launch = shop.launch("", "").config(&config).flags("--appendonly yes --appendfsync always");
    let mut cache = Cache::of(launch.load());
    for seed in seeds_or(0..1) {
        let (port, is_over) =
            (std::sync::atomic::AtomicU16::new(cache.server.port), AtomicBool::new(false));
        let (database, name) = (&*shop.database, &shop.name);
        let write = |seed| {
            let (mut random, mut sql) = (fastrand::Rng::with_seed(seed), database.sql(name));
            while !is_over.load(Ordering::Relaxed) {
                let (id, other, value) = (random.u32(..IDS), random.u32(..IDS), random.u32(..));
                sql.send(&match random.u8(..8) {
                    0 => format!("DELETE FROM products WHERE id = {id}"),
                    1 => format!("BEGIN; DELETE FROM products WHERE id = {other}; UPDATE products SET id = {other} WHERE id = {id}; COMMIT"),
                    2..5 => format!("BEGIN; DELETE FROM products WHERE id = {id}; INSERT INTO products VALUES ({id}, '{value}'); COMMIT"),
                    _ => format!("UPDATE products SET name = '{value}' WHERE id = {id}"),
                });
                if sql.finish().is_err() {
                    sql = database.sql(name);
                }
            }
        };
        let read = || {
            while !is_over.load(Ordering::Relaxed) {
                let Ok(mut client) = Client::tcp(([127, 0, 0, 1], port.load(Ordering::Relaxed)))
                else {
                    continue;
                };
                let requests =
                    || Vec::from_iter((0..8).map(|_| format!("GET n:{}", fastrand::u32(..IDS))));
                while client.try_pipeline(&requests()).is_ok() {
                    if is_over.load(Ordering::Relaxed) {
                        return;
                    }
                }
            }
        };
        thread::scope(|scope| {
            let _ends = OnDrop(|| is_over.store(true, Ordering::Relaxed));
            _ = (
                scope.spawn(|| write(2 * seed)),
                scope.spawn(|| write(2 * seed + 1)),
                scope.spawn(read),
            );
            let mut victims = [0, 1, 1, 2, 2];
            fastrand::Rng::with_seed(seed).shuffle(&mut victims);
            for victim in victims.into_iter().map(Some).chain([None]) {
                let goal = cache.figure("invalidations") + 60;
                wait_until("changes are flowing", || cache.figure("invalidations") > goal);
                match victim {
                    Some(0) => {
                        database.kill();
                        database.start("");
                    }
                    Some(1) => relay.break_feeds(),
                    Some(_) => {
                        cache.restart();
                        port.store(cache.server.port, Ordering::Relaxed);
                    }
                    None => {}
                }
            }
        });

        // The feed is in order, so once it has brought this it has brought everything.
        shop.reconnect();
        cache.until("GET n:-1", "nil");
        shop.run("INSERT INTO products VALUES (-1, 'last')");
        cache.until("GET n:-1", "last");
        shop.run("DELETE FROM products WHERE id = -1");
        for id in 0..IDS {
            let row = shop
                .run(&format!("SELECT COALESCE(MAX(name), 'nil') FROM products WHERE id = {id}"));
            assert_eq!(
                words(&cache.client.call(&format!("GET n:{id}"))),
                row,
                "seed {seed}, id {id}"
            );
        }
    }
}

#[test]
fn postgres_has_no_slot_while_a_transaction_keeps_levee_from_following() {
    let mut shop = Shop::private(Product::Postgres);
    let mut writer = shop.database.sql(&shop.name);
    writer.run("BEGIN; UPDATE products SET name = 'new'");
    let mut cache = Cache::of(shop.launch("feed-timeout 2s", &format!("{QUERY} {FOLLOW}")).load());
    cache.until_logged("until its open transactions have ended");
    assert_eq!(shop.run("SELECT count(*) FROM pg_replication_slots"), "0");
    cache.check(&[("GET n:1; EXISTS n:1", "one; 0")]);
    writer.run("COMMIT");
    cache.until("GET n:1; EXISTS n:1", "new; 1");
}

struct OnDrop<F: Fn()>(F);

impl<F: Fn()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
