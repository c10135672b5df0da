//! Values to and from Redis's snapshot format, which `docs/formats.md` describes.
//!
//! Invariant: no input makes a reader panic, or take memory for bytes that it has not seen.

mod checksum;
mod error;
mod format;
mod input;
mod lzf;
mod output;
mod payload;

pub use error::Problem;
pub use format::Version;
pub use payload::{dump_functions, restore_functions};
