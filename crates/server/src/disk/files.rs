//! Writing files so that a crash leaves either the old or the whole of the new.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use rustix::fs::Advice;

/// The system is asked to start writing after this much, so that little is left for the last sync.
const WRITEBACK_BYTES: u64 = 8 * 1024 * 1024;

pub(crate) type Result<T> = std::result::Result<T, FileError>;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot {verb} {}: {error}", path.display())]
    Io { verb: &'static str, path: PathBuf, error: io::Error },
    #[error(
        "another server is writing {}. Give this one a dir of its own, or turn its persistence off \
         with: --save '' --appendonly no",
        .0.display()
    )]
    Locked(PathBuf),
    #[error("cannot load {}: {reason}", path.display())]
    Unloadable { path: PathBuf, reason: String },
    #[error("the log has been closed")]
    Closed,
}

/// Says what was being done when an error came.
pub(super) fn on(verb: &'static str, path: &Path) -> impl FnOnce(io::Error) -> FileError {
    move |error| FileError::Io { verb, path: path.to_owned(), error }
}

/// Locks `file` for as long as it is open, to stand for `guarded`.
pub(super) fn lock(file: File, guarded: &Path) -> Result<File> {
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(FileError::Locked(guarded.to_owned())),
        Err(TryLockError::Error(error)) => Err(on("lock", guarded)(error)),
    }
}

/// Makes the creation or renaming of `path` last.
pub(super) fn sync_parent(path: &Path) -> Result<()> {
    let parent = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    File::open(parent).and_then(|dir| dir.sync_all()).map_err(on("sync", parent))
}

/// The name under which `path` is written. Its folder or file is locked, so one name is enough,
/// and what a crash leaves there is replaced the next time.
pub(super) fn temporary_name(path: &Path) -> PathBuf {
    let mut name = std::ffi::OsString::from("temp-");
    name.push(path.file_name().unwrap_or_default());
    path.with_file_name(name)
}

/// A file that is deleted unless it is installed.
pub(super) struct Temporary {
    path: Option<PathBuf>,
    file: File,
    len_bytes: u64,
    advised_bytes: u64,
}

impl Temporary {
    /// It has the permissions of the file at `path`, if there is one.
    pub(super) fn beside(path: &Path) -> Result<Self> {
        let name = temporary_name(path);
        // Never through a link that someone else has left there.
        _ = fs::remove_file(&name);
        let file = File::create_new(&name).map_err(on("create", &name))?;
        if let Ok(old) = fs::metadata(path) {
            _ = file.set_permissions(old.permissions());
        }
        Ok(Self { path: Some(name), file, len_bytes: 0, advised_bytes: 0 })
    }

    /// Lets `write` write it, and syncs it.
    pub(super) fn fill(mut self, write: impl FnOnce(&mut Self) -> io::Result<()>) -> Result<Self> {
        write(&mut self).map_err(on("write", self.path()))?;
        self.file.sync_all().map_err(on("sync", self.path()))?;
        Ok(self)
    }

    pub(super) fn len_bytes(&self) -> u64 {
        self.len_bytes
    }

    /// Another handle, which goes on working once the file has been installed.
    pub(super) fn handle(&self) -> Result<File> {
        self.file.try_clone().map_err(on("open", self.path()))
    }

    pub(super) fn install(self, path: &Path) -> Result<()> {
        self.rename(path)?;
        sync_parent(path)
    }

    /// The first half of [`install`](Self::install).
    pub(super) fn rename(mut self, path: &Path) -> Result<()> {
        fs::rename(self.path(), path).map_err(on("replace", path))?;
        self.path = None;
        Ok(())
    }

    fn path(&self) -> &Path {
        self.path.as_deref().expect("it has a name until it is installed")
    }
}

impl Write for Temporary {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.len_bytes += written as u64;
        if self.len_bytes - self.advised_bytes >= WRITEBACK_BYTES {
            // This also drops the pages that have been written, which nothing here will read.
            _ = rustix::fs::fadvise(
                &self.file,
                0,
                NonZeroU64::new(self.len_bytes),
                Advice::DontNeed,
            );
            self.advised_bytes = self.len_bytes;
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        self.path.iter().for_each(|path| _ = fs::remove_file(path));
    }
}
