//! The circuit breaker: an origin that keeps failing is left alone, but for one try now and then.

use std::time::{Duration, Instant};

const MAX_FAILURES: u32 = 5;
const REST: Duration = Duration::from_secs(1);

/// A trial that has not reported by then may never do so.
const MAX_TRIAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Breaker {
    /// In a row.
    failures: u32,
    rests_until: Option<Instant>,
}

impl Breaker {
    pub(crate) fn is_tripped(&self) -> bool {
        self.rests_until.is_some()
    }

    pub(crate) fn is_resting(&self, now: Instant) -> bool {
        self.rests_until.is_some_and(|until| now < until)
    }

    /// Whether a load may go ahead. After a rest one does, and the others wait for up to `timeout`
    /// to hear how it went.
    pub(crate) fn admit(&mut self, now: Instant, timeout: Duration) -> bool {
        let is_admitted = !self.is_resting(now);
        if is_admitted && self.is_tripped() {
            self.rests_until = Some(now + timeout.min(MAX_TRIAL));
        }
        is_admitted
    }

    /// Says whether that has tripped it or closed it.
    pub(crate) fn record(&mut self, has_failed: bool, now: Instant) -> bool {
        let was_tripped = self.is_tripped();
        self.failures = if has_failed { self.failures.saturating_add(1) } else { 0 };
        self.rests_until = (self.failures >= MAX_FAILURES).then(|| now + REST);
        self.is_tripped() != was_tripped
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_trips_at_five_failures_in_a_row_and_then_lets_one_load_try() {
        let (mut breaker, start) = (Breaker::default(), Instant::now());
        let changes = [1, 1, 1, 1, 0, 1, 1, 1, 1, 1].map(|it| breaker.record(it == 1, start));
        assert_eq!(changes.iter().position(|&has_changed| has_changed), Some(9));
        let admitted = [start, start + REST, start + REST].map(|now| breaker.admit(now, REST));
        assert_eq!(admitted, [false, true, false]);
        assert!(breaker.record(false, start + REST) && breaker.admit(start + REST, REST));
    }
}
