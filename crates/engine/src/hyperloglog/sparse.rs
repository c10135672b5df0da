//! Registers as runs of equal ones. Each number is stored less one.
//!
//! | Bits | Run |
//! | --- | --- |
//! | `00llllll` | Up to 64 zeros |
//! | `01llllll llllllll` | Up to 16,384 zeros |
//! | `1rrrrrll` | Up to 4 registers, with a rank of up to 32 |
//!
//! The same registers can be written in several ways. Which runs are joined, and when, is what
//! keeps the bytes equal to Redis's.

use std::ops::Range;

use super::{Corrupt, HEADER_BYTES, Observation, REGISTERS, Result};

/// No valid encoding is longer.
pub(super) const MAX_BYTES: usize = 2 * REGISTERS;

/// What splitting a long run of zeros adds.
pub(super) const MAX_GROWTH_BYTES: usize = 3;

const LONG: u8 = 0x40;
const RANKED: u8 = 0x80;
const MAX_SHORT_ZEROS: usize = 64;
const MAX_RANKED_LEN: usize = 4;
const MAX_SPARSE_RANK: u8 = 32;

/// How many runs are tried with their successors after a change, from the one before it.
const JOIN_ATTEMPTS: usize = 5;

#[derive(Clone, Copy)]
struct Run {
    rank: u8,
    len: usize,
}

impl Run {
    /// The run at `at`, and where the next one starts.
    #[inline(always)]
    fn read(runs: &[u8], at: usize) -> Option<(Self, usize)> {
        let first = *runs.get(at)?;
        let low = usize::from(first % LONG);
        Some(match first {
            RANKED.. => (Self { rank: (first - RANKED) / 4 + 1, len: low % 4 + 1 }, at + 1),
            LONG.. => {
                (Self { rank: 0, len: (low << 8 | usize::from(*runs.get(at + 1)?)) + 1 }, at + 2)
            }
            _ => (Self { rank: 0, len: low + 1 }, at + 1),
        })
    }

    /// Writes it at the start of `out`, and returns how many bytes that took.
    #[inline]
    fn write(self, out: &mut [u8]) -> usize {
        let Some(len) = self.len.checked_sub(1) else { return 0 };
        match self.rank {
            0 if self.len > MAX_SHORT_ZEROS => {
                out[..2].copy_from_slice(&[LONG | (len >> 8) as u8, len as u8]);
                return 2;
            }
            0 => out[0] = len as u8,
            rank => out[0] = RANKED | (rank - 1) << 2 | len as u8,
        }
        1
    }
}

/// Visits the registers and the rank of each run, which must cover every register exactly.
#[inline]
pub(super) fn visit(runs: &[u8], mut visit: impl FnMut(Range<usize>, u8)) -> Result {
    let (mut at, mut first) = (0, 0);
    while at < runs.len() {
        let (run, next) = Run::read(runs, at).ok_or(Corrupt)?;
        let end = first + run.len;
        if end > REGISTERS {
            return Err(Corrupt);
        }
        visit(first..end, run.rank);
        (at, first) = (next, end);
    }
    if first == REGISTERS { Ok(()) } else { Err(Corrupt) }
}

/// The run that holds some register.
struct Place {
    run: Run,
    bytes: Range<usize>,
    /// How many of its registers come before that one.
    before: usize,
    /// Where the run before it starts, or it does if it is the first.
    previous_at: usize,
}

/// Where a search for a later register can start: at a run that the last search passed, and that
/// raising its register neither moved nor lengthened.
#[derive(Default)]
pub(super) struct Bookmark {
    at: usize,
    first_index: usize,
}

fn find(runs: &[u8], index: usize, bookmark: &mut Bookmark) -> Result<Place> {
    let (mut at, mut previous_at, mut before) =
        (bookmark.at, bookmark.at, index - bookmark.first_index);
    loop {
        while let Some(len) = runs[at..].first_chunk().and_then(len_of_short_runs)
            && len <= before
        {
            *bookmark = Bookmark { at, first_index: index - before };
            (previous_at, at, before) = (at + 7, at + 8, before - len);
        }
        // The next eight bytes hold either the register or a long run. Stop after whichever it is.
        loop {
            let (run, next) = Run::read(runs, at).ok_or(Corrupt)?;
            if before < run.len {
                return Ok(Place { run, bytes: at..next, before, previous_at });
            }
            (previous_at, at, before) = (at, next, before - run.len);
            if at - previous_at > 1 {
                *bookmark = Bookmark { at: previous_at, first_index: index - before - run.len };
                break;
            }
        }
    }
}

/// How many registers eight bytes cover, if each is a run by itself.
#[inline(always)]
fn len_of_short_runs(bytes: &[u8; 8]) -> Option<usize> {
    const BYTES: u64 = 0x0101_0101_0101_0101;
    const PAIRS: u64 = 0x0001_0001_0001_0001;

    let word = u64::from_le_bytes(*bytes);
    let is_ranked = word >> 7 & BYTES;
    if word >> 6 & BYTES & !is_ranked != 0 {
        return None;
    }
    let lens = word & ((BYTES * 0x3f) ^ (is_ranked * 0x3c));
    let pairs = (lens + (lens >> 8)) & (PAIRS * 0xff);
    Some((pairs.wrapping_mul(PAIRS) >> 48) as usize + bytes.len())
}

pub(super) fn get(runs: &[u8], index: usize) -> Result<u8> {
    Ok(find(runs, index, &mut Bookmark::default())?.run.rank)
}

/// Records an observation in a whole sketch. Returns false, having changed nothing, if the rank
/// is too high for a run or the sketch would grow past `max_bytes`.
pub(super) fn raise(
    sketch: &mut Vec<u8>,
    Observation { index, rank }: Observation,
    max_bytes: usize,
    bookmark: &mut Bookmark,
) -> Result<bool> {
    if rank > MAX_SPARSE_RANK {
        return Ok(false);
    }
    let Place { run, bytes, before, previous_at } = find(&sketch[HEADER_BYTES..], index, bookmark)?;
    if run.rank >= rank {
        return Ok(true);
    }
    let parts = [
        Run { len: before, ..run },
        Run { rank, len: 1 },
        Run { len: run.len - before - 1, ..run },
    ];
    let mut new = [0; 2 + MAX_GROWTH_BYTES];
    let new_len = parts.iter().fold(0, |at, part| at + part.write(&mut new[at..]));
    if new_len > bytes.len() && sketch.len() + new_len - bytes.len() > max_bytes {
        return Ok(false);
    }
    sketch.splice(
        HEADER_BYTES + bytes.start..HEADER_BYTES + bytes.end,
        new[..new_len].iter().copied(),
    );
    join_from(sketch, HEADER_BYTES + previous_at);
    Ok(true)
}

fn join_from(sketch: &mut Vec<u8>, mut at: usize) {
    for _ in 0..JOIN_ATTEMPTS {
        let Some((run, next_at)) = Run::read(sketch, at) else { return };
        let Some((next, _)) = Run::read(sketch, next_at) else { return };
        let len = run.len + next.len;
        if run.rank > 0 && run.rank == next.rank && len <= MAX_RANKED_LEN {
            Run { len, ..run }.write(&mut sketch[at..]);
            sketch.remove(next_at);
        } else {
            at = next_at;
        }
    }
}
