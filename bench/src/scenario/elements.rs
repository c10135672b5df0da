//! What an element of a collection costs in resident memory.

use anyhow::Result;

use super::overhead::resident_growth;
use crate::bench::{Bench, STEADY_ROUNDS};
use crate::collection::{Collection, Population};
use crate::report::{Row, Table};
use crate::server::{Kind, Setup};
use crate::target::{Baseline, Better, Target};

const NO_LARGER: Target = Target::at_most(1.0, Baseline::RedisOrValkey);
const MUCH_SMALLER: Target = Target::at_most(0.6, Baseline::RedisOrValkey);
/// The target for large collections of each type. The peers keep lists and streams packed at any
/// size, which leaves little to save.
const TARGETS_WHEN_LARGE: [(Collection, Target); 6] = [
    (Collection::HASH, MUCH_SMALLER),
    (Collection::LIST, NO_LARGER),
    (Collection::SET, MUCH_SMALLER),
    (Collection::INTEGER_SET, MUCH_SMALLER),
    (Collection::SORTED_SET, MUCH_SMALLER),
    (Collection::STREAM, NO_LARGER),
];

pub fn run(bench: &Bench) -> Result<Table> {
    let caption = format!(
        "Resident bytes per element, its own bytes and its share of the key included. {} Integers \
         in a set are consecutive, and have 13 digits.",
        Population::legend()
    );
    let mut table = Table::new(caption, Better::Lower);
    for (collection, target_when_large) in TARGETS_WHEN_LARGE {
        for (size, population, target) in [
            ("small", Population::SMALL, NO_LARGER),
            ("large", Population::LARGE, target_when_large),
        ] {
            let row = Row::new(format!("{}, {size}", collection.name), &[target]);
            bench.measure(&mut table, row, &Kind::REDIS_LIKE, STEADY_ROUNDS, |kind| {
                let server = bench.start(kind, Setup::Unbounded)?;
                let bytes = resident_growth(&server, || collection.fill(&server, population))?;
                Ok((bytes / (population.keys * population.elements) as f64).into())
            })?;
        }
    }
    Ok(table)
}
