//! The manifest, which lists the files of an append-only folder in the order in which they load.
//!
//! Invariant: a name that has been parsed is that of a file directly in the folder, and comes once.
//! So deleting a file of the history can harm neither a file in use nor anything elsewhere.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use levee_protocol::{parse_i64, split_words};

/// A caller need read no more than one byte beyond this. It is room for over 100,000 files.
pub const MAX_MANIFEST_BYTES: usize = 16 << 20;

/// One file of the folder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Part {
    pub name: OsString,
    /// From 1. Bases and increments are numbered apart.
    pub sequence: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Manifest {
    /// The data as it was at the last rewrite.
    pub base: Option<Part>,
    /// Files that a rewrite has replaced, which are yet to be deleted.
    pub history: Vec<Part>,
    /// The changes since the base, oldest first. Only the last is added to.
    pub increments: Vec<Part>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct ManifestError {
    /// From 1.
    pub line: usize,
    pub problem: ManifestProblem,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ManifestProblem {
    #[error("the manifest lists no base and no increment")]
    Empty,
    #[error("the manifest is longer than 16 MB")]
    TooLong,
    #[error("the line is cut short")]
    Unfinished,
    #[error("expected \"file NAME seq NUMBER type b|h|i\"")]
    Malformed,
    #[error("the name is not a plain file name")]
    Name,
    #[error("the file is already listed")]
    RepeatedName,
    #[error("the sequence number is not a positive integer")]
    Sequence,
    #[error("the sequence number is not above that of the increment before")]
    OutOfOrder,
    #[error("there is already a base")]
    SecondBase,
}

impl Manifest {
    /// The name of the manifest itself.
    pub fn file_name(appendfilename: impl AsRef<OsStr>) -> OsString {
        with_suffix(appendfilename.as_ref(), ".manifest")
    }

    pub fn parse(text: &[u8]) -> Result<Self, ManifestError> {
        let (mut manifest, mut names) = (Self::default(), HashSet::new());
        let (mut line, mut read_bytes) = (0, 0);
        for text in text.split_inclusive(|&byte| byte == b'\n') {
            line += 1;
            read_bytes += text.len();
            let added = match text {
                _ if read_bytes > MAX_MANIFEST_BYTES => Err(ManifestProblem::TooLong),
                [b'#', ..] => Ok(()),
                [text @ .., b'\n'] => manifest.add_line(text, &mut names),
                _ => Err(ManifestProblem::Unfinished),
            };
            added.map_err(|problem| ManifestError { line, problem })?;
        }
        if manifest.parts().next().is_none() {
            return Err(ManifestError { line: line.max(1), problem: ManifestProblem::Empty });
        }
        Ok(manifest)
    }

    fn add_line(
        &mut self,
        text: &[u8],
        names: &mut HashSet<OsString>,
    ) -> Result<(), ManifestProblem> {
        let words = split_words(text).map_err(|_| ManifestProblem::Malformed)?;
        let (pairs, []) = words.as_chunks() else { return Err(ManifestProblem::Malformed) };
        let value_of = |wanted: &[u8]| {
            let pair = pairs.iter().rfind(|[key, _]| key.eq_ignore_ascii_case(wanted));
            pair.map(|[_, value]| value.as_slice()).ok_or(ManifestProblem::Malformed)
        };
        let (name, sequence, kind) = (value_of(b"file")?, value_of(b"seq")?, value_of(b"type")?);
        if matches!(name, b"" | b"." | b"..") || name.iter().any(|byte| b"/\\\0".contains(byte)) {
            return Err(ManifestProblem::Name);
        }
        let sequence = parse_i64(sequence).filter(|&n| n > 0).ok_or(ManifestProblem::Sequence)?;
        let part = Part { name: OsString::from_vec(name.to_vec()), sequence: sequence as u64 };
        if !names.insert(part.name.clone()) {
            return Err(ManifestProblem::RepeatedName);
        }
        match kind {
            b"b" if self.base.is_some() => return Err(ManifestProblem::SecondBase),
            b"b" => self.base = Some(part),
            b"h" => self.history.push(part),
            b"i" if part.sequence <= last_sequence(self.increments.last()) => {
                return Err(ManifestProblem::OutOfOrder);
            }
            b"i" => self.increments.push(part),
            _ => return Err(ManifestProblem::Malformed),
        }
        Ok(())
    }

    /// The files to load, in order.
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.base.iter().chain(&self.increments)
    }

    /// The base that a rewrite should write, as a snapshot. It is not added.
    pub fn next_base(&self, appendfilename: impl AsRef<OsStr>) -> Part {
        self.part_after(self.base.as_ref(), appendfilename.as_ref(), "base.rdb")
    }

    /// The increment that should follow the last. It is not added.
    pub fn next_increment(&self, appendfilename: impl AsRef<OsStr>) -> Part {
        self.part_after(self.increments.last(), appendfilename.as_ref(), "incr.aof")
    }

    /// Passes over any name that is listed, as one in the history may be.
    fn part_after(&self, last: Option<&Part>, appendfilename: &OsStr, ending: &str) -> Part {
        let listed: HashSet<_> = self.parts().chain(&self.history).map(|part| &part.name).collect();
        let mut sequence = last_sequence(last);
        loop {
            sequence += 1;
            let name = with_suffix(appendfilename, &format!(".{sequence}.{ending}"));
            if !listed.contains(&name) {
                return Part { name, sequence };
            }
        }
    }

    /// The manifest's contents.
    pub fn to_text(&self) -> String {
        let kinds = [(self.base.as_slice(), 'b'), (&self.history, 'h'), (&self.increments, 'i')];
        let mut text = String::new();
        for (parts, kind) in kinds {
            for Part { name, sequence } in parts {
                text += &format!("file {} seq {sequence} type {kind}\n", word(name.as_bytes()));
            }
        }
        text
    }
}

fn last_sequence(last: Option<&Part>) -> u64 {
    last.map_or(0, |part| part.sequence)
}

fn with_suffix(name: &OsStr, suffix: &str) -> OsString {
    [name, suffix.as_ref()].into_iter().collect()
}

/// `name` as one word, in quotes if it needs them.
fn word(name: &[u8]) -> String {
    let escaped = name.escape_ascii().to_string();
    if escaped.contains([' ', '\\']) { format!("\"{escaped}\"") } else { escaped }
}
