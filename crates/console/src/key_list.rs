//! A list of keys, as someone has pasted or saved it.

use std::collections::HashSet;

use crate::error::{Error, Result};
use crate::text::escape;

pub(crate) const MAX_BYTES: usize = 64 << 20;
const MAX_KEYS: usize = 1_000_000;
const MAX_QUOTED_CHARACTERS: usize = 80;

/// The keys, one to a line and each once, which must all have the `prefix`.
pub(crate) fn read(file: &[u8], prefix: &[u8]) -> Result<Vec<String>> {
    let (text, ..) = encoding_rs::UTF_8.decode(file);
    let text = text.replace("\r\n", "\n");
    let (mut keys, mut seen) = (Vec::new(), HashSet::new());
    for (number, line) in (1..).zip(text.split(['\n', '\r'])) {
        // Joining files leaves their byte-order marks at the start of any line.
        let key = line.trim_matches(|it: char| it.is_whitespace() || it == '\u{feff}');
        if key.contains([char::REPLACEMENT_CHARACTER, '\0']) {
            return Err(Error::bad_request(format!(
                "Line {number} is not UTF-8. Save the list as UTF-8 text"
            )));
        } else if key.is_empty() || !seen.insert(key) {
            continue;
        } else if !key.as_bytes().starts_with(prefix) {
            let quoted: String = key.chars().take(MAX_QUOTED_CHARACTERS).collect();
            let (quoted, prefix) = (escape(quoted.as_bytes()), escape(prefix));
            return Err(Error::bad_request(format!(
                "Line {number} is '{quoted}', which does not begin with the namespace's prefix '{prefix}'"
            )));
        } else if keys.len() == MAX_KEYS {
            return Err(Error::bad_request("A list may have at most a million keys"));
        }
        keys.push(key.to_owned());
    }
    // To the command, no keys would mean all of them.
    if keys.is_empty() { Err(Error::bad_request("The list has no keys")) } else { Ok(keys) }
}
