//! Mending a log by cutting it short.
//!
//! Invariant: if a repair is interrupted, the folder is either still found damaged or holds a prefix
//! of its log. So the manifest drops the later files before the damage is cut out: otherwise they
//! could be replayed after a gap.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::{fmt, iter};

use anyhow::Context;
use levee_aof::{Error, Manifest};
use levee_rdb::Problem;

use super::file::Fault;
use super::target::{Target, folder_of, manifests_in};
use super::{Failure, counted, say, shown};

const KEPT: &str = "before-repair";

/// The lock on a folder that a server holds while it has the log open.
pub struct Lock(File);

impl Lock {
    pub fn take(folder: &Path) -> Result<Self, Failure> {
        let refusal = |why: String| Failure::Misuse(format!("{} {why}", shown(folder)));
        // With a slash at its end, the path opens nothing but a folder.
        let handle = File::open(folder.join(""));
        let handle = handle.map_err(|error| refusal(format!("cannot be read: {error}")))?;
        match handle.try_lock() {
            Ok(()) => Ok(Self(handle)),
            Err(TryLockError::WouldBlock) => {
                Err(refusal("is in use by a server, which must be stopped first".to_owned()))
            }
            Err(TryLockError::Error(error)) => Err(refusal(format!("cannot be locked: {error}"))),
        }
    }

    fn sync_folder(&self) -> anyhow::Result<()> {
        self.0.sync_all().context("cannot sync the folder")
    }
}

pub struct Plan<'a> {
    target: &'a Target,
    /// How many of the target's files remain.
    kept_files: usize,
    /// Of the last of those.
    cut: Option<Cut<'a>>,
    /// The files that leave the manifest, with the sizes of those that exist.
    dropped: Vec<(&'a Path, Option<u64>)>,
}

struct Cut<'a> {
    path: &'a Path,
    sound_bytes: u64,
    discarded_bytes: u64,
}

impl<'a> Plan<'a> {
    /// For the first `fault`, which is in the file at `position`. The error says why there is none.
    pub fn new(target: &'a Target, position: usize, fault: &Fault) -> Result<Self, String> {
        let size = |path: &Path| fs::metadata(path).ok().map(|file| file.len());
        let path = &target.files[position];
        let cut = sound_bytes(position, fault)?.map(|sound_bytes| {
            let discarded_bytes = size(path).unwrap_or(0).saturating_sub(sound_bytes);
            Cut { path, sound_bytes, discarded_bytes }
        });
        if target.manifest.is_none()
            && let Some(manifest) = manifest_that_goes_on_after(path)
        {
            let manifest = shown(&manifest);
            return Err(format!("later files depend on it. Repair them together, as {manifest}"));
        }
        let kept_files = position + usize::from(cut.is_some());
        let dropped = target.files[kept_files..].iter().map(|path| (&**path, size(path))).collect();
        Ok(Self { target, kept_files, cut, dropped })
    }

    pub fn carry_out(&self, lock: &Lock) -> anyhow::Result<()> {
        // The log is about to lack invalidations, so it must not be trusted with cache entries.
        if let Some((path, _)) = &self.target.manifest {
            _ = fs::remove_file(path.with_extension("state"));
        }
        // What needs room on the disk comes first, while failing still changes nothing.
        if let Some(cut) = &self.cut {
            keep_copy(cut.path)?;
            lock.sync_folder()?;
        }
        if let (Some((path, manifest)), [_, ..]) = (&self.target.manifest, &self.dropped[..]) {
            keep_copy(path)?;
            lock.sync_folder()?;
            self.shorten_manifest(path, manifest.clone()).with_context(|| shown(path))?;
            lock.sync_folder()?;
        }
        // A server would give these names to its next increments, and overwrite them.
        for &(path, _) in self.dropped.iter().filter(|(_, size)| size.is_some()) {
            let kept = create_beside(path, KEPT).and_then(|(kept, _)| {
                fs::rename(path, &kept)?;
                Ok(kept)
            });
            say_kept(path, &kept.with_context(|| format!("cannot move {}", shown(path)))?);
        }
        lock.sync_folder()?;
        if let Some(Cut { path, sound_bytes, .. }) = self.cut {
            let file = OpenOptions::new().write(true).open(path);
            file.and_then(|file| file.set_len(sound_bytes).and_then(|()| file.sync_all()))
                .with_context(|| format!("cannot cut {}", shown(path)))?;
        }
        Ok(())
    }

