use super::sets::are_as_many;
use super::{AROUND_A_TYPE, Mix};
use crate::comparison::arguments::Arguments;
use crate::comparison::assert_answers_as_redis_does;
use crate::comparison::grammar::{Syntax, syntax};
use crate::comparison::rule::Rule::{Custom, FirstPage, SameType, Unordered};
use crate::harness::Reply;

const MEMBERS: &[Syntax] = &[
    syntax("ZADD key score member score member {score member score member}").often(),
    syntax("ZADD key score member score member score member {score member}").often(),
    syntax("ZADD key {NX | XX | GT | LT | CH | INCR} score member [score member]").often(),
    syntax("ZINCRBY key (score | score | score | NX) member").often(),
    syntax("ZREM key member {member}"),
    syntax("ZCARD key"),
    syntax("ZSCORE key member"),
    syntax("ZMSCORE key member {member}"),
    syntax("(ZRANK | ZREVRANK) key member [WITHSCORE] [WITHSCORE]").unspoiled(),
    syntax("ZRANK key member [WITHSCORE]"),
    syntax("OBJECT ENCODING key").compared(Custom(is_of_another_type)),
];

const RANGES: &[Syntax] = &[
    syntax("ZCOUNT key bound bound"),
    syntax("ZRANGE key rank rank {REV | WITHSCORES | LIMIT rank rank}"),
    syntax("ZRANGE key bound bound BYSCORE {REV | WITHSCORES | LIMIT rank rank}").often(),
    syntax("ZRANGE key bound bound {BYSCORE | BYSCORE BYLEX | REV}"),
    syntax("ZRANGESTORE key key rank rank {REV | WITHSCORES | LIMIT rank rank}"),
    syntax("ZRANGESTORE key key bound bound BYSCORE {REV | LIMIT rank rank}"),
    syntax("ZREVRANGE key rank rank {WITHSCORES | LIMIT rank rank | REV}"),
    syntax("ZRANGEBYSCORE key bound bound {WITHSCORES | LIMIT rank rank}"),
    syntax("ZREVRANGEBYSCORE key bound bound {WITHSCORES | LIMIT rank rank | BYSCORE}"),
    syntax("ZREMRANGEBYRANK key rank rank"),
    syntax("ZREMRANGEBYSCORE key bound bound"),
];

/// In a transaction, a command that would wait times out at once.
const POPS: &[Syntax] = &[
    syntax("ZPOPMIN key [rank]"),
    syntax("ZPOPMAX key [rank]"),
    syntax("MULTI ; (BZPOPMIN | BZPOPMAX) key {key} timeout ; EXEC"),
    syntax("ZMPOP (1 key | 2 key key | numkeys key) (MIN | MAX) [COUNT rank] [COUNT 1]"),
    syntax("MULTI ; BZMPOP timeout (2 key key | numkeys key) (MIN | MAX) [COUNT rank] ; EXEC"),
];

const SAMPLES: &[Syntax] = &[
    syntax("ZRANDMEMBER key").compared(SameType),
    syntax("ZRANDMEMBER key draws [WITHSCORES]").compared(Custom(are_as_many)),
    syntax("ZRANDMEMBER key 100000 [WITHSCORES]").compared(Unordered).unspoiled(),
    syntax("ZRANDMEMBER key -4611686018427387904 WITHSCORES").rarely().unspoiled(),
    syntax("ZSCAN key 0 COUNT 100000 {MATCH pattern}").compared(FirstPage),
    syntax("ZSCAN key (0 | 17 | X) {COUNT integer | MATCH pattern | NOVALUES}").compared(SameType),
];

const ALGEBRA: &[Syntax] = &[
    syntax("DEL key ; SADD same-key member member {member member}").rarely(),
    syntax("ZUNION 2 key key {WEIGHTS score score | AGGREGATE aggregate} [WITHSCORES]"),
    syntax("ZINTER 2 key key {WEIGHTS score score | AGGREGATE aggregate} [WITHSCORES]"),
    syntax("(ZUNION | ZINTER | ZDIFF) 3 key key (key | same-key) WITHSCORES").unspoiled(),
    syntax("ZDIFF (1 key | 2 key key | 6 key key key key key key) [WITHSCORES | WEIGHTS 1]"),
    syntax("ZUNIONSTORE key 3 key key key {WEIGHTS score score score | AGGREGATE aggregate}"),
    syntax("ZINTERSTORE key 2 key (key | same-key) {WEIGHTS score score | AGGREGATE aggregate}"),
    syntax("ZDIFFSTORE key (1 key | 2 key key) [WITHSCORES | AGGREGATE aggregate]"),
    syntax("ZINTERCARD (1 key | 2 key key | 3 key key key) {LIMIT rank}"),
    syntax("(ZUNION | ZINTER | ZDIFF | ZINTERCARD) numkeys key [key] [LIMIT 1 | WITHSCORES]")
        .unspoiled(),
    syntax("(ZUNIONSTORE | ZINTERSTORE | ZDIFFSTORE) key numkeys key [key]").unspoiled(),
];

