use super::{AROUND_A_TYPE, Mix};
use crate::comparison::arguments::Arguments;
use crate::comparison::assert_answers_as_redis_does;
use crate::comparison::grammar::{Syntax, syntax};

const ENDS: &[Syntax] = &[
    syntax("(LPUSH | RPUSH) key element {element element}").often().unspoiled(),
    syntax("LPUSH key element {element}").often(),
    syntax("RPUSH key element {element element element}").often(),
    syntax("LPUSHX key element {element}"),
    syntax("RPUSHX key element {element}"),
    syntax("LPOP key [few]"),
    syntax("RPOP key [few]"),
    syntax("LMPOP (1 key | 2 key key | numkeys key key) side {COUNT few}"),
    syntax("LMOVE key (key | same-key) side side"),
    syntax("RPOPLPUSH key (key | same-key)"),
];

const MIDDLE: &[Syntax] = &[
    syntax("LINDEX key (few | index)"),
    syntax("LINSERT key (BEFORE | AFTER) element element").often(),
    syntax("LLEN key"),
    syntax("LPOS key element {RANK few | COUNT few | MAXLEN integer}").often(),
    syntax("LRANGE key index index"),
    syntax("LREM key few element"),
    syntax("LSET key position element").often(),
    syntax("LTRIM key few index"),
];

/// Redis looks at timeouts ten times a second, so these wait only in a transaction, or not at all.
const BLOCKING: &[Syntax] = &[
    syntax("MULTI ; (BLPOP | BRPOP) key {key} timeout ; EXEC"),
    syntax("MULTI ; BLMOVE key key side side timeout ; EXEC"),
    syntax("MULTI ; BRPOPLPUSH key key timeout ; EXEC"),
    syntax("MULTI ; BLMPOP timeout (1 key | 2 key key | numkeys key) side {COUNT few} ; EXEC"),
    syntax("RPUSH key element ; (BLPOP | BRPOP) same-key timeout"),
    syntax("RPUSH key element ; BLMOVE same-key key side side timeout"),
    syntax("RPUSH key element ; BLMPOP timeout 1 same-key side [COUNT few]"),
];

fn draw(arguments: &mut Arguments, kind: &str) -> Option<Vec<u8>> {
    Some(match kind {
        "element" => match arguments.rng.u8(..16) {
            0 => arguments.draw("value"),
            1 => arguments.draw("integer"),
            2..5 => vec![b'e'; *arguments.rng.choice(&[215, 216, 700, 3000, 8181, 8182]).unwrap()],
            _ => arguments.pick(&["a", "b", "ab", "", "0", "1", "01", "-1", "128", "job:12345"]),
        },
        "few" => arguments.number(
            |it| it.between(-2, 3),
            &["9223372036854775807", "-9223372036854775807", "-9223372036854775808"],
        ),
        // In a listpack, Redis keeps only the low 32 bits of the index of `LSET`.
        "position" => arguments.number(|it| it.between(-12, 12), &["2147483647", "-2147483648"]),
        "numkeys" => arguments.pick(&["0", "-1", "1", "3", "9", "x", ""]),
        "side" if arguments.rng.u8(..16) == 0 => arguments.draw("junk"),
        "side" => arguments.pick(&["LEFT", "RIGHT", "left", "Right"]),
        "timeout" if arguments.rng.u8(..4) == 0 => arguments.pick(&[
            "",
            "x",
            " 1",
            "-1",
            "-0.0001",
            "nan",
            "inf",
            "1e30",
            "9223372036854775",
            "0x10",
        ]),
        "timeout" => arguments.pick(&["0", "1", "0.5", "0.0001", "1e2"]),
        _ => return None,
    })
}

pub const MIX: Mix = Mix { syntaxes: &[ENDS, MIDDLE, BLOCKING, AROUND_A_TYPE], draw };

#[test]
fn lists_answer_as_in_redis() {
    assert_answers_as_redis_does(MIX, &["", "--list-max-listpack-size 2"]);
}
