//! How long calls took, in buckets that are each within 1/32 of any time that they hold.

use std::ops::AddAssign;

/// Each doubling of the time is divided into `1 << PRECISION_BITS` buckets.
const PRECISION_BITS: u32 = 5;

/// About a minute. Longer times count as this.
const MAX_NS: u64 = (1 << 36) - 1;

pub(super) const BUCKETS: usize = bucket_of(MAX_NS) + 1;

#[inline]
pub(super) const fn bucket_of(ns: u64) -> usize {
    let ns = if ns > MAX_NS { MAX_NS } else { ns };
    let shift = (ns | 1 << PRECISION_BITS).ilog2() - PRECISION_BITS;
    ((shift as usize) << PRECISION_BITS) + (ns >> shift) as usize
}

/// The longest time that a bucket holds.
fn longest_ns(bucket: usize) -> u64 {
    let shift = (bucket >> PRECISION_BITS).saturating_sub(1);
    (((bucket - (shift << PRECISION_BITS)) as u64 + 1) << shift) - 1
}

/// The times of some calls. Where only a sample was timed, each weighs as the calls that it stands for.
#[derive(Debug, Clone, Default)]
pub struct Durations {
    /// One for each bucket, or none at all.
    weights: Vec<u64>,
    pub total_ns: u64,
}

impl Durations {
    pub(super) fn add(&mut self, weights: impl ExactSizeIterator<Item = u64>, total_ns: u64) {
        self.weights.resize(self.weights.len().max(weights.len()), 0);
        self.weights.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += weight);
        self.total_ns += total_ns;
    }

    /// Those that have been added since an earlier reading.
    pub fn since(&self, earlier: &Self) -> Self {
        let mut weights = self.weights.clone();
        let pairs = weights.iter_mut().zip(&earlier.weights);
        pairs.for_each(|(weight, &earlier)| *weight = weight.saturating_sub(earlier));
        Self { weights, total_ns: self.total_ns.saturating_sub(earlier.total_ns) }
    }

    pub fn weight(&self) -> u64 {
        self.weights.iter().sum()
    }

    /// The weight of those that took less than a power of two.
    pub fn weight_below(&self, bound_ns: u64) -> u64 {
        self.weights.iter().take(bucket_of(bound_ns - 1) + 1).sum()
    }

    /// The time that `percent` of the calls took no longer than, if there are any.
    pub fn percentile_ns(&self, percent: f64) -> Option<u64> {
        let (rank, mut passed) =
            (((percent / 100.0 * self.weight() as f64).round() as u64).max(1), 0);
        let reaches_rank = |weight: &u64| {
            passed += weight;
            passed >= rank
        };
        self.weights.iter().position(reaches_rank).map(longest_ns)
    }
}

impl AddAssign<&Self> for Durations {
    fn add_assign(&mut self, other: &Self) {
        self.add(other.weights.iter().copied(), other.total_ns);
    }
}

/// One command's times, over all threads.
pub(crate) struct Histogram {
    /// Exact, though the weights may come from a sample.
    pub(crate) calls: u64,
    /// They have some weight.
    durations: Durations,
}

impl Histogram {
    /// There is none if no call was timed.
    pub(super) fn new(calls: u64, durations: Durations) -> Option<Self> {
        (calls > 0 && durations.weight() > 0).then_some(Self { calls, durations })
    }

    pub(crate) fn percentile_ns(&self, percent: f64) -> u64 {
        self.durations.percentile_ns(percent).expect("some call was timed")
    }

    /// Doubling bounds in microseconds, each with how many calls it covers. One that covers no
    /// more than the one before is left out, and the last covers every call.
    pub(crate) fn cumulative(&self) -> Vec<(u64, u64)> {
        let total_weight = u128::from(self.durations.weight());
        let mut steps = Vec::from_iter((10..=MAX_NS.ilog2() + 1).filter_map(|power| {
            let bound_ns = 1_u64 << power;
            let weight = u128::from(self.durations.weight_below(bound_ns));
            let calls = weight * u128::from(self.calls) / total_weight;
            // Redis's bounds are this much above the powers of two, and dashboards name them.
            (calls > 0).then_some(((bound_ns + bound_ns / 128) / 1000, calls as u64))
        }));
        steps.dedup_by_key(|&mut (_, calls)| calls);
        steps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(calls: u64, times_ns: &[u64]) -> Histogram {
        let mut weights = [0; BUCKETS];
        times_ns.iter().for_each(|&ns| weights[bucket_of(ns)] += 1);
        Histogram::new(calls, Durations { weights: weights.into(), total_ns: 0 }).unwrap()
    }

    #[test]
    fn the_buckets_cover_every_time_once() {
        for bucket in 0..BUCKETS - 1 {
            assert_eq!(bucket_of(longest_ns(bucket)), bucket);
            assert_eq!(bucket_of(longest_ns(bucket) + 1), bucket + 1);
        }
        assert_eq!(longest_ns(bucket_of(u64::MAX)), MAX_NS);
    }

    #[test]
    fn a_percentile_is_close_to_that_of_the_sorted_times() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut times_ns = Vec::from_iter((0..1000).map(|_| rng.u64(..MAX_NS) >> rng.u32(..36)));
        times_ns.sort_unstable();
        let histogram = of(1000, &times_ns);
        for (percent, rank) in [(0.0, 1), (50.0, 500), (99.0, 990), (99.9, 999), (100.0, 1000)] {
            let exact = times_ns[rank - 1];
            assert!((exact..=exact + exact / 32).contains(&histogram.percentile_ns(percent)));
        }
    }

    #[test]
    fn a_sample_is_scaled_to_the_number_of_calls() {
        let steps = of(401, &[300, 900, 20_000, 20_000_000]).cumulative();
        assert_eq!(steps, [(1, 200), (33, 300), (33_816, 401)]);
    }
}
