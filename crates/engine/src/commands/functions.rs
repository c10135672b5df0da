//! `FUNCTION` and `FCALL`.

use super::prelude::*;

pub(super) const COMMANDS: &[Command] = &[];
