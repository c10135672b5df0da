//! The thread that adds the log to the last increment, and syncs it.
//!
//! A failed write is taken back and tried again. A failed sync is not, since the system may have
//! dropped the pages that it could not write and would then report success: the log is *broken*,
//! and only a rewrite mends it.

use std::fs::File;
use std::io::{self, IoSlice, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant, SystemTime};

use levee_aof::BlockLine;
use levee_config::{AppendFsync, Config};
use levee_engine::LogTail;

use super::files::{FileError, Result, on};
use super::folder::{Folder, Increment};

/// Records are written in blocks of up to about this size.
const BLOCK_BYTES: usize = 1024 * 1024;

/// Unless replies are waiting, records gather for this long, which saves waking for each batch.
const GATHERING: Duration = Duration::from_millis(2);

const SYNC_EVERY: Duration = Duration::from_secs(1);
const RETRY_EVERY: Duration = Duration::from_millis(100);

enum Order {
    /// Report what became of the cut that has been marked.
    Rotate(Sender<Result<Increment>>),
    /// The rewrite that made the last cut has ended, and whether it was installed.
    Rewritten(bool),
    Sync(Sender<std::result::Result<(), String>>),
    Close,
}

/// A way to give the thread orders.
#[derive(Clone)]
struct Line {
    orders: Sender<Order>,
    thread: Thread,
}

impl Line {
    fn send(&self, order: Order) {
        _ = self.orders.send(order);
        self.thread.unpark();
    }
}

pub(super) struct Appender {
    line: Line,
    handle: JoinHandle<()>,
    is_sound: Arc<AtomicBool>,
}

impl Appender {
    pub(super) fn start(tail: LogTail, folder: Arc<Folder>, continues: bool) -> Result<Self> {
        let target =
            continues.then(|| Target::new(folder.last_increment()?, &folder)).transpose()?;
        let (is_sound, (orders, inbox)) = (Arc::new(AtomicBool::new(continues)), mpsc::channel());
        let path = folder.manifest_path();
        let mut writer = Writer {
            config: tail.config(),
            synced: tail.position(),
            written: tail.position(),
            tail,
            folder,
            target,
            is_sound: is_sound.clone(),
            block: Vec::new(),
            write_error: None,
            breakage: None,
            rotation: None,
            synced_at: Instant::now(),
            stamped_s: 0,
        };
        let thread = thread::Builder::new().name("levee-log".into());
        let handle =
            thread.spawn(move || writer.run(&inbox)).map_err(on("start writing", &path))?;
        Ok(Self { line: Line { orders, thread: handle.thread().clone() }, handle, is_sound })
    }

    /// Whether the folder's manifest leads up to what is being added.
    pub(super) fn is_sound(&self) -> bool {
        self.is_sound.load(Ordering::Acquire)
    }

    pub(super) fn rotation(&self) -> Rotation {
        let (reply, increment) = mpsc::channel();
        self.line.send(Order::Rotate(reply));
        Rotation { increment, line: self.line.clone() }
    }

    pub(super) fn sync(&self) -> std::result::Result<(), String> {
        let (reply, result) = mpsc::channel();
        self.line.send(Order::Sync(reply));
        result.recv().unwrap_or_else(|_| Err(FileError::Closed.to_string()))
    }

    pub(super) fn close(self) {
        self.line.send(Order::Close);
        _ = self.handle.join();
    }
}

/// The log's move to a new increment, at the instant of a rewrite.
pub(super) struct Rotation {
    increment: Receiver<Result<Increment>>,
    line: Line,
}

/// It tells the log how the rewrite ended when it is dropped.
pub(super) struct Rotated {
    pub(super) increment: Increment,
    is_installed: bool,
    line: Line,
}

impl Rotation {
    pub(super) fn wait(self) -> Result<Rotated> {
        let increment = self.increment.recv().map_err(|_| FileError::Closed)??;
        Ok(Rotated { increment, is_installed: false, line: self.line })
    }
}

