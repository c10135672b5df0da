//! `LATENCY`: what has been slow.

use super::prelude::*;

pub(super) const COMMANDS: &[Command] = &[];
