//! Files that hold a snapshot, or changes, on their way to or from another server.

use std::fs::File;
use std::io;

/// One with no name, so that nothing is left of it after a crash. It is in `dir` if that can be
/// written to, since the system's temporary folder is often kept in memory.
pub(super) fn new() -> io::Result<File> {
    tempfile::tempfile_in(".").or_else(|_| tempfile::tempfile()).map_err(|error| {
        io::Error::new(error.kind(), format!("no file can be made for the snapshot: {error}"))
    })
}
