//! Snapshots and the append-only log: what a server holds after it has stopped, however it did.

mod beyond_redis;
mod log;
mod moving;
mod snapshots;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::harness::{Client, Reply, Server};

const SNAPSHOT: &str = "dump.rdb";
const FOLDER: &str = "appendonlydir";
const MANIFEST: &str = "appendonlydir/appendonly.aof.manifest";
const FIRST_INCREMENT: &str = "appendonlydir/appendonly.aof.1.incr.aof";

const LOGGING: &str = "--appendonly yes";
const ALWAYS: &str = "--appendonly yes --appendfsync always";
/// Saves on stopping, and otherwise not while a test lasts.
const SAVING: &str = "--save '3600 1'";

const SAVE_STARTED: &str = "+Background saving started\r\n";
const REWRITE_STARTED: &str = "+Background append only file rewriting started\r\n";

fn save_in_background(client: &mut Client) {
    client.check(&[("BGSAVE", SAVE_STARTED)]);
    client.wait_for_saves();
}

fn rewrite(client: &mut Client) {
    client.check(&[("BGREWRITEAOF", REWRITE_STARTED)]);
    client.wait_for_saves();
}

/// Adds every type that all servers have, small and large, under names that begin with `prefix`.
fn add_every_type(client: &mut Client, prefix: &str) {
    let library = format!(
        "FUNCTION LOAD '#!lua name={prefix}\n\
         redis.register_function(\"{prefix}\", function() return 1 end)'"
    );
    let mut requests = vec![library, "SELECT 9".to_owned()];
    for (size, count) in [("small", 3), ("large", 600)] {
        let key = format!("{prefix}:{size}");
        requests.extend((1..=count).flat_map(|n| {
            [
                format!("APPEND {key}:string text-{n}"),
                format!("RPUSH {key}:list element-of-a-list-{n}"),
                format!("SADD {key}:set member-{n}"),
                format!("SADD {key}:integers {n}"),
                format!("HSET {key}:hash field-{n} {n}"),
                format!("ZADD {key}:zset {n}.5 member-{n}"),
                format!("XADD {key}:stream {n}-1 field {n}"),
                format!("PFADD {key}:counter {n}"),
            ]
        }));
        requests.extend([
            format!("XGROUP CREATE {key}:stream group 0"),
            format!("XREADGROUP GROUP group reader COUNT 2 STREAMS {key}:stream >"),
            format!("EXPIRE {key}:list 10000"),
            "SELECT 0".to_owned(),
        ]);
    }
    client.for_each(0..requests.len(), |n| requests[n].clone());
}

/// Everything that a server holds, in a form that does not depend on which server it is.
fn contents(server: &Server) -> BTreeMap<String, Vec<Reply>> {
    let (mut client, mut contents) = (server.connect(), BTreeMap::new());
    for library in client.call("FUNCTION LIST WITHCODE").items() {
        let name = library.field("library_name").text();
        contents.insert(format!("library {name}"), vec![library.field("library_code").clone()]);
    }
    for db in 0..16 {
        client.ok(&format!("SELECT {db}"));
        for key in client.call("KEYS *").items().iter().map(Reply::text) {
            let mut value = match client.call(&format!("TYPE {key}")).text() {
                "string" => client.pipeline([format!("GET {key}")]),
                "list" => client.pipeline([format!("LRANGE {key} 0 -1")]),
                "set" => client.pipeline([format!("SORT {key} ALPHA")]),
                "zset" => client.pipeline([format!("ZRANGE {key} 0 -1 WITHSCORES")]),
                "stream" => {
                    client.pipeline([format!("XRANGE {key} - +"), format!("XPENDING {key} group")])
                }
                _ => {
                    let hash = client.call(&format!("HGETALL {key}"));
                    let mut fields = Vec::from_iter(hash.items().chunks(2));
                    fields.sort();
                    fields.concat()
                }
            };
            value.push(client.call(&format!("PEXPIRETIME {key}")));
            contents.insert(format!("{db} {key}"), value);
        }
    }
    contents
}

#[track_caller]
fn assert_holds(server: &Server, expected: &BTreeMap<String, Vec<Reply>>) {
    let actual = contents(server);
    assert_eq!(Vec::from_iter(actual.keys()), Vec::from_iter(expected.keys()));
    for (name, value) in expected {
        assert!(actual[name] == *value, "{name} differs");
    }
}

fn file_names(dir: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(dir).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}
