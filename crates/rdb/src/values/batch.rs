//! The elements of a large collection, read a few at a time so that the cache misses of adding
//! them overlap.

use std::io::BufRead;

use levee_store::types::dict::Field;
use levee_store::{Body, Collection, Step};

use crate::error::Result;
use crate::input::Input;

const LEN: usize = 16;
/// A longer element ends its batch, and its memory is not kept.
const MAX_KEPT_BYTES: usize = 64 << 10;
/// A smaller collection is all in the cache.
const MIN_PREFETCHED_BYTES: usize = 256 << 10;

/// An element, with whichever of the rest its type has.
#[derive(Default)]
pub struct Slot {
    pub name: Vec<u8>,
    pub value: Vec<u8>,
    pub score: f64,
    pub expiry_ms: Option<i64>,
}

impl Slot {
    fn is_long(&self) -> bool {
        self.name.capacity().max(self.value.capacity()) > MAX_KEPT_BYTES
    }
}

#[derive(Default)]
pub struct Batch([Slot; LEN]);

impl Batch {
    /// A buffer for any use between collections.
    #[inline]
    pub fn spare(&mut self) -> &mut Vec<u8> {
        &mut self.0[0].name
    }

    /// Has `read` read `count` elements, and `add` add each of them to `body`.
    #[inline]
    pub fn fill<R: BufRead, T: Collection>(
        &mut self,
        body: &mut Body<T>,
        input: &mut Input<R>,
        mut count: u64,
        mut read: impl FnMut(&mut Input<R>, &mut Slot) -> Result<()>,
        mut add: impl FnMut(&mut Body<T>, &Slot) -> Result<()>,
    ) -> Result<()> {
        while count > 0 {
            let mut len = 0;
            for slot in &mut self.0[..count.min(LEN as u64) as usize] {
                read(input, slot)?;
                len += 1;
                if slot.is_long() {
                    break;
                }
            }
            prefetch(body, &self.0[..len]);
            self.0[..len].iter().try_for_each(|slot| add(body, slot))?;
            if self.0[len - 1].is_long() {
                self.0[len - 1] = Slot::default();
            }
            count -= len as u64;
        }
        Ok(())
    }
}

#[inline]
fn prefetch<T: Collection>(body: &Body<T>, slots: &[Slot]) {
    if let Body::Large(large) = body
        && large.heap_bytes() >= MIN_PREFETCHED_BYTES
    {
        let names: [_; LEN] =
            std::array::from_fn(|at| slots.get(at).map(|slot| Field::from(&*slot.name)));
        for step in [Step::First, Step::Second] {
            names.iter().flatten().for_each(|&name| large.lines(name, step).start());
        }
    }
}
