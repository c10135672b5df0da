//! Rate limits, by the generic cell rate algorithm.
//!
//! A key holds one time: when its whole limit will be available again. Each action that is allowed
//! puts that time off by `period / count`.
//!
//! Invariant: while the rate stays the same, that time is never rounded, so no rate drifts. The
//! arithmetic is in ticks, `count` to the nanosecond, of which an action costs a whole number.

use std::fmt;

use levee_protocol::parse_i64;
use levee_store::NewValue;

use super::prelude::*;
use crate::events::Event;

pub(super) const COMMANDS: &[Command] = &[THROTTLE];

const NOT_A_LIMIT: CommandError = CommandError::Fixed("ERR the key does not hold a rate limit");
const BAD_BURST: CommandError = CommandError::Fixed("ERR burst is negative or too large");
const BAD_QUANTITY: CommandError = CommandError::Fixed("ERR quantity is negative");
const TOO_SLOW: CommandError =
    CommandError::Fixed("ERR the limit would take too long to become available again");

const NS_PER_MS: u64 = 1_000_000;
const NS_PER_SECOND: u128 = 1_000_000_000;
/// The width of a stored time, which tells it from a counter that has the same key by mistake.
const TIME_DIGITS: usize = 19;

const THROTTLE: Command = Command {
    name: "cl.throttle",
    syntax: "key burst count period [quantity]",
    summary: "Takes from a rate limit if there is room, and says how much is left and for how long.",
    arity: AtLeast(5),
    flags: Flags::of(&[Write, DenyOom, Fast]),
    keys: &[KeySpec::at(1, &[Changes, Access, Update])],
    run: Handler::Keys(throttle),
    ..Command::DEFAULT
};

fn throttle(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    let rate = Rate::new(args.integer()?, args.integer()?, args.integer()?)?;
    let quantity = if args.is_empty() { 1 } else { args.integer()? };
    let quantity = u64::try_from(quantity).map_err(|_| BAD_QUANTITY)?;
    args.finish()?;
    let stored = db.string_for_write(key)?.map(|text| Time::parse(text.bytes()).ok_or(NOT_A_LIMIT));

    let verdict = rate.take(quantity, stored.transpose()?, db.exact_now_ns().max(0) as u64)?;
    if let Some(full_at) = verdict.full_at {
        let (text, ttl) = (full_at.to_string(), Ttl::Until(full_at.expiry_ms()));
        db.put(key, NewValue::string(text.as_bytes()), ttl, Event::Set);
        db.log_as_string(key, text.as_bytes(), ttl);
    }
    out.array(verdict.reply.len());
    verdict.reply.into_iter().for_each(|number| out.integer(number));
    Ok(())
}

/// A Unix time of `ns + ticks / ticks_per_ns` nanoseconds. Each number is below 2^63.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Time {
    ns: u64,
    ticks: u64,
    ticks_per_ns: u64,
}

impl Time {
    /// Reads `NS` or `NS+TICKS/TICKS_PER_NS`. The first is also what redis-cell stores.
    fn parse(text: &[u8]) -> Option<Self> {
        let (digits, fraction) = text.split_at_checked(TIME_DIGITS)?;
        let ns = digits.iter().try_fold(0_i64, |ns, &digit| {
            ns.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
        })? as u64;
        if fraction.is_empty() {
            return Some(Self { ns, ticks: 0, ticks_per_ns: 1 });
        }
        let parts = fraction.strip_prefix(b"+")?.splitn(2, |&byte| byte == b'/');
        let mut numbers = parts.map(|part| u64::try_from(parse_i64(part)?).ok());
        let (ticks, ticks_per_ns) = (numbers.next()??, numbers.next()??);
        (ticks < ticks_per_ns).then_some(Self { ns, ticks, ticks_per_ns })
    }

    fn from_ticks(ticks: u128, ticks_per_ns: u64) -> Option<Self> {
        let ns = i64::try_from(ticks / u128::from(ticks_per_ns)).ok()? as u64;
        Some(Self { ns, ticks: (ticks % u128::from(ticks_per_ns)) as u64, ticks_per_ns })
    }

    /// Rounds up, if the time was stored under another rate.
    fn in_ticks(self, ticks_per_ns: u64) -> u128 {
        let scaled = |number: u64| u128::from(number) * u128::from(ticks_per_ns);
        scaled(self.ns) + scaled(self.ticks).div_ceil(self.ticks_per_ns.into())
    }

