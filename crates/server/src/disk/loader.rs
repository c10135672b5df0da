//! Reading the files at start-up, a step at a time, so that clients can be told `LOADING`.

use std::collections::VecDeque;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, UNIX_EPOCH};

use levee_aof::{End, Entry, Reader};
use levee_config::Config;
use levee_engine::{Load, Trust, Worker};

use super::files::{FileError, Result, Temporary, on};
use super::folder::Folder;
use super::voucher::Voucher;

/// A step ends after this many records or bytes, which take about a millisecond.
const STEP_RECORDS: usize = 8192;
const STEP_BYTES: u64 = 1024 * 1024;

const REPORT_EVERY: Duration = Duration::from_secs(5);

/// What the files are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Source {
    Snapshot,
    Folder,
    /// The single file that Redis 6 and earlier append to.
    OldLog,
}

pub(crate) struct Loader {
    source: Source,
    trust: Trust,
    /// When the last of them was written.
    written_ms: i64,
    /// The files that are yet to be read, with their sizes. The first may have been begun.
    files: VecDeque<(PathBuf, u64)>,
    reading: Option<Reader<File>>,
    load: Option<Load>,
    /// The size of those that have been read, and of all.
    done_bytes: u64,
    total_bytes: u64,
    started: Instant,
    reported: Instant,
}

impl Loader {
    /// With `appendonly`, the log if there is one. Otherwise the snapshot, if there is one.
    pub(super) fn at_start(config: &Config, folder: &Folder) -> Result<Self> {
        let exists = |path: &Path| path.try_exists().map_err(on("open", path));
        if !config.appendonly && folder.manifest_path().exists() {
            let name = config.appenddirname.display();
            tracing::warn!("The log in {name} is not loaded, since appendonly is no");
        }
        let (loader, voucher) = if config.appendonly && !folder.parts()?.is_empty() {
            (Self::of_folder(folder)?, Voucher::of_log(&folder.manifest_path()))
        } else if config.appendonly && exists(&config.appendfilename)? {
            (Self::new(Source::OldLog, vec![config.appendfilename.clone()])?, None)
        } else if exists(&config.dbfilename)? {
            (Self::of_snapshot(&config.dbfilename)?, Voucher::of_snapshot(&config.dbfilename)?)
        } else {
            (Self::new(Source::Snapshot, Vec::new())?, None)
        };
        Ok(Self { trust: voucher.map_or(Trust::Unknown, |voucher| voucher.read()), ..loader })
    }

    pub(super) fn of_snapshot(path: &Path) -> Result<Self> {
        Self::new(Source::Snapshot, vec![path.to_owned()])
    }

    pub(super) fn of_folder(folder: &Folder) -> Result<Self> {
        Self::new(Source::Folder, folder.parts()?)
    }

    fn new(source: Source, paths: Vec<PathBuf>) -> Result<Self> {
        let measure = |path: PathBuf| {
            let len = fs::metadata(&path).map_err(on("load", &path))?.len();
            Ok((path, len))
        };
        let files: VecDeque<_> = paths.into_iter().map(measure).collect::<Result<_>>()?;
        let written = |(path, _): &(PathBuf, _)| fs::metadata(path).ok()?.modified().ok();
        let written = files.iter().filter_map(written).max();
        let (total_bytes, started) = (files.iter().map(|(_, len)| len).sum(), Instant::now());
        let (reading, load) = (None, None);
        Ok(Self {
            source,
            trust: Trust::Whole,
            written_ms: written
                .and_then(|it| it.duration_since(UNIX_EPOCH).ok())
                .map_or(0, |it| it.as_millis() as i64),
            files,
            reading,
            load,
            done_bytes: 0,
            total_bytes,
            started,
            reported: started,
        })
    }

    /// Opens the server to its clients, once there is no more to load.
    pub(crate) fn finish(&mut self, worker: &mut Worker) -> std::result::Result<(), String> {
        let load = self.load.take().unwrap_or_else(|| worker.begin_load(0, self.trust, false));
        worker.finish_loading(&load, self.is_of_folder(), self.written_ms)
    }

    /// Whether the log can go on from these files.
    fn is_of_folder(&self) -> bool {
        self.source == Source::Folder
    }

    pub(super) fn run(mut self, worker: &mut Worker) -> Result<()> {
        while self.step(worker)? {}
        Ok(())
    }

    /// Loads a little, and says whether there is more. The worker must be alone.
    pub(crate) fn step(&mut self, worker: &mut Worker) -> Result<bool> {
        let Some((path, len_bytes)) = self.files.front().cloned() else { return Ok(false) };
        let load = self.load.get_or_insert_with(|| {
            worker.begin_load(self.total_bytes, self.trust, self.source != Source::Snapshot)
        });
        let reader = match &mut self.reading {
            Some(reader) => reader,
            none => {
                load.begin_file();
                none.insert(open(&path, self.source, worker)?)
            }
        };
        let end =
            read_some(reader, self.source, load, worker).map_err(|it| unloadable(&path, it))?;
        let loaded_bytes =
            self.done_bytes + if end.is_some() { len_bytes } else { reader.offset() };
        let may_shrink = self.source != Source::Snapshot && (end.is_none() || self.files.len() > 1);
        let noted = worker.note_progress(load, loaded_bytes, may_shrink);
        noted.map_err(|error| unloadable(&path, error))?;

        if let Some(end) = end {
            self.files.pop_front();
            (self.reading, self.done_bytes) = (None, loaded_bytes);
            self.accept(end, &path, worker.config())?;
        }
        if self.files.is_empty() {
            let (what, elapsed) =
                (path.parent().filter(|_| self.is_of_folder()), self.started.elapsed());
            let what = what.unwrap_or(&path).display();
            tracing::info!("Loaded {what}: {} bytes, in {elapsed:.2?}", self.total_bytes);
        } else if self.reported.elapsed() >= REPORT_EVERY {
            self.reported = Instant::now();
            tracing::info!("Loading: {}%", loaded_bytes * 100 / self.total_bytes.max(1));
        }
        Ok(!self.files.is_empty())
    }

