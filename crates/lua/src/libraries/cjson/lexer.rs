//! The tokens of JSON, with the numbers that C's `strtod` adds to them.

use crate::output::Output;
use crate::raw::parse_number;
use crate::{Error, Lua, Result};

/// A whole number of up to this many digits is exact as a double.
const EXACT_DIGITS: usize = 15;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Token {
    ObjectBegin,
    ObjectEnd,
    ArrayBegin,
    ArrayEnd,
    Colon,
    Comma,
    String,
    Number,
    Boolean,
    Null,
    End,
    Invalid,
    InvalidNumber,
    InvalidEscape,
    InvalidUnicodeEscape,
    UnfinishedString,
}

impl Token {
    fn name(self) -> &'static str {
        match self {
            Self::ObjectBegin => "T_OBJ_BEGIN",
            Self::ObjectEnd => "T_OBJ_END",
            Self::ArrayBegin => "T_ARR_BEGIN",
            Self::ArrayEnd => "T_ARR_END",
            Self::Colon => "T_COLON",
            Self::Comma => "T_COMMA",
            Self::String => "T_STRING",
            Self::Number => "T_NUMBER",
            Self::Boolean => "T_BOOLEAN",
            Self::Null => "T_NULL",
            Self::End => "T_END",
            Self::Invalid => "invalid token",
            Self::InvalidNumber => "invalid number",
            Self::InvalidEscape => "invalid escape code",
            Self::InvalidUnicodeEscape => "invalid unicode escape code",
            Self::UnfinishedString => "unexpected end of string",
        }
    }
}

pub(super) struct Lexer<'a> {
    len: usize,
    rest: &'a [u8],
    /// The text from where the last token began, or from its fault if it is a bad string.
    blamed: &'a [u8],
    /// Whether hexadecimal, infinity, NaN, a plus sign and leading zeros are allowed.
    is_lenient: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8], is_lenient: bool) -> Self {
        Self { len: text.len(), rest: text, blamed: text, is_lenient }
    }

    /// Where the last token is, counted from 1.
    pub fn character(&self) -> usize {
        self.len - self.blamed.len() + 1
    }

    #[cold]
    pub fn unexpected(&self, token: Token, expected: &str) -> Error {
        let (found, character) = (token.name(), self.character());
        Error::message(format!("Expected {expected} but found {found} at character {character}"))
    }

    /// Reads a token. That of a string, a number, a boolean or null pushes its value.
    #[inline]
    pub fn next(&mut self, lua: &mut Lua) -> Result<Token> {
        while let [b' ' | b'\t' | b'\n' | b'\r', rest @ ..] = self.rest {
            self.rest = rest;
        }
        self.blamed = self.rest;
        let Some((&first, rest)) = self.rest.split_first() else { return Ok(Token::End) };
        let token = match first {
            b'{' => Token::ObjectBegin,
            b'}' => Token::ObjectEnd,
            b'[' => Token::ArrayBegin,
            b']' => Token::ArrayEnd,
            b':' => Token::Colon,
            b',' => Token::Comma,
            b'"' => return self.string(lua, rest),
            b'-' | b'0'..=b'9' => return Ok(self.number(lua)),
            _ => return Ok(self.word(lua)),
        };
        self.rest = rest;
        Ok(token)
    }

    fn word(&mut self, lua: &mut Lua) -> Token {
        if self.skip(b"true") {
            lua.push_boolean(true);
            Token::Boolean
        } else if self.skip(b"false") {
            lua.push_boolean(false);
            Token::Boolean
        } else if self.skip(b"null") {
            lua.push_null();
            Token::Null
        } else if self.is_lenient && (self.rest.starts_with(b"+") || name_len(self.rest) > 0) {
            self.number(lua)
        } else {
            Token::Invalid
        }
    }

    fn skip(&mut self, word: &[u8]) -> bool {
        self.rest.strip_prefix(word).map(|rest| self.rest = rest).is_some()
    }

    /// Reads from just after an opening quote.
    fn string(&mut self, lua: &mut Lua, mut text: &'a [u8]) -> Result<Token> {
        let mut unescaped: Option<Output> = None;
        loop {
            let (plain, rest) =
                text.split_at(memchr::memchr2(b'"', b'\\', text).unwrap_or(text.len()));
            let fault = match rest {
                [b'"', rest @ ..] => {
                    self.rest = rest;
                    match unescaped {
                        None => lua.push_bytes(plain),
                        Some(mut output) => {
                            output.write(lua, plain)?;
                            output.finish(lua);
                        }
                    }
                    return Ok(Token::String);
                }
                [] => Token::UnfinishedString,
                _ => match escape(rest) {
                    Ok((character, rest)) => {
                        let output = unescaped.get_or_insert_with(|| Output::new(lua));
                        output.write(lua, plain)?;
                        output.write(lua, character.encode_utf8(&mut [0; 4]).as_bytes())?;
                        lua.step();
                        text = rest;
                        continue;
                    }
                    Err(fault) => fault,
                },
            };
            self.blamed = rest;
            return Ok(fault);
        }
    }

    fn number(&mut self, lua: &mut Lua) -> Token {
        let sign_len = usize::from(matches!(self.rest, [b'-' | b'+', ..]));
        let unsigned = &self.rest[sign_len..];
        let (len, is_decimal) = match hexadecimal_len(unsigned).max(name_len(unsigned)) {
            0 => (digits_len(unsigned, u8::is_ascii_digit, b'e'), true),
            len => (len, false),
        };
        let is_strict = is_decimal && !matches!(unsigned, [b'0', b'0'..=b'9' | b'x' | b'X', ..]);
        if len == 0 || !(is_strict || self.is_lenient) {
            return Token::InvalidNumber;
        }
        let (text, rest) = self.rest.split_at(sign_len + len);
        self.rest = rest;
        let number = if is_decimal { decimal(text, &text[sign_len..]) } else { parse_number(text) };
        number.map_or(Token::InvalidNumber, |number| {
            lua.push_number(number);
            Token::Number
        })
    }
}

