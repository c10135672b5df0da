//! The latest part of the stream, which every replica is served from.

use std::collections::VecDeque;

/// It grows and shrinks by this much, so that neither copies what it holds.
const CHUNK_BYTES: usize = 64 * 1024;

pub(crate) struct Backlog {
    /// All but the last are full.
    chunks: VecDeque<Vec<u8>>,
    /// The offset at which the first begins.
    start: u64,
}

impl Backlog {
    pub(super) fn new(start: u64) -> Self {
        Self { chunks: VecDeque::new(), start }
    }

    pub(crate) fn start(&self) -> u64 {
        self.start
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.chunks.len() * CHUNK_BYTES
    }

    pub(super) fn append(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.chunks.back().is_none_or(|last| last.len() == CHUNK_BYTES) {
                self.chunks.push_back(Vec::with_capacity(CHUNK_BYTES));
            }
            let last = self.chunks.back_mut().expect("there is one with room");
            let (fitting, rest) = bytes.split_at(bytes.len().min(CHUNK_BYTES - last.len()));
            last.extend_from_slice(fitting);
            bytes = rest;
        }
    }

    /// Some of the bytes from `offset` on, and none only at the end. It must not have forgotten them.
    pub(super) fn at(&self, offset: u64) -> &[u8] {
        let position = (offset - self.start) as usize;
        self.chunks.get(position / CHUNK_BYTES).map_or(&[], |it| &it[position % CHUNK_BYTES..])
    }

    /// Frees what it can of all that comes before `offset`.
    pub(super) fn forget_before(&mut self, offset: u64) {
        while self.start + CHUNK_BYTES as u64 <= offset {
            self.chunks.pop_front();
            self.start += CHUNK_BYTES as u64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_is_not_forgotten_reads_back() {
        let (mut random, first) = (fastrand::Rng::with_seed(1), 12_345);
        let (mut backlog, mut all, mut kept_from) = (Backlog::new(first), Vec::new(), 0);
        for _ in 0..60 {
            let len = random.choice([0, 1, 999, CHUNK_BYTES, 2 * CHUNK_BYTES + 1]).unwrap();
            let piece = Vec::from_iter((0..len).map(|_| random.u8(..)));
            backlog.append(&piece);
            all.extend(piece);
            kept_from = random.usize(kept_from..=all.len());
            backlog.forget_before(first + kept_from as u64);

            let mut read = Vec::<u8>::new();
            while let bytes @ [_, ..] = backlog.at(first + (kept_from + read.len()) as u64) {
                read.extend(bytes);
            }
            assert!(read == all[kept_from..]);
            assert!(backlog.heap_bytes() < read.len() + 2 * CHUNK_BYTES);
        }
    }
}
