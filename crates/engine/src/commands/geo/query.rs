//! The arguments of the six commands that search an area.

use levee_store::types::sorted_set::SortedSet;
use levee_store::{Key, View};

use super::text::{read_point, read_unit_m};
use crate::commands::prelude::*;
use crate::double;
use crate::geo::{Area, Point, Shape};

const NO_SUCH_MEMBER: CommandError =
    CommandError::Fixed("ERR could not decode requested zset member");
const NEGATIVE_RADIUS: CommandError = CommandError::Fixed("ERR radius cannot be negative");
const NEGATIVE_SIDE: CommandError = CommandError::Fixed("ERR height or width cannot be negative");
const COUNT_NOT_POSITIVE: CommandError = CommandError::Fixed("ERR COUNT must be > 0");
const ANY_WITHOUT_COUNT: CommandError =
    CommandError::Fixed("ERR the ANY argument requires COUNT argument");

/// Which command is asking.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Radius { origin: Origin, may_store: bool },
    Search,
    SearchStore,
}

/// How the centre is given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Member,
    Coordinates,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    NearestFirst,
    FarthestFirst,
}

/// What a reply says about each place, besides its name.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Details {
    pub(super) distance: bool,
    pub(super) score: bool,
    pub(super) coordinates: bool,
}

impl Details {
    pub(super) fn count(self) -> usize {
        [self.distance, self.score, self.coordinates].into_iter().map(usize::from).sum()
    }
}

#[derive(Default)]
pub(super) struct Query<'a> {
    origin: Option<Origin>,
    /// Unknown if it is a member of a key that is missing.
    centre: Option<Point>,
    shape: Option<Shape>,
    pub(super) unit_m: f64,
    pub(super) order: Option<Order>,
    pub(super) count: Option<usize>,
    /// Whether the first places found will do, instead of the nearest.
    pub(super) takes_any: bool,
    pub(super) details: Details,
    pub(super) destination: Option<Key<'a>>,
    pub(super) stores_distances: bool,
}

impl<'a> Query<'a> {
    /// Reads what follows the key of `set`.
    pub(super) fn parse(args: &mut Args<'a>, form: Form, set: View<SortedSet>) -> Result<Self> {
        let mut query = Self::default();
        if let Form::Radius { origin, .. } = form {
            query.read_centre(args, origin, set)?;
            if query.centre.is_some() {
                query.read_circle(args)?;
            } else {
                // Redis does not look at the radius and the unit then.
                _ = (args.bytes()?, args.bytes()?);
            }
        }
        while let Some(option) = args.keyword() {
            query.read_option(&option, args, form, set)?;
        }
        query.check(form, args.given_name())?;
        if query.count.is_some() && !query.takes_any {
            query.order.get_or_insert(Order::NearestFirst);
        }
        Ok(query)
    }

    pub(super) fn area(&self) -> Option<Area> {
        Some(Area::new(self.centre?, self.shape?))
    }

    fn read_option(
        &mut self,
        option: &[u8],
        args: &mut Args<'a>,
        form: Form,
        set: View<SortedSet>,
    ) -> Result {
        let is_search = matches!(form, Form::Search | Form::SearchStore);
        let allows = |origin| is_search && self.origin.is_none_or(|given| given == origin);
        match (option, args.len()) {
            (b"WITHDIST", _) => self.details.distance = true,
            (b"WITHHASH", _) => self.details.score = true,
            (b"WITHCOORD", _) => self.details.coordinates = true,
            (b"ANY", _) => self.takes_any = true,
            (b"ASC", _) => self.order = Some(Order::NearestFirst),
            (b"DESC", _) => self.order = Some(Order::FarthestFirst),
            (b"COUNT", _) => match args.integer()? {
                ..=0 => return Err(COUNT_NOT_POSITIVE),
                count => self.count = Some(count as usize),
            },
            (b"STORE" | b"STOREDIST", _)
                if matches!(form, Form::Radius { may_store: true, .. }) =>
            {
                (self.destination, self.stores_distances) = (Some(args.key()?), option != b"STORE");
            }
            (b"STOREDIST", _) if form == Form::SearchStore => self.stores_distances = true,
            (b"FROMMEMBER", _) if allows(Origin::Member) => {
                self.read_centre(args, Origin::Member, set)?;
            }
            (b"FROMLONLAT", 2..) if allows(Origin::Coordinates) => {
                self.read_centre(args, Origin::Coordinates, set)?;
            }
            (b"BYRADIUS", 2..) if is_search && !matches!(self.shape, Some(Shape::Box { .. })) => {
                self.read_circle(args)?;
            }
            (b"BYBOX", 3..) if is_search && !matches!(self.shape, Some(Shape::Circle { .. })) => {
                self.read_box(args)?;
            }
            _ => return Err(CommandError::Syntax),
        }
        Ok(())
    }

    fn read_centre(&mut self, args: &mut Args, origin: Origin, set: View<SortedSet>) -> Result {
        self.origin = Some(origin);
        self.centre = match origin {
            Origin::Coordinates => Some(read_point(args)?),
            Origin::Member => match set.score(args.bytes()?) {
                None if !set.is_empty() => return Err(NO_SUCH_MEMBER),
                score => score.map(Point::of_score),
            },
        };
        Ok(())
    }

    fn read_circle(&mut self, args: &mut Args) -> Result {
        let radius = read_length(args, "radius")?;
        if radius < 0.0 {
            return Err(NEGATIVE_RADIUS);
        }
        self.unit_m = read_unit_m(args)?;
        self.shape = Some(Shape::Circle { radius_m: radius * self.unit_m });
        Ok(())
    }

    fn read_box(&mut self, args: &mut Args) -> Result {
        let sides = [read_length(args, "width")?, read_length(args, "height")?];
        if sides.iter().any(|&side| side < 0.0) {
            return Err(NEGATIVE_SIDE);
        }
        self.unit_m = read_unit_m(args)?;
        let [half_width_m, half_height_m] = sides.map(|side| side * self.unit_m / 2.0);
        self.shape = Some(Shape::Box { half_width_m, half_height_m });
        Ok(())
    }

    /// Checks the options against each other.
    fn check(&self, form: Form, command: &[u8]) -> Result {
        let stores = form == Form::SearchStore || self.destination.is_some();
        let lacking = |options| {
            let before = format!("exactly one of {options} can be specified for ");
            Err(CommandError::quoting(&before, command, ""))
        };
        match form {
            _ if stores && self.details.count() > 0 => {
                let culprit = match form {
                    Form::SearchStore => "GEOSEARCHSTORE",
                    _ => "STORE option in GEORADIUS",
                };
                Err(CommandError::other(format!(
                    "{culprit} is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
                )))
            }
            _ if self.origin.is_none() => lacking("FROMMEMBER or FROMLONLAT"),
            Form::Search | Form::SearchStore if self.shape.is_none() => {
                lacking("BYRADIUS and BYBOX")
            }
            _ if self.takes_any && self.count.is_none() => Err(ANY_WITHOUT_COUNT),
            _ => Ok(()),
        }
    }
}

fn read_length(args: &mut Args, name: &str) -> Result<f64> {
    double::parse(args.bytes()?).ok_or_else(|| CommandError::other(format!("need numeric {name}")))
}
