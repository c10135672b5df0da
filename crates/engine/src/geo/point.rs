//! A place, its score, and its distance from another.

use super::grid::{Axis, Cell, FINEST, LATITUDE, LONGITUDE, WHOLE_LATITUDE};

pub(super) const EARTH_RADIUS_M: f64 = 6_372_797.560_856;

const GEOHASH_DIGITS: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";

/// In degrees, within the limits of the grid.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Point {
    pub(crate) longitude: f64,
    pub(crate) latitude: f64,
}

impl Point {
    pub(crate) fn new(longitude: f64, latitude: f64) -> Option<Self> {
        let is_on_grid = LONGITUDE.holds(longitude) && LATITUDE.holds(latitude);
        is_on_grid.then_some(Self { longitude, latitude })
    }

    /// The middle of the cell that a score numbers. `ZADD` can store any score, and one that is
    /// out of range is read as Redis reads it on x86-64.
    #[inline]
    pub(crate) fn of_score(score: f64) -> Self {
        let number = match score {
            ..0.0 => (score as i64).cast_unsigned(),
            _ if score >= u64::MAX as f64 => 0,
            _ => score as u64,
        };
        let Cell { column, row } = Cell::numbered(number);
        Self { longitude: LONGITUDE.middle_of(column), latitude: LATITUDE.middle_of(row) }
    }

    #[inline]
    pub(crate) fn score(self) -> f64 {
        self.cell(LATITUDE, FINEST).number() as f64
    }

    /// The standard geohash. A score has too few bits for the eleventh digit, which is zero.
    pub(crate) fn geohash(self) -> [u8; 11] {
        let number = self.cell(WHOLE_LATITUDE, FINEST).number();
        std::array::from_fn(|position| match (2 * FINEST as usize).checked_sub(5 * position + 5) {
            Some(shift) => GEOHASH_DIGITS[(number >> shift) as usize % 32],
            None => b'0',
        })
    }

    #[inline]
    pub(super) fn cell(self, latitudes: Axis, level: u32) -> Cell {
        let column = LONGITUDE.step_of(self.longitude, level);
        Cell { column, row: latitudes.step_of(self.latitude, level) }
    }

    /// Along a great circle, by the haversine formula.
    #[inline]
    pub(crate) fn distance_m(self, other: Self) -> f64 {
        let across = ((other.longitude.to_radians() - self.longitude.to_radians()) / 2.0).sin();
        if across == 0.0 {
            return self.northing_m(other);
        }
        let (from, to) = (self.latitude.to_radians(), other.latitude.to_radians());
        let along = ((to - from) / 2.0).sin();
        let haversine = along * along + from.cos() * to.cos() * across * across;
        2.0 * EARTH_RADIUS_M * haversine.sqrt().min(1.0).asin()
    }

    /// The distance between two points' parallels.
    #[inline]
    pub(super) fn northing_m(self, other: Self) -> f64 {
        EARTH_RADIUS_M * (other.latitude.to_radians() - self.latitude.to_radians()).abs()
    }
}
