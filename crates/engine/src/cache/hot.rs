//! Noticing the keys that are read most, for a decrement on each read.
//!
//! Each thread samples its reads at random, as sparsely as keeps the samples to a few thousand a
//! second. A sample competes for one of two cells, and a key loses its cell once the samples of
//! other keys since its own last outweigh its reads.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::HashMap;

use crossbeam_utils::CachePadded;
use levee_store::{Key, KeyHash};
use parking_lot::Mutex;

const SAMPLES_PER_TICK: u32 = 768;
const MAX_INTERVAL: u32 = 4096;

const CELLS: usize = 1024;
const MAX_KEY_BYTES: usize = 4096;

/// With fewer samples than this a key may only have been lucky, and its name is not worth copying.
const MIN_SAMPLES: u32 = 3;

const PERIOD_MS: i64 = 100;
const PERIODS: usize = 10;

/// A key is announced when it takes one read in this many, and at least this many a second.
const HOT_SHARE: u64 = 200;
const MIN_HOT_RATE: u64 = 32;

/// It is announced again once it has been cool for this long.
const COOLING_MS: i64 = 10_000;

/// One thread's choice of which reads to sample.
pub(crate) struct Sampler {
    countdown: Cell<u32>,
    /// How many reads a sample stands for.
    interval: Cell<u32>,
    /// Since the last tick.
    samples: Cell<u32>,
    reads: Cell<u32>,
}

impl Default for Sampler {
    fn default() -> Self {
        Self { countdown: 1.into(), interval: 1.into(), samples: 0.into(), reads: 0.into() }
    }
}

impl Sampler {
    /// Counts a read, unless it would be one.
    #[inline(always)]
    pub(crate) fn skip(&self) -> bool {
        self.countdown.get() > 1 && !self.is_due()
    }

    /// Whether this read is one. If so, [`take`](Self::take) must be called.
    #[inline(always)]
    pub(crate) fn is_due(&self) -> bool {
        self.countdown.update(|left| left - 1);
        self.countdown.get() == 0
    }

    /// Returns the sample's weight.
    pub(crate) fn take(&self) -> u32 {
        let weight = self.interval.get();
        self.samples.update(|samples| samples + 1);
        self.reads.update(|reads| reads.saturating_add(weight));
        let is_surging = self.samples.get().is_multiple_of(2 * SAMPLES_PER_TICK);
        self.set_interval(if is_surging { 4 * weight } else { weight });
        weight
    }

    /// Samples nothing until it is given back what this returns.
    pub(crate) fn suspend(&self) -> u32 {
        self.countdown.replace(u32::MAX)
    }

    pub(crate) fn resume(&self, countdown: u32) {
        self.countdown.set(countdown);
    }

    pub(crate) fn tick(&self) {
        self.samples.set(0);
        self.set_interval(self.reads.take() / SAMPLES_PER_TICK);
    }

    /// Gaps are random, or a client that repeats itself could fall in step with them.
    fn set_interval(&self, interval: u32) {
        self.interval.set(interval.clamp(1, MAX_INTERVAL));
        self.countdown.set(fastrand::u32(1..2 * self.interval.get()));
    }
}

/// The reads of the last second.
#[derive(Clone, Default)]
struct Window {
    counts: [u32; PERIODS],
    last_period: i64,
}

impl Window {
    fn add(&mut self, reads: u32, now_ms: i64) {
        let period = (now_ms / PERIOD_MS).max(self.last_period);
        for passed in (self.last_period + 1..=period).take(PERIODS) {
            self.counts[passed as usize % PERIODS] = 0;
        }
        self.last_period = period;
        self.counts[period as usize % PERIODS] += reads;
    }

    fn total(&self, now_ms: i64) -> u64 {
        let first = now_ms / PERIOD_MS + 1 - PERIODS as i64;
        let periods = (first..=self.last_period).take(PERIODS);
        periods.map(|period| u64::from(self.counts[period as usize % PERIODS])).sum()
    }

    /// The latest period is not over yet.
    fn per_second(&self, now_ms: i64) -> u64 {
        let span_ms = (PERIODS as i64 - 1) * PERIOD_MS + now_ms % PERIOD_MS + 1;
        self.total(now_ms) * 1000 / span_ms as u64
    }
}

#[derive(Clone, Default)]
struct Contender {
    hash: KeyHash,
    samples: u32,
    reads: Window,
    /// The weight of other keys' samples since its own last.
    challenged: u64,
    name: Option<Box<[u8]>>,
}

#[derive(Default)]
struct Sketch {
    /// None until the first read.
    cells: Vec<[Contender; 2]>,
    reads: Window,
}