/// Ranges of names mean something only where all the scores are equal.
const NAMES: &[Syntax] = &[
    syntax("ZADD key 0 member 0 member {0 member 0 member}").often(),
    syntax("ZLEXCOUNT key name-bound name-bound"),
    syntax("ZRANGE key name-bound name-bound BYLEX {REV | LIMIT rank rank | WITHSCORES}"),
    syntax("ZRANGESTORE key key name-bound name-bound BYLEX {REV | LIMIT rank rank}"),
    syntax("ZRANGEBYLEX key name-bound name-bound {LIMIT rank rank}"),
    syntax("ZREVRANGEBYLEX key name-bound name-bound {LIMIT rank rank | WITHSCORES}"),
    syntax("ZREMRANGEBYLEX key name-bound name-bound"),
];

const ODD_SCORES: &[&str] = &[
    "inf",
    "+inf",
    "-inf",
    "-Infinity",
    "1e308",
    "1e309",
    "5e-324",
    "1e-400",
    "0x1.8p1",
    "1e23",
    "9007199254740993",
    "4611686018427387905",
    "9223372036854775807",
    "1\0",
];

/// The other types' encodings are for their own tests to judge.
fn is_of_another_type(_: &Reply, expected: &Reply) -> bool {
    expected.kind() == b'$' && !["listpack", "skiplist"].contains(&expected.text())
}

fn draw(arguments: &mut Arguments, kind: &str) -> Option<Vec<u8>> {
    let roll = arguments.rng.u8(..64);
    Some(match (kind, roll) {
        ("member", 0) => vec![b'm'; *arguments.rng.choice(&[64, 65, 255, 256, 9000]).unwrap()],
        ("member", 1..3) => arguments.draw("integer"),
        ("member", 3..30) => {
            arguments.pick(&["a", "b", "ab", "k:1", "", "07", "\0", "é", "nine char"])
        }
        ("member", _) => arguments.between(-5, 25),
        ("score", 0..4) => arguments.draw("float"),
        ("score", 4..8) => arguments.pick(ODD_SCORES),
        ("score", 8..12) => format!("{:e}", f64::from_bits(arguments.rng.u64(..))).into(),
        ("score", 12..20) => (arguments.rng.f64() * 20.0).to_string().into(),
        ("score", 20..28) => format!("{}e-2", arguments.rng.i32(-500..900)).into(),
        ("score", _) => arguments.between(-4, 8),
        ("bound", ..16) => arguments.pick(&["-inf", "+inf", "(-inf", "(inf"]),
        ("bound", _) => [arguments.pick(&["", "("]), draw(arguments, "score")?].concat(),
        ("name-bound", ..16) => arguments.pick(&["-", "+", "-", "+", "", "+x", "-\0x", "a"]),
        ("name-bound", _) => [arguments.pick(&["[", "("]), draw(arguments, "member")?].concat(),
        ("rank", ..8) => arguments.draw("index"),
        ("rank", _) => arguments.between(-3, 6),
        ("numkeys", _) => arguments.pick(&["1", "2", "1", "2", "3", "0", "-1", "x"]),
        ("aggregate", _) => arguments.pick(&["sum", "MIN", "Max", "SUM", "min", "MAX", "mean"]),
        ("timeout", _) => arguments.pick(&["0", "1", "0.5", "0", "1", "-1", "x", "1e30"]),
        ("draws", _) => arguments
            .number(|it| it.between(-40, 40), &["9223372036854775807", "-9223372036854775808"]),
        _ => return None,
    })
}

const SETTINGS: &[&str] = &[
    "",
    "--zset-max-listpack-entries 6 --zset-max-listpack-value 8",
    "--zset-max-listpack-entries 0",
];

pub const MIX: Mix =
    Mix { syntaxes: &[MEMBERS, RANGES, POPS, SAMPLES, ALGEBRA, AROUND_A_TYPE], draw };
pub const BY_NAME: Mix = Mix { syntaxes: &[NAMES, AROUND_A_TYPE], draw };

#[test]
fn sorted_sets_answer_as_in_redis() {
    assert_answers_as_redis_does(MIX, SETTINGS);
}

#[test]
fn ranges_of_names_answer_as_in_redis() {
    assert_answers_as_redis_does(BY_NAME, SETTINGS);
}