impl Rotated {
    pub(super) fn confirm(mut self) {
        self.is_installed = true;
    }
}

impl Drop for Rotated {
    /// It waits for the log, so that whoever learns that the rewrite has ended finds it mended.
    fn drop(&mut self) {
        let (reply, done) = mpsc::channel();
        self.line.send(Order::Rewritten(self.is_installed));
        self.line.send(Order::Sync(reply));
        _ = done.recv();
    }
}

/// The increment that is being added to.
struct Target {
    file: File,
    /// To the end of its last whole block.
    len_bytes: u64,
}

impl Target {
    fn new(mut file: File, folder: &Folder) -> Result<Self> {
        let len_bytes = file.seek(SeekFrom::End(0)).map_err(on("open", &folder.manifest_path()))?;
        Ok(Self { file, len_bytes })
    }

    /// Adds all of the pieces or, as far as it can, none. `is_retry` says that it may not have.
    fn append(&mut self, mut pieces: &mut [IoSlice], is_retry: bool) -> io::Result<u64> {
        if is_retry {
            self.take_back()?;
        }
        let total = pieces.iter().map(|piece| piece.len() as u64).sum();
        while !pieces.is_empty() {
            match self.file.write_vectored(pieces) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => IoSlice::advance_slices(&mut pieces, written),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return self.take_back().and(Err(error)),
            }
        }
        self.len_bytes += total;
        Ok(total)
    }

    fn take_back(&mut self) -> io::Result<()> {
        self.file.set_len(self.len_bytes)?;
        self.file.seek(SeekFrom::Start(self.len_bytes)).map(drop)
    }
}

struct Writer {
    tail: LogTail,
    config: Arc<Config>,
    folder: Arc<Folder>,
    /// Without one, records are dropped: the next rewrite will hold what they did.
    target: Option<Target>,
    is_sound: Arc<AtomicBool>,
    /// Records that have been taken and not written.
    block: Vec<u8>,
    /// Every record below these numbers has been written, or synced.
    written: u64,
    synced: u64,
    write_error: Option<String>,
    /// Why only a rewrite can mend the log.
    breakage: Option<String>,
    rotation: Option<Sender<Result<Increment>>>,
    synced_at: Instant,
    /// The last time that was written as an annotation.
    stamped_s: u64,
}

impl Writer {
    fn run(&mut self, orders: &Receiver<Order>) {
        self.tail.wake_this_thread();
        loop {
            self.config = self.tail.config();
            match orders.try_recv() {
                Ok(Order::Rotate(reply)) => self.rotation = Some(reply),
                Ok(Order::Rewritten(is_installed)) => self.end_rewrite(is_installed),
                Ok(Order::Sync(reply)) => _ = reply.send(self.flush()),
                Ok(Order::Close) | Err(TryRecvError::Disconnected) => break,
                Err(TryRecvError::Empty) => self.work(),
            }
        }
        _ = self.flush();
    }

    /// Writes a block, syncs if it is time to, and waits unless there is more to do.
    fn work(&mut self) {
        let (before, has_more) = (self.written, self.write_block());
        let is_due = match self.config.appendfsync {
            AppendFsync::Always => true,
            AppendFsync::EverySecond => self.synced_at.elapsed() >= SYNC_EVERY,
            AppendFsync::No => false,
        };
        if is_due {
            self.sync();
        }
        self.report();
        match self.config.appendfsync {
            _ if has_more => {}
            _ if self.write_error.is_some() => thread::sleep(RETRY_EVERY),
            AppendFsync::Always => thread::park(),
            _ if self.written != before => thread::sleep(GATHERING),
            AppendFsync::EverySecond if self.synced < self.written && self.target.is_some() => {
                thread::park_timeout(SYNC_EVERY.saturating_sub(self.synced_at.elapsed()));
            }
            _ => thread::park(),
        }
    }

