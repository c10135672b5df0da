//! Redis leaves the order of some results open, so each line here avoids depending on it: that of
//! a set under `nosort`, and that of equal weights under `BY` with `ALPHA`.

use super::Mix;
use crate::comparison::arguments::Arguments;
use crate::comparison::assert_answers_as_redis_does;
use crate::comparison::grammar::{Syntax, syntax};
use crate::comparison::rule::Rule::Unordered;

const ALL: &[Syntax] = &[
    syntax("RPUSH (source | list) element {element element}").often(),
    syntax("SADD source element {element element}"),
    syntax("ZADD (source | ranked) small element {small element}").often(),
    syntax("SET weight-key element").often(),
    syntax("HSET hash-key field element").often(),
    syntax("DEL (source | weight-key | hash-key)").often(),
    syntax("PEXPIREAT source unix-millis").rarely(),
    syntax("(SORT | SORT_RO) source {ASC | DESC | LIMIT index index | GET column} [ALPHA]").often(),
    syntax("(SORT | SORT_RO) source {BY weight | DESC} {LIMIT index index | GET column | ASC}")
        .often()
        .unspoiled(),
    syntax(
        "SORT source {STORE source | DESC | GET column} [ALPHA | BY weight] {LIMIT small small}",
    )
    .often()
    .unspoiled(),
    syntax("SORT source BY NOSORT {BY weight | DESC | ALPHA | LIMIT small small} STORE source")
        .unspoiled(),
    syntax("SORT source BY strings ALPHA GET strings {DESC | LIMIT small small}").unspoiled(),
    syntax("SORT source BY fields ALPHA GET fields {DESC | LIMIT small small}").unspoiled(),
    syntax("SORT source BY (NOSORT | #) {DESC | GET column}").compared(Unordered).unspoiled(),
    syntax("SORT ordered BY NOSORT {DESC | LIMIT index index | GET column | STORE source}")
        .unspoiled(),
    syntax("(SORT | SORT_RO) source (BY | GET | STORE | LIMIT [index] | STORE source junk)")
        .rarely()
        .unspoiled(),
    syntax("COMMAND GETKEYSANDFLAGS any").rarely(),
    syntax("MULTI ; any ; any ; EXEC"),
    syntax("UNWATCH ; WATCH source ; any ; MULTI ; EXEC"),
];

/// None is out of a double's range: after one that is, Redis refuses others for a while.
fn element(arguments: &mut Arguments) -> Vec<u8> {
    match arguments.rng.u8(..64) {
        0 => arguments.pick(&["a", "B", "é", "1 ", "nan", "long prefix 1", "long prefix 2"]),
        1..10 => arguments
            .pick(&["", " 1", "+1", "01", "-0", "1.5", "-.5", "1e3", "0x10", "inf", "-inf"]),
        10..13 => arguments.pick(&["9007199254740992", "9007199254740993", "-9007199254740993"]),
        _ => arguments.between(-2, 12),
    }
}

fn draw(arguments: &mut Arguments, kind: &str) -> Option<Vec<u8>> {
    const WEIGHTS: &[&str] = &["w*", "h*->f", "h*->g", "h*", "w*->f", "h*->", "w**", "*"];
    Some(match kind {
        "source" => arguments.pick(&["a", "b", "c", "d", "e", "f", "w1"]),
        "ordered" => arguments.pick(&["list", "ranked"]),
        "list" | "ranked" => kind.into(),
        "element" => element(arguments),
        "small" => arguments.between(-1, 8),
        "weight-key" => [b"w".to_vec(), element(arguments)].concat(),
        "hash-key" => [b"h".to_vec(), element(arguments)].concat(),
        "field" => arguments.pick(&["f", "g"]),
        "weight" => arguments.pick(WEIGHTS),
        "column" => arguments.pick(&[WEIGHTS, &["#", "#", "w1", ""]].concat()),
        "strings" => "w*".into(),
        "fields" => "h*->f".into(),
        _ => return None,
    })
}

pub const MIX: Mix = Mix { syntaxes: &[ALL], draw };

#[test]
fn sort_answers_as_in_redis() {
    let tiny = "--list-max-listpack-size 2 --set-max-intset-entries 2 --set-max-listpack-entries 2 \
                --zset-max-listpack-entries 2 --hash-max-listpack-entries 1";
    assert_answers_as_redis_does(MIX, &["", tiny]);
}
