//! A server with several clients, whose conversation is written as a table.
//!
//! | In a request | Meaning |
//! | --- | --- |
//! | `a> GET k` | The client `a` sends it. Each name is a connection, on the next thread in turn |
//! | `a>` | It sends nothing, and reads replies that it has waited for |
//! | `GET k; GET j` | One pipeline, whose replies are separated in the same way |
//! | `@t` | The token of that name |
//!
//! | In a reply, which is written as its words | Meaning |
//! | --- | --- |
//! | `@t` | A new token, which gets that name |
//! | `waits` | There is no reply yet, and the client is blocked |
//! | `-ERR ...` | An error that begins in this way |

use std::collections::HashMap;
use std::ops::Range;

use crate::harness::{
    Client, Fields, Launch, Reply, Server, encode, split_words, wait_until, words,
};

/// A namespace in which nothing runs out while a test lasts.
pub const PATIENT: &str = "namespace n prefix n: lease 1h wait 1h absent-ttl 1h";

/// Each way to purge `n:k`, if that is tagged `t`.
pub const PURGES: [&str; 6] = [
    "CACHE.PURGE TAG t",
    "CACHE.PURGE NAMESPACE n",
    "CACHE.PURGE BELOW 51",
    "CACHE.PURGE PREFIX n",
    "CACHE.PURGE PREFIX n:",
    "CACHE.PURGE PREFIX n:k",
];

/// A row that lets the server's clock move on, so that `refresh-early 100%` makes a value due.
pub const LATER: (&str, &str) = ("later", "");

pub const WRONGTYPE: &str = "-WRONGTYPE ...";
pub const ERR: &str = "-ERR ...";

pub struct Scene {
    pub server: Server,
    /// It sends the requests that name no other client, and never waits.
    pub client: Client,
    others: HashMap<String, (Client, i64)>,
    tokens: HashMap<String, String>,
}

impl Scene {
    /// With the namespace [`PATIENT`], to which these options are added.
    pub fn with(options: &str) -> Self {
        Self::configured(&format!("{PATIENT} {options}"))
    }

    pub fn configured(text: &str) -> Self {
        Self::of(Launch::levee().config(text).load())
    }

    pub fn of(server: Server) -> Self {
        Self { client: server.connect(), server, others: HashMap::new(), tokens: HashMap::new() }
    }

    /// Starts the server again, killing it unless it has stopped. The tokens keep their names.
    pub fn restart(&mut self, flags: &str) {
        self.server.restart_with(flags);
        self.client = self.server.connect();
        self.others.clear();
    }

    pub fn named(&mut self, name: &str) -> &mut Client {
        if name.is_empty() { &mut self.client } else { &mut self.other(name).0 }
    }

    pub fn id_of(&mut self, name: &str) -> i64 {
        self.other(name).1
    }

    fn other(&mut self, name: &str) -> &mut (Client, i64) {
        self.others.entry(name.to_owned()).or_insert_with(|| {
            let mut client = self.server.connect();
            let id = client.integer("CLIENT ID");
            (client, id)
        })
    }

    /// Closes a connection, and returns once the server knows.
    pub fn hang_up(&mut self, name: &str) {
        let (_, id) = self.others.remove(name).expect(name);
        wait_until("it is gone", || self.ask(&format!("CLIENT LIST ID {id}")).is_empty());
    }

    #[track_caller]
    pub fn check(&mut self, rows: &[(&str, &str)]) {
        for &(row, expected) in rows {
            if (row, expected) == LATER {
                self.ask("SET moment v PX 1");
                self.until("EXISTS moment", "0");
                continue;
            }
            let (name, _) = self.send(row);
            if expected == "waits" {
                self.assert_waits(name, row);
                continue;
            }
            for expected in expected.split("; ") {
                let reply = self.named(name).try_read().unwrap_or_else(|e| panic!("{row}: {e}"));
                self.assert_matches(&words(&reply), expected, row);
            }
        }
    }

    /// Sends requests, none of which may fail, and returns the words of the last reply.
    #[track_caller]
    pub fn ask(&mut self, row: &str) -> String {
        let (name, count) = self.send(row);
        let replies = Vec::from_iter((0..count).map(|_| self.named(name).read()));
        assert!(!replies.iter().any(Reply::is_error), "{row}: {replies:?}");
        replies.last().map(words).unwrap_or_default()
    }

    /// Repeats a request until it has the reply.
    #[track_caller]
    pub fn until(&mut self, row: &str, expected: &str) {
        wait_until(&format!("{row} is {expected}"), || self.ask(row) == expected);
    }

