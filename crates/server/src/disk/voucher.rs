//! The small file that says whether a snapshot or a log lacks any invalidation.
//!
//! It is one line of fixed length, overwritten in place, which works on a full disk too. A line
//! that is torn, or that is about another snapshot, says nothing.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use levee_engine::Trust;

use super::files::{self, Result, on};

pub(super) struct Voucher {
    path: PathBuf,
    /// Which contents of the file it is about.
    fingerprint: u64,
}

impl Voucher {
    /// There is none unless there is a snapshot.
    pub(super) fn of_snapshot(path: &Path) -> Result<Option<Self>> {
        let fingerprint = || -> io::Result<u64> {
            let (file, mut checksum) = (File::open(path)?, [0; 8]);
            let len = file.metadata()?.len();
            file.read_at(&mut checksum, len.saturating_sub(8))?;
            Ok(u64::from_le_bytes(checksum) ^ len)
        };
        match fingerprint() {
            Ok(fingerprint) => {
                Ok(Some(Self { path: path.with_added_extension("state"), fingerprint }))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(on("read", path)(error)),
        }
    }

    /// It is in the log's folder, and so goes wherever that does.
    pub(super) fn of_log(manifest: &Path) -> Option<Self> {
        manifest.exists().then(|| Self { path: manifest.with_extension("state"), fingerprint: 0 })
    }

    pub(super) fn read(&self) -> Trust {
        match fs::read_to_string(&self.path) {
            Ok(line) if line == self.line(true) => Trust::Whole,
            Ok(line) if line == self.line(false) => Trust::Behind,
            _ => Trust::Unknown,
        }
    }

    pub(super) fn write(&self, is_whole: bool) -> Result<()> {
        if self.read() == if is_whole { Trust::Whole } else { Trust::Behind } {
            return Ok(());
        }
        let (path, line, is_new) = (&self.path, self.line(is_whole), !self.path.exists());
        let write = |file: File| {
            file.write_all_at(line.as_bytes(), 0)?;
            file.set_len(line.len() as u64)?;
            file.sync_all()
        };
        let file = File::options().write(true).create(true).truncate(false).open(path);
        file.and_then(write).map_err(on("write", path))?;
        if is_new { files::sync_parent(path) } else { Ok(()) }
    }

    fn line(&self, is_whole: bool) -> String {
        format!("{:6} {:016x}\n", if is_whole { "whole" } else { "behind" }, self.fingerprint)
    }
}
