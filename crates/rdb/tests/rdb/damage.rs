//! Input that no server wrote is refused, or else gives a value that is consistent.

use fastrand::Rng;
use levee_rdb::{Version, dump};

use crate::files::SAVED;
use crate::model::{describe_file, view};
use crate::samples::Samples;
use crate::values::outcome;

/// A listpack, as a string, of short strings and of the integers that are single digits.
fn listpack(elements: &str) -> Vec<u8> {
    let encode = |text: &str| match text.as_bytes() {
        [digit @ b'0'..=b'9'] => vec![digit - b'0', 1],
        text => [&[0x80 | text.len() as u8], text, &[text.len() as u8 + 1]].concat(),
    };
    let elements = Vec::from_iter(elements.split_whitespace().map(encode));
    let (count, body) = (elements.len() as u8, elements.concat());
    let size = body.len() as u8 + 7;
    [&[size, size, 0, 0, 0, count, 0], &body[..], &[0xff]].concat()
}

/// A stream of version 1 that has one node, with the base 0-0, and then `rest`.
fn stream(node: &str, rest: &[u8]) -> Vec<u8> {
    [b"\x0f\x01\x10", &[0; 16][..], &listpack(node), rest].concat()
}

/// A stream whose group has pending entries, and consumers that own some, by sequence number.
fn group(pending: &[u8], consumers: &[(u8, &[u8])]) -> Vec<u8> {
    let id = |sequence: &u8| u128::from(*sequence).to_be_bytes();
    let mut body = [b"\x0f\0\0\0\0\x01\x01g\0\0", &[pending.len() as u8][..]].concat();
    body.extend(pending.iter().flat_map(|sequence| [&id(sequence)[..], &[0; 9]].concat()));
    body.push(consumers.len() as u8);
    for &(name, owned) in consumers {
        body.extend([1, name, 0, 0, 0, 0, 0, 0, 0, 0, owned.len() as u8]);
        body.extend(owned.iter().flat_map(id));
    }
    body
}

