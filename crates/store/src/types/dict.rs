//! A hash table of byte strings that spends two or three bytes on each.
//!
//! It has no pointer to each entry. A [`spiral`] deals the entries among chunks of a few dozen,
//! and each chunk is searched by its tags.

pub(super) mod batches;
mod chunk;
pub(super) mod spiral;

use std::sync::LazyLock;

use self::chunk::{Chunk, Position};
use crate::hash::{Hasher, KeyHash};
use crate::prefetch::Prefetch;
use crate::types::paged::Paged;
use crate::types::{Step, orphans};

/// The average number of entries in a chunk above which one is split, and below which two merge.
const SPLIT_AT: usize = 40;
const MERGE_AT: usize = 10;

static HASHER: LazyLock<Hasher> = LazyLock::new(Hasher::random);

/// A map from fields to values, or without `VALUES` a set of fields, whose values are all empty.
#[derive(Debug, Clone)]
pub struct Dict<const VALUES: bool> {
    chunks: Paged<Chunk<VALUES>>,
    len: usize,
    chunk_bytes: usize,
}

/// A field with its hash, which is the same in every dictionary.
#[derive(Debug, Clone, Copy)]
pub struct Field<'a> {
    pub bytes: &'a [u8],
    hash: KeyHash,
}

impl Field<'_> {
    #[inline]
    pub(super) fn short_hash(self) -> u32 {
        self.hash.chunk_bits() as u32
    }

    #[inline]
    fn chunk_among(self, chunks: usize) -> usize {
        spiral::chunk_at(spiral::point_of(self.short_hash()), chunks)
    }
}

impl<'a> From<&'a [u8]> for Field<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self { bytes, hash: HASHER.hash(bytes) }
    }
}

impl<const VALUES: bool> Default for Dict<VALUES> {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl<const VALUES: bool> Dict<VALUES> {
    /// Saves the splits on the way to `len` entries.
    pub fn with_capacity(len: usize) -> Self {
        let (count, mut chunk_bytes) = (len.div_ceil(SPLIT_AT).max(1), 0);
        let chunks = (0..count).map(|_| Chunk::with_room(0, 0, &mut chunk_bytes)).collect();
        Self { chunks, len: 0, chunk_bytes }
    }

    /// Rebuilds it with the chunks for `len` entries like those that it has. Each starts a little
    /// short of its likely size, so that few end with room to spare.
    pub fn reserve(&mut self, len: usize) {
        let (count, mut chunk_bytes) = (len.div_ceil(SPLIT_AT), 0);
        if count <= self.chunks.len() || self.is_empty() {
            return;
        }
        let usual_bytes = self.chunks.iter().map(Chunk::short_bytes).sum::<usize>() / self.len;
        let with_room = |number| {
            let entries = (0.85 * len as f64 * spiral::share(number, count)) as usize;
            Chunk::with_room(entries, entries * usual_bytes, &mut chunk_bytes)
        };
        let mut chunks: Paged<_> = (0..count).map(with_room).collect();
        while let Some(old) = self.chunks.pop() {
            for position in old.positions() {
                let number = Field::from(old.entry(position).0).chunk_among(count);
                chunks[number].push_from(&old, position, &mut chunk_bytes);
            }
        }
        (self.chunks, self.chunk_bytes) = (chunks, chunk_bytes);
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.chunk_bytes + self.chunks.heap_bytes()
    }

    /// What finding `field` will read at this step.
    #[inline]
    pub fn lines(&self, field: Field, step: Step) -> Prefetch {
        match step {
            Step::First => Prefetch::one(&self.chunks[self.chunk_of(field)]),
            Step::Second => self.slot_lines(field),
            Step::Third => self.record_lines(field),
        }
    }

    /// What a lookup reads of its chunk first.
    #[inline]
    pub fn slot_lines(&self, field: Field) -> Prefetch {
        self.chunks[self.chunk_of(field)].slot_lines()
    }

    /// What it reads second. This reads the first.
    #[inline]
    pub fn record_lines(&self, field: Field) -> Prefetch {
        self.chunks[self.chunk_of(field)].record_lines(field.hash.tag())
    }

    #[inline]
    pub fn get<'f>(&self, field: impl Into<Field<'f>>) -> Option<&[u8]> {
        let field = field.into();
        let found = self.chunks[self.chunk_of(field)].find(field.hash.tag(), field.bytes);
        found.map(|(_, value)| value)
    }

