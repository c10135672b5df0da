use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;

use super::*;
use crate::note::OwnedNote;

const START_MS: i64 = 1_700_000_000_000;

type Model = HashMap<Vec<u8>, (Vec<u8>, Option<i64>)>;

/// A table beside the plain map that it must agree with.
struct Checked {
    table: Table,
    model: Model,
    hasher: Hasher,
    now_ms: i64,
    hint: Cell<Option<Hint>>,
}

fn string(value: Value) -> Vec<u8> {
    match value {
        Value::Inline(_, bytes) => bytes.to_vec(),
        Value::Object(Object::String(blob)) => blob.bytes().to_vec(),
        Value::Object(other) => panic!("{other:?} is not a string"),
    }
}

/// Some keys have no note, some have one without tags, and the rest have tags.
fn note_of(key: &[u8]) -> OwnedNote {
    match key.len() % 5 {
        0..3 => OwnedNote::default(),
        rest => OwnedNote::new(7, 9, &[[1; 8], [2; 8]][..2 * (rest - 3)]),
    }
}

impl Checked {
    fn new(seed: u8) -> Self {
        let hasher = Hasher::seeded(seed.into());
        let table = Table::new(Space::PLAIN, hasher.clone(), Arc::default(), START_MS);
        Self { table, model: HashMap::new(), hasher, now_ms: START_MS, hint: Cell::new(None) }
    }

    fn key<'a>(&self, bytes: &'a [u8]) -> Key<'a> {
        let key = Key::new(bytes, self.hasher.hash(bytes));
        assert_eq!(self.table.get(key).is_some(), self.model.contains_key(bytes));
        // The hint is the previous key's, so it is sometimes right and mostly stale.
        Key { hint: self.hint.replace(self.table.likely_entry(key.hash).0), ..key }
    }

    fn put(&mut self, bytes: &[u8], value: &[u8], expiry_ms: Option<i64>) {
        let (key, moment) = (self.key(bytes), Moment { now_ms: self.now_ms, order: Order::Lru });
        let note = note_of(bytes);
        match self.table.find(key) {
            Some(found) => found.replace(key, NewValue::string(value), expiry_ms, note.as_note()),
            None => {
                self.table.insert(key, NewValue::string(value), expiry_ms, note.as_note(), moment)
            }
        }
        self.model.insert(bytes.to_vec(), (value.to_vec(), expiry_ms));
    }

    fn remove(&mut self, bytes: &[u8]) {
        if let Some(found) = self.table.find(self.key(bytes)) {
            found.remove();
            self.model.remove(bytes).unwrap();
        }
    }

    fn expire(&mut self, bytes: &[u8], expiry_ms: Option<i64>) {
        let key = self.key(bytes);
        if let Some(found) = self.table.find(key) {
            found.relabel(key, expiry_ms, note_of(bytes).as_note());
            self.model.get_mut(bytes).unwrap().1 = expiry_ms;
        }
    }

    fn poke(&mut self, bytes: &[u8], offset: usize) {
        let key = self.key(bytes);
        if let Some(found) = self.table.find(key) {
            found.edit_string(key, offset + 1, |value| value[offset] = b'!');
            let value = &mut self.model.get_mut(bytes).unwrap().0;
            value.resize(value.len().max(offset + 1), 0);
            value[offset] = b'!';
        }
    }

    /// Lets time pass, and checks that a sweep takes no key early and none more than a tick late.
    fn wait(&mut self, ms: i64) {
        self.now_ms += ms;
        let now_ms = self.now_ms;
        // A merge can move keys behind a sweep, which leaves them to the next.
        for _ in 0..2 {
            while self.table.sweep(now_ms, |key, _| {
                assert!(self.model.remove(key).unwrap().1.unwrap() < now_ms);
            }) {}
        }
        assert!(self.model.values().filter_map(|(_, at)| *at).all(|at| at >= now_ms - 64));
    }

    fn take(&mut self, step: Step, fill: u8) {
        let (name, now_ms) = (|len| vec![b'k'; len], self.now_ms);
        let at = |ttl_ms: Option<i64>| ttl_ms.map(|ms| now_ms + ms);
        match step {
            Step::Put { key, len, ttl_ms } => self.put(&name(key), &vec![fill; len], at(ttl_ms)),
            Step::Remove { key } => self.remove(&name(key)),
            Step::Expire { key, ttl_ms } => self.expire(&name(key), at(ttl_ms)),
            Step::Poke { key, offset } => self.poke(&name(key), offset),
            Step::Wait { ms } => self.wait(ms),
            Step::Compact => _ = self.table.compact(),
        }
    }

    /// Captures the table while `disturb` changes it before each step, and checks the result.
    fn check_capture(&mut self, mut disturb: impl FnMut(&mut Self)) {
        let (expected, gathered) = (self.model.clone(), Arc::new(Gathered::default()));
        self.table.begin_capture(Space::PLAIN.in_db(0), gathered.clone());
        while self.table.is_capturing() {
            disturb(self);
            self.table.capture_some();
        }
        let gathered = Arc::into_inner(gathered).expect("the table has let go of it");
        assert!(gathered.0.into_inner() == expected);
    }

    fn check(&self) {
        let held: HashMap<_, _> = (self.table.iter())
            .map(|entry| (entry.key.to_vec(), (string(entry.value), entry.expiry_ms)))
            .collect();
        assert!(held == self.model);
        assert!(self.table.iter().all(|entry| entry.note == note_of(entry.key).as_note()));
        assert_eq!(self.table.tagged(), held.keys().filter(|key| key.len() % 5 == 4).count());
        assert_eq!(self.table.len(), self.model.len());
        self.model.keys().for_each(|key| _ = self.key(key));
        let expiries = self.model.values().filter_map(|(_, at)| at.map(i128::from));
        assert_eq!(self.table.expiring(), (expiries.clone().count(), expiries.sum()));
    }
}

