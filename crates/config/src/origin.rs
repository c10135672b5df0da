//! Origins: the databases and services that levee loads from, and what a namespace asks of one.

use std::path::PathBuf;
use std::time::Duration;

use thiserror::Error;

use crate::namespace::{Namespace, check_name, count, duration};
use crate::quantity::spell_duration;
use crate::syntax::{as_path, shown};
use crate::values::Secret;

pub(crate) const ORIGIN: &str = "origin";

const MAX_LOADS: usize = 10_000;
const MAX_QUEUE: usize = 1_000_000;
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
const MIN_FEED_TIMEOUT: Duration = Duration::from_secs(1);

const ORIGIN_OPTIONS: &str = "max-loads, max-queue, timeout, feed-timeout, ca-file and header";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin {
    pub name: String,
    /// As it was given, with any `${NAME}` still in it.
    pub url: Secret,
    pub max_loads: usize,
    pub max_queue: usize,
    pub timeout: Duration,
    pub feed_timeout: Duration,
    pub ca_file: Option<PathBuf>,
    /// Names and values, likewise.
    pub headers: Vec<(String, Secret)>,
}

/// What a namespace asks of its origin. By default it has none.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Supply {
    pub origin: Option<String>,
    pub query: Option<String>,
    pub follows: Vec<Follow>,
    pub keys_query: Option<String>,
    pub warm_every: Option<Duration>,
}

/// A table whose changes delete keys, and the column that names them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Follow {
    pub table: String,
    pub column: String,
}

/// None of these repeats a word that could be a URL, since that may hold a password.
#[derive(Debug, Clone, PartialEq, Eq, Error)]
pub enum OriginError {
    #[error("an origin is declared as: origin NAME URL [option value]...")]
    Form,
    #[error("an origin's options are {ORIGIN_OPTIONS}")]
    UnknownOption,
    #[error("the option '{option}' takes {takes}")]
    Value { option: &'static str, takes: &'static str },
    #[error("the option '{0}' may be given only in the configuration")]
    OnlyConfigured(&'static str),
    #[error("the namespace '{0}' names an origin that no 'origin' line declares")]
    Undeclared(String),
    #[error("the namespace '{namespace}' has '{option}', and so needs {needs}")]
    Needs { namespace: String, option: &'static str, needs: &'static str },
}

type Words<'a, 'w> = &'a mut dyn Iterator<Item = &'w [u8]>;

fn value<T>(
    words: Words,
    (option, takes): (&'static str, &'static str),
    read: impl Fn(&[u8]) -> Option<T>,
) -> Result<T, OriginError> {
    words.next().and_then(read).ok_or(OriginError::Value { option, takes })
}

fn text(word: &[u8]) -> Option<String> {
    let text = str::from_utf8(word).ok()?;
    (!text.trim().is_empty() && !text.contains('\0')).then(|| text.to_owned())
}

impl Origin {
    /// Applies an `origin` line. Further lines with the same name may leave the URL out.
    pub(crate) fn declare(all: &mut Vec<Self>, words: &[Vec<u8>]) -> Result<(), OriginError> {
        let mut words = words.iter().map(Vec::as_slice).peekable();
        let name = words.next().and_then(|name| check_name(name).ok()).ok_or(OriginError::Form)?;
        let url = words.next_if(|word| word.iter().any(|byte| b":$".contains(byte)));
        let position = match (all.iter().position(|it| it.name == name), url) {
            (Some(position), _) => position,
            (None, Some(_)) => {
                all.push(Self::new(name));
                all.len() - 1
            }
            (None, None) => return Err(OriginError::Form),
        };
        let origin = &mut all[position];
        url.into_iter().for_each(|url| origin.url = Secret::new(url));
        while let Some(option) = words.next() {
            origin.set(option, &mut words)?;
        }
        Ok(())
    }

    fn new(name: String) -> Self {
        Self {
            name,
            url: Secret::new(b""),
            max_loads: 16,
            max_queue: 10_000,
            timeout: Duration::from_secs(2),
            feed_timeout: Duration::from_secs(5),
            ca_file: None,
            headers: Vec::new(),
        }
    }

