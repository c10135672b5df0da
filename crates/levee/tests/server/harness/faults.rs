//! A disk that stalls, fails or loses power when a test says so, by means of `faults.c`.
//!
//! A *rule* is an action, a call and a kind of file: `hold` or `fail` with `write` or `sync`, or
//! `slow read`, and then `log`, `snapshot`, `manifest` or `directory`.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::LazyLock;

use tempfile::TempDir;

use super::{Launch, Server, wait_until};

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/server/harness/faults.c");
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("faults.so");
    // Another run of the tests may have the last one loaded.
    let fresh = library.with_added_extension(process::id().to_string());
    let status = Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(&fresh).status();
    assert!(status.expect("a C compiler").success());
    fs::rename(fresh, &library).unwrap();
    library
});

pub struct FaultyDisk(TempDir);

/// Something that a server has done to a file.
#[derive(Debug)]
pub struct DiskCall {
    /// `sync` or `held` with a kind of file, or `rename file`.
    pub what: String,
    pub inode: u64,
    pub len_bytes: u64,
}

impl FaultyDisk {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn launch(&self, flags: &str) -> Launch {
        Launch::levee().flags(flags).env("LD_PRELOAD", &*LIBRARY).env("FAULTS", self.0.path())
    }

    /// The server is killed in its `calls`th write, sync, rename or deletion, counting from 0.
    pub fn doom(launch: Launch, calls: usize) -> Launch {
        launch.env("FAULTS_KILL_AT", calls.to_string())
    }

    pub fn impose(&self, rule: &str) {
        File::create(self.0.path().join(rule)).unwrap();
    }

    pub fn lift(&self, rule: &str) {
        fs::remove_file(self.0.path().join(rule)).unwrap();
    }

    /// Imposes a rule to `hold`, and returns once `cause` has made the server run into it.
    pub fn stall(&self, rule: &str, cause: impl FnOnce()) {
        let held = format!("held {}", rule.rsplit(' ').next().unwrap());
        let before = self.count(&held);
        self.impose(rule);
        cause();
        wait_until("the server waits for the disk", || self.count(&held) > before);
    }

    pub fn calls(&self) -> Vec<DiskCall> {
        let trace = fs::read_to_string(self.0.path().join("trace")).unwrap_or_default();
        let parse = |line: &str| {
            let (rest, len_bytes) = line.strip_suffix('\n')?.rsplit_once(' ')?;
            let (what, inode) = rest.rsplit_once(' ')?;
            let (inode, len_bytes) = (inode.parse().ok()?, len_bytes.parse().ok()?);
            Some(DiskCall { what: what.to_owned(), inode, len_bytes })
        };
        trace.split_inclusive('\n').filter_map(parse).collect()
    }

    pub fn count(&self, what: &str) -> usize {
        self.calls().iter().filter(|call| call.what == what).count()
    }

    /// Has each file in a dead server's log folder lose some or all of what was not synced.
    pub fn cut_power(&self, server: &Server, rng: &mut fastrand::Rng) {
        let calls = self.calls();
        for entry in fs::read_dir(server.path("appendonlydir")).into_iter().flatten() {
            let file = File::options().write(true).open(entry.unwrap().path()).unwrap();
            let status = file.metadata().unwrap();
            let last_sync =
                calls.iter().rfind(|it| it.inode == status.ino() && it.what.starts_with("sync"));
            let safe = last_sync.map_or(0, |call| call.len_bytes).min(status.len());
            file.set_len(if rng.bool() { safe } else { rng.u64(safe..=status.len()) }).unwrap();
        }
    }
}
