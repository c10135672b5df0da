//! Any `nutcracker.yml` is refused with one of its lines, or gives rings that place every key.
#![no_main]

use levee_protocol::ring::{Member, Ring};

libfuzzer_sys::fuzz_target!(|file: &[u8]| match levee_proxy::config::parse(file) {
    Ok(pools) => {
        for pool in pools {
            let members = pool.servers.iter().enumerate().map(|(number, server)| Member {
                number,
                name: &server.name,
                weight: server.weight,
            });
            let ring = Ring::new(pool.distribution, members.collect());
            assert!(ring.server(pool.hash.of(file)).is_some());
        }
    }
    Err(mistake) => {
        let breaks = file.iter().filter(|byte| b"\r\n".contains(byte)).count();
        // The end of a file that lacks a last line break counts as a line.
        assert!((1..=breaks + 2).contains(&mistake.line), "{mistake}");
    }
});
