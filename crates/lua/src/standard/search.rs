//! `string.find`, `match`, `gmatch` and `gsub`.

use std::ops::Range;

use memchr::memmem;

use super::pattern::{Capture, Matcher};
use super::return_nil;
use super::string::from_start;
use crate::output::Output;
use crate::text::until_nul;
use crate::{Error, Lua, NumberText, Result, Type};

/// A pattern without any of these is plain text.
const SPECIAL_BYTES: &[u8] = b"^$*+?.([%-";

struct Match<'a> {
    matcher: &'a Matcher<'a>,
    subject: &'a [u8],
    whole: Range<usize>,
}

impl Match<'_> {
    /// Without captures, the whole match stands in for the first.
    fn capture(&self, index: usize) -> Result<Capture> {
        if index == 0 && self.matcher.capture_count() == 0 {
            return Ok(Capture::Text(self.whole.clone()));
        }
        self.matcher.capture(index).cloned()
    }

    fn push_captures(&self, lua: &mut Lua, count: usize) -> Result<usize> {
        for index in 0..count {
            match self.capture(index)? {
                Capture::Text(range) => lua.push_bytes(&self.subject[range]),
                Capture::Position(at) => lua.push_number((at + 1) as f64),
            }
        }
        Ok(count)
    }

    fn push_values(&self, lua: &mut Lua) -> Result<usize> {
        self.push_captures(lua, self.matcher.capture_count().max(1))
    }

    /// Appends a replacement string, in which `%1` is a capture and `%0` the whole match.
    fn expand(&self, lua: &mut Lua, mut template: &[u8], out: &mut Output) -> Result<()> {
        while let Some(percent) = memchr::memchr(b'%', template) {
            lua.step();
            out.write(lua, &template[..percent])?;
            match template.get(percent + 1).copied().unwrap_or(0) {
                b'0' => out.write(lua, &self.subject[self.whole.clone()]),
                digit @ b'1'..=b'9' => match self.capture(usize::from(digit - b'1'))? {
                    Capture::Text(range) => out.write(lua, &self.subject[range]),
                    Capture::Position(at) => out.write(lua, &NumberText::new((at + 1) as f64)),
                },
                other => out.write(lua, &[other]),
            }?;
            template = template.get(percent + 2..).unwrap_or_default();
        }
        out.write(lua, template)
    }

    /// Appends what `gsub`'s third argument makes of the match.
    fn replace(&self, lua: &mut Lua, out: &mut Output) -> Result<()> {
        lua.step();
        if let Some(template) = lua.argument_text(3) {
            return self.expand(lua, template, out);
        }
        let held = lua.hold(out.len() + self.matcher.heap_bytes());
        if lua.type_of(3) == Type::Table {
            self.push_captures(lua, 1)?;
            lua.get_with_metamethods(3);
        } else {
            lua.push_copy(3);
            let arguments = self.push_values(lua)?;
            lua.call(arguments, 1);
        }
        drop(held);
        if !lua.is_truthy(-1) {
            out.write(lua, &self.subject[self.whole.clone()])?;
        } else if !out.write_value(lua, -1)? {
            return Err(Error::message(format!(
                "invalid replacement value (a {})",
                lua.type_of(-1).name()
            )));
        }
        lua.pop(1);
        Ok(())
    }
}

/// The subject, the pattern and the offset to start from.
fn search_arguments<'call>(lua: &mut Lua<'call>) -> Result<(&'call [u8], &'call [u8], usize)> {
    let (subject, pattern) = (lua.check_bytes(1)?, lua.check_bytes(2)?);
    let start = from_start(lua.optional_integer(3)?.unwrap_or(1), subject) - 1;
    Ok((subject, pattern, start.clamp(0, subject.len() as i64) as usize))
}

/// Looks for the first match, and lets `report` push the results.
fn search(lua: &mut Lua, report: fn(&mut Lua, Match) -> Result<usize>) -> Result<usize> {
    let (subject, pattern, start) = search_arguments(lua)?;
    let mut matcher = Matcher::new(subject, pattern);
    let last_start = if matcher.take_anchor() { start } else { subject.len() };
    match matcher.search(lua, start, last_start)? {
        Some(whole) => report(lua, Match { matcher: &matcher, subject, whole }),
        None => return_nil(lua),
    }
}

fn push_range(lua: &mut Lua, range: &Range<usize>) -> usize {
    lua.push_number((range.start + 1) as f64);
    lua.push_number(range.end as f64);
    2
}

pub fn find(lua: &mut Lua) -> Result<usize> {
    let (subject, pattern, start) = search_arguments(lua)?;
    if !lua.is_truthy(4) && until_nul(pattern).iter().any(|byte| SPECIAL_BYTES.contains(byte)) {
        return search(lua, |lua, found| {
            Ok(push_range(lua, &found.whole)
                + found.push_captures(lua, found.matcher.capture_count())?)
        });
    }
    let found = memmem::find(&subject[start..], pattern).map(|offset| start + offset);
    lua.step_over(found.unwrap_or(subject.len()) - start + pattern.len());
    match found {
        Some(at) => Ok(push_range(lua, &(at..at + pattern.len()))),
        None => return_nil(lua),
    }
}

pub fn first_match(lua: &mut Lua) -> Result<usize> {
    search(lua, |lua, found| found.push_values(lua))
}

pub fn each_match(lua: &mut Lua) -> Result<usize> {
    lua.check_bytes(1)?;
    lua.check_bytes(2)?;
    lua.push_copy(1);
    lua.push_copy(2);
    lua.push_number(0.0);
    lua.push_closure(c"gmatch", next_match, 3);
    Ok(1)
}

/// Its upvalues are the subject, the pattern and the offset to go on from.
fn next_match(lua: &mut Lua) -> Result<usize> {
    let [subject, pattern] = [1, 2].map(|index| lua.pin_upvalue(index).unwrap_or_default());
    lua.push_upvalue(3);
    let start = lua.to_number(-1).unwrap_or_default() as usize;
    let mut matcher = Matcher::new(subject, pattern);
    let Some(whole) = matcher.search(lua, start, subject.len())? else {
        return Ok(0);
    };
    lua.push_number(whole.end.max(whole.start + 1) as f64);
    lua.set_upvalue(3);
    Match { matcher: &matcher, subject, whole }.push_values(lua)
}

pub fn substitute(lua: &mut Lua) -> Result<usize> {
    let (subject, pattern) = (lua.check_bytes(1)?, lua.check_bytes(2)?);
    let most = lua.optional_int(4)?.unwrap_or(i32::MAX);
    if !matches!(lua.type_of(3), Type::Number | Type::String | Type::Function | Type::Table) {
        return Err(Error::argument(3, "string/function/table expected"));
    }
    let mut matcher = Matcher::new(subject, pattern);
    let last_start = if matcher.take_anchor() { 0 } else { subject.len() };
    let most = if last_start == 0 { most.min(1) } else { most };

    let (mut out, mut count, mut copied, mut start) = (Output::new(lua), 0, 0, 0);
    while count < most
        && let Some(whole) = matcher.search(lua, start, last_start)?
    {
        out.write(lua, &subject[copied..whole.start])?;
        (count, copied, start) = (count + 1, whole.end, whole.end.max(whole.start + 1));
        Match { matcher: &matcher, subject, whole }.replace(lua, &mut out)?;
    }
    out.write(lua, &subject[copied..])?;
    out.finish(lua);
    lua.push_number(count.into());
    Ok(2)
}
