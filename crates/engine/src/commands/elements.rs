//! What the commands of several types of collection have in common.

use std::collections::HashSet;
use std::ops::Range;

use levee_protocol::parse_i64;
use levee_store::Key;

use super::prelude::*;

const TOO_MANY_DRAWS: CommandError = CommandError::Fixed("ERR value is out of range");

/// The positions from `start` to `stop` inclusive, where negative ones count from the end.
pub(super) fn index_range(start: i64, stop: i64, len: usize) -> Range<usize> {
    let len = len as i64;
    let from_front = |index: i64| if index < 0 { index + len } else { index };
    let (start, end) = (from_front(start).clamp(0, len), from_front(stop).clamp(-1, len - 1) + 1);
    start as usize..end.max(start) as usize
}

/// Reads the count of a pop.
pub(super) fn pop_count(text: &[u8]) -> Result<usize> {
    parse_i64(text).and_then(|count| count.try_into().ok()).ok_or(CommandError::MustBePositive)
}

/// The arguments of `LMPOP` and `ZMPOP`.
pub(super) struct MultiPop<'a, End> {
    pub(super) keys: Vec<Key<'a>>,
    pub(super) end: End,
    pub(super) count: usize,
}

impl<'a, End> MultiPop<'a, End> {
    /// Reads from `numkeys` on, given the words for the two ends.
    pub(super) fn parse(args: &mut Args<'a>, ends: [(&[u8], End); 2]) -> Result<Self> {
        let positive = |text, name| match parse_i64(text) {
            Some(number @ 1..) => Ok(number as usize),
            _ => Err(CommandError::NotPositive(name)),
        };
        let key_count = positive(args.bytes()?, "numkeys")?;
        let (keys, word) = (args.some_keys(key_count)?, args.bytes()?);
        let end = ends.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
        let (_, end) = end.ok_or(CommandError::Syntax)?;
        let count = match args.keyword().as_deref() {
            None => 1,
            Some(b"COUNT") => positive(args.bytes()?, "count")?,
            Some(_) => return Err(CommandError::Syntax),
        };
        args.finish()?;
        Ok(Self { keys, end, count })
    }
}

/// Reads how many elements to choose at random. A negative number allows repeats.
pub(super) fn random_count(args: &mut Args) -> Result<i64> {
    const BEYOND_NEGATION: CommandError = CommandError::Fixed(
        "ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807",
    );
    Some(args.integer()?).filter(|&count| count != i64::MIN).ok_or(BEYOND_NEGATION)
}

/// Reads a [`random_count`], and whether it is followed by the `option` that asks for pairs.
pub(super) fn random_count_and_option(args: &mut Args, option: &[u8]) -> Result<(i64, bool)> {
    let count = random_count(args)?;
    match args.keyword() {
        None => Ok((count, false)),
        Some(given) if *given != *option || !args.is_empty() => Err(CommandError::Syntax),
        Some(_) if count.abs() > i64::MAX / 2 => Err(TOO_MANY_DRAWS),
        Some(_) => Ok((count, true)),
    }
}

/// Reads a timeout in seconds, and returns its end in Unix milliseconds. Zero is for ever.
pub(super) fn deadline_after_seconds(text: &[u8], now_ms: i64) -> Result<Option<i64>> {
    let seconds =
        crate::long_double::LongDouble::parse(text).ok_or(CommandError::TimeoutNotAFloat)?;
    deadline_after_ms(
        seconds.thousandths_rounded_up().ok_or(CommandError::TimeoutOutOfRange)?,
        now_ms,
    )
}

pub(super) fn deadline_after_ms(ms: i64, now_ms: i64) -> Result<Option<i64>> {
    match ms {
        ..0 => Err(CommandError::NegativeTimeout),
        0 => Ok(None),
        _ => now_ms.checked_add(ms).map(Some).ok_or(CommandError::TimeoutOutOfRange),
    }
}

/// Chooses `count` different elements at random, or all `len` if there are no more than that.
///
/// A few are drawn with `random`, which must give any element with equal chance, and told apart
/// by `name`. For more, it is quicker to go through them `all`.
pub(super) fn choose_distinct<T, N: AsRef<[u8]>>(
    count: usize,
    len: usize,
    all: impl Iterator<Item = T>,
    mut random: impl FnMut() -> T,
    name: impl Fn(&T) -> N,
) -> Vec<T> {
    if count.saturating_mul(16) < len {
        let mut seen = HashSet::with_capacity(count);
        let draws = std::iter::repeat_with(&mut random);
        return draws.filter(|it| seen.insert(name(it).as_ref().to_vec())).take(count).collect();
    }
    // Each is taken with the chance that leaves the right number for the rest.
    let mut wanted = count.min(len);
    let mut is_taken = |left| {
        let is_taken = fastrand::usize(..left) < wanted;
        wanted -= usize::from(is_taken);
        is_taken
    };
    all.zip((1..=len).rev()).filter_map(|(it, left)| is_taken(left).then_some(it)).collect()
}

/// Calls `write` for each of `count` random elements, which may be far more than there are. It
/// stops once the reply has passed its limit, which closes the connection.
pub(super) fn write_repeatedly(
    count: u64,
    out: &mut Reply,
    mut write: impl FnMut(&mut Reply),
) -> Result {
    /// A short request must not hold a thread for many seconds.
    const MAX_DRAWS: u64 = 1 << 24;
    if count > MAX_DRAWS {
        return Err(TOO_MANY_DRAWS);
    }
    for _ in 0..count {
        write(out);
        if out.overflowed() {
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_range_is_clipped_to_the_collection() {
        for (start, stop, expected) in [
            (0, -1, 0..5),
            (-2, i64::MAX, 3..5),
            (i64::MIN, 0, 0..1),
            (3, 1, 3..3),
            (5, 9, 5..5),
            (0, -6, 0..0),
        ] {
            assert_eq!(index_range(start, stop, 5), expected, "{start} {stop}");
        }
        assert_eq!(index_range(0, -1, 0), 0..0);
    }
}
