use std::collections::BTreeMap;

use super::*;

type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<i64>)>;

const LIMITS: PackLimits = PackLimits { max_elements: 32, max_element_bytes: 64 };

fn contents(view: View<Hash>) -> Model {
    let entry = |(field, value): Pair| (field.to_vec(), (value.to_vec(), view.expiry_ms(&field)));
    view.iter().map(entry).collect()
}

/// Does to a body what the store does once its time has come.
fn expire(body: &mut Body<Hash>, now_ms: i64, limit: usize) -> usize {
    let Body::Large(hash) = body else { return 0 };
    let mut named = 0;
    let count = hash.expire_elements(now_ms, limit, &mut |_| named += 1);
    assert!(named == count || hash.is_spent());
    if hash.is_spent() {
        *body = Body::default();
    }
    count
}

/// Makes random changes to up to `fields` fields, as the clock advances by one at each.
fn agrees_with_a_plain_map(seed: u64, fields: usize, steps_per_phase: i64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut body, mut model, mut now_ms) = (Body::<Hash>::default(), Model::new(), 0);
    for set_percent in [90, 50, 10, 70, 0] {
        let clone = if let Body::Large(hash) = &body { Some(hash.clone()) } else { None };
        let model_then = model.clone();
        for step in 0..steps_per_phase {
            now_ms += 1;
            let number = random.usize(..fields);
            let field =
                format!("{}{number}", if number.is_multiple_of(2) { "" } else { "f" }).into_bytes();
            if random.u8(..100) < set_percent {
                let value = random.i64(..).to_string().into_bytes().split_off(random.usize(..9));
                let old = if random.bool() { OldExpiry::Keep } else { OldExpiry::Remove };
                let is_new = body.set(&field, &value, old, LIMITS);
                assert_eq!(is_new, !model.contains_key(&field));
                let kept = model.get(&field).filter(|_| old == OldExpiry::Keep).and_then(|it| it.1);
                model.insert(field.clone(), (value, kept));
            } else {
                assert_eq!(body.remove(&field), model.remove(&field).is_some());
            }
            if let Some((value, expiry_ms)) = model.get_mut(&field) {
                assert_eq!(body.view().get(&field).as_deref(), Some(&value[..]));
                if now_ms > steps_per_phase / 2 && random.u8(..4) > 0 {
                    *expiry_ms =
                        (random.u8(..8) > 0).then(|| now_ms + random.i64(0..steps_per_phase));
                    body.set_expiry(&field, *expiry_ms);
                }
            }
            if step % (steps_per_phase / 20) == 0 {
                let earliest_ms = model.values().filter_map(|(_, expiry_ms)| *expiry_ms).min();
                if let Body::Large(hash) = &body {
                    assert_eq!(hash.next_expiry_ms(), earliest_ms);
                }
                let due = model.extract_if(.., |_, (_, at)| at.is_some_and(|at| at < now_ms));
                let count = expire(&mut body, now_ms, 3) + expire(&mut body, now_ms, usize::MAX);
                assert_eq!(count, due.count());
            }
            assert_eq!(body.view().len(), model.len());
        }
        assert!(contents(body.view()) == model);
        assert!(clone.is_none_or(|clone| contents(View::Large(&clone)) == model_then));
    }
}

#[test]
fn a_small_hash_agrees_with_a_plain_map() {
    (0..40).for_each(|seed| agrees_with_a_plain_map(seed, 1 + seed as usize * 2, 200));
}

#[test]
fn a_large_hash_agrees_with_a_plain_map() {
    agrees_with_a_plain_map(1, 4000, 8000);
}

/// Fields and values of 16 bytes.
fn large(len: u128, expiry_ms: impl Fn(u128) -> Option<i64>) -> Body<Hash> {
    let mut body = Body::<Hash>::default();
    for number in 0..len {
        body.set(&number.to_le_bytes(), &[0; 16], OldExpiry::Remove, LIMITS);
        body.set_expiry(&number.to_le_bytes(), expiry_ms(number));
    }
    body
}

#[test]
fn expiries_take_memory_only_while_there_are_some() {
    let plain_bytes = large(10_000, |_| None).large().heap_bytes();
    assert!(plain_bytes < 10_000 * 41, "{plain_bytes}");
    let mut body = large(10_000, |_| Some(MAX_EXPIRY_MS));
    let extra_bytes = body.large().heap_bytes() - plain_bytes;
    assert!((10_000 * 25..10_000 * 30).contains(&extra_bytes), "{extra_bytes}");
    (0..10_000_u128).for_each(|number| body.set_expiry(&number.to_le_bytes(), None));
    assert_eq!(body.large().heap_bytes(), plain_bytes);
}

#[test]
fn fields_that_are_due_together_go_in_steps() {
    let mut body = large(5000, |number| (number > 0).then_some(7));
    assert_eq!(expire(&mut body, 7, 1000), 0);
    let steps = [(); 6].map(|()| expire(&mut body, 8, 1000));
    assert_eq!(steps, [1000, 1000, 1000, 1000, 999, 0]);
    assert_eq!((body.view().len(), body.large().next_expiry_ms()), (1, None));
}

#[test]
fn a_hash_that_is_all_due_is_spent_at_once_and_freed_in_steps() {
    let mut body = large(5000, |number| Some(number as i64));
    let hash = body.large();
    assert!(hash.expire_elements(5000, 10, &mut |_| {}) == 5000 && hash.is_spent());
    while let before @ 20_000.. = hash.heap_bytes() {
        hash.discard(20_000);
        assert!((1..30_000).contains(&(before - hash.heap_bytes())));
    }
}
