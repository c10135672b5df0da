//! Recorded sequences of keys, replayed as an application would: `GET`, then `SET` on a miss.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Requests per round trip: few beside the thousands of keys in the smallest cache.
const WINDOW: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Get(u32),
    Set(u32),
}

pub struct Trace {
    keys: Vec<u32>,
}

impl Trace {
    /// Reads an xz-compressed file of big-endian 32-bit keys.
    pub fn read(path: &Path) -> Result<Self> {
        let xz = Command::new("xz").args(["-dc", "--"]).arg(path).output().context("running xz")?;
        ensure!(xz.status.success(), "{}", String::from_utf8_lossy(&xz.stderr).trim());
        let (keys, rest) = xz.stdout.as_chunks();
        ensure!(!keys.is_empty() && rest.is_empty(), "{} is not a trace", path.display());
        Ok(Self { keys: keys.iter().copied().map(u32::from_be_bytes).collect() })
    }

    pub fn requests(&self) -> usize {
        self.keys.len()
    }

    pub fn distinct_keys(&self) -> usize {
        self.keys.iter().collect::<HashSet<_>>().len()
    }

    /// Counts the misses of a cache. `exchange` runs a pipeline, and says which accesses missed.
    ///
    /// A key that is repeated within a window must find what its first miss stored, and must still
    /// count as a use. So a repeat waits for the next pipeline, where it follows that `SET`.
    pub fn replay(
        &self,
        mut exchange: impl FnMut(&[Access]) -> Result<Vec<bool>>,
    ) -> Result<usize> {
        let mut windows = self.keys.chunks(WINDOW);
        let (mut pipeline, mut misses) = (Vec::new(), 0);
        while windows.len() > 0 || !pipeline.is_empty() {
            let window = windows.next().unwrap_or_default();
            let mut repeats = Vec::new();
            for (index, &key) in window.iter().enumerate() {
                let queue =
                    if window[..index].contains(&key) { &mut repeats } else { &mut pipeline };
                queue.push(Access::Get(key));
            }
            let missed = exchange(&pipeline)?;
            pipeline = (pipeline.iter().zip(missed))
                .filter_map(|(&access, missed)| match access {
                    Access::Get(key) if missed => Some(Access::Set(key)),
                    _ => None,
                })
                .collect();
            misses += pipeline.len();
            pipeline.append(&mut repeats);
        }
        Ok(misses)
    }

    /// The misses of a cache that holds exactly the `capacity` most recently used keys.
    pub fn exact_lru_misses(&self, capacity: usize) -> usize {
        let mut last_use = HashMap::new();
        // The trace is its own queue: the victim is the earliest request that is a key's last use.
        let mut oldest = self.keys.iter().enumerate();
        let mut misses = 0;
        for (now, key) in self.keys.iter().enumerate() {
            misses += usize::from(last_use.insert(key, now).is_none());
            if last_use.len() > capacity
                && let Some((_, victim)) =
                    oldest.find(|(then, key)| last_use.get(key) == Some(then))
            {
                last_use.remove(victim);
            }
        }
        misses
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The obvious LRU, with the most recent key last.
    struct Lru {
        capacity: usize,
        keys: Vec<u32>,
    }

    impl Lru {
        /// Returns whether the access missed.
        fn access(&mut self, access: Access) -> bool {
            let (Access::Get(key) | Access::Set(key)) = access;
            let held = self.keys.contains(&key);
            if held || access == Access::Set(key) {
                self.keys.retain(|&other| other != key);
                self.keys.push(key);
            }
            if self.keys.len() > self.capacity {
                self.keys.remove(0);
            }
            !held && access == Access::Get(key)
        }
    }

    /// Skewed, so that windows are full of repeats, and ending part of the way through one.
    fn trace() -> Trace {
        let mut random = fastrand::Rng::with_seed(1);
        Trace { keys: (0..10_007).map(|_| random.u32(..2000) >> random.u32(..10)).collect() }
    }

    /// The misses of a windowed replay, and the `GET`s that it sent.
    fn replay(trace: &Trace, capacity: usize) -> (usize, usize) {
        let (mut cache, mut gets) = (Lru { capacity, keys: Vec::new() }, 0);
        let misses = trace.replay(|accesses| {
            gets += accesses.iter().filter(|access| matches!(access, Access::Get(_))).count();
            Ok(accesses.iter().map(|&access| cache.access(access)).collect())
        });
        (misses.unwrap(), gets)
    }

    #[test]
    fn with_room_for_all_each_key_misses_once_and_every_request_is_sent() {
        let trace = trace();
        assert_eq!(replay(&trace, usize::MAX), (trace.distinct_keys(), trace.requests()));
    }

    #[test]
    fn windows_miss_within_a_percent_of_one_request_at_a_time() {
        let trace = trace();
        let (windowed, sequential) = (replay(&trace, 500).0, trace.exact_lru_misses(500));
        assert!(windowed.abs_diff(sequential) * 100 <= sequential, "{windowed} and {sequential}");
    }

    #[test]
    fn the_exact_lru_agrees_with_the_obvious_one() {
        let trace = trace();
        for capacity in [0, 1, 50, 500] {
            let mut cache = Lru { capacity, keys: Vec::new() };
            let mut misses = 0;
            for &key in &trace.keys {
                misses += usize::from(cache.access(Access::Get(key)));
                cache.access(Access::Set(key));
            }
            assert_eq!(trace.exact_lru_misses(capacity), misses, "capacity {capacity}");
        }
    }
}
