//! Finding the longest prefix that a key has, in a few steps however many prefixes there are.
//!
//! Nearly all prefixes end in one or two separators. So a search of the key for those, eight bytes at
//! a time, rules most lengths out, and what is left is looked up by its hash, longest first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use levee_config::Scope;
use levee_store::NamespaceId;

/// The table has this many times as many places as there are prefixes, so that few collide.
const SPARSENESS: usize = 8;

const ONES: u64 = u64::from_ne_bytes([1; 8]);

#[derive(Default)]
pub(super) struct Routes {
    /// The furthest into a key first.
    stretches: Vec<Stretch>,
    /// The numbers of candidates by their hash, with any that collide in the places that follow.
    table: Vec<u16>,
    /// Longest first, and for each prefix one that names its database first.
    candidates: Vec<Candidate>,
}

/// Sixteen bytes of a key, within which some prefixes end.
struct Stretch {
    start: usize,
    endings: Vec<Ending>,
}

/// A byte that prefixes end in.
struct Ending {
    /// In every byte.
    byte: u64,
    /// The top bit of each byte of the stretch at which one does.
    places: [u64; 2],
}

struct Candidate {
    digest: Digest,
    scope: Scope,
    namespace: NamespaceId,
}

/// A prefix's length and its first and last 8 bytes, which for most is all of it.
#[derive(Clone, Copy)]
struct Digest([u64; 3]);

impl Digest {
    const BYTES: usize = 16;

    /// That of the first `len` bytes of a key.
    #[inline(always)]
    fn of(key: &[u8], len: usize) -> Self {
        // Reading past a short prefix saves a branch on its length, which could not be predicted.
        let mask = !u64::MAX.unbounded_shl(8 * len.min(8) as u32);
        Self([word_at(key, 0) & mask, word_at(key, len.saturating_sub(8)) & mask, len as u64])
    }

    /// Comparing arrays would read these back from memory as one vector, which stalls.
    #[inline(always)]
    fn is(self, Self(other): Self) -> bool {
        (self.0[0] ^ other[0]) | (self.0[1] ^ other[1]) | (self.0[2] ^ other[2]) == 0
    }

    #[inline(always)]
    fn hash(self, key: &[u8]) -> usize {
        let mix = |hash: u64, word: u64| {
            (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        let Self([first, last, len]) = self;
        let mut hash = mix(mix(len, first), last);
        if len as usize > Self::BYTES {
            let middle = key[8..len as usize].as_chunks().0.iter();
            hash = middle.fold(hash, |hash, bytes| mix(hash, u64::from_le_bytes(*bytes)));
        }
        (hash >> 48) as usize
    }
}

/// Eight bytes of a key, with zeros for any that it lacks.
#[inline(always)]
fn word_at(key: &[u8], at: usize) -> u64 {
    let Some(last) = key.last_chunk() else {
        let rest = key.get(at..).unwrap_or_default();
        return rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    };
    match key.get(at..).and_then(<[u8]>::first_chunk) {
        Some(bytes) => u64::from_le_bytes(*bytes),
        None => u64::from_le_bytes(*last).unbounded_shr(8 * (at + 8 - key.len()) as u32),
    }
}

impl Routes {
    pub(super) fn new<'a>(scopes: impl Iterator<Item = (&'a Scope, NamespaceId)>) -> Self {
        let candidate = |(scope, namespace): (&Scope, _)| {
            let digest = Digest::of(&scope.prefix, scope.prefix.len());
            Candidate { digest, scope: scope.clone(), namespace }
        };
        let mut candidates: Vec<_> = scopes.map(candidate).collect();
        candidates.sort_by_key(|it| Reverse((it.scope.prefix.len(), it.scope.db)));

        let mut table = vec![u16::MAX; (SPARSENESS * candidates.len()).next_power_of_two()];
        let mut endings = BTreeMap::<usize, BTreeMap<u8, [u64; 2]>>::new();
        for (number, Candidate { digest, scope: Scope { prefix, .. }, .. }) in
            (0..).zip(&candidates)
        {
            let places = (digest.hash(prefix)..).map(|place| place % table.len());
            let free = places.take(table.len()).find(|&place| table[place] == u16::MAX);
            table[free.expect("the table is sparse")] = number;
            if let Some((&byte, at)) = prefix.last().zip(prefix.len().checked_sub(1)) {
                let places = endings.entry(at / 16 * 16).or_default().entry(byte).or_default();
                places[at / 8 % 2] |= 0x80 << (at % 8 * 8);
            }
        }
        let ending = |(byte, places)| Ending { byte: ONES * u64::from(byte), places };
        let stretch = |(start, all): (_, BTreeMap<u8, _>)| Stretch {
            start,
            endings: all.into_iter().map(ending).collect(),
        };
        Self { stretches: endings.into_iter().rev().map(stretch).collect(), table, candidates }
    }

