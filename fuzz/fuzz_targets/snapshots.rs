//! Any bytes, as a file or as the body of a payload, are refused or give consistent values.
//! The files in `crates/rdb/tests/files` make a good first corpus.
#![no_main]

#[path = "../../crates/rdb/tests/rdb/model.rs"]
mod model;

use std::io::BufReader;

use levee_rdb::{Limits, restore, restore_functions};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| {
    if bytes.starts_with(b"REDIS") || bytes.starts_with(b"VALKEY") {
        let whole = model::describe_file(bytes).ok();
        assert_eq!(model::describe_file(BufReader::with_capacity(7, bytes)).ok(), whole);
        return;
    }
    let mut tight = Limits::default();
    for pack in [&mut tight.hash, &mut tight.set.texts, &mut tight.sorted_set] {
        pack.max_elements = 2;
    }
    for (version, limits) in [(14, Limits::default()), (80, tight)] {
        let payload = model::seal(bytes, version);
        _ = restore_functions(&payload);
        if let Ok(value) = restore(&payload, limits, usize::MAX, &mut Vec::new()) {
            model::round_trip(model::view(&value), Limits::default());
        }
    }
});
