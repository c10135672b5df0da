//! Splitting a typed line into words, as inline commands and `redis.conf` both do.

/// A quote was left open, or its closing mark was not followed by a space.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("unbalanced quotes")]
pub struct UnbalancedQuotes;

/// Splits `line` at white space.
///
/// Double quotes take `\n`, `\r`, `\t`, `\b`, `\a` and `\xHH`, and a backslash before anything
/// else stands for that byte. Single quotes take only `\'`.
pub fn split_words(line: &[u8]) -> Result<Vec<Vec<u8>>, UnbalancedQuotes> {
    let mut words = Words::new(line);
    let mut split = Vec::new();
    let mut word = Vec::new();
    while words.append_next(&mut word)? {
        split.push(std::mem::take(&mut word));
    }
    Ok(split)
}

/// The words of one line, unescaped into a buffer of the caller's.
pub(crate) struct Words<'a> {
    rest: &'a [u8],
}

impl<'a> Words<'a> {
    pub(crate) fn new(line: &'a [u8]) -> Self {
        Self { rest: line }
    }

    /// Appends the next word to `out`, and says whether there was one.
    pub(crate) fn append_next(&mut self, out: &mut Vec<u8>) -> Result<bool, UnbalancedQuotes> {
        let Some(start) = self.rest.iter().position(|&byte| !is_space(byte)) else {
            return Ok(false);
        };
        let mut rest = &self.rest[start..];
        self.rest = loop {
            match rest {
                [] | [b' ' | b'\t' | b'\r' | b'\n', ..] => break rest,
                [quote @ (b'"' | b'\''), tail @ ..] => break append_quoted(*quote, tail, out)?,
                [byte, tail @ ..] => {
                    out.push(*byte);
                    rest = tail;
                }
            }
        };
        Ok(true)
    }
}

/// Appends the text up to the closing `quote`, and returns what follows it.
fn append_quoted<'a>(
    quote: u8,
    mut rest: &'a [u8],
    out: &mut Vec<u8>,
) -> Result<&'a [u8], UnbalancedQuotes> {
    loop {
        let (byte, tail) = match (quote, rest) {
            (_, []) => return Err(UnbalancedQuotes),
            (b'"', [b'\\', b'x', high, low, tail @ ..])
                if let (Some(high), Some(low)) = (hex_digit(*high), hex_digit(*low)) =>
            {
                (high << 4 | low, tail)
            }
            (b'"', [b'\\', escaped, tail @ ..]) => (unescape(*escaped), tail),
            (b'\'', [b'\\', b'\'', tail @ ..]) => (b'\'', tail),
            (_, [byte, tail @ ..]) if *byte == quote => {
                let ends_word = tail.first().is_none_or(|&next| is_space(next));
                return if ends_word { Ok(tail) } else { Err(UnbalancedQuotes) };
            }
            (_, [byte, tail @ ..]) => (*byte, tail),
        };
        out.push(byte);
        rest = tail;
    }
}

fn unescape(byte: u8) -> u8 {
    match byte {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}

fn hex_digit(byte: u8) -> Option<u8> {
    char::from(byte).to_digit(16).map(|digit| digit as u8)
}

/// White space as C counts it, which unlike Rust includes the vertical tab.
fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0b
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_escapes_are_resolved() {
        let cases: [(&str, &[&[u8]]); 7] = [
            ("", &[]),
            ("  set\tk  v ", &[b"set", b"k", b"v"]),
            (r#"a "b c" '' """#, &[b"a", b"b c", b"", b""]),
            (r#""\x41\xff\n\q\"\xZ1""#, &[b"A\xff\nq\"xZ1"]),
            (r"'it\'s \n'", &[b"it's \\n"]),
            (r#"pre"fix ed""#, &[b"prefix ed"]),
            (r"back\slash", &[b"back\\slash"]),
        ];
        for (line, expected) in cases {
            assert_eq!(split_words(line.as_bytes()).unwrap(), expected, "{line}");
        }
    }

    #[test]
    fn a_quote_must_close_and_end_its_word() {
        for line in [r#"a "b"#, "a 'b", r#""a"b"#, "'a'b", r#""a\""#] {
            assert_eq!(split_words(line.as_bytes()), Err(UnbalancedQuotes), "{line}");
        }
    }
}
