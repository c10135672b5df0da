use std::collections::VecDeque;

use fastrand::Rng;

use super::*;

type Model = VecDeque<Vec<u8>>;

const DEFAULT_LIMIT: ListpackLimit = ListpackLimit(-2);

/// Often the same as another, and up to `max_len` long, which is tried on each side of each limit.
fn text(random: &mut Rng, max_len: usize) -> Vec<u8> {
    let len = match random.u8(..32) {
        0..4 => return (random.i64(..) >> random.u32(..64)).to_string().into(),
        4..8 => return random.i8(-2..3).to_string().into(),
        8 => *random.choice(&[215, 216, 255, 256, 3000, 8181, 8182, 8192, 20_000]).unwrap(),
        9..16 => random.usize(..300),
        _ => random.usize(..20),
    };
    vec![random.u8(b'a'..=b'b'); len.min(max_len)]
}

fn assert_same(body: &Body<List>, model: &Model) {
    let list = body.view();
    assert!(list.iter().map(|text| text.to_vec()).eq(model.iter().cloned()));
    assert!(list.iter().rev().map(|text| text.to_vec()).eq(model.iter().rev().cloned()));
}

/// Makes one change to both, which adds an element with a chance of `growth` in 100.
fn step(body: &mut Body<List>, model: &mut Model, text: Vec<u8>, growth: u8, random: &mut Rng) {
    let (item, len) = (Item::from(&text[..]), model.len());
    let end = if random.bool() { End::Front } else { End::Back };
    match (random.u8(..100) < growth || len == 0, random.u8(..20)) {
        (true, 0..3) => {
            let index = random.usize(..=len);
            body.insert(index, item);
            model.insert(index, text);
        }
        (true, _) => {
            body.push(end, item);
            model.insert(if end == End::Front { 0 } else { len }, text);
        }
        (false, 0..6) => {
            let index = random.usize(..len);
            body.set(index, item);
            model[index] = text;
        }
        (false, 6) => {
            let limit = *random.choice(&[1, 1, 3, usize::MAX]).unwrap();
            let mut equal: Vec<usize> = (0..len).filter(|&index| model[index] == text).collect();
            let spared = equal.len().saturating_sub(limit);
            equal.drain(if end == End::Front {
                equal.len() - spared..equal.len()
            } else {
                0..spared
            });
            assert_eq!(body.remove_equal(item, end, limit), equal.len());
            equal.into_iter().rev().for_each(|index| _ = model.remove(index));
        }
        (false, kind) => {
            let count = if kind == 7 { random.usize(..=len.min(40)) } else { 1 };
            body.shorten(end, count);
            model.drain(if end == End::Front { 0..count } else { len - count..len });
        }
    }
}

#[test]
fn a_list_agrees_with_a_plain_deque_and_leaves_its_clones_alone() {
    for (seed, max_len) in (0..).zip([0, 1, 19, 300, 3000, usize::MAX]) {
        let mut random = Rng::with_seed(seed);
        let (mut body, mut model) = (Body::<List>::default(), Model::new());
        for growth in [60, 95, 90, 60, 10, 30] {
            let snapshot = match &body {
                Body::Packed(bytes) => Body::Packed(bytes.clone()),
                Body::Large(list) => Body::Large(list.clone()),
            };
            let model_then = model.clone();
            for _ in 0..2000 {
                step(&mut body, &mut model, text(&mut random, max_len), growth, &mut random);
                body.settle(DEFAULT_LIMIT);

                let (list, index) = (body.view(), random.usize(..=model.len()));
                let text_of = |item: Option<Item>| item.map(|item| item.text().to_vec());
                assert_eq!(list.len(), model.len());
                assert_eq!(text_of(list.items_from(index).next()).as_ref(), model.get(index));
                assert_eq!(text_of(list.peek(End::Front)).as_ref(), model.front());
                assert_eq!(text_of(list.peek(End::Back)).as_ref(), model.back());
                if let Body::Large(list) = &body {
                    list.chain.check_invariants();
                }
            }
            assert_same(&body, &model);
            assert_same(&snapshot, &model_then);
        }
    }
}

#[test]
fn an_element_of_16_bytes_costs_little_over_17_and_is_freed_in_steps() {
    for end in [End::Front, End::Back] {
        let mut body = Body::<List>::default();
        (0..100_000).for_each(|_| body.push(end, &[b'x'; 16][..]));
        let list = body.large();
        let whole = list.heap_bytes();
        assert!(whole < 1_725_000, "{whole}");
        list.discard(100_000);
        assert!((whole - 110_000..=whole - 100_000).contains(&list.heap_bytes()));
    }
}

#[test]
fn a_list_gives_memory_back_as_it_shrinks() {
    let mut body = Body::<List>::default();
    (0..50_000)
        .for_each(|n| body.push(End::Back, if n % 10 == 0 { &b"kept"[..] } else { b"gone" }));
    body.remove_equal(Item::Text(b"gone"), End::Front, usize::MAX);
    assert!(body.large().heap_bytes() < 5000 * 6);

    (0..4500).for_each(|_| body.shorten(End::Front, 1));
    assert!(body.large().heap_bytes() < 500 * 12);

    body.shorten(End::Back, 400);
    body.settle(DEFAULT_LIMIT);
    assert!(matches!(body, Body::Packed(bytes) if bytes.len() == 2 + 100 * 5));
}

#[test]
fn a_huge_element_is_shared_and_not_copied() {
    let blob = crate::Blob::from(vec![b'x'; 100_000]);
    let (mut from, mut to) = (Body::<List>::default(), Body::<List>::default());
    from.push(End::Back, Item::Huge(&blob));
    from.insert(0, Item::Integer(1));
    to.push(End::Front, Holder::default().hold(from.view().peek(End::Back).unwrap()));
    assert_eq!(to.view().iter().next().unwrap().as_ptr(), blob.bytes().as_ptr());
}
