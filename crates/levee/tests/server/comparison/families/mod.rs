//! The commands that the comparison sends, one file for each family.

mod connection;
mod databases;
mod keys;
mod strings;
mod transactions;

use super::grammar::Syntax;

pub const ALL: &[&[Syntax]] =
    &[connection::ALL, databases::ALL, keys::ALL, strings::ALL, transactions::ALL];
