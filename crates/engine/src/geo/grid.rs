//! The grid that scores number, along a Z-order curve.
//!
//! At level `n` each axis has 2ⁿ steps, and the scores within a cell are consecutive. An axis's
//! upper limit falls in a step of its own beyond those, as it does in Redis.

use std::ops::Range;

/// The level of scores, which have two bits for each.
pub(super) const FINEST: u32 = 26;

/// Degrees from minus a limit to that limit.
#[derive(Debug, Clone, Copy)]
pub(super) struct Axis {
    pub(super) limit: f64,
}

pub(super) const LONGITUDE: Axis = Axis { limit: 180.0 };
/// As far as the square Web Mercator map reaches.
pub(super) const LATITUDE: Axis = Axis { limit: 85.051_128_78 };
/// The axis of standard geohashes.
pub(super) const WHOLE_LATITUDE: Axis = Axis { limit: 90.0 };

impl Axis {
    pub(super) fn holds(self, degrees: f64) -> bool {
        degrees.abs() <= self.limit
    }

    /// The step that is nearest to holding `degrees`.
    #[inline]
    pub(super) fn step_of(self, degrees: f64, level: u32) -> u32 {
        let fraction = (self.clamp(degrees) + self.limit) / (2.0 * self.limit);
        (fraction * f64::from(1 << level)) as u32
    }

    #[inline]
    pub(super) fn start_of(self, step: u32, level: u32) -> f64 {
        -self.limit + f64::from(step) / f64::from(1 << level) * (2.0 * self.limit)
    }

    /// The middle of one of the finest steps.
    #[inline]
    pub(super) fn middle_of(self, step: u32) -> f64 {
        let [start, end] = [step, step.wrapping_add(1)].map(|step| self.start_of(step, FINEST));
        self.clamp((start + end) / 2.0)
    }

    #[inline]
    fn clamp(self, degrees: f64) -> f64 {
        degrees.clamp(-self.limit, self.limit)
    }
}

/// A step of longitude and one of latitude.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Cell {
    pub(super) column: u32,
    pub(super) row: u32,
}

impl Cell {
    #[inline]
    pub(super) fn numbered(number: u64) -> Self {
        Self { column: gather(number >> 1), row: gather(number) }
    }

    #[inline]
    pub(super) fn number(self) -> u64 {
        spread(self.column) << 1 | spread(self.row)
    }

    pub(super) fn scores(self, level: u32) -> Range<f64> {
        let score = |number: u64| (number << (2 * (FINEST - level))) as f64;
        score(self.number())..score(self.number() + 1)
    }
}

/// Mask `n` has alternating runs of 2ⁿ ones and zeroes.
const RUNS: [u64; 6] = [
    0x5555_5555_5555_5555,
    0x3333_3333_3333_3333,
    0x0f0f_0f0f_0f0f_0f0f,
    0x00ff_00ff_00ff_00ff,
    0x0000_ffff_0000_ffff,
    0x0000_0000_ffff_ffff,
];

/// Moves each bit to twice its position.
#[inline]
fn spread(bits: u32) -> u64 {
    (0..5).rev().fold(bits.into(), |bits: u64, n| (bits | bits << (1 << n)) & RUNS[n])
}

/// Undoes [`spread`], ignoring the odd bits.
#[inline]
fn gather(bits: u64) -> u32 {
    (0..5).fold(bits & RUNS[0], |bits, n| (bits | bits >> (1 << n)) & RUNS[n + 1]) as u32
}
