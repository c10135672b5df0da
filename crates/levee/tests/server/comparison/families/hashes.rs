use super::{AROUND_A_TYPE, Mix};
use crate::comparison::arguments::Arguments;
use crate::comparison::grammar::{Syntax, syntax};
use crate::comparison::rule::Rule::{self, Custom, SameType, Unordered, UnorderedPairs};
use crate::comparison::rule::Unit::{Millis, Seconds};
use crate::comparison::{assert_answers_as, assert_answers_as_redis_does};
use crate::harness::{Launch, Reply};

/// In both Redis 7.4 and 8.
const SHARED: &[Syntax] = &[
    syntax("HSET key field text {field text}").often(),
    syntax("HSET key field text field text field text field text field text").often(),
    syntax("HMSET key field text {field text}"),
    syntax("HSETNX key field text"),
    syntax("HGET key field"),
    syntax("HMGET key field {field}"),
    syntax("HDEL key field {field}").often(),
    syntax("HLEN key"),
    syntax("HSTRLEN key field"),
    syntax("HEXISTS key field"),
    syntax("HINCRBY key field integer").often(),
];

const CLASSIC: &[Syntax] = &[
    syntax("OBJECT ENCODING key").often(),
    syntax("HINCRBYFLOAT key field float").often(),
    syntax("HRANDFIELD key").compared(SameType),
    syntax("HRANDFIELD key pick-count [WITHVALUES]").compared(Custom(same_shape)),
    syntax("HRANDFIELD key 1000").compared(Unordered).unspoiled(),
    syntax("HSCAN key 0 COUNT 1000 {MATCH pattern | NOVALUES | TYPE HASH}")
        .compared(Rule::FirstPage),
    syntax("HSCAN key (0 | 17 | X) {COUNT integer | MATCH pattern}").compared(SameType),
    syntax("HEXPIRE key seconds [NX | XX | GT | LT] FIELDS (1 field | 3 field field field)"),
    syntax("HPEXPIRE key millis [NX | XX | GT | LT] FIELDS (1 field | 3 field field field)"),
    syntax("HEXPIREAT key unix-seconds [NX | XX | GT | LT] FIELDS 3 field field field").often(),
    syntax("HPEXPIREAT key field-millis [NX | XX | GT | LT] FIELDS 3 field field field").often(),
    syntax("(HEXPIREAT | HPEXPIREAT) key long-ago [NX | XX | GT | LT] FIELDS 2 field field"),
    syntax("HEXPIRE key seconds {NX | GT} [FIELDS] field-count {field}"),
    syntax("(HPERSIST | HTTL) key [FIELDS] field-count {field}").compared(Custom(same_shape)),
    syntax("HPERSIST key FIELDS (1 field | 3 field field field)"),
    syntax("HTTL key FIELDS 3 field field field")
        .compared(Custom(|a, b| each(Rule::Remaining(Seconds), a, b))),
    syntax("HPTTL key FIELDS 3 field field field")
        .compared(Custom(|a, b| each(Rule::Remaining(Millis), a, b))),
    syntax("HEXPIRETIME key FIELDS 3 field field field")
        .compared(Custom(|a, b| each(Rule::Deadline(Seconds), a, b))),
    HPEXPIRETIME.often(),
];

const NEWER: &[Syntax] = &[
    // Redis 8 names the encodings of strings by other rules.
    syntax("OBJECT ENCODING key").compared(Custom(|a, b| is_string(a) && is_string(b))).often(),
    syntax("HGETDEL key FIELDS (1 field | 3 field field field)"),
    syntax("HGETDEL key [FIELDS] field-count {field}"),
    syntax(
        "HGETEX key [EX seconds | PX millis | EXAT unix-seconds | PXAT field-millis | PERSIST
            | PXAT long-ago] FIELDS (1 field | 3 field field field)",
    )
    .often(),
    syntax(
        "HSETEX key [FNX | FXX] [EX seconds | PX millis | EXAT unix-seconds | PXAT field-millis
            | KEEPTTL | EXAT long-ago] FIELDS (1 field text | 2 field text field text)",
    )
    .often(),
    syntax(
        "(HGETEX | HSETEX) key {EX seconds | PERSIST | KEEPTTL | FNX | FXX}
            [FIELDS field-count {field}] {PXAT field-millis | FNX | FIELDS 1 field} [EX | FIELDS]",
    )
    .often(),
    HPEXPIRETIME.often(),
];

