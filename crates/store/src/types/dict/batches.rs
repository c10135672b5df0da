//! Using many entries of a dictionary, so that their cache misses overlap.

use std::array;
use std::borrow::Borrow;

use super::{Dict, Field};
use crate::prefetch::Prefetch;
use crate::types::pack::Element;

pub(crate) const BATCH_LEN: usize = 16;

/// A dictionary with fewer entries is soon all in the cache.
const MIN_PREFETCHED_LEN: usize = 4096;

/// Calls `visit` for each name in turn, once its part of `dict` is on its way.
#[inline]
pub(crate) fn for_each<'n, const VALUES: bool, D: Borrow<Dict<VALUES>>>(
    mut dict: D,
    names: impl Iterator<Item = Element<'n>>,
    mut visit: impl FnMut(&mut D, Field),
) {
    let is_single = names.size_hint().1 == Some(1);
    let mut names = names.fuse();
    while let Some(first) = names.next() {
        if is_single || dict.borrow().len() < MIN_PREFETCHED_LEN {
            visit(&mut dict, Field::from(&*first));
            continue;
        }
        let batch: [_; BATCH_LEN] =
            array::from_fn(|n| if n == 0 { Some(first) } else { names.next() });
        let fields = batch.each_ref().map(|name| name.as_deref().map(Field::from));
        for lines in [Dict::slot_lines, Dict::record_lines] {
            let wanted = fields.map(|field| field.map(|field| lines(dict.borrow(), field)));
            wanted.into_iter().flatten().for_each(Prefetch::start);
        }
        fields.into_iter().flatten().for_each(|field| visit(&mut dict, field));
    }
}
