//! Values come back from their payloads, and those of old servers are read.

use std::collections::HashSet;

use fastrand::Rng;
use levee_rdb::{Encoder, Limits, Metadata, Version, dump, restore};
use levee_store::types::stream::{Id, NodeLimits, Stream};
use levee_store::{Body, NewValue, Object, Type, Value};

use crate::model::{describe, round_trip, seal, view};
use crate::samples::Samples;

/// What a payload with this body holds, or why it is refused.
pub fn outcome(body: &[u8], version: u16) -> String {
    match restore(&seal(body, version), Limits::default(), 1 << 20, &mut Vec::new()) {
        Ok(value) => round_trip(view(&value), Limits::default()),
        Err(problem) => problem.to_string(),
    }
}

#[test]
fn any_value_comes_back_under_any_limits() {
    for seed in 0..400 {
        println!("seed {seed}");
        let (mut samples, mut buffer) = (Samples { rng: Rng::with_seed(seed), scale: 600 }, vec![]);
        round_trip(view(&samples.value(&mut buffer)), samples.limits());
    }
}

#[test]
fn a_clone_that_is_let_go_is_written_as_its_original_is() {
    let (mut encoder, mut large) = (Encoder::new(Version::REDIS_7_4, false), HashSet::new());
    for seed in 0..80 {
        let (mut samples, mut buffer) =
            (Samples { rng: Rng::with_seed(seed), scale: 5000 }, vec![]);
        let value = samples.value(&mut buffer);
        let [mut kept, mut drained, mut afterwards] = [vec![], vec![], vec![]];
        encoder.key(&mut kept, b"k", view(&value), Metadata::default()).unwrap();
        encoder.owned_key(&mut drained, b"k", value.clone(), Metadata::default()).unwrap();
        encoder.key(&mut afterwards, b"k", view(&value), Metadata::default()).unwrap();
        assert!(drained == kept && afterwards == kept, "seed {seed}");
        if matches!(&value, NewValue::Object(object) if object.heap_bytes() > 64 << 10) {
            large.insert(view(&value).type_of().name());
        }
    }
    for name in ["list", "set", "zset", "hash", "stream"] {
        assert!(large.contains(name), "no {name} was large");
    }
}

#[test]
fn encodings_from_before_redis_5_are_read() {
    let rows: [(&[u8], &str); 5] = [
        (b"\x01\x02\x01a\xc1\x00\x80", "list a -32768"),
        (b"\x03\x03\x01a\x031.5\x01b\xfe\x01c\xff", "zset c=-inf a=1.5 b=inf"),
        (b"\x09\x0e\x02\x01a\x01\x02x..\x01b\x01\x007\xff", "hash a=x b=7"),
        (b"\x09\x0b\xfe\x01a\xfe\x01\0\0\0\0x\xff", "hash a=x"),
        (b"\x0a\x14\x14\0\0\0\x0d\0\0\0\x02\0\x00\x01a\xfe\x03\0\0\0\xf4\xff", "list a 3"),
    ];
    for (body, expected) in rows {
        assert_eq!(outcome(body, 6), expected);
    }
}

#[test]
fn a_stream_keeps_its_nodes_even_if_they_are_huge_and_their_names_long() {
    let mut stream = Body::<Stream>::default();
    let (log, name) = (&mut stream.large().log, vec![b'n'; 3000]);
    for ms in 1..=700 {
        let limits = NodeLimits { max_entries: 300, max_bytes: 0 };
        log.push(Id { ms, sequence: 0 }, [(&name[..], &b"1"[..])].into_iter(), limits);
    }
    let Body::Large(stream) = stream else { unreachable!() };
    let (original, mut buffer) = (Object::Collection(Type::Stream, stream), Vec::new());
    let payload = dump(Value::Object(&original), Version::REDIS_7_4).unwrap();
    let restored = restore(&payload, Limits::default(), usize::MAX, &mut buffer).unwrap();
    assert_eq!(describe(view(&restored)), describe(Value::Object(&original)));
    assert!(dump(view(&restored), Version::REDIS_7_4).unwrap() == payload);
}
