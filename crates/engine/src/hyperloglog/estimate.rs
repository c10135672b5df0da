//! The improved raw estimator of Otmar Ertl, "New cardinality estimation algorithms for
//! HyperLogLog sketches" (2017).

use std::f64::consts::LN_2;

use super::observation::MAX_RANK;
use super::{Corrupt, REGISTERS, Result};
use crate::simd::vectorised;

/// Few enough that a byte can count those in each lane of a vector.
const BLOCK_REGISTERS: usize = 2048;
const LANES: usize = 64;

/// How many registers hold each rank.
pub(super) struct Histogram([u32; 64]);

impl Histogram {
    pub(super) const EMPTY: Self = Self([0; _]);

    /// Few ranks occur, so a vector pass for each is quicker than visiting every register once.
    pub(super) fn of(ranks: &[u8; REGISTERS]) -> Self {
        let mut histogram = Self::EMPTY;
        vectorised(
            #[inline(always)]
            || {
                for block in ranks.as_chunks::<BLOCK_REGISTERS>().0 {
                    for rank in 0..=block.iter().fold(0, |max, &rank| rank.max(max)) {
                        histogram.add(rank, occurrences(rank, block));
                    }
                }
            },
        );
        histogram
    }

    #[inline(always)]
    pub(super) fn add(&mut self, rank: u8, registers: usize) {
        self.0[usize::from(rank)] += registers as u32;
    }

    pub(super) fn estimate(&self) -> Result<i64> {
        let count = |rank: usize| f64::from(self.0[rank]);
        let m = REGISTERS as f64;
        let saturated = m * tau((m - count(MAX_RANK)) / m);
        let z = (1..MAX_RANK).rev().fold(saturated, |z, rank| (z + count(rank)) / 2.0);
        let estimate = (0.5 / LN_2 * m * m / (z + m * sigma(count(0) / m))).round();
        if estimate < i64::MAX as f64 { Ok(estimate as i64) } else { Err(Corrupt) }
    }
}

#[inline(always)]
fn occurrences(rank: u8, block: &[u8; BLOCK_REGISTERS]) -> usize {
    let mut lanes = [0_u8; LANES];
    for vector in block.as_chunks::<LANES>().0 {
        for (lane, &own) in lanes.iter_mut().zip(vector) {
            *lane += u8::from(own == rank);
        }
    }
    lanes.iter().map(|&lane| u32::from(lane)).sum::<u32>() as usize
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
