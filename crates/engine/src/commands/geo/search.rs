//! Finding the places in an area.

use std::ops::Bound::{Excluded, Included};

use levee_store::types::pack::Element;
use levee_store::types::sorted_set::SortedSet;
use levee_store::{Body, View};

use super::query::{Form, Order, Origin, Query};
use super::text::{write_distance, write_point};
use crate::args::Keyword;
use crate::command::{Begin, KeyFlag};
use crate::commands::prelude::*;
use crate::commands::sorted_sets::{pack_limits, view};
use crate::events::Event;
use crate::geo::Point;

pub(super) const COMMANDS: &[Command] =
    &[GEOSEARCH, GEOSEARCHSTORE, GEORADIUS, GEORADIUS_RO, GEORADIUSBYMEMBER, GEORADIUSBYMEMBER_RO];

const SOURCE: KeySpec = KeySpec::at(1, &[Reads, Access]);
const DESTINATION: KeySpec = KeySpec::at(1, &[Overwrites, Update]);

const GEOSEARCH: Command = Command {
    name: "geosearch",
    syntax: "key <FROMMEMBER member | FROMLONLAT longitude latitude> <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI>> [ASC | DESC] [COUNT count [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]",
    summary: "Returns the places within a circle or a box.",
    arity: AtLeast(7),
    flags: Flags::of(&[ReadOnly]),
    keys: &[SOURCE],
    run: Handler::Keys(|db, args, out| search(db, args, Form::Search, out)),
    ..Command::DEFAULT
};

const GEOSEARCHSTORE: Command = Command {
    name: "geosearchstore",
    syntax: "destination source <FROMMEMBER member | FROMLONLAT longitude latitude> <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI>> [ASC | DESC] [COUNT count [ANY]] [STOREDIST]",
    summary: "Stores the places within a circle or a box, or their distances.",
    arity: AtLeast(8),
    flags: Flags::of(&[Write, DenyOom]),
    keys: &[DESTINATION, KeySpec::at(2, &[Reads, Access])],
    run: Handler::Keys(|db, args, out| search(db, args, Form::SearchStore, out)),
    ..Command::DEFAULT
};

const GEORADIUS: Command = Command {
    name: "georadius",
    syntax: "key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [ASC | DESC] [COUNT count [ANY]] [STORE key | STOREDIST key]",
    summary: "Returns or stores the places near a point.",
    arity: AtLeast(6),
    flags: Flags::of(&[Write, DenyOom]),
    keys: &[SOURCE, after("STORE", 6), after("STOREDIST", 6)],
    find_keys: Some(|args, visit| find_keys(args, 6, visit)),
    run: Handler::Keys(|db, args, out| radius(db, args, Origin::Coordinates, out)),
    ..Command::DEFAULT
};

const GEORADIUS_RO: Command = Command {
    name: "georadius_ro",
    syntax: "key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [ASC | DESC] [COUNT count [ANY]]",
    summary: "Returns the places near a point.",
    arity: AtLeast(6),
    flags: Flags::of(&[ReadOnly]),
    keys: &[SOURCE],
    run: Handler::Keys(|db, args, out| radius(db, args, Origin::Coordinates, out)),
    ..Command::DEFAULT
};

const GEORADIUSBYMEMBER: Command = Command {
    name: "georadiusbymember",
    syntax: "key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [ASC | DESC] [COUNT count [ANY]] [STORE key | STOREDIST key]",
    summary: "Returns or stores the places near a member.",
    arity: AtLeast(5),
    flags: Flags::of(&[Write, DenyOom]),
    keys: &[SOURCE, after("STORE", 5), after("STOREDIST", 5)],
    find_keys: Some(|args, visit| find_keys(args, 5, visit)),
    run: Handler::Keys(|db, args, out| radius(db, args, Origin::Member, out)),
    ..Command::DEFAULT
};

const GEORADIUSBYMEMBER_RO: Command = Command {
    name: "georadiusbymember_ro",
    syntax: "key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [ASC | DESC] [COUNT count [ANY]]",
    summary: "Returns the places near a member.",
    arity: AtLeast(5),
    flags: Flags::of(&[ReadOnly]),
    keys: &[SOURCE],
    run: Handler::Keys(|db, args, out| radius(db, args, Origin::Member, out)),
    ..Command::DEFAULT
};

