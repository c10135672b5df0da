//! What levee must reach, and whether it has.

use std::collections::BTreeMap;
use std::fmt;

use crate::server::Kind;

/// Each server's figure for one row.
pub type Figures = BTreeMap<Kind, f64>;

#[derive(Clone, Copy)]
pub enum Better {
    Higher,
    Lower,
}

/// What levee's figure is divided by before it is held to a bound.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Baseline {
    /// The better of Redis and Valkey.
    RedisOrValkey,
    /// The best of Redis, Valkey and memcached.
    EveryPeer,
    Echo,
    /// Nothing: the bound is on the figure itself.
    Absolute,
}

impl Baseline {
    /// levee's figure over the best of this baseline's servers, if both sides ran.
    pub fn ratio(self, figures: &Figures, better: Better) -> Option<f64> {
        let levee = *figures.get(&Kind::Levee)?;
        let rivals: &[Kind] = match self {
            Self::RedisOrValkey => &[Kind::Redis, Kind::Valkey],
            Self::EveryPeer => &[Kind::Redis, Kind::Valkey, Kind::Memcached],
            Self::Echo => &[Kind::Echo],
            Self::Absolute => return Some(levee),
        };
        let best = match better {
            Better::Higher => f64::max,
            Better::Lower => f64::min,
        };
        Some(levee / rivals.iter().filter_map(|kind| figures.get(kind).copied()).reduce(best)?)
    }
}

#[derive(Clone, Copy)]
pub struct Target {
    better: Better,
    bound: f64,
    pub baseline: Baseline,
}

impl Target {
    pub const NEVER_BEHIND: Self = Self::at_least(1.0, Baseline::RedisOrValkey);

    pub const fn at_least(bound: f64, baseline: Baseline) -> Self {
        Self { better: Better::Higher, bound, baseline }
    }

    pub const fn at_most(bound: f64, baseline: Baseline) -> Self {
        Self { better: Better::Lower, bound, baseline }
    }

    pub fn reached(self, figures: &Figures) -> Option<f64> {
        self.baseline.ratio(figures, self.better)
    }

    /// `None` if the servers that ran cannot tell.
    pub fn met(self, figures: &Figures) -> Option<bool> {
        self.reached(figures).map(|reached| match self.better {
            Better::Higher => reached >= self.bound,
            Better::Lower => reached <= self.bound,
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sign = match self.better {
            Better::Higher => '≥',
            Better::Lower => '≤',
        };
        let baseline = match self.baseline {
            Baseline::RedisOrValkey => "×",
            Baseline::EveryPeer => "× every peer",
            Baseline::Echo => "× echo",
            Baseline::Absolute => "",
        };
        write!(f, "{sign} {}{baseline}", self.bound)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levee_is_held_to_the_best_rival() {
        let figures = Figures::from([
            (Kind::Levee, 6.0),
            (Kind::Redis, 2.0),
            (Kind::Valkey, 3.0),
            (Kind::Memcached, 8.0),
        ]);
        for (target, met) in [
            (Target::at_least(2.0, Baseline::RedisOrValkey), Some(true)),
            (Target::at_least(2.1, Baseline::RedisOrValkey), Some(false)),
            (Target::at_least(1.0, Baseline::EveryPeer), Some(false)),
            (Target::at_least(0.9, Baseline::Echo), None),
            (Target::at_most(3.0, Baseline::RedisOrValkey), Some(true)),
            (Target::at_most(2.9, Baseline::RedisOrValkey), Some(false)),
            (Target::at_most(5.0, Baseline::Absolute), Some(false)),
        ] {
            assert_eq!(target.met(&figures), met, "{target}");
        }
    }
}
