//! Any bytes give the same memcached requests, whether they are parsed whole or as they trickle in,
//! and whether or not each is parsed a second time, as one that has had to wait is.
#![no_main]

use levee_protocol::memcached::meta::Flags;
use levee_protocol::memcached::{Dialect, Kind, Request};
use levee_protocol::{ArgsTable, Input};

const MAX_ITEM_BYTES: usize = 200;

/// The requests, and whether the stream broke after them.
fn parse(stream: &[u8], step: usize, is_repeated: bool) -> (Vec<(Kind, Vec<Vec<u8>>)>, bool) {
    let (mut input, mut table, mut found) = (Input::for_memcached(), ArgsTable::default(), vec![]);
    for piece in stream.chunks(step) {
        input.buffer_to_fill(|| 0).extend_from_slice(piece);
        loop {
            let mut parsed = input.parse_memcached(MAX_ITEM_BYTES, &mut table);
            if is_repeated && matches!(parsed, Ok(Some(_))) {
                input.rewind();
                parsed = input.parse_memcached(MAX_ITEM_BYTES, &mut table);
            }
            let Ok(request) = parsed else { return (found, true) };
            let Some(Request { frame, kind }) = request else { break };
            let args = table.args(frame, input.bytes());
            Dialect::of(kind, args);
            if let Kind::Text(verb) = kind
                && verb.is_meta()
            {
                _ = Flags::of(verb, args);
            }
            found.push((kind, args.iter().map(Vec::from).collect()));
            input.consume(frame);
            table.clear();
        }
    }
    (found, false)
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [step, stream @ ..] = data else { return };
    assert_eq!(parse(stream, usize::MAX, false), parse(stream, usize::from(*step) + 1, true));
});
