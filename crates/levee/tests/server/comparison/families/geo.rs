//! Searches keep to one region, with no place on the edge of the grid, where Redis misses some.

use super::{AROUND_A_TYPE, Mix};
use crate::comparison::arguments::Arguments;
use crate::comparison::assert_answers_as_redis_does;
use crate::comparison::grammar::{Syntax, syntax};

const PLACES: &[Syntax] = &[
    syntax("GEOADD key lon lat member lon lat member {lon lat member lon lat member}").often(),
    syntax("GEOADD key lon lat member lon lat member lon lat member {lon lat member}").often(),
    syntax("GEOADD key {NX | XX | CH} lon lat member").often(),
    syntax("GEOADD key CH CH CH").rarely(),
    syntax("GEODIST key member member [unit]"),
    syntax("GEOHASH key {member}"),
    syntax("GEOPOS key {member}"),
];

const EDGES: &[Syntax] = &[
    syntax("GEOADD key (lon | edge-lon) (lat | edge-lat) member").often(),
    syntax("ZADD key score member"),
];

const SEARCHES: &[Syntax] = &[
    syntax(
        "GEOSEARCH key (FROMMEMBER member | FROMLONLAT lon lat)
            (BYRADIUS length unit | BYBOX length length unit)
            {ASC | DESC | COUNT count [ANY]} {WITHDIST | WITHHASH | WITHCOORD}",
    )
    .often(),
    syntax(
        "GEOSEARCH key ASC {FROMMEMBER member | FROMLONLAT lon lat | ANY} {WITHDIST}
            {BYRADIUS length unit | BYBOX length length unit | STOREDIST | STORE key} DESC DESC",
    ),
    syntax(
        "GEORADIUS key lon lat length unit
            {ASC | DESC | COUNT count | ANY | WITHDIST | WITHHASH | WITHCOORD}",
    ),
    syntax("GEORADIUS_RO key lon lat length unit {DESC | COUNT count | WITHDIST | STORE key}"),
    syntax("GEORADIUSBYMEMBER key member length unit {ASC | COUNT count [ANY] | WITHCOORD}"),
    syntax("GEORADIUSBYMEMBER_RO key member length unit {ASC | WITHDIST | STOREDIST key}"),
    syntax("GEORADIUS key lon lat length unit {COUNT count | WITHHASH} STORE key"),
    syntax(
        "GEOSEARCHSTORE key key (FROMMEMBER member | FROMLONLAT lon lat)
            (BYRADIUS length unit | BYBOX length length unit) {DESC | COUNT count [ANY] | WITHDIST}",
    ),
    // Distances are no places, so they are read and removed before anything can search them.
    syntax(
        "(GEOSEARCHSTORE out key FROMLONLAT lon lat BYRADIUS length unit STOREDIST
            | GEORADIUSBYMEMBER key member length unit {STORE out | STOREDIST out}) ;
            ZRANGE out 0 -1 WITHSCORES ; DEL out",
    ),
];

/// Degrees around `middle`, most of them close to it.
fn around(arguments: &mut Arguments, middle: f64, spread: f64) -> f64 {
    middle + spread * (2.0 * arguments.rng.f64() - 1.0) * 10_f64.powi(-arguments.rng.i32(0..3))
}

fn draw_near<const LON: i32, const LAT: i32>(
    arguments: &mut Arguments,
    kind: &str,
) -> Option<Vec<u8>> {
    let text = |number: f64| number.to_string().into();
    Some(match (kind, arguments.rng.u8(..64)) {
        ("lon" | "lat", 0) => arguments.pick(&["180.1", "-181", "inf", "x", "nan", "", "1e30"]),
        ("lon", _) => text((around(arguments, LON.into(), 40.0) + 540.0) % 360.0 - 180.0),
        ("lat", _) => text(around(arguments, LAT.into(), 20.0)),
        ("edge-lon", _) => arguments.pick(&["180", "-180", "0", "-0", "179.9999999", "-1e-9"]),
        ("edge-lat", _) => arguments.pick(&["85.05112878", "-85.05112878", "85.05112879", "0"]),
        ("score", ..16) => arguments.pick(&["-1", "0.5", "inf", "-inf", "1e19", "1e30", "-1e19"]),
        ("score", _) => (arguments.rng.u64(..) >> arguments.rng.u8(..16)).to_string().into(),
        ("length", 0..4) => arguments.pick(&["0", "-0", "-1", "x", "inf", "1e-300", "1e300"]),
        ("length", _) => text(10_f64.powf(1.0 + 3.5 * arguments.rng.f64())),
        ("unit", 0) => "yd".into(),
        ("unit", _) => arguments.pick(&["km", "KM", "km", "mi", "Mi", "m", "ft"]),
        ("member", 0) => vec![b'm'; 70],
        ("member", _) => arguments.between(0, 15),
        ("count", _) => arguments.number(|it| it.between(1, 5), &["0", "9223372036854775807"]),
        ("out", _) => "out".into(),
        _ => return None,
    })
}

const SETTINGS: &[&str] = &["", "--zset-max-listpack-entries 4"];

pub const MIX: Mix =
    Mix { syntaxes: &[PLACES, SEARCHES, AROUND_A_TYPE], draw: draw_near::<13, 38> };

#[test]
fn places_answer_as_in_redis() {
    let mix = Mix { syntaxes: &[PLACES, EDGES, AROUND_A_TYPE], draw: draw_near::<0, 0> };
    assert_answers_as_redis_does(mix, SETTINGS);
}

#[test]
fn searches_answer_as_in_redis() {
    assert_answers_as_redis_does(MIX, SETTINGS);
}

#[test]
fn searches_across_the_antimeridian_answer_as_in_redis() {
    let mix = Mix { syntaxes: &[PLACES, SEARCHES, AROUND_A_TYPE], draw: draw_near::<180, -17> };
    assert_answers_as_redis_does(mix, SETTINGS);
}
