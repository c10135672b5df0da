//! What an application says to its cache, with levee's commands and with Redis's alone.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use crate::caller::{Answer, BULK_PIPELINE, Caller};
use crate::reply::Expect;
use crate::request::key_text;
use crate::server::{Kind, Server};
use crate::workload::sweep;

/// The namespace of cached rows, and the prefix of their keys.
pub const NAMESPACE: &str = "cache";
pub const PREFIX: &str = "c:";
/// Redis keeps the keys that carry it in a set of this name.
pub const TAG: &str = "tag";
/// What an application without tokens stores for a row that does not exist.
pub const NO_ROW: &str = "-";
/// Later than any run ends.
pub const HOUR: Duration = Duration::from_secs(3600);

pub fn cached_key(key: u64) -> String {
    format!("{PREFIX}{}", key_text(key))
}

/// Creates a namespace, on a server that has them.
pub fn declare(server: &Server, name: &str, prefix: &str, options: &str) -> Result<()> {
    if server.kind != Kind::Levee {
        return Ok(());
    }
    let command = format!("CACHE.NAMESPACE SET {name} prefix {prefix} {options}");
    Caller::connect(server)?.expect(&command, Answer::ok())
}

/// The command that gives `key` the [`TAG`].
pub fn tagging(kind: Kind, key: &str) -> String {
    match kind {
        Kind::Levee => format!("CACHE.TAG {key} {TAG}"),
        _ => format!("SADD {TAG} {key}"),
    }
}

/// Tags the first `keys` cached keys, which must exist.
pub fn tag_all(server: &Server, keys: u64) -> Result<()> {
    sweep(server, &tagging(server.kind, &format!("{PREFIX}{{key}}")), Expect::integer(1), keys)
}

/// How many of the first `keys` under `prefix` exist.
pub fn count_held(server: &Server, prefix: &str, keys: u64) -> Result<i64> {
    let commands = (0..keys).map(|key| format!("EXISTS {prefix}{}", key_text(key)));
    Ok(Caller::connect(server)?.integers(commands)?.iter().sum())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// `CACHE.GET` and `CACHE.FILL`.
    Tokens,
    /// `GET`, and `SET` with an expiry after a nil.
    Plain,
}

#[derive(Debug)]
pub enum Found {
    Value(String),
    Load(Lease),
    Absent,
    Busy,
}

impl Style {
    pub const ALL: [Self; 2] = [Self::Tokens, Self::Plain];

    pub fn name(self) -> &'static str {
        match self {
            Self::Tokens => "CACHE.GET",
            Self::Plain => "GET",
        }
    }

    /// The nearest that a server of this kind allows.
    pub fn on(self, kind: Kind) -> Self {
        if kind == Kind::Levee { self } else { Self::Plain }
    }

    /// The option that a namespace needs to protect such an application.
    pub fn option(self) -> &'static str {
        match self {
            Self::Tokens => "cache-aside no",
            Self::Plain => "cache-aside yes",
        }
    }

    pub fn request(self, key: &str) -> String {
        format!("{} {key}", self.name())
    }

    pub fn look(self, caller: &Caller, key: &str) -> Result<Found> {
        self.understand(caller.call(&self.request(key))?)
    }

    /// Misses and fills each of the cached `keys`, with an equal pipeline on every connection.
    pub fn miss_and_fill(
        self,
        callers: &[Caller],
        keys: Range<u64>,
        row: Option<&str>,
    ) -> Result<()> {
        let keys: Vec<_> = keys.map(cached_key).collect();
        let mut looks = Vec::new();
        for (caller, keys) in callers.iter().zip(keys.chunks(keys.len().div_ceil(callers.len()))) {
            let sent = caller.send(keys.iter().map(|key| self.request(key)))?;
            looks.push((caller, keys, sent));
        }
        let mut fills = Vec::new();
        for (caller, keys, sent) in looks {
            let fill = |(key, answer): (&String, _)| {
                Ok(self.understand(answer)?.lease()?.fill(key, row, HOUR))
            };
            let commands = keys.iter().zip(caller.receive(sent)?).map(fill);
            fills.push((caller, caller.send(commands.collect::<Result<Vec<_>>>()?)?));
        }
        for (caller, sent) in fills {
            for answer in caller.receive(sent)? {
                ensure!(self.accepted(answer)?, "a fill was refused");
            }
        }
        Ok(())
    }

    /// As [`Self::miss_and_fill`], for the first `keys`, however many they are.
    pub fn fill_all(self, server: &Server, keys: u64, row: Option<&str>) -> Result<()> {
        let caller = [Caller::connect(server)?];
        (0..keys).step_by(BULK_PIPELINE).try_for_each(|first| {
            self.miss_and_fill(&caller, first..keys.min(first + BULK_PIPELINE as u64), row)
        })
    }

    /// Checks the answer to a fill, and says whether it was taken.
    pub fn accepted(self, answer: Answer) -> Result<bool> {
        match (self, answer) {
            (Self::Tokens, Answer::Integer(stored @ (0 | 1))) => Ok(stored == 1),
            (Self::Plain, answer) if answer == Answer::ok() => Ok(true),
            (_, answer) => bail!("a fill gave {answer:?}"),
        }
    }

    pub fn understand(self, answer: Answer) -> Result<Found> {
        use Answer::{Nil, Text};
        let [state, value, token] = match (self, answer) {
            (Self::Plain, Nil) => return Ok(Found::Load(Lease { token: None })),
            (Self::Plain, Text(value)) if value == NO_ROW => return Ok(Found::Absent),
            (Self::Plain, answer) => return answer.text().map(Found::Value),
            (Self::Tokens, answer) => answer.tuple()?,
        };
        Ok(match (state.text()?.as_str(), value, token) {
            ("hit" | "stale", Text(value), Nil) => Found::Value(value),
            ("load", Nil, Text(token)) | ("refresh", Text(_), Text(token)) => {
                Found::Load(Lease { token: Some(token) })
            }
            ("absent", Nil, Nil) => Found::Absent,
            ("busy", Nil, Nil) => Found::Busy,
            other => bail!("CACHE.GET gave {other:?}"),
        })
    }
}

