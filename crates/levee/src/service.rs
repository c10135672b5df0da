//! Running as a system service: in the background, with a pid file, or under systemd.

use std::path::PathBuf;
use std::{env, fs, io};

use levee_config::{Config, Supervised};
use sd_notify::NotifyState;

/// Whether systemd is waiting to hear from this very process, so that it must not fork.
pub(crate) fn is_supervised(config: &Config) -> bool {
    config.supervised != Supervised::No && env::var_os("NOTIFY_SOCKET").is_some()
}

pub(crate) fn notify_ready(config: &Config) {
    if is_supervised(config)
        && let Err(error) = sd_notify::notify(&[NotifyState::Ready])
    {
        tracing::warn!("Cannot tell systemd that the server is ready: {error}");
    }
}

/// Carries on in a new process with no terminal, and ends this one. No thread may have started.
#[allow(unsafe_code)]
pub(crate) fn daemonize() -> io::Result<()> {
    const KEEP_DIRECTORY: i32 = 1;
    // SAFETY: forking is sound while there is one thread, since no lock can be held by another.
    match unsafe { libc::daemon(KEEP_DIRECTORY, 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The `pidfile`, which is removed when this is dropped.
pub(crate) struct PidFile(PathBuf);

impl PidFile {
    /// Stock configurations name a file that only root may write, so a failure is not fatal.
    pub(crate) fn create(config: &Config) -> Option<Self> {
        Self::at(config.pidfile.clone()?)
    }

    pub(crate) fn at(path: PathBuf) -> Option<Self> {
        let written = fs::write(&path, format!("{}\n", std::process::id()));
        written
            .inspect_err(|error| tracing::warn!("Cannot write {}: {error}", path.display()))
            .ok()?;
        Some(Self(path))
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}
