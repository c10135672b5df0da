//! Finding out whether a few hundred elements are all different, in about linear time.

const BITS: usize = 4096;

/// An element is compared with the earlier ones only if one of them had the same quick hash.
/// Elements chosen to collide cost what adding them to a packed collection one by one would.
#[inline]
pub(super) fn are_distinct<'a, T, N: AsRef<[u8]>>(
    items: &'a [T],
    name: impl Fn(&'a T) -> N,
) -> bool {
    let mut seen = [0_u64; BITS / 64];
    items.iter().enumerate().all(|(rank, item)| {
        let own = name(item);
        let bit = quick_hash(own.as_ref()) % BITS;
        let (word, mask) = (&mut seen[bit / 64], 1 << (bit % 64));
        std::mem::replace(word, *word | mask) & mask == 0
            || items[..rank].iter().all(|earlier| name(earlier).as_ref() != own.as_ref())
    })
}

#[inline]
fn quick_hash(text: &[u8]) -> usize {
    let mix =
        |hash: u64, word: u64| (hash.rotate_left(26) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let last = match text.last_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => text.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    let words = text.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
    (mix(words.fold(text.len() as u64, mix), last) >> (64 - BITS.ilog2())) as usize
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_agrees_with_a_set(names in vec("(long-prefix:)?[a-z]{3}", 0..300)) {
            let expected = BTreeSet::from_iter(&names).len() == names.len();
            prop_assert_eq!(are_distinct(&names, String::as_bytes), expected);
        }
    }
}