    fn expiry_ms(self) -> i64 {
        (self.ns + self.ticks.min(1)).div_ceil(NS_PER_MS) as i64
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:0TIME_DIGITS$}", self.ns)?;
        if self.ticks == 0 { Ok(()) } else { write!(f, "+{}/{}", self.ticks, self.ticks_per_ns) }
    }
}

#[derive(Debug, Clone, Copy)]
struct Rate {
    limit: u64,
    ticks_per_ns: u64,
    ticks_per_action: u128,
}

struct Verdict {
    /// Whether it is limited, the limit, what remains, and the seconds to a retry and to a reset.
    reply: [i64; 5],
    /// What to store, if anything was taken.
    full_at: Option<Time>,
}

impl Rate {
    fn new(burst: i64, count: i64, period_seconds: i64) -> Result<Self> {
        if !(0..i64::MAX).contains(&burst) {
            return Err(BAD_BURST);
        }
        let positive = |name, number: i64| match number {
            1.. => Ok(number as u64),
            _ => Err(CommandError::NotPositive(name)),
        };
        Ok(Self {
            limit: burst as u64 + 1,
            ticks_per_ns: positive("count", count)?,
            ticks_per_action: u128::from(positive("period", period_seconds)?) * NS_PER_SECOND,
        })
    }

