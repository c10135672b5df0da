use fastrand::Rng;

use super::grid::{Axis, LATITUDE, LONGITUDE};
use super::*;

/// Often at a limit of its axis, or near one.
fn degrees(rng: &mut Rng, axis: Axis) -> f64 {
    let inset = match rng.u8(..4) {
        0 => 0.0,
        1 => 10_f64.powf(-8.0 * rng.f64()),
        _ => axis.limit * rng.f64(),
    };
    if rng.bool() { axis.limit - inset } else { inset - axis.limit }
}

fn anywhere(rng: &mut Rng) -> Point {
    Point::new(degrees(rng, LONGITUDE), degrees(rng, LATITUDE)).unwrap()
}

fn near(rng: &mut Rng, centre: Point) -> Point {
    let scale = 10_f64.powf(9.0 * rng.f64() - 7.0);
    let mut offset = || scale * (rng.f64() - 0.5);
    let longitude = (centre.longitude + offset() + 180.0).rem_euclid(360.0) - 180.0;
    Point::new(longitude, centre.latitude + offset()).unwrap_or(centre)
}

/// A shape with `point` on its very edge, or one that is larger in some direction.
fn shape_reaching(rng: &mut Rng, centre: Point, point: Point) -> Shape {
    let mut stretch = |m: f64| match rng.u8(..16) {
        0 => f64::INFINITY,
        1..4 => m * 10_f64.powf(3.0 * rng.f64()),
        _ => m,
    };
    let circle = Shape::Circle { radius_m: stretch(centre.distance_m(point)) };
    let half_width_m = stretch(point.distance_m(Point { latitude: point.latitude, ..centre }));
    let half_height_m = stretch(centre.northing_m(point));
    if rng.bool() { circle } else { Shape::Box { half_width_m, half_height_m } }
}

#[test]
fn a_few_ranges_hold_each_point_of_an_area_once() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..100_000 {
        let centre = anywhere(&mut rng);
        let score = if rng.bool() { anywhere(&mut rng) } else { near(&mut rng, centre) }.score();
        let point = Point::of_score(score);
        let area = Area::new(centre, shape_reaching(&mut rng, centre, point));

        let ranges = Vec::from_iter(area.score_ranges());
        assert!(ranges.len() <= 20, "{} ranges for {area:?}", ranges.len());
        let holders = ranges.iter().filter(|range| range.contains(&score)).count();
        assert_eq!(holders, 1, "{point:?} in {area:?}");
        assert_eq!(area.measure(point), Some(centre.distance_m(point)), "{point:?} in {area:?}");
    }
}

#[test]
fn a_small_area_covers_few_scores_wherever_it_is() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..1000 {
        let area = Area::new(anywhere(&mut rng), Shape::Circle { radius_m: 1000.0 });
        let scores: f64 = area.score_ranges().map(|range| range.end - range.start).sum();
        assert!(scores < 2_f64.powi(52) / 100_000.0, "{scores} in {area:?}");
    }
}
