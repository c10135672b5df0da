//! `EVAL` and `SCRIPT`.

use super::prelude::*;

pub(super) const COMMANDS: &[Command] = &[];
