use crate::comparison::grammar::{Syntax, syntax};

pub const ALL: &[Syntax] = &[
    syntax("APPEND key value").often(),
    syntax("DECR key"),
    syntax("DECRBY key integer"),
    syntax("GET key").often(),
    syntax("GETDEL key"),
    syntax("GETEX key {EX seconds | PX millis | EXAT unix-seconds | PXAT unix-millis | PERSIST}"),
    syntax("GETEX key (EXAT long-ago | PXAT long-ago | KEEPTTL | NX | GET)").rarely(),
    syntax("GETRANGE key index index").often(),
    syntax("GETSET key value"),
    syntax("INCR key"),
    syntax("INCRBY key integer"),
    syntax("INCRBYFLOAT key float").often(),
    syntax("LCS key key {LEN | IDX | MINMATCHLEN integer | WITHMATCHLEN}"),
    syntax("LCS key key IDX [MINMATCHLEN (1 | 2 | 3)] [WITHMATCHLEN]"),
    syntax("MGET key {key}"),
    syntax("MSET key value {key value}").often(),
    syntax("MSETNX key value {key value}"),
    syntax("PSETEX key millis value"),
    syntax("SET key value").often(),
    syntax(
        "SET key value [NX | XX] [GET]
            [EX seconds | PX millis | EXAT unix-seconds | PXAT unix-millis | KEEPTTL]",
    )
    .often(),
    syntax(
        "SET key value {NX | XX | GET | KEEPTTL | PERSIST
            | EX seconds | PX millis | EXAT unix-seconds | PXAT unix-millis}",
    )
    .often(),
    // Redis counts such a key in `DBSIZE` until something notices that it has expired.
    syntax("SET key value [NX | XX] [GET] (EXAT | PXAT) long-ago ; EXISTS same-key"),
    syntax("SETEX key seconds value"),
    syntax("SETNX key value"),
    syntax("SETRANGE key offset value").often(),
    syntax("STRLEN key"),
    syntax("SUBSTR key index index"),
];
