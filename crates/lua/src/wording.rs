//! Turns the interpreter's run-time errors into Lua 5.1's.
//!
//! Invariant: every error passes through [`reword`] before a script or a host sees it, while the
//! frame that raised it still exists. Only there can the operands' names be found.

use crate::raw::Frame;
use crate::{Lua, Result, Type};

/// Luau's whole messages, and Lua 5.1's.
const REPLACEMENTS: [(&str, &str); 4] = [
    ("attempt to modify a readonly table", "Attempt to modify a readonly table"),
    ("'__index' chain too long; possible loop", "loop in gettable"),
    ("'__newindex' chain too long; possible loop", "loop in settable"),
    ("memory allocation error: block too big", "not enough memory"),
];

/// No message of Luau's is longer.
const MAX_MESSAGE_BYTES: usize = 512;

struct Operand {
    /// Such as `field 'name'`, or empty.
    naming: Vec<u8>,
    kind: Type,
    is_numeric: bool,
}

impl Operand {
    fn is_text(&self) -> bool {
        matches!(self.kind, Type::String | Type::Number)
    }
}

/// An error handler that returns the error reworded.
pub fn handle_error(lua: &mut Lua) -> Result<usize> {
    lua.push_copy(1);
    reword(lua, Frame::Level(1));
    Ok(1)
}

/// Replaces the error on top of the stack, if it is one of Luau's that `frame` raised.
pub fn reword(lua: &mut Lua, frame: Frame) {
    let Some(message) = lua.bytes(-1).filter(|text| text.len() < MAX_MESSAGE_BYTES) else {
        return;
    };
    let prefix = lua.prefix_of(frame);
    let Some(message) = message.strip_prefix(&*prefix) else {
        return;
    };
    let message = String::from_utf8_lossy(message).into_owned();
    // A native frame may be that of `error`, whose text is the script's own.
    let reworded = without_operands(&message).map(String::into_bytes).or_else(|| {
        (!prefix.is_empty()).then(|| with_operands(&message, &operands(lua, frame)))?
    });
    if let Some(text) = reworded {
        lua.pop(1);
        lua.push_bytes(&[prefix, text].concat());
    }
}

fn operands(lua: &mut Lua, frame: Frame) -> Vec<Operand> {
    let mut operands = Vec::new();
    while let Some(naming) = lua.push_operand(frame, operands.len()) {
        let (kind, is_numeric) = (lua.type_of(-1), lua.to_number(-1).is_some());
        operands.push(Operand { naming, kind, is_numeric });
        lua.pop(1);
    }
    operands
}

fn without_operands(message: &str) -> Option<String> {
    if let Some((_, replacement)) = REPLACEMENTS.iter().find(|(luau, _)| *luau == message) {
        return Some(replacement.to_string());
    }
    if let Some((part, _)) =
        message.strip_prefix("invalid 'for' ").and_then(|rest| rest.split_once(" ("))
    {
        return Some(format!("'for' {part} must be a number"));
    }
    match message.split(' ').collect::<Vec<_>>()[..] {
        ["attempt", "to", "compare", left, "<" | "<=", right] if left == right => {
            Some(format!("attempt to compare two {left} values"))
        }
        ["attempt", "to", "compare", left, "<" | "<=", right] => {
            Some(format!("attempt to compare {left} with {right}"))
        }
        _ => None,
    }
}

fn with_operands(message: &str, operands: &[Operand]) -> Option<Vec<u8>> {
    let words: Vec<_> = message.strip_prefix("attempt to ")?.split(' ').collect();
    let (action, kind, culprit) = match words[..] {
        ["index", kind, "with", ..] => ("index", kind, operands.first()),
        ["call", "a", kind, "value"] => ("call", kind, operands.first()),
        ["iterate", "over", "a", kind, "value"] => ("call", kind, None),
        ["get", "length", "of", "a", kind, "value"] => ("get length of", kind, operands.first()),
        ["perform", "arithmetic", _, "on", left, ..] => {
            let culprit = operands.iter().find(|operand| !operand.is_numeric);
            ("perform arithmetic on", culprit.map_or(left, |operand| operand.kind.name()), culprit)
        }
        ["concatenate", left, "with", right] => {
            // Operands are joined from the right, and of the last two the left one is blamed first.
            let culprit = match operands {
                [.., before, last] if !before.is_text() && !last.is_text() => Some(before),
                _ => operands.iter().rfind(|operand| !operand.is_text()),
            };
            ("concatenate", if matches!(left, "string" | "number") { right } else { left }, culprit)
        }
        _ => return None,
    };
    // The types differ if a metamethod led away from the operand.
    Some(
        match culprit.filter(|operand| operand.kind.name() == kind && !operand.naming.is_empty()) {
            Some(Operand { naming, .. }) => {
                let (before, after) =
                    (format!("attempt to {action} "), format!(" (a {kind} value)"));
                [before.as_bytes(), naming, after.as_bytes()].concat()
            }
            None => format!("attempt to {action} a {kind} value").into_bytes(),
        },
    )
}
