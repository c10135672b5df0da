//! Reading and writing places and distances.

use crate::args::Keyword;
use crate::commands::prelude::*;
use crate::double;
use crate::geo::Point;

const UNKNOWN_UNIT: CommandError =
    CommandError::Fixed("ERR unsupported unit provided. please use M, KM, FT, MI");

const DISTANCE_PLACES: u32 = 4;
const COORDINATE_PLACES: u32 = 17;

#[inline]
pub(super) fn read_point(args: &mut Args) -> Result<Point> {
    let longitude = double::argument(args.bytes()?)?;
    let latitude = double::argument(args.bytes()?)?;
    Point::new(longitude, latitude).ok_or_else(|| {
        CommandError::other(format!("invalid longitude,latitude pair {longitude:.6},{latitude:.6}"))
    })
}

/// The metres in the unit that comes next.
pub(super) fn read_unit_m(args: &mut Args) -> Result<f64> {
    match &*Keyword::new(args.bytes()?) {
        b"M" => Ok(1.0),
        b"KM" => Ok(1000.0),
        b"FT" => Ok(0.3048),
        b"MI" => Ok(1609.34),
        _ => Err(UNKNOWN_UNIT),
    }
}

/// A string in either protocol.
pub(super) fn write_distance(distance: f64, out: &mut Reply) {
    let scaled = (distance * f64::from(10_u32.pow(DISTANCE_PLACES))).round_ties_even();
    out.bulk(Decimal::new::<DISTANCE_PLACES>(false, scaled as u128).text());
}

pub(super) fn write_point(point: Point, out: &mut Reply) {
    out.array(2);
    for degrees in [point.longitude, point.latitude] {
        out.double(Decimal::of_degrees(degrees).trimmed());
    }
}

/// A number with a fixed count of decimal places, at the end of a buffer.
struct Decimal {
    buffer: [u8; 24],
    start: usize,
}

impl Decimal {
    /// `scaled` is the magnitude, in units of the last place.
    #[inline]
    fn new<const PLACES: u32>(is_negative: bool, scaled: u128) -> Self {
        let mut decimal = Self { buffer: [b'0'; 24], start: 24 };
        let (one, mut digits) = (10_u128.pow(PLACES), itoa::Buffer::new());
        decimal.prepend(digits.format((scaled % one) as u64));
        decimal.start = decimal.buffer.len() - PLACES as usize;
        decimal.prepend(".");
        decimal.prepend(digits.format((scaled / one) as u64));
        if is_negative && scaled > 0 {
            decimal.prepend("-");
        }
        decimal
    }

    /// Exactly rounded, in a fraction of the time that `format!` takes.
    fn of_degrees(degrees: f64) -> Self {
        // This holds every bit of any coordinate but zero, for none other is within 2⁻²⁰ of it.
        const FRACTION_BITS: u32 = 72;
        let fixed = (degrees.abs() * (1_u128 << FRACTION_BITS) as f64) as u128;
        // Ten is five times two, and the twos come off the shift.
        let (exact, shift) =
            (fixed * 5_u128.pow(COORDINATE_PLACES), FRACTION_BITS - COORDINATE_PLACES);
        let half_to_even = (1 << (shift - 1)) - 1 + (exact >> shift & 1);
        Self::new::<COORDINATE_PLACES>(degrees < 0.0, (exact + half_to_even) >> shift)
    }

    #[inline]
    fn prepend(&mut self, text: &str) {
        self.start -= text.len();
        self.buffer[self.start..][..text.len()].copy_from_slice(text.as_bytes());
    }

    fn text(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// Without the zeroes that end its fraction, or a point with nothing after it.
    fn trimmed(&self) -> &[u8] {
        let zeroes = self.text().iter().rev().take_while(|&&digit| digit == b'0').count();
        let text = &self.text()[..self.text().len() - zeroes];
        text.strip_suffix(b".").unwrap_or(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coordinates_are_rounded_as_the_standard_library_rounds_them() {
        let mut rng = fastrand::Rng::with_seed(1);
        let stored = (0..20_000).map(|_| Point::of_score(rng.u64(..1 << 53) as f64));
        let least = [0.0, -1e-9].map(|it| Point::of_score(Point::new(it, it).unwrap().score()));
        for degrees in stored.chain(least).flat_map(|it| [it.longitude, it.latitude]) {
            assert_eq!(Decimal::of_degrees(degrees).text(), format!("{degrees:.17}").as_bytes());
        }
        assert_eq!(Decimal::of_degrees(-180.0).trimmed(), b"-180");
    }
}
