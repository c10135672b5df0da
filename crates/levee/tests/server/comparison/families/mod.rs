//! The commands that the comparison sends, one file for each family.

mod bitmaps;
mod conditions;
mod connection;
mod databases;
mod geo;
mod hashes;
mod hyperloglog;
mod keys;
mod lists;
mod sets;
mod sort;
mod sorted_sets;
mod streams;
mod strings;
mod transactions;

use super::arguments::Arguments;
use super::grammar::{Syntax, syntax};

/// Commands that are compared together.
#[derive(Clone, Copy)]
pub struct Mix {
    pub syntaxes: &'static [&'static [Syntax]],
    /// Draws the kinds of argument that only these commands have.
    pub draw: fn(&mut Arguments, &str) -> Option<Vec<u8>>,
}

pub const BASICS: Mix = Mix {
    syntaxes: &[connection::ALL, databases::ALL, keys::ALL, strings::ALL, transactions::ALL],
    draw: |_, _| None,
};

/// Between them, every command that changes a key. None leaves a connection silent.
pub const WRITERS: &[Mix] = &[
    Mix { syntaxes: &[keys::ALL, strings::ALL, transactions::ALL], ..BASICS },
    conditions::MIX,
    bitmaps::MIX,
    hyperloglog::MIX,
    hashes::MIX,
    lists::MIX,
    sets::MIX,
    sorted_sets::MIX,
    sorted_sets::BY_NAME,
    geo::MIX,
    sort::MIX,
    streams::WITHOUT_WRAPPING,
];

/// What goes with the commands of any one type, seldom enough that its values still grow.
pub const AROUND_A_TYPE: &[Syntax] = &[
    syntax("COPY key key [REPLACE]").rarely(),
    syntax("DEL key"),
    syntax("EXISTS key").rarely(),
    syntax("GET key").rarely(),
    syntax("PEXPIREAT key unix-millis").rarely(),
    syntax("RENAME key key").rarely(),
    syntax("SET A value").rarely(),
    syntax("TYPE key").rarely(),
    syntax("COMMAND GETKEYSANDFLAGS any").rarely(),
    syntax("MULTI ; any ; any ; EXEC"),
    syntax("UNWATCH ; WATCH key key key ; any ; MULTI ; EXEC"),
];
