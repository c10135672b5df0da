//! What an operator is told of a configuration or a database that will not do.

use std::process::Command;

use super::shop::{Cache, FOLLOW, KEYS, QUERY, Shop};
use crate::harness::{Certificates, Database, Launch, Product, free_port};

/// What `levee check` prints, and whether it was content.
pub fn check(config: &str) -> (String, bool) {
    let file = tempfile::Builder::new().suffix(".conf").tempfile().unwrap();
    std::fs::write(&file, config).unwrap();
    let mut levee = Command::new(env!("CARGO_BIN_EXE_levee"));
    let output =
        levee.arg("check").arg(file.path()).env("PASSWORD", Database::PASSWORD).output().unwrap();
    (String::from_utf8([output.stdout, output.stderr].concat()).unwrap(), output.status.success())
}

/// Checks that a configuration is refused with some words, and runs any statement that is offered.
#[track_caller]
pub fn cure(shop: &mut Shop, options: &str, expected: &str) {
    let (output, is_sound) = check(&shop.config(" timeout 20s feed-timeout 10s", options));
    assert!(!is_sound && output.contains(expected), "{options}: {output}");
    if let Some((_, statement)) = output.split_once("Run: ") {
        shop.run(statement.lines().next().unwrap().trim_end_matches(';'));
    }
}

#[track_caller]
pub fn assert_sound(shop: &Shop, options: &str) {
    let (output, is_sound) = check(&shop.config(" timeout 20s feed-timeout 10s", options));
    assert!(is_sound, "{options}: {output}");
}

pub fn a_table_that_cannot_be_followed_is_refused_with_the_cure(product: Product) {
    let shop = &mut Shop::new(product);
    assert_sound(shop, &format!("{QUERY} {FOLLOW} {KEYS}"));
    shop.run("CREATE VIEW seen AS SELECT * FROM products");
    for (options, expected) in [
        ("query 'SELECT nome FROM products WHERE id = ?'", "nome"),
        ("query 'SELECT name FROM products'", "parameter"),
        ("query 'DELETE FROM products WHERE id = ?'", "SQLSTATE 42"),
        (&*format!("{QUERY} keys-query 'SELECT * FROM products'"), "one column"),
        (
            &format!("{QUERY} keys-query 'SELECT name FROM products'"),
            "finds nothing for the first id",
        ),
        ("follow product id", "no table product"),
        ("follow products ident", "column ident"),
        ("follow seen id", shop.either("not a table", "a view")),
    ] {
        cure(shop, options, expected);
    }
    let follow = "follow parts product";
    if shop.is_postgres() {
        shop.run("DROP PUBLICATION levee; CREATE UNLOGGED TABLE parts (id int PRIMARY KEY, product bigint)");
        cure(shop, FOLLOW, "CREATE PUBLICATION levee FOR TABLE products");
        ["SET LOGGED", "REPLICA IDENTITY FULL", "ADD TABLE parts"]
            .iter()
            .for_each(|it| cure(shop, follow, it));
    } else {
        shop.run("CREATE TABLE parts (id int PRIMARY KEY, product bigint) ENGINE = MEMORY");
        cure(shop, follow, "ENGINE = InnoDB");
        assert_sound(shop, follow);
        shop.run("ALTER TABLE parts ADD CONSTRAINT owner FOREIGN KEY (product) REFERENCES products (id) ON DELETE CASCADE");
        cure(shop, follow, "DROP FOREIGN KEY `owner`");
        shop.run("ALTER TABLE parts DROP FOREIGN KEY owner");
    }
    assert_sound(shop, &format!("{follow} {FOLLOW}"));
    assert_eq!(shop.run("SELECT count(*) FROM products"), "3");
}

