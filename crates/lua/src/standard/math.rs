//! The `math` library.

use std::f64::consts::PI;

use super::{add, alias, return_number};
use crate::raw::{frexp, ldexp};
use crate::{Error, Lua, Result};

const RADIANS_PER_DEGREE: f64 = PI / 180.0;

pub fn install(lua: &mut Lua) {
    add(
        lua,
        &[
            (c"abs", |lua| unary(lua, f64::abs)),
            (c"acos", |lua| unary(lua, f64::acos)),
            (c"asin", |lua| unary(lua, f64::asin)),
            (c"atan2", |lua| binary(lua, f64::atan2)),
            (c"atan", |lua| unary(lua, f64::atan)),
            (c"ceil", |lua| unary(lua, f64::ceil)),
            (c"cosh", |lua| unary(lua, f64::cosh)),
            (c"cos", |lua| unary(lua, f64::cos)),
            (c"deg", |lua| unary(lua, |radians| radians / RADIANS_PER_DEGREE)),
            (c"exp", |lua| unary(lua, f64::exp)),
            (c"floor", |lua| unary(lua, f64::floor)),
            (c"fmod", |lua| binary(lua, |a, b| a % b)),
            (c"frexp", split_exponent),
            (c"ldexp", |lua| return_number(lua, ldexp(lua.check_number(1)?, lua.check_int(2)?))),
            (c"log10", |lua| unary(lua, f64::log10)),
            (c"log", |lua| unary(lua, f64::ln)),
            (c"max", |lua| extreme(lua, f64::gt)),
            (c"min", |lua| extreme(lua, f64::lt)),
            (c"modf", split_fraction),
            (c"pow", |lua| binary(lua, f64::powf)),
            (c"rad", |lua| unary(lua, |degrees| degrees * RADIANS_PER_DEGREE)),
            (c"random", random),
            (c"randomseed", random_seed),
            (c"sinh", |lua| unary(lua, f64::sinh)),
            (c"sin", |lua| unary(lua, f64::sin)),
            (c"sqrt", |lua| unary(lua, f64::sqrt)),
            (c"tanh", |lua| unary(lua, f64::tanh)),
            (c"tan", |lua| unary(lua, f64::tan)),
        ],
    );
    alias(lua, c"fmod", c"mod");
    for (name, value) in [(c"pi", PI), (c"huge", f64::INFINITY)] {
        lua.push_number(value);
        lua.set_field(-2, name);
    }
}

fn unary(lua: &mut Lua, function: fn(f64) -> f64) -> Result<usize> {
    return_number(lua, function(lua.check_number(1)?))
}

fn binary(lua: &mut Lua, function: fn(f64, f64) -> f64) -> Result<usize> {
    return_number(lua, function(lua.check_number(1)?, lua.check_number(2)?))
}

fn extreme(lua: &mut Lua, beats: fn(&f64, &f64) -> bool) -> Result<usize> {
    let mut best = lua.check_number(1)?;
    for position in 2..=lua.argument_count() {
        let number = lua.check_number(position)?;
        if beats(&number, &best) {
            best = number;
        }
    }
    return_number(lua, best)
}

fn split_exponent(lua: &mut Lua) -> Result<usize> {
    let mut exponent = 0;
    lua.push_number(frexp(lua.check_number(1)?, &mut exponent));
    lua.push_number(exponent.into());
    Ok(2)
}

fn split_fraction(lua: &mut Lua) -> Result<usize> {
    let number = lua.check_number(1)?;
    lua.push_number(number.trunc());
    lua.push_number(if number.is_infinite() { 0.0 } else { number.fract() }.copysign(number));
    Ok(2)
}

/// POSIX's `lrand48`, which Redis uses on every platform.
struct Rand48(u64);

impl Rand48 {
    fn seeded(seed: i32) -> Self {
        Self(u64::from(seed as u32) << 16 | 0x330e)
    }

    /// From 0 up to, but not including, 1.
    fn fraction(&mut self) -> f64 {
        const MAX: u64 = i32::MAX as u64;
        self.0 = self.0.wrapping_mul(0x5_deec_e66d).wrapping_add(0xb) & ((1 << 48) - 1);
        ((self.0 >> 17) % MAX) as f64 / MAX as f64
    }
}

impl Default for Rand48 {
    fn default() -> Self {
        Self::seeded(0x1234_abcd)
    }
}

/// A script that sets a seed gets a generator of its own, so it cannot choose another's numbers.
fn random_seed(lua: &mut Lua) -> Result<usize> {
    *lua.run_state() = Some(Rand48::seeded(lua.check_int(1)?));
    Ok(0)
}

fn random(lua: &mut Lua) -> Result<usize> {
    let fraction = match lua.run_state::<Option<Rand48>>() {
        Some(own) => own.fraction(),
        None => lua.vm_state::<Rand48>().fraction(),
    };
    let (low, high) = match lua.argument_count() {
        0 => return return_number(lua, fraction),
        1 => (1, lua.check_int(1)?),
        2 => (lua.check_int(1)?, lua.check_int(2)?),
        _ => return Err(Error::message("wrong number of arguments")),
    };
    if low > high {
        return Err(Error::argument(lua.argument_count(), "interval is empty"));
    }
    let span = high.wrapping_sub(low).wrapping_add(1);
    return_number(lua, (fraction * f64::from(span)).floor() + f64::from(low))
}
