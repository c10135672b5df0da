//! Replies in RESP2 and RESP3, read without any of levee's own code.

use std::fmt;
use std::io::{self, BufRead};

/// Two replies are equal only if their bytes on the wire are.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reply {
    /// A type byte and the rest of its line: a status, an error, a number or any kind of nil.
    Line(u8, Vec<u8>),
    /// A bulk or verbatim string.
    Blob(u8, Vec<u8>),
    /// An array, a set, a push, or a map with its keys and values in turn.
    Aggregate(u8, Vec<Reply>),
}

impl Reply {
    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let mut line = Vec::new();
        if input.read_until(b'\n', &mut line)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let [kind, ref rest @ .., b'\r', b'\n'] = line[..] else {
            return Err(malformed(&line));
        };
        let len = || {
            let len = String::from_utf8_lossy(rest).parse::<usize>().ok();
            len.filter(|len| len.to_string().as_bytes() == rest).ok_or_else(|| malformed(&line))
        };
        match kind {
            b'+' | b'-' | b':' | b',' | b'#' | b'(' | b'_' => Ok(Self::Line(kind, rest.to_vec())),
            b'$' | b'*' if rest == b"-1" => Ok(Self::Line(kind, rest.to_vec())),
            b'$' | b'=' => {
                let mut blob = vec![0; len()? + 2];
                input.read_exact(&mut blob)?;
                if blob.split_off(blob.len() - 2) != b"\r\n" {
                    return Err(malformed(&blob));
                }
                Ok(Self::Blob(kind, blob))
            }
            b'*' | b'~' | b'>' | b'%' => {
                let items = (0..len()? * items_per_entry(kind)).map(|_| Self::read(input));
                Ok(Self::Aggregate(kind, items.collect::<Result<_, _>>()?))
            }
            _ => Err(malformed(&line)),
        }
    }

    /// The reply as it was sent, for comparing with a string literal.
    pub fn wire(&self) -> String {
        let text = String::from_utf8_lossy;
        let rest = match self {
            Self::Line(_, line) => format!("{}\r\n", text(line)),
            Self::Blob(_, blob) => format!("{}\r\n{}\r\n", blob.len(), text(blob)),
            Self::Aggregate(kind, items) => {
                let body: String = items.iter().map(Self::wire).collect();
                format!("{}\r\n{body}", items.len() / items_per_entry(*kind))
            }
        };
        format!("{}{rest}", char::from(self.kind()))
    }

    /// The byte that names the reply's type.
    pub fn kind(&self) -> u8 {
        let (Self::Line(kind, _) | Self::Blob(kind, _) | Self::Aggregate(kind, _)) = self;
        *kind
    }

    pub fn is_status(&self, status: &str) -> bool {
        matches!(self, Self::Line(b'+', line) if line == status.as_bytes())
    }

    pub fn is_error(&self) -> bool {
        self.kind() == b'-'
    }

    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Line(b'$' | b'*' | b'_', _))
    }

    #[track_caller]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Line(b'+' | b':', bytes) | Self::Blob(b'$', bytes) => bytes,
            Self::Blob(b'=', bytes) => &bytes["txt:".len()..],
            _ => panic!("expected a string, got {self:?}"),
        }
    }

    #[track_caller]
    pub fn text(&self) -> &str {
        str::from_utf8(self.bytes()).expect("UTF-8")
    }

    /// An integer, or a string that holds one.
    #[track_caller]
    pub fn integer(&self) -> i64 {
        self.text().parse().expect("an integer")
    }

    #[track_caller]
    pub fn items(&self) -> &[Reply] {
        match self {
            Self::Aggregate(_, items) => items,
            _ => panic!("expected an aggregate, got {self:?}"),
        }
    }

    /// The entries of a map, or of the flat array that stands for one in RESP2.
    #[track_caller]
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Reply)> {
        self.items().chunks(2).map(|entry| (entry[0].text(), &entry[1]))
    }

    #[track_caller]
    pub fn field(&self, name: &str) -> &Reply {
        match self.entries().find(|(key, _)| *key == name) {
            Some((_, value)) => value,
            None => panic!("no {name} in {self:?}"),
        }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", char::from(self.kind()))?;
        match self {
            Self::Line(_, line) => write!(f, "{}", line.escape_ascii()),
            Self::Blob(_, blob) => write!(f, "{}", abridged(blob)),
            Self::Aggregate(_, items) => write!(f, "{items:?}"),
        }
    }
}

/// Bytes quoted for a failure message, with the middle of a long run left out.
pub fn abridged(bytes: &[u8]) -> String {
    match bytes.len() {
        0..=64 => format!("\"{}\"", bytes.escape_ascii()),
        len => {
            let (head, tail) = (bytes[..16].escape_ascii(), bytes[len - 8..].escape_ascii());
            format!("\"{head}...{tail}\"({len} bytes)")
        }
    }
}

fn items_per_entry(kind: u8) -> usize {
    if kind == b'%' { 2 } else { 1 }
}

fn malformed(bytes: &[u8]) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("malformed reply {}", abridged(bytes)))
}

/// A reply without its types and lengths.
pub fn words(reply: &Reply) -> String {
    match reply {
        _ if reply.is_nil() => "nil".to_owned(),
        Reply::Aggregate(_, items) => Vec::from_iter(items.iter().map(words)).join(" "),
        Reply::Line(b'-', _) => reply.wire().trim_end().to_owned(),
        _ => reply.text().to_owned(),
    }
}
