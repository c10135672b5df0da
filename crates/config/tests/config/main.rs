//! The settings, through the crate's public interface.

mod changes;
mod includes;
mod loading;
mod namespaces;
mod rewriting;

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use levee_config::{Config, Loaded, Machine, SetError};
use tempfile::TempDir;

const MACHINE: Machine = Machine { cores: 4, memory_bytes: 10_000_000_000 };

/// A directory of files, of which `main.conf` is the one to load. In their text, in flags and in
/// error messages, `$` stands for the directory.
struct Files(TempDir);

impl Files {
    fn new(main: impl AsRef<[u8]>) -> Self {
        Self(TempDir::new().unwrap()).with("main.conf", main)
    }

    fn with(self, name: &str, text: impl AsRef<[u8]>) -> Self {
        let path = self.path(name);
        let pieces: Vec<_> = text.as_ref().split(|&byte| byte == b'$').collect();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, pieces.join(self.dir().as_bytes())).unwrap();
        self
    }

    fn dir(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap().replace(self.dir(), "$")
    }

    fn load(&self, flags: &[&str]) -> Result<Loaded, String> {
        let args = ["$/main.conf"].iter().chain(flags);
        let args: Vec<OsString> = args.map(|arg| arg.replace('$', self.dir()).into()).collect();
        Config::load(MACHINE, &args).map_err(|error| error.to_string().replace(self.dir(), "$"))
    }

    fn config(&self, flags: &[&str]) -> Config {
        self.load(flags).unwrap().config
    }

    fn error(&self, flags: &[&str]) -> String {
        self.load(flags).unwrap_err()
    }
}

fn get(config: &Config, name: &str) -> String {
    let (_, value) = config.entries().find(|(known, _)| *known == name).expect(name);
    String::from_utf8(value).unwrap()
}

fn set(config: &Config, pairs: &[(&str, &str)]) -> Result<Config, SetError> {
    let pairs: Vec<_> = pairs.iter().map(|(name, to)| (name.as_bytes(), to.as_bytes())).collect();
    config.with_changes(&pairs)
}
