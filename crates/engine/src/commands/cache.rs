//! The commands that protect the database behind the cache.

mod advice;
pub(super) mod leases;
pub(super) mod namespaces;
pub(super) mod origins;
mod previews;
mod purges;
mod rankings;

use levee_store::{MAX_TAGS, Tag};

use super::prelude::*;
use crate::cache::tag_named;
use crate::keyspace::TOO_MANY_TAGS;

pub(super) const COMMANDS: &[&[Command]] = &[
    leases::COMMANDS,
    purges::COMMANDS,
    previews::COMMANDS,
    namespaces::COMMANDS,
    origins::COMMANDS,
    rankings::COMMANDS,
    advice::COMMANDS,
];

/// The remaining arguments as tags, of which there must be some.
fn tags(args: &Args) -> Result<Vec<Tag>> {
    match args.len() {
        0 => Err(CommandError::Syntax),
        1..=MAX_TAGS => Ok(args.rest().iter().map(tag_named).collect()),
        _ => Err(TOO_MANY_TAGS),
    }
}
