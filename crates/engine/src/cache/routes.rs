//! Finding the longest prefix that a key has, in a few steps however many prefixes there are.
//!
//! Prefixes come in few lengths, and nearly all end in a separator. So one look at the key for each
//! length rules most of them out, and what is left is looked up by its hash, longest first.

use std::cmp::Reverse;

use levee_config::Scope;
use levee_store::NamespaceId;

/// The table has this many times as many places as there are prefixes, so that few collide.
const SPARSENESS: usize = 8;

#[derive(Default)]
pub(super) struct Routes {
    /// Longest first.
    groups: Vec<Lengths>,
    /// The numbers of candidates by their hash, with any that collide in the places that follow.
    table: Vec<u16>,
    /// For each prefix, one that names its database comes first.
    candidates: Vec<Candidate>,
}

/// Up to 64 of the lengths that prefixes have.
struct Lengths {
    /// Longest first.
    lengths: Vec<usize>,
    /// For each byte, a bit for each length at which some prefix ends in it.
    by_last_byte: [u64; 256],
}

struct Candidate {
    digest: Digest,
    scope: Scope,
    namespace: NamespaceId,
}

/// A prefix's length and its first and last 8 bytes, which for most is all of it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Digest([u64; 3]);

impl Digest {
    const BYTES: usize = 16;

    /// That of the first `len` bytes of a key.
    #[inline(always)]
    fn of(key: &[u8], len: usize) -> Self {
        // Reading past a short prefix saves a branch on its length, which could not be predicted.
        let mask = !u64::MAX.unbounded_shl(8 * len.min(8) as u32);
        let word = |at: usize| match key[at..].first_chunk() {
            Some(bytes) => u64::from_le_bytes(*bytes) & mask,
            None => key[..len].iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        Self([word(0), word(len.saturating_sub(8)), len as u64])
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

impl Routes {
    pub(super) fn new<'a>(scopes: impl Iterator<Item = (&'a Scope, NamespaceId)>) -> Self {
        let candidate = |(scope, namespace): (&Scope, _)| {
            let digest = Digest::of(&scope.prefix, scope.prefix.len());
            Candidate { digest, scope: scope.clone(), namespace }
        };
        let mut candidates: Vec<_> = scopes.map(candidate).collect();
        candidates.sort_by_key(|it| Reverse((it.scope.prefix.len(), it.scope.db)));

        let mut table = vec![u16::MAX; (SPARSENESS * candidates.len()).next_power_of_two()];
        let mut groups = Vec::<Lengths>::new();
        for (number, Candidate { digest, scope: Scope { prefix, .. }, .. }) in
            (0..).zip(&candidates)
        {
            let places = (digest.hash(prefix)..).map(|place| place % table.len());
            let free = places.take(table.len()).find(|&place| table[place] == u16::MAX);
            table[free.expect("the table is sparse")] = number;

            let Some(&last_byte) = prefix.last() else { continue };
            let has_room =
                |it: &Lengths| it.lengths.len() < 64 || it.lengths.ends_with(&[prefix.len()]);
            if !groups.last().is_some_and(has_room) {
                groups.push(Lengths { lengths: Vec::new(), by_last_byte: [0; 256] });
            }
            let Lengths { lengths, by_last_byte } = groups.last_mut().expect("there is one now");
            lengths.push(prefix.len());
            lengths.dedup();
            by_last_byte[usize::from(last_byte)] |= 1 << (lengths.len() - 1);
        }
        Self { groups, table, candidates }
    }

    #[inline(always)]
    pub(super) fn find(&self, db: usize, key: &[u8]) -> NamespaceId {
        for Lengths { lengths, by_last_byte } in &self.groups {
            let mut possible = 0;
            for (number, &len) in lengths.iter().enumerate() {
                let last_byte = key.get(len - 1);
                possible |=
                    last_byte.map_or(0, |&byte| by_last_byte[usize::from(byte)] & 1 << number);
            }
            while possible != 0 {
                if let Some(found) =
                    self.exactly(db, key, lengths[possible.trailing_zeros() as usize])
                {
                    return found;
                }
                possible &= possible - 1;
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
            if *known == digest
                && scope.db.is_none_or(|own| own == db)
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
