use super::{AROUND_A_TYPE, Mix};
use crate::comparison::arguments::Arguments;
use crate::comparison::assert_answers_as_redis_does;
use crate::comparison::grammar::{Syntax, syntax};

const ALL: &[Syntax] = &[
    syntax("BITCOUNT key [bit-index bit-index [BYTE | BIT]]").often(),
    syntax(
        "BITFIELD key {GET field-type field-offset | OVERFLOW (WRAP | SAT)}
            {GET field-type field-offset | SET field-type field-offset field-value
            | INCRBY field-type field-offset integer}",
    )
    .often(),
    // These two stay out of `WATCH`, since Redis does not count padding for a failed write.
    syntax(
        "BITFIELD key OVERFLOW FAIL {SET field-type field-offset field-value
            | INCRBY field-type field-offset integer | OVERFLOW (WRAP | SAT)} ; STRLEN same-key",
    )
    .often(),
    syntax(
        "BITFIELD key SET wide-field-type 0 extreme OVERFLOW (WRAP | SAT | FAIL)
            {INCRBY wide-field-type 0 (extreme | field-value)} ; STRLEN same-key",
    ),
    syntax("BITFIELD_RO key {GET field-type field-offset | OVERFLOW SAT}"),
    syntax("BITFIELD_RO key (SET | INCRBY) field-type field-offset integer").rarely(),
    syntax("BITOP (AND | OR | XOR) key key {key}").often(),
    syntax("BITOP NOT key key"),
    syntax("BITPOS key bit [bit-index [bit-index [BYTE | BIT]]]").often(),
    syntax("GETBIT key bit-offset"),
    syntax("SET key (value | bitmap)"),
    syntax("SETBIT key bit-offset bit").often(),
];

const BAD_TYPES: &[&str] = &["u64", "i65", "i0", "u0", "u", "I8", "U8", "u08", "i-1", "8", ""];
const EXTREMES: &[&str] = &[
    "9223372036854775807",
    "-9223372036854775808",
    "-9223372036854775807",
    "4611686018427387903",
    "4611686018427387904",
    "-4611686018427387904",
];

fn draw(arguments: &mut Arguments, kind: &str) -> Option<Vec<u8>> {
    let rng = &mut arguments.rng;
    Some(match kind {
        "bit" => arguments.number(|this| this.between(0, 1), &["2", "-1"]),
        "bit-index" if rng.bool() => arguments.draw("index"),
        "bit-index" if rng.bool() => arguments.between(-4, 4),
        "bit-index" => arguments.between(-3000, 3000),
        "bit-offset" => arguments.number(
            |this| this.between(0, 150),
            &["-1", "2047", "65535", "65536", "8388608", "4294967296", "9223372036854775807"],
        ),
        "bitmap" => {
            let mut bytes = vec![if rng.bool() { 0 } else { 0xff }; 1 << rng.u8(..11)];
            let at = rng.usize(..bytes.len());
            bytes[at] ^= rng.u8(..2) << rng.u8(..8);
            bytes
        }
        "field-type" => match rng.u8(..24) {
            0 => arguments.pick(BAD_TYPES),
            1..12 => format!("{}{}", rng.choice(['i', 'u'])?, rng.u8(1..=8)).into(),
            _ => format!("{}{}", rng.choice(['i', 'u'])?, rng.u8(1..=64)).into(),
        },
        "wide-field-type" => arguments.pick(&["i64", "i64", "i63", "u63", "u62"]),
        "field-offset" => match rng.u8(..24) {
            0 => arguments.pick(&["#", "#-1", "#x", "##1", "#8388608"]),
            1..8 => format!("#{}", rng.u8(..6)).into(),
            8..12 => draw(arguments, "bit-offset")?,
            _ => arguments.between(0, 150),
        },
        // Redis saturates lower ones the wrong way.
        "field-value" => (rng.i64(-1 << 62..) >> rng.u8(..64)).to_string().into(),
        "extreme" => arguments.pick(EXTREMES),
        _ => return None,
    })
}

pub const MIX: Mix = Mix { syntaxes: &[ALL, AROUND_A_TYPE], draw };

#[test]
fn bitmaps_answer_as_in_redis() {
    assert_answers_as_redis_does(MIX, &[""]);
}
