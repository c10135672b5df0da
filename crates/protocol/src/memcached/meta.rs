//! The flags of meta commands.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::text::{self, Verb};
use super::{Fault, number};
use crate::args::{Args, ArgsTable};
use crate::reply::Reply;

/// With its letter.
const MAX_OPAQUE_BYTES: usize = 32;

const BAD_TOKEN: &str = "bad token in command line format";

/// A request's flags, which are all known and well formed.
#[derive(Debug, Clone, Copy)]
pub struct Flags<'a> {
    words: Args<'a>,
    /// A bit for each letter.
    letters: u128,
}

impl<'a> Flags<'a> {
    /// The error follows `CLIENT_ERROR`.
    #[inline]
    pub fn of(verb: Verb, args: Args<'a>) -> Result<Self, &'static str> {
        let mut flags = Self { words: flag_words(verb, args), letters: 0 };
        let mut fault = None;
        for word in flags.words.iter() {
            let (&letter, token) = word.split_first().unwrap_or((&0, &[]));
            if letter >= 127 || flags.has(letter) {
                fault = Some("duplicate flag");
                break;
            }
            flags.letters |= 1 << letter;
            let (is_good, otherwise) = match letter {
                b'N' | b'R' | b'T' => (number::<i64>(token).is_some(), BAD_TOKEN),
                b'C' | b'E' => (number::<u64>(token).is_some(), BAD_TOKEN),
                b'F' => (number::<u32>(token).is_some(), "bad command line format"),
                b'D' => (number::<u64>(token).is_some(), "invalid numeric delta value"),
                b'J' => (number::<u64>(token).is_some(), "invalid numeric initial value"),
                b'M' => (token.len() == 1, "incorrect length for M token"),
                _ if b"bcfhklqstuvxILOP".contains(&letter) => continue,
                _ => {
                    fault = Some("invalid flag");
                    break;
                }
            };
            fault = (!is_good).then_some(otherwise).or(fault);
        }
        match fault {
            Some(_) if matches!(verb, Verb::MetaDelete | Verb::MetaArithmetic) => {
                Err("invalid or duplicate flag")
            }
            Some(fault) => Err(fault),
            None if flags.token(b'O').is_some_and(|it| it.len() >= MAX_OPAQUE_BYTES) => {
                Err("opaque token too long")
            }
            None => Ok(flags),
        }
    }

    #[inline]
    pub fn has(&self, letter: u8) -> bool {
        self.letters >> letter & 1 == 1
    }

    #[inline]
    pub fn token(&self, letter: u8) -> Option<&'a [u8]> {
        self.words.get(self.position(letter)?).map(|word| &word[1..])
    }

    #[inline]
    pub fn number<T: TryFrom<i128>>(&self, letter: u8) -> Option<T> {
        number(self.token(letter)?)
    }

    /// Flags take effect in order.
    #[inline]
    pub fn position(&self, letter: u8) -> Option<usize> {
        self.has(letter).then(|| self.words.iter().position(|word| word[0] == letter))?
    }

    /// Writes the flags of a reply: the key and the opaque token, and what `figure` gives for any
    /// other letter.
    #[inline]
    pub fn echo(&self, key: &[u8], out: &mut Reply, figure: impl Fn(u8) -> Option<i128>) {
        for word in self.words.iter() {
            match word[0] {
                b'O' => _ = out.raw(b" ").raw(word),
                b'k' if self.has(b'b') => _ = out.raw(b" k").raw(encode_key(key)).raw(b" b"),
                b'k' => _ = out.raw(b" k").raw(key),
                letter if let Some(figure) = figure(letter) => {
                    _ = out.raw([b' ', letter]).decimal(figure)
                }
                _ => {}
            }
        }
    }
}

/// The flags of a request, unchecked.
#[inline]
pub fn flag_words(verb: Verb, args: Args) -> Args {
    text::words(verb, args).skip(if verb == Verb::MetaSet { 3 } else { 2 })
}

pub fn encode_key(key: &[u8]) -> String {
    BASE64_STANDARD.encode(key)
}

/// If the last request in the table has its key in base 64, this copies its arguments with the key
/// decoded. It says whether it has.
#[inline]
pub(super) fn decode_key(
    input: &[u8],
    first_arg: usize,
    verb: Verb,
    table: &mut ArgsTable,
) -> Result<bool, Fault> {
    let ArgsTable { spans, unescaped } = table;
    let args = Args::new(input, &spans[first_arg..]);
    let is_encoded = flag_words(verb, args).iter().any(|word| word[0] == b'b');
    let Some(key) = args.get(1).filter(|_| is_encoded) else { return Ok(false) };
    let key = BASE64_STANDARD.decode(key).map_err(|_| match args.get(0) {
        Some(b"md" | b"ma") => Fault::Flag,
        _ => Fault::Encoding,
    })?;
    for (position, span) in spans[first_arg..].iter_mut().enumerate() {
        let start = unescaped.len();
        unescaped.extend_from_slice(if position == 1 { &key } else { span.of(input) });
        *span = (start..unescaped.len()).into();
    }
    Ok(true)
}
