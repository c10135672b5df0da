//! Noticing, from samples of the traffic, the keys that a namespace would protect.
//!
//! A read that hits costs nothing here, and a `SET` one comparison. Everything is bounded, and takes
//! the time as an argument.

mod bursts;
mod prefix;
mod stampedes;

use std::collections::BTreeMap;

use levee_store::{Entry, Key, KeyHash, NamespaceId};
use parking_lot::Mutex;

pub(crate) use self::bursts::Burst;
use self::bursts::Bursts;
pub(crate) use self::prefix::name_for;
pub(crate) use self::stampedes::Stampede;
use self::stampedes::Stampedes;
use crate::cache::Namespace;
use crate::keyspace::Str;

/// A namespace with this much is not told to have more.
pub(crate) const ADVISED_JITTER_PERCENT: u8 = 10;

const MAX_FINDINGS: usize = 256;
const REMEMBERED_MS: i64 = 24 * 3600 * 1000;

/// The keys that one line would cover.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Namespace(String),
    /// Keys in no namespace.
    Prefix {
        db: usize,
        prefix: Vec<u8>,
    },
}

impl Subject {
    fn of(namespace: &Namespace, db: usize, key: &[u8]) -> Option<Self> {
        Some(match namespace.id {
            NamespaceId::NONE => Self::Prefix { db, prefix: prefix::of(key)?.to_vec() },
            _ => Self::Namespace(namespace.options.name.clone()),
        })
    }
}

/// How often something has happened, and the worst case.
#[derive(Clone)]
pub(crate) struct Record<T> {
    pub(crate) count: u64,
    /// The loads that were wasted, or the keys that expired.
    pub(crate) total: u64,
    pub(crate) worst: T,
    pub(crate) last_ms: i64,
}

fn record<T>(record: &mut Option<Record<T>>, case: T, size: fn(&T) -> u64, now_ms: i64) {
    let case_size = size(&case);
    let (count, total, worst) = match record.take() {
        Some(old) if size(&old.worst) > case_size => (old.count, old.total, old.worst),
        Some(old) => (old.count, old.total, case),
        None => (0, 0, case),
    };
    *record = Some(Record { count: count + 1, total: total + case_size, worst, last_ms: now_ms });
}

#[derive(Clone, Default)]
pub(crate) struct Finding {
    pub(crate) stampedes: Option<Record<Stampede>>,
    pub(crate) bursts: Option<Record<Burst>>,
}

impl Finding {
    /// How many loads are at stake.
    pub(crate) fn weight(&self) -> u64 {
        self.stampedes.as_ref().map_or(0, |it| it.total)
            + self.bursts.as_ref().map_or(0, |it| it.total)
    }
}

#[derive(Default)]
pub(crate) struct Adviser {
    stampedes: Stampedes,
    bursts: Mutex<Bursts>,
    findings: Mutex<BTreeMap<Subject, Finding>>,
}

impl Adviser {
    /// For a sampled miss, which stands for `weight` others.
    pub(crate) fn missed(&self, home: &Namespace, db: usize, key: Key, weight: u32, now_ms: i64) {
        if !home.stops_stampedes() {
            let subject = || Subject::of(home, db, key.bytes);
            let ended = self.stampedes.missed(db, key, weight, now_ms, subject);
            ended.into_iter().for_each(|it| self.add_stampede(it, now_ms));
        }
    }

    /// For every `SET`.
    #[inline(always)]
    pub(crate) fn stored(&self, db: usize, key: KeyHash, now_ms: i64) {
        self.stampedes.stored(db, key, now_ms);
    }

    /// For a sampled key that has expired.
    #[cold]
    pub(crate) fn expired(
        &self,
        home: &Namespace,
        db: usize,
        entry: &Entry,
        weight: u32,
        now_ms: i64,
    ) {
        // Counters and rate limits end together on purpose.
        let is_number =
            |text: Str| text.bytes().iter().all(|&it| it.is_ascii_digit() || b".+/-".contains(&it));
        if home.options.jitter_percent < ADVISED_JITTER_PERCENT
            && !Str::of(entry.value).is_ok_and(is_number)
            && let Some(subject) = Subject::of(home, db, entry.key)
        {
            self.bursts.lock().add(subject, weight, now_ms);
        }
    }

    /// Judges whatever has ended. Call it several times a second.
    pub(crate) fn review(&self, now_ms: i64) {
        self.stampedes.review(now_ms).for_each(|it| self.add_stampede(it, now_ms));
        let bursts = self.bursts.lock().review(now_ms);
        for (subject, burst) in bursts {
            self.update(subject, |it| record(&mut it.bursts, burst, |it| it.keys, now_ms));
        }
        self.findings.lock().retain(|_, Finding { stampedes, bursts }| {
            stampedes.take_if(|it| now_ms - it.last_ms > REMEMBERED_MS);
            bursts.take_if(|it| now_ms - it.last_ms > REMEMBERED_MS);
            stampedes.is_some() || bursts.is_some()
        });
    }

    pub(crate) fn findings(&self) -> BTreeMap<Subject, Finding> {
        self.findings.lock().clone()
    }

    pub(crate) fn forget(&self) {
        self.findings.lock().clear();
    }

    fn add_stampede(&self, (subject, stampede): (Subject, Stampede), now_ms: i64) {
        self.update(subject, |it| record(&mut it.stampedes, stampede, |it| it.loads - 1, now_ms));
    }

    fn update(&self, subject: Subject, change: impl FnOnce(&mut Finding)) {
        let mut findings = self.findings.lock();
        if findings.len() == MAX_FINDINGS && !findings.contains_key(&subject) {
            let least = findings.iter().min_by_key(|(_, finding)| finding.weight());
            least.map(|(subject, _)| subject.clone()).and_then(|it| findings.remove(&it));
        }
        change(findings.entry(subject).or_default());
    }
}
