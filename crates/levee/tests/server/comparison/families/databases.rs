use crate::comparison::grammar::{Syntax, syntax};

pub const ALL: &[Syntax] = &[
    syntax("DBSIZE"),
    syntax("FLUSHALL {SYNC | ASYNC}").rarely(),
    syntax("FLUSHDB {SYNC | ASYNC}").rarely(),
    syntax("SELECT db"),
    syntax("SWAPDB db db"),
];
