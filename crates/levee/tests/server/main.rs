//! levee as its users meet it: a process, spoken to over sockets.
//!
//! `scripts/test` installs the programs that these tests run. The expectations are themselves
//! checked by putting Redis in levee's place, leaving out the modules named `beyond_redis`:
//!
//! ```text
//! LEVEE_TEST_SERVER=$PWD/.tools/redis-7.4/bin/redis-server \
//!     cargo test --test server -- --skip beyond_redis
//! ```

mod harness;

mod atomicity;
mod authentication;
mod bitmaps;
mod blocking;
mod bloom;
mod clients;
mod comparison;
mod config;
mod eviction;
mod expiry;
mod footprint;
mod geo;
mod hashes;
mod introspection;
mod lifecycle;
mod limits;
mod listeners;
mod lists;
mod protocol;
mod real_clients;
mod scan;
mod sets;
mod sort;
mod sorted_sets;
mod streams;