impl Sketch {
    fn add(&mut self, key: Key, weight: u32, now_ms: i64) {
        self.reads.add(weight, now_ms);
        self.cells.resize_with(CELLS / 2, Default::default);
        let pair = &mut self.cells[usize::from(key.hash.spread()) % (CELLS / 2)];
        let strength = |it: &Contender| it.reads.total(now_ms).saturating_sub(it.challenged);
        let own = pair.iter().position(|contender| contender.hash == key.hash);
        let side = own.unwrap_or_else(|| usize::from(strength(&pair[1]) < strength(&pair[0])));
        let contender = &mut pair[side];
        if own.is_none() && strength(contender) > weight.into() {
            contender.challenged += u64::from(weight);
            return;
        } else if own.is_none() {
            *contender = Contender { hash: key.hash, ..Contender::default() };
        }
        contender.reads.add(weight, now_ms);
        (contender.samples, contender.challenged) = (contender.samples.saturating_add(1), 0);
        if (contender.samples >= MIN_SAMPLES || weight == 1) && key.bytes.len() <= MAX_KEY_BYTES {
            contender.name.get_or_insert_with(|| key.bytes.into());
        }
    }
}

pub(crate) struct HotKeys {
    /// One for each thread.
    sketches: Box<[CachePadded<Mutex<Sketch>>]>,
    /// When each key that has been announced was last hot.
    announced: Mutex<HashMap<Box<[u8]>, i64>>,
}

impl HotKeys {
    pub(super) fn new(threads: usize) -> Self {
        let sketches = (0..threads).map(|_| CachePadded::default()).collect();
        Self { sketches, announced: Mutex::default() }
    }

    pub(crate) fn add(&self, thread: usize, key: Key, weight: u32, now_ms: i64) {
        self.sketches[thread].lock().add(key, weight, now_ms);
    }

    /// Keys with their reads a second, hottest first.
    pub(crate) fn ranking(&self, now_ms: i64) -> Vec<(Box<[u8]>, u64)> {
        let mut rates = HashMap::<KeyHash, (Option<Box<[u8]>>, u64)>::new();
        for sketch in &self.sketches {
            for Contender { hash, reads, name, .. } in sketch.lock().cells.as_flattened() {
                if let rate @ 1.. = reads.per_second(now_ms) {
                    let (known, sum) = rates.entry(*hash).or_default();
                    (*known, *sum) = (known.take().or_else(|| name.clone()), *sum + rate);
                }
            }
        }
        let named = rates.into_values().filter_map(|(name, rate)| Some((name?, rate)));
        let mut ranking: Vec<_> = named.collect();
        ranking.sort_unstable_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
        ranking
    }

    /// The keys that have become hot since the last call.
    pub(crate) fn news(&self, now_ms: i64) -> Vec<Box<[u8]>> {
        let reads: u64 = self.sketches.iter().map(|it| it.lock().reads.per_second(now_ms)).sum();
        let threshold = (reads / HOT_SHARE).max(MIN_HOT_RATE);
        let mut announced = self.announced.lock();
        announced.retain(|_, hot_ms| now_ms - *hot_ms < COOLING_MS);
        let hot = self.ranking(now_ms).into_iter().take_while(|&(_, rate)| rate >= threshold);
        hot.map(|(key, _)| key)
            .filter(|key| announced.insert(key.clone(), now_ms).is_none())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use levee_store::Store;

    use super::*;

    #[test]
    fn one_read_in_a_hundred_is_noticed_and_measured_at_any_rate() {
        let store = Store::<()>::new(1, 1 << 30);
        for reads_per_ms in [5, 100, 2000] {
            fastrand::seed(reads_per_ms);
            let (hot_keys, sampler) = (HotKeys::new(1), Sampler::default());
            let (start_ms, mut news) = (1_700_000_000_000, Vec::new());
            for now_ms in start_ms..start_ms + 1000 {
                for _ in (0..reads_per_ms).filter(|_| sampler.is_due()) {
                    let name = if fastrand::u8(..100) == 0 { 0 } else { fastrand::u32(1..) };
                    hot_keys.add(0, store.key(&name.to_le_bytes()), sampler.take(), now_ms);
                }
                if now_ms % 100 == 99 {
                    sampler.tick();
                    news.extend(hot_keys.news(now_ms));
                }
            }
            assert_eq!(news, [[0; 4].into()], "{reads_per_ms}");
            let (key, rate) = hot_keys.ranking(start_ms + 999).swap_remove(0);
            assert_eq!(*key, [0; 4]);
            assert!((6 * reads_per_ms..14 * reads_per_ms).contains(&rate), "{rate}");
            assert_eq!(hot_keys.ranking(start_ms + 2000), []);
        }
    }
}
