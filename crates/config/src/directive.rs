//! Lines that add to a list, where a setting would replace a value: `user` and `rename-command`.
//! They are kept as words, since only the engine knows the commands that they name.

use std::path::Path;

use crate::error::{FileError, Place};
use crate::rewrite::Original;
use crate::text;
use crate::values::Secret;

pub(crate) const USER: &str = "user";
pub(crate) const RENAME_COMMAND: &str = "rename-command";

/// The permissions that an ACL file may keep when it is saved: none for other users.
const ACL_FILE_MODES: u32 = 0o660;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Directive {
    pub place: Place,
    words: Vec<Secret>,
}

impl Directive {
    pub(crate) fn new(words: impl IntoIterator<Item: AsRef<[u8]>>, place: Place) -> Self {
        Self { place, words: words.into_iter().map(|word| Secret::new(word.as_ref())).collect() }
    }

    /// Its own name, and then the rest of the line.
    pub fn words(&self) -> impl Iterator<Item = &[u8]> {
        self.words.iter().map(Secret::as_bytes)
    }
}

/// The lines of an ACL file, less the blank ones and comments. As in Redis, a quote there is an
/// ordinary character.
pub fn read_acl_file(path: &Path) -> Result<Vec<Directive>, FileError> {
    // Reading a pipe could hold up every client for ever.
    if !path.metadata()?.is_file() {
        return Err(FileError::NotRegular);
    }
    let text = text::read_file(path)?;
    let lines = text::lines(&text).map(text::content).zip(1..).filter(|(line, _)| !line.is_empty());
    let directive = |(line, number): (&[u8], _)| {
        let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        Directive::new(words, Place::Line { file: path.to_owned(), number })
    };
    Ok(lines.map(directive).collect())
}

/// Replaces an ACL file with `lines` of words, atomically.
pub fn write_acl_file(path: &Path, lines: &[Vec<Vec<u8>>]) -> Result<(), FileError> {
    let text: Vec<u8> =
        lines.iter().flat_map(|words| words.join(&b' ').into_iter().chain([b'\n'])).collect();
    text::check(&text)?;
    Ok(Original::find(path)?.replace(&text, ACL_FILE_MODES)?)
}