    fn set(&mut self, option: &[u8], words: Words) -> Result<(), OriginError> {
        let from =
            |least| move |it: &[u8]| duration(it).filter(|it| (least..=MAX_TIMEOUT).contains(it));
        match &*option.to_ascii_lowercase() {
            b"max-loads" => {
                let read = |it: &[u8]| count(it).filter(|it| (1..=MAX_LOADS).contains(it));
                self.max_loads = value(words, ("max-loads", "a number from 1 to 10000"), read)?;
            }
            b"max-queue" => {
                let read = |it: &[u8]| count(it).filter(|&it| it <= MAX_QUEUE);
                self.max_queue = value(words, ("max-queue", "a number up to 1000000"), read)?;
            }
            b"timeout" => {
                let about = ("timeout", "a duration from 1ms to 1h, with its unit");
                self.timeout = value(words, about, from(Duration::from_millis(1)))?;
            }
            b"feed-timeout" => {
                let about = ("feed-timeout", "a duration from 1s to 1h, with its unit");
                self.feed_timeout = value(words, about, from(MIN_FEED_TIMEOUT))?;
            }
            b"ca-file" => {
                let read = |it: &[u8]| Some(as_path(it).to_owned());
                self.ca_file = Some(value(words, ("ca-file", "a path"), read)?);
            }
            b"header" => {
                let about = ("header", "a name and a value");
                let name = value(words, about, text)?;
                self.headers.retain(|(other, _)| *other != name);
                self.headers.push((name, value(words, about, |it| Some(Secret::new(it)))?));
            }
            _ => return Err(OriginError::UnknownOption),
        }
        Ok(())
    }

    /// The line that declares it.
    pub(crate) fn words(&self) -> Vec<Vec<u8>> {
        let mut words = vec![ORIGIN.into(), shown(&self.name), self.url.as_bytes().into()];
        let mut add = |option: &str, value| words.extend([option.into(), value]);
        add("max-loads", shown(self.max_loads));
        add("max-queue", shown(self.max_queue));
        add("timeout", shown(spell_duration(self.timeout)));
        add("feed-timeout", shown(spell_duration(self.feed_timeout)));
        self.ca_file.iter().for_each(|it| add("ca-file", it.as_os_str().as_encoded_bytes().into()));
        for (name, value) in &self.headers {
            words.extend(["header".into(), shown(name), value.as_bytes().into()]);
        }
        words
    }
}

impl Supply {
    pub(crate) const OPTIONS: [&str; 5] = [ORIGIN, "query", "follow", "keys-query", "warm-every"];

    /// For one of [`OPTIONS`](Self::OPTIONS).
    pub(crate) fn set(&mut self, option: &'static str, words: Words) -> Result<(), OriginError> {
        match option {
            ORIGIN => {
                let read = |it: &[u8]| check_name(it).ok();
                self.origin = Some(value(words, (option, "the name of an origin"), read)?);
            }
            "query" => self.query = Some(value(words, (option, "UTF-8 text, in quotes"), text)?),
            "keys-query" => {
                self.keys_query = Some(value(words, (option, "UTF-8 text, in quotes"), text)?);
            }
            "follow" => {
                let mut name = || value(words, (option, "a table and a column"), text);
                let follow = Follow { table: name()?, column: name()? };
                if !self.follows.contains(&follow) {
                    self.follows.push(follow);
                }
            }
            _ => {
                let read = |it: &[u8]| duration(it).filter(|it| it.as_secs() >= 1);
                let about = (option, "a duration of at least 1s, with its unit");
                self.warm_every = Some(value(words, about, read)?);
            }
        }
        Ok(())
    }

    /// The options that give it.
    pub(crate) fn words(&self) -> Vec<Vec<u8>> {
        let warm_every = self.warm_every.map(spell_duration);
        let single = [
            (ORIGIN, &self.origin),
            ("query", &self.query),
            ("keys-query", &self.keys_query),
            ("warm-every", &warm_every),
        ];
        let single = single.into_iter().filter_map(|(name, value)| Some([name, value.as_ref()?]));
        let follows = self.follows.iter().flat_map(|it| ["follow", &it.table, &it.column]);
        single.flatten().chain(follows).map(Vec::from).collect()
    }
}

/// Checks that a namespace's options go together.
pub(crate) fn check_supply(namespace: &Namespace) -> Result<(), OriginError> {
    let Supply { origin, query, follows, keys_query, warm_every } = &namespace.supply;
    let (has_origin, has_query, follows) = (origin.is_some(), query.is_some(), !follows.is_empty());
    let rules = [
        ("query", has_query, "'origin NAME'", has_origin),
        ("follow", follows, "'origin NAME'", has_origin),
        (ORIGIN, has_origin, "'query' or 'follow'", has_query || follows),
        ("keys-query", keys_query.is_some(), "'query'", has_query),
        ("warm-every", warm_every.is_some(), "'query'", has_query),
        ("query", has_query, "'cache-aside no': levee does the loading", !namespace.is_cache_aside),
    ];
    match rules.into_iter().find(|&(_, has, _, is_met)| has && !is_met) {
        Some((option, _, needs, _)) => {
            Err(OriginError::Needs { namespace: namespace.name.clone(), option, needs })
        }
        None => Ok(()),
    }
}
