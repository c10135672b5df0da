use fastrand::Rng;

use super::*;

fn ranks(bytes: &[u8]) -> Result<[u8; REGISTERS]> {
    let mut union = Union::default();
    union.add(Sketch::parse(bytes).unwrap())?;
    Ok(union.ranks)
}

fn sketch_of(elements: std::ops::Range<u32>, max_sparse_bytes: usize) -> Vec<u8> {
    let mut draft = Draft::of(Sketch::EMPTY, max_sparse_bytes).unwrap();
    elements.for_each(|element| draft.record(Observation::of(&element.to_le_bytes())).unwrap());
    draft.into_bytes()
}

#[test]
fn both_encodings_hold_what_an_array_of_registers_does() {
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        // Few registers and ranks make for runs that split and join. A rank of 33 cannot be sparse.
        let (spread, max_rank) =
            ([100, 2000, REGISTERS][seed as usize % 3], [2, 33][seed as usize % 2]);
        let mut draft = Draft::of(Sketch::EMPTY, rng.usize(..6000)).unwrap();
        let mut model = [0; REGISTERS];
        for _ in 0..3000 {
            let (index, rank) = (REGISTERS - 1 - rng.usize(..spread), rng.u8(1..=max_rank));
            let observation = Observation { index, rank };
            assert_eq!(Sketch(&draft.bytes).is_raised_by(observation), Ok(model[index] < rank));
            draft.record(observation).unwrap();
            model[index] = model[index].max(rank);
        }
        assert!(ranks(&draft.bytes) == Ok(model), "seed {seed}");
    }
}

#[test]
fn merging_leaves_the_same_bytes_as_raising_each_register_afresh() {
    let mut rng = Rng::with_seed(1);
    for spread in [50, 500, 2000, REGISTERS] {
        let mut draw = || Observation { index: rng.usize(..spread), rank: rng.u8(1..=2) };
        let [mut merged, mut expected] = [(); 2].map(|()| Draft::of(Sketch::EMPTY, 6000).unwrap());
        (0..300).for_each(|_| merged.record(draw()).unwrap());
        expected.bytes.clone_from(&merged.bytes);

        let mut union = Union::default();
        union.add(Sketch(&merged.bytes)).unwrap();
        for Observation { index, rank } in std::iter::repeat_with(draw).take(600) {
            union.ranks[index] = union.ranks[index].max(rank);
        }
        merged.raise_to(&union).unwrap();
        union.observations().for_each(|observation| expected.record(observation).unwrap());
        assert_eq!(merged.bytes, expected.bytes);
    }
}

#[test]
fn the_estimate_is_close_whatever_the_encoding() {
    for count in [0, 1, 100, 5000, 200_000] {
        let estimate = Sketch(&sketch_of(0..count, 3000)).estimate().unwrap();
        assert!(estimate.abs_diff(count.into()) <= u64::from(count) / 40, "{estimate} for {count}");
    }
    let [sparse, dense] = [3000, 0].map(|max_bytes| sketch_of(0..1000, max_bytes));
    assert!(!Sketch(&sparse).is_dense() && Sketch(&dense).is_dense());
    assert_eq!(Sketch(&sparse).estimate(), Sketch(&dense).estimate());
}

#[test]
fn a_damaged_sketch_is_refused_or_answered() {
    let originals = [0, 3, 60, 600, 3000].map(|count| sketch_of(0..count, 3000));
    let mut rng = Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..1000 {
        let mut bytes = rng.choice(&originals).unwrap().clone();
        let at = rng.usize(..bytes.len());
        match rng.u8(..5) {
            0 => bytes.truncate(at),
            1 => bytes[at] = rng.u8(..),
            2 => rng.fill(&mut bytes[at..]),
            3 => bytes[at..].fill(rng.u8(..)),
            _ => bytes.resize(bytes.len() + rng.usize(..40_000), rng.u8(..)),
        }
        let Some(sketch) = Sketch::parse(&bytes) else { continue };
        let is_valid = ranks(&bytes).is_ok();
        assert!(is_valid || sketch.estimate().is_err());
        refused += usize::from(!is_valid);

        let recorded = Draft::of(sketch, rng.usize(..3000)).and_then(|mut draft| {
            (0..20).try_for_each(|_| draft.record(Observation::of(&[rng.u8(..)])))?;
            ranks(&draft.bytes)
        });
        assert_eq!(recorded.is_ok(), is_valid);
    }
    assert!(refused > 300, "{refused}");
}