/// Splits off the escape that the text begins with.
fn escape(text: &[u8]) -> std::result::Result<(char, &[u8]), Token> {
    let character = match text.get(1) {
        Some(&byte @ (b'"' | b'\\' | b'/')) => byte.into(),
        Some(b'b') => '\x08',
        Some(b't') => '\t',
        Some(b'n') => '\n',
        Some(b'f') => '\x0c',
        Some(b'r') => '\r',
        Some(b'u') => return unicode_escape(text).ok_or(Token::InvalidUnicodeEscape),
        _ => return Err(Token::InvalidEscape),
    };
    Ok((character, &text[2..]))
}

fn unicode_escape(text: &[u8]) -> Option<(char, &[u8])> {
    let (first, rest) = code_unit(text)?;
    if let Some(character) = char::from_u32(first.into()) {
        return Some((character, rest));
    }
    let (second, rest) = code_unit(rest)?;
    Some((char::decode_utf16([first, second]).next()?.ok()?, rest))
}

/// Splits off `\uXXXX`.
fn code_unit(text: &[u8]) -> Option<(u16, &[u8])> {
    let (digits, rest) = text.strip_prefix(b"\\u")?.split_first_chunk::<4>()?;
    let add = |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16);
    Some((digits.iter().try_fold(0, add)?, rest))
}

fn decimal(text: &[u8], unsigned: &[u8]) -> Option<f64> {
    if unsigned.len() > EXACT_DIGITS || !unsigned.iter().all(u8::is_ascii_digit) {
        return str::from_utf8(text).ok()?.parse().ok();
    }
    let whole = unsigned.iter().fold(0, |whole, digit| whole * 10 + i64::from(digit - b'0')) as f64;
    Some(if text.starts_with(b"-") { -whole } else { whole })
}

fn run_len(text: &[u8], belongs: impl Fn(&u8) -> bool) -> usize {
    text.iter().take_while(|byte| belongs(byte)).count()
}

/// The length of the digits, point and exponent at the start, or 0 if there is no digit.
fn digits_len(text: &[u8], is_digit: impl Fn(&u8) -> bool + Copy, exponent_mark: u8) -> usize {
    let mut len = run_len(text, is_digit);
    if let [b'.', fraction @ ..] = &text[len..] {
        match run_len(fraction, is_digit) {
            0 if len == 0 => {}
            digits => len += 1 + digits,
        }
    }
    if len == 0 || text.get(len).map(u8::to_ascii_lowercase) != Some(exponent_mark) {
        return len;
    }
    let exponent = len + 1 + usize::from(matches!(text.get(len + 1), Some(b'-' | b'+')));
    match run_len(&text[exponent..], u8::is_ascii_digit) {
        0 => len,
        digits => exponent + digits,
    }
}

/// The length of the hexadecimal number at the start, or 0.
fn hexadecimal_len(text: &[u8]) -> usize {
    let [b'0', b'x' | b'X', digits @ ..] = text else { return 0 };
    match digits_len(digits, u8::is_ascii_hexdigit, b'p') {
        0 => 0,
        len => 2 + len,
    }
}

/// The length of the `inf`, `infinity`, `nan` or `nan(payload)` at the start, or 0.
fn name_len(text: &[u8]) -> usize {
    let begins = |name: &[u8]| text.get(..name.len()).is_some_and(|t| t.eq_ignore_ascii_case(name));
    if begins(b"inf") {
        return if begins(b"infinity") { 8 } else { 3 };
    }
    if !begins(b"nan") {
        return 0;
    }
    let [b'(', payload @ ..] = &text[3..] else { return 3 };
    let len = run_len(payload, |&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if payload.get(len) == Some(&b')') { len + 5 } else { 3 }
}
