//! Which scripts are kept.

use super::{assert_fails, eval};
use crate::harness::{Client, KB, MB, Server};

fn name_of(client: &mut Client, script: &str) -> String {
    let request: [&[u8]; _] = [b"EVAL", b"return redis.sha1hex(ARGV[1])", b"0", script.as_bytes()];
    client.call_binary(&request).text().to_owned()
}

fn is_cached(client: &mut Client, name: &str) -> bool {
    client.call(&format!("SCRIPT EXISTS {name}")).items()[0].integer() == 1
}

#[test]
fn the_least_recently_used_of_five_hundred_makes_way_unless_it_was_loaded() {
    let server = Server::start();
    let mut client = server.connect();
    let names = [0, 1, 2, 3].map(|n| name_of(&mut client, &format!("return {n}")));
    client.ok("SCRIPT FLUSH");

    client.for_each(0..500, |n| format!("EVAL 'return {n}' 0"));
    client.call("SCRIPT LOAD 'return 0'");
    assert_eq!(client.integer(&format!("EVALSHA {} 0", names[1])), 1);
    client.for_each(500..502, |n| format!("EVAL 'return {n}' 0"));
    assert_eq!(names.each_ref().map(|it| is_cached(&mut client, it)), [true, true, false, true]);
    assert_eq!(client.stat("evicted_scripts"), 1);

    client.for_each(502..1100, |n| format!("EVAL 'return {n}' 0"));
    assert_eq!(names.map(|name| is_cached(&mut client, &name)), [true, false, false, false]);
    assert_eq!(client.stat("number_of_cached_scripts"), 501);
}

#[test]
fn the_cache_is_bounded_in_bytes_and_counts_as_used_memory() {
    let server = Server::with("--script-max-memory 4mb");
    let mut client = server.connect();
    let (script, empty_bytes) =
        (|n| format!("return #'{n}{}'", "x".repeat(100 * KB)), client.stat("used_memory"));
    for n in 0..60 {
        assert!(eval(&mut client, &script(n)).integer() > 0);
        assert!(client.stat("used_memory") < empty_bytes + 4 * MB);
    }
    assert!(client.stat("evicted_scripts") > 30);

    let mut load = |n| client.call_binary(&[b"SCRIPT", b"LOAD", script(n).as_bytes()]);
    let replies = Vec::from_iter((0..20).map(&mut load));
    assert_fails(load(20), "script-max-memory");
    assert!(client.stat("used_memory") > empty_bytes + MB);
    assert!(client.integer(&format!("EVALSHA {} 0", replies[0].text())) > 0);
    assert!(eval(&mut client, &script(99)).integer() > 0);

    client.ok("SCRIPT FLUSH");
    assert!(client.stat("used_memory") < empty_bytes + 100 * KB);
}