    /// Cuts off a torn tail, which a crash can leave only in the last file to be written to.
    fn accept(&self, end: End, path: &Path, config: &Config) -> Result<()> {
        let End::Torn { sound_bytes, torn_bytes } = end else { return Ok(()) };
        // A rewrite that failed may have listed an increment that was never used.
        let is_increment = path.as_os_str().as_encoded_bytes().ends_with(b".incr.aof");
        let is_last = self.files.is_empty() || is_increment && self.done_bytes == self.total_bytes;
        if !is_last || !config.aof_load_truncated {
            let why = if is_last { "aof-load-truncated is no" } else { "later files follow it" };
            return Err(unloadable(
                path,
                format_args!("at offset {sound_bytes}: it ends in mid-write, and {why}. {ADVICE}"),
            ));
        }
        let kept = cut(path, sound_bytes)?;
        tracing::warn!(
            "{} ends in a write that was never finished. Its last {torn_bytes} bytes, from offset \
             {sound_bytes}, are cut off and kept as {}",
            path.display(),
            kept.display()
        );
        Ok(())
    }
}

/// Moves the end of a log to a new file, and returns its name. That end may hold whole commands, if
/// Redis has added them to a block that it found torn.
fn cut(path: &Path, sound_bytes: u64) -> Result<PathBuf> {
    let (mut kept, mut number) = (path.with_added_extension("cut"), 1);
    while kept.exists() {
        number += 1;
        kept = path.with_added_extension(format!("cut.{number}"));
    }
    let mut log = File::options().read(true).write(true).open(path).map_err(on("cut", path))?;
    log.seek(SeekFrom::Start(sound_bytes)).map_err(on("cut", path))?;
    Temporary::beside(path)?.fill(|file| io::copy(&mut log, file).map(drop))?.install(&kept)?;
    log.set_len(sound_bytes).and_then(|()| log.sync_all()).map_err(on("cut", path))?;
    Ok(kept)
}

const ADVICE: &str = "Run 'levee check' on it";

/// For commands outside any block, which only other servers write.
const FOREIGN_ADVICE: &str =
    "Run BGREWRITEAOF on the server that wrote this log, so that its data is in a snapshot";

fn unloadable(path: &Path, reason: impl Display) -> FileError {
    FileError::Unloadable { path: path.to_owned(), reason: reason.to_string() }
}

fn open(path: &Path, source: Source, worker: &Worker) -> Result<Reader<File>> {
    let file = File::open(path).map_err(on("load", path))?;
    let reader = Reader::new(file, worker.value_limits()).map_err(|it| unloadable(path, it))?;
    let is_snapshot = source == Source::Snapshot || path.extension().is_some_and(|it| it == "rdb");
    if is_snapshot && reader.snapshot_version().is_none() {
        return Err(unloadable(path, "at offset 0: it does not begin as a snapshot does"));
    }
    Ok(reader)
}

/// Takes a step through a snapshot, and says how far it has got unless that is the end.
pub(crate) fn load_some_of_snapshot(
    reader: &mut Reader<File>,
    load: &mut Load,
    worker: &mut Worker,
) -> std::result::Result<Option<u64>, String> {
    Ok(read_some(reader, Source::Snapshot, load, worker)?.is_none().then(|| reader.offset()))
}

/// Takes a step through one file, and says how it ends if it has.
fn read_some(
    reader: &mut Reader<File>,
    source: Source,
    load: &mut Load,
    worker: &mut Worker,
) -> std::result::Result<Option<End>, String> {
    let last_offset = reader.offset() + STEP_BYTES;
    for _ in 0..STEP_RECORDS {
        let offset = reader.offset();
        let (offset, loaded) = match reader.next_entry().map_err(|it| format!("{it}. {ADVICE}"))? {
            Entry::Record(record) => (offset, worker.load_record(load, record)),
            Entry::Command(command) => (command.offset, worker.replay(load, command.args)),
            Entry::SnapshotEnd if source == Source::Snapshot => return Ok(Some(End::Clean)),
            Entry::SnapshotEnd => continue,
            Entry::End(end) => return Ok(Some(end)),
        };
        loaded.map_err(|error| match reader.counts().plain_commands {
            0 => format!("at offset {offset}: {error}"),
            _ => format!("at offset {offset}: {error}. {FOREIGN_ADVICE}"),
        })?;
        if offset >= last_offset {
            break;
        }
    }
    Ok(None)
}