#[test]
fn what_is_inconsistent_or_unsupported_is_named() {
    let tagged = |tag: &[u8], elements| [tag, &listpack(elements)].concat();
    let huge = b"\x81\x7f\xff\xff\xff\xff\xff\xff\xff";
    let rows = [
        (b"\x00\x80\x7f\xff\xff\xffabc".to_vec(), "ends too early"),
        (b"\x00\xc3\x02\x80\0\x0f\0\0\0a".to_vec(), "does not expand to its length"),
        (b"\x00\xc3\x02\x80\0\x20\0\0\0a".to_vec(), "expands to more than is allowed"),
        ([b"\x00", &huge[..]].concat(), "a string of over 4 GB"),
        ([b"\x02", &huge[..], b"\x01a"].concat(), "ends too early"),
        ([b"\x04", &huge[..], b"\x01a"].concat(), "ends too early"),
        ([b"\x05", &huge[..], b"\x01a"].concat(), "ends too early"),
        (b"\x02\x00".to_vec(), "an empty collection"),
        (tagged(b"\x12\x01\x02", ""), "an empty collection"),
        (tagged(b"\x19\0\0\0\0\0\0\0\0", ""), "an empty collection"),
        (b"\x02\x02\x011\xc0\x01".to_vec(), "a set with a member twice"),
        (tagged(b"\x14", "a b a"), "a set with a member twice"),
        (b"\x0b\x0c\x02\0\0\0\x02\0\0\0\x05\0\x05\0".to_vec(), "a damaged intset"),
        (b"\x04\x02\x01a\x01b\x01a\x01c".to_vec(), "a hash with a field twice"),
        (tagged(b"\x10", "a 1 b 2 a 3"), "a hash with a field twice"),
        (tagged(b"\x10", "a 1 b"), "an element without its value"),
        (tagged(b"\x19\0\0\0\0\0\0\0\0", "a 1 -5"), "an impossible expiry"),
        (tagged(b"\x11", "a 1 a 2"), "a sorted set with a member twice"),
        (tagged(b"\x11", "a nan"), "a score that is not a number"),
        ([b"\x05\x01\x01a", &f64::NAN.to_le_bytes()[..]].concat(), "a score that is not a number"),
        (tagged(b"\x11", "b 2 a 1"), "zset a=1.0 b=2.0"),
        (stream("1 0 1 a 0 2 0 1 x 4", b"\x01\0\x01\0"), "stream 0-1 a=x last=0-1"),
        (stream("1 0 1 a 0 2 0 1 x 4", b"\x02\0\x01\0"), "a stream of the wrong length"),
        (stream("1 0 1 a 0 2 0 1 x 4", b"\x01\0\0\0"), "an entry after its last id"),
        (stream("1 0 0 0 2 0 1 3", b"\x01\0\x01\0"), "a damaged node"),
        (stream("2 0 1 a 0 2 0 2 x 4 2 0 1 y 4", b"\x02\0\x02\0"), "ids are out of order"),
        (group(&[1, 2], &[(b'a', &[2]), (b'b', &[1])]), "a 0-2@0x0 b 0-1@0x0"),
        (group(&[1, 2], &[(b'a', &[2])]), "not exactly one consumer"),
        (group(&[1], &[(b'a', &[1, 2])]), "not exactly one consumer"),
        (group(&[1], &[(b'a', &[1]), (b'b', &[1])]), "not exactly one consumer"),
        (group(&[1, 1], &[(b'a', &[1])]), "pending entries out of order"),
        (group(&[], &[(b'a', &[]), (b'a', &[])]), "a group with a consumer twice"),
        (b"\x07\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03".to_vec(), "the module type 'ReJSON-RL'"),
        (b"\x63".to_vec(), "a value of no known type"),
    ];
    for (body, expected) in rows {
        let outcome = outcome(&body, 14);
        assert!(outcome.contains(expected), "{}: {outcome}", body.escape_ascii());
    }
    assert!(outcome(b"\0\0", 15).starts_with("format 15 is not"));
}

fn mutate(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let at = rng.usize(..bytes.len());
    match rng.u8(..8) {
        0 => bytes.insert(at, rng.u8(..)),
        1 => _ = bytes.remove(at),
        2 => bytes[at] = rng.choice([0, 0x7f, 0x80, 0x81, 0xc3, 0xfe, 0xff]).unwrap(),
        3 | 4 => bytes[at] = bytes[rng.usize(..bytes.len())],
        _ => bytes[at] ^= 1 << rng.u8(..8),
    }
}

#[test]
fn mutated_payloads_are_refused_or_consistent() {
    let mut refused = 0;
    for seed in 0..300 {
        println!("seed {seed}");
        let mut samples = Samples { rng: Rng::with_seed(seed), scale: 12 };
        let payload = dump(view(&samples.value(&mut Vec::new())), Version::REDIS_7_4).unwrap();
        for _ in 0..60 {
            let mut body = payload[..payload.len() - 10].to_vec();
            mutate(&mut body, &mut samples.rng);
            refused += usize::from(outcome(&body, 14).starts_with("it "));
        }
    }
    assert!((3000..15_000).contains(&refused), "{refused} of 18,000 were refused");
}

#[test]
fn a_file_that_is_cut_or_has_a_flipped_bit_is_refused() {
    let mut rng = Rng::with_seed(1);
    for (name, file) in SAVED {
        for at in (0..file.len()).step_by(3) {
            assert!(describe_file(&file[..at]).is_err(), "{name} cut at {at}");
            let (mut flipped, at) = (file.to_vec(), rng.usize(..file.len()));
            flipped[at] ^= 1 << rng.u8(..8);
            assert!(describe_file(&flipped[..]).is_err(), "{name} flipped at {at}");
        }
    }
}
