use crate::comparison::grammar::{Syntax, syntax};

pub const ALL: &[Syntax] = &[
    syntax("DISCARD"),
    syntax("EXEC").often(),
    syntax("MULTI"),
    syntax("UNWATCH"),
    syntax("WATCH key {key}"),
    // Left to chance, a transaction is long, and most often ends in an abort.
    syntax("MULTI ; any ; any {; any} ; EXEC").often(),
    // Shows whether one command counts as a change.
    syntax("UNWATCH ; WATCH key key key ; any ; MULTI ; EXEC").often(),
];
