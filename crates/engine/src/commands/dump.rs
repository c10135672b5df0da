//! `DUMP` and `RESTORE`: a value in the form that a snapshot holds it.

use super::prelude::*;

pub(super) const COMMANDS: &[Command] = &[];
