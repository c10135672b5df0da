//! Reading a clone for the last time, while its original is being changed.
//!
//! A chunk that a writer has replaced is an *orphan*: only the clone keeps it in memory. Reading
//! and dropping those first keeps the clone's cost near nothing for as long as the reader is about
//! as quick as the writers. In a fixed order, random writes would soon have copied nearly all.

/// The first sweep takes this fraction of the chunks, besides the orphans.
const FIRST_SHARE: usize = 128;

/// Visits each chunk once, and drops it. They come in their order if none is an orphan.
pub(super) fn drain<C, E>(
    mut chunks: Vec<C>,
    is_orphan: impl Fn(&C) -> bool,
    mut visit: impl FnMut(&C) -> Result<(), E>,
) -> Result<(), E> {
    let mut quota = chunks.len().div_ceil(FIRST_SHARE);
    while !chunks.is_empty() {
        let (before, mut passed) = (chunks.len(), 0);
        let is_next = |chunk: &mut C| {
            passed += 1;
            passed <= quota || is_orphan(chunk)
        };
        chunks.extract_if(.., is_next).try_for_each(|chunk| visit(&chunk))?;
        // A sweep misses the cache once for each chunk, so it must find enough to be worth that.
        if before - chunks.len() <= quota + quota / 2 {
            quota *= 2;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    /// The order of the visits, and the most orphans, while a writer replaces random chunks.
    fn race(writes_per_visit: usize) -> (Vec<usize>, usize) {
        let mut random = fastrand::Rng::with_seed(1);
        let mut originals = Vec::from_iter((0..10_000).map(Rc::new));
        let (mut order, mut orphans, mut most) = (Vec::new(), 0, 0);
        let clone = originals.clone();
        let is_orphan = |chunk: &Rc<_>| Rc::strong_count(chunk) == 1;
        let visit = |chunk: &Rc<usize>| {
            order.push(**chunk);
            orphans -= usize::from(is_orphan(chunk));
            originals[**chunk] = Rc::new(0);
            for _ in 0..writes_per_visit {
                let original = &mut originals[random.usize(..10_000)];
                orphans += Rc::strong_count(original) - 1;
                *original = Rc::new(0);
            }
            most = most.max(orphans);
            Ok::<_, ()>(())
        };
        drain(clone, is_orphan, visit).unwrap();
        (order, most)
    }

    #[test]
    fn with_no_writer_the_order_is_kept() {
        assert!(race(0).0.into_iter().eq(0..10_000));
    }

    #[test]
    fn a_writer_as_quick_as_the_reader_leaves_few_orphans() {
        let (mut order, most_orphans) = race(1);
        order.sort_unstable();
        assert!(order.into_iter().eq(0..10_000));
        assert!(most_orphans < 500, "{most_orphans}");
    }
}