    fn take(self, quantity: u64, stored: Option<Time>, now_ns: u64) -> Result<Verdict> {
        let now = u128::from(now_ns) * u128::from(self.ticks_per_ns);
        let mut owed = stored.map_or(0, |at| at.in_ticks(self.ticks_per_ns).saturating_sub(now));

        // A cost that saturates is more than can be owed, and later than can be stored.
        let cost = |actions: u64| self.ticks_per_action.saturating_mul(actions.into());
        let wait = self.limit.checked_sub(quantity).map(|spare| owed.saturating_sub(cost(spare)));
        let is_allowed = wait == Some(0);
        let mut full_at = None;
        if is_allowed && quantity > 0 {
            owed = owed.saturating_add(cost(quantity));
            let time = Time::from_ticks(now.saturating_add(owed), self.ticks_per_ns);
            full_at = Some(time.ok_or(TOO_SLOW)?);
        }

        // Rounded up, so that a client which waits this long is not limited again.
        let ticks_per_second = u128::from(self.ticks_per_ns) * NS_PER_SECOND;
        let seconds = |ticks: u128| ticks.div_ceil(ticks_per_second) as i64;
        let remaining = u128::from(self.limit).saturating_sub(owed.div_ceil(self.ticks_per_action));
        let retry = wait.filter(|_| !is_allowed).map_or(-1, seconds);
        let reply =
            [(!is_allowed).into(), self.limit as i64, remaining as i64, retry, seconds(owed)];
        Ok(Verdict { reply, full_at })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::{Rate, Result, Time};

    const START_NS: u64 = 1_800_000_000_000_000_000;
    const SECOND: u64 = 1_000_000_000;

    /// A key, which keeps its time as text.
    #[derive(Default)]
    struct Key(Option<String>);

    impl Key {
        fn take(&mut self, rate: [i64; 3], quantity: u64, after_ns: u64) -> Result<[i64; 5]> {
            let rate = Rate::new(rate[0], rate[1], rate[2])?;
            let stored = self.0.as_ref().map(|text| Time::parse(text.as_bytes()).unwrap());
            let verdict = rate.take(quantity, stored, START_NS + after_ns)?;
            self.0 = verdict.full_at.map(|time| time.to_string()).or(self.0.take());
            Ok(verdict.reply)
        }
    }

    #[test]
    fn a_limit_drains_and_refills() {
        let mut key = Key::default();
        for (after_ns, quantity, expected) in [
            (0, 0, [0, 16, 16, -1, 0]),
            (0, 17, [1, 16, 16, -1, 0]),
            (0, 1, [0, 16, 15, -1, 2]),
            (0, 16, [1, 16, 15, 2, 2]),
            (0, 15, [0, 16, 0, -1, 32]),
            (1, 0, [0, 16, 0, -1, 32]),
            (1, 17, [1, 16, 0, -1, 32]),
            (2 * SECOND - 1, 1, [1, 16, 0, 1, 31]),
            (2 * SECOND, 1, [0, 16, 0, -1, 32]),
            (9 * SECOND, 4, [1, 16, 3, 1, 25]),
            (999 * SECOND, 1, [0, 16, 15, -1, 2]),
        ] {
            let reply = key.take([15, 30, 60], quantity, after_ns).unwrap();
            assert_eq!(reply, expected, "{quantity} after {after_ns} ns");
        }
    }

    #[test]
    fn another_rate_inherits_the_time_that_is_owed() {
        let mut key = Key::default();
        assert_eq!(key.take([99, 3, 1], 31, 0).unwrap(), [0, 100, 69, -1, 11]);
        assert_eq!(key.take([4, 1, 1], 0, 0).unwrap(), [1, 5, 0, 6, 11]);
        assert_eq!(key.take([99, 6, 1], 1, 0).unwrap(), [0, 100, 37, -1, 11]);
        assert_eq!(key.0.unwrap(), "1800000010500000000");
    }

    #[test]
    fn high_rates_do_not_drift() {
        for (per_second, step_ns) in [(7_000, 100_000), (3_000_000, 100), (7_000_000_000, 1)] {
            let (mut key, mut allowed) = (Key::default(), 0);
            for step in 0..=10_000 {
                while key.take([9, per_second, 1], 1, step * step_ns).unwrap()[0] == 0 {
                    allowed += 1;
                }
            }
            assert_eq!(allowed, 10 + per_second as u64 * step_ns * 10_000 / SECOND);
        }
    }

    #[test]
    fn extreme_arguments_get_an_answer_or_an_error() {
        const MAX: i64 = i64::MAX;
        let take = |rate, quantity: i64| Key::default().take(rate, quantity as u64, 0).ok();
        assert_eq!(take([MAX - 1, 1, 3600], 1), Some([0, MAX, MAX - 1, -1, 3600]));
        assert_eq!(take([MAX - 1, MAX, 1], MAX), Some([0, MAX, 0, -1, 1]));
        assert_eq!(take([MAX - 1, MAX, MAX], 5), Some([0, MAX, MAX - 5, -1, 5]));
        assert_eq!(take([0, 1, MAX], MAX), Some([1, 1, 1, -1, 0]));
        for rate in [[MAX, 1, 1], [-1, 1, 1], [1, 0, 1], [1, 1, 0], [1, 1, MAX]] {
            assert_eq!(take(rate, 1), None, "{rate:?}");
        }
        assert_eq!(take([MAX - 1, MAX, MAX], MAX), None);
    }

    #[test]
    fn only_a_time_is_read_as_one() {
        for text in ["0000000000000000005", "1559260935732768000", "1559260935732768000+1/3"] {
            assert_eq!(Time::parse(text.as_bytes()).unwrap().to_string(), text);
        }
        for text in ["", "5", "9223372036854775808", "-559260935732768000"] {
            assert_eq!(Time::parse(text.as_bytes()), None, "{text}");
        }
        for rest in ["0", "+", "+1", "+0/0", "+3/3", "+-1/3", "+1/3/5"] {
            assert_eq!(Time::parse(format!("{START_NS}{rest}").as_bytes()), None, "{rest}");
        }
    }

    #[test]
    fn a_key_expires_no_earlier_than_its_time() {
        let expiry_ms = |ns, ticks| Time { ns, ticks, ticks_per_ns: 3 }.expiry_ms();
        assert_eq!([expiry_ms(SECOND, 0), expiry_ms(SECOND, 1)], [1000, 1001]);
    }

    fn of_any_size() -> impl Strategy<Value = i64> {
        (0..=i64::MAX, 0..63).prop_map(|(number, shift)| number >> shift)
    }

    proptest! {
        #[test]
        fn a_reply_predicts_the_next(
            steps in vec(([(); 3].map(|()| of_any_size()), of_any_size()), 1..20),
        ) {
            let mut key = Key::default();
            for (rate, quantity) in steps {
                let Ok(reply) = key.take(rate, quantity as u64, 0) else { continue };
                let [limited, limit, remaining, retry, reset] = reply;
                let allows = |quantity: i64, after_seconds: i64| {
                    let (mut copy, after_ns) = (Key(key.0.clone()), after_seconds as u64 * SECOND);
                    // Only what would be allowed can take too long.
                    copy.take(rate, quantity as u64, after_ns).map_or(true, |reply| reply[0] == 0)
                };
                let first_allows = |quantity, seconds| {
                    allows(quantity, seconds) && (seconds == 0 || !allows(quantity, seconds - 1))
                };
                prop_assert!(remaining == 0 || allows(remaining, 0));
                prop_assert!(remaining == limit || !allows(remaining + 1, 0));
                prop_assert_eq!(retry > 0, limited == 1 && quantity <= limit);
                prop_assert!(retry == -1 || first_allows(quantity, retry));
                prop_assert!(first_allows(limit, reset));
            }
        }
    }
}
