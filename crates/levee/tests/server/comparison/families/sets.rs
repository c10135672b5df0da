use super::{AROUND_A_TYPE, Mix};
use crate::comparison::arguments::Arguments;
use crate::comparison::assert_answers_as_redis_does;
use crate::comparison::grammar::{Syntax, syntax};
use crate::comparison::rule::Rule::{Custom, FirstPage, SameType, Unordered};
use crate::harness::Reply;

const MEMBERS: &[Syntax] = &[
    syntax("SADD key member {member}").often(),
    syntax("SADD key small small small {small small small}").often(),
    syntax("SCARD key"),
    syntax("SISMEMBER key member"),
    syntax("SMEMBERS key").compared(Unordered),
    syntax("SMISMEMBER key member {member}"),
    syntax("SMOVE key (key | same-key) member").often(),
    syntax("SREM key member {member member}").often(),
    syntax("SSCAN key 0 COUNT 100000 {MATCH pattern}").compared(FirstPage),
    syntax("SSCAN key (0 | 17 | X) {COUNT integer | MATCH pattern | NOVALUES | TYPE SET}")
        .compared(SameType),
];

/// A pop that had a choice would leave the servers with different sets.
const RANDOM: &[Syntax] = &[
    syntax("SPOP key (0 | -1 | 100000 | not-integer) [junk]").compared(Unordered).unspoiled(),
    syntax("DEL key ; SPOP same-key ; SADD same-key member ; SPOP same-key").rarely(),
    syntax("SRANDMEMBER key").compared(SameType),
    syntax("SRANDMEMBER key draws").compared(Custom(are_as_many)),
    syntax("SRANDMEMBER key 100000").compared(Unordered).unspoiled(),
];

const ALGEBRA: &[Syntax] = &[
    syntax("SDIFF key {key}").compared(Unordered),
    syntax("SDIFFSTORE key key {key}"),
    syntax("SINTER key {key}").compared(Unordered),
    syntax("SINTERCARD (1 key | 2 key key | 3 key key key) {LIMIT integer}"),
    syntax("SINTERCARD integer key {key}"),
    syntax("SINTERSTORE key key {key}"),
    syntax("SUNION key {key}").compared(Unordered),
    syntax("SUNIONSTORE key key {key}"),
];

/// Within these, a set's form does not depend on how a server goes about a command.
const FORMS: &[Syntax] = &[
    syntax("SADD key member").often(),
    syntax("SADD key small").often(),
    syntax("SREM key member"),
    syntax("SMOVE key key member"),
    syntax("DEL key"),
    syntax("OBJECT ENCODING key").often(),
];

pub(super) fn are_as_many(actual: &Reply, expected: &Reply) -> bool {
    expected.kind() == b'$' || actual.items().len() == expected.items().len()
}

fn draw(arguments: &mut Arguments, kind: &str) -> Option<Vec<u8>> {
    Some(match kind {
        "small" => arguments.between(-5, 25),
        "member" => match arguments.rng.u8(..16) {
            0 => arguments.draw("value"),
            1 => arguments.draw("integer"),
            2 => {
                arguments.pick(&["32767", "32768", "-32768", "-32769", "2147483647", "-2147483648"])
            }
            3 => vec![b'm'; arguments.rng.usize(63..66)],
            4..8 => {
                arguments.pick(&["a", "b", "ab", "k:1", "", "07", "-0", "eight ch", "nine char"])
            }
            _ => arguments.between(-5, 25),
        },
        "draws" => arguments
            .number(|it| it.between(-40, 40), &["9223372036854775807", "-9223372036854775808"]),
        _ => return None,
    })
}

const SETTINGS: &[&str] = &[
    "",
    "--set-max-intset-entries 12 --set-max-listpack-entries 6 --set-max-listpack-value 8",
    "--set-max-intset-entries 0 --set-max-listpack-entries 0",
];

pub const MIX: Mix = Mix { syntaxes: &[MEMBERS, RANDOM, ALGEBRA, AROUND_A_TYPE], draw };

#[test]
fn sets_answer_as_in_redis() {
    assert_answers_as_redis_does(MIX, SETTINGS);
}

#[test]
fn sets_change_form_as_in_redis() {
    assert_answers_as_redis_does(Mix { syntaxes: &[FORMS], draw }, SETTINGS);
}
