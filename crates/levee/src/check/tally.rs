//! Counts and sizes by name, in bounded memory however many names there are.
//!
//! Invariant: the total is exact. A name's own figures are too, until the table first fills. The
//! smaller half of it is then forgotten, so they become lower bounds.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;

const MAX_NAMES: usize = 1 << 14;
const SHOWN_NAMES: usize = 20;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Amount {
    pub count: u64,
    pub bytes: u64,
}

impl Amount {
    fn add(&mut self, bytes: u64) {
        self.count += 1;
        self.bytes += bytes;
    }
}

pub struct Tally<N> {
    amounts: HashMap<N, Amount>,
    pub total: Amount,
    has_forgotten: bool,
}

impl<N> Default for Tally<N> {
    fn default() -> Self {
        Self { amounts: HashMap::new(), total: Amount::default(), has_forgotten: false }
    }
}

impl<N: Copy + Hash + Ord + fmt::Display> Tally<N> {
    pub fn add(&mut self, name: N, bytes: u64) {
        self.total.add(bytes);
        self.amounts.entry(name).or_default().add(bytes);
        if self.amounts.len() > MAX_NAMES {
            self.amounts = self.largest(MAX_NAMES / 2).into_iter().collect();
            self.has_forgotten = true;
        }
    }

    fn largest(&self, count: usize) -> Vec<(N, Amount)> {
        let mut rows: Vec<_> = self.amounts.iter().map(|(&name, &amount)| (name, amount)).collect();
        rows.sort_unstable_by_key(|&(name, amount)| (Reverse(amount.bytes), name));
        rows.truncate(count);
        rows
    }

    /// Writes a table of the largest, unless there is nothing to show.
    pub fn write(&self, f: &mut fmt::Formatter, [names, counts]: [&str; 2]) -> fmt::Result {
        if self.total.count == 0 {
            return Ok(());
        }
        writeln!(f, "\n  {counts:>12} {:>14}  {names}", "Bytes")?;
        let mut row = |Amount { count, bytes }, name: &dyn fmt::Display| {
            writeln!(f, "  {count:>12} {bytes:>14}  {name}")
        };
        let mut rest = self.total;
        for (name, amount) in self.largest(SHOWN_NAMES) {
            row(amount, &name)?;
            rest = Amount { count: rest.count - amount.count, bytes: rest.bytes - amount.bytes };
        }
        match rest.count {
            0 => Ok(()),
            _ if self.has_forgotten => row(rest, &"(others, so many that the above may be low)"),
            _ => row(rest, &"(others)"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_name_is_found_among_more_than_can_be_held() {
        let (mut tally, names) = (Tally::default(), 4 * MAX_NAMES as u64);
        for name in 1..=names {
            tally.add(name, 10);
            if name > names / 2 && name % 64 == 0 {
                tally.add(0, 10);
            }
            assert!(tally.amounts.len() <= MAX_NAMES);
        }
        assert_eq!(tally.largest(1), [(0, Amount { count: 512, bytes: 5120 })]);
        assert_eq!(tally.total.count, names + 512);
    }
}
