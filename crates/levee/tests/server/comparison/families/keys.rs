use crate::comparison::grammar::{Syntax, syntax};
use crate::comparison::rule::Rule::{Deadline, FirstPage, Remaining, SameType, Unordered};
use crate::comparison::rule::Unit::{Millis, Seconds};

pub const ALL: &[Syntax] = &[
    syntax("COPY key key {DB db | REPLACE}").often(),
    syntax("DEL key {key}"),
    syntax("DUMP key").compared(SameType),
    syntax("EXISTS key {key}"),
    syntax("EXPIRE key seconds {NX | XX | GT | LT}").often(),
    syntax("EXPIREAT key unix-seconds {NX | XX | GT | LT}"),
    syntax("EXPIREAT key long-ago [NX | XX | GT | LT]").rarely(),
    syntax("EXPIRETIME key").compared(Deadline(Seconds)),
    syntax("KEYS pattern").compared(Unordered).often(),
    syntax("MOVE key db"),
    syntax("OBJECT [junk [key]]").rarely(),
    // These tell how a server keeps a value, which is its own affair.
    syntax("OBJECT (ENCODING | REFCOUNT | IDLETIME | FREQ) key").compared(SameType),
    syntax("OBJECT HELP").compared(SameType).rarely(),
    syntax("PERSIST key"),
    syntax("PEXPIRE key millis {NX | XX | GT | LT}"),
    syntax("PEXPIREAT key unix-millis {NX | XX | GT | LT}"),
    syntax("PEXPIREAT key long-ago [NX | XX | GT | LT]").rarely(),
    syntax("PEXPIRETIME key").compared(Deadline(Millis)),
    syntax("PTTL key").compared(Remaining(Millis)),
    syntax("RANDOMKEY").compared(SameType),
    syntax("RENAME key key"),
    syntax("RENAMENX key key"),
    syntax("RESTORE key (0 | integer) junk {REPLACE | ABSTTL | IDLETIME integer | FREQ integer}")
        .rarely(),
    syntax("SCAN 0 COUNT 100000 {MATCH pattern | TYPE (STRING | HASH | junk)}").compared(FirstPage),
    syntax("SCAN (0 | 17 | 18446744073709551615) {COUNT integer | MATCH pattern | NOVALUES}")
        .compared(SameType),
    syntax("SCAN (X | 1.5 | 18446744073709551616)").compared(SameType).rarely(),
    syntax("TOUCH key {key}"),
    syntax("TTL key").compared(Remaining(Seconds)),
    syntax("TYPE key"),
    syntax("UNLINK key {key}"),
];
