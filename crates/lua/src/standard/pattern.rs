//! Lua's patterns.
//!
//! Invariant: matching uses no recursion, and counts its work as steps, so a pattern can neither
//! overflow the stack nor keep a script from being stopped. As in Lua 5.1, a malformed part of a
//! pattern is an error only if a match gets that far.

use std::ops::Range;

use crate::text::{is_space, until_nul};
use crate::{Error, Lua, Result};

const MAX_CAPTURES: usize = 32;

/// A match keeps at most one choice open for each `*`, `+`, `-` or `?` in its pattern.
const MAX_CHOICES: usize = 100_000;

/// Bytes compared between two reports of the work done.
const WORK_PER_REPORT: usize = 4096;

/// Comparing a byte with a class takes about as long as copying this many.
const COST: usize = 32;

#[derive(Clone)]
pub enum Capture {
    Text(Range<usize>),
    /// `()`
    Position(usize),
}

/// Matches one byte.
#[derive(Clone, Copy)]
enum Class<'a> {
    Any,
    Byte(u8),
    /// What follows a `%`.
    Escaped(u8),
    /// What is between `[` and `]`.
    Set(&'a [u8]),
}

impl<'a> Class<'a> {
    /// Splits the first class from a pattern that is not empty.
    #[inline]
    fn split(pattern: &'a [u8]) -> Result<(Self, &'a [u8])> {
        match pattern {
            [] | [b'%'] => Err(Error::message("malformed pattern (ends with '%')")),
            [b'%', letter, rest @ ..] => Ok((Self::Escaped(*letter), rest)),
            [b'.', rest @ ..] => Ok((Self::Any, rest)),
            [b'[', set @ ..] => {
                // The first member may be `]`.
                let mut end = usize::from(set.first() == Some(&b'^'));
                while let Some(&member) = set.get(end) {
                    end += if member == b'%' { 2 } else { 1 };
                    if set.get(end) == Some(&b']') {
                        return Ok((Self::Set(&set[..end]), &set[end + 1..]));
                    }
                }
                Err(Error::message("malformed pattern (missing ']')"))
            }
            [byte, rest @ ..] => Ok((Self::Byte(*byte), rest)),
        }
    }

    #[inline]
    fn contains(self, byte: u8) -> bool {
        match self {
            Self::Any => true,
            Self::Byte(wanted) => byte == wanted,
            Self::Escaped(letter) => is_in_named_class(letter, byte),
            Self::Set([b'^', members @ ..]) => !is_in_set(members, byte),
            Self::Set(members) => is_in_set(members, byte),
        }
    }

    /// How many comparisons one byte may take.
    fn cost(self) -> usize {
        if let Self::Set(members) = self { members.len() } else { 1 }
    }
}

fn is_in_named_class(letter: u8, byte: u8) -> bool {
    let is_in = match letter.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => is_space(byte),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return byte == letter,
    };
    is_in != letter.is_ascii_uppercase()
}

fn is_in_set(mut members: &[u8], byte: u8) -> bool {
    loop {
        let found;
        (found, members) = match members {
            [] => return false,
            [b'%', letter, rest @ ..] => (is_in_named_class(*letter, byte), rest),
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [member, rest @ ..] => (*member == byte, rest),
        };
        if found {
            return true;
        }
    }
}

/// How far a match has come.
#[derive(Clone, Copy)]
struct Progress<'a> {
    at: usize,
    pattern: &'a [u8],
    captures: usize,
    /// A bit for each capture that has begun and not ended.
    open: u32,
}

/// Another way to match a repetition, if what follows it fails.
enum Retry<'a> {
    /// Give back a byte, until none after `least` is left.
    Shorter {
        least: usize,
    },
    Longer(Class<'a>),
}

pub struct Matcher<'a> {
    subject: &'a [u8],
    pattern: &'a [u8],
    /// A pattern has no alternatives, so going back leaves the earlier captures as they were.
    captures: Vec<Capture>,
    open: u32,
    choices: Vec<(Progress<'a>, Retry<'a>)>,
    unreported_work: usize,
}

