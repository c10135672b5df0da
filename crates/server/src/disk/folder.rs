//! The append-only folder: a base, the increments after it, and the manifest that lists them.
//!
//! Invariant: the manifest on disk lists only files that exist, and that together hold a prefix of
//! the log.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use levee_aof::{MAX_MANIFEST_BYTES, Manifest, Part};
use levee_config::Config;
use levee_engine::LogSizes;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::files::{self, FileError, Result, Temporary, on};

pub(super) struct Folder {
    path: PathBuf,
    /// `appendfilename`, which the names of its files begin with.
    stem: PathBuf,
    claim: Mutex<Option<Claim>>,
    base_bytes: AtomicU64,
    current_bytes: AtomicU64,
}

/// The right to write the folder, and what it holds.
pub(super) struct Claim {
    _lock: File,
    manifest: Manifest,
}

/// The increment that follows a new base.
pub(super) enum Increment {
    /// It continues the old files too, so the manifest has it already.
    Listed(Part),
    /// It continues nothing until the base is installed, which takes it.
    Unlisted(Option<Temporary>),
}

impl Folder {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            path: config.appenddirname.clone(),
            stem: config.appendfilename.clone(),
            claim: Mutex::new(None),
            base_bytes: AtomicU64::new(0),
            current_bytes: AtomicU64::new(0),
        }
    }

    pub(super) fn manifest_path(&self) -> PathBuf {
        self.path.join(Manifest::file_name(&self.stem))
    }

    /// Creates and locks the folder and reads its manifest, unless that has been done.
    pub(super) fn claim(&self) -> Result<MappedMutexGuard<'_, Claim>> {
        let mut claim = self.claim.lock();
        if claim.is_none() {
            match fs::create_dir(&self.path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => created
                    .map_err(on("create", &self.path))
                    .and_then(|()| files::sync_parent(&self.path))?,
            }
            let folder = File::open(&self.path).map_err(on("open", &self.path))?;
            let lock = files::lock(folder, &self.path)?;
            *claim = Some(Claim { _lock: lock, manifest: self.read_manifest()? });
        }
        Ok(MutexGuard::map(claim, |claim| claim.as_mut().expect("it has just been claimed")))
    }

    fn read_manifest(&self) -> Result<Manifest> {
        let (path, mut text) = (self.manifest_path(), Vec::new());
        let unloadable = |reason| FileError::Unloadable { path: path.clone(), reason };
        let limit = MAX_MANIFEST_BYTES as u64 + 1;
        match File::open(&path).and_then(|file| file.take(limit).read_to_end(&mut text)) {
            Ok(_) => Manifest::parse(&text).map_err(|error| unloadable(error.to_string())),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(on("read", &path)(error)),
            // The first install writes the manifest under its temporary name before it moves
            // anything. Without that, files here have lost theirs, and must not be replaced.
            Err(_) if files::temporary_name(&path).exists() || !self.has_parts()? => {
                Ok(Manifest::default())
            }
            Err(_) => Err(unloadable(
                "it is missing, though the folder has files of the log. Restore it, or move them away".into(),
            )),
        }
    }

    fn has_parts(&self) -> Result<bool> {
        let prefix = [self.stem.as_os_str().as_encoded_bytes(), b"."].concat();
        let is_part = |name: &OsStr| {
            let name = name.as_encoded_bytes();
            name.starts_with(&prefix) && (name.ends_with(b".rdb") || name.ends_with(b".aof"))
        };
        let entries = fs::read_dir(&self.path).map_err(on("read", &self.path))?;
        Ok(entries.flatten().any(|entry| is_part(&entry.file_name())))
    }

    /// The files to load, in order.
    pub(super) fn parts(&self) -> Result<Vec<PathBuf>> {
        Ok(self.claim()?.manifest.parts().map(|part| self.path.join(&part.name)).collect())
    }

    pub(super) fn sizes(&self) -> LogSizes {
        let [base_bytes, current_bytes] =
            [&self.base_bytes, &self.current_bytes].map(|it| it.load(Ordering::Relaxed));
        LogSizes { base_bytes, current_bytes }
    }

    pub(super) fn count_appended(&self, bytes: u64) {
        self.current_bytes.fetch_add(bytes, Ordering::Relaxed);
    }

    /// The last increment, to be added to. There is a new one if there was none.
    pub(super) fn last_increment(&self) -> Result<File> {
        let last = self.claim()?.manifest.increments.last().map(|part| self.path.join(&part.name));
        let file = match last {
            Some(path) => {
                let file = File::options().write(true).open(&path).map_err(on("open", &path))?;
                // What a crash left unsynced has been loaded, and clients are about to see it.
                file.sync_data().map_err(on("sync", &path))?;
                file
            }
            None => self.add_increment()?.0,
        };
        self.measure(&self.claim()?.manifest);
        self.delete_history();
        Ok(file)
    }

    /// Starts an increment that continues the last.
    pub(super) fn add_increment(&self) -> Result<(File, Increment)> {
        let mut claim = self.claim()?;
        let mut manifest = claim.manifest.clone();
        let part = manifest.next_increment(&self.stem);
        let path = self.path.join(&part.name);
        let empty = Temporary::beside(&path)?;
        let file = empty.handle()?;
        empty.install(&path)?;
        manifest.increments.push(part.clone());
        self.adopt(self.draft(&manifest)?, manifest, &mut claim)?;
        Ok((file, Increment::Listed(part)))
    }

    /// Starts an increment that will continue the base that is being written, and nothing else.
    pub(super) fn begin_increment(&self) -> Result<(File, Increment)> {
        let empty = self.temporary("incr")?;
        Ok((empty.handle()?, Increment::Unlisted(Some(empty))))
    }

    pub(super) fn new_base(&self) -> Result<Temporary> {
        self.temporary("base")
    }

    fn temporary(&self, kind: &str) -> Result<Temporary> {
        let _claim = self.claim()?;
        Temporary::beside(&self.path.join(&self.stem).with_added_extension(kind))
    }

    /// Makes a base and its increment all that the folder holds.
    pub(super) fn install(&self, base: Temporary, increment: Option<&mut Increment>) -> Result<()> {
        let mut claim = self.claim()?;
        let old = &claim.manifest;
        let base_part = old.next_base(&self.stem);
        let mut moves = vec![(base, base_part.clone())];
        let increments = Vec::from_iter(increment.map(|increment| match increment {
            Increment::Listed(part) => part.clone(),
            Increment::Unlisted(file) => {
                let part = old.next_increment(&self.stem);
                moves.extend(file.take().map(|file| (file, part.clone())));
                part
            }
        }));
        let replaced =
            old.history.iter().chain(old.parts()).filter(|part| !increments.contains(part));
        let manifest =
            Manifest { history: replaced.cloned().collect(), base: Some(base_part), increments };

        let draft = self.draft(&manifest)?;
        let (files, parts): (Vec<_>, Vec<_>) = moves.into_iter().unzip();
        let result = (files.into_iter().zip(&parts))
            .try_for_each(|(file, part)| file.install(&self.path.join(&part.name)))
            .and_then(|()| self.adopt(draft, manifest, &mut claim));
        // After a failure they would waste room, or be taken for files that have lost their manifest.
        for part in parts.iter().filter(|&part| claim.manifest.parts().all(|it| it != part)) {
            _ = fs::remove_file(self.path.join(&part.name));
        }
        result.map(|()| self.measure(&claim.manifest))
    }

    /// Deletes the files that a rewrite has replaced. What cannot be is tried again the next time.
    pub(super) fn delete_history(&self) {
        let Ok(history) = self.claim().map(|claim| claim.manifest.history.clone()) else { return };
        let is_gone = |part: &Part| match fs::remove_file(self.path.join(&part.name)) {
            Err(error) => error.kind() == ErrorKind::NotFound,
            Ok(()) => true,
        };
        if !history.is_empty()
            && history.iter().filter(|part| !is_gone(part)).count() == 0
            && let Ok(mut claim) = self.claim()
        {
            let manifest = Manifest { history: Vec::new(), ..claim.manifest.clone() };
            _ = self.draft(&manifest).and_then(|draft| self.adopt(draft, manifest, &mut claim));
        }
    }

    fn draft(&self, manifest: &Manifest) -> Result<Temporary> {
        Temporary::beside(&self.manifest_path())?
            .fill(|file| file.write_all(manifest.to_text().as_bytes()))
    }

    fn adopt(&self, draft: Temporary, manifest: Manifest, claim: &mut Claim) -> Result<()> {
        draft.rename(&self.manifest_path())?;
        claim.manifest = manifest;
        files::sync_parent(&self.manifest_path())
    }

    fn measure(&self, manifest: &Manifest) {
        let len = |path: &Path| fs::metadata(path).map_or(0, |metadata| metadata.len());
        let bytes = manifest.parts().map(|part| len(&self.path.join(&part.name))).sum();
        self.base_bytes.store(bytes, Ordering::Relaxed);
        self.current_bytes.store(bytes, Ordering::Relaxed);
    }
}
