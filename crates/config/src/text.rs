//! The text of a `redis.conf`: its lines, its comments and its quoting.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use levee_protocol::{UnbalancedQuotes, split_words};

use crate::error::FileError;

pub(crate) const MAX_FILE_BYTES: usize = 4 << 20;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>, FileError> {
    read(File::open(path)?)
}

pub(crate) fn read(source: impl Read) -> Result<Vec<u8>, FileError> {
    let mut text = Vec::new();
    source.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut text)?;
    check(&text)?;
    Ok(text)
}

/// Checks that `text` is something to read as settings.
pub(crate) fn check(text: &[u8]) -> Result<(), FileError> {
    match text {
        _ if text.len() > MAX_FILE_BYTES => Err(FileError::TooLarge),
        _ if text.contains(&0) => Err(FileError::NotUtf8),
        _ => Ok(()),
    }
}

/// The lines of `text`, each with its ending.
///
/// A lone carriage return ends a line too. Otherwise a file with such endings that opens with a
/// comment would be one long comment, and its password would be dropped without a word.
pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.chunk_by(|&byte, &next| byte != b'\n' && (byte != b'\r' || next == b'\n'))
}

/// A line without the space around it. A comment has no content.
pub(crate) fn content(line: &[u8]) -> &[u8] {
    // Joining files leaves their marks at the start of any line, not only the first.
    match line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii() {
        [b'#', ..] => &[],
        line => line,
    }
}

pub(crate) fn words(line: &[u8]) -> Result<Vec<Vec<u8>>, UnbalancedQuotes> {
    split_words(content(line))
}

/// Spells `word` so that [`words`] reads it back.
pub(crate) fn quote(word: &[u8]) -> String {
    let escaped = word.escape_ascii().to_string();
    let is_plain = !word.is_empty() && escaped.len() == word.len() && !word.contains(&b' ');
    if is_plain { escaped } else { format!("\"{escaped}\"") }
}

pub(crate) fn spell(words: &[Vec<u8>]) -> String {
    words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
}