impl<'a> Matcher<'a> {
    pub fn new(subject: &'a [u8], pattern: &'a [u8]) -> Self {
        let pattern = until_nul(pattern);
        let unreported_work = pattern.len();
        Self {
            subject,
            pattern,
            captures: Vec::new(),
            open: 0,
            choices: Vec::new(),
            unreported_work,
        }
    }

    /// Removes a leading `^`, and says whether there was one.
    pub fn take_anchor(&mut self) -> bool {
        self.pattern.strip_prefix(b"^").map(|rest| self.pattern = rest).is_some()
    }

    /// The first match that starts from `start` to `last_start`.
    pub fn search(
        &mut self,
        lua: &mut Lua,
        start: usize,
        last_start: usize,
    ) -> Result<Option<Range<usize>>> {
        for start in start..=last_start {
            if let Some(end) = self.match_at(lua, start)? {
                return Ok(Some(start..end));
            }
        }
        Ok(None)
    }

    pub fn heap_bytes(&self) -> usize {
        self.choices.capacity() * size_of::<(Progress, Retry)>()
    }

    /// Of the latest match.
    pub fn capture_count(&self) -> usize {
        self.captures.len()
    }

    pub fn capture(&self, index: usize) -> Result<&Capture> {
        let capture =
            self.captures.get(index).ok_or_else(|| Error::message("invalid capture index"))?;
        if self.open & 1 << index != 0 {
            return Err(Error::message("unfinished capture"));
        }
        Ok(capture)
    }

    fn match_at(&mut self, lua: &mut Lua, at: usize) -> Result<Option<usize>> {
        let mut progress = Progress { at, pattern: self.pattern, captures: 0, open: 0 };
        self.choices.clear();
        self.count_work(lua, 1);
        while !progress.pattern.is_empty() {
            if !self.advance(lua, &mut progress)? {
                let Some(earlier) = self.go_back(lua) else {
                    return Ok(None);
                };
                progress = earlier;
            }
        }
        self.captures.truncate(progress.captures);
        self.open = progress.open;
        Ok(Some(progress.at))
    }

    #[inline]
    fn count_work(&mut self, lua: &mut Lua, comparisons: usize) {
        self.unreported_work += comparisons;
        if self.unreported_work > WORK_PER_REPORT {
            lua.step_over(self.unreported_work.saturating_mul(COST));
            self.unreported_work = 0;
        }
    }

    #[inline]
    fn accepts(&mut self, lua: &mut Lua, class: Class, at: usize) -> bool {
        self.count_work(lua, class.cost());
        self.subject.get(at).is_some_and(|&byte| class.contains(byte))
    }

