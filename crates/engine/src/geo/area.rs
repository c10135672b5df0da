//! An area to search, and the few ranges of scores that cover it.
//!
//! Invariant: every point of the area is in exactly one of the ranges. They come from the area's
//! true reach in latitude and longitude, and are right whatever size of cell is chosen. That
//! choice and the order of the cells follow Redis only so that unsorted results come in its order.

use std::f64::consts::FRAC_PI_2;
use std::ops::Range;

use super::grid::{Cell, FINEST, LATITUDE, LONGITUDE};
use super::point::{EARTH_RADIUS_M, Point};

/// Half the width of the Mercator map.
const HALF_MAP_M: f64 = 20_037_726.37;

/// Added to a reach, so that rounding cannot leave out a point on the edge. About 10 cm.
const SLACK_DEGREES: f64 = 1e-6;

/// The cells around the centre's, as steps east and north, in the order that they are read.
const READING_ORDER: [(i32, i32); 9] =
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

#[derive(Debug, Clone, Copy)]
pub(crate) enum Shape {
    Circle {
        radius_m: f64,
    },
    /// Its width is measured at each point's own latitude.
    Box {
        half_width_m: f64,
        half_height_m: f64,
    },
}

impl Shape {
    /// Half its width and half its height, as angles at the centre of the Earth.
    fn half_angles(self) -> [f64; 2] {
        let halves_m = match self {
            Self::Circle { radius_m } => [radius_m; 2],
            Self::Box { half_width_m, half_height_m } => [half_width_m, half_height_m],
        };
        halves_m.map(|half_m| half_m / EARTH_RADIUS_M)
    }

    /// The distance of a point from the centre, if it is inside.
    #[inline]
    pub(super) fn measure(self, centre: Point, point: Point) -> Option<f64> {
        match self {
            Self::Circle { radius_m } => Some(centre.distance_m(point)).filter(|&m| m <= radius_m),
            Self::Box { half_width_m, half_height_m } => {
                let level_with_point = Point { latitude: point.latitude, ..centre };
                let is_inside = centre.northing_m(point) <= half_height_m
                    && point.distance_m(level_with_point) <= half_width_m;
                is_inside.then(|| centre.distance_m(point))
            }
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Area {
    centre: Point,
    shape: Shape,
    /// In degrees either way from the centre.
    longitude_reach: f64,
    latitude_reach: f64,
}

impl Area {
    pub(crate) fn new(centre: Point, shape: Shape) -> Self {
        let [across, along] = shape.half_angles();
        let latitude = centre.latitude.abs().to_radians();
        // The longitude that an angle spans at a latitude, unless it could go right round.
        let span = |angle: f64, latitude: f64| {
            let sine = angle.sin() / latitude.cos();
            (angle < FRAC_PI_2 && sine < 0.999).then(|| sine.asin())
        };
        let reach = match shape {
            Shape::Circle { .. } => span(across, latitude),
            Shape::Box { .. } => {
                let highest = (latitude + along).min(LATITUDE.limit.to_radians());
                span(across / 2.0, highest).map(|half| 2.0 * half)
            }
        };
        let longitude_reach = reach.map_or(180.0, f64::to_degrees) + SLACK_DEGREES;
        Self { centre, shape, longitude_reach, latitude_reach: along.to_degrees() + SLACK_DEGREES }
    }

    /// The distance of a point from the centre, if it is inside.
    #[inline]
    pub(crate) fn measure(&self, point: Point) -> Option<f64> {
        // Most of a cell is out of reach, which takes no trigonometry to tell.
        let apart = (point.longitude - self.centre.longitude).abs();
        let is_near = (point.latitude - self.centre.latitude).abs() <= self.latitude_reach
            && apart.min(360.0 - apart) <= self.longitude_reach;
        if is_near { self.shape.measure(self.centre, point) } else { None }
    }

    pub(crate) fn score_ranges(&self) -> impl Iterator<Item = Range<f64>> + use<> {
        let level = self.level();
        let [south, north] = [-self.latitude_reach, self.latitude_reach]
            .map(|reach| LATITUDE.step_of(self.centre.latitude + reach, level));
        let mut cells = Vec::with_capacity(READING_ORDER.len());
        for column in self.columns(level) {
            cells.extend((south..=north).map(|row| Cell { column, row }));
        }
        let home = self.centre.cell(LATITUDE, level);
        let around = READING_ORDER.map(|steps| neighbour(home, steps, level));
        cells.sort_by_key(|cell| around.iter().position(|it| it == cell).unwrap_or(around.len()));
        cells.into_iter().map(move |cell| cell.scores(level))
    }

    /// The columns within reach, each once.
    fn columns(&self, level: u32) -> impl Iterator<Item = u32> + use<> {
        let west = self.centre.longitude - self.longitude_reach;
        let east = self.centre.longitude + self.longitude_reach;
        let between =
            |west, east| LONGITUDE.step_of(west, level)..LONGITUDE.step_of(east, level) + 1;
        let near = between(west, east);
        let over_west = if west <= -180.0 { between(west + 360.0, 180.0) } else { 0..0 };
        let over_east = if east >= 180.0 { between(-180.0, east - 360.0) } else { 0..0 };
        let over_west = over_west.start.max(near.end)..over_west.end;
        let over_east = over_east.start..over_east.end.min(near.start);
        near.chain(over_west).chain(over_east)
    }

    /// A level at which the centre's cell and the eight around it more or less cover the area.
    fn level(&self) -> u32 {
        let radius_m = match self.shape {
            Shape::Circle { radius_m } => radius_m,
            Shape::Box { half_width_m, half_height_m } => half_width_m.hypot(half_height_m),
        };
        let doublings = (HALF_MAP_M / radius_m.abs()).log2().ceil() as u32;
        // Cells narrow towards the poles.
        let narrowings = [66.0, 80.0].map(|from| u32::from(self.centre.latitude.abs() > from));
        let level = doublings.saturating_sub(1 + narrowings[0] + narrowings[1]).clamp(1, FINEST);
        if level > 1 && self.overhangs_neighbours(level) { level - 1 } else { level }
    }

    /// Judged as if the Earth were flat.
    fn overhangs_neighbours(&self, level: u32) -> bool {
        let (Point { longitude, latitude }, [across, along]) =
            (self.centre, self.shape.half_angles());
        let along = along.to_degrees();
        let across = (across / (latitude.abs() + along).to_radians().cos()).to_degrees();
        let home = self.centre.cell(LATITUDE, level);
        let [low, high] = [(-1, -1), (1, 1)].map(|steps| neighbour(home, steps, level));
        LATITUDE.start_of(low.row, level) > latitude - along
            || LATITUDE.start_of(high.row + 1, level) < latitude + along
            || LONGITUDE.start_of(low.column, level) > longitude - across
            || LONGITUDE.start_of(high.column + 1, level) < longitude + across
    }
}

/// Steps past an edge of the grid come round to the other.
fn neighbour(cell: Cell, (east, north): (i32, i32), level: u32) -> Cell {
    let moved = |step: u32, by| step.wrapping_add_signed(by) % (1 << level);
    Cell { column: moved(cell.column, east), row: moved(cell.row, north) }
}
