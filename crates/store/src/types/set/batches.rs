//! Using many members of a dictionary, so that their cache misses overlap.

use std::array;
use std::borrow::Borrow;

use super::Member;
use crate::prefetch::Prefetch;
use crate::types::dict::{Dict, Field};

pub(super) const BATCH_LEN: usize = 16;

/// A dictionary with fewer members is soon all in the cache.
const MIN_PREFETCHED_LEN: usize = 4096;

/// Calls `visit` for each member in turn, once its part of `dict` is on its way.
#[inline]
pub(super) fn for_each<'m, D: Borrow<Dict<false>>>(
    mut dict: D,
    members: impl Iterator<Item = Member<'m>>,
    mut visit: impl FnMut(&mut D, Field),
) {
    let is_single = members.size_hint().1 == Some(1);
    let mut texts = members.map(Member::text).fuse();
    while let Some(first) = texts.next() {
        if is_single || dict.borrow().len() < MIN_PREFETCHED_LEN {
            visit(&mut dict, Field::from(&*first));
            continue;
        }
        let batch: [_; BATCH_LEN] =
            array::from_fn(|n| if n == 0 { Some(first) } else { texts.next() });
        let fields = batch.each_ref().map(|text| text.as_deref().map(Field::from));
        for lines in [Dict::slot_lines, Dict::record_lines] {
            let wanted = fields.map(|field| field.map(|field| lines(dict.borrow(), field)));
            wanted.into_iter().flatten().for_each(Prefetch::start);
        }
        fields.into_iter().flatten().for_each(|field| visit(&mut dict, field));
    }
}
