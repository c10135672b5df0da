//! Readers race writers that update a row and then invalidate it. Once a writer has been
//! answered, no reader may be served an older version of its row.
//!
//! One thread takes each step of each actor in turn, so a seed replays its schedule.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::thread;

use fastrand::Rng;

use super::scene::Scene;
use crate::harness::{Client, Reply, seeds_or, words};

const ROWS: usize = 3;
const READERS: usize = 4;
const WRITERS: usize = 2;
const STEPS: usize = 250;

#[derive(Default)]
struct Row {
    version: AtomicI64,
    /// The latest version whose writer has been answered.
    invalidated: AtomicI64,
}

/// Every third version of a row is its deletion.
fn exists(version: i64) -> bool {
    version % 3 != 2
}

/// What a reader is in the middle of. One with no token stores by a plain command.
enum Reader {
    Idle,
    Missed { row: usize, token: Option<String> },
    Loaded { row: usize, token: Option<String>, version: i64 },
}

#[derive(Clone, Copy, PartialEq)]
enum Readers {
    WithTokens,
    Plain,
    Mixed,
}

struct Actor<'a> {
    client: Client,
    rng: Rng,
    readers: Readers,
    rows: &'a [Row; ROWS],
    /// For the report, if the test fails.
    history: Vec<String>,
}

impl<'a> Actor<'a> {
    fn new(scene: &Scene, rng: &mut Rng, readers: Readers, rows: &'a [Row; ROWS]) -> Self {
        Self { client: scene.server.connect(), rng: rng.fork(), readers, rows, history: Vec::new() }
    }

