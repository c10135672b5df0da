use fastrand::Rng;

use super::{AROUND_A_TYPE, Mix};
use crate::comparison::arguments::Arguments;
use crate::comparison::grammar::{Syntax, syntax};
use crate::comparison::{assert_answers_as_redis_does, start};
use crate::harness::Launch;

const ALL: &[Syntax] = &[
    syntax("PFADD key {element}").often(),
    syntax("PFADD key element element element element {element} ; GET same-key").often(),
    syntax("PFCOUNT key"),
    syntax("PFCOUNT key {key}").rarely(),
    syntax("PFMERGE key {key} ; GET same-key").rarely(),
    // Redis cannot name the keys of a `PFMERGE` that has no source.
    syntax("PFMERGE key key {key}").rarely().unspoiled(),
    syntax("SET key sketch").rarely(),
    syntax(
        "SET own-key damaged ; (PFADD own-key [element] | PFCOUNT own-key [key] | PFMERGE key own-key) ; DEL own-key",
    ).rarely(),
];

const REGISTERS: usize = 16_384;
const SPARSE_HEADER: &[u8] = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80";

/// A valid sketch as Redis would never write it, with many runs that could be joined.
fn sketch(rng: &mut Rng) -> Vec<u8> {
    let (mut bytes, mut left) = (SPARSE_HEADER.to_vec(), REGISTERS);
    // Most have few runs, which keeps the comparison quick.
    let zeros_in_64 = if rng.u8(..32) == 0 { 4 } else { 32 };
    while left > 0 {
        let is_zeros = rng.u8(..64) < zeros_in_64;
        let max_len = if is_zeros { 1 << rng.u8(..zeros_in_64.min(12)) } else { rng.usize(1..=4) };
        let extra = rng.usize(..left.min(max_len));
        match is_zeros {
            true if max_len > 64 => bytes.extend((0x4000 | extra as u16).to_be_bytes()),
            true => bytes.push(extra as u8),
            false => bytes.push(0x80 | rng.u8(..2) << 2 | extra as u8),
        }
        left -= extra + 1;
    }
    bytes
}

fn damaged(rng: &mut Rng) -> Vec<u8> {
    let mut bytes = sketch(rng);
    let at = if rng.bool() { rng.usize(..SPARSE_HEADER.len()) } else { rng.usize(..bytes.len()) };
    match rng.u8(..3) {
        0 => bytes.truncate(at),
        1 => bytes[at] = rng.u8(..),
        _ => bytes.insert(at, rng.u8(..)),
    }
    // Redis reads past the end for the second half of a run.
    if let Some(last @ 0x40..0x80) = bytes.last_mut() {
        *last = 0;
    }
    bytes
}

fn element(rng: &mut Rng) -> Vec<u8> {
    (0..rng.usize(..26)).map(|_| rng.u8(..)).collect()
}

fn draw(Arguments { rng, .. }: &mut Arguments, kind: &str) -> Option<Vec<u8>> {
    Some(match kind {
        "own-key" => "damaged".into(),
        "element" => element(rng),
        "sketch" => sketch(rng),
        "damaged" => damaged(rng),
        _ => return None,
    })
}

pub const MIX: Mix = Mix { syntaxes: &[ALL, AROUND_A_TYPE], draw };

#[test]
fn hyperloglogs_answer_as_in_redis() {
    let limits =
        ["0", "60", "3000", "20000"].map(|bytes| format!("--hll-sparse-max-bytes {bytes}"));
    assert_answers_as_redis_does(MIX, &limits.each_ref().map(String::as_str));
}

#[test]
fn a_growing_hyperloglog_has_the_same_bytes_as_in_redis() {
    for max_bytes in [3000, 11_000] {
        let flags = format!("--hll-sparse-max-bytes {max_bytes}");
        let servers = [Launch::levee(), Launch::reference()].map(|it| start(it.flags(&flags)));
        let mut clients = servers.each_ref().map(|server| server.connect());
        let mut added = 0;
        while added < 100_000 {
            let count = 1 + added / 50;
            let elements = Vec::from_iter((added..added + count).map(|number| number.to_string()));
            let add = format!("PFADD h {}", elements.join(" "));
            let [ours, theirs] =
                clients.each_mut().map(|client| client.pipeline([&add, "PFCOUNT h", "GET h"]));
            assert!(ours == theirs, "after {added} elements, with {flags}");
            added += count;
        }
    }
}
