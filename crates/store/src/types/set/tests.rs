use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;

type Model = BTreeSet<Vec<u8>>;

const LIMITS: Limits =
    Limits { max_integers: 64, texts: PackLimits { max_elements: 96, max_element_bytes: 24 } };

/// One of `range` members. They are integers of every width, but for `text_percent` of them.
fn member(random: &mut Rng, range: i64, text_percent: i64) -> Vec<u8> {
    match random.i64(0..range) {
        n if n * 37 % 100 < text_percent => format!("0{n}"),
        n => ((n - range / 2) << (n * 5 % 50)).to_string(),
    }
    .into()
}

fn set_of(model: &Model) -> Body<Set> {
    let mut set = Body::<Set>::default();
    assert_eq!(set.insert(model.iter().map(Vec::as_slice), LIMITS), model.len());
    set
}

fn assert_holds<'a>(members: impl IntoIterator<Item = Member<'a>>, model: &Model) {
    let mut texts = Vec::from_iter(members.into_iter().map(|member| member.text().to_vec()));
    texts.sort();
    assert!(texts.iter().eq(model));
}

fn encoding(set: &Body<Set>) -> &'static str {
    match set {
        Body::Packed(packed) => packed_encoding(packed),
        Body::Large(large) => large.encoding(),
    }
}

#[test]
fn a_set_agrees_with_a_plain_one_and_leaves_its_clones_alone() {
    let mut random = Rng::with_seed(1);
    for (range, text_percent) in [(3, 0), (60, 0), (60, 3), (90, 50), (200, 0), (9000, 50)] {
        let (mut set, mut model) = (Body::<Set>::default(), Model::new());
        for insert_percent in [95, 50, 10, 60] {
            let clone = if let Body::Large(large) = &set { Some(large.clone()) } else { None };
            let model_then = model.clone();
            for _ in 0..800 {
                let count = random.usize(1..=1 + range as usize / 300);
                let members =
                    Vec::from_iter((0..count).map(|_| member(&mut random, range, text_percent)));
                let texts = members.iter().map(Vec::as_slice);
                let mut expected = texts.clone().map(|text| model.contains(text));
                set.view().look_up(texts.clone().map(Member::Text), |it| {
                    assert_eq!(Some(it), expected.next())
                });
                assert_eq!(expected.next(), None);
                if random.u8(..100) < insert_percent {
                    let added = texts.clone().filter(|text| model.insert(text.to_vec())).count();
                    assert_eq!(set.insert(texts, LIMITS), added);
                } else if random.bool() {
                    let removed = texts.clone().filter(|text| model.remove(*text)).count();
                    assert_eq!(set.remove(texts), removed);
                } else {
                    let expected = (!model.is_empty()).then_some(true);
                    assert_eq!(set.pop(|text| model.remove(text)), expected);
                }
                assert_eq!(set.view().len(), model.len());
                assert!(!matches!(&set, Body::Packed(it) if it.is_empty() != model.is_empty()));
            }
            assert_holds(set.view().members(), &model);
            if let Some(clone) = clone {
                assert_holds(View::Large(&*clone).members(), &model_then);
            }
        }
    }
}

#[test]
fn algebra_agrees_with_plain_sets_in_every_mix_of_forms() {
    let mut random = Rng::with_seed(2);
    let shapes = [(0, 0), (5, 0), (60, 0), (8, 50), (90, 50), (90, 10), (300, 0), (700, 30)];
    let models = shapes.map(|(len, text_percent)| {
        Model::from_iter((0..len).map(|_| member(&mut random, 400, text_percent)))
    });
    let sets = models.each_ref().map(set_of);
    for _ in 0..300 {
        let chosen = Vec::from_iter((0..random.usize(1..6)).map(|_| random.usize(..sets.len())));
        let views = || chosen.iter().map(|&n| sets[n].view()).collect();
        let fold = |step: fn(&Model, &Model) -> Model| {
            chosen[1..].iter().fold(models[chosen[0]].clone(), |it, &n| step(&it, &models[n]))
        };
        assert_holds(intersection(views()), &fold(|a, b| a & b));
        assert_holds(difference(views()), &fold(|a, b| a - b));
        let stored = Body::from_distinct(&union(views()), LIMITS);
        assert_holds(stored.view().members(), &fold(|a, b| a | b));
    }
}

#[test]
fn a_set_takes_the_first_form_that_can_hold_it() {
    let integers = |len: i64| Vec::from_iter((0..len).map(|n| (n << 50).to_string()));
    let with = |len, text: &str| [integers(len), vec![text.to_owned()]].concat();
    let roomy = Limits { max_integers: usize::MAX, ..LIMITS };
    for (texts, limits, expected) in [
        (integers(64), LIMITS, "intset"),
        (with(63, "-0"), LIMITS, "listpack"),
        (with(1, &"x".repeat(24)), LIMITS, "listpack"),
        (with(1, &"x".repeat(25)), LIMITS, "hashtable"),
        (with(95, "x"), roomy, "listpack"),
        (with(96, "x"), roomy, "hashtable"),
        (integers(1000), roomy, "intset"),
        (integers(1100), roomy, "hashtable"),
    ] {
        let mut grown = Body::<Set>::default();
        grown.insert(texts.iter().map(String::as_bytes), limits);
        let members = Vec::from_iter(texts.iter().map(|text| Member::Text(text.as_bytes())));
        assert_eq!(
            [grown, Body::from_distinct(&members, limits)].map(|it| encoding(&it)),
            [expected; 2]
        );
    }
}

#[test]
fn every_member_is_about_as_likely_to_be_drawn() {
    fastrand::seed(3);
    for (len, prefix) in [(20, ""), (20, "m"), (200, "m")] {
        let set = set_of(&(0..len).map(|n| format!("{prefix}{n}").into()).collect());
        let mut counts = BTreeMap::new();
        for _ in 0..len * 200 {
            *counts.entry(set.view().random().unwrap().text().to_vec()).or_insert(0) += 1;
        }
        assert!(counts.len() == len && counts.values().all(|count| (100..300).contains(count)));
    }
}

#[test]
fn a_large_set_counts_its_memory_and_is_freed_in_steps() {
    let mut set = Set::of((0..20_000).map(|n| Member::Integer(1_000_000 + n)), 0);
    let whole = set.heap_bytes();
    assert!((20_000 * 9..20_000 * 12).contains(&whole), "{whole}");
    set.discard(50_000);
    assert!((whole - 55_000..=whole - 50_000).contains(&set.heap_bytes()));
    set.discard(usize::MAX);
    assert_eq!(set.heap_bytes(), size_of::<Set>());
}
