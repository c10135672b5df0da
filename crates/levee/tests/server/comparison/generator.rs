//! Turns the grammars into requests, and spoils some of them.

use std::fmt;
use std::rc::Rc;

use fastrand::Rng;

use super::arguments::Arguments;
use super::families::Mix;
use super::grammar::{Syntax, Term};
use super::rule::Rule;
use crate::harness::abridged;

#[derive(Clone)]
pub struct Request {
    pub args: Vec<Vec<u8>>,
    pub rule: Rule,
    pub is_answered: bool,
}

impl Request {
    fn new(rule: Rule) -> Self {
        Self { args: Vec::new(), rule, is_answered: true }
    }

    fn asks_for_keys(&self) -> bool {
        !self.args.is_empty() && self.is("COMMAND")
    }

    /// Such as `+1` or `1.5` where a count of keys may be, which Redis's `COMMAND GETKEYS` takes.
    fn has_loose_number(&self) -> bool {
        self.args.iter().skip(1).take(2).any(|arg| {
            let text = String::from_utf8_lossy(arg);
            let is_plain = text.parse::<i32>().is_ok_and(|number| number.to_string() == text);
            !is_plain
                && text.trim_start_matches([' ', '+']).starts_with(|c: char| c.is_ascii_digit())
        })
    }

    pub fn is(&self, command: &str) -> bool {
        self.args[0].eq_ignore_ascii_case(command.as_bytes())
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.args.iter().map(|arg| abridged(arg))).join(" "))
    }
}

struct Production {
    syntax: &'static Syntax,
    terms: Vec<Term>,
}

impl Production {
    /// Whether it makes one request that holds no other. The rest rely on their exact form.
    fn is_simple(&self) -> bool {
        !self.terms.iter().any(|term| matches!(term, Term::NextRequest | Term::AnyCommand))
    }

    /// How many words name the command.
    fn name_len(&self) -> usize {
        self.terms.iter().take_while(|term| matches!(term, Term::Word(_))).count().max(1)
    }
}

pub struct Generator {
    rng: Rng,
    mix: Mix,
    /// Each syntax, as many times as its weight.
    productions: Vec<Rc<Production>>,
    pub arguments: Arguments,
}

impl Generator {
    pub fn new(mut rng: Rng, mix: Mix) -> Self {
        let weighted = mix.syntaxes.iter().copied().flatten().flat_map(|syntax| {
            std::iter::repeat_n(
                Rc::new(Production { syntax, terms: syntax.parse() }),
                syntax.weight,
            )
        });
        Self { arguments: Arguments::new(rng.fork()), rng, mix, productions: weighted.collect() }
    }

    /// One request, or a few that must follow each other on one connection.
    pub fn step(&mut self) -> Vec<Request> {
        let production = self.rng.choice(&self.productions).unwrap().clone();
        self.produce(&production)
    }

    fn produce(&mut self, production: &Production) -> Vec<Request> {
        let Syntax { rule, may_spoil, .. } = *production.syntax;
        let mut requests = vec![Request::new(rule)];
        self.expand(&production.terms, rule, &mut requests);
        if may_spoil && production.is_simple() && self.rng.u8(..16) == 0 {
            self.spoil(&mut requests[0].args, production.name_len());
        }
        requests
    }

    fn expand(&mut self, terms: &[Term], rule: Rule, requests: &mut Vec<Request>) {
        for term in terms {
            let request = requests.last_mut().unwrap();
            match term {
                Term::Word(word) => request.args.push(self.in_any_case(word)),
                Term::Argument(kind) => {
                    let own = (self.mix.draw)(&mut self.arguments, kind);
                    request.args.push(own.unwrap_or_else(|| self.arguments.draw(kind)));
                }
                Term::AnyCommand => {
                    let mut command = self.simple_request();
                    while request.asks_for_keys() && command.has_loose_number() {
                        command = self.simple_request();
                    }
                    if request.args.is_empty() {
                        request.rule = command.rule;
                    }
                    request.args.extend(command.args);
                }
                Term::Choice { among, times } => {
                    for _ in 0..*self.rng.choice(*times).unwrap() {
                        let chosen = self.rng.choice(among).unwrap();
                        self.expand(chosen, rule, requests);
                    }
                }
                Term::NextRequest => requests.push(Request::new(rule)),
                Term::Unanswered => request.is_answered = false,
            }
        }
    }

    fn simple_request(&mut self) -> Request {
        loop {
            let production = self.rng.choice(&self.productions).unwrap().clone();
            if production.is_simple() {
                return self.produce(&production).remove(0);
            }
        }
    }

    /// Leaves the name alone and moves no argument, so the request keeps its rule, and no value
    /// lands where it would be read as a lifetime.
    fn spoil(&mut self, args: &mut Vec<Vec<u8>>, name_len: usize) {
        let junk = self.arguments.draw("junk");
        match (self.rng.choice(name_len..args.len()), self.rng.u8(..3)) {
            (Some(position), 0) => args.truncate(position),
            (Some(position), 1) => args[position] = junk,
            _ => args.push(junk),
        }
    }

    fn in_any_case(&mut self, word: &str) -> Vec<u8> {
        match self.rng.u8(..4) {
            0 => word.to_ascii_lowercase().into(),
            1 => word
                .bytes()
                .map(|byte| if self.rng.bool() { byte.to_ascii_lowercase() } else { byte })
                .collect(),
            _ => word.into(),
        }
    }
}