    /// Writes and syncs everything that has been posted so far.
    fn flush(&mut self) -> std::result::Result<(), String> {
        let end = self.tail.end();
        while self.write_block() && self.written < end {}
        self.sync();
        self.report().map_or(Ok(()), Err)
    }

    /// Says whether there may be more to write at once.
    fn write_block(&mut self) -> bool {
        let has_more = self.tail.take(BLOCK_BYTES, &mut self.block);
        if let Err(error) = self.append() {
            if self.write_error.replace(error.to_string()).is_none() {
                tracing::error!("Cannot write to the log, so writes are refused: {error}");
            }
            if self.rotation.is_none() {
                return false;
            }
            // The rewrite holds what could not be written, and may have room where this has none.
            self.break_off(error.to_string());
        }
        self.block.clear();
        self.block.shrink_to(2 * BLOCK_BYTES);
        self.written = self.tail.position();
        match self.rotation.take_if(|_| self.tail.pass_cut()) {
            Some(reply) => {
                if reply.send(self.rotate()).is_err() {
                    self.end_rewrite(false);
                }
                true
            }
            None => has_more,
        }
    }

    fn append(&mut self) -> io::Result<()> {
        let Some(target) = self.target.as_mut().filter(|_| !self.block.is_empty()) else {
            return Ok(());
        };
        let now_s = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs());
        let is_stamped = self.config.aof_timestamp_enabled && now_s != self.stamped_s;
        let stamp = if is_stamped { format!("#TS:{now_s}\r\n") } else { String::new() };
        let line = BlockLine::of([&self.block]);
        let mut pieces = [stamp.as_bytes(), line.as_bytes(), &self.block].map(IoSlice::new);
        self.folder.count_appended(target.append(&mut pieces, self.write_error.is_some())?);
        self.stamped_s = now_s;
        if self.write_error.take().is_some() {
            tracing::info!("The log can be written again");
        }
        Ok(())
    }

    fn sync(&mut self) {
        let Some(target) = self.target.as_ref().filter(|_| self.synced < self.written) else {
            return;
        };
        self.synced_at = Instant::now();
        match target.file.sync_data() {
            Ok(()) => self.synced = self.written,
            Err(error) => self.break_off(format!("cannot sync it: {error}")),
        }
    }

    /// Moves on to a new increment.
    fn rotate(&mut self) -> Result<Increment> {
        self.sync();
        let is_sound = self.is_sound.load(Ordering::Relaxed);
        let begun =
            if is_sound { self.folder.add_increment() } else { self.folder.begin_increment() };
        match begun.and_then(|(file, increment)| Ok((Target::new(file, &self.folder)?, increment)))
        {
            Ok((target, increment)) => {
                (self.target, self.stamped_s) = (Some(target), 0);
                Ok(increment)
            }
            Err(error) => {
                if !is_sound {
                    self.break_off(error.to_string());
                }
                Err(error)
            }
        }
    }

    fn end_rewrite(&mut self, is_installed: bool) {
        // Turning the log off cancels its rewrite, which is no fault.
        let is_wanted = self.tail.config().appendonly;
        if is_installed && self.target.is_some() {
            if self.breakage.take().is_some() {
                tracing::info!("The rewrite has mended the log");
            }
            self.is_sound.store(true, Ordering::Release);
        } else if is_wanted && !self.is_sound.load(Ordering::Relaxed) {
            self.break_off("its base could not be written".to_owned());
        }
    }

    fn break_off(&mut self, reason: String) {
        if self.breakage.is_none() {
            tracing::error!("The log needs a rewrite, and writes are refused until then: {reason}");
            self.breakage = Some(reason);
        }
        (self.target, self.write_error) = (None, None);
        self.is_sound.store(false, Ordering::Release);
    }

    /// Tells the engine how far the log is on disk, and returns what is wrong with it.
    fn report(&self) -> Option<String> {
        let fault = self.breakage.clone().or_else(|| self.write_error.clone());
        if self.breakage.is_none() {
            self.tail.confirm(self.synced);
        }
        self.tail.report(fault.clone());
        fault
    }
}
