//! `cjson.decode`.
//!
//! Invariant: every unfinished table is on Lua's stack, and above an object is the key whose value
//! is being read.
//!
//! Objects start empty and grow, as Redis's do, because a table's history decides the order in
//! which `pairs` and `cjson.encode` visit it.

use super::check_one_argument;
use super::lexer::{Lexer, Token};
use super::settings::{ON, Setting, Settings};
use crate::libraries::MAX_SLOTS;
use crate::text::until_nul;
use crate::{Error, Lua, Result};

/// Room for this many items saves a short array from growing three times.
const FIRST_ITEMS: usize = 4;

/// A table that is being read.
enum Open {
    Array { len: i32 },
    Object,
}

struct Decoder<'a, 'call> {
    lua: &'a mut Lua<'call>,
    lexer: Lexer<'call>,
    max_depth: i32,
    open: Vec<Open>,
}

pub(super) fn decode(lua: &mut Lua) -> Result<usize> {
    check_one_argument(lua)?;
    let text = lua.check_bytes(1)?;
    if matches!(text, [0, _, ..] | [_, 0, ..]) {
        return Err(Error::message("JSON parser does not support UTF-16 or UTF-32"));
    }
    lua.step_over(text.len());
    let settings = Settings::of_library(lua);
    let lexer = Lexer::new(until_nul(text), settings.get(Setting::DecodeInvalidNumbers) == ON);
    let max_depth = settings.get(Setting::DecodeMaxDepth);
    let mut decoder = Decoder { lua, lexer, max_depth, open: Vec::new() };

    let mut next = Some(decoder.token()?);
    while let Some(token) = next {
        decoder.lua.step();
        next = match decoder.begin_value(token)? {
            Some(first_inside) => Some(first_inside),
            None => decoder.finish_value()?,
        };
    }
    Ok(1)
}

impl Decoder<'_, '_> {
    #[inline]
    fn token(&mut self) -> Result<Token> {
        self.lexer.next(self.lua)
    }

    /// Leaves a value on the stack. If that is a table with more to come, it returns the token that
    /// begins the first value inside.
    fn begin_value(&mut self, token: Token) -> Result<Option<Token>> {
        match token {
            Token::String | Token::Number | Token::Boolean | Token::Null => Ok(None),
            Token::ArrayBegin => {
                self.push_table(FIRST_ITEMS, 2)?;
                let first = self.token()?;
                if first == Token::ArrayEnd {
                    return Ok(None);
                }
                self.open.push(Open::Array { len: 0 });
                Ok(Some(first))
            }
            Token::ObjectBegin => {
                self.push_table(0, 3)?;
                let first = self.token()?;
                if first == Token::ObjectEnd {
                    return Ok(None);
                }
                self.open.push(Open::Object);
                self.pass_key(first).map(Some)
            }
            _ => Err(self.lexer.unexpected(token, "value")),
        }
    }

    /// Stores the value on top of the stack in its table, and so on for each table that ends there.
    /// It returns the token that begins the next value, or nothing at the end of the text.
    fn finish_value(&mut self) -> Result<Option<Token>> {
        loop {
            let (end, expected) = match self.open.last_mut() {
                Some(Open::Array { len }) => {
                    *len += 1;
                    self.lua.set_item(-2, *len);
                    (Token::ArrayEnd, "comma or array end")
                }
                Some(Open::Object) => {
                    self.lua.set(-3);
                    (Token::ObjectEnd, "comma or object end")
                }
                None => return self.expect(Token::End, "the end").map(|()| None),
            };
            match self.token()? {
                Token::Comma if end == Token::ArrayEnd => return self.token().map(Some),
                Token::Comma => return self.token().and_then(|key| self.pass_key(key)).map(Some),
                token if token == end => self.open.pop(),
                token => return Err(self.lexer.unexpected(token, expected)),
            };
        }
    }

    /// Reads from a key to the token that begins its value.
    fn pass_key(&mut self, key: Token) -> Result<Token> {
        if key != Token::String {
            return Err(self.lexer.unexpected(key, "object key string"));
        }
        self.expect(Token::Colon, "colon")?;
        self.token()
    }

    fn expect(&mut self, wanted: Token, description: &str) -> Result<()> {
        match self.token()? {
            token if token == wanted => Ok(()),
            token => Err(self.lexer.unexpected(token, description)),
        }
    }

    /// Goes one level down, which takes `slots` of the stack.
    fn push_table(&mut self, items: usize, slots: i32) -> Result<()> {
        let depth = self.open.len() as i32 + 1;
        if depth > self.max_depth || self.lua.top() + slots > MAX_SLOTS {
            let character = self.lexer.character();
            return Err(Error::message(format!(
                "Found too many nested data structures ({depth}) at character {character}"
            )));
        }
        self.lua.push_table(items, 0);
        Ok(())
    }
}
