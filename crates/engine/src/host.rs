//! What the engine needs from the process that it runs in.

use std::io::{self, BufRead};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use levee_config::{Config, Directive, SetError};

use crate::clients::ClientAddress;
use crate::persistence::{Disk, Snapshot};
use crate::replication::{Following, Transfer};

/// The clock, the sockets, the files and the allocator.
pub trait Host: Send + Sync {
    /// Nanoseconds since the Unix epoch.
    fn now_ns(&self) -> i64;

    fn now_us(&self) -> i64 {
        self.now_ns() / 1000
    }

    fn now_ms(&self) -> i64 {
        self.now_ns() / 1_000_000
    }

    /// Milliseconds on a clock that is never set, and that runs while the machine is suspended.
    fn steady_ms(&self) -> i64;

    fn process(&self) -> Process;

    /// Has a client's own thread look at it again.
    fn wake(&self, client: ClientAddress);

    /// Has every thread look for housekeeping, and at the replies that it is holding back.
    fn rouse(&self);

    /// Has a thread [run its errands](crate::Worker::run_errands).
    fn announce_errands(&self, thread: usize);

    /// See [`Handle::connect`](crate::Handle::connect).
    fn admit_visitor(&self, visitor: SocketAddr, console: SocketAddr) -> io::Result<OwnedFd>;

    fn disk(&self) -> &dyn Disk;

    /// Sends a snapshot to a replica, and then what it has missed, on another thread.
    fn transfer(&self, snapshot: Snapshot, transfer: Transfer);

    /// Keeps a link to a primary, on another thread, until it is over.
    fn follow(&self, following: Following);

    /// Whether the far end of an open socket has stopped sending.
    fn has_hung_up(&self, fd: i32) -> bool;

    /// A connection to another server, which may be one that was kept. No step on it waits for
    /// longer than `timeout`.
    fn connect(&self, to: Destination, timeout: Duration) -> io::Result<Box<dyn Link + '_>>;

    /// How many of those are being kept.
    fn kept_links(&self) -> usize;

    /// Brings listeners and logging into line with new settings, or fails and changes nothing.
    fn reconfigure(&self, old: &Config, new: &Config) -> Result<(), SetError>;

    /// Writes the settings back to the file that they came from, with `users` as the words of its
    /// `user` lines. The error is for the client.
    fn rewrite_config(&self, config: &Config, users: &[Vec<Vec<u8>>]) -> Result<(), String>;

    /// The lines of an ACL file.
    fn read_users(&self, path: &Path) -> Result<Vec<Directive>, String>;

    /// Replaces an ACL file with lines of words, or fails and leaves it as it was.
    fn write_users(&self, path: &Path, users: &[Vec<Vec<u8>>]) -> Result<(), String>;

    /// Has the allocator give its free memory back to the system.
    fn release_free_memory(&self);

    /// Asks every thread to stop.
    fn shut_down(&self);
}

/// Another server, and the state that a connection to it is left in.
#[derive(Debug, PartialEq, Eq)]
pub struct Destination {
    pub host: String,
    pub port: u16,
    pub db: i64,
    /// So that a caller with no password is never lent another's login.
    pub logs_in: bool,
}

/// A blocking connection to another server. Dropping it closes it.
pub trait Link {
    fn is_new(&self) -> bool;

    fn send(&mut self, requests: &[u8]) -> io::Result<()>;

    fn replies(&mut self) -> &mut dyn BufRead;

    /// Leaves it open for a while, once every request has been answered.
    fn keep(self: Box<Self>);
}

/// Facts about the running process, for `INFO` and `MEMORY`.
#[derive(Debug, Clone, Default)]
pub struct Process {
    pub id: u32,
    pub os: String,
    pub executable: PathBuf,
    pub user_cpu: Duration,
    pub system_cpu: Duration,
    pub resident_bytes: usize,
    /// Bytes in use on the heap, which the pages of small entries are not part of.
    pub heap_allocated_bytes: usize,
    /// The pages that those lie in.
    pub heap_active_bytes: usize,
    /// Those, with the free pages that the allocator has kept.
    pub heap_resident_bytes: usize,
}