const HPEXPIRETIME: Syntax = syntax("HPEXPIRETIME key FIELDS 3 field field field")
    .compared(Custom(|a, b| each(Rule::Deadline(Millis), a, b)));

const IN_ANY_ORDER: &[Syntax] = &[
    syntax("(HKEYS | HVALS) key").compared(Unordered),
    syntax("HGETALL key").compared(UnorderedPairs),
];

/// For hashes that stay small.
const IN_ORDER: &[Syntax] = &[
    syntax("(HKEYS | HVALS | HGETALL) key").often(),
    syntax("HRANDFIELD key 1000 [WITHVALUES]").unspoiled(),
    syntax("HSCAN key (0 | 17) {COUNT integer | MATCH pattern | NOVALUES}"),
];

fn each(rule: Rule, actual: &Reply, expected: &Reply) -> bool {
    let (actual, expected) = (actual.items(), expected.items());
    actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, b)| rule.accepts(a, b))
}

fn is_string(encoding: &Reply) -> bool {
    matches!(encoding.text(), "embstr" | "raw")
}

fn same_shape(actual: &Reply, expected: &Reply) -> bool {
    actual.kind() != b'*' || each(Rule::SameType, actual, expected)
}

fn draw(arguments: &mut Arguments, kind: &str) -> Option<Vec<u8>> {
    Some(match kind {
        "field" if arguments.rng.u8(..100) == 0 => vec![b'f'; arguments.rng.usize(63..=65)],
        "field" => {
            arguments.pick(&["a", "A", "b", "k:1", "", "\0\r\n", "1", "01", "-7", "4096", "ab"])
        }
        "text" => match arguments.rng.u8(..100) {
            0 => vec![b'v'; *arguments.rng.choice(&[64, 64, 65, 253, 9000]).unwrap()],
            1..40 => arguments.draw("integer"),
            40..60 => arguments.draw("float"),
            _ => arguments.pick(&["", "x", "some text"]),
        },
        "field-count" => arguments.number(|it| it.between(0, 3), &["-1", "4294967297"]),
        "pick-count" => arguments.number(
            |it| it.between(-15, 15),
            &["9223372036854775807", "4611686018427387903", "-9223372036854775808"],
        ),
        "field-millis" if arguments.rng.u8(..16) == 0 => {
            arguments.pick(&["70368744177663", "70368744177664"])
        }
        "field-millis" => arguments.draw("unix-millis"),
        _ => return None,
    })
}

const THRESHOLDS: &[&str] = &[
    "",
    "--hash-max-listpack-entries 0",
    "--hash-max-listpack-entries 4",
    "--hash-max-listpack-value 8",
];

pub const MIX: Mix = Mix { syntaxes: &[SHARED, CLASSIC, NEWER, AROUND_A_TYPE], draw };

#[test]
fn hashes_answer_as_in_redis() {
    let mix = Mix { syntaxes: &[SHARED, CLASSIC, IN_ANY_ORDER, AROUND_A_TYPE], draw };
    assert_answers_as_redis_does(mix, THRESHOLDS);
}

#[test]
fn small_hashes_are_listed_in_the_same_order_as_in_redis() {
    let draw = |arguments: &mut Arguments, kind: &str| {
        std::iter::repeat_with(|| draw(arguments, kind))
            .find(|drawn| drawn.as_ref().is_none_or(|drawn| drawn.len() < 300))?
    };
    let settings = &["--hash-max-listpack-value 1000"];
    assert_answers_as_redis_does(Mix { syntaxes: &[SHARED, CLASSIC, IN_ORDER], draw }, settings);
    let newer = Mix { syntaxes: &[SHARED, NEWER, IN_ORDER], draw };
    assert_answers_as(Launch::current_redis, newer, settings);
}

#[test]
fn newer_hash_commands_answer_as_in_current_redis() {
    let mix = Mix { syntaxes: &[SHARED, NEWER, IN_ANY_ORDER, AROUND_A_TYPE], draw };
    assert_answers_as(Launch::current_redis, mix, THRESHOLDS);
}
