//! `ACL`: users and their rules.

use super::prelude::*;

pub(super) const COMMANDS: &[Command] = &[];
