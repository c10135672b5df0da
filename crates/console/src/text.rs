//! Bytes in JSON.
//!
//! Invariant: a name is shown as text that gives back exactly its bytes, and that hides none of
//! them from the person who is about to delete it.

use std::fmt::Write as _;

use serde::{Deserialize, Serialize};

/// A key, a prefix or a tag, as a request gives it.
#[derive(Deserialize)]
#[serde(from = "String")]
pub(crate) struct Name(Vec<u8>);

impl From<String> for Name {
    fn from(text: String) -> Self {
        let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
        while let Some(&first) = rest.first() {
            let (byte, len) = leading_escape(rest).map_or((first, 1), |byte| (byte, 4));
            bytes.push(byte);
            rest = &rest[len..];
        }
        Self(bytes)
    }
}

impl AsRef<[u8]> for Name {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn leading_escape(text: &[u8]) -> Option<u8> {
    let &[b'\\', b'x', high, low, ..] = text else { return None };
    let digit = |byte| char::from(byte).to_digit(16);
    Some((digit(high)? << 4 | digit(low)?) as u8)
}

/// Spells as `\xHH` each byte that is not part of a visible character. A backslash stands for
/// itself unless it would be taken for that.
pub(crate) fn escape(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    let spell = |bytes: &[u8], text: &mut String| {
        bytes.iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    };
    for chunk in bytes.utf8_chunks() {
        for (at, character) in chunk.valid().char_indices() {
            let rest = &chunk.valid().as_bytes()[at..];
            if is_hidden(character) || leading_escape(rest).is_some() {
                spell(&rest[..character.len_utf8()], &mut text);
            } else {
                text.push(character);
            }
        }
        spell(chunk.invalid(), &mut text);
    }
    text
}

/// Controls, and what has no width or changes the direction of what follows.
fn is_hidden(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(character, '\u{ad}' | '\u{2060}'..='\u{206f}' | '\u{feff}')
}

/// A value or an element, or the beginning of one.
#[derive(Serialize)]
pub(crate) struct Excerpt {
    #[serde(flatten)]
    contents: Contents,
    /// Of the whole.
    bytes: usize,
    is_cut: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Contents {
    Text(String),
    Hex(String),
}

impl Excerpt {
    /// `shown` is the beginning of something that is `bytes` long.
    pub(crate) fn new(shown: &[u8], bytes: usize) -> Self {
        let is_cut = shown.len() < bytes;
        let text = match str::from_utf8(shown) {
            // The cut may have gone through a character.
            Err(error) if is_cut && error.error_len().is_none() => {
                str::from_utf8(&shown[..error.valid_up_to()])
            }
            text => text,
        };
        let is_binary = |it: char| it.is_control() && !matches!(it, '\t' | '\n' | '\r');
        let contents = match text {
            Ok(text) if !text.contains(is_binary) => Contents::Text(text.into()),
            _ => Contents::Hex(shown.iter().fold(String::new(), |mut hex, byte| {
                _ = write!(hex, "{byte:02x}");
                hex
            })),
        };
        Self { contents, bytes, is_cut }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::sample::select;
    use proptest::{prop_assert, prop_assert_eq, proptest};

    use super::*;

    #[test]
    fn only_what_could_mislead_is_escaped() {
        for (bytes, text) in [
            (&b"App\\Models\\User:\xc3\xa9"[..], r"App\Models\User:é"),
            (b"a\n\xff", r"a\x0a\xff"),
            (br"\x41", r"\x5cx41"),
            ("a\u{202e}b".as_bytes(), r"a\xe2\x80\xaeb"),
        ] {
            assert_eq!(escape(bytes), text);
        }
    }

    proptest! {
        #[test]
        fn any_name_reads_back(bytes in vec(select(&b"\\\\xx0aF \n\xc3\xa9\xff"[..]), 0..12)) {
            let text = escape(&bytes);
            prop_assert!(!text.contains(is_hidden));
            prop_assert_eq!(Name::from(text).0, bytes);
        }
    }
}
