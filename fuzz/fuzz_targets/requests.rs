//! Any bytes give the same requests and the same error, whether they are parsed whole or as they
//! trickle in, and whether or not repeats of a command take their short cut.
#![no_main]

use levee_protocol::{ArgsTable, Input, Limits, Opening, ProtocolError};

type Parsed = (Vec<Vec<Vec<u8>>>, Option<ProtocolError>);

fn parse(mut stream: &[u8], step: usize, limits: Limits, use_repeats: bool) -> Parsed {
    let (mut input, mut table, mut requests) = (Input::default(), ArgsTable::default(), Vec::new());
    while !stream.is_empty() {
        let waiting = stream.len().min(step);
        let buffer = input.buffer_to_fill(|| waiting);
        let count = waiting.min(buffer.capacity() - buffer.len());
        assert!(count > 0, "a read was offered no room");
        buffer.extend_from_slice(stream.split_off(..count).unwrap());

        let mut opening = None;
        loop {
            let repeat = opening.and_then(|opening| input.parse_repeat(&opening, &mut table));
            let frame =
                match repeat.map(Ok).or_else(|| input.parse_next(limits, &mut table).transpose()) {
                    Some(Ok(frame)) => frame,
                    Some(Err(error)) => return (requests, Some(error)),
                    None => break,
                };
            requests.push(table.args(frame, input.bytes()).iter().map(<[u8]>::to_vec).collect());
            opening = Opening::of(frame, input.bytes(), &table).filter(|_| use_repeats);
            input.consume(frame);
            table.clear();
        }
    }
    (requests, None)
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [step, authenticated, stream @ ..] = data else { return };
    let limits = Limits { max_bulk_bytes: 1 << 20, authenticated: authenticated % 4 != 0 };
    let whole = parse(stream, usize::MAX, limits, true);
    assert_eq!(whole, parse(stream, usize::from(*step) + 1, limits, false));
});
