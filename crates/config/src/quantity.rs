//! Single words as numbers, sizes, lengths of time and choices.

use std::time::Duration;

use levee_protocol::parse_i64;

use crate::error::ValueError;

pub(crate) const MICROSECOND: Duration = Duration::from_micros(1);
pub(crate) const MILLISECOND: Duration = Duration::from_millis(1);
pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const MINUTE: Duration = Duration::from_secs(60);

/// The upper bound that Redis gives most of its numbers.
pub(crate) const INT_MAX: i64 = i32::MAX as i64;

const TIME_UNITS: &[(&str, Duration)] = &[
    ("ms", MILLISECOND),
    ("s", SECOND),
    ("m", MINUTE),
    ("h", Duration::from_hours(1)),
    ("d", Duration::from_hours(24)),
];

const SIZE_UNITS: &[(&str, u64)] = &[
    ("", 1),
    ("b", 1),
    ("k", 1_000),
    ("kb", 1 << 10),
    ("m", 1_000_000),
    ("mb", 1 << 20),
    ("g", 1_000_000_000),
    ("gb", 1 << 30),
];

pub(crate) fn yes_or_no(text: &[u8]) -> Result<bool, ValueError> {
    choice(text, &["no", "yes"]).map(|index| index == 1).map_err(|_| ValueError::NotYesOrNo)
}

/// The position of `text` among `names`, in any letter case.
pub(crate) fn choice(text: &[u8], names: &'static [&'static str]) -> Result<usize, ValueError> {
    let position = names.iter().position(|name| text.eq_ignore_ascii_case(name.as_bytes()));
    position.ok_or(ValueError::NotOneOf(names))
}

pub(crate) fn integer(text: &[u8]) -> Result<i64, ValueError> {
    parse_i64(text).ok_or(ValueError::NotAnInteger)
}

/// A number of bytes, such as `4096` or `64mb`.
pub(crate) fn size(text: &[u8]) -> Result<u64, ValueError> {
    with_unit(text, SIZE_UNITS)
        .and_then(|(count, unit)| count.checked_mul(unit))
        .ok_or(ValueError::NotASize)
}

/// A length of time as a number of `step`s, rounded up so that a short one never becomes the zero
/// that means "off". A bare number counts `unit`s, each a whole number of steps.
pub(crate) fn time(text: &[u8], unit: Duration, step: Duration) -> Result<i128, ValueError> {
    let (count, unit) = match with_unit(text, TIME_UNITS) {
        Some((count, unit)) => (i128::from(count), unit),
        None => (i128::from(integer(text)?), unit),
    };
    let (micros, step) = (count * unit.as_micros().cast_signed(), step.as_micros().cast_signed());
    Ok((micros + step - 1).div_euclid(step))
}

/// A length of time that has its unit.
pub(crate) fn duration(text: &[u8]) -> Option<Duration> {
    let (count, unit) = with_unit(text, TIME_UNITS)?;
    Some(Duration::from_millis(count.checked_mul(unit.as_millis() as u64)?))
}

/// In the largest unit that it is a whole number of.
pub(crate) fn spell_duration(duration: Duration) -> String {
    let millis = duration.as_millis();
    let mut units = TIME_UNITS.iter().rev().map(|(name, unit)| (name, unit.as_millis()));
    let whole = units.find(|&(_, unit)| millis > 0 && millis.is_multiple_of(unit));
    whole.map_or_else(|| "0s".to_owned(), |(name, unit)| format!("{}{name}", millis / unit))
}

/// Narrows `number`, if it lies in `min..=max`.
pub(crate) fn within<T: TryFrom<i128>>(
    number: impl Into<i128>,
    min: i64,
    max: i64,
) -> Result<T, ValueError> {
    Some(number.into())
        .filter(|number| (min.into()..=max.into()).contains(number))
        .and_then(|number| T::try_from(number).ok())
        .ok_or(ValueError::OutOfRange { min, max })
}

/// The words of a value that is a list.
pub(crate) fn items(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|item| !item.is_empty())
}

fn with_unit<U: Copy>(text: &[u8], units: &[(&str, U)]) -> Option<(u64, U)> {
    let (digits, suffix) = text.split_at(text.iter().take_while(|b| b.is_ascii_digit()).count());
    let (_, unit) = units.iter().find(|(name, _)| suffix.eq_ignore_ascii_case(name.as_bytes()))?;
    Some((str::from_utf8(digits).ok()?.parse().ok()?, *unit))
}
