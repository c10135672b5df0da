use crate::comparison::grammar::{Syntax, syntax};
use crate::comparison::rule::Rule::{self, ExceptFields, SameType};

const GREETING: Rule = ExceptFields(&["id", "version"]);

pub const ALL: &[Syntax] = &[
    // No wrong user: Redis 7.4 does not answer a failed login that has replies queued ahead of it.
    syntax("AUTH [name | default-user name | junk junk junk]").unspoiled().rarely(),
    syntax("HELLO [(2 | 3 | 3) {AUTH default-user name | SETNAME name | junk} [AUTH | SETNAME]]")
        .compared(GREETING)
        .unspoiled(),
    syntax("ECHO value").rarely(),
    syntax("HELLO (0 | 1 | 4 | -1 | not-integer)").compared(GREETING).rarely(),
    syntax("PING [value]").rarely(),
    syntax("RESET").rarely(),
    // Clients.
    syntax("CLIENT [junk {junk}]").rarely(),
    syntax("CLIENT GETNAME"),
    syntax("CLIENT (ID | INFO | HELP)").compared(SameType).rarely(),
    syntax("CLIENT NO-EVICT (ON | OFF)").rarely(),
    syntax("CLIENT NO-TOUCH (ON | OFF)").rarely(),
    syntax("CLIENT SETINFO (LIB-NAME | LIB-VER) name").rarely(),
    syntax("CLIENT SETNAME name"),
    syntax("CLIENT UNPAUSE").rarely(),
    // Only forms that kill and pause no one.
    syntax("CLIENT KILL (junk | ID (0 | -1 | not-integer) | TYPE junk | USER junk)").rarely(),
    syntax("CLIENT KILL ID 999999 {SKIPME (YES | NO | junk) | ADDR junk | MAXAGE integer}")
        .rarely(),
    syntax("CLIENT LIST (junk | TYPE junk | ID not-integer)").compared(SameType).rarely(),
    syntax("CLIENT PAUSE (-1 | not-integer | 0 junk)").rarely(),
    // Silence inside a transaction would leave the reply to `EXEC` short, so end that first.
    syntax("DISCARD ; ~CLIENT REPLY OFF {; ~INCR key | ; ~GET key | ; ~NOSUCH} ; CLIENT REPLY ON")
        .rarely(),
    syntax("DISCARD ; ~CLIENT REPLY SKIP ; ~(INCR key | GET | NOSUCH) ; PING").rarely(),
    syntax("CLIENT REPLY (ON | junk)").rarely(),
    // Commands about commands, and commands that do not exist.
    syntax("COMMAND GETKEYS any"),
    syntax("COMMAND GETKEYSANDFLAGS any"),
    syntax("COMMAND junk {junk}").unspoiled().rarely(),
    syntax("CONFIG [junk]").rarely(),
    syntax("(NOSUCH | junk) {junk | key}"),
];
