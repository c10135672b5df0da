//! Sets.

mod algebra;
mod members;
mod random;

use levee_config::Config;
use levee_store::PackLimits;
use levee_store::types::set::Limits;

use super::prelude::Command;

pub(super) const COMMANDS: &[&[Command]] =
    &[members::COMMANDS, random::COMMANDS, algebra::COMMANDS];

#[inline]
pub(super) fn limits(config: &Config) -> Limits {
    let texts = PackLimits {
        max_elements: config.set_max_listpack_entries,
        max_element_bytes: config.set_max_listpack_value,
    };
    Limits { max_integers: config.set_max_intset_entries, texts }
}
