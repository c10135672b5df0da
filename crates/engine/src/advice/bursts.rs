//! Noticing keys that expire in bursts.
//!
//! A burst is a rise in expiries that soon falls again. One that lasts is only a new level, as when
//! the keys of a steady workload first come to the end of their lives.

use std::collections::BTreeMap;

use super::Subject;

const MAX_SUBJECTS: usize = 1024;

/// A burst begins with a second of this many keys, if that is also this many times the usual.
const MIN_KEYS: u64 = 100;
const MIN_RISE: u64 = 5;

const MAX_SECONDS: u32 = 30;

/// The usual rate is a mean over about this many seconds.
const USUAL_SECONDS: f64 = 10.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Burst {
    pub(crate) keys: u64,
    pub(crate) seconds: u32,
}

#[derive(Default)]
struct Trend {
    /// In the second that is under way.
    keys: u64,
    usual_keys: f64,
    rise: Option<Rise>,
}

struct Rise {
    so_far: Burst,
    peak_keys: u64,
    /// Whether the last second was low. One such may be only the unevenness of the sweep.
    has_dipped: bool,
}

impl Trend {
    fn end_second(&mut self) -> Option<Burst> {
        let keys = std::mem::take(&mut self.keys);
        let Some(rise) = &mut self.rise else {
            if keys >= MIN_KEYS.max(MIN_RISE * self.usual_keys as u64) {
                let so_far = Burst { keys, seconds: 1 };
                self.rise = Some(Rise { so_far, peak_keys: keys, has_dipped: false });
            } else {
                self.usual_keys += (keys as f64 - self.usual_keys) / USUAL_SECONDS;
            }
            return None;
        };
        let is_low = keys * MIN_RISE <= rise.peak_keys;
        if is_low && rise.has_dipped {
            return self.rise.take().map(|rise| rise.so_far);
        } else if !is_low {
            rise.so_far.keys += keys;
            rise.so_far.seconds += 1 + u32::from(rise.has_dipped);
            rise.peak_keys = rise.peak_keys.max(keys);
        }
        rise.has_dipped = is_low;
        if let Some(Rise { so_far, .. }) = self.rise.take_if(|it| it.so_far.seconds > MAX_SECONDS) {
            self.usual_keys = so_far.keys as f64 / f64::from(so_far.seconds);
        }
        None
    }

    fn is_quiet(&self) -> bool {
        self.rise.is_none() && self.usual_keys < 1.0
    }
}

#[derive(Default)]
pub(super) struct Bursts {
    trends: BTreeMap<Subject, Trend>,
    second_began_ms: i64,
}

impl Bursts {
    pub(super) fn add(&mut self, subject: Subject, keys: u32, now_ms: i64) {
        if self.trends.is_empty() {
            self.second_began_ms = now_ms;
        }
        if self.trends.len() < MAX_SUBJECTS || self.trends.contains_key(&subject) {
            self.trends.entry(subject).or_default().keys += u64::from(keys);
        }
    }

    /// Returns the bursts that have ended.
    pub(super) fn review(&mut self, now_ms: i64) -> Vec<(Subject, Burst)> {
        let mut ended = Vec::new();
        if now_ms.abs_diff(self.second_began_ms) >= 1000 {
            self.second_began_ms = now_ms;
            self.trends.retain(|subject, trend| {
                ended.extend(trend.end_second().map(|burst| (subject.clone(), burst)));
                !trend.is_quiet()
            });
        }
        ended
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each phase is so many keys a second, for so many seconds.
    fn bursts_in(phases: &[(u32, usize)]) -> Vec<(u64, u32)> {
        let (mut bursts, mut found) = (Bursts::default(), Vec::new());
        let seconds = phases.iter().flat_map(|&(keys, seconds)| vec![keys; seconds]);
        for (second, keys) in (0..).zip(seconds) {
            bursts.add(Subject::Namespace("n".into()), keys, second * 1000);
            found.extend(bursts.review(second * 1000 + 1000));
        }
        found.into_iter().map(|(_, burst)| (burst.keys, burst.seconds)).collect()
    }

    #[test]
    fn only_a_rise_that_falls_again_is_one() {
        for (what, phases, expected) in [
            ("a burst", &[(0, 5), (5000, 1), (0, 5)][..], &[(5000, 1)][..]),
            ("a long one, with a dip", &[(900, 10), (0, 1), (900, 9), (0, 2)], &[(17_100, 20)]),
            ("one above a level", &[(300, 100), (4000, 2), (300, 5)], &[(8000, 2)]),
            ("a new level", &[(0, 5), (5000, 100), (0, 5)], &[]),
            ("a small rise", &[(300, 100), (900, 2), (300, 5)], &[]),
            ("a few keys", &[(0, 5), (99, 1), (0, 5)], &[]),
        ] {
            assert_eq!(bursts_in(phases), expected, "{what}");
        }
    }
}