    #[inline(always)]
    pub(super) fn find(&self, db: usize, key: &[u8]) -> NamespaceId {
        for Stretch { start, endings } in &self.stretches {
            let (words, mut possible) = ([word_at(key, *start), word_at(key, start + 8)], 0);
            for Ending { byte, places } in endings {
                // Every byte that matches gets its top bit set, and now and then the one after.
                let matching = |word: u64| (word ^ byte).wrapping_sub(ONES) & !(word ^ byte);
                possible |= u128::from(matching(words[1]) & places[1]) << 64
                    | u128::from(matching(words[0]) & places[0]);
            }
            while let Some(bit) = possible.checked_ilog2() {
                let len = start + bit as usize / 8 + 1;
                if len <= key.len()
                    && let Some(found) = self.exactly(db, key, len)
                {
                    return found;
                }
                possible ^= 1 << bit;
            }
        }
        // The empty prefix has no last byte.
        let empty = self.candidates.iter().rev().take_while(|it| it.scope.prefix.is_empty());
        empty
            .filter(|it| it.scope.contains(db, key))
            .last()
            .map_or(NamespaceId::NONE, |it| it.namespace)
    }

    /// The namespace whose prefix is the first `len` bytes of a key.
    #[inline(always)]
    fn exactly(&self, db: usize, key: &[u8], len: usize) -> Option<NamespaceId> {
        let digest = Digest::of(key, len);
        let mut place = digest.hash(key);
        loop {
            let number = self.table[place & (self.table.len() - 1)];
            let Candidate { digest: known, scope, namespace } =
                self.candidates.get(usize::from(number))?;
            if known.is(digest)
                && scope.is_in(db)
                && (len <= Digest::BYTES || key.starts_with(&scope.prefix))
            {
                return Some(*namespace);
            }
            place += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_set, vec};
    use proptest::{option, prop_assert_eq, proptest};

    use super::*;

    proptest! {
        // A common stem and few letters make prefixes of each other, in up to 100 lengths.
        #[test]
        fn the_longest_prefix_wins_and_then_the_one_with_a_database(
            stem in vec(0..2_u8, 0..100),
            scopes in btree_set((0..100_usize, vec(0..3_u8, 0..3), option::of(0..2_usize)), 0..200),
            keys in vec((0..3_usize, 0..100_usize, vec(0..3_u8, 0..12)), 50),
        ) {
            let text = |shared: usize, rest: &[u8]| [&stem[..shared % (stem.len() + 1)], rest].concat();
            let mut scopes: Vec<_> =
                scopes.into_iter().map(|(shared, rest, db)| (text(shared, &rest), db)).collect();
            scopes.sort();
            scopes.dedup();
            let scopes: Vec<_> = scopes.into_iter().map(|(prefix, db)| Scope { prefix, db }).collect();
            let numbered = || scopes.iter().zip((1..).map(NamespaceId::new));
            let routes = Routes::new(numbered());
            for (db, shared, rest) in keys {
                let key = text(shared, &rest);
                let matching = numbered().filter(|(scope, _)| scope.contains(db, &key));
                let best = matching.max_by_key(|(scope, _)| (scope.prefix.len(), scope.db));
                prop_assert_eq!(routes.find(db, &key), best.map_or(NamespaceId::NONE, |it| it.1));
            }
        }
    }
}