#[derive(Default)]
struct Gathered(Mutex<Model>);

impl Sink for Gathered {
    fn accept(&self, mut batch: Batch) {
        for Captured { key, value, expiry_ms, .. } in batch.drain() {
            let earlier = self.0.lock().insert(key.to_vec(), (string(value.as_value()), expiry_ms));
            assert!(earlier.is_none(), "a key was captured twice");
        }
    }
}

#[derive(Debug, Clone)]
enum Step {
    Put { key: usize, len: usize, ttl_ms: Option<i64> },
    Remove { key: usize },
    Expire { key: usize, ttl_ms: Option<i64> },
    Poke { key: usize, offset: usize },
    Wait { ms: i64 },
    Compact,
}

fn step() -> impl Strategy<Value = Step> {
    // Both sides of each boundary: short and long headers, inline and apart, shared and own page.
    let len = || prop_oneof![4 => 0..40_usize, 1 => 250..260_usize, 1 => 14_329..14_344_usize];
    let key = || prop_oneof![8 => 0..30_usize, 1 => 254..258_usize, 1 => 17_382..17_407_usize];
    let ttl = || option::of(prop_oneof![9 => 0..2000_i64, 1 => Just(i64::MAX / 2)]);
    prop_oneof![
        6 => (key(), len(), ttl()).prop_map(|(key, len, ttl_ms)| Step::Put { key, len, ttl_ms }),
        2 => key().prop_map(|key| Step::Remove { key }),
        2 => (key(), ttl()).prop_map(|(key, ttl_ms)| Step::Expire { key, ttl_ms }),
        2 => (key(), len()).prop_map(|(key, offset)| Step::Poke { key, offset }),
        1 => (0..300_i64).prop_map(|ms| Step::Wait { ms }),
        1 => Just(Step::Compact),
    ]
}

proptest! {
    #[test]
    fn a_table_agrees_with_a_plain_map(seed: u8, steps in vec(step(), 0..200)) {
        let mut checked = Checked::new(seed);
        (0..).zip(steps).for_each(|(fill, step)| checked.take(step, fill));
        checked.check();
    }

    #[test]
    fn each_capture_is_of_the_instant_that_it_began(
        seed: u8,
        rounds in vec(vec(step(), 0..60), 0..5),
    ) {
        let mut checked = Checked::new(seed);
        for steps in rounds {
            let mut steps = (0..).zip(steps);
            checked.check_capture(|it| steps.by_ref().for_each(|(fill, step)| it.take(step, fill)));
        }
        checked.check();
    }
}

