use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

const OPEN: Limits = Limits { max_bulk_bytes: 1 << 20, authenticated: true };

type Request = Vec<Vec<u8>>;

/// Parses `input` as if it had arrived `step` bytes at a time.
fn parse_all(input: &[u8], step: usize, limits: Limits) -> (Vec<Request>, Option<ProtocolError>) {
    let (mut parser, mut table) = (Parser::default(), ArgsTable::default());
    let (mut requests, mut start) = (Vec::new(), 0);
    for arrived in (step..input.len()).step_by(step).chain([input.len()]) {
        loop {
            match parser.parse(&input[..arrived], start, limits, &mut table) {
                Ok(Some(frame)) => {
                    requests.push(table.args(frame, input).iter().map(<[u8]>::to_vec).collect());
                    start = frame.bytes.end();
                }
                Ok(None) => break,
                Err(error) => return (requests, Some(error)),
            }
        }
    }
    (requests, None)
}

fn encode(requests: &[Request]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for request in requests {
        bytes.extend(format!("*{}\r\n", request.len()).bytes());
        for arg in request {
            bytes.extend([format!("${}\r\n", arg.len()).as_bytes(), arg, b"\r\n"].concat());
        }
    }
    bytes
}

#[test]
fn inline_commands_mix_with_arrays() {
    let input = b" incr \"a b\"\n\r\n*-1\r\n*1\r\n$4\r\nPING\r\nget k\r\n";
    let words = |words: &[&str]| words.iter().map(|word| word.as_bytes().to_vec()).collect();
    let expected: Vec<Request> =
        vec![words(&["incr", "a b"]), vec![], vec![], words(&["PING"]), words(&["get", "k"])];
    assert_eq!(parse_all(input, 1, OPEN), (expected, None));
}

#[test]
fn each_broken_frame_has_its_error() {
    let endless = "1".repeat(MAX_LINE_BYTES + 1);
    for (input, expected) in [
        ("*x\r\n", ProtocolError::InvalidCount),
        ("*01\r\n", ProtocolError::InvalidCount),
        ("*16777217\r\n", ProtocolError::InvalidCount),
        ("*1\r\n:1\r\n", ProtocolError::NotABulk(b':')),
        ("*1\r\n\r\n", ProtocolError::NotABulk(b'\r')),
        ("*1\r\n$-1\r\n", ProtocolError::InvalidLength),
        ("*1\r\n$1048577\r\n", ProtocolError::InvalidLength),
        ("*1\r\n$2\r\nabc\r\n", ProtocolError::UnterminatedBulk),
        ("get \"k\n", ProtocolError::UnbalancedQuotes),
        ("PUT /x HTTP/1.0\r\n", ProtocolError::Http),
        ("host: example\r\n", ProtocolError::Http),
        (&endless, ProtocolError::InlineTooLong),
        (&format!("*{endless}"), ProtocolError::CountLineTooLong),
        (&format!("*1\r\n${endless}"), ProtocolError::LengthLineTooLong),
    ] {
        assert_eq!(parse_all(input.as_bytes(), 3, OPEN).1, Some(expected), "{input:.20}");
    }
}

#[test]
fn a_command_that_only_ends_like_an_http_request_is_run() {
    assert_eq!(parse_all(b"APPEND log HTTP/1.1\r\n", 1, OPEN).1, None);
}

#[test]
fn limits_are_tighter_before_authentication() {
    let tight = Limits { authenticated: false, ..OPEN };
    for (input, expected) in [
        ("*10\r\n$16384\r\n", None),
        ("*11\r\n", Some(ProtocolError::UnauthenticatedCount)),
        ("*1\r\n$16385\r\n", Some(ProtocolError::UnauthenticatedLength)),
    ] {
        assert_eq!(parse_all(input.as_bytes(), 1, tight).1, expected, "{input}");
    }
}

proptest! {
    #[test]
    fn requests_survive_any_split(
        requests in vec(vec(vec(any::<u8>(), 0..1200), 0..5), 0..5),
        step in 1..300_usize,
    ) {
        prop_assert_eq!(parse_all(&encode(&requests), step, OPEN), (requests, None));
    }

    #[test]
    fn noise_reads_the_same_whole_or_byte_by_byte(noise in "([*$][0-3]\r\n|[-*$0-2a\" \r\n]){0,30}") {
        let noise = noise.as_bytes();
        prop_assert_eq!(parse_all(noise, 1, OPEN), parse_all(noise, noise.len() + 1, OPEN));
    }
}
