//! The notation in which commands are described.
//!
//! | Notation | Produces |
//! | --- | --- |
//! | `KEEPTTL`, `3` | That word, in any letter case |
//! | `key` | An argument of that kind: see [`super::arguments`] |
//! | `any` | The words of some other command |
//! | `(a \| b)` | One of these |
//! | `[a \| b]` | One of these, or nothing |
//! | `{a \| b}` | Up to three of these, so that options repeat and clash |
//! | `a ; b` | Two requests, with nothing between them |
//! | `~a` | A request that gets no reply |

use std::iter::Peekable;

use super::rule::Rule;

/// One way to use a command.
pub struct Syntax {
    pub grammar: &'static str,
    pub rule: Rule,
    /// How often it is chosen, relative to the others.
    pub weight: usize,
    /// Whether an argument is now and then dropped, added or replaced.
    pub may_spoil: bool,
}

/// A syntax of ordinary frequency, whose replies must be equal byte for byte.
pub const fn syntax(grammar: &'static str) -> Syntax {
    Syntax { grammar, rule: Rule::Exact, weight: 4, may_spoil: true }
}

impl Syntax {
    pub const fn compared(self, rule: Rule) -> Self {
        Self { rule, ..self }
    }

    pub const fn often(self) -> Self {
        Self { weight: 16, ..self }
    }

    pub const fn rarely(self) -> Self {
        Self { weight: 1, ..self }
    }

    pub const fn unspoiled(self) -> Self {
        Self { may_spoil: false, ..self }
    }

    pub fn parse(&self) -> Vec<Term> {
        let mut tokens = tokens(self.grammar).peekable();
        let terms = sequence(&mut tokens);
        assert_eq!(tokens.next(), None, "unbalanced: {}", self.grammar);
        terms
    }
}

pub enum Term {
    Word(&'static str),
    Argument(&'static str),
    AnyCommand,
    /// One of `times` says how often to choose.
    Choice {
        among: Vec<Vec<Term>>,
        times: &'static [usize],
    },
    NextRequest,
    Unanswered,
}

fn tokens(mut rest: &'static str) -> impl Iterator<Item = &'static str> {
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let word_len = rest.find(|c: char| c.is_whitespace() || "()[]{}|;~".contains(c));
        let token;
        (token, rest) = rest.split_at_checked(word_len.unwrap_or(rest.len()).max(1))?;
        Some(token)
    })
}

fn sequence(tokens: &mut Peekable<impl Iterator<Item = &'static str>>) -> Vec<Term> {
    let mut terms = Vec::new();
    while let Some(token) = tokens.next_if(|token| !matches!(*token, "|" | ")" | "]" | "}")) {
        terms.push(match token {
            "(" => Term::Choice { among: alternatives(tokens, ")"), times: &[1] },
            "[" => Term::Choice { among: alternatives(tokens, "]"), times: &[0, 1] },
            "{" => {
                Term::Choice { among: alternatives(tokens, "}"), times: &[0, 0, 1, 1, 1, 2, 2, 3] }
            }
            ";" => Term::NextRequest,
            "~" => Term::Unanswered,
            "any" => Term::AnyCommand,
            _ if token.starts_with(char::is_lowercase) => Term::Argument(token),
            _ => Term::Word(token),
        });
    }
    terms
}

fn alternatives(
    tokens: &mut Peekable<impl Iterator<Item = &'static str>>,
    close: &str,
) -> Vec<Vec<Term>> {
    let mut among = vec![sequence(tokens)];
    while tokens.next_if_eq(&"|").is_some() {
        among.push(sequence(tokens));
    }
    assert_eq!(tokens.next(), Some(close));
    among
}
