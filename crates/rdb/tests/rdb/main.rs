//! The format on its own. `crates/levee/tests/server/dump.rs` tries it against real servers.

mod damage;
mod files;
mod model;
mod samples;
mod values;
