//! No id here comes from the clock, and no entry is idle for as long as a claim asks, unless it
//! was backdated by more.

use super::{AROUND_A_TYPE, Mix};
use crate::comparison::arguments::Arguments;
use crate::comparison::assert_answers_as_redis_does;
use crate::comparison::grammar::{Syntax, syntax};
use crate::comparison::rule::Rule::{Custom, SameType};
use crate::harness::{PATIENCE, Reply};

const WRITES: &[Syntax] = &[
    syntax("XADD stream [NOMKSTREAM] new-id fields datum").often(),
    syntax("XADD stream new-id fields datum ; XADD same-key new-id fields datum {fields datum}")
        .often(),
    syntax(
        "XADD stream next-id A datum B datum ; XADD same-key next-id A datum B datum ; \
         XADD same-key next-id A datum B datum ; XADD same-key next-id A datum B datum",
    )
    .often(),
    syntax("XADD stream {MAXLEN [mode] length | MINID [mode] id | LIMIT count} new-id A datum"),
    syntax("XDEL stream id {id}").often(),
    syntax("XTRIM stream (MAXLEN [mode] length | MINID [mode] id) [LIMIT count]"),
    syntax("XTRIM stream {MAXLEN [mode] length | MINID [mode] id | LIMIT count}").rarely(),
    syntax("XSETID stream id {ENTRIESADDED length | MAXDELETEDID id}"),
];

const READS: &[Syntax] = &[
    syntax("XLEN stream"),
    syntax("(XRANGE | XREVRANGE) stream bound bound {COUNT count}").often(),
    syntax("XREAD {COUNT count} STREAMS (stream position | stream stream position position)"),
    syntax("XREAD [BLOCK bad-timeout | NOACK | GROUP G C] STREAMS stream [position]").rarely(),
    syntax("MULTI ; XREAD BLOCK 0 STREAMS stream position ; EXEC"),
    syntax("XINFO STREAM stream [FULL [COUNT count]]").compared(Custom(agree)).often(),
    syntax("OBJECT ENCODING B").rarely(),
];

const GROUPS: &[Syntax] = &[
    syntax("XGROUP CREATE stream group start {MKSTREAM | ENTRIESREAD count}").often(),
    syntax("XGROUP SETID stream group start {ENTRIESREAD count}"),
    syntax("XGROUP DESTROY stream group").rarely(),
    syntax("XGROUP (CREATECONSUMER | DELCONSUMER) stream group consumer"),
    syntax("(XGROUP | XINFO) (HELP | junk)").compared(SameType).rarely(),
    syntax("XREADGROUP GROUP group consumer COUNT count [NOACK] STREAMS stream cursor").often(),
    syntax("XREADGROUP GROUP group consumer COUNT 1 STREAMS stream cursor ; XINFO GROUPS same-key")
        .often(),
    syntax("XREADGROUP [NOACK] GROUP group consumer STREAMS stream stream cursor cursor"),
    syntax("MULTI ; XREADGROUP GROUP group consumer BLOCK 0 STREAMS stream cursor ; EXEC"),
    syntax("XACK stream group id {id}").often(),
    syntax("XPENDING stream group"),
    syntax("XPENDING stream group [IDLE min-idle] bound bound count [consumer]")
        .compared(Custom(agree))
        .often(),
    syntax(
        "XCLAIM stream group consumer min-idle id {id} \
         {IDLE idle | TIME time | RETRYCOUNT count | FORCE | JUSTID | LASTID id}",
    )
    .often(),
    syntax("XAUTOCLAIM stream group consumer min-idle bound {COUNT few | JUSTID}").often(),
    syntax("XINFO GROUPS stream").often(),
    syntax("XINFO CONSUMERS stream group").compared(Custom(agree)),
];

const SYNTAXES: &[&[Syntax]] = &[WRITES, READS, GROUPS, AROUND_A_TYPE];

const ODD_IDS: &[&str] = &[
    "0",
    "0-0",
    "0-1",
    "-",
    "+",
    "",
    "1-",
    "-1",
    "1--1",
    "1--0",
    "1-2-3",
    "+3-+1",
    " 03- 01",
    "3 ",
    "2-*",
    "2-18446744073709551615",
    "18446744073709551616",
];
const LAST_IDS: &[&str] = &["18446744073709551615-18446744073709551615", "18446744073709551615"];

