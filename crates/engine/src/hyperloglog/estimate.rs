//! The improved raw estimator of Otmar Ertl, "New cardinality estimation algorithms for
//! HyperLogLog sketches" (2017).

use std::f64::consts::LN_2;

use super::observation::MAX_RANK;
use super::{Corrupt, REGISTERS, Result};

/// How many registers hold each rank. There are four tallies to be summed, because neighbours
/// often hold the same, and each increment of one count would wait for the last.
pub(super) struct Histogram([[u32; 64]; 4]);

impl Default for Histogram {
    fn default() -> Self {
        Self([[0; _]; _])
    }
}

impl Histogram {
    #[inline]
    pub(super) fn add(&mut self, rank: u8, registers: usize) {
        self.0[0][usize::from(rank % 64)] += registers as u32;
    }

    #[inline]
    pub(super) fn add_each(&mut self, groups: impl Iterator<Item = [u8; 4]>) {
        for group in groups {
            for (tally, rank) in self.0.iter_mut().zip(group) {
                tally[usize::from(rank % 64)] += 1;
            }
        }
    }

    pub(super) fn estimate(&self) -> Result<i64> {
        let count = |rank: usize| f64::from(self.0.iter().map(|tally| tally[rank]).sum::<u32>());
        let m = REGISTERS as f64;
        let saturated = m * tau((m - count(MAX_RANK)) / m);
        let z = (1..MAX_RANK).rev().fold(saturated, |z, rank| (z + count(rank)) / 2.0);
        let estimate = (0.5 / LN_2 * m * m / (z + m * sigma(count(0) / m))).round();
        if estimate < i64::MAX as f64 { Ok(estimate as i64) } else { Err(Corrupt) }
    }
}

/// The correction for the share `x` of registers that are still zero.
fn sigma(mut x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let mut weight = 0.5;
    sum_series(x, || {
        (x, weight) = (x * x, weight * 2.0);
        x * weight
    })
}

/// The correction for registers at the highest rank, where `x` is the share that are not.
fn tau(mut x: f64) -> f64 {
    if x == 0.0 || x == 1.0 {
        return 0.0;
    }
    let mut weight = 1.0;
    let sum = sum_series(1.0 - x, || {
        (x, weight) = (x.sqrt(), weight / 2.0);
        -(1.0 - x) * (1.0 - x) * weight
    });
    sum / 3.0
}

/// Adds terms until they no longer make a difference.
fn sum_series(mut sum: f64, mut next_term: impl FnMut() -> f64) -> f64 {
    loop {
        let before = sum;
        sum += next_term();
        if sum == before {
            return sum;
        }
    }
}
