//! Streams against plain maps.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

const LIMITS: NodeLimits = NodeLimits { max_entries: 100, max_bytes: 4096 };

fn push(log: &mut Log, id: Id, pairs: &Pairs, limits: NodeLimits) {
    log.push(id, pairs.iter().map(|(name, value)| (&name[..], &value[..])), limits);
}

fn owned(entry: Entry) -> (Id, Pairs) {
    (entry.id, entry.fields().map(|(name, value)| (name.to_vec(), value.to_vec())).collect())
}

fn random_pairs(rng: &mut Rng) -> Pairs {
    let value = |rng: &mut Rng| match rng.u16(..1000) {
        0 => vec![b'v'; 70_000],
        1..500 => (rng.i64(..) >> rng.u32(..64)).to_string().into(),
        _ => vec![b'v'; rng.usize(..40)],
    };
    let names = rng.choice([&["a", "b"][..], &["a", "b"], &["a"], &["a", "7", ""]]).unwrap();
    names.iter().map(|&name| (name.into(), value(rng))).collect()
}

/// Its parts are of every width.
fn random_id_after(last: Id, rng: &mut Rng) -> Id {
    let sequence = rng.u64(..) >> rng.u32(1..64);
    let ms = last.ms + (rng.u64(..) >> rng.u32(14..64)) * u64::from(rng.bool());
    Id { ms, sequence }.max(last.next().unwrap())
}

fn assert_holds(log: &Log, model: &BTreeMap<Id, Pairs>) {
    log.check();
    assert_eq!(log.len(), model.len());
    assert!(log.range(Id::ZERO, Id::MAX).map(owned).eq(model.clone()));
    assert_eq!(log.last().map(|entry| entry.id), model.keys().next_back().copied());
}

#[test]
fn a_log_holds_what_a_map_does_and_its_clones_do_not_change() {
    for (seed, max_entries, max_bytes) in [(0, 100, 4096), (1, 3, 0), (2, 0, 100), (3, 0, 0)] {
        let (rng, limits) = (&mut Rng::with_seed(seed), NodeLimits { max_entries, max_bytes });
        let (mut log, mut model, mut ids) = (Log::default(), BTreeMap::new(), vec![Id::ZERO]);
        let mut earlier = (log.clone(), model.clone());
        for step in 1..=6000 {
            let [a, b] = [(); 2].map(|()| ids[rng.usize(..ids.len())]);
            match rng.u16(..1000) {
                0..600 => {
                    let (id, pairs) = (random_id_after(log.last_id, rng), random_pairs(rng));
                    push(&mut log, id, &pairs, limits);
                    model.insert(id, pairs);
                    ids.push(id);
                }
                600..800 => assert_eq!(log.delete(a), model.remove(&a).is_some()),
                800..820 => {
                    let last = model.pop_last().map_or(Id::ZERO, |(id, _)| id);
                    log.delete(last);
                    log.last_id = model.keys().next_back().copied().unwrap_or_default();
                }
                820..840 => {
                    let len = model.len().saturating_sub(rng.usize(..12));
                    let kept = model.keys().nth(model.len() - len).copied().unwrap_or(Id::MAX);
                    let threshold =
                        if rng.bool() { Threshold::MaxLen(len) } else { Threshold::MinId(kept) };
                    let whole_nodes_up_to = rng.bool().then_some(9);
                    let removed = log.trim(Trim { threshold, whole_nodes_up_to });
                    (0..removed).for_each(|_| _ = model.pop_first());
                    assert!(model.len() == len || whole_nodes_up_to.is_some() && model.len() > len);
                }
                _ => {
                    let (first, last) = (a.min(b), a.max(b));
                    let expected = || model.range(first..=last).map(|(id, _)| *id);
                    let id = |entry: Entry| entry.id;
                    assert!(log.range(first, last).map(id).take(20).eq(expected().take(20)));
                    let reversed = log.range_rev(first, last).map(id);
                    assert!(reversed.take(20).eq(expected().rev().take(20)));
                    assert_eq!(log.get(a).map(|entry| owned(entry).1).as_ref(), model.get(&a));
                }
            }
            if step % 1000 == 0 {
                assert_holds(&log, &model);
                assert_holds(&earlier.0, &earlier.1);
                earlier = (log.clone(), model.clone());
            }
        }
    }
}

#[test]
fn a_pending_list_holds_what_a_map_does_and_its_clones_do_not_change() {
    let assert_holds = |stream: &Stream, model: &BTreeMap<Id, Pending>| {
        let group = stream.group(b"g").unwrap();
        stream.groups.check();
        group.check();
        assert!(group.pending_from(Id::ZERO).eq(model.values().copied()));
    };
    let (mut rng, mut stream, mut model) = (Rng::with_seed(0), Stream::default(), BTreeMap::new());
    stream.create_group(b"g", Progress::default());
    let mut earlier = (stream.clone(), model.clone());
    for step in 0..40_000 {
        let (id, name) = (Id { ms: rng.u64(..1500), sequence: 1 }, [rng.u8(..20)]);
        let is_growing = step / 5000 % 2 == 0;
        stream.edit_group(b"g", |group, _| match rng.u16(..1000) {
            0 => {
                let (owner, before) = (group.see_consumer(&name, step), model.len());
                model.retain(|_, pending: &mut Pending| pending.owner != owner);
                assert_eq!(group.remove_consumer(&name), before - model.len());
            }
            roll if roll < if is_growing { 800 } else { 10 } => {
                let owner = group.see_consumer(&name, step);
                let pending = Pending { id, owner, delivered_ms: step, deliveries: 1 };
                group.assign(pending, step);
                model.insert(id, pending);
            }
            _ => {
                assert_eq!(group.acknowledge(id), model.remove(&id).is_some());
                assert_eq!(
                    group.pending_from(id).next().as_ref(),
                    model.range(id..).next().unzip().1
                );
            }
        });
        if step % 500 == 0 {
            assert_holds(&stream, &model);
            assert_holds(&earlier.0, &earlier.1);
            earlier = (stream.clone(), model.clone());
        }
    }
}

fn stream_of(entries: u64) -> Stream {
    let (mut stream, pairs) = (Stream::default(), vec![("sensor".into(), "reading 1".into())]);
    for ms in 1..=entries {
        push(&mut stream.log, Id { ms, sequence: 0 }, &pairs, LIMITS);
    }
    stream
}

#[test]
fn an_entry_costs_a_few_bytes_more_than_its_values() {
    assert!(stream_of(10_000).heap_bytes() < 10_000 * 17);
    assert!(stream_of(3).heap_bytes() < 300);
}

#[test]
fn a_stream_and_its_pending_lists_are_freed_in_steps() {
    const STEP_BYTES: usize = 8192;
    let mut stream = stream_of(10_000);
    for name in [b"g", b"h"] {
        stream.create_group(name, Progress::default());
        stream.edit_group(name, |group, log| {
            let owner = group.see_consumer(b"alice", 0);
            assert_eq!(group.deliver(log, Some(owner), 0).count(), 10_000);
        });
    }
    let (copy, empty_bytes) = (stream.clone(), Stream::default().heap_bytes());
    while stream.heap_bytes() > empty_bytes {
        let before_bytes = stream.heap_bytes();
        stream.discard(STEP_BYTES);
        assert!((1..4 * STEP_BYTES).contains(&(before_bytes - stream.heap_bytes())));
    }
    copy.log.check();
    copy.groups().for_each(Group::check);
}
