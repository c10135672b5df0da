//! The string commands and options that are newer than Redis 7.4.

use super::{AROUND_A_TYPE, Mix};
use crate::comparison::arguments::Arguments;
use crate::comparison::assert_answers_as;
use crate::comparison::grammar::{Syntax, syntax};
use crate::comparison::rule::{Rule, Unit};
use crate::harness::Launch;

const OF_REDIS: &[Syntax] = &[
    syntax("DELEX key [(IFEQ | IFNE) usual | (IFDEQ | IFDNE) (digest | junk)]").often(),
    syntax("DIGEST key"),
    syntax("MSETEX (1 key usual | 2 key usual key value) [NX | XX] [PXAT unix-millis | KEEPTTL]")
        .often(),
    syntax(
        "MSETEX 2 key usual key usual {NX | XX | KEEPTTL | GET | IFEQ usual
            | EX seconds | PX millis | EXAT unix-seconds | PXAT unix-millis}",
    ),
    syntax("MSETEX 1 key usual EXAT long-ago ; EXISTS same-key").rarely(),
    syntax("MSETEX integer key usual {key usual}").rarely(),
    syntax("PEXPIRETIME key").compared(Rule::Deadline(Unit::Millis)),
    syntax("SET key usual {(IFEQ | IFNE) usual | NX | XX | GET | KEEPTTL | EX seconds}").often(),
    // Given `GET` and a bad digest, Redis replies twice.
    syntax("SET key usual {(IFDEQ | IFDNE) digest | IFEQ usual | XX | GET}").often().unspoiled(),
    syntax("SET key usual (IFDEQ | IFDNE) (digest | junk) [PX millis]"),
];

const OF_VALKEY: &[Syntax] = &[
    syntax("DELIFEQ key usual").often(),
    syntax("SET key usual [IFEQ usual] [GET]").often().unspoiled(),
];

fn draw(arguments: &mut Arguments, kind: &str) -> Option<Vec<u8>> {
    Some(match kind {
        "usual" => arguments.pick(&["v", "v", "V", "", "10"]),
        // Of `v`, of the empty string, and of nothing.
        "digest" => arguments.pick(&[
            "f7042be43fb80714",
            "F7042BE43FB80714",
            "2d06800538d394c2",
            "not hexadecimal.",
        ]),
        _ => return None,
    })
}

pub const MIX: Mix = Mix { syntaxes: &[OF_REDIS, OF_VALKEY, AROUND_A_TYPE], draw };

#[test]
fn conditional_writes_answer_as_in_current_redis() {
    let mix = Mix { syntaxes: &[OF_REDIS, AROUND_A_TYPE], draw };
    assert_answers_as(Launch::current_redis, mix, &[""]);
}

#[test]
fn conditional_writes_answer_as_in_valkey() {
    const AROUND: &[Syntax] = &[syntax("UNWATCH ; WATCH key key key ; any ; MULTI ; EXEC")];
    assert_answers_as(Launch::valkey, Mix { syntaxes: &[OF_VALKEY, AROUND], draw }, &[""]);
}