    fn go_back(&mut self, lua: &mut Lua) -> Option<Progress<'a>> {
        loop {
            self.count_work(lua, 1);
            let (mut progress, retry) = self.choices.pop()?;
            match retry {
                Retry::Shorter { least } if progress.at > least => progress.at -= 1,
                Retry::Longer(class) if self.accepts(lua, class, progress.at) => progress.at += 1,
                _ => continue,
            }
            self.choices.push((progress, retry));
            return Some(progress);
        }
    }

    /// Matches the next item of the pattern.
    #[inline]
    fn advance(&mut self, lua: &mut Lua, progress: &mut Progress<'a>) -> Result<bool> {
        let Progress { at, pattern, .. } = *progress;
        let (length, rest) = match pattern {
            [b'(', b')', rest @ ..] => (Some(self.begin(progress, Capture::Position(at))?), rest),
            [b'(', rest @ ..] => (Some(self.begin(progress, Capture::Text(at..at))?), rest),
            [b')', rest @ ..] => (Some(self.end(progress)?), rest),
            [b'$'] => ((at == self.subject.len()).then_some(0), &[][..]),
            [b'%', b'b', open, close, rest @ ..] => (self.balanced(lua, at, *open, *close), rest),
            [b'%', b'b', ..] => return Err(Error::message("unbalanced pattern")),
            [b'%', b'f', set @ ..] => {
                if !set.starts_with(b"[") {
                    return Err(Error::message("missing '[' after '%f' in pattern"));
                }
                let (class, rest) = Class::split(set)?;
                self.count_work(lua, class.cost());
                // Both ends of the subject count as zero bytes.
                let is_in = |at| class.contains(self.subject.get(at).copied().unwrap_or(0));
                ((!is_in(at.wrapping_sub(1)) && is_in(at)).then_some(0), rest)
            }
            [b'%', digit @ b'0'..=b'9', rest @ ..] => (self.repeated(lua, progress, *digit)?, rest),
            _ => return self.class(lua, progress),
        };
        progress.at += length.unwrap_or(0);
        progress.pattern = rest;
        Ok(length.is_some())
    }

    /// Returns the length matched, which is nothing.
    fn begin(&mut self, progress: &mut Progress, capture: Capture) -> Result<usize> {
        if progress.captures == MAX_CAPTURES {
            return Err(Error::message("too many captures"));
        }
        progress.open |= u32::from(matches!(capture, Capture::Text(_))) << progress.captures;
        self.captures.truncate(progress.captures);
        self.captures.push(capture);
        progress.captures += 1;
        Ok(0)
    }

    fn end(&mut self, progress: &mut Progress) -> Result<usize> {
        let index = progress
            .open
            .checked_ilog2()
            .ok_or_else(|| Error::message("invalid pattern capture"))?;
        progress.open ^= 1 << index;
        if let Capture::Text(range) = &mut self.captures[index as usize] {
            range.end = progress.at;
        }
        Ok(0)
    }

    fn balanced(&mut self, lua: &mut Lua, at: usize, open: u8, close: u8) -> Option<usize> {
        let inside = self.subject[at..].strip_prefix(&[open])?;
        let mut depth = 1_usize;
        let end = inside.iter().position(|&byte| {
            depth = if byte == close { depth - 1 } else { depth + usize::from(byte == open) };
            depth == 0
        });
        self.count_work(lua, end.unwrap_or(inside.len()));
        Some(end? + 2)
    }

    /// `%1` to `%9`.
    fn repeated(&mut self, lua: &mut Lua, progress: &Progress, digit: u8) -> Result<Option<usize>> {
        let index = usize::from(digit.wrapping_sub(b'1'));
        if index >= progress.captures || progress.open & 1 << index != 0 {
            return Err(Error::message("invalid capture index"));
        }
        let Capture::Text(range) = &self.captures[index] else {
            return Ok(None);
        };
        let text = &self.subject[range.clone()];
        self.count_work(lua, text.len() + 1);
        Ok(self.subject[progress.at..].starts_with(text).then_some(text.len()))
    }

    /// A class, and any repetition of it.
    #[inline]
    fn class(&mut self, lua: &mut Lua, progress: &mut Progress<'a>) -> Result<bool> {
        let (class, rest) = Class::split(progress.pattern)?;
        let (least, most, rest) = match rest {
            [b'?', rest @ ..] => (0, 1, rest),
            [b'*', rest @ ..] => (0, usize::MAX, rest),
            [b'+', rest @ ..] => (1, usize::MAX, rest),
            [b'-', rest @ ..] => {
                progress.pattern = rest;
                return self.offer(*progress, Retry::Longer(class));
            }
            _ => (1, 1, rest),
        };
        let start = progress.at;
        while progress.at - start < most && self.accepts(lua, class, progress.at) {
            progress.at += 1;
        }
        progress.pattern = rest;
        let least = start + least;
        if progress.at > least && !rest.is_empty() {
            return self.offer(*progress, Retry::Shorter { least });
        }
        Ok(progress.at >= least)
    }

    fn offer(&mut self, progress: Progress<'a>, retry: Retry<'a>) -> Result<bool> {
        if self.choices.len() == MAX_CHOICES {
            return Err(Error::message("pattern too complex"));
        }
        self.choices.push((progress, retry));
        Ok(true)
    }
}