impl Found {
    pub fn lease(self) -> Result<Lease> {
        let Self::Load(lease) = self else { bail!("expected a miss, but got {self:?}") };
        Ok(lease)
    }
}

/// The turn to load a key. A plain `GET` gives no token.
#[derive(Debug)]
pub struct Lease {
    pub token: Option<String>,
}

impl Lease {
    /// The command that stores `row`. levee decides for itself how long an absence lives.
    pub fn fill(&self, key: &str, row: Option<&str>, life: Duration) -> String {
        let seconds = life.as_secs();
        match (&self.token, row) {
            (Some(token), Some(row)) => {
                format!("CACHE.FILL {key} {token} VALUE {row} EX {seconds}")
            }
            (Some(token), None) => format!("CACHE.FILL {key} {token} ABSENT"),
            (None, row) => format!("SET {key} {} EX {seconds}", row.unwrap_or(NO_ROW)),
        }
    }
}

/// A way to be rid of the cached rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purge {
    Namespace,
    /// Everything of less than the default priority.
    Below,
    Tag,
    Prefix,
}

impl Purge {
    pub const ALL: [Self; 4] = [Self::Namespace, Self::Below, Self::Tag, Self::Prefix];

    pub fn name(self) -> &'static str {
        match self {
            Self::Namespace => "PURGE NAMESPACE",
            Self::Below => "PURGE BELOW",
            Self::Tag => "PURGE TAG",
            Self::Prefix => "PURGE PREFIX",
        }
    }

    pub fn run(self, kind: Kind, caller: &Caller) -> Result<()> {
        let subject = match self {
            Self::Namespace => NAMESPACE,
            Self::Below => "50",
            Self::Tag => TAG,
            Self::Prefix => PREFIX,
        };
        if kind == Kind::Levee {
            return caller.expect(&format!("CACHE.{} {subject}", self.name()), Answer::ok());
        }
        if self != Self::Tag {
            return unlink_found(caller, "SCAN", &format!("MATCH {PREFIX}*"));
        }
        unlink_found(caller, &format!("SSCAN {TAG}"), "")?;
        caller.call(&format!("UNLINK {TAG}"))?.integer().map(drop)
    }
}

fn unlink_found(caller: &Caller, scan: &str, filter: &str) -> Result<()> {
    let mut cursor = "0".to_owned();
    loop {
        let [next, keys] = caller.call(&format!("{scan} {cursor} {filter} COUNT 1000"))?.tuple()?;
        let keys = keys.items()?.into_iter().map(Answer::text).collect::<Result<Vec<_>>>()?;
        if !keys.is_empty() {
            caller.call(&format!("UNLINK {}", keys.join(" ")))?.integer()?;
        }
        cursor = next.text()?;
        if cursor == "0" {
            return Ok(());
        }
    }
}