    /// Takes the lease of a key, and fills it.
    #[track_caller]
    pub fn fill(&mut self, key: &str, with: &str) {
        self.check(&[
            (&format!("CACHE.GET {key}"), "load nil @fill"),
            (&format!("CACHE.FILL {key} @fill {with}"), "1"),
        ]);
    }

    /// Fills a key with the value `old`, and returns once that has expired.
    #[track_caller]
    pub fn fill_expired(&mut self, key: &str, tags: &str) {
        self.fill(key, &format!("VALUE old PX 1 {tags}"));
        self.until(&format!("EXISTS {key}"), "0");
    }

    /// Takes the lease `@t` to refresh a tagged value, and returns once that value has expired.
    pub fn outlive_refresh(&mut self, key: &str, tag: &str) {
        // On a busy machine, the value may expire before it is read.
        wait_until("a refresh is granted", || {
            self.ask(&format!("SET {key} old PX 100; CACHE.TAG {key} {tag}"));
            self.check(&[LATER]);
            let reply = self.ask(&format!("CACHE.GET {key}"));
            let token = reply.strip_prefix("refresh old ");
            token.inspect(|&token| _ = self.tokens.insert("@t".into(), token.into())).is_some()
        });
        self.until("DBSIZE", "0");
    }

    /// Fills the key `{prefix}{n}` for each number.
    #[track_caller]
    pub fn fill_each(&mut self, prefix: &str, numbers: Range<usize>, with: &str) {
        for batch in Vec::from_iter(numbers).chunks(20) {
            let leases =
                self.client.pipeline(batch.iter().map(|n| format!("CACHE.GET {prefix}{n}")));
            let tokens = leases.iter().map(|lease| lease.items()[2].text());
            let fill = |(n, token)| format!("CACHE.FILL {prefix}{n} {token} {with}");
            let replies = self.client.pipeline(batch.iter().zip(tokens).map(fill));
            assert!(replies.iter().all(|reply| words(reply) == "1"), "{batch:?}: {replies:?}");
        }
    }

    /// The keys of the current database, in order.
    pub fn keys(&mut self) -> String {
        let mut keys = self.client.call("KEYS *").items().to_vec();
        keys.sort();
        words(&Reply::Aggregate(b'*', keys))
    }

    #[track_caller]
    pub fn figure(&mut self, namespace: &str, name: &str) -> usize {
        self.client.call(&format!("CACHE.STATS {namespace}")).field(name).integer() as usize
    }

    /// Checks some figures of the namespace `n`.
    #[track_caller]
    pub fn assert_figures(&mut self, expected: &[(&str, usize)]) {
        let actual = expected.iter().map(|&(name, _)| (name, self.figure("n", name)));
        assert_eq!(Vec::from_iter(actual), expected);
    }

    #[track_caller]
    pub fn await_blocked(&mut self, count: usize) {
        wait_until("so many are blocked", || self.client.stat("blocked_clients") == count);
    }

    /// Returns the client's name, and how many requests it sent.
    pub fn send<'a>(&mut self, row: &'a str) -> (&'a str, usize) {
        let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let (name, requests) = row.split_once('>').filter(|it| is_name(it.0)).unwrap_or(("", row));
        let frame = |request| {
            let args = split_words(request).into_iter();
            encode(Vec::from_iter(args.map(|arg| self.tokens.get(arg).map_or(arg, String::as_str))))
        };
        let frames = Vec::from_iter(requests.split(';').filter(|it| !it.is_empty()).map(frame));
        self.named(name).write(frames.concat());
        (name, frames.len())
    }

    #[track_caller]
    fn assert_waits(&mut self, name: &str, row: &str) {
        let request = format!("CLIENT LIST ID {}", self.id_of(name));
        wait_until(row, || {
            let is_blocked = Fields::new(self.ask(&request).split(' '), '=')["flags"].contains('b');
            is_blocked || self.named(name).has_input()
        });
        let client = self.named(name);
        assert!(!client.has_input(), "{row}: it did not wait, and got {:?}", client.read());
    }

    #[track_caller]
    fn assert_matches(&mut self, actual: &str, expected: &str, row: &str) {
        if let Some(start) = expected.strip_suffix("...") {
            return assert!(actual.starts_with(start), "{row}: {actual} is not {expected}");
        }
        let named = actual.split(' ').enumerate().map(|(at, word)| {
            let is_new = word != "nil" && !self.tokens.values().any(|token| token == word);
            let name = expected.split(' ').nth(at).filter(|it| it.starts_with('@') && is_new);
            name.inspect(|&name| _ = self.tokens.insert(name.into(), word.into())).unwrap_or(word)
        });
        assert_eq!(Vec::from_iter(named).join(" "), expected, "{row}");
    }
}
