//! What a subscriber to keyspace events, and a cache of every key, hear from each server.

use std::collections::BTreeSet;

use crate::harness::{Client, Reply, Server, encode};

/// Every class of event, on both kinds of channel.
pub const FLAGS: &str = "--notify-keyspace-events AKEnm";

pub struct Listeners {
    subject: Client,
    reference: Client,
    pub compares_misses: bool,
}

impl Listeners {
    /// None unless the servers publish events.
    pub fn new(subject: &Server, reference: &Server) -> Option<Self> {
        if reference.connect().setting("notify-keyspace-events").is_empty() {
            return None;
        }
        let [subject, reference] = [subject, reference].map(|server| {
            let mut client = server.connect();
            client.pipeline(["HELLO 3", "CLIENT TRACKING ON BCAST", "PSUBSCRIBE *"]);
            client
        });
        Some(Self { subject, reference, compares_misses: true })
    }

    /// Checks what has been heard since the last call. The events must be the same, and the subject
    /// must invalidate at least the keys that the reference does.
    pub fn compare(&mut self) -> Result<(), String> {
        let [actual, expected] = [&mut self.subject, &mut self.reference].map(|client| {
            let mut news = News::of(client);
            news.events.retain(|event| self.compares_misses || !is_miss(event));
            news
        });
        if actual.events != expected.events {
            let pairs = actual.events.iter().zip(&expected.events);
            let first = pairs.take_while(|(actual, expected)| actual == expected).count();
            let [actual, expected] = [actual, expected].map(|news| {
                Vec::from_iter(news.events.into_iter().skip(first.saturating_sub(2)).take(10))
            });
            return Err(format!("the events differ\n  Redis: {expected:?}\n  levee: {actual:?}"));
        }
        match expected.invalidated.difference(&actual.invalidated).next() {
            Some(key) if !actual.invalidated.contains(&None) => {
                Err(format!("only Redis has invalidated {key:?}"))
            }
            _ => Ok(()),
        }
    }
}

fn is_miss(event: &[Reply; 2]) -> bool {
    event.iter().any(|part| part.bytes().ends_with(b"keymiss"))
}

#[derive(Default)]
struct News {
    /// Each channel and text, in order.
    events: Vec<[Reply; 2]>,
    /// `None` stands for every key.
    invalidated: BTreeSet<Option<Reply>>,
}

impl News {
    fn of(client: &mut Client) -> Self {
        // What was waiting when the first is answered comes before the answer to the second.
        client.write(encode(["PING"]).repeat(2));
        let (mut news, mut answers) = (Self::default(), 0);
        while answers < 2 {
            let Reply::Aggregate(b'>', push) = client.read() else {
                answers += 1;
                continue;
            };
            match &push[..] {
                [_, _, channel, text] => news.events.push([channel.clone(), text.clone()]),
                [_, keys] if keys.is_nil() => _ = news.invalidated.insert(None),
                [_, keys] => news.invalidated.extend(keys.items().iter().cloned().map(Some)),
                _ => panic!("an unexpected push: {push:?}"),
            }
        }
        news
    }
}