#[test]
fn a_capture_is_whole_while_segments_split_and_merge() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut checked = Checked::new(3);
    for put_percent in [100, 100, 90, 50, 5, 95, 0] {
        checked.check_capture(|checked| {
            for _ in 0..3000 {
                let key = random.u16(..12_000).to_le_bytes();
                if random.u8(..100) < put_percent {
                    checked.put(&key, &vec![random.u8(..); random.usize(..100)], None);
                } else {
                    checked.remove(&key);
                }
            }
            checked.table.compact();
        });
    }
}

#[test]
fn a_table_that_grows_and_shrinks_agrees_and_gives_its_memory_back() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut checked = Checked::new(5);
    for put_percent in [95, 50, 5, 80, 0] {
        for _ in 0..30 {
            for _ in 0..1000 {
                let key = random.u16(..15_000).to_le_bytes();
                if random.u8(..100) < put_percent {
                    let expiry_ms = random.bool().then(|| checked.now_ms + random.i64(0..5000));
                    checked.put(&key, &vec![key[0]; random.usize(..100)], expiry_ms);
                } else {
                    checked.remove(&key);
                }
            }
            checked.wait(50);
            checked.table.compact();
        }
        checked.check();
    }
    (0..15_000_u16).for_each(|key| checked.remove(&key.to_le_bytes()));
    let footprint = checked.table.footprint();
    assert_eq!(footprint.data_bytes, 0);
    assert!(footprint.overhead_bytes < 2048, "{footprint:?}");
}

#[test]
fn reserved_room_is_enough_and_is_given_back_if_it_is_not_used() {
    for (reserved, added) in [(20_000, 20_000), (5000, 20_000), (100_000, 2000)] {
        let mut checked = Checked::new(4);
        checked.table.reserve(reserved);
        let segments = checked.table.index.segment_count();
        (0..added).for_each(|key: usize| checked.put(&key.to_le_bytes(), b"", None));
        assert_eq!(checked.table.index.segment_count() == segments, added <= reserved);
        checked.table.shrink_to_fit();
        assert!(checked.table.index.heap_bytes() < added * 16, "{reserved} {added}");
        checked.check();
    }
}

#[test]
fn the_index_costs_under_eight_bytes_a_key_at_every_size() {
    let mut checked = Checked::new(2);
    for key in 1..60_000_usize {
        checked.put(&key.to_le_bytes(), b"", None);
        assert!(key < 5000 || checked.table.index.heap_bytes() < key * 8, "{key}");
    }
}

#[test]
fn a_scan_sees_every_lasting_key_while_segments_split_and_merge() {
    for seed in 0..8 {
        let mut random = fastrand::Rng::with_seed(seed.into());
        let mut checked = Checked::new(seed);
        let lasting: HashSet<_> = (0..300_u32).map(|key| key.to_le_bytes().to_vec()).collect();
        lasting.iter().for_each(|key| checked.put(key, b"", None));

        let (mut cursor, mut seen, mut passing) = (0, HashSet::new(), 300_u32);
        for call in 0.. {
            // The churn ends, because a cursor may step back for as long as segments keep merging.
            let target = if call < 40 { 300 + random.u32(..3000) } else { passing };
            (passing..target).for_each(|key| checked.put(&key.to_le_bytes(), b"", None));
            (target..passing).for_each(|key| checked.remove(&key.to_le_bytes()));
            passing = target;
            let count = random.usize(1..150);
            cursor = checked.table.scan(cursor, count, |entry| _ = seen.insert(entry.key.to_vec()));
            if cursor == 0 {
                break;
            }
        }
        assert!(seen.is_superset(&lasting), "seed {seed}");
    }
}

#[test]
fn a_scan_of_a_quiet_table_sees_each_key_once_and_keeps_near_its_count() {
    let mut checked = Checked::new(9);
    (0..5000_u32).for_each(|key| checked.put(&key.to_le_bytes(), b"", None));
    let (mut cursor, mut seen) = (0, HashSet::new());
    loop {
        let before = seen.len();
        cursor = checked.table.scan(cursor, 10, |entry| assert!(seen.insert(entry.key.to_vec())));
        assert!(seen.len() - before < 40);
        if cursor == 0 {
            break;
        }
    }
    assert_eq!(seen.len(), 5000);
}
