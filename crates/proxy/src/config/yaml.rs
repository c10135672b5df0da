//! YAML as a tree in which everything knows its line, and every scalar is the text that was typed.

use saphyr_parser::{Event, Parser, ScanError, StrInput};

use super::Mistake;

/// Pools, their settings, their servers, and one more so that a mistake there can be explained.
const MAX_DEPTH: usize = 4;

pub(super) struct Node {
    pub(super) line: usize,
    content: Content,
}

enum Content {
    Text(String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

pub(super) struct Entry {
    pub(super) line: usize,
    pub(super) name: String,
    pub(super) value: Node,
}

impl Node {
    pub(super) fn text(&self) -> Option<&str> {
        if let Content::Text(text) = &self.content { Some(text) } else { None }
    }

    /// At least one.
    pub(super) fn items(&self, otherwise: &str) -> Result<&[Node], Mistake> {
        match &self.content {
            Content::List(items) if !items.is_empty() => Ok(items),
            _ => Err(Mistake::at(self.line, otherwise)),
        }
    }

    /// At least one, and no two with the same name.
    pub(super) fn entries(&self, otherwise: &str) -> Result<&[Entry], Mistake> {
        match &self.content {
            Content::Map(entries) if !entries.is_empty() => Ok(entries),
            _ => Err(Mistake::at(self.line, otherwise)),
        }
    }
}

pub(super) fn read(bytes: &[u8]) -> Result<Node, Mistake> {
    let text = str::from_utf8(bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        Mistake::at(line, "this is not UTF-8: save the file in that encoding")
    })?;
    let text = text.trim_start_matches('\u{feff}');
    let mut reader = Reader { text, parser: Parser::new_from_str(text) };
    let root = reader.node(0)?.ok_or_else(|| Mistake::at(1, "the file has no pools"))?;
    match reader.node(0)? {
        Some(second) if second.text() != Some("") => {
            Err(Mistake::at(second.line, "the file must be one YAML document"))
        }
        _ => Ok(root),
    }
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
}

impl Reader<'_> {
    fn explain(&self, error: &ScanError) -> Mistake {
        let (line, column) = (error.marker().line(), error.marker().col());
        if !error.info().starts_with("simple key expect") {
            return Mistake::at(line, format!("this is not YAML: {}", error.info()));
        }
        // The parser misses a colon only when it has come to whatever is next.
        let mut read = Vec::from_iter(self.text.lines().take(line).map(String::from));
        if let Some(last) = read.get_mut(line - 1) {
            *last = last.chars().take(column).collect();
        }
        let has_words = |it: &String| it.trim().chars().next().is_some_and(|first| first != '#');
        let line = read.iter().rposition(has_words).map_or(line, |at| at + 1);
        Mistake::at(line, "expected 'name: value' or '- server', each with its space")
    }

    /// `None` at the end of a list, a map or the file.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, Mistake> {
        while let Some(next) = self.parser.next() {
            let (event, span) = next.map_err(|error| self.explain(&error))?;
            let line = span.start.line();
            let content = match event {
                Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => break,
                Event::Scalar(text, ..) => Content::Text(text.into_owned()),
                Event::Alias(_) => return Err(Mistake::at(line, "aliases are not supported")),
                _ if depth == MAX_DEPTH => {
                    return Err(Mistake::at(line, "this is nested too deeply"));
                }
                Event::SequenceStart(..) => Content::List(self.items(depth + 1)?),
                Event::MappingStart(..) => Content::Map(self.entries(depth + 1)?),
                _ => continue,
            };
            return Ok(Some(Node { line, content }));
        }
        Ok(None)
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Node>, Mistake> {
        std::iter::from_fn(|| self.node(depth).transpose()).collect()
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<Entry>, Mistake> {
        let mut entries: Vec<Entry> = Vec::new();
        while let Some(Node { line, content }) = self.node(depth)? {
            let (Content::Text(name), Some(mut value)) = (content, self.node(depth)?) else {
                return Err(Mistake::at(line, "expected a name, a colon and a value"));
            };
            if let Some(first) = entries.iter().find(|entry| entry.name == name) {
                return Err(Mistake::at(
                    line,
                    format!("this repeats the name on line {}", first.line),
                ));
            }
            // A value that was left out is reported where the next thing begins.
            if value.text() == Some("") {
                value.line = line;
            }
            entries.push(Entry { line, name, value });
        }
        Ok(entries)
    }
}
