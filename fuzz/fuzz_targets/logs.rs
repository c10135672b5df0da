//! Any bytes, as a log or as the inside of a block, read the same in pieces as whole, and are sound
//! once cut where the reader says. As a manifest, they are refused or can be written and read back.
//! The files in `crates/aof/tests/files` make a good first corpus.
#![no_main]

#[path = "../../crates/aof/tests/aof/model.rs"]
mod model;

use levee_aof::Manifest;
use libfuzzer_sys::fuzz_target;
use model::Verdict;

fuzz_target!(|bytes: &[u8]| {
    model::read(bytes);

    let (commands, verdict) = model::read(&model::block(bytes));
    assert!(verdict == Verdict::Clean || commands.is_empty());

    if let Ok(mut manifest) = Manifest::parse(bytes) {
        assert_eq!(Manifest::parse(manifest.to_text().as_bytes()).as_ref(), Ok(&manifest));
        manifest.increments.push(manifest.next_increment("a"));
        manifest.base = Some(manifest.next_base("a"));
        assert_eq!(Manifest::parse(manifest.to_text().as_bytes()), Ok(manifest));
    }
});
