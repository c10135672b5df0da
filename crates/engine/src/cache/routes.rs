//! Finding the longest prefix that a key has, in a few steps however many prefixes there are.
//!
//! A tree looks only at the bytes where prefixes differ, and ends at a likely one. That is checked,
//! and if it does not match, so are the shorter ones that it begins with.

use std::hint::select_unpredictable;

use levee_config::Scope;
use levee_store::NamespaceId;

const MAX_USUAL_DEPTH: usize = 8;

#[derive(Default)]
pub(super) struct Routes {
    root: Step,
    /// The root is the first, if there are any.
    forks: Vec<Fork>,
    /// The most forks on any way through, unless that is very many.
    usual_depth: usize,
    /// In order of prefix, and for each prefix the most general first.
    candidates: Vec<Candidate>,
}

/// A fork's number, or a candidate's with the top bit set.
#[derive(Clone, Copy)]
struct Step(u16);

impl Step {
    const CANDIDATE: u16 = 1 << 15;

    fn to_candidate(number: usize) -> Self {
        Self(number as u16 | Self::CANDIDATE)
    }

    /// Beyond the last, if this is a fork or leads nowhere.
    #[inline]
    fn candidate(self) -> usize {
        (self.0 ^ Self::CANDIDATE).into()
    }
}

/// It leads nowhere.
impl Default for Step {
    fn default() -> Self {
        Self(u16::MAX)
    }
}

struct Fork {
    position: usize,
    /// For the empty key.
    otherwise: Step,
    by_byte: [Step; 256],
}

struct Candidate {
    scope: Scope,
    namespace: NamespaceId,
    otherwise: Step,
    /// For a prefix of up to 16 bytes.
    ends: Option<Ends>,
}

/// The first and last 8 bytes of a prefix, which are compared without a branch on its length.
#[derive(Clone, Copy)]
struct Ends {
    first: u64,
    last: u64,
    last_at: usize,
    /// For a prefix shorter than 8.
    mask: u64,
}

impl Ends {
    fn of(prefix: &[u8]) -> Option<Self> {
        let word = |at: usize| {
            let bytes = prefix[at..].iter().take(8).rev();
            bytes.fold(0, |word, &byte| word << 8 | u64::from(byte))
        };
        let (last_at, bits) = (prefix.len().saturating_sub(8), 8 * prefix.len() as u32);
        let mask = !u64::MAX.unbounded_shl(bits);
        (prefix.len() <= 16).then(|| Self { first: word(0), last: word(last_at), last_at, mask })
    }

    /// Whether a key has the prefix, unless the key is too short to tell in this way.
    #[inline(always)]
    fn begin(self, key: &[u8]) -> Option<bool> {
        let word = |at: usize| Some(u64::from_le_bytes(*key.get(at..)?.first_chunk()?) & self.mask);
        Some((word(0)? ^ self.first) | (word(self.last_at)? ^ self.last) == 0)
    }
}

impl Candidate {
    #[inline(always)]
    fn matches(&self, db: usize, key: &[u8]) -> bool {
        match self.ends.and_then(|ends| ends.begin(key)) {
            Some(has_prefix) => has_prefix && self.scope.db.is_none_or(|own| own == db),
            None => self.scope.contains(db, key),
        }
    }
}

impl Routes {
    pub(super) fn new<'a>(scopes: impl Iterator<Item = (&'a Scope, NamespaceId)>) -> Self {
        let candidate = |(scope, namespace): (&Scope, _)| Candidate {
            scope: scope.clone(),
            namespace,
            otherwise: Step::default(),
            ends: Ends::of(&scope.prefix),
        };
        let mut candidates: Vec<_> = scopes.map(candidate).collect();
        candidates.sort_by_cached_key(|it| (it.scope.prefix.clone(), it.scope.db));
        let mut routes = Self { candidates, ..Self::default() };
        if !routes.candidates.is_empty() {
            routes.root = routes.build(0, routes.candidates.len(), Step::default(), 1);
        }
        routes
    }

    #[inline(always)]
    pub(super) fn find(&self, db: usize, key: &[u8]) -> NamespaceId {
        let mut step = self.root;
        // How deep a key goes cannot be predicted, so most of the way is gone without asking. A key
        // that has ended may take any turn, since what it comes to is checked.
        if let (Some(last_fork), Some(last_byte)) =
            (self.forks.len().checked_sub(1), key.len().checked_sub(1))
        {
            let next = |fork: &Fork| fork.by_byte[usize::from(key[fork.position.min(last_byte)])];
            for _ in 0..self.usual_depth {
                let number = usize::from(step.0);
                step = select_unpredictable(
                    number > last_fork,
                    step,
                    next(&self.forks[number.min(last_fork)]),
                );
            }
            while let Some(fork) = self.forks.get(usize::from(step.0)) {
                step = next(fork);
            }
        } else if let Some(fork) = self.forks.first() {
            step = fork.otherwise;
        }
        while let Some(candidate) = self.candidates.get(step.candidate()) {
            if candidate.matches(db, key) {
                return candidate.namespace;
            }
            step = candidate.otherwise;
        }
        NamespaceId::NONE
    }

    /// Builds the tree for the candidates from `first` to `end`, which all extend `otherwise`.
    fn build(&mut self, mut first: usize, end: usize, mut otherwise: Step, depth: usize) -> Step {
        let shared = self.prefix(first).iter().zip(self.prefix(end - 1));
        let position = shared.take_while(|(a, b)| a == b).count();
        while first < end && self.prefix(first).len() == position {
            self.candidates[first].otherwise = otherwise;
            (otherwise, first) = (Step::to_candidate(first), first + 1);
        }
        if first == end {
            return otherwise;
        }
        let fork = self.forks.len();
        self.usual_depth = self.usual_depth.max(depth.min(MAX_USUAL_DEPTH));
        self.forks.push(Fork { position, otherwise, by_byte: [otherwise; 256] });
        while first < end {
            let byte = self.prefix(first)[position];
            let next = (first..end).find(|&at| self.prefix(at)[position] != byte).unwrap_or(end);
            self.forks[fork].by_byte[usize::from(byte)] =
                self.build(first, next, otherwise, depth + 1);
            first = next;
        }
        Step(fork as u16)
    }

    fn prefix(&self, candidate: usize) -> &[u8] {
        &self.candidates[candidate].scope.prefix
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_set, vec};
    use proptest::{option, prop_assert_eq, proptest};

    use super::*;

    proptest! {
        // Few letters make prefixes of each other.
        #[test]
        fn the_longest_prefix_wins_and_then_the_one_with_a_database(
            stem in vec(0..2_u8, 0..15),
            scopes in btree_set((vec(0..3_u8, 0..5), option::of(0..2_usize)), 0..20),
            keys in vec((0..3_usize, 0..16_usize, vec(0..3_u8, 0..12)), 50),
        ) {
            let scopes: Vec<_> = scopes.into_iter().map(|(prefix, db)| Scope { prefix: [&*stem, &prefix].concat(), db }).collect();
            let numbered = || scopes.iter().zip((1..).map(NamespaceId::new));
            let routes = Routes::new(numbered());
            for (db, shared, rest) in keys {
                let key = [&stem[..stem.len().min(2 * shared)], &rest].concat();
                let matching = numbered().filter(|(scope, _)| scope.contains(db, &key));
                let best = matching.max_by_key(|(scope, _)| (scope.prefix.len(), scope.db));
                prop_assert_eq!(routes.find(db, &key), best.map_or(NamespaceId::NONE, |it| it.1));
            }
        }
    }
}
