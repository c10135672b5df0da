//! The log: where it goes, and how much of it there is.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use levee_config::{Config, LogLevel};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Registry, fmt, reload};

static LEVEL: OnceLock<reload::Handle<LevelFilter, Registry>> = OnceLock::new();

/// Starts logging, to `logfile` or else to standard output. Fails if the file cannot be opened.
pub fn start(config: &Config) -> io::Result<()> {
    start_at(config.logfile.clone(), config.loglevel)
}

/// The same, for a program that has no [`Config`].
pub fn start_at(path: Option<PathBuf>, level: LogLevel) -> io::Result<()> {
    path.as_deref().map(append_to).transpose()?;
    // Opening the file for each line lets it be rotated without a signal.
    let writer = move || -> Box<dyn Write> {
        match path.as_deref().map(append_to) {
            Some(Ok(file)) => Box::new(file),
            Some(Err(_)) => Box::new(io::stderr()),
            None => Box::new(io::stdout()),
        }
    };
    let (level, handle) = reload::Layer::new(filter(level));
    let lines = fmt::layer().with_target(false).log_internal_errors(false).with_writer(writer);
    Registry::default().with(level).with(lines).init();
    LEVEL.get_or_init(|| handle);
    Ok(())
}

pub(crate) fn set_level(level: LogLevel) {
    if let Some(handle) = LEVEL.get() {
        handle.reload(filter(level)).expect("the subscriber lasts as long as the process");
    }
}

fn filter(level: LogLevel) -> LevelFilter {
    match level {
        LogLevel::Debug => LevelFilter::TRACE,
        LogLevel::Verbose => LevelFilter::DEBUG,
        LogLevel::Notice => LevelFilter::INFO,
        LogLevel::Warning => LevelFilter::WARN,
        LogLevel::Nothing => LevelFilter::OFF,
    }
}

fn append_to(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).open(path)
}
