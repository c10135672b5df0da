//! The index from key hashes to handles.
//!
//! It is a list of segments under linear hashing: as the index grows one segment at a time is
//! split, in a fixed order, so there is no directory and no step that touches more than about two
//! thousand keys. Between splits each segment grows in small steps of its own, which holds the
//! cost at about seven bytes a key.
//!
//! The index also finds expired keys. Each bucket, each segment and the whole index keep a time
//! before which none of their keys expires, so a sweep reads only the buckets that may be due.

mod bucket;
mod scan;
mod segment;

use std::num::NonZeroU64;

use self::bucket::Bucket;
use self::segment::Segment;
use crate::arena::Handle;
use crate::hash::KeyHash;
use crate::linear::Linear;
use crate::prefetch::Prefetch;

/// The average number of keys in a segment above which one is split, and below which two merge.
const SPLIT_AT: usize = 1024;
const MERGE_AT: usize = 256;

/// What the index spends on each key, on average.
pub(crate) const BYTES_PER_KEY: usize = 7;

/// A coarse time at which a key may be swept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Due(pub(crate) u32);

impl Due {
    pub(crate) const NEVER: Self = Self(u32::MAX);
    pub(crate) const LATEST: Self = Self(u32::MAX - 1);
}

/// All that the index needs to know of an entry to place it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Resident {
    pub(crate) hash: KeyHash,
    pub(crate) handle: Handle,
    pub(crate) due: Due,
}

/// The entries that handles refer to. The index keeps no hashes, so a resize asks again.
pub(crate) trait Residents {
    fn prefetch(&self, handle: Handle);
    fn describe(&self, handle: Handle) -> Resident;
}

/// Which bucket, of which segment.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) segment: u32,
    bucket: u16,
}

/// Where a key was found. It may be wrong once its table gains or loses a key, or is compacted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Slot {
    pub(crate) place: Place,
    pub(crate) lane: u8,
    pub(crate) handle: Handle,
}

/// Where a key probably is. It is checked before it is trusted.
#[derive(Debug, Clone, Copy)]
pub struct Hint {
    slot: Slot,
    version: NonZeroU64,
}

pub(crate) struct Index {
    /// Advances whenever a slot may have changed, from a start that no other index shares.
    version: NonZeroU64,
    segments: Vec<Segment>,
    layout: Linear,
    len: usize,
    bucket_bytes: usize,
    /// No segment is due before this, apart from those that a sweep has yet to reach.
    due: Due,
    /// The next segment of the sweep that is under way.
    sweeping: Option<usize>,
}

impl Default for Index {
    fn default() -> Self {
        Self::with_room(0)
    }
}

