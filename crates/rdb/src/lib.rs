//! Values to and from Redis's snapshot format, which `docs/formats.md` describes.
//!
//! One value is a payload, made by [`dump`] and read by [`restore`]. A file is made by a
//! [`Writer`] from the keys that any number of [`Encoder`]s produce, and read by a [`Reader`].
//!
//! Invariant: no input makes a reader panic, take memory for bytes that it has not seen, or build
//! a value that commands could not have.

mod checksum;
mod compact;
mod error;
mod file;
mod format;
mod input;
mod lzf;
mod output;
mod payload;
mod values;

pub use error::{Error, Problem};
pub use file::{Encoder, Metadata, Reader, Record, Sizes, Writer, write_auxiliary};
pub use format::Version;
pub use payload::{dump, dump_functions, restore, restore_functions};
pub use values::Limits;
