//! Random writes, tags, moves, purges, changes of namespaces and restarts, against a plain map.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::scene::Scene;
use crate::harness::{Launch, seeds_or};

const PREFIXES: [&str; 4] = ["a", "ab", "b", "c"];
const DATABASES: usize = 2;
const STEPS_BETWEEN_CHECKS: usize = 25;

/// A database and a key.
type Place = (usize, String);

#[derive(Clone)]
struct Entry {
    /// An absence has none.
    value: Option<u32>,
    tags: BTreeSet<u8>,
}

#[derive(Default)]
struct Model {
    entries: BTreeMap<Place, Entry>,
    /// The database of each namespace, whose name is its prefix.
    namespaces: BTreeMap<&'static str, Option<usize>>,
}

fn places() -> Vec<Place> {
    let keys = PREFIXES.into_iter().flat_map(|prefix| (0..3).map(move |n| format!("{prefix}{n}")));
    Vec::from_iter(keys.flat_map(|key| (0..DATABASES).map(move |db| (db, key.clone()))))
}

impl Model {
    fn value(&mut self, place: &Place) -> Option<&mut Entry> {
        self.entries.get_mut(place).filter(|entry| entry.value.is_some())
    }

    fn purge_namespace(&mut self, name: &str) {
        self.entries.retain(|(db, key), _| {
            let owns = |(prefix, only): &(&&str, &Option<usize>)| {
                key.starts_with(**prefix) && only.is_none_or(|only| only == *db)
            };
            self.namespaces.iter().rfind(owns).is_none_or(|(prefix, _)| *prefix != name)
        });
    }

    /// Makes a random change to the model, and the same to the server.
    fn step(&mut self, scene: &mut Scene, rng: &mut Rng) {
        let [place, other] = [(); 2].map(|()| rng.choice(places()).unwrap());
        let ((db, key), (to_db, to)) = (&place, &other);
        let (value, tag, prefix) = (rng.u32(..1000), rng.u8(..4), rng.choice(PREFIXES).unwrap());
        let held = self.value(&place).cloned();
        scene.ask(&format!("SELECT {db}"));
        let request = match (rng.u8(..32), held) {
            (0..4, _) => {
                self.entries.insert(place.clone(), Entry { value: Some(value), tags: [].into() });
                format!("SET {key} {value}")
            }
            (4..12, _) => {
                let value = (value % 4 > 0).then_some(value);
                let words = value.map_or("ABSENT".to_owned(), |value| format!("VALUE {value}"));
                scene.ask(&format!("DEL {key}"));
                scene.fill(key, &format!("{words} EX 9000 TAGS {tag}"));
                println!("{db}: fill {key} {words} TAGS {tag}");
                self.entries.insert(place, Entry { value, tags: [tag].into() });
                return;
            }
            (12..16, _) => {
                self.value(&place).map(|entry| entry.tags.insert(tag));
                format!("CACHE.TAG {key} {tag}")
            }
            (16..18, Some(mut entry)) => {
                entry.value = entry.value.map(|value| value + 1);
                self.entries.insert(place.clone(), entry);
                format!("{} {key} 1", rng.choice(["INCRBY", "INCRBYFLOAT"]).unwrap())
            }
            (18..20, Some(entry)) => {
                self.entries.remove(&place);
                self.entries.insert((*db, to.clone()), entry);
                format!("RENAME {key} {to}")
            }
            (20..22, Some(entry)) if place != other => {
                self.entries.insert(other.clone(), entry);
                format!("COPY {key} {to} DB {to_db} REPLACE")
            }
            (22..24, _) => {
                self.entries.retain(|_, entry| !entry.tags.contains(&tag));
                format!("CACHE.PURGE TAG {tag}")
            }
            (24, _) if self.namespaces.contains_key(prefix) => {
                self.purge_namespace(prefix);
                format!("CACHE.PURGE NAMESPACE {prefix}")
            }
            (25, _) => {
                self.entries.retain(|(own, key), _| own != db || !key.starts_with(prefix));
                format!("CACHE.PURGE PREFIX {prefix}")
            }
            (26, _) => {
                let entries = std::mem::take(&mut self.entries).into_iter();
                self.entries = entries.map(|((db, key), entry)| ((1 - db, key), entry)).collect();
                "SWAPDB 0 1".to_owned()
            }
            (27..29, _) => {
                let only = rng.bool().then_some(*db);
                self.namespaces.insert(prefix, only);
                let db = only.map_or("none".to_owned(), |db| db.to_string());
                format!("CACHE.NAMESPACE SET {prefix} prefix {prefix} db {db} refresh-early 0%")
            }
            (29, _) => {
                self.namespaces.remove(prefix);
                format!("CACHE.NAMESPACE DEL {prefix}")
            }
            (30, _) if &scene.client.info("persistence")["aof_enabled"] == "1" => {
                // It is refused if one is under way.
                scene.client.call("BGREWRITEAOF");
                return;
            }
            _ => {
                self.entries.remove(&place);
                format!("DEL {key}")
            }
        };
        println!("{db}: {request}");
        scene.ask(&request);
    }

    fn assert_matches(&self, scene: &mut Scene) {
        for place @ (db, key) in &places() {
            scene.ask(&format!("SELECT {db}"));
            let expected = match self.entries.get(place) {
                Some(Entry { value: Some(value), .. }) => format!("hit {value} nil"),
                Some(_) => "absent nil nil".to_owned(),
                None => "load nil @t".to_owned(),
            };
            scene.check(&[(&format!("CACHE.GET {key}"), &expected)]);
            scene.ask(&format!("CACHE.RELEASE {key} @t"));
        }
        scene.check(&[(
            "CACHE.NAMESPACE LIST",
            &Vec::from_iter(self.namespaces.keys().copied()).join(" "),
        )]);
    }
}

fn assert_follows_the_model(flags: &str, stop: fn(&mut Scene)) {
    for seed in seeds_or(0..3) {
        println!("LEVEE_TEST_SEEDS={seed}");
        let mut scene = Scene::of(Launch::levee().flags(flags).load());
        let (mut model, rng) = (Model::default(), &mut Rng::with_seed(seed));
        for _ in 0..8 {
            (0..STEPS_BETWEEN_CHECKS).for_each(|_| model.step(&mut scene, rng));
            model.assert_matches(&mut scene);
            (0..STEPS_BETWEEN_CHECKS).for_each(|_| model.step(&mut scene, rng));
            println!("restart");
            stop(&mut scene);
            scene.restart("");
            model.assert_matches(&mut scene);
        }
    }
}

#[test]
fn the_server_follows_the_model_through_snapshots() {
    assert_follows_the_model("", |scene| scene.server.shut_down("SAVE"));
}

#[test]
fn the_server_follows_the_model_through_crashes_under_always() {
    assert_follows_the_model("--appendonly yes --appendfsync always", |scene| scene.server.kill());
}