pub fn certificates_are_checked_and_passwords_kept_secret(product: Product) {
    let shop = Shop::new(product);
    let (own, other) = (shop.database.certificates.path("ca.crt"), Certificates::standard());
    for (after_url, is_accepted) in [
        (format!(" ca-file {}", own.display()), true),
        (format!("?sslmode=verify-full&sslrootcert={}", own.display()), true),
        ("?sslmode=require".into(), true),
        (format!(" ca-file {}", other.path("ca.crt").display()), false),
        ("?sslmode=verify-full".into(), false),
    ] {
        let (output, is_sound) =
            check(&shop.config(&format!("{after_url} timeout 20s"), &format!("{QUERY} {FOLLOW}")));
        assert!(
            is_sound == is_accepted && is_sound != output.contains("certificate"),
            "{after_url}: {output}"
        );
    }

    let config =
        shop.config(" timeout 20s", &format!("{QUERY} {FOLLOW}")).replace("${PASSWORD}", "hunter2");
    let mut cache = Cache::of(Launch::levee().config(&config).flags("--loglevel debug").load());
    let replies =
        cache.ask("GET n:1; CONFIG GET *; INFO everything; CACHE.NAMESPACE GET n; CACHE.STATS n");
    assert!(replies.starts_with("-ORIGIN shop: it answered with SQLSTATE 28"), "{replies}");
    cache.until_logged(shop.either("password authentication failed", "Access denied"));
    assert!(![replies, cache.server.output(), check(&config).0].concat().contains("hunter2"));
}

#[test]
fn a_configuration_that_cannot_work_is_refused_without_repeating_the_url() {
    let (web, database) =
        ("origin o http://me:hunter2@127.0.0.1:1", "origin o mysql://me:hunter2@127.0.0.1:1/d");
    let namespace = "namespace n prefix n:";
    for (config, expected) in [
        ("origin postgres://me:hunter2@db/shop".to_owned(), "origin NAME URL"),
        ("origin o redis://me:hunter2@db".into(), "must begin postgres://"),
        ("origin o postgres://me:hunter2/x@db".into(), "%2F"),
        ("origin o postgres://me@db/d?password=hunter2".into(), "only sslmode"),
        ("origin o postgres://me:${UNSET_VARIABLE}@db".into(), "UNSET_VARIABLE is not set"),
        (format!("{web} hunter2 1"), "options are max-loads"),
        (format!("{web} timeout 2"), "with its unit"),
        (format!("{web} # the shop"), "a line of its own"),
        (format!("{database} ca-file missing.pem"), "cannot read missing.pem"),
        (format!("{namespace} origin o query /{{}}"), "no 'origin' line declares"),
        (format!("{web}\n{namespace} query /{{}}"), "needs 'origin NAME'"),
        (format!("{web}\n{namespace} origin o"), "needs 'query' or 'follow'"),
        (format!("{web}\n{namespace} origin o query /products"), "a path with {}"),
        (format!("{web}\n{namespace} origin o follow products id"), "need a database"),
        (format!("{database}\n{namespace} origin o follow products"), "a table and a column"),
        (format!("{database}\n{namespace} origin o query x cache-aside yes"), "cache-aside no"),
    ] {
        let output = Launch::levee().config(&config).refusal();
        assert!(output.contains(expected) && !output.contains("hunter2"), "{config}: {output}");
    }
}

#[test]
fn no_command_changes_what_is_asked_of_an_origin_and_a_rewrite_keeps_it() {
    let origin =
        format!("--origin o http://me:${{PASSWORD}}@127.0.0.1:{} header X-Key k", free_port());
    let launch = Launch::levee()
        .env("PASSWORD", "hunter2")
        .config("namespace n prefix n: origin o query '/a b/{}'");
    let mut cache = Cache::of(launch.flags(&origin).load());
    for request in [
        "SET n query /{}",
        "SET m prefix m: origin o",
        "SET n prefix other:",
        "DEL n",
        "SET m prefix n:1",
    ] {
        assert!(cache.ask(&format!("CACHE.NAMESPACE {request}")).contains("only"), "{request}");
    }
    cache.check(&[("CACHE.NAMESPACE SET n ttl 1m; CONFIG REWRITE", "OK; OK")]);
    let config = cache.server.config();
    assert!(config.contains("${PASSWORD}") && config.contains("header X-Key k"), "{config}");
    let mut again = Cache::of(Launch::levee().env("PASSWORD", "hunter2").config(&config).load());
    assert_eq!(again.ask("CACHE.NAMESPACE GET n"), cache.ask("CACHE.NAMESPACE GET n"));
    again.check(&[("GET n:1", "-ORIGIN o: the connection failed")]);
}
