//! What is asked of each data type.
//!
//! Invariant: no case changes the size of a collection by more than one element, however long it
//! runs, so a faster server is not left with more data. What one request removes, the next adds.

use crate::collection::{Collection, Population};
use crate::reply::Expect::{self, Array, Integer, Value};

/// Patterns for requests that go one after another to the same element, and their replies.
pub type Steps = &'static [(&'static str, Expect)];

pub struct Suite {
    pub collection: Collection,
    /// Sent once to each key, after it is filled.
    pub preparation: Steps,
    /// Each has one step or two, so that its steps always share a pipeline.
    cases: &'static [Steps],
    /// Reads of a whole collection.
    small_cases: &'static [Steps],
}

impl Suite {
    const fn and_when_small(self, small_cases: &'static [Steps]) -> Self {
        Self { small_cases, ..self }
    }

    pub fn cases(&self, population: Population) -> impl Iterator<Item = Steps> {
        let small_cases = if population == Population::SMALL { self.small_cases } else { &[] };
        small_cases.iter().chain(self.cases).copied()
    }
}

const fn suite(collection: Collection, cases: &'static [Steps]) -> Suite {
    Suite { collection, preparation: &[], cases, small_cases: &[] }
}

const XADD: (&str, Expect) = ("XADD {key} MAXLEN {size} * event {value} user ######", Value);

pub const SUITES: [Suite; 8] = [
    suite(
        Collection::HASH,
        &[
            &[("HGET {key} {member}", Value)],
            &[("HMGET {key} {member} {member} {member} {member}", Expect::array_of(4))],
            &[("HSET {key} {member} {value}", Expect::integer(0))],
            &[("HDEL {key} {member}", Integer), ("HSET {key} {member} {value}", Integer)],
            &[("HINCRBY {key} visits 1", Integer)],
        ],
    )
    .and_when_small(&[&[("HGETALL {key}", Array)]]),
    suite(
        Collection::LIST,
        &[
            &[("LRANGE {key} 0 9", Expect::array_of(10))],
            &[("LINDEX {key} {index}", Value)],
            &[("RPUSH {key} {member}", Integer), ("LPOP {key}", Value)],
            &[("LMOVE {key} {key} RIGHT LEFT", Value)],
        ],
    ),
    suite(
        Collection::SET,
        &[
            &[("SISMEMBER {key} {member}", Expect::integer(1))],
            &[("SRANDMEMBER {key}", Value)],
            &[("SADD {key} {member}", Expect::integer(0))],
            &[("SREM {key} {member}", Integer), ("SADD {key} {member}", Integer)],
        ],
    )
    .and_when_small(&[&[("SMEMBERS {key}", Array)]]),
    suite(
        Collection::SORTED_SET,
        &[
            &[("ZSCORE {key} {member}", Value)],
            &[("ZRANK {key} {member}", Integer)],
            &[("ZRANGE {key} 0 9 REV WITHSCORES", Expect::array_of(20))],
            &[("ZRANGE {key} ###### +inf BYSCORE LIMIT 0 10", Array)],
            &[("ZADD {key} ###### {member}", Expect::integer(0))],
            &[("ZINCRBY {key} ## {member}", Value)],
            &[("ZREM {key} {member}", Integer), ("ZADD {key} ###### {member}", Integer)],
        ],
    ),
    Suite {
        preparation: &[("XGROUP CREATE {key} workers $", Expect::OK)],
        ..suite(
            Collection::STREAM,
            &[
                // First, while the streams still hold the IDs that they were filled with.
                &[("XRANGE {key} {id} + COUNT 10", Array)],
                &[XADD],
                &[XADD, ("XREADGROUP GROUP workers one COUNT 1 NOACK STREAMS {key} >", Array)],
            ],
        )
    },
    suite(
        Collection::BITMAP,
        &[
            &[("GETBIT {key} {bit}", Integer)],
            &[("BITCOUNT {key}", Integer)],
            &[("SETBIT {key} {bit} 1", Integer), ("SETBIT {key} {bit} 0", Integer)],
            &[("BITFIELD {key} INCRBY u8 {bit} 1", Expect::array_of(1))],
        ],
    ),
    suite(
        Collection::HYPERLOGLOG,
        &[&[("PFCOUNT {key}", Integer)], &[("PFADD {key} {member}", Expect::integer(0))]],
    ),
    suite(
        Collection::GEO,
        &[
            &[("GEOPOS {key} {member}", Expect::array_of(1))],
            &[("GEOSEARCH {key} FROMMEMBER {member} BYRADIUS {km} km ASC COUNT 10", Array)],
            &[("GEOADD {key} 1#.##### 4#.##### {member}", Expect::integer(0))],
        ],
    ),
];
