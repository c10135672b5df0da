//! Intersection, union and difference.
//!
//! Each passes the members of one set through others a batch at a time, and gives each member of
//! the result once. A set that is named again is looked at only once.

use std::{iter, ptr};

use super::{Form, Member, Set};
use crate::types::View;
use crate::types::dict::Dict;
use crate::types::dict::batches::BATCH_LEN;

/// Packed texts are searched from end to end, so for many searches of more than this it pays to
/// hash them first.
const MAX_SEARCHED_LEN: usize = 32;

/// The members that are in every set, in the order of the smallest.
pub fn intersection<'a>(sets: Vec<View<'a, Set>>) -> impl Iterator<Item = Member<'a>> {
    let mut sets = smallest_first(sets).into_iter();
    let smallest = sets.next().unwrap_or_default();
    sift(smallest.members(), sets.map(Sieve::new).collect(), Keep::Present)
}

/// The members of the first set that are in no other, in its order.
pub fn difference<'a>(mut sets: Vec<View<'a, Set>>) -> impl Iterator<Item = Member<'a>> {
    let first = if sets.is_empty() { View::default() } else { sets.remove(0) };
    let mut others = smallest_first(sets);
    others.retain(|set| !set.is_empty());
    // One lookup in a pool of the small sets is cheaper than one in each.
    let small = others.partition_point(|set| set.len() < first.len() / 2);
    let pool = (small > 1).then(|| Sieve::pooling(others.drain(..small)));
    let sieves = others.into_iter().rev().map(Sieve::new).chain(pool);
    sift(first.members(), sieves.collect(), Keep::Absent)
}

/// The members that are in any set. If all are sets of integers, they come in ascending order.
pub fn union<'a>(sets: Vec<View<'a, Set>>) -> Vec<Member<'a>> {
    let mut sets = smallest_first(sets);
    if sets.iter().all(|set| matches!(set.form(), Form::Integers(_))) {
        let mut values = Vec::with_capacity(sets.iter().map(|set| set.len()).sum());
        values.extend(sets.iter().flat_map(|set| set.members()).filter_map(Member::integer));
        values.sort();
        values.dedup();
        return values.into_iter().map(Member::Integer).collect();
    }
    let largest = sets.pop().unwrap_or_default();
    let mut members = Vec::with_capacity(largest.len());
    largest.members().for_each(|member| members.push(member));
    let rest = sets.iter().flat_map(|set| set.members());
    let rest = sift(rest, vec![Sieve::new(largest)], Keep::Absent);
    if sets.len() > 1 {
        let mut seen = Dict::<false>::default();
        members.extend(rest.filter(|member| seen.insert(&*member.text(), b"")));
    } else {
        members.extend(rest);
    }
    members
}

/// Without repeats.
fn smallest_first(mut sets: Vec<View<Set>>) -> Vec<View<Set>> {
    let address = |set: &View<Set>| match *set {
        View::Packed(packed) => packed.as_ptr().addr(),
        View::Large(large) => ptr::from_ref(large).addr(),
    };
    sets.sort_unstable_by_key(|set| (set.len(), address(set)));
    sets.dedup_by_key(|set| address(set));
    sets
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Keep {
    Present,
    Absent,
}

/// The members that get through every sieve.
fn sift<'a>(
    mut members: impl Iterator<Item = Member<'a>>,
    mut sieves: Vec<Sieve>,
    keep: Keep,
) -> impl Iterator<Item = Member<'a>> {
    let (mut batch, mut next) = ([Member::Integer(0); BATCH_LEN], 0..0);
    iter::from_fn(move || {
        while next.is_empty() {
            let mut len = batch.iter_mut().zip(&mut members).map(|(to, it)| *to = it).count();
            if len == 0 {
                return None;
            }
            for sieve in &mut sieves {
                len = sieve.retain(&mut batch[..len], keep);
                if len == 0 {
                    break;
                }
            }
            next = 0..len;
        }
        next.next().map(|index| batch[index])
    })
}

/// A set that members are looked for in.
struct Sieve<'a> {
    set: View<'a, Set>,
    /// Stands in for `set`.
    hashed: Option<Set>,
}

impl<'a> Sieve<'a> {
    fn new(set: View<'a, Set>) -> Self {
        Self { set, hashed: None }
    }

    fn pooling(sets: impl Iterator<Item = View<'a, Set>>) -> Self {
        Self { set: View::default(), hashed: Some(Set::of(sets.flat_map(|set| set.members()), 0)) }
    }

    /// Moves the members that are kept to the front, and returns how many they are.
    fn retain(&mut self, batch: &mut [Member], keep: Keep) -> usize {
        let set = self.set;
        if batch.len() == BATCH_LEN
            && matches!(set.form(), Form::Texts(_))
            && set.len() > MAX_SEARCHED_LEN
        {
            self.hashed.get_or_insert_with(|| Set::of(set.members(), set.len()));
        }
        let (mut is_kept, mut index) = ([false; BATCH_LEN], 0);
        self.hashed.as_ref().map_or(set, View::Large).look_up(
            batch.iter().copied(),
            |is_present| {
                is_kept[index] = is_present == (keep == Keep::Present);
                index += 1;
            },
        );
        (0..batch.len()).fold(0, |kept, index| {
            batch[kept] = batch[index];
            kept + usize::from(is_kept[index])
        })
    }
}