    /// Says whether the field is new.
    pub fn insert<'f>(&mut self, field: impl Into<Field<'f>>, value: &[u8]) -> bool {
        debug_assert!(VALUES || value.is_empty());
        let field = field.into();
        let (number, tag) = (self.chunk_of(field), field.hash.tag());
        let chunk = &mut self.chunks[number];
        let old = chunk.find(tag, field.bytes).map(|(position, _)| position);
        match old {
            Some(position) if !VALUES || chunk.overwrite(position, value) => return false,
            Some(position) => chunk.remove(position, &mut self.chunk_bytes),
            None => self.len += 1,
        }
        chunk.push(tag, field.bytes, value, &mut self.chunk_bytes);
        if self.len > self.chunks.len() * SPLIT_AT {
            self.split();
        }
        old.is_none()
    }

    /// Says whether the field was there.
    pub fn remove<'f>(&mut self, field: impl Into<Field<'f>>) -> bool {
        let field = field.into();
        let number = self.chunk_of(field);
        let found = self.chunks[number].find(field.hash.tag(), field.bytes);
        let Some((position, _)) = found else { return false };
        self.remove_at(number, position);
        true
    }

    /// Removes an entry as [`random`](Self::random) would choose it, and shows it to `visit`.
    pub fn remove_random<T>(&mut self, visit: impl FnOnce(&[u8], &[u8]) -> T) -> Option<T> {
        let (number, position) = self.random_place()?;
        let (field, value) = self.chunks[number].entry(position);
        let result = visit(field, value);
        self.remove_at(number, position);
        Some(result)
    }

    fn remove_at(&mut self, number: usize, position: Position) {
        self.chunks[number].remove(position, &mut self.chunk_bytes);
        self.len -= 1;
        if self.len < (self.chunks.len() - 1) * MERGE_AT {
            self.merge();
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> + Clone {
        self.chunks.iter().flat_map(Chunk::iter)
    }

    /// Visits every entry, and lets go of each chunk as soon as it can: see [`orphans`].
    pub fn drain<E>(self, mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), E>) -> Result<(), E> {
        orphans::drain(self.chunks.into_vec(), Chunk::is_orphan, |chunk| {
            chunk.prefetch();
            chunk.iter().try_for_each(|(field, value)| visit(field, value))
        })
    }

    /// Any entry, each as likely as the next.
    pub fn random(&self) -> Option<(&[u8], &[u8])> {
        self.random_place().map(|(number, position)| self.chunks[number].entry(position))
    }

    fn random_place(&self) -> Option<(usize, Position)> {
        // Hardly any chunk is larger than this, and one that is has its entries a little less likely.
        let usual_max = self.len / self.chunks.len() * 3 / 2 + 24;
        let try_one = || {
            let number = fastrand::usize(..self.chunks.len());
            let chunk = &self.chunks[number];
            let slot = fastrand::usize(..usual_max.max(chunk.len()));
            (slot < chunk.len()).then(|| (number, chunk.position(slot)))
        };
        if self.is_empty() { None } else { std::iter::repeat_with(try_one).flatten().next() }
    }

    /// Visits at least `count` entries unless it reaches the end, and returns the next cursor.
    /// A walk from 0 back to 0 visits every entry that was there throughout, some perhaps twice.
    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&'a [u8], &'a [u8]),
    ) -> u64 {
        let (mut cursor, mut visited) = (cursor as spiral::Point, 0);
        loop {
            let number = spiral::chunk_at(cursor, self.chunks.len());
            self.chunks[number].iter().for_each(|(field, value)| visit(field, value));
            visited += self.chunks[number].len();
            cursor = spiral::after(cursor, self.chunks.len());
            if cursor == 0 || visited >= count {
                return cursor.into();
            }
        }
    }

    /// Frees about `bytes`. The dictionary is good for nothing else afterwards.
    pub fn discard(&mut self, bytes: usize) {
        let target = self.heap_bytes().saturating_sub(bytes);
        while self.heap_bytes() > target
            && let Some(chunk) = self.chunks.pop()
        {
            self.chunk_bytes -= chunk.heap_bytes();
        }
    }

    /// An insertion or a removal changes this by at most one, as [`spiral`] describes.
    pub(super) fn chunk_count(&self) -> usize {
        self.chunks.len()
    }

    pub(super) fn chunk(&self, number: usize) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.chunks[number].iter()
    }

    #[inline]
    pub(super) fn chunk_of(&self, field: Field) -> usize {
        field.chunk_among(self.chunks.len())
    }

    #[cold]
    fn split(&mut self) {
        let (new, meter) = (self.chunks.len(), &mut self.chunk_bytes);
        let old = &self.chunks[spiral::twin(new)];
        let mut sizes = [(0, 0); 2];
        let mut side_of = |(field, value)| {
            let side = usize::from(Field::from(field).chunk_among(new + 1) == new);
            sizes[side].0 += 1;
            sizes[side].1 += Chunk::<VALUES>::record_bytes(field, value);
            side
        };
        let sides: Vec<usize> = old.iter().map(&mut side_of).collect();
        let mut halves = sizes.map(|(entries, bytes)| Chunk::with_room(entries, bytes, meter));
        for (position, side) in old.positions().zip(sides) {
            halves[side].push_from(old, position, meter);
        }
        *meter -= old.heap_bytes();
        let [staying, leaving] = halves;
        self.chunks[spiral::twin(new)] = staying;
        self.chunks.push(leaving);
    }

    #[cold]
    fn merge(&mut self) {
        let last = self.chunks.pop().expect("there are at least two chunks");
        let count = self.chunks.len();
        let twin = &mut self.chunks[spiral::twin(count)];
        last.positions()
            .for_each(|position| twin.push_from(&last, position, &mut self.chunk_bytes));
        self.chunk_bytes -= last.heap_bytes();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use super::*;

    fn contents(dict: &Dict<true>) -> HashMap<Vec<u8>, Vec<u8>> {
        dict.iter().map(|(field, value)| (field.to_vec(), value.to_vec())).collect()
    }

    #[test]
    fn a_dictionary_agrees_with_a_plain_map_and_leaves_its_clones_alone() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut dict, mut model) = (Dict::<true>::default(), HashMap::new());
        for insert_percent in [90, 50, 10, 70, 0] {
            let (clone, model_then) = (dict.clone(), model.clone());
            dict.reserve(2 * dict.len());
            for _ in 0..12_000 {
                let number = random.usize(..2000);
                let field =
                    number.to_string().repeat(if number.is_multiple_of(50) { 90 } else { 1 });
                let field = field.as_bytes();
                if random.u8(..100) < insert_percent {
                    let len = *random.choice(&[0, 8, 8, 8, 249, 250, 251, 400]).unwrap();
                    let value = vec![random.u8(..); len];
                    assert_eq!(
                        dict.insert(field, &value),
                        model.insert(field.to_vec(), value).is_none()
                    );
                } else {
                    assert_eq!(dict.get(field), model.get(field).map(Vec::as_slice));
                    assert_eq!(dict.remove(field), model.remove(field).is_some());
                }
            }
            assert!(dict.len() == model.len() && contents(&dict) == model);
            let mut drained = HashMap::new();
            let once = clone.drain(|field, value| {
                drained.insert(field.to_vec(), value.to_vec()).map_or(Ok(()), Err)
            });
            assert!(once.is_ok() && drained == model_then);
            assert_eq!(dict.chunk_bytes, dict.chunks.iter().map(Chunk::heap_bytes).sum());
        }
    }

    #[test]
    fn a_scan_sees_every_lasting_field_while_chunks_split_and_merge() {
        let mut random = fastrand::Rng::with_seed(2);
        let (mut dict, mut len) = (Dict::<false>::default(), 0_u32);
        let (mut cursor, mut seen) = (0, HashSet::new());
        for call in 0.. {
            let target = if call < 30 { 500 + random.u32(..3000) } else { len };
            (len..target).for_each(|field| _ = dict.insert(&field.to_le_bytes()[..], b""));
            (target..len).for_each(|field| _ = dict.remove(&field.to_le_bytes()[..]));
            len = target;
            cursor = dict.scan(cursor, 10, |field, _| _ = seen.insert(field.to_vec()));
            if cursor == 0 {
                break;
            }
        }
        assert!((0..500_u32).all(|field| seen.contains(&field.to_le_bytes()[..])));
    }

    #[test]
    fn a_member_of_16_bytes_costs_under_22_and_is_freed_in_steps() {
        let mut dict = Dict::<false>::default();
        (0..50_000_u128).for_each(|field| _ = dict.insert(&field.to_le_bytes()[..], b""));
        let whole = dict.heap_bytes();
        assert!(whole < 50_000 * 22, "{whole}");
        dict.discard(100_000);
        assert!((whole - 110_000..=whole - 100_000).contains(&dict.heap_bytes()));
    }
}
