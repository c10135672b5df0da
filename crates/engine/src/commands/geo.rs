//! The commands that treat a sorted set as an index of places.

mod members;
mod query;
mod search;
mod text;

use super::prelude::*;

pub(super) const COMMANDS: &[&[Command]] = &[members::COMMANDS, search::COMMANDS];