const fn after(option: &'static str, first_option: usize) -> KeySpec {
    KeySpec { begin: Begin::AfterKeyword(option, first_option), ..DESTINATION }
}

/// Every destination counts as a key, though only the last is written to.
fn find_keys(
    args: levee_protocol::Args,
    first_option: usize,
    visit: &mut dyn FnMut(usize, &'static [KeyFlag]),
) {
    visit(1, SOURCE.flags);
    let mut options = args.iter().enumerate().skip(first_option);
    while let Some((_, option)) = options.next() {
        if matches!(&*Keyword::new(option), b"STORE" | b"STOREDIST")
            && let Some((position, _)) = options.next()
        {
            visit(position, DESTINATION.flags);
        }
    }
}

fn radius(db: &mut Keyspace, args: &mut Args, origin: Origin, out: &mut Reply) -> Result {
    search(db, args, Form::Radius { origin, may_store: args.command().has(Write) }, out)
}

fn search(db: &mut Keyspace, args: &mut Args, form: Form, out: &mut Reply) -> Result {
    let destination = (form == Form::SearchStore).then(|| args.key()).transpose()?;
    let limits = pack_limits(db.config());
    let set = view(db, args.key()?)?;
    let query = Query::parse(args, form, set)?;
    let mut places = find(set, &query);
    arrange(&mut places, &query);

    let Some(destination) = destination.or(query.destination) else {
        out.array(places.len());
        places.iter().for_each(|place| place.write(&query, out));
        return Ok(());
    };
    let members = Vec::from_iter(places.into_iter().map(|place| {
        let distance = place.distance_m / query.unit_m;
        (place.member, if query.stores_distances { distance } else { place.score })
    }));
    out.integer(members.len());
    let stored = Body::<SortedSet>::from_members(&members, limits);
    let event =
        if form == Form::SearchStore { Event::GeoSearchStore } else { Event::GeoRadiusStore };
    db.put_collection(destination, stored, event);
    // Ties, `ANY` and the last digit of a distance are each server's own affair.
    db.log_as_value(destination, Ttl::Never);
    Ok(())
}

struct Place<'a> {
    member: Element<'a>,
    score: f64,
    distance_m: f64,
    /// How many were found before it, which settles ties.
    position: usize,
}

impl Place<'_> {
    fn write(&self, query: &Query, out: &mut Reply) {
        let details = query.details;
        if details.count() > 0 {
            out.array(1 + details.count());
        }
        out.bulk(&*self.member);
        if details.distance {
            write_distance(self.distance_m / query.unit_m, out);
        }
        if details.score {
            out.integer(self.score as i64);
        }
        if details.coordinates {
            write_point(Point::of_score(self.score), out);
        }
    }
}

fn find<'a>(set: View<'a, SortedSet>, query: &Query) -> Vec<Place<'a>> {
    let mut places = Vec::new();
    let Some(area) = query.area() else { return places };
    let enough = query.count.filter(|_| query.takes_any);
    for scores in area.score_ranges() {
        let ranks = set.ranks_by_score(Included(scores.start), Excluded(scores.end));
        for (member, score) in set.range(ranks) {
            if let Some(distance_m) = area.measure(Point::of_score(score)) {
                places.push(Place { member, score, distance_m, position: places.len() });
                if Some(places.len()) == enough {
                    return places;
                }
            }
        }
    }
    places
}

/// Keeps as many as were asked for, in the order that was asked for. Only those are sorted.
fn arrange(places: &mut Vec<Place>, query: &Query) {
    let Some(order) = query.order else { return };
    // The bits of numbers that are not negative sort as the numbers do.
    let flip = if order == Order::FarthestFirst { u64::MAX } else { 0 };
    let key = |place: &Place| (place.distance_m.to_bits() ^ flip, place.position);
    if let Some(count) = query.count.filter(|&count| count < places.len()) {
        places.select_nth_unstable_by_key(count, key);
        places.truncate(count);
    }
    places.sort_unstable_by_key(key);
}