    fn call(&mut self, request: String) -> Reply {
        let reply = self.client.call(&request);
        assert!(!reply.is_error(), "{request}: {reply:?}");
        self.history.push(format!("{request} -> {}", words(&reply)));
        reply
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// Takes a reader's next step. The error is an old version that it was served.
    fn advance(&mut self, reader: Reader) -> Result<Reader, String> {
        match reader {
            Reader::Idle => self.read(),
            Reader::Missed { row, token } => {
                Ok(Reader::Loaded { row, token, version: self.rows[row].version.load(SeqCst) })
            }
            Reader::Loaded { row, token, version } => {
                self.store(row, token, version);
                Ok(Reader::Idle)
            }
        }
    }

    fn read(&mut self) -> Result<Reader, String> {
        let row = self.rng.usize(..ROWS);
        let least = self.rows[row].invalidated.load(SeqCst);
        let is_plain =
            self.readers == Readers::Plain || self.readers == Readers::Mixed && self.rng.bool();
        let (value, next) = if is_plain {
            let value = self.call(format!("GET n:{row}"));
            let next = value.is_nil().then_some(Reader::Missed { row, token: None });
            (value, next)
        } else {
            let reply = self.call(format!("CACHE.GET n:{row}"));
            let [state, value, token] = reply.items() else { panic!("{reply:?}") };
            if state.text() == "absent" && (least..=self.rows[row].version.load(SeqCst)).all(exists)
            {
                return Err(format!("row {row} was absent after version {least}"));
            }
            let token = (!token.is_nil()).then(|| token.text().to_owned());
            (value.clone(), token.is_some().then_some(Reader::Missed { row, token }))
        };
        if !value.is_nil() && value.integer() < least {
            return Err(format!("row {row} was {value:?} after version {least}"));
        }
        Ok(next.unwrap_or(Reader::Idle))
    }

    fn store(&mut self, row: usize, token: Option<String>, version: i64) {
        // No lifetime, one that is due for a refresh, and one that is soon stale.
        let life = self.pick(&["", "", "PX 9000000", "PX 1"]);
        let value = if exists(version) { format!("VALUE {version}") } else { "ABSENT".to_owned() };
        let request = match (token, self.rng.u8(..8)) {
            (Some(token), 0) => format!("CACHE.RELEASE n:{row} {token}"),
            (Some(token), _) => format!("CACHE.FILL n:{row} {token} {value} {life} TAGS {row} all"),
            (None, 0) => format!("MSET n:{row} {version} other 1"),
            (None, 1..4) => format!("SET n:{row} {version} NX {life}"),
            (None, _) => format!("SET n:{row} {version} {life}"),
        };
        self.call(request);
    }

    /// Updates a row, or invalidates the one that it has updated.
    fn write(&mut self, updated: Option<(usize, i64)>) -> Option<(usize, i64)> {
        let Some((row, version)) = updated else {
            let row = self.rng.usize(..ROWS);
            return Some((row, self.rows[row].version.fetch_add(1, SeqCst) + 1));
        };
        let ways = [
            "DEL n:#",
            "UNLINK n:#",
            "CACHE.PURGE PREFIX n:#",
            "CACHE.PURGE PREFIX n",
            "CACHE.PURGE NAMESPACE n",
            "CACHE.PURGE BELOW 51",
            "FLUSHDB",
            "CACHE.PURGE TAG #",
            "CACHE.PURGE TAG #",
            "CACHE.PURGE TAG all",
        ];
        // A plain `SET` has no tags.
        let way = self.pick(if self.readers == Readers::WithTokens { &ways } else { &ways[..7] });
        self.call(way.replace('#', &row.to_string()));
        self.rows[row].invalidated.fetch_max(version, SeqCst);
        None
    }
}

/// Runs one schedule. If an old version is served, the error is everything that led to it.
fn interleave(scene: &mut Scene, readers: Readers, seed: u64) -> Result<(), String> {
    let (rows, rng) = (Default::default(), &mut Rng::with_seed(seed));
    let mut actors = [(); READERS + WRITERS].map(|()| Actor::new(scene, rng, readers, &rows));
    let (mut reading, mut writing) = ([(); READERS].map(|()| Reader::Idle), [None; WRITERS]);
    let mut report = format!("LEVEE_TEST_SEEDS={seed}\n");
    // Some actors are much slower than others.
    let turns =
        Vec::from_iter((0..actors.len()).flat_map(|at| {
            vec![at; if at < READERS { rng.usize(2..12) } else { rng.usize(1..3) }]
        }));
    let schedule = Vec::from_iter((0..STEPS).map(|_| turns[rng.usize(..turns.len())]));
    let last_steps = (0..READERS).flat_map(|at| [at; 2]);
    for (step, at) in schedule.into_iter().chain(last_steps).enumerate() {
        let (actor, mut outcome) = (&mut actors[at], Ok(()));
        if at >= READERS {
            writing[at - READERS] = actor.write(writing[at - READERS]);
        } else if step < STEPS || !matches!(reading[at], Reader::Idle) {
            let reader = std::mem::replace(&mut reading[at], Reader::Idle);
            outcome = actor.advance(reader).map(|next| reading[at] = next);
        }
        report.extend(actor.history.drain(..).map(|line| format!("{at}> {line}\n")));
        outcome.map_err(|fault| format!("{report}{fault}"))?;
    }
    // Every load has ended, so nothing may keep a row from being cached again.
    scene.ask("FLUSHALL");
    (0..ROWS).for_each(|row| scene.fill(&format!("n:{row}"), "VALUE 0"));
    scene.ask("FLUSHALL");
    Ok(())
}

fn assert_no_old_version_is_served(options: &str, readers: Readers) {
    let mut scene = Scene::with(&format!("wait 0s {options}"));
    for seed in seeds_or(0..20) {
        interleave(&mut scene, readers, seed)
            .unwrap_or_else(|report| panic!("{options}: {report}"));
    }
    assert!(scene.figure("n", "hits") > 0 && scene.figure("n", "fills_refused") > 0);
}

const EAGER: &str = "stale 1h refresh-early 100%";

#[test]
fn with_tokens_no_old_version_is_served() {
    assert_no_old_version_is_served("", Readers::WithTokens);
    assert_no_old_version_is_served(&format!("{EAGER} max-loads 2"), Readers::WithTokens);
}

#[test]
fn without_tokens_no_old_version_is_served() {
    assert_no_old_version_is_served("cache-aside yes", Readers::Plain);
    assert_no_old_version_is_served(
        &format!("cache-aside yes {EAGER} max-loads 2"),
        Readers::Plain,
    );
}

#[test]
fn with_both_kinds_of_reader_no_old_version_is_served() {
    assert_no_old_version_is_served(&format!("cache-aside yes {EAGER}"), Readers::Mixed);
}

/// If this fails, the schedules are too tame for the other tests to show anything.
#[test]
fn with_no_protection_an_old_version_is_served() {
    let mut scene = Scene::with("");
    assert!((0..20).any(|seed| interleave(&mut scene, Readers::Plain, seed).is_err()));
}

#[test]
fn no_old_version_is_served_to_readers_that_really_run_at_once_and_wait() {
    for (options, readers) in [("", Readers::WithTokens), ("cache-aside yes", Readers::Mixed)] {
        let scene = Scene::with(&format!("{EAGER} {options}"));
        let (rows, rng) = (Default::default(), &mut Rng::with_seed(seeds_or(0..1).start));
        thread::scope(|scope| {
            for _ in 0..READERS {
                let mut actor = Actor::new(&scene, rng, readers, &rows);
                scope.spawn(move || {
                    let (mut reader, mut steps) = (Reader::Idle, 0..4 * STEPS);
                    while steps.next().is_some() || !matches!(reader, Reader::Idle) {
                        reader = actor.advance(reader).unwrap();
                    }
                });
            }
            let mut writer = Actor::new(&scene, rng, readers, &rows);
            (0..4 * STEPS).fold(None, |updated, _| writer.write(updated));
        });
    }
}
