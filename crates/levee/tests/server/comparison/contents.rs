//! Everything that a server holds, in a form that is the same on every kind of server.

use std::collections::{BTreeMap, BTreeSet};

use crate::harness::{Client, Reply, Server, abridged, encode};

/// Valkey lets a field live longer.
const LAST_FIELD_EXPIRY_MS: i64 = (1 << 46) - 1;

const ENTRIES_READ: &str = "entries read";

/// The facts about each key, by database and name.
pub struct Contents(BTreeMap<(usize, Vec<u8>), Vec<Fact>>);

/// What it is about, and what that is.
type Fact = (&'static str, Vec<Reply>);

impl Contents {
    pub fn of(server: &Server) -> Self {
        let (mut client, mut keys) = (server.connect(), BTreeMap::new());
        for db in 0..16 {
            client.ok(&format!("SELECT {db}"));
            for key in client.call("KEYS *").items().iter().map(Reply::bytes) {
                keys.extend(facts(&mut client, key).map(|facts| ((db, key.to_vec()), facts)));
            }
        }
        Self(keys)
    }

    pub fn without_entries_read(mut self) -> Self {
        self.0.values_mut().for_each(|facts| facts.retain(|(about, _)| *about != ENTRIES_READ));
        self
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[track_caller]
    pub fn assert_same_as(&self, expected: &Self, context: &str) {
        self.assert_same_as_either(expected, expected, context);
    }

    /// Each key may instead be as it is in `other`.
    #[track_caller]
    pub fn assert_same_as_either(&self, expected: &Self, other: &Self, context: &str) {
        let places = BTreeSet::from_iter(self.0.keys().chain(expected.0.keys()));
        for place @ (db, key) in places.into_iter().filter(|it| self.0.get(it) != other.0.get(it)) {
            let [actual, expected] =
                [self, expected].map(|it| it.0.get(place).map_or(&[][..], |it| it));
            let differs = |&at: &usize| actual.get(at) != expected.get(at);
            if let Some(at) = (0..actual.len().max(expected.len())).find(differs) {
                let (key, actual, expected) = (abridged(key), actual.get(at), expected.get(at));
                panic!("{context}: in database {db}, {key} has\n{actual:?}\nand not\n{expected:?}");
            }
        }
    }
}

/// `None` for a hash whose fields have all expired, which Redis lists for a while.
fn facts(client: &mut Client, key: &[u8]) -> Option<Vec<Fact>> {
    let mut ask = |before: &[&str], after: &[&[u8]]| {
        let before = before.iter().map(|word| word.as_bytes());
        client.write(encode(Vec::from_iter(before.chain([key]).chain(after.iter().copied()))));
        client.read()
    };
    let kind = ask(&["TYPE"], &[]);
    let mut facts = vec![("type and expiry", vec![kind.clone(), ask(&["PEXPIRETIME"], &[])])];
    match kind.text() {
        "none" => return None,
        "string" => facts.push(("string", vec![ask(&["GET"], &[])])),
        "list" => facts.push(("list", ask(&["LRANGE"], &[b"0", b"-1"]).items().to_vec())),
        "set" => {
            let members = BTreeSet::from_iter(ask(&["SMEMBERS"], &[]).items().to_vec());
            facts.push(("members", Vec::from_iter(members)));
        }
        "zset" => {
            for pair in ask(&["ZRANGE"], &[b"0", b"-1", b"WITHSCORES"]).items().chunks(2) {
                // Whether a zero keeps its sign depends on the set's form.
                let score = pair[1].text().parse::<f64>().unwrap() + 0.0;
                facts.push(("member", vec![pair[0].clone(), number(score)]));
            }
        }
        "hash" => {
            let all = ask(&["HGETALL"], &[]);
            for pair in BTreeSet::from_iter(all.items().chunks(2)) {
                let expiry = ask(&["HPEXPIRETIME"], &[b"FIELDS", b"1", pair[0].bytes()]);
                let expiry_ms = expiry.items()[0].integer().min(LAST_FIELD_EXPIRY_MS);
                facts.push(("field", [pair, &[number(expiry_ms)]].concat()));
            }
            all.items().first()?;
        }
        "stream" => facts.extend(of_stream(&ask(&["XINFO", "STREAM"], &[b"FULL", b"COUNT", b"0"]))),
        _ => facts.push(("payload", vec![ask(&["DUMP"], &[])])),
    }
    Some(facts)
}

/// No log has the times at which consumers were seen.
fn of_stream(info: &Reply) -> Vec<Fact> {
    let pick = |map: &Reply, names: &[&str]| names.iter().map(|it| map.field(it).clone()).collect();
    let counters = ["last-generated-id", "max-deleted-entry-id", "entries-added"];
    let mut facts =
        vec![("counters", pick(info, &counters)), ("entries", pick(info, &["entries"]))];
    for group in info.field("groups").items() {
        facts.push(("group", pick(group, &["name", "last-delivered-id"])));
        facts.push((ENTRIES_READ, pick(group, &["entries-read"])));
        for pending in group.field("pending").items() {
            facts.push(("pending", pending.items().to_vec()));
        }
        for consumer in group.field("consumers").items() {
            facts.push(("consumer", pick(consumer, &["name", "pel-count"])));
        }
    }
    facts
}

fn number(number: impl ToString) -> Reply {
    Reply::Line(b',', number.to_string().into())
}