fn draw(arguments: &mut Arguments, kind: &str) -> Option<Vec<u8>> {
    let one_in = |arguments: &mut Arguments, chances: u16| arguments.rng.u16(..chances) == 0;
    Some(match kind {
        // Nearly always one of a few keys, so that their streams grow.
        "stream" => loop {
            let key = arguments.draw("key");
            if matches!(&key[..], b"b" | b"ab") || one_in(arguments, 12) {
                break key;
            }
        },
        "id" if one_in(arguments, 400) => arguments.pick(LAST_IDS),
        "id" if one_in(arguments, 20) => arguments.pick(ODD_IDS),
        "id" if one_in(arguments, 6) => arguments.between(0, 6),
        "id" => [arguments.between(0, 6), arguments.between(0, 7)].join(&b'-'),
        "next-id" => [arguments.between(0, 6), "*".into()].join(&b'-'),
        "new-id" if arguments.rng.bool() => draw(arguments, "next-id")?,
        "bound" if one_in(arguments, 2) => arguments.pick(&["-", "+"]),
        "bound" if one_in(arguments, 3) => ["(".into(), draw(arguments, "id")?].concat(),
        "position" if one_in(arguments, 3) => arguments.pick(&["$", "+", "+", ">"]),
        "start" if arguments.rng.bool() => arguments.pick(&["$", "0"]),
        "cursor" if one_in(arguments, 30) => arguments.pick(&["$", "+"]),
        "cursor" if !one_in(arguments, 4) => ">".into(),
        "new-id" | "bound" | "position" | "start" | "cursor" => draw(arguments, "id")?,

        "fields" => arguments.pick(&["a", "a", "a", "b", "7", ""]),
        "datum" => arguments.draw("integer"),
        "group" => arguments.pick(&["g", "g", "g", "g", "", "h\0\r\n"]),
        "consumer" => arguments.pick(&["alice", "bob", "al", ""]),
        "mode" => arguments.pick(&["~", "~", "="]),
        "length" => arguments.number(|it| it.between(0, 24), &["-1", "9223372036854775807"]),
        "count" => arguments.number(|it| it.between(0, 5), &["-1", "-2", "9223372036854775807"]),
        "few" => arguments.number(|it| it.between(1, 3), &["0", "576460752303423488"]),
        "bad-timeout" => arguments.pick(&["-1", "0.5", "9223372036854775807"]),
        "min-idle" => arguments.pick(&["0", "0", "0", "-5", "3600000", "x"]),
        "idle" => arguments.pick(&["0", "7200000", "-5", "9223372036854775807", "x"]),
        "time" => arguments.pick(&["0", "1000", "-1", "9000000000000", "x"]),
        _ => return None,
    })
}

/// Equal, but for times and for the shape of Redis's radix tree.
fn agree(actual: &Reply, expected: &Reply) -> bool {
    let (Reply::Aggregate(kind, actual), Reply::Aggregate(expected_kind, expected)) =
        (actual, expected)
    else {
        return actual == expected;
    };
    let is_pending = matches!(&expected[..], [Reply::Blob(..), .., Reply::Line(b':', _)]);
    let agrees_at = |at: usize| {
        let label = match at.checked_sub(1).map(|before| &expected[before]) {
            Some(Reply::Blob(_, label)) => &label[..],
            _ => b"",
        };
        let is_time = matches!(label, b"idle" | b"inactive" | b"seen-time" | b"active-time")
            || is_pending && expected.len() <= 4 && at + 2 == expected.len();
        match (&actual[at], &expected[at]) {
            _ if label == b"radix-tree-nodes" => true,
            (actual @ Reply::Line(b':', _), expected @ Reply::Line(b':', _)) if is_time => {
                let (actual, expected) = (actual.integer(), expected.integer());
                (actual < 0) == (expected < 0)
                    && u128::from(actual.abs_diff(expected)) <= PATIENCE.as_millis()
            }
            (actual, expected) => agree(actual, expected),
        }
    };
    kind == expected_kind && actual.len() == expected.len() && (0..actual.len()).all(agrees_at)
}

const MIX: Mix = Mix { syntaxes: SYNTAXES, draw };

/// No command can state a count that has wrapped around, so no log has one.
pub const WITHOUT_WRAPPING: Mix = Mix {
    draw: |arguments, kind| match draw(arguments, kind)? {
        drawn if drawn == b"9223372036854775807" => Some("1000".into()),
        drawn => Some(drawn),
    },
    ..MIX
};

#[test]
fn streams_answer_as_in_redis() {
    let settings = ["", "--stream-node-max-entries 3", "--stream-node-max-entries 5"];
    assert_answers_as_redis_does(MIX, &settings);
}

/// Each has a node to itself, since the servers would fill a node's bytes at different rates.
#[test]
fn long_entries_answer_as_in_redis() {
    let draw = |arguments: &mut Arguments, kind: &str| match kind {
        "datum" => Some(arguments.draw("value")),
        _ => draw(arguments, kind),
    };
    assert_answers_as_redis_does(Mix { syntaxes: SYNTAXES, draw }, &["--stream-node-max-bytes 1"]);
}
