//! Places on a spherical Earth, as the scores of a sorted set.
//!
//! Invariant: scores and distances equal Redis's to the last bit, so the order of the
//! floating-point operations here is not free to change.

mod area;
mod grid;
mod point;
#[cfg(test)]
mod tests;

pub(crate) use self::area::{Area, Shape};
pub(crate) use self::point::Point;