    fn shorten_manifest(&self, path: &Path, mut manifest: Manifest) -> io::Result<()> {
        manifest.increments.truncate(self.kept_files - usize::from(manifest.base.is_some()));
        fs::rename(write_beside(path, "repaired", manifest.to_text().as_bytes())?, path)
    }
}

/// What is discarded.
impl fmt::Display for Plan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let cut = self.cut.iter().map(|cut| {
            format!("the last {} of {}", counted(cut.discarded_bytes, "byte"), shown(cut.path))
        });
        let dropped = self.dropped.iter().map(|&(path, size)| match size {
            Some(size) => format!("all of {} ({})", shown(path), counted(size, "byte")),
            None => format!("the missing {}", shown(path)),
        });
        f.write_str(&cut.chain(dropped).collect::<Vec<_>>().join(", and "))
    }
}

/// How much of a file can stay, if it is there at all.
fn sound_bytes(position: usize, fault: &Fault) -> Result<Option<u64>, &'static str> {
    match fault {
        Fault::Torn { sound_bytes } | Fault::Unreadable(Error::Damaged { sound_bytes, .. }) => {
            Ok(Some(*sound_bytes))
        }
        Fault::Missing if position > 0 => Ok(None),
        Fault::Missing => Err("nothing would be left without its first file. Restore a backup"),
        Fault::Unreadable(
            Error::Io(_) | Error::Snapshot(levee_rdb::Error { problem: Problem::Io(_), .. }),
        ) => Err("a file could not be read, which does not show that it is damaged"),
        Fault::Unreadable(
            Error::Version { .. }
            | Error::Snapshot(levee_rdb::Error {
                problem: Problem::Version(_) | Problem::Unsupported(_),
                ..
            }),
        ) => Err("it may be sound, and only beyond this version of levee"),
        Fault::Unreadable(Error::Snapshot(_)) => Err(
            "a snapshot has one checksum for all its keys, so no part of it can be trusted, and a \
             part would not be the data of any one moment. Restore a backup",
        ),
    }
}

/// A manifest beside `path` that lists other files after it.
fn manifest_that_goes_on_after(path: &Path) -> Option<PathBuf> {
    manifests_in(folder_of(path)).ok()?.into_iter().find(|manifest| {
        let files = Target::listed_by(manifest).map(|target| target.files).unwrap_or_default();
        files.iter().rev().skip(1).any(|file| file.file_name() == path.file_name())
    })
}

fn keep_copy(path: &Path) -> anyhow::Result<()> {
    let kept = File::open(path).and_then(|original| write_beside(path, KEPT, original));
    say_kept(path, &kept.with_context(|| format!("cannot copy {}", shown(path)))?);
    Ok(())
}

fn say_kept(original: &Path, kept: &Path) {
    say(&format!("The original of {} is kept as {}", shown(original), shown(kept)));
}

/// Makes and syncs a new file with the permissions of `model`, or leaves none.
fn write_beside(model: &Path, suffix: &str, mut contents: impl Read) -> io::Result<PathBuf> {
    let like = fs::metadata(model)?;
    let (path, mut file) = create_beside(model, suffix)?;
    // A server must still be able to use what root has repaired. No one else may give a file away.
    _ = fchown(&file, Some(like.uid()), Some(like.gid()));
    file.set_permissions(like.permissions())
        .and_then(|()| io::copy(&mut contents, &mut file))
        .and_then(|_| file.sync_all())
        .inspect_err(|_| _ = fs::remove_file(&path))?;
    Ok(path)
}

/// Creates `NAME.suffix`, or if that exists `NAME.suffix.2`, and so on.
fn create_beside(path: &Path, suffix: &str) -> io::Result<(PathBuf, File)> {
    let numbered = (2_u32..).map(|number| format!("{suffix}.{number}"));
    for suffix in iter::once(suffix.to_owned()).chain(numbered) {
        let path = path.with_added_extension(suffix);
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return created.map(|file| (path, file)),
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}
