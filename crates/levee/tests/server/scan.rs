//! A full scan returns every key that was there throughout, and none that never was.

use std::collections::BTreeSet;

use crate::harness::{Client, Server};

/// Scans to the end, calling `between_pages` whenever there is a page still to come.
fn scan(
    client: &mut Client,
    options: &str,
    mut between_pages: impl FnMut(&mut Client),
) -> BTreeSet<String> {
    let (mut keys, mut cursor) = (BTreeSet::new(), "0".to_owned());
    for _ in 0..100_000 {
        let page = client.call(&format!("SCAN {cursor} {options}"));
        keys.extend(page.items()[1].items().iter().map(|key| key.text().to_owned()));
        cursor = page.items()[0].text().to_owned();
        if cursor == "0" {
            return keys;
        }
        between_pages(client);
    }
    panic!("the scan does not end");
}

fn fill(client: &mut Client, prefix: &str, count: usize) -> BTreeSet<String> {
    client.for_each(0..count, |n| format!("SET {prefix}:{n} v"));
    (0..count).map(|n| format!("{prefix}:{n}")).collect()
}

#[test]
fn a_scan_returns_exactly_the_keys_asked_for() {
    let server = Server::start();
    let mut client = server.connect();
    let (users, carts) = (fill(&mut client, "user", 700), fill(&mut client, "cart", 300));
    let all = &users | &carts;
    client.pipeline(["SELECT 1", "SET user:elsewhere v", "SELECT 0"]);

    for (options, expected) in [
        ("", &all),
        ("COUNT 1", &all),
        ("COUNT 333 TYPE string", &all),
        ("MATCH user:*", &users),
        ("TYPE hash", &BTreeSet::new()),
    ] {
        assert_eq!(scan(&mut client, options, |_| {}), *expected, "{options}");
    }
}

#[test]
fn a_scan_misses_no_stable_key_while_the_table_grows_and_shrinks() {
    const STEP: usize = 1000;
    const STEPS: usize = 30;
    let server = Server::start();
    let mut client = server.connect();
    let stable = fill(&mut client, "stable", 1000);

    for (command, value) in [("SET", "v"), ("DEL", "")] {
        let mut steps = 0..STEPS;
        let seen = scan(&mut client, "COUNT 10 MATCH stable:*", |client| {
            if let Some(step) = steps.next() {
                let numbers = step * STEP..(step + 1) * STEP;
                client.for_each(numbers, |n| format!("{command} passing:{n} {value}"));
            }
        });
        assert!(steps.is_empty(), "the scan ended too soon to meet every {command}");
        assert_eq!(Vec::from_iter(stable.symmetric_difference(&seen)), [""; 0], "{command}");
    }
}
