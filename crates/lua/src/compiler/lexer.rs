//! Source text to tokens.

use std::borrow::Cow;

use super::ast::{Line, Name};
use super::{Parsed, syntax_error};
use crate::raw::parse_number;

const KEYWORDS: [&str; 21] = [
    "and", "break", "do", "else", "elseif", "end", "false", "for", "function", "if", "in", "local",
    "nil", "not", "or", "repeat", "return", "then", "true", "until", "while",
];

/// One that starts with another comes before it.
const PUNCTUATION: [&str; 26] = [
    "(", ")", ",", "[", "]", "...", "..", ".", "==", "=", "{", "}", "~=", "<=", "<", ">=", ">",
    "+", "-", "*", "/", "%", "^", "#", ";", ":",
];

pub const END: &str = "<eof>";

#[derive(Clone, PartialEq)]
pub enum Token<'s> {
    /// A keyword, punctuation or [`END`].
    Fixed(&'static str),
    Name(Name<'s>),
    Number(f64),
    String(Cow<'s, [u8]>),
    /// A byte that starts no token.
    Stray(u8),
}

#[derive(Clone)]
pub struct Lexer<'s> {
    source: &'s [u8],
    /// Where the latest token starts.
    start: usize,
    at: usize,
    pub line: Line,
}

impl<'s> Lexer<'s> {
    pub fn new(source: &'s [u8]) -> Self {
        Self { source, start: 0, at: 0, line: 1 }
    }

    pub fn token(&mut self) -> Parsed<Token<'s>> {
        self.skip_blanks()?;
        self.start = self.at;
        match self.rest() {
            [] => Ok(Token::Fixed(END)),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => self.number(),
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => {
                self.skip_while(is_word_byte);
                let word = self.text();
                let keyword = KEYWORDS.into_iter().find(|keyword| keyword.as_bytes() == word);
                Ok(keyword.map_or(Token::Name(word), Token::Fixed))
            }
            &[quote @ (b'"' | b'\''), ..] => self.quoted_string(quote),
            [b'[', b'[' | b'=', ..] => match self.bracket(b'[') {
                Some(level) => Ok(Token::String(self.long_text(level, "string")?.into())),
                None => self.error_near("invalid long string delimiter", self.text()),
            },
            rest @ &[first, ..] => {
                let found = PUNCTUATION.into_iter().find(|mark| rest.starts_with(mark.as_bytes()));
                self.at += found.map_or(1, str::len);
                Ok(found.map_or(Token::Stray(first), Token::Fixed))
            }
        }
    }

    /// An error at `token`, which is the latest one.
    pub fn error<T>(&self, message: &str, token: &Token) -> Parsed<T> {
        match token {
            Token::Fixed(text) => self.error_near(message, text.as_bytes()),
            Token::Stray(0) => syntax_error(self.line, message),
            Token::Stray(byte) if byte.is_ascii_control() => {
                self.error_near(message, format!("char({byte})").as_bytes())
            }
            Token::String(text) if self.source[self.start] != b'[' => {
                let quote = &self.text()[..1];
                self.error_near(message, &[quote, text, quote].concat())
            }
            _ => self.error_near(message, self.text()),
        }
    }

    fn error_near<T>(&self, message: &str, near: &[u8]) -> Parsed<T> {
        let near = crate::text::until_nul(near);
        syntax_error(self.line, [message.as_bytes(), b" near '", near, b"'"].concat())
    }

    fn rest(&self) -> &'s [u8] {
        &self.source[self.at..]
    }

    fn text(&self) -> &'s [u8] {
        &self.source[self.start..self.at]
    }

    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        self.at += self.rest().iter().take_while(|&&byte| wanted(byte)).count();
    }

    fn skip_one_of(&mut self, bytes: &[u8]) -> bool {
        let found = self.rest().first().is_some_and(|byte| bytes.contains(byte));
        if found {
            self.at += 1;
        }
        found
    }

    fn skip_line_break(&mut self) -> bool {
        self.at += match self.rest() {
            [b'\r', b'\n', ..] | [b'\n', b'\r', ..] => 2,
            [b'\r' | b'\n', ..] => 1,
            _ => return false,
        };
        self.line = (self.line + 1).min(i32::MAX as Line);
        true
    }

    fn skip_blanks(&mut self) -> Parsed<()> {
        loop {
            self.skip_while(|byte| matches!(byte, b' ' | b'\t' | 0x0b | 0x0c));
            if self.rest().starts_with(b"--") {
                self.at += 2;
                match self.bracket(b'[') {
                    Some(level) => drop(self.long_text(level, "comment")?),
                    None => self.skip_while(|byte| byte != b'\n' && byte != b'\r'),
                }
            } else if !self.skip_line_break() {
                return Ok(());
            }
        }
    }

    fn number(&mut self) -> Parsed<Token<'s>> {
        self.skip_while(|byte| byte.is_ascii_digit() || byte == b'.');
        if self.skip_one_of(b"eE") {
            self.skip_one_of(b"+-");
        }
        self.skip_while(is_word_byte);
        match parse_number(self.text()) {
            Some(number) => Ok(Token::Number(number)),
            None => self.error_near("malformed number", self.text()),
        }
    }

    fn quoted_string(&mut self, quote: u8) -> Parsed<Token<'s>> {
        self.at += 1;
        let mut text = Cow::Borrowed(&[][..]);
        loop {
            let plain = self.at;
            self.skip_while(|byte| !matches!(byte, b'\\' | b'\n' | b'\r') && byte != quote);
            match &mut text {
                Cow::Borrowed(text) => *text = &self.source[plain..self.at],
                Cow::Owned(text) => text.extend(&self.source[plain..self.at]),
            }
            let problem = match self.rest() {
                [] | [b'\\'] => return self.error_near("unfinished string", END.as_bytes()),
                [b'\n' | b'\r', ..] => "unfinished string",
                [b'\\', ..] => match self.escape() {
                    Some(byte) => {
                        text.to_mut().push(byte);
                        continue;
                    }
                    None => "escape sequence too large",
                },
                _ => {
                    self.at += 1;
                    return Ok(Token::String(text));
                }
            };
            return self.error_near(problem, &[&[quote], &*text].concat());
        }
    }

    /// Reads a backslash and what follows it, which is not the end of the source.
    fn escape(&mut self) -> Option<u8> {
        self.at += 1;
        if self.skip_line_break() {
            return Some(b'\n');
        }
        let rest = self.rest();
        let digits = rest.iter().take(3).take_while(|byte| byte.is_ascii_digit()).count();
        self.at += digits.max(1);
        match rest[0] {
            b'0'..=b'9' => rest[..digits]
                .iter()
                .try_fold(0_u8, |sum, digit| sum.checked_mul(10)?.checked_add(digit - b'0')),
            b'a' => Some(0x07),
            b'b' => Some(0x08),
            b'f' => Some(0x0c),
            b'n' => Some(b'\n'),
            b'r' => Some(b'\r'),
            b't' => Some(b'\t'),
            b'v' => Some(0x0b),
            other => Some(other),
        }
    }

    /// Reads `[==` or `]==`, and counts the `=` if the same bracket comes next.
    fn bracket(&mut self, bracket: u8) -> Option<usize> {
        if !self.skip_one_of(&[bracket]) {
            return None;
        }
        let first = self.at;
        self.skip_while(|byte| byte == b'=');
        (self.rest().first() == Some(&bracket)).then_some(self.at - first)
    }

    /// Reads from the second bracket of a long string or comment to its end.
    fn long_text(&mut self, level: usize, kind: &str) -> Parsed<Vec<u8>> {
        self.at += 1;
        self.skip_line_break();
        let mut text = Vec::new();
        loop {
            let from = self.at;
            match self.rest().first() {
                None => return self.error_near(&format!("unfinished long {kind}"), END.as_bytes()),
                Some(b']') => {
                    if self.bracket(b']') == Some(level) {
                        self.at += 1;
                        return Ok(text);
                    }
                }
                Some(_) => self.skip_while(|byte| !matches!(byte, b']' | b'\n' | b'\r')),
            }
            text.extend(&self.source[from..self.at]);
            if self.skip_line_break() {
                text.push(b'\n');
            }
        }
    }
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}
