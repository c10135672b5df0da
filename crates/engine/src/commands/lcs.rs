//! Comparing two strings.

use super::prelude::*;
use crate::subsequence::{Run, longest_common};

pub(super) const COMMANDS: &[Command] = &[LCS];

const LCS: Command = Command {
    name: "lcs",
    syntax: "key1 key2 [LEN] [IDX] [MINMATCHLEN length] [WITHMATCHLEN]",
    summary: "Returns the longest common subsequence of two strings, its length, or where it lies.",
    arity: AtLeast(3),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::range(1, 1, 1, &[Reads, Access])],
    run: Handler::Keys(lcs),
    ..Command::DEFAULT
};

fn lcs(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let mut read = |key| match db.string(key) {
        Ok(string) => Ok(string.map(Str::to_shared).unwrap_or_default()),
        Err(_) => Err(CommandError::LcsNotStrings),
    };
    let (a, b) = (read(args.key()?)?, read(args.key()?)?);
    let (mut wants_len, mut wants_runs, mut with_lengths, mut min_len) = (false, false, false, 0);
    while let Some(option) = args.keyword() {
        match &*option {
            b"LEN" => wants_len = true,
            b"IDX" => wants_runs = true,
            b"WITHMATCHLEN" => with_lengths = true,
            b"MINMATCHLEN" => min_len = args.integer()?.max(0) as usize,
            _ => return Err(CommandError::Syntax),
        }
    }
    if wants_len && wants_runs {
        return Err(CommandError::LcsLenWithIdx);
    }
    // This is Redis's limit, for its table of four-byte cells. Here it bounds the time as well.
    if (a.len() as u128 + 1) * (b.len() as u128 + 1) * 4 > db.config().proto_max_bulk_len.into() {
        return Err(CommandError::LcsTooLarge);
    }

    let mut runs = longest_common(&a, &b);
    let len: usize = runs.iter().map(|run| run.len).sum();
    if wants_len {
        out.integer(len);
    } else if wants_runs {
        runs.retain(|run| run.len >= min_len);
        out.map(2);
        out.bulk("matches");
        out.array(runs.len());
        runs.iter().for_each(|&run| write_run(run, with_lengths, out));
        out.bulk("len");
        out.integer(len);
    } else {
        let pieces: Vec<&[u8]> = runs.iter().rev().map(|run| &a[run.in_a..][..run.len]).collect();
        out.bulk(pieces.concat());
    }
    Ok(())
}

fn write_run(run: Run, with_length: bool, out: &mut Reply) {
    out.array(2 + usize::from(with_length));
    for start in [run.in_a, run.in_b] {
        out.array(2);
        out.integer(start);
        out.integer(start + run.len - 1);
    }
    if with_length {
        out.integer(run.len);
    }
}
