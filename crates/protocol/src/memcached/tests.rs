use proptest::collection::vec;
use proptest::sample::select;
use proptest::{prop_assert_eq, proptest};

use super::*;
use crate::Input;

type Parsed = (Kind, Vec<Vec<u8>>);

/// What is parsed from a stream that arrives in pieces of `step` bytes, and whether it broke. Each
/// request is parsed twice, as one that has had to wait is.
fn parse_all(stream: &[u8], step: usize) -> (Vec<Parsed>, bool) {
    let (mut input, mut table, mut found) = (Input::for_memcached(), ArgsTable::default(), vec![]);
    for piece in stream.chunks(step) {
        input.buffer_to_fill(|| 0).extend_from_slice(piece);
        loop {
            match input.parse_memcached(80, &mut table) {
                Ok(Some(_)) => input.rewind(),
                Ok(None) => break,
                Err(Broken) => return (found, true),
            }
            let Request { frame, kind } = input.parse_memcached(80, &mut table).unwrap().unwrap();
            found.push((kind, table.args(frame, input.bytes()).iter().map(Vec::from).collect()));
            input.consume(frame);
        }
    }
    (found, false)
}

#[test]
fn a_value_that_is_too_large_is_never_taken_for_commands() {
    let stream = format!("set k 0 0 33\r\n{}\r\nms Zm9v 1 b\r\nv\r\n", "flush_all\r\n".repeat(3));
    let (found, _) = parse_all(stream.as_bytes(), 7);
    let kinds = Vec::from_iter(found.iter().map(|(kind, _)| *kind));
    assert_eq!(
        kinds,
        [Kind::Faulty(Fault::TooLarge { replaces: true }), Kind::Text(Verb::MetaSet)]
    );
    assert_eq!(found[1].1, [&b"ms"[..], b"foo", b"1", b"b", b"v"]);
}

#[test]
fn only_a_retrieval_may_be_long() {
    let keys = " key".repeat(100_000);
    assert_eq!(parse_all(format!("gets{keys}\r\n").as_bytes(), 999).0[0].1.len(), 100_001);
    assert!(parse_all(format!("stats{keys}").as_bytes(), 999).1);
}

#[test]
fn numbers_are_read_as_in_c() {
    assert_eq!([" 12 x", "+7", "0"].map(|it| number(it.as_bytes())), [12, 7, 0].map(Some::<u64>));
    for text in ["", "-1", "1x", "+", "18446744073709551616"] {
        assert_eq!(number::<u64>(text.as_bytes()), None, "{text}");
    }
}

const TEXT_PIECES: &[&[u8]] = &[
    b"set k 0 0 ",
    b"ms Zm9v ",
    b"get",
    b"mg k",
    b"1",
    b"30",
    b" ",
    b" b",
    b" noreply",
    b"\r\n",
    b"\n",
    b"x\r\n",
    b" HTTP/1.1",
];
const BINARY_PIECES: &[&[u8]] = &[
    b"\x80\x01\0\x01\x08\0\0\0\0\0\0\x0a\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0kv",
    b"\x80\x11\0\x01\x08\0\0\0\0\0\0\x21\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0k",
    b"\x80\x0a\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0",
    b"\x80\x7f\0\0\0\0\0\0\0\0\0\x18\0\0\0\0\0\0\0\0\0\0\0\0",
    b"\x80",
];

proptest! {
    #[test]
    fn how_a_stream_is_cut_makes_no_difference(
        text in vec(select(TEXT_PIECES), 0..60),
        binary in vec(select(BINARY_PIECES), 0..12),
        step in 1..40_usize,
    ) {
        for stream in [text.concat(), binary.concat()] {
            prop_assert_eq!(parse_all(&stream, step), parse_all(&stream, usize::MAX));
        }
    }
}
