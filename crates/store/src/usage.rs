//! What an entry remembers of its use, for eviction and for `OBJECT`.

use crate::space::Space;

/// The order in which keys are evicted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// Longest unused first.
    Lru,
    /// Least used first, by a logarithmic counter that loses one for every `decay_minutes` unused.
    Lfu {
        log_factor: u32,
        decay_minutes: u32,
    },
    /// Oldest first, however much it is used.
    Fifo,
    /// New keys that are not used again first, and then those that have gone unused.
    S3Fifo,
    Random,
    /// Soonest to expire first.
    Ttl,
}

/// When a key is used, and so how that is to be recorded.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    pub now_ms: i64,
    pub order: Order,
}

impl Moment {
    /// Caches are always evicted by S3-FIFO.
    #[inline(always)]
    pub fn within(self, space: Space) -> Self {
        if space == Space::PLAIN { self } else { Self { order: Order::S3Fifo, ..self } }
    }
}

/// The time of last use, in ticks that wrap after 198 days.
///
/// Orders that count uses put their count in the low byte, which leaves the time good to a
/// second. So whatever the order was, a change of order finds something sensible here.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Usage(u32);

const TICK_MS: i64 = 4;

/// Another thread's batch may have read the clock later than ours, or the clock may step back.
const MAX_TICKS_AHEAD: u32 = (24 * 3600 * 1000 / TICK_MS) as u32;

/// A longer idle time would soon wrap.
const MAX_IDLE_S: u64 = 180 * 24 * 3600;

/// A new key starts above zero, to outlast keys whose counters have decayed.
const NEW_FREQUENCY: u8 = 5;

/// The low byte under S3-FIFO.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Standing {
    /// Up to 3.
    pub(crate) uses: u8,
    pub(crate) on_probation: bool,
    /// The clock hand has passed the key once while it was on probation.
    pub(crate) passed: bool,
}

impl Usage {
    pub(crate) fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    pub(crate) fn to_bits(self) -> u32 {
        self.0
    }

    #[inline]
    pub(crate) fn new(moment: Moment) -> Self {
        let now = Self::at(moment.now_ms);
        match moment.order {
            Order::Lfu { .. } => now.with_count(NEW_FREQUENCY),
            Order::S3Fifo => now.with_standing(Standing::default()),
            Order::Lru | Order::Fifo | Order::Random | Order::Ttl => now,
        }
    }

    /// With whichever of a recorded idle time and frequency the order has a use for.
    pub(crate) fn recalled(self, moment: Moment, idle_s: Option<u64>, count: Option<u8>) -> Self {
        let idle_ms = idle_s.map(|idle_s| idle_s.min(MAX_IDLE_S) as i64 * 1000);
        match (moment.order, idle_ms.map(|idle_ms| Self::at(moment.now_ms - idle_ms))) {
            (Order::Lfu { .. }, _) => count.map_or(self, |count| self.with_count(count)),
            (_, None) => self,
            (Order::S3Fifo, Some(then)) => then.with_standing(self.standing()),
            (_, Some(then)) => then,
        }
    }

    /// After one more use.
    #[inline(always)]
    pub(crate) fn touched(self, moment: Moment) -> Self {
        let now = Self::at(moment.now_ms);
        match moment.order {
            Order::Lru | Order::Random | Order::Ttl => now,
            Order::Fifo => self,
            Order::S3Fifo => {
                let standing = self.standing();
                now.with_standing(Standing { uses: (standing.uses + 1).min(3), ..standing })
            }
            Order::Lfu { log_factor, decay_minutes } => now
                .with_count(maybe_raised(self.frequency(moment.now_ms, decay_minutes), log_factor)),
        }
    }

    /// The time since the key was last used, or under [`Order::Fifo`] since it was created.
    #[inline]
    pub fn idle_ms(self, moment: Moment) -> u64 {
        let counted = matches!(moment.order, Order::Lfu { .. } | Order::S3Fifo);
        if counted { self.with_count(u8::MAX) } else { self }.age_ms(moment.now_ms)
    }

    /// The counter of [`Order::Lfu`], less what it has lost since the last use.
    pub fn frequency(self, now_ms: i64, decay_minutes: u32) -> u8 {
        let idle_minutes = self.age_ms(now_ms) / 60_000;
        let lost = idle_minutes.checked_div(decay_minutes.into()).unwrap_or(0);
        u64::from(self.0 as u8).saturating_sub(lost) as u8
    }

    #[inline]
    pub(crate) fn standing(self) -> Standing {
        Standing { uses: self.0 as u8 & 3, on_probation: self.0 & 4 != 0, passed: self.0 & 8 != 0 }
    }

    #[inline]
    pub(crate) fn with_standing(self, Standing { uses, on_probation, passed }: Standing) -> Self {
        self.with_count(uses | u8::from(on_probation) << 2 | u8::from(passed) << 3)
    }

    #[inline]
    fn at(now_ms: i64) -> Self {
        Self((now_ms as u64 / TICK_MS as u64) as u32)
    }

    #[inline]
    fn with_count(self, count: u8) -> Self {
        Self(self.0 & !0xff | u32::from(count))
    }

    #[inline]
    fn age_ms(self, now_ms: i64) -> u64 {
        let ticks = Self::at(now_ms).0.wrapping_sub(self.0);
        if ticks > u32::MAX - MAX_TICKS_AHEAD { 0 } else { u64::from(ticks) * TICK_MS as u64 }
    }
}

/// A frequency after one more use. The higher it is, the less likely it is to rise.
#[inline(never)]
fn maybe_raised(frequency: u8, log_factor: u32) -> u8 {
    let odds = u64::from(frequency.saturating_sub(NEW_FREQUENCY)) * u64::from(log_factor);
    frequency.saturating_add(u8::from(fastrand::u64(..=odds) == 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_time_survives_the_wrap_and_a_clock_that_steps_back() {
        let at = |now_ms| Moment { now_ms, order: Order::Lru };
        let wrap_ms = (1 << 32) * TICK_MS;
        let usage = Usage::new(at(wrap_ms - 400));
        assert_eq!(usage.idle_ms(at(wrap_ms + 600)), 1000);
        assert_eq!(usage.idle_ms(at(wrap_ms - 5000)), 0);
    }

    #[test]
    fn frequency_grows_slowly_and_decays_by_the_minute() {
        fastrand::seed(3);
        let moment = Moment { now_ms: 0, order: Order::Lfu { log_factor: 10, decay_minutes: 1 } };
        let usage = (0..1000).fold(Usage::new(moment), |usage, _| usage.touched(moment));
        let frequency = usage.frequency(0, 1);
        assert!((15..25).contains(&frequency), "{frequency}");
        assert_eq!(usage.frequency(190_000, 1), frequency - 3);
        assert_eq!(usage.frequency(190_000, 0), frequency);
    }
}
