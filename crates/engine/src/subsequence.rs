//! The longest common subsequence of two strings.
//!
//! Along a row of the usual table, each cell is equal to its left neighbour or one more. So a row
//! is kept as one bit per cell, and the next row follows from it 64 cells at a time.

/// Bytes that are consecutive in both strings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Run {
    pub(crate) in_a: usize,
    pub(crate) in_b: usize,
    pub(crate) len: usize,
}

/// The runs that make up the subsequence, last first. Among equals it is the one Redis finds.
pub(crate) fn longest_common(a: &[u8], b: &[u8]) -> Vec<Run> {
    let words = b.len().div_ceil(64);
    let rows = rows(a, b, words);
    let is_level = |i: usize, j: usize| rows[i * words + (j - 1) / 64] >> ((j - 1) % 64) & 1 == 1;

    let (mut runs, mut i, mut j) = (Vec::<Run>::new(), a.len(), b.len());
    while i > 0 && j > 0 {
        if a[i - 1] == b[j - 1] {
            let len = runs.pop_if(|run| (run.in_a, run.in_b) == (i, j)).map_or(0, |run| run.len);
            (i, j) = (i - 1, j - 1);
            runs.push(Run { in_a: i, in_b: j, len: len + 1 });
        } else if is_level(i, j) {
            j -= 1;
        } else {
            i -= 1;
        }
    }
    runs
}

/// A row for each prefix of `a`, with a bit set wherever one more byte of `b` adds nothing.
fn rows(a: &[u8], b: &[u8], words: usize) -> Vec<u64> {
    // Where in `b` each byte of `a` occurs.
    let mut occurrences = vec![Vec::<u64>::new(); 256];
    a.iter().for_each(|&byte| occurrences[usize::from(byte)].resize(words, 0));
    for (position, &byte) in b.iter().enumerate() {
        if let Some(word) = occurrences[usize::from(byte)].get_mut(position / 64) {
            *word |= 1 << (position % 64);
        }
    }

    let mut rows = Vec::with_capacity((a.len() + 1) * words);
    rows.resize(words, u64::MAX);
    for &byte in a {
        let mut carry = false;
        for &occurs in &occurrences[usize::from(byte)] {
            let above = rows[rows.len() - words];
            let sum;
            (sum, carry) = above.carrying_add(above & occurs, carry);
            rows.push(sum | above & !occurs);
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn plain_length(a: &[u8], b: &[u8]) -> usize {
        let mut table = vec![vec![0; b.len() + 1]; a.len() + 1];
        for (i, j) in (0..a.len()).flat_map(|i| (0..b.len()).map(move |j| (i, j))) {
            let matched = table[i][j] + usize::from(a[i] == b[j]);
            table[i + 1][j + 1] = matched.max(table[i][j + 1]).max(table[i + 1][j]);
        }
        table[a.len()][b.len()]
    }

    proptest! {
        #[test]
        fn the_runs_are_common_in_order_and_as_long_as_can_be(a in "[a-d]{0,150}", b in "[b-e]{0,150}") {
            let runs = longest_common(a.as_bytes(), b.as_bytes());
            let (mut a, mut b, longest) = (&*a, &*b, plain_length(a.as_bytes(), b.as_bytes()));
            for run in &runs {
                prop_assert_eq!(&a[run.in_a..][..run.len], &b[run.in_b..][..run.len]);
                (a, b) = (&a[..run.in_a], &b[..run.in_b]);
            }
            prop_assert_eq!(runs.iter().map(|run| run.len).sum::<usize>(), longest);
        }
    }
}
