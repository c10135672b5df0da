//! Finding the longest prefix that a key has, in a few steps however many prefixes there are.
//!
//! A tree looks only at the bytes where prefixes differ, and ends at a likely one. That is checked,
//! and if it does not match, so are the shorter ones that it begins with.

use levee_config::Scope;
use levee_store::{NamespaceId, same_bytes};

#[derive(Default)]
pub(super) struct Routes {
    root: Step,
    forks: Vec<Fork>,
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
    /// For a key that has ended.
    otherwise: Step,
    by_byte: [Step; 256],
}

struct Candidate {
    scope: Scope,
    namespace: NamespaceId,
    otherwise: Step,
}

impl Routes {
    pub(super) fn new<'a>(scopes: impl Iterator<Item = (&'a Scope, NamespaceId)>) -> Self {
        let candidate = |(scope, namespace): (&Scope, _)| Candidate {
            scope: scope.clone(),
            namespace,
            otherwise: Step::default(),
        };
        let mut candidates: Vec<_> = scopes.map(candidate).collect();
        candidates.sort_by_cached_key(|it| (it.scope.prefix.clone(), it.scope.db));
        let mut routes = Self { candidates, ..Self::default() };
        if !routes.candidates.is_empty() {
            routes.root = routes.build(0, routes.candidates.len(), Step::default());
        }
        routes
    }

    #[inline(always)]
    pub(super) fn find(&self, db: usize, key: &[u8]) -> NamespaceId {
        let mut step = self.root;
        while let Some(fork) = self.forks.get(usize::from(step.0)) {
            step =
                key.get(fork.position).map_or(fork.otherwise, |&it| fork.by_byte[usize::from(it)]);
        }
        while let Some(candidate) = self.candidates.get(step.candidate()) {
            let Scope { prefix, db: own } = &candidate.scope;
            if key.get(..prefix.len()).is_some_and(|start| same_bytes(start, prefix))
                && own.is_none_or(|own| own == db)
            {
                return candidate.namespace;
            }
            step = candidate.otherwise;
        }
        NamespaceId::NONE
    }

    /// Builds the tree for the candidates from `first` to `end`, which all extend `otherwise`.
    fn build(&mut self, mut first: usize, end: usize, mut otherwise: Step) -> Step {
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
        self.forks.push(Fork { position, otherwise, by_byte: [otherwise; 256] });
        while first < end {
            let byte = self.prefix(first)[position];
            let next = (first..end).find(|&at| self.prefix(at)[position] != byte).unwrap_or(end);
            self.forks[fork].by_byte[usize::from(byte)] = self.build(first, next, otherwise);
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
            scopes in btree_set((vec(0..3_u8, 0..5), option::of(0..2_usize)), 0..20),
            keys in vec((0..3_usize, vec(0..3_u8, 0..7)), 50),
        ) {
            let scopes: Vec<_> = scopes.into_iter().map(|(prefix, db)| Scope { prefix, db }).collect();
            let numbered = || scopes.iter().zip((1..).map(NamespaceId::new));
            let routes = Routes::new(numbered());
            for (db, key) in keys {
                let matching = numbered().filter(|(scope, _)| scope.contains(db, &key));
                let best = matching.max_by_key(|(scope, _)| (scope.prefix.len(), scope.db));
                prop_assert_eq!(routes.find(db, &key), best.map_or(NamespaceId::NONE, |it| it.1));
            }
        }
    }
}
