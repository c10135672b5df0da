//! A list of numbers, never empty, that finds its least in logarithmic time.
//!
//! Invariant: if there are several blocks, `above` lists the least number of each.

use triomphe::Arc;

use crate::heap::allocation_bytes;
use crate::types::paged::Paged;

/// With the count of its `Arc`, a block fills 256 bytes.
const BLOCK_LEN: usize = 31;

/// Padded at its end with the greatest number.
type Block = [i64; BLOCK_LEN];

#[derive(Debug, Clone)]
pub(super) struct Minima {
    blocks: Paged<Arc<Block>>,
    len: usize,
    above: Option<Box<Minima>>,
}

impl Minima {
    pub(super) fn of(first: i64) -> Self {
        Self { blocks: Paged::from_iter([block_of(first)]), len: 1, above: None }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let above = |above: &Self| allocation_bytes(size_of::<Self>()) + above.heap_bytes();
        self.blocks.len() * allocation_bytes(size_of::<usize>() + size_of::<Block>())
            + self.blocks.heap_bytes()
            + self.above.as_deref().map_or(0, above)
    }

    pub(super) fn get(&self, position: usize) -> i64 {
        self.blocks[position / BLOCK_LEN][position % BLOCK_LEN]
    }

    /// Its position, and the number.
    pub(super) fn least(&self) -> (usize, i64) {
        let block = self.above.as_ref().map_or(0, |above| above.least().0);
        let (offset, number) = least_in(&self.blocks[block]);
        (block * BLOCK_LEN + offset, number)
    }

    pub(super) fn set(&mut self, position: usize, number: i64) {
        let block = Arc::make_mut(&mut self.blocks[position / BLOCK_LEN]);
        block[position % BLOCK_LEN] = number;
        if let Some(above) = &mut self.above {
            above.set(position / BLOCK_LEN, least_in(block).1);
        }
    }

    pub(super) fn push(&mut self, number: i64) {
        if self.len.is_multiple_of(BLOCK_LEN) {
            let first = || Box::new(Self::of(least_in(&self.blocks[0]).1));
            self.above.get_or_insert_with(first).push(number);
            self.blocks.push(block_of(number));
        } else {
            self.set(self.len, number);
        }
        self.len += 1;
    }

    pub(super) fn pop(&mut self) {
        self.len -= 1;
        match &mut self.above {
            Some(above) if self.len.is_multiple_of(BLOCK_LEN) => {
                above.pop();
                self.above.take_if(|above| above.len == 1);
                self.blocks.pop();
            }
            _ => self.set(self.len, i64::MAX),
        }
    }
}

fn block_of(first: i64) -> Arc<Block> {
    let mut block = [i64::MAX; BLOCK_LEN];
    block[0] = first;
    Arc::new(block)
}

fn least_in(block: &Block) -> (usize, i64) {
    block.iter().copied().enumerate().min_by_key(|&(_, number)| number).expect("it has a length")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_is_found_while_three_levels_come_and_go() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut minima, mut model) = (Minima::of(0), vec![0]);
        for target in [1100, 20, 70, 1] {
            while model.len() != target {
                let (position, number) = (random.usize(..model.len()), random.i64(..));
                minima.set(position, number);
                model[position] = number;
                if model.len() < target {
                    model.push(random.i64(..));
                    minima.push(model[model.len() - 1]);
                } else {
                    model.pop();
                    minima.pop();
                }
                let least = model.iter().copied().enumerate().min_by_key(|&(_, number)| number);
                assert_eq!(Some(minima.least()), least);
            }
        }
        assert!(minima.above.is_none() && minima.blocks.len() == 1);
    }
}
