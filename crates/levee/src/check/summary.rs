//! What one file holds, for a person to read.
//!
//! Invariant: whatever comes from the file is shown escaped and cut short, as a [`Label`].

use std::fmt;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use levee_aof::{BLOCK_VERSION, Counts};
use levee_protocol::{Args, parse_i64};
use levee_rdb::{Record, Version};

use super::counted;
use super::tally::Tally;

const MAX_LABEL_BYTES: usize = 48;

/// The auxiliary fields that name a server. One also writes those of the servers before it.
const SERVERS: [(&[u8], &str); 3] =
    [(b"redis-ver", "Redis"), (b"valkey-ver", "Valkey"), (b"levee-ver", "levee")];

#[derive(Default)]
pub struct Summary {
    pub file: Option<Metadata>,
    pub snapshot_version: Option<Version>,
    pub lacks_checksum: bool,
    pub log: Counts,
    pub is_partial: bool,
    /// The position in [`SERVERS`], and its version.
    server: Option<(usize, Label)>,
    saved_at_s: Option<i64>,
    expiring_keys: u64,
    databases: Tally<u64>,
    types: Tally<&'static str>,
    prefixes: Tally<Prefix>,
    libraries: Tally<Label>,
    modules: Tally<Label>,
    commands: Tally<Label>,
}

/// A key whose size is known only once the reader is no longer lent to its record.
pub struct Key {
    db: u64,
    type_name: &'static str,
    prefix: Prefix,
}

impl Summary {
    /// A key is returned, to be given to [`add_key`](Self::add_key).
    pub fn add_record(&mut self, record: &Record) -> Option<Key> {
        match *record {
            Record::Key { db, key, ref value, metadata } => {
                self.expiring_keys += u64::from(metadata.expiry_ms.is_some());
                let type_name = value.as_value().type_of().name();
                return Some(Key { db, type_name, prefix: Prefix::of(key) });
            }
            Record::Auxiliary { name: b"ctime", value, .. } => self.saved_at_s = parse_i64(value),
            Record::Auxiliary { name, value, .. } => {
                let position = SERVERS.iter().position(|&(field, _)| field == name);
                self.server = self.server.max(position.map(|at| (at, Label::of(value))));
            }
            Record::Function(source) => {
                self.libraries.add(Label::of(library_name(source)), source.len() as u64);
            }
            Record::ModuleData(ref name) => self.modules.add(Label::of(name.as_bytes()), 0),
            Record::EmptyKey { .. } | Record::Sizes { .. } => {}
        }
        None
    }

    pub fn add_key(&mut self, key: Key, bytes: u64) {
        self.databases.add(key.db, bytes);
        self.types.add(key.type_name, bytes);
        self.prefixes.add(key.prefix, bytes);
    }

    pub fn add_command(&mut self, args: Args) {
        let mut name = Label::of(args.get(0).unwrap_or_default());
        name.bytes.make_ascii_uppercase();
        self.commands.add(name, args.iter().map(|arg| arg.len() as u64).sum());
    }

    fn facts(&self, file: &Metadata) -> Vec<(&str, String)> {
        let size = counted(file.len(), "byte");
        let mut facts = vec![("File", format!("{size}, last changed {}", utc(file.mtime())))];
        if let Some(version) = self.snapshot_version {
            let caveat = if self.lacks_checksum { ", without a checksum" } else { "" };
            facts.push(("Snapshot", format!("format {}{caveat}", version.number())));
            let server = self.server.map(|(at, version)| format!("{} {version}", SERVERS[at].1));
            facts.extend(server.map(|server| ("Written by", server)));
            facts.extend(self.saved_at_s.map(|time_s| ("Written at", utc(time_s))));
            let keys = self.databases.total.count;
            facts.push(("Keys", format!("{keys}, {} with an expiry", self.expiring_keys)));
        }
        let Counts { blocks, transactions, plain_commands } = self.log;
        if blocks > 0 {
            let blocks = counted(blocks, "block");
            facts.push(("Log", format!("levee's format {BLOCK_VERSION}, {blocks} with checksums")));
        }
        if plain_commands > 0 {
            let commands = counted(plain_commands, "command");
            facts.push(("Log", format!("Redis's format, {commands} without checksums")));
        }
        let commands = self.commands.total.count;
        if commands > 0 || self.snapshot_version.is_none() {
            let transactions = counted(transactions, "transaction");
            facts.push(("Commands", format!("{commands}, with {transactions}")));
        }
        if self.is_partial {
            facts.push(("Not sound", "these figures stop at the fault".to_owned()));
        }
        facts
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(file) = &self.file else { return writeln!(f, "  Cannot be opened") };
        for (name, fact) in self.facts(file) {
            writeln!(f, "  {name:<12}{fact}")?;
        }
        self.databases.write(f, ["Database", "Keys"])?;
        self.types.write(f, ["Type", "Keys"])?;
        self.prefixes.write(f, ["Prefix", "Keys"])?;
        self.libraries.write(f, ["Library of functions", "Count"])?;
        self.modules.write(f, ["Module whose own data is passed over", "Count"])?;
        self.commands.write(f, ["Command", "Count"])
    }
}

/// The beginning of some name, held without an allocation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Label {
    bytes: [u8; MAX_LABEL_BYTES],
    len: usize,
    is_cut: bool,
}

impl Label {
    fn of(name: &[u8]) -> Self {
        let (mut bytes, len) = ([0; MAX_LABEL_BYTES], name.len().min(MAX_LABEL_BYTES));
        bytes[..len].copy_from_slice(&name[..len]);
        Self { bytes, len, is_cut: len < name.len() }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let more = if self.is_cut { "..." } else { "" };
        write!(f, "{}{more}", self.bytes[..self.len].escape_ascii())
    }
}

/// A key up to its first colon, if it has one. Colons that it begins with do not count.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Prefix(Option<Label>);

impl Prefix {
    fn of(key: &[u8]) -> Self {
        let end = key.windows(2).position(|pair| pair[0] != b':' && pair[1] == b':');
        Self(end.map(|end| Label::of(&key[..end + 2])))
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Some(label) => label.fmt(f),
            None => f.write_str("(none)"),
        }
    }
}

/// From a first line such as `#!lua name=tools`.
fn library_name(source: &[u8]) -> &[u8] {
    let first_line = source.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let mut words = first_line.split(u8::is_ascii_whitespace);
    words.find_map(|word| word.strip_prefix(b"name=")).unwrap_or(first_line)
}

fn utc(unix_s: i64) -> String {
    const END_OF_9999_S: i64 = 253_402_300_800;
    if !(0..END_OF_9999_S).contains(&unix_s) {
        return format!("Unix time {unix_s}");
    }
    let (mut days, second) = (unix_s / 86_400, unix_s % 86_400);
    let (mut year, mut month) = (1970, 1);
    loop {
        let month_days = match month {
            2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
            2 => 28,
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        if days < month_days {
            break;
        }
        days -= month_days;
        (year, month) = (year + month / 12, month % 12 + 1);
    }
    let (day, hour, minute) = (days + 1, second / 3600, second / 60 % 60);
    format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{:02} UTC", second % 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_follow_the_calendar() {
        for (unix_s, expected) in [
            (0, "1970-01-01 00:00:00 UTC"),
            (951_868_799, "2000-02-29 23:59:59 UTC"),
            (4_107_542_400, "2100-03-01 00:00:00 UTC"),
            (253_402_300_799, "9999-12-31 23:59:59 UTC"),
            (i64::MIN, "Unix time -9223372036854775808"),
        ] {
            assert_eq!(utc(unix_s), expected);
        }
    }
}
