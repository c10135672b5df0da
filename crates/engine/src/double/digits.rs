//! The decimal digits of a double, by Loitsch's Grisu2.
//!
//! For about one double in a thousand, Grisu2's digits are not the shortest or not the nearest.
//! Newer algorithms have no such flaw, and so would not print what Redis prints.

use std::f64::consts::LOG10_2;

/// `POWERS` holds every eighth power of ten from this one on.
const FIRST_POWER: i32 = -348;
const POWER_STEP: i32 = 8;

static POWERS: [Binary; 87] = {
    let mut powers = [Binary { mantissa: 0, exponent: 0 }; 87];
    let mut index = 0;
    while index < powers.len() {
        powers[index] = Binary::power_of_ten(FIRST_POWER + POWER_STEP * index as i32);
        index += 1;
    }
    powers
};

/// `mantissa` times two to the `exponent`.
#[derive(Clone, Copy)]
struct Binary {
    mantissa: u64,
    exponent: i32,
}

impl Binary {
    /// Worked out to 124 bits, which leaves room both for a factor of ten and for rounding errors.
    const fn power_of_ten(mut power: i32) -> Self {
        let (mut mantissa, mut exponent) = (1_u128 << 123, -123);
        while power != 0 {
            mantissa = if power > 0 { mantissa * 10 } else { mantissa / 10 };
            power -= power.signum();
            let zeros = mantissa.leading_zeros();
            mantissa = mantissa << zeros >> 4;
            exponent += 4 - zeros as i32;
        }
        Self { mantissa: ((mantissa + (1 << 59)) >> 60) as u64, exponent: exponent + 60 }
    }

    fn of(value: f64) -> Self {
        let (fraction, biased) = (value.to_bits() % (1 << 52), (value.to_bits() >> 52) as i32);
        Self { mantissa: fraction | u64::from(biased > 0) << 52, exponent: biased.max(1) - 1075 }
    }
}

/// An integer and the power of ten to multiply it by, for a value that is positive and finite.
pub(super) fn shortest(value: f64) -> (u64, i32) {
    let Binary { mantissa, exponent } = Binary::of(value);
    let shift = mantissa.leading_zeros();
    let (middle, exponent) = (mantissa << shift, exponent - shift as i32);
    // Anything less than halfway to a neighbour reads back as this value.
    let above = 1 << (shift - 1);
    let below = if mantissa == 1 << 52 { above / 2 } else { above };

    let (power, factor) = scale_for(exponent);
    let scale = |it: u64| ((u128::from(it) * u128::from(factor.mantissa) + (1 << 63)) >> 64) as u64;
    // Each end is moved in by as much as rounding may have moved it out.
    let (low, high) = (scale(middle - below) + 1, scale(middle + above) - 1);
    let point = -(exponent + factor.exponent + 64);

    // `digits` is `high` cut off after some place. It is `rest` below it, and counts in `unit`s.
    let (mut digits, mut rest, mut unit) = (high >> point, high % (1 << point), 1_u64 << point);
    let (mut width, mut distance, mut place) = (high - low, high - scale(middle), -power);
    if rest <= width {
        while digits >= 10 && rest + digits % 10 * unit <= width {
            (digits, rest) = (digits / 10, rest + digits % 10 * unit);
            (unit, place) = (unit * 10, place + 1);
        }
    } else {
        while rest >= width {
            (digits, rest) = (digits * 10 + ((rest * 10) >> point), (rest * 10) & (unit - 1));
            (width, distance, place) = (width * 10, distance * 10, place - 1);
        }
    }
    // Step down from there while that stays in the interval and comes nearer to the value.
    while width - rest >= unit && distance.saturating_sub(rest) > unit / 2 {
        (digits, rest) = (digits - 1, rest + unit);
    }
    (digits, place)
}

/// A power of ten that leaves a 64-bit mantissa with 32 to 60 of its bits after the point.
fn scale_for(exponent: i32) -> (i32, Binary) {
    let estimate = (f64::from(-exponent - 87) * LOG10_2) as i32;
    let mut index = (estimate - FIRST_POWER) / POWER_STEP;
    while exponent + POWERS[index as usize].exponent + 64 < -60 {
        index += 1;
    }
    (FIRST_POWER + POWER_STEP * index, POWERS[index as usize])
}
