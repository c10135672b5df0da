//! The files of Redis's append-only folder, which `docs/formats.md` describes.
//!
//! A [`Manifest`] lists the folder's files. A log is written as blocks of commands, each after its
//! [`BlockLine`]. A [`Reader`] reads any of the files: a snapshot, a log, or one and then the other.
//!
//! Invariant: no input makes a reader panic, take memory for bytes that it has not seen, or yield
//! a command before the whole of its block and its transaction has been verified.

mod block;
mod error;
mod log;
mod manifest;
mod reader;
mod unit;

pub use block::{BLOCK_VERSION, BlockLine};
pub use error::{Damage, Error};
pub use log::{Command, Counts, End};
pub use manifest::{MAX_MANIFEST_BYTES, Manifest, ManifestError, ManifestProblem, Part};
pub use reader::{Entry, Reader};