/// Finding and changing single keys.
impl Index {
    /// An empty index, as large as `keys` would have made it.
    pub(crate) fn with_room(keys: usize) -> Self {
        let count = keys.div_ceil(SPLIT_AT).max(1);
        let layout = Linear::new(count);
        let segment = |number| Segment::with_room(keys >> layout.depth(number));
        let segments: Vec<_> = (0..count).map(segment).collect();
        Self {
            version: NonZeroU64::MIN.saturating_add(fastrand::u64(..1 << 63)),
            bucket_bytes: segments.iter().map(Segment::heap_bytes).sum(),
            segments,
            layout,
            len: 0,
            due: Due::NEVER,
            sweeping: None,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn segment_count(&self) -> usize {
        self.segments.len()
    }

    #[inline]
    pub(crate) fn heap_bytes(&self) -> usize {
        self.bucket_bytes + self.segments.capacity() * size_of::<Segment>()
    }

    #[inline]
    pub(crate) fn buckets(&self, hash: KeyHash) -> Prefetch {
        let segment = &self.segments[self.segment_number(hash.segment_bits())];
        let [first, second] =
            segment.homes(hash).map(|home| segment.buckets.as_ptr().wrapping_add(home));
        Prefetch::of(first, second)
    }

    /// The slots whose tags match `hash`.
    ///
    /// Which of its two buckets a key is in cannot be predicted, so both are searched at once.
    #[inline(always)]
    pub(crate) fn matching(&self, hash: KeyHash) -> impl Iterator<Item = Slot> {
        let number = self.segment_number(hash.segment_bits());
        let segment = &self.segments[number];
        let homes = segment.homes(hash);
        let buckets = [&segment.buckets[homes[0]], &segment.buckets[homes[1]]];
        let lanes = buckets[0].with_tag(hash.tag()).chain_lanes(buckets[1].with_tag(hash.tag()));
        lanes.map(move |(which, lane)| Slot {
            place: Place { segment: number as u32, bucket: homes[which] as u16 },
            lane: lane as u8,
            handle: buckets[which].handles[lane],
        })
    }

    #[inline]
    pub(crate) fn hint(&self, slot: Slot) -> Hint {
        Hint { slot, version: self.version }
    }

    /// The hint's slot, if it still holds the same entry.
    #[inline(always)]
    pub(crate) fn confirm(&self, hint: Hint) -> Option<Slot> {
        (hint.version == self.version || self.holds(hint.slot)).then_some(hint.slot)
    }

    /// Whether a slot that was found some time ago is still good.
    #[inline(never)]
    pub(crate) fn holds(&self, slot: Slot) -> bool {
        let lane = usize::from(slot.lane);
        self.bucket(slot.place)
            .is_some_and(|bucket| bucket.tag(lane) != 0 && bucket.handles[lane] == slot.handle)
    }

    #[inline]
    pub(crate) fn insert(&mut self, resident: Resident, residents: &impl Residents) {
        self.outdate_hints();
        let number = self.segment_number(resident.hash.segment_bits());
        if !self.segments[number].insert(resident) {
            let mut all = self.residents_of(number, residents);
            all.push(resident);
            self.rebuild(number, &all);
        }
        self.due = self.due.min(resident.due);
        self.len += 1;
        if self.len > self.segments.len() * SPLIT_AT {
            self.split(residents);
        }
    }

    /// Records that the key in `slot` is now at `handle`, and is due no later than `due`.
    #[inline]
    pub(crate) fn update(&mut self, slot: Slot, handle: Handle, due: Due) {
        self.outdate_hints();
        let segment = &mut self.segments[slot.place.segment as usize];
        let (bucket, lane) =
            (&mut segment.buckets[usize::from(slot.place.bucket)], slot.lane.into());
        bucket.fill(lane, bucket.tag(lane), handle, due);
        segment.due = segment.due.min(due);
        self.due = self.due.min(due);
    }

    /// Leaves other slots good. Call [`shrink`](Self::shrink) once they are no longer needed.
    #[inline]
    pub(crate) fn remove(&mut self, slot: Slot) {
        self.outdate_hints();
        let segment = &mut self.segments[slot.place.segment as usize];
        segment.buckets[usize::from(slot.place.bucket)].clear(slot.lane.into());
        segment.len -= 1;
        self.len -= 1;
    }

    #[inline]
    fn outdate_hints(&mut self) {
        self.version = self.version.saturating_add(1);
    }

    #[inline]
    fn segment_number(&self, bits: usize) -> usize {
        self.layout.part_of(bits)
    }

    #[inline]
    fn bucket(&self, place: Place) -> Option<&Bucket> {
        self.segments.get(place.segment as usize)?.buckets.get(usize::from(place.bucket))
    }
}

/// Resizing.
impl Index {
    /// Gives back room after keys have been removed from a segment.
    #[inline]
    pub(crate) fn shrink(&mut self, segment: u32, residents: &impl Residents) {
        let number = segment as usize;
        if self.segments.get(number).is_some_and(Segment::is_sparse) {
            self.rebuild(number, &self.residents_of(number, residents));
        }
        while self.len < (self.segments.len() - 1) * MERGE_AT {
            self.merge(residents);
        }
    }

    /// Frees up to `count` segments, and says whether any are left.
    /// The index is good for nothing else afterwards.
    pub(crate) fn discard_segments(&mut self, count: usize) -> bool {
        self.segments.truncate(self.segments.len().saturating_sub(count));
        !self.segments.is_empty()
    }

    #[cold]
    fn split(&mut self, residents: &impl Residents) {
        let new = self.segments.len();
        let twin = Linear::twin(new);
        let mut staying = self.residents_of(twin, residents);
        let leaving: Vec<_> = staying
            .extract_if(.., |resident| resident.hash.segment_bits() & (new ^ twin) != 0)
            .collect();
        self.rebuild(twin, &staying);
        let segment = Segment::holding(&leaving);
        self.bucket_bytes += segment.heap_bytes();
        self.due = self.due.min(segment.due);
        self.segments.push(segment);
        self.layout = Linear::new(new + 1);
    }

    #[cold]
    fn merge(&mut self, residents: &impl Residents) {
        let last = self.segments.len() - 1;
        let twin = Linear::twin(last);
        let mut all = self.residents_of(twin, residents);
        all.extend(self.residents_of(last, residents));
        self.rebuild(twin, &all);
        self.bucket_bytes -= self.segments[last].heap_bytes();
        self.segments.truncate(last);
        if last < self.segments.capacity() / 4 {
            self.segments.shrink_to(last * 2);
        }
        self.layout = Linear::new(last);
    }

    #[cold]
    fn rebuild(&mut self, number: usize, all: &[Resident]) {
        self.outdate_hints();
        let segment = Segment::holding(all);
        self.bucket_bytes += segment.heap_bytes();
        self.bucket_bytes -= self.segments[number].heap_bytes();
        self.due = self.due.min(segment.due);
        self.segments[number] = segment;
    }

    fn residents_of(&self, number: usize, residents: &impl Residents) -> Vec<Resident> {
        /// Enough buckets that their entries arrive in time, and few enough to stay in cache.
        const AHEAD: usize = 3;
        let segment = &self.segments[number];
        let mut all = Vec::with_capacity(segment.len as usize + 1);
        for position in 0..segment.buckets.len() + AHEAD {
            if let Some(bucket) = segment.buckets.get(position) {
                bucket.occupied().for_each(|lane| residents.prefetch(bucket.handles[lane]));
            }
            if let Some(bucket) = position.checked_sub(AHEAD).map(|at| &segment.buckets[at]) {
                all.extend(bucket.occupied().map(|lane| residents.describe(bucket.handles[lane])));
            }
        }
        all
    }
}

/// Visiting many keys.
impl Index {
    pub(crate) fn handles(&self) -> impl Iterator<Item = Handle> {
        let buckets = self.segments.iter().flat_map(|segment| &segment.buckets);
        buckets.flat_map(|bucket| bucket.occupied().map(|lane| bucket.handles[lane]))
    }

    /// The keys of one bucket.
    #[inline]
    pub(crate) fn slots(&self, place: Place) -> impl Iterator<Item = Slot> + use<> {
        let bucket = self.bucket(place).copied().unwrap_or_default();
        bucket.occupied().map(move |lane| Slot {
            place,
            lane: lane as u8,
            handle: bucket.handles[lane],
        })
    }

    pub(crate) fn random_slot(&self) -> Option<Slot> {
        let try_one = || {
            let segment = fastrand::usize(..self.segments.len());
            let bucket = fastrand::usize(..self.segments[segment].buckets.len());
            let place = Place { segment: segment as u32, bucket: bucket as u16 };
            self.slots(place).nth(fastrand::usize(..bucket::LANES))
        };
        if self.len == 0 { None } else { std::iter::repeat_with(try_one).flatten().next() }
    }

    /// Moves a clock hand on to the next bucket that may have a key due by `limit`, and round to
    /// the start after the last. `Due::NEVER` takes every bucket.
    pub(crate) fn advance(&self, hand: Place, limit: Due) -> Option<Place> {
        let count = self.segments.len();
        let (mut number, mut from) = (hand.segment as usize % count, usize::from(hand.bucket) + 1);
        for _ in 0..=count {
            let segment = &self.segments[number];
            if segment.due <= limit {
                let mut buckets = segment.buckets.iter().enumerate().skip(from);
                if let Some((bucket, _)) = buckets.find(|(_, bucket)| bucket.due() <= limit) {
                    return Some(Place { segment: number as u32, bucket: bucket as u16 });
                }
            }
            (number, from) = (if number + 1 == count { 0 } else { number + 1 }, 0);
        }
        None
    }

    /// The next segment of a sweep for keys due by `now`, which starts one if any may be.
    /// The caller must then [`set_due`](Self::set_due) each of its due buckets, and
    /// [`refresh_due`](Self::refresh_due) the segment.
    pub(crate) fn next_due_segment(&mut self, now: Due) -> Option<u32> {
        if self.sweeping.is_none() && self.due <= now {
            (self.sweeping, self.due) = (Some(0), Due::NEVER);
        }
        for (number, segment) in self.segments.iter().enumerate().skip(self.sweeping.take()?) {
            if segment.due <= now {
                self.sweeping = Some(number + 1);
                return Some(number as u32);
            }
            self.due = self.due.min(segment.due);
        }
        None
    }

    pub(crate) fn due_buckets(&self, segment: u32, now: Due) -> impl Iterator<Item = Place> {
        (0..)
            .zip(&self.segments[segment as usize].buckets)
            .filter(move |(_, bucket)| bucket.due() <= now)
            .map(move |(bucket, _)| Place { segment, bucket })
    }

    /// Replaces a bucket's bound with the true time of its earliest key.
    pub(crate) fn set_due(&mut self, place: Place, due: Due) {
        self.segments[place.segment as usize].buckets[usize::from(place.bucket)].set_due(due);
    }

    pub(crate) fn refresh_due(&mut self, segment: u32) {
        let segment = &mut self.segments[segment as usize];
        segment.due = segment.buckets.iter().map(Bucket::due).min().unwrap_or(Due::NEVER);
        self.due = self.due.min(segment.due);
    }
}
