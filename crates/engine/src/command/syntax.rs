//! The notation in which commands declare their arguments, read back for `COMMAND DOCS`.
//!
//! `WORD` is typed as it stands and `word` is a value. `[...]` is optional and `<...>` is a
//! group; within either, `|` separates choices. A trailing `...` repeats what precedes it.

use std::iter::Peekable;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Argument {
    pub(crate) name: String,
    pub(crate) shape: Shape,
    /// The word that introduces it.
    pub(crate) token: Option<&'static str>,
    pub(crate) optional: bool,
    pub(crate) multiple: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Shape {
    /// Nothing but the token.
    Token,
    Value,
    Sequence(Vec<Argument>),
    Choice(Vec<Argument>),
}

pub(crate) fn parse(syntax: &'static str) -> Vec<Argument> {
    let is_mark = |c| "[]<>|".contains(c);
    let pieces = syntax.split(' ').flat_map(|word| word.split_inclusive(is_mark));
    let split_off_mark =
        |piece: &'static str| piece.split_at(piece.trim_end_matches(is_mark).len());
    let tokens = pieces.flat_map(|piece| <[_; 2]>::from(split_off_mark(piece)));
    sequence(&mut tokens.filter(|token| !token.is_empty()).peekable())
}

fn sequence(tokens: &mut Peekable<impl Iterator<Item = &'static str>>) -> Vec<Argument> {
    let mut arguments: Vec<Argument> = Vec::new();
    while let Some(token) = tokens.next_if(|token| !matches!(*token, "]" | ">" | "|")) {
        match (token, arguments.last_mut()) {
            ("...", Some(last)) => last.multiple = true,
            ("[" | "<", _) => {
                let group = group(tokens);
                arguments.push(Argument { optional: token == "[", ..group });
            }
            _ if !token.contains(|c: char| c.is_ascii_lowercase()) => {
                let name = token.to_ascii_lowercase();
                arguments
                    .push(Argument { token: Some(token), ..Argument::new(name, Shape::Token) });
            }
            (_, Some(last)) if last.shape == Shape::Token && !last.optional => {
                (last.name, last.shape) = (token.to_owned(), Shape::Value);
            }
            _ => arguments.push(Argument::new(token.to_owned(), Shape::Value)),
        }
    }
    arguments
}

/// Reads up to and including the mark that closes a group.
fn group(tokens: &mut Peekable<impl Iterator<Item = &'static str>>) -> Argument {
    let mut choices = vec![Argument::joining(sequence(tokens), Shape::Sequence)];
    while tokens.next() == Some("|") {
        choices.push(Argument::joining(sequence(tokens), Shape::Sequence));
    }
    Argument::joining(choices, Shape::Choice)
}

impl Argument {
    fn new(name: String, shape: Shape) -> Self {
        Self { name, shape, token: None, optional: false, multiple: false }
    }

    fn joining(parts: Vec<Self>, shape: fn(Vec<Self>) -> Shape) -> Self {
        match <[Self; 1]>::try_from(parts) {
            Ok([only]) => only,
            Err(parts) => {
                let names: Vec<&str> = parts.iter().map(|part| part.name.as_str()).collect();
                Self::new(names.join("-"), shape(parts))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::{Arity, CommandTable, Handler};

    fn fewest_words(argument: &Argument) -> usize {
        let words = match &argument.shape {
            _ if argument.optional => return 0,
            Shape::Token => 0,
            Shape::Value => 1,
            Shape::Sequence(parts) => parts.iter().map(fewest_words).sum(),
            Shape::Choice(choices) => choices.iter().map(fewest_words).min().unwrap(),
        };
        words + usize::from(argument.token.is_some())
    }

    #[test]
    fn groups_tokens_and_repeats_are_recognised() {
        let [key, expiry, pairs] = &parse("key [EX seconds | KEEPTTL] <a b> ...")[..] else {
            panic!("expected three arguments");
        };
        assert_eq!(*key, Argument::new("key".into(), Shape::Value));
        let Shape::Choice(choices) = &expiry.shape else { panic!("expected a choice") };
        let choices: Vec<_> = choices.iter().map(|it| (it.token.unwrap(), &it.shape)).collect();
        assert_eq!(choices, [("EX", &Shape::Value), ("KEEPTTL", &Shape::Token)]);
        assert!(expiry.optional && pairs.multiple && fewest_words(pairs) == 2);
    }

    #[test]
    fn every_syntax_agrees_with_its_arity() {
        for (_, command) in CommandTable::all() {
            let (Arity::Exactly(arity) | Arity::AtLeast(arity)) = command.arity;
            let words: usize = parse(command.syntax).iter().map(fewest_words).sum();
            let is_container = matches!(command.run, Handler::Container);
            assert!(
                is_container || command.name.split('|').count() + words == arity,
                "{}",
                command.name
            );
        }
    }
}
