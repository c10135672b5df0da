//! The JSON API, as `docs/api.md` has it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::web::Console;

/// Every page of something, by its cursor.
fn pages(console: &Console, path: &str) -> Vec<Value> {
    let mut pages = vec![console.get(path)];
    while let Some(cursor) = pages.last().unwrap()["cursor"].as_str() {
        pages.push(console.get(&format!("{path}&cursor={cursor}")));
    }
    pages
}

#[test]
fn a_search_finds_every_match_in_short_steps() {
    let mut console = Console::with("namespace n prefix n:");
    console.client.ok("SELECT 2");
    console
        .client
        .for_each(0..20_000, |number| format!("SET {}:{number} v", ["n", "m"][number % 2]));
    console.client.call("HSET n:hash777 f v");
    let found = |query: &str| {
        let pages = pages(&console, &format!("keys?{query}"));
        let rows = pages.iter().flat_map(|page| page["keys"].as_array().unwrap());
        BTreeSet::from_iter(rows.map(|row| row["key"].as_str().unwrap().to_owned()))
    };
    assert_eq!(found("db=2&match=n:*").len(), 10_001);
    assert_eq!(found("db=2&match=*777").len(), 21);
    assert_eq!(Vec::from_iter(found("db=2&type=hash")), ["n:hash777"]);
    assert!(found("db=0").is_empty());
    assert!(console.get("keys?db=2")["keys"].as_array().unwrap().len() < 400);
    assert!(!console.client.info("commandstats").has("cmdstat_keys"));
}

#[test]
fn each_type_is_shown_whole_a_page_at_a_time() {
    let mut console = Console::with("");
    for (key, add, last_row) in [
        ("hash", "HSET hash f# v#", "f999 v999"),
        ("set", "SADD set m#", "m999"),
        ("list", "RPUSH list e#", "999 e999"),
        ("zset", "ZADD zset #.5 m#", "999.5 m999"),
        ("stream", "XADD stream 1-# f v#", "1-999 f v999"),
    ] {
        console.client.for_each(0..1000, |number| add.replace('#', &number.to_string()));
        let pages = pages(&console, &format!("key?key={key}"));
        let text = |row: &Value| {
            Vec::from_iter(row.as_array().unwrap().iter().map(|it| it["text"].as_str().unwrap()))
                .join(" ")
        };
        let rows =
            Vec::from_iter(pages.iter().flat_map(|it| it["rows"].as_array().unwrap()).map(text));
        assert_eq!((&pages[0]["type"], &pages[0]["length"]), (&json!(key), &json!(1000)));
        assert!(rows.len() == 1000 && BTreeSet::from_iter(&rows).len() == 1000, "{key}");
        assert!(rows.contains(&last_row.to_owned()), "{key}");
    }
    console.client.call("BF.MADD filter a b");
    let filter = console.get("key?key=filter");
    assert_eq!((&filter["length"], &filter["rows"][0][0]["text"]), (&json!(2), &json!("Capacity")));

    console.client.call_binary(&[b"SET", b"binary", b"\x00\xff"]);
    assert_eq!(
        console.get("key?key=binary")["value"],
        json!({"hex": "00ff", "bytes": 2, "is_cut": false})
    );
    console.client.ok(&format!("SET long {}", "€".repeat(100_000)));
    let long = json!({"text": "€".repeat(87_381), "bytes": 300_000, "is_cut": true});
    assert!(console.get("key?key=long")["value"] == long);
}

#[test]
fn a_key_of_any_bytes_is_told_from_its_neighbours() {
    let mut console = Console::with("");
    let keys: [&[u8]; 5] = [b"\xff", br"\xff", b"a\r\nFLUSHALL", b"", b" &key=a"];
    keys.iter().for_each(|key| _ = console.client.call_binary(&[b"SET", key, key]));
    for (left, row) in (0..5).rev().zip(console.get("keys")["keys"].as_array().unwrap()) {
        let key: String =
            row["key"].as_str().unwrap().bytes().map(|it| format!("%{it:02x}")).collect();
        console.ask(&format!("DELETE /api/key?key={key}")).json();
        assert_eq!(console.client.integer("DBSIZE"), left);
    }
    console.client.ok(&format!("SET {} v", "k".repeat(5000)));
    assert_eq!(console.get("keys")["keys"][0]["is_cut"], true);
}

#[test]
fn looking_at_a_key_takes_no_lease_and_is_no_use_of_it() {
    let mut console = Console::with(
        "namespace n prefix n: cache-aside yes refresh-early 100%\nmaxmemory-policy allkeys-lfu",
    );
    console.client.pipeline(["GET n:k", "SET n:k v EX 1000", "SET plain v"]);
    let frequency = console.client.integer("OBJECT FREQ plain");
    for _ in 0..20 {
        assert_eq!(console.get("key?key=n:k")["value"]["text"], "v");
        console.get("key?key=plain");
        console.ask("GET /api/key?key=n:none").assert_error(404, "no such key");
    }
    assert_eq!(console.get("namespaces")[0]["stats"]["loads"], 1);
    assert!(!console.get("hot-keys").to_string().contains("plain"));
    assert!(console.client.integer("OBJECT FREQ plain") <= frequency);
}

#[test]
fn a_faulty_request_says_why_and_changes_nothing() {
    let mut console = Console::with("namespace n prefix n:");
    console.client.ok("SET n:k v EX 1000");
    for (request, status, part) in [
        (r#"PATCH /api/key {"key": "n:k"}"#, 422, "missing field `ttl_ms`"),
        (r#"PATCH /api/key {"key": "n:k", "ttl_ms": 0}"#, 422, "nonzero"),
        (r#"PATCH /api/key {"key": "n:k", "ttl_ms": -5}"#, 422, "nonzero"),
        (r#"PATCH /api/key {"key": "n:k", "ttl_ms": 9223372036854775807}"#, 400, "expire time"),
        (r#"PATCH /api/key {"key": "none", "ttl_ms": null}"#, 404, "no such key"),
        ("DELETE /api/key?key=n:k&db=99", 400, "out of range"),
        ("DELETE /api/key?key=n:k&database=1", 400, "unknown field `database`"),
        ("DELETE /api/key", 400, "missing field `key`"),
        (r#"POST /api/purge {"by": "prefix", "value": ""}"#, 400, "every key"),
        (r#"POST /api/purge {"by": "all", "value": "n"}"#, 422, "unknown variant"),
        (r#"POST /api/purge {"by": "below", "value": "102"}"#, 400, "from 0 to 101"),
        (r#"POST /api/purge {"by": "namespace", "value": "m"}"#, 404, "No such namespace"),
        (r#"POST /api/purge {"by""#, 400, "EOF"),
        (r#"POST /api/namespaces {"name": "n", "options": {"prefix": "m:"}}"#, 409, "already"),
        (r#"PATCH /api/namespaces {"name": "m", "options": {"prefix": "m:"}}"#, 404, "No such"),
        (r#"PATCH /api/namespaces {"name": "n", "options": {"ttl": "5"}}"#, 400, "with its unit"),
        (r#"POST /api/warm {"namespace": "n", "keys": []}"#, 422, "unknown field `keys`"),
        (r#"POST /api/warm {"namespace": "n"}"#, 400, "no query"),
        ("GET /api/keys?cursor=x", 400, "invalid cursor"),
        ("POST /api/keys", 405, "method"),
        ("GET /api/nothing", 404, "no such path"),
    ] {
        console.ask(request).assert_error(status, part);
    }
    assert!(console.client.integer("TTL n:k") > 0);
    assert_eq!(console.get("namespaces").as_array().unwrap().len(), 1);
}
